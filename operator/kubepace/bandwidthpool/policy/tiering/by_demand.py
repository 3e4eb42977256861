"""Buys a tier that carries the traffic: `Performance` always, and `Cost` if it is endless."""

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
    format_load,
    saturation,
)
from kubepace.bandwidthpool.policy.tiering.state import Peak, PhaseRun, expected_level

HEADROOM_SHARE = 0.85
# A week of one-minute periods, so that a daily burst is not forgotten just before it returns.
BURST_MEMORY_PERIODS = 10_080
# Up to this period a wrong step down forfeits little, and the newest load foretells the next best.
SHORT_PERIOD_SECONDS = 60.0
REGRET_PERIODS = 3
FORGIVEN_REGRETS = 4
MAX_REGRETS = 8


def cheapest(tiers: Iterable[Tier]) -> Tier | None:
    """Of two at one price, the faster."""
    return min(tiers, key=lambda tier: (tier.price, -tier.rate), default=None)


def cheapest_with_headroom(tiers: Sequence[Tier], level: float) -> Tier:
    """The fastest if none has any."""
    return cheapest(tier for tier in tiers if level < HEADROOM_SHARE * tier.rate) or tiers[-1]


def peak_since(run: PhaseRun, since: float) -> float:
    return max((peak.level for peak in run.peaks if peak.at >= since), default=0)


def recent_peak(run: PhaseRun, quorum: QuorumLoad, period: float) -> float:
    """Peaks age by the samples' clock, so that silence does not wear them away."""
    # A few steps down that were soon undone are bad luck. More in a row lengthen the look.
    unit = max(period, SHORT_PERIOD_SECONDS)
    look_back = unit - SHORT_PERIOD_SECONDS + max(run.regrets - FORGIVEN_REGRETS, 0) * unit
    if run.began and run.seen - run.began < period:
        look_back += period  # A young run is also held to what its phase needed last time.
    return max(quorum.level, peak_since(run, run.seen - look_back))


def with_peak(peaks: Sequence[Peak], quorum: QuorumLoad, inputs: TieringInput) -> tuple[Peak, ...]:
    def limits_passed(level: float) -> int:
        return sum(level >= HEADROOM_SHARE * tier.rate for tier in inputs.tiers)

    oldest = quorum.at - BURST_MEMORY_PERIODS * inputs.period
    size = limits_passed(quorum.level)
    higher = (peak for peak in peaks if peak.at > oldest and limits_passed(peak.level) > size)
    return (*higher, Peak(int(quorum.level), quorum.at))


# Under `Cost`, a burst of seconds must not forfeit a period of days.
LASTING_SHARE_OF_PERIOD = 0.05


def plan_by_demand(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad | None) -> Plan | None:
    if quorum is None:
        return _as_last_time(inputs, run)
    if quorum.is_saturated:
        return _up(inputs, run, quorum)
    current = inputs.current
    peak = recent_peak(run, quorum, inputs.period)
    best = cheapest_with_headroom(inputs.tiers, peak)
    if inputs.is_on_offer(current.rate) and (
        best.rate == current.rate or best.price >= current.price
    ):
        return None
    message = (
        f"the load has lately peaked at {format_load(peak)},"
        f" and {format_rate(best.rate)} is the cheapest tier for that"
    )
    return Plan(best.rate, Reason("Underused", message))


def _up(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad) -> Plan:
    current, seen = inputs.current, saturation(inputs, quorum)
    faster = [tier for tier in inputs.tiers if tier.rate > current.rate]
    if not faster:
        return at_the_top(inputs, quorum)
    if inputs.strategy is Strategy.PERFORMANCE:
        return Plan(inputs.tiers[-1].rate, Reason("Saturated", seen), at_once=True)
    since = quorum.since if run.saturated_since is None else run.saturated_since
    if quorum.at - since < LASTING_SHARE_OF_PERIOD * inputs.period:
        message = f"{seen}, but not yet for {LASTING_SHARE_OF_PERIOD:.0%} of a period"
        return Plan(current.rate, Reason("BriefSaturation", message))
    # Climbing tier by tier forfeits a period at each, so it goes as far as earlier bursts did.
    peak = peak_since(run, 0)
    step = cheapest_with_headroom(faster, peak)
    message = (
        f"{seen}, and {format_rate(step.rate)} is the cheapest faster tier"
        f" for a load that has reached {format_load(peak)}"
    )
    return Plan(step.rate, Reason("Saturated", message), at_once=True)


def _as_last_time(inputs: TieringInput, run: PhaseRun) -> Plan | None:
    level, current = expected_level(run), inputs.current
    if level is None or level < SATURATED_SHARE * current.rate or not inputs.loads:
        return None
    best = cheapest_with_headroom(inputs.tiers, level)
    if best.rate <= current.rate:
        return None
    message = f"phase {run.name} reached {format_load(level)} last time"
    return Plan(best.rate, Reason("KnownPhase", message), at_once=True)
