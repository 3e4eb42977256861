"""MERGED: Buys a tier that carries the traffic: `Performance` always, and `Cost` if it is endless.

Which tiers would have carried a group's recent peaks with room to spare.

Spots a burst that began within a sample, whose mean is therefore still short of saturation.

Counts what thrift has saved a worker, so that early upgrades spend no more than that.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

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
from kubepace.bandwidthpool.policy.tiering.state import MAX_AMOUNT, Peak, PhaseRun, expected_level

HEADROOM_SHARE = 0.85
# Going back to a tier that was just outgrown is a poor bet unless it saves much.
WARY_HEADROOM_SHARE = 0.65
WARY_PERIODS = 30
SMALL_SAVING = 1 / 3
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


def safe_offers(inputs: TieringInput, run: PhaseRun, level: float) -> list[Tier]:
    """Leaves out the slower tiers that are a poor bet at this level."""
    current = inputs.current
    outgrown = peak_since(run, run.seen - WARY_PERIODS * inputs.period)

    def is_poor_bet(tier: Tier) -> bool:
        return (
            tier.rate < min(current.rate, inputs.tiers[-1].rate)
            and float(tier.price) > (1 - SMALL_SAVING) * float(current.price)
            and outgrown >= SATURATED_SHARE * tier.rate
            and level >= WARY_HEADROOM_SHARE * tier.rate
        )

    return [tier for tier in inputs.tiers if not is_poor_bet(tier)]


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
        shares = (HEADROOM_SHARE, SATURATED_SHARE)
        return sum(level >= share * tier.rate for tier in inputs.tiers for share in shares)

    oldest = quorum.at - BURST_MEMORY_PERIODS * inputs.period
    size = limits_passed(quorum.level)
    higher = (peak for peak in peaks if peak.at > oldest and limits_passed(peak.level) > size)
    return (*higher, Peak(int(quorum.level), quorum.at))


SURGE_SHARE = 0.5


def with_surge(run: PhaseRun, quorum: QuorumLoad, rate: int) -> PhaseRun:
    """Judges the last surge by this quorum, at whichever tier, and notes a new one."""
    if run.surged_at_rate:
        run = replace(run, surge_came_true=quorum.level >= SATURATED_SHARE * run.surged_at_rate)
    is_surge = (
        run.seen and not quorum.is_saturated and quorum.level - run.level >= SURGE_SHARE * rate
    )
    return replace(run, surged_at_rate=rate if is_surge else None)


def is_worth_a_bet(run: PhaseRun, rate: int) -> bool:
    return run.surged_at_rate == rate and run.surge_came_true and run.saved > 0


# Under `Cost`, a burst of seconds must not forfeit a period of days.
LASTING_SHARE_OF_PERIOD = 0.05
# A period bought early also ends early, often before the burst does. `Cost` makes up for that
# by buying less; `Performance` has to set it aside.
PERIODS_STAKED_AT_THE_TOP = 2


def plan_by_demand(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad | None) -> Plan | None:
    if quorum is None:
        return _as_last_time(inputs, run)
    if quorum.is_saturated:
        return _up(inputs, run, quorum)
    if early := _up_early(inputs, run, quorum):
        return early
    current = inputs.current
    peak = recent_peak(run, quorum, inputs.period)
    best = cheapest_with_headroom(safe_offers(inputs, run, peak), peak)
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
    faster = _faster(inputs)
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
    under_the_top = max(float(faster[-1].price - step.price), 0)
    return Plan(step.rate, Reason("Saturated", message), at_once=True, saves=under_the_top)


def _up_early(inputs: TieringInput, run: PhaseRun, quorum: QuorumLoad) -> Plan | None:
    rate, faster = inputs.current.rate, _faster(inputs)
    # It gains one sample's time, which is not worth forfeiting a far longer period.
    gains_enough = quorum.at - quorum.since >= LASTING_SHARE_OF_PERIOD * inputs.period
    if not (faster and gains_enough and is_worth_a_bet(run, rate)):
        return None
    step, periods = faster[-1], PERIODS_STAKED_AT_THE_TOP
    if inputs.strategy is Strategy.COST:
        step, periods = cheapest_with_headroom(faster, peak_since(run, 0)), 1
    message = (
        f"the load has jumped to {format_load(quorum.level)} of {format_rate(rate)},"
        " and the last such jump led to saturation"
    )
    stake = periods * float(step.price)
    return Plan(step.rate, Reason("Surge", message), at_once=True, saves=-stake)


def _faster(inputs: TieringInput) -> list[Tier]:
    return [tier for tier in inputs.tiers if tier.rate > inputs.current.rate]


def _as_last_time(inputs: TieringInput, run: PhaseRun) -> Plan | None:
    level, current = expected_level(run), inputs.current
    if level is None or level < SATURATED_SHARE * current.rate or not inputs.loads:
        return None
    best = cheapest_with_headroom(inputs.tiers, level)
    if best.rate <= current.rate:
        return None
    message = f"phase {run.name} reached {format_load(level)} last time"
    return Plan(best.rate, Reason("KnownPhase", message), at_once=True)


# A more cautious rule would not have stepped down to a tier that the load fills this far.
TIGHT_SHARE = 0.8
# A long calm must not pay for a long run of bets.
MAX_SAVED_PERIODS = 20


def with_tight_fit(run: PhaseRun, quorum: QuorumLoad, inputs: TieringInput) -> PhaseRun:
    """A step down to a tight fit saves the price of the next tier for as long as it stays tight."""
    current = inputs.current
    is_tight = run.is_tight
    if run.held != current.rate:
        is_tight = current.rate < (run.held or 0) and run.level >= TIGHT_SHARE * current.rate
    run = replace(run, is_tight=is_tight and quorum.level >= TIGHT_SHARE * current.rate)
    roomier = cheapest(tier for tier in inputs.tiers if tier.rate > current.rate)
    if not run.is_tight or quorum.is_saturated or roomier is None:
        return run
    periods = (quorum.at - max(quorum.since, run.seen)) / inputs.period
    return with_saving(run, periods * max(float(roomier.price - current.price), 0), inputs)


def with_saving(run: PhaseRun, amount: float, inputs: TieringInput) -> PhaseRun:
    """A negative amount is spent."""
    most = min(MAX_SAVED_PERIODS * float(max(o.price for o in inputs.tiers)), MAX_AMOUNT)
    return replace(run, saved=max(min(run.saved + amount, most), -most))
