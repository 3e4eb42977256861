"""Sizes that Kubernetes can express."""

import math

from kubepace.policy.pacing.model import Goal

MILLICORE = 0.001


def within_bounds(cores: float, goal: Goal) -> float:
    """Whole millicores between the goal's bounds. Rounds up, since too little is late."""
    bounded = min(max(cores, goal.min_cpu, MILLICORE), goal.max_cpu)
    # Binary fractions must not tip a whole number of millicores over to the next.
    return math.ceil(bounded * 1000 - 1e-6) / 1000
