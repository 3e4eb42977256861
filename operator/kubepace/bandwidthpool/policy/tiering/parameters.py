"""The tuned constants of the tiering policy, which no field of the spec changes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TieringParameters:
    """The constants by which a tier is chosen. Times are in seconds."""

    headroom_share: float = 0.85
    """A tier has headroom while the load is under this share of its rate."""
    lasting_share: float = 0.05
    """`Cost` upgrades once saturation has lasted this share of a period, so that a burst of
    seconds does not forfeit a period of days."""
    peak_periods: int = 10_080
    """Peaks are kept for a week of one-minute periods, which outlasts a daily burst."""
    short_period: float = 60.0
    """Up to this period a wrong step down forfeits little, so only the newest load counts."""
    regret_periods: int = 3
    """A step down is regretted if the group is saturated within this many periods."""
    forgiven_regrets: int = 4
    """So many regrets in a row are bad luck. Each further one adds a period to the look-back."""
    max_regrets: int = 8
    upgrade_patience: float = 30.0
    """An upgrade that has not taken effect by then is decided anew."""
    max_phases: int = 16
    """How many finished phases are remembered."""

    worthwhile_share: float = 0.97
    """A tier must cost at most this share for each bit. A smaller saving may be noise."""
    trials_in_the_rest: int = 20
    """A tier is tried ahead of a cheaper one only if staying would cost this many periods of it."""
    spend_before_retry: int = 40
    """A tier that disappointed is tried again once this many times its price has been spent."""
    plausible_share: float = 0.8
    """The demand has changed if a slower tier carries less than this share of its worst case."""
    min_mean_seconds: float = 60.0
    """Throughput is a mean over one period, but over at least this long."""
    max_measured_tiers: int = 8


PARAMETERS = TieringParameters()
