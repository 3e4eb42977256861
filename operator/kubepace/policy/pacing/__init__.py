"""How much CPU one run should hold."""

from kubepace.policy.pacing.model import (
    BetweenRuns,
    ByRestart,
    Forecast,
    Goal,
    InPlace,
    Memory,
    Plan,
    Policy,
    Resizing,
    Snapshot,
    Timing,
)
from kubepace.policy.pacing.predictive import Predictive
from kubepace.policy.pacing.step import Step

__all__ = [
    "BetweenRuns",
    "ByRestart",
    "Forecast",
    "Goal",
    "InPlace",
    "Memory",
    "Plan",
    "Policy",
    "Predictive",
    "Resizing",
    "Snapshot",
    "Step",
    "Timing",
]
