"""One look at a pool: settle the bill, choose the tiers, and say what is to be done."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import localcontext

from kubepace.api.amounts import format_rate
from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.spec import BandwidthPoolSpec
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus, GroupStatus
from kubepace.api.resource import Finding
from kubepace.policy.bandwidthpool import bill, conditions, enforcement, orders
from kubepace.policy.bandwidthpool.actions import due_actions
from kubepace.policy.bandwidthpool.budget import offers_for
from kubepace.policy.bandwidthpool.membership import claims_of
from kubepace.policy.bandwidthpool.snapshot import Action, Snapshot
from kubepace.policy.bandwidthpool.standing import Standing
from kubepace.policy.tiering.model import SATURATED_SHARE, Load, Offer

TICK_SECONDS = 5.0
IDLE_SECONDS = 60.0
SOONEST_SECONDS = 0.05
# Enough for the longest price, times every worker, times every second of a lifetime.
DIGITS = 60


@dataclass(frozen=True, slots=True)
class Verdict:
    status: BandwidthPoolStatus
    actions: tuple[Action, ...]
    wake_in: float


def decide(pool: BandwidthPool, snapshot: Snapshot, now: float) -> Verdict:
    with localcontext(prec=DIGITS):
        return _decide(pool, snapshot, now)


def decide_stalled(pool: BandwidthPool, why: Finding, now: float) -> Verdict:
    """The tiers stay as they are, and so they go on being billed."""
    status = pool.status.model_copy(deep=True)
    status.observed_generation = pool.metadata.generation
    for group in status.groups:
        with localcontext(prec=DIGITS):
            bill.accrue(status, group, now)
        group.scheduled = None
    status.set_stalled(why, now)
    status.set_condition("Enforced", None, Finding("Stalled", "The workers are not observed"), now)
    return Verdict(status, (), IDLE_SECONDS)


def has_something_to_undo(spec: BandwidthPoolSpec, status: BandwidthPoolStatus) -> bool:
    has_begun = status.started_at or any(group.desired_rate for group in status.groups)
    return status.annotates or bool(spec.on_end and has_begun)


def _decide(pool: BandwidthPool, snapshot: Snapshot, now: float) -> Verdict:
    spec, status = pool.spec, pool.status.model_copy(deep=True)
    status.observed_generation = pool.metadata.generation
    _match_groups(pool, status, now)
    specs = {group.name: group for group in spec.groups}
    workers = {name: len(view.workers) for name, view in snapshot.groups.items()}
    standings: dict[str, list[Standing]] = {}
    offers: dict[str, tuple[Offer, ...]] = {}
    for group in status.groups:
        name, phase = group.name, snapshot.groups[group.name].phase
        standings[name] = enforcement.standings(pool, specs[name], group, snapshot, now)
        offers[name] = offers_for(spec, status, workers, name)
        offered = {offer.rate for offer in offers[name]}
        landing = bill.find_landing(spec, group, standings[name], offered, now)
        bill.settle(spec, status, group, standings[name], landing, now)
        loads = _loads(group, standings[name])
        # A change that is on its way is seen through before the next is thought of.
        if name not in snapshot.busy and (not landing or landing.is_complete):
            market = orders.Market(spec, offers[name], loads, phase)
            (orders.steer if spec.may_act else orders.recommend)(market, status, group, now)
        group.phase = phase.name if phase else None
        _describe(spec, group, standings[name], loads, now)
    actions = tuple(due_actions(pool, status, snapshot, now)) if spec.may_act else ()
    status.summary = ", ".join(_summary(group) for group in status.groups)
    conditions.set_ready(spec, status, now)
    conditions.set_enforced(status, standings, now)
    conditions.set_capped(spec, status, offers, now)
    conditions.set_contested(status, snapshot, now)
    conditions.set_no_metrics(status, snapshot, now)
    conditions.set_hook_failed(status, now)
    return Verdict(status, actions, _next_look(status, now))


def _match_groups(pool: BandwidthPool, status: BandwidthPoolStatus, now: float) -> None:
    names = [claim.group.name for claim in claims_of(pool)]
    for group in status.groups:
        if group.name not in names:
            bill.accrue(status, group, now)
            message = f"{group.name}: no longer in the spec; its cost stays on the bill"
            status.record(Finding("GroupRemoved", message), now)
    status.groups = [status.group(name) or GroupStatus(name=name) for name in names]


def _loads(group: GroupStatus, standings: Sequence[Standing]) -> tuple[Load | None, ...]:
    """Of the workers that have a say. Before anything is bought, no obstacle takes that away."""
    return tuple(
        each.load_at(group.rate) for each in standings if not (group.rate and each.is_beyond_reach)
    )


def _describe(
    spec: BandwidthPoolSpec,
    group: GroupStatus,
    standings: Sequence[Standing],
    loads: Sequence[Load | None],
    now: float,
) -> None:
    rates, tier = [load.rate for load in loads if load], group.rate or group.recommended_rate
    group.workers = len(standings)
    group.confirmed = sum(each.confirms(group.desired_rate) for each in standings)
    group.saturated = sum(rate >= SATURATED_SHARE * tier for rate in rates) if tier else 0
    # Two digits, so that a steady load is no reason to write.
    group.load = int(float(f"{statistics.median(rates):.2g}")) if rates else None
    is_blind = 100 * len(rates) < spec.quorum_percent * len(loads)
    group.blind_since = (group.blind_since or int(now)) if is_blind else None


def _summary(group: GroupStatus) -> str:
    held = format_rate(group.rate) if group.rate else "none"
    planned = group.scheduled.rate if group.scheduled else group.desired_rate
    coming = group.recommended_rate or planned
    change = f" to {format_rate(coming)}" if coming and coming != group.rate else ""
    return f"{group.name} {held}{change}"


def _next_look(status: BandwidthPoolStatus, now: float) -> float:
    times = [now + (TICK_SECONDS if any(each.workers for each in status.groups) else IDLE_SECONDS)]
    retries = [status.hook_retry, status.release_retry, *(each.retry for each in status.groups)]
    times += [retry.at for retry in retries if retry]
    for group in status.groups:
        times += [group.scheduled.at] if group.scheduled else []
        times += [meter.paid_until + 1 for meter in (group.meter, group.top_meter) if meter]
    return max(min(at for at in times if at > now) - now, SOONEST_SECONDS)
