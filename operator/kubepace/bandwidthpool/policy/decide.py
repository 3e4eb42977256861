"""MERGED: One look at a pool: settle the bill, choose the tiers, and say what is to be done.

Says in conditions how a pool stands.
"""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import localcontext

from kubepace.api.bandwidthpool import (
    BandwidthPool,
    BandwidthPoolSpec,
    BandwidthPoolStatus,
    GroupStatus,
)
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_money, format_rate
from kubepace.bandwidthpool.policy import billing, enforcement, orders
from kubepace.bandwidthpool.policy.actions import due_actions
from kubepace.bandwidthpool.policy.billing import affordable_tiers, least_cost
from kubepace.bandwidthpool.policy.membership import groups_of
from kubepace.bandwidthpool.policy.snapshot import Action, Snapshot, WorkerLimit
from kubepace.bandwidthpool.policy.tiering.model import SATURATED_SHARE, Load, Tier

CONFIRM_SECONDS = 30.0
# Two samples of the slowest usual source.
BLIND_SECONDS = 150.0


def set_ready(spec: BandwidthPoolSpec, status: BandwidthPoolStatus, now: float) -> None:
    if spec.suspend:
        why = Reason("Suspended", "No tier is changed; those that are held stay, and are billed")
    elif spec.mode == Mode.RECOMMEND:
        why = Reason("Recommending", "No tier is changed; see recommendedRate of each group")
    else:
        why = Reason("Managing", "The tiers follow the traffic")
    status.set_ready(why, now)


def set_enforced(
    status: BandwidthPoolStatus, standings: Mapping[str, Sequence[WorkerLimit]], now: float
) -> None:
    workers = sum(group.workers for group in status.groups)
    missing = [
        (each, each.obstacle or _overdue(group, each, now))
        for group in status.groups
        for each in standings[group.name]
        if not each.confirms(group.desired_rate)
    ]
    count = f"{workers - len(missing)} of {workers} workers are confirmed at their rate"
    obstacles = [(each.worker.label, obstacle) for each, obstacle in missing if obstacle]
    unverified = sum(not each.is_verified for group in standings.values() for each in group)
    holds: bool | None = None
    if not any(group.desired_rate for group in status.groups):
        why = Reason("Recommending", "No tier has been ordered")
    elif not workers:
        why = Reason("NoWorkers", "No group has a running worker")
    elif not missing and unverified:
        doubt = "kubepace cannot tell whether the network plug-in applies them"
        why = Reason("Annotated", f"{unverified} of {workers} workers have annotations; {doubt}")
    elif not missing:
        holds, why = True, Reason("Confirmed", count)
    elif obstacles:
        label, first = min(obstacles, key=lambda each: each[0])
        holds, why = False, Reason(first.reason, f"{count}. For {label}: {first.message}")
    else:
        why = Reason("Pending", count)
    status.set_condition("Enforced", holds, why, now)


def _overdue(group: GroupStatus, standing: WorkerLimit, now: float) -> Reason | None:
    if not group.desired_rate or not group.ordered_at:
        return None
    if now < max(group.ordered_at, standing.worker.joined_at) + CONFIRM_SECONDS:
        return None
    return Reason("NotConfirmed", f"nothing has confirmed {format_rate(group.desired_rate)}")


def set_capped(
    spec: BandwidthPoolSpec,
    status: BandwidthPoolStatus,
    tiers: Mapping[str, Sequence[Tier]],
    now: float,
) -> None:
    if spec.budget is None:
        status.set_trouble("BudgetCapped", None, "NoBudget", now)
        return
    budget, top = format_money(spec.budget), max(tier.rate for tier in spec.tiers)
    capped = [
        f"{group.name} at {format_rate(most)}"
        for group in status.groups
        if (most := tiers[group.name][-1].rate) < top
        and (group.recommended_rate or group.desired_rate or 0) >= most
    ]
    least = least_cost(spec, {group.name: group.workers for group in status.groups})
    why = None
    if least > spec.budget:
        message = (
            f"The cheapest tier costs {format_money(least)} a period, over the budget of {budget}"
        )
        why = Reason("BudgetTooSmall", message)
    elif capped:
        why = Reason("BudgetReached", f"The budget of {budget} a period caps {', '.join(capped)}")
    status.set_trouble("BudgetCapped", why, "WithinBudget", now)


def set_contested(status: BandwidthPoolStatus, snapshot: Snapshot, now: float) -> None:
    lost = [f"{name}: {each}" for name, view in snapshot.groups.items() for each in view.lost]
    more = f", and {len(lost) - 1} more likewise" if len(lost) > 1 else ""
    why = Reason("OlderClaim", f"{min(lost)}{more}") if lost else None
    status.set_trouble("Contested", why, "NoOverlap", now)


def set_no_metrics(status: BandwidthPoolStatus, snapshot: Snapshot, now: float) -> None:
    why = None
    for group in status.groups:
        error = snapshot.groups[group.name].traffic_error
        if group.blind_since and (error or now > group.blind_since + BLIND_SECONDS):
            cause = error or "too few of its workers have a current sample"
            why = why or Reason("NoMetrics", f"{group.name} keeps its tier: {cause}")
    status.set_trouble("NoMetrics", why, "Sampled", now)


def set_hook_failed(status: BandwidthPoolStatus, now: float) -> None:
    why = Reason("HookFailed", status.hook_retry.message) if status.hook_retry else None
    status.set_trouble("HookFailed", why, "NoFailure", now)


TICK_SECONDS = 5.0
IDLE_SECONDS = 60.0
SOONEST_SECONDS = 0.05
# Enough for the longest price, times every worker, times every second of a lifetime.
DIGITS = 60


@dataclass(frozen=True, slots=True)
class Result:
    status: BandwidthPoolStatus
    actions: tuple[Action, ...]
    requeue_after: float


def decide(pool: BandwidthPool, snapshot: Snapshot, now: float) -> Result:
    with localcontext(prec=DIGITS):
        return _decide(pool, snapshot, now)


def decide_stalled(pool: BandwidthPool, why: Reason, now: float) -> Result:
    """The tiers stay as they are, and so they go on being billed."""
    status = pool.status.model_copy(deep=True)
    status.observed_generation = pool.metadata.generation
    for group in status.groups:
        with localcontext(prec=DIGITS):
            billing.accrue(status, group, now)
        group.scheduled = None
    status.set_stalled(why, now)
    status.set_condition("Enforced", None, Reason("Stalled", "The workers are not observed"), now)
    return Result(status, (), IDLE_SECONDS)


def has_something_to_undo(spec: BandwidthPoolSpec, status: BandwidthPoolStatus) -> bool:
    has_begun = status.started_at or any(group.desired_rate for group in status.groups)
    return status.annotates or bool(spec.on_end and has_begun)


def _decide(pool: BandwidthPool, snapshot: Snapshot, now: float) -> Result:
    spec, status = pool.spec, pool.status.model_copy(deep=True)
    status.observed_generation = pool.metadata.generation
    _match_groups(pool, status, now)
    specs = {group.name: group for group in spec.groups}
    workers = {name: len(view.workers) for name, view in snapshot.groups.items()}
    standings: dict[str, list[WorkerLimit]] = {}
    tiers: dict[str, tuple[Tier, ...]] = {}
    for group in status.groups:
        name, phase = group.name, snapshot.groups[group.name].phase
        standings[name] = enforcement.worker_limits(pool, specs[name], group, snapshot, now)
        tiers[name] = affordable_tiers(spec, status, workers, name)
        offered = {offer.rate for offer in tiers[name]}
        landing = billing.find_landing(spec, group, standings[name], offered, now)
        billing.settle(spec, status, group, standings[name], landing, now)
        loads = _loads(group, standings[name])
        # A change that is on its way is seen through before the next is thought of.
        if name not in snapshot.busy and (not landing or landing.is_complete):
            market = orders.Market(spec, tiers[name], loads, phase)
            (orders.steer if spec.may_act else orders.recommend)(market, status, group, now)
        group.phase = phase.name if phase else None
        _describe(spec, group, standings[name], loads, now)
    actions = tuple(due_actions(pool, status, snapshot, now)) if spec.may_act else ()
    status.summary = ", ".join(_summary(group) for group in status.groups)
    set_ready(spec, status, now)
    set_enforced(status, standings, now)
    set_capped(spec, status, tiers, now)
    set_contested(status, snapshot, now)
    set_no_metrics(status, snapshot, now)
    set_hook_failed(status, now)
    return Result(status, actions, _next_look(status, now))


def _match_groups(pool: BandwidthPool, status: BandwidthPoolStatus, now: float) -> None:
    names = [claim.group.name for claim in groups_of(pool)]
    for group in status.groups:
        if group.name not in names:
            billing.accrue(status, group, now)
            message = f"{group.name}: no longer in the spec; its cost stays on the bill"
            status.record(Reason("GroupRemoved", message), now)
    status.groups = [status.group(name) or GroupStatus(name=name) for name in names]


def _loads(group: GroupStatus, standings: Sequence[WorkerLimit]) -> tuple[Load | None, ...]:
    """Of the workers that have a say. Before anything is bought, no obstacle takes that away."""
    return tuple(
        each.load_at(group.rate) for each in standings if not (group.rate and each.is_beyond_reach)
    )


def _describe(
    spec: BandwidthPoolSpec,
    group: GroupStatus,
    standings: Sequence[WorkerLimit],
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
