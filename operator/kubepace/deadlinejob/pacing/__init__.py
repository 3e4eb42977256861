"""How much CPU one run should hold."""

from kubepace.deadlinejob.pacing.model import (
    BetweenRuns,
    ByRestart,
    Forecast,
    Goal,
    InPlace,
    PacingState,
    Plan,
    Policy,
    Resizing,
    Snapshot,
    Timing,
)
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

__all__ = [
    "BetweenRuns",
    "ByRestart",
    "Forecast",
    "Goal",
    "InPlace",
    "PacingState",
    "Plan",
    "Policy",
    "PredictivePolicy",
    "Resizing",
    "Snapshot",
    "StepPolicy",
    "Timing",
]
