"""Picks a tier that carries the traffic, for `Performance` and for work of unknown size.

- A saturated group moves up at once. `Performance` buys the top tier. `Cost` waits until the
  saturation has lasted, and buys the cheapest faster tier with headroom for its earlier peaks.
- Any other group moves to the cheapest tier with headroom for its recent peak, which is that of the
  last period less a minute. When steps down keep being undone, as by a burst every two minutes,
  the peak is taken over more periods.
- A phase that would saturate the tier, by its last run, moves up before its first sample.
"""

from collections.abc import Iterable, Sequence

from kubepace.api.bandwidthpool import Strategy
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.policy.tiering.model import (
    SATURATED_SHARE,
    Plan,
    QuorumLoad,
    Tier,
    TieringInput,
    at_the_top,
    describe_saturation,
    format_load,
)
from kubepace.bandwidthpool.policy.tiering.parameters import PARAMETERS
from kubepace.bandwidthpool.policy.tiering.state import Peak, PhaseRun


def plan_by_demand(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad | None) -> Plan | None:
    if quorum is None:
        return _as_last_time(inputs, run)
    if quorum.is_saturated:
        return _up(inputs, run, quorum)
    current = inputs.current
    peak = _recent_peak(run, quorum, inputs.period)
    best = _cheapest_with_headroom(inputs.tiers, peak)
    saves_nothing = best.rate == current.rate or best.price >= current.price
    if saves_nothing and inputs.is_on_offer(current.rate):
        return None
    message = (
        f"the load has lately peaked at {format_load(peak)},"
        f" and {format_rate(best.rate)} is the cheapest tier for that"
    )
    return Plan(best.rate, Reason("Underused", message))


def cheapest(tiers: Iterable[Tier]) -> Tier | None:
    """Return the cheapest tier, and the faster of two at one price."""
    return min(tiers, key=lambda tier: (tier.price, -tier.rate), default=None)


def with_peak(peaks: Sequence[Peak], quorum: QuorumLoad, inputs: TieringInput) -> tuple[Peak, ...]:
    """Add a load to the peaks. It replaces those that need no faster tier than it does."""

    def tiers_outgrown(level: float) -> int:
        return sum(level >= PARAMETERS.headroom_share * tier.rate for tier in inputs.tiers)

    oldest = quorum.at - PARAMETERS.peak_periods * inputs.period
    size = tiers_outgrown(quorum.level)
    higher = (peak for peak in peaks if peak.at > oldest and tiers_outgrown(peak.level) > size)
    return (*higher, Peak(int(quorum.level), quorum.at))


def _up(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad) -> Plan:
    current, seen = inputs.current, describe_saturation(inputs, quorum)
    faster = [tier for tier in inputs.tiers if tier.rate > current.rate]
    if not faster:
        return at_the_top(inputs, quorum)
    if inputs.strategy is Strategy.PERFORMANCE:
        return Plan(inputs.tiers[-1].rate, Reason("Saturated", seen), at_once=True)
    since = quorum.since if run.saturated_since is None else run.saturated_since
    if quorum.at - since < PARAMETERS.lasting_share * inputs.period:
        message = f"{seen}, but not yet for {PARAMETERS.lasting_share:.0%} of a period"
        return Plan(current.rate, Reason("BriefSaturation", message))
    # Climbing tier by tier forfeits a period at each, so it buys for the earlier bursts too.
    peak = _peak_since(run, 0)
    step = _cheapest_with_headroom(faster, peak)
    message = (
        f"{seen}, and {format_rate(step.rate)} is the cheapest faster tier"
        f" for a load that has reached {format_load(peak)}"
    )
    return Plan(step.rate, Reason("Saturated", message), at_once=True)


def _as_last_time(inputs: TieringInput, run: PhaseRun) -> Plan | None:
    """Go by what the phase needed last time, until this run has a load of its own."""
    level, current = run.peaks[0].level if run.peaks and not run.seen else 0, inputs.current
    if level < SATURATED_SHARE * current.rate or not inputs.loads:
        return None
    best = _cheapest_with_headroom(inputs.tiers, level)
    if best.rate <= current.rate:
        return None
    message = f"phase {run.name} reached {format_load(level)} last time"
    return Plan(best.rate, Reason("KnownPhase", message), at_once=True)


def _cheapest_with_headroom(tiers: Sequence[Tier], level: float) -> Tier:
    """Return the cheapest tier with headroom, or the fastest if none has any."""
    roomy = (tier for tier in tiers if level < PARAMETERS.headroom_share * tier.rate)
    return cheapest(roomy) or tiers[-1]


def _peak_since(run: PhaseRun, since: float) -> float:
    return max((peak.level for peak in run.peaks if peak.at >= since), default=0)


def _recent_peak(run: PhaseRun, quorum: QuorumLoad, period: float) -> float:
    """Find the recent peak. Peaks age by the samples' clock, so silence does not age them."""
    unit = max(period, PARAMETERS.short_period)
    extra_periods = max(run.regrets - PARAMETERS.forgiven_regrets, 0)
    look_back = unit - PARAMETERS.short_period + extra_periods * unit
    if run.began and run.seen - run.began < period:
        look_back += period  # A young run is also held to what its phase needed last time.
    return max(quorum.level, _peak_since(run, run.seen - look_back))
