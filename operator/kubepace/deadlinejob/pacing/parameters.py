"""Waits that follow from how often CPU samples come."""

from kubepace.deadlinejob.pacing.model import Goal

# The waits are written for the kubelet, whose counter moves every 10 to 18 s.
USUAL_PERIOD = 15.0
# Faster samples bring no faster news: a rate takes seconds to measure, and a resize to act.
SHORTEST_PERIOD = 7.5
# After two missed samples, something is wrong.
STALE_AFTER = 45.0
# Long enough for a sample that shows the effect of a resize.
FEEDBACK = 30.0
# About one sample: whatever goes wrong later than this before the deadline is never seen.
BLIND_SPOT = 12.0
# From a decision until the next one has taken effect.
REACTION = 20.0


def scaled(wait: float, goal: Goal) -> float:
    """A wait that suits the usual period, at the goal's period."""
    return wait * (max(goal.sample_period, SHORTEST_PERIOD) / USUAL_PERIOD)
