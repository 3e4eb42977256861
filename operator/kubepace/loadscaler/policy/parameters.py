"""The tuned constants of the scaling policy, which no field of the spec changes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ScalingParameters:
    """The constants by which replicas are counted. Times are in seconds."""

    max_skew: float = 30.0
    """A sample that is dated further ahead than this counts as missing."""
    shortest_period: float = 10.0
    """The sample period that is assumed for a sample that spans less, as one of memory may."""
    max_gap: float = 2.0
    """A replica's samples seldom join exactly, so a low streak counts a gap up to this long."""
    forget_after: float = 300.0
    """A streak is dropped after this long without a sample."""
    max_peaks: int = 32
    """The most peaks that the status keeps for `scaleDown.lookBack`."""
    default_step_up: int = 4
    """Without `maxStep`, a step adds at most this many replicas, or as many as there are."""
    lowest_target_share: float = 0.8
    """The least share of the `scaleUp` threshold that a step sizes for. The middle of a wide
    band, such as 5 to 75%, would leave the replicas mostly idle."""
    time_to_start: float = 300.0
    """How long after a step its replicas may take to report, and still be waited for."""


PARAMETERS = ScalingParameters()
