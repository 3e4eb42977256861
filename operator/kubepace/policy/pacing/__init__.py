"""How much CPU one run should hold."""

from kubepace.policy.pacing.model import Forecast, Goal, Memory, Plan, Policy, Snapshot
from kubepace.policy.pacing.predictive import Predictive
from kubepace.policy.pacing.step import Step

__all__ = ["Forecast", "Goal", "Memory", "Plan", "Policy", "Predictive", "Snapshot", "Step"]
