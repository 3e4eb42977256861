"""Picks the tier at which the rest of a phase of known size costs least, even a saturated one.

The work left is the number of tasks left, times the bits moved for each finished task. The
throughput at a tier is the mean load while the group held it. An untried tier is taken to carry
the known demand. Above a saturated tier the demand is unknown, so the policy assumes that it fills
the faster tier, and then measures. If the group has never held a faster tier, nothing shows that a
slow one holds its tasks back without saturating.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from kubepace.api.resource import Reason
from kubepace.api.units import format_money, format_rate
from kubepace.bandwidthpool.policy.tiering.model import (
    SATURATED_SHARE,
    CurrentTier,
    Phase,
    Plan,
    QuorumLoad,
    Tier,
    TieringInput,
    at_the_top,
    describe_saturation,
    format_load,
    period_end,
)
from kubepace.bandwidthpool.policy.tiering.parameters import PARAMETERS
from kubepace.bandwidthpool.policy.tiering.state import PhaseRun, Throughput


def plan_by_work(
    inputs: TieringInput, phase: Phase, run: PhaseRun, quorum: QuorumLoad, now: float
) -> Plan | None:
    rate, workers = inputs.current.rate, len(inputs.loads)
    measured = {each.rate: each.mean for each in run.throughputs}
    done = phase.done or 0
    finished = done - (run.done_before or 0)
    # Until a task ends, those that are running are taken to need as much again as they have had.
    bits_a_task = run.moved / (finished if finished > 0 else workers)
    bits_left = max((phase.total or 0) - done, 0) * bits_a_task / workers
    steady = _Estimate(inputs, {rate: quorum.level} | measured, bits_left, now)
    # The mean lags behind a load that has just risen.
    risen = replace(steady, measured=measured | {rate: max(steady.measured[rate], quorum.level)})
    if not quorum.is_saturated:
        return risen.back_up() or risen.down()
    up = steady.up(quorum)
    return up if up.at_once else risen.down() or up


@dataclass(frozen=True, slots=True)
class _Estimate:
    """The cost of one worker's remaining bits, from its throughput at the tiers it has held."""

    inputs: TieringInput
    measured: dict[int, float]
    bits_left: float
    now: float

    def up(self, quorum: QuorumLoad) -> Plan:
        inputs, rate = self.inputs, self.inputs.current.rate
        if inputs.tiers[-1].rate <= rate:
            return at_the_top(inputs, quorum)
        staying, costs = self._remaining_costs()
        seen = f"{describe_saturation(inputs, quorum)}; {_describe_rest(staying)}"
        if not costs:
            return Plan(rate, Reason("UpgradeNotCheaper", f"{seen}, and no less at a faster tier"))
        # The demand may not fill a faster tier, so a costly one is tried only after a cheaper one.
        affordable = max(staying / PARAMETERS.trials_in_the_rest, min(t.price for t in costs))
        best = min((tier for tier in costs if tier.price <= affordable), key=costs.__getitem__)
        message = f"{seen}, and {format_money(costs[best])} at {format_rate(best.rate)}"
        return Plan(best.rate, Reason("CheaperFaster", message), at_once=True)

    def back_up(self) -> Plan | None:
        """Return to a tier that proved faster. A slow link holds back tasks that never fill it."""
        staying, costs = self._remaining_costs()
        if not (tried := [tier for tier in costs if tier.rate in self.measured]):
            return None
        best = min(tried, key=costs.__getitem__)
        there = f"{format_money(costs[best])} at {format_rate(best.rate)}"
        return Plan(best.rate, Reason("CheaperFaster", f"{_describe_rest(staying)}, and {there}"))

    def down(self) -> Plan | None:
        current, tiers = self.inputs.current, list(self.inputs.tiers)
        if self.inputs.is_on_offer(current.rate):
            tiers = [tier for tier in self._better_value() if tier.price < current.price]
        if not tiers:
            return None
        least, share = min(map(self._price_of_a_bit, tiers)), PARAMETERS.worthwhile_share
        # Of tiers that cost about the same, the fastest finishes first.
        best = [tier for tier in tiers if share * self._price_of_a_bit(tier) <= least][-1]
        expected, now = self._throughput(best.rate), self.measured[current.rate]
        message = (
            f"the work is cheapest at {format_rate(best.rate)}: about {format_load(expected)}"
            f" a worker for {format_money(best.price)}, against {format_load(now)}"
            f" for {format_money(current.price)} now"
        )
        return Plan(best.rate, Reason("CheaperPerWork", message))

    def _remaining_costs(self) -> tuple[Decimal, dict[Tier, Decimal]]:
        """Work out what the rest costs here, and at each faster tier where that is less."""

        def periods(rate: int, paid_seconds: float = 0) -> int:
            seconds = self.bits_left / self._throughput(rate) - paid_seconds
            return max(math.ceil(seconds / self.inputs.period), 0)

        # Staying uses what is left of the paid period, and a move forfeits it.
        current, paid = self.inputs.current, period_end(self.inputs, self.now) - self.now
        staying = current.price * periods(current.rate, paid)
        faster = (tier for tier in self._better_value() if tier.rate > current.rate)
        costs = {tier: tier.price * max(periods(tier.rate), 1) for tier in faster}
        return staying, {tier: cost for tier, cost in costs.items() if cost < staying}

    def _better_value(self) -> list[Tier]:
        current = self.inputs.current
        most = PARAMETERS.worthwhile_share * self._price_of_a_bit(current)
        others = (tier for tier in self.inputs.tiers if tier.rate != current.rate)
        return [tier for tier in others if self._price_of_a_bit(tier) <= most]

    def _price_of_a_bit(self, tier: Tier | CurrentTier) -> float:
        return float(tier.price) / self._throughput(tier.rate)

    def _throughput(self, rate: int) -> float:
        """Estimate a worker's throughput at a rate. It is never zero."""
        measured, held = self.measured, self.inputs.current.rate
        mean = measured[held]
        full = rate * (mean / held) if mean / held >= SATURATED_SHARE else rate
        if faster := [each for each in measured if each >= rate]:
            guess = min(full, measured[min(faster)])
        else:
            # Above a saturated tier the demand is unknown. Only hoping for the best finds it out.
            top = max(measured)
            guess = full if measured[top] >= SATURATED_SHARE * top else measured[top]
        return max(min(guess, mean) if rate < held else max(guess, mean), 1.0)


def _describe_rest(staying: Decimal) -> str:
    return f"the rest of the phase costs about {format_money(staying)} a worker here"


def with_measurement(
    known: Sequence[Throughput], quorum: QuorumLoad, seconds: float, inputs: TieringInput
) -> tuple[Throughput, ...]:
    """Add a load to the current tier's mean, and drop other tiers' means that are outdated."""
    current = inputs.current
    mean, weight = quorum.level, seconds
    for old in known:
        if old.rate == current.rate and old.at >= current.since and old.seconds:
            horizon = max(inputs.period, PARAMETERS.min_mean_seconds, seconds)
            weight = min(old.seconds + seconds, horizon)
            mean = old.mean + (quorum.level - old.mean) * seconds / weight
    new = Throughput(current.rate, round(mean), round(weight, 3), quorum.at)
    others = (old for old in known if old.rate != new.rate and _still_holds(old, new, inputs))
    return (*others, new)[-PARAMETERS.max_measured_tiers :]


def _still_holds(old: Throughput, new: Throughput, inputs: TieringInput) -> bool:
    if old.rate > new.rate and _demand_has_changed(old, new):
        return False
    if old.rate < new.rate and not _demand_has_changed(new, old):
        return True
    paid = float(inputs.current.price)
    price = next((float(tier.price) for tier in inputs.tiers if tier.rate == old.rate), 0)
    spent = (new.at - old.at) / inputs.period * paid
    return spent <= PARAMETERS.spend_before_retry * max(price, paid)


def _demand_has_changed(faster: Throughput, slower: Throughput) -> bool:
    """Tell whether the same work cannot explain both measurements."""
    if faster.mean < SATURATED_SHARE * slower.mean:
        return True
    # At worst, all the extra time that a bit spends on the slower link is added to the task's.
    least = 1 / (1 / max(faster.mean, 1) + 1 / slower.rate - 1 / faster.rate)
    return slower.mean < PARAMETERS.plausible_share * least
