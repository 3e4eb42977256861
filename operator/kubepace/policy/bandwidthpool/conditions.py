"""Says in conditions how a pool stands."""

from collections.abc import Mapping, Sequence

from kubepace.api.amounts import format_money, format_rate
from kubepace.api.bandwidthpool.spec import BandwidthPoolSpec
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus, GroupStatus
from kubepace.api.resource import Finding, Mode
from kubepace.policy.bandwidthpool.budget import least_cost
from kubepace.policy.bandwidthpool.snapshot import Snapshot
from kubepace.policy.bandwidthpool.standing import Standing
from kubepace.policy.tiering.model import Offer

CONFIRM_SECONDS = 30.0
# Two samples of the slowest usual source.
BLIND_SECONDS = 150.0


def set_ready(spec: BandwidthPoolSpec, status: BandwidthPoolStatus, now: float) -> None:
    if spec.suspend:
        why = Finding("Suspended", "No tier is changed; those that are held stay, and are billed")
    elif spec.mode == Mode.RECOMMEND:
        why = Finding("Recommending", "No tier is changed; see recommendedRate of each group")
    else:
        why = Finding("Managing", "The tiers follow the traffic")
    status.set_ready(why, now)


def set_enforced(
    status: BandwidthPoolStatus, standings: Mapping[str, Sequence[Standing]], now: float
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
        why = Finding("Recommending", "No tier has been ordered")
    elif not workers:
        why = Finding("NoWorkers", "No group has a running worker")
    elif not missing and unverified:
        doubt = "kubepace cannot tell whether the network plug-in applies them"
        why = Finding("Annotated", f"{unverified} of {workers} workers have annotations; {doubt}")
    elif not missing:
        holds, why = True, Finding("Confirmed", count)
    elif obstacles:
        label, first = min(obstacles, key=lambda each: each[0])
        holds, why = False, Finding(first.reason, f"{count}. For {label}: {first.message}")
    else:
        why = Finding("Pending", count)
    status.set_condition("Enforced", holds, why, now)


def _overdue(group: GroupStatus, standing: Standing, now: float) -> Finding | None:
    if not group.desired_rate or not group.ordered_at:
        return None
    if now < max(group.ordered_at, standing.worker.joined_at) + CONFIRM_SECONDS:
        return None
    return Finding("NotConfirmed", f"nothing has confirmed {format_rate(group.desired_rate)}")


def set_capped(
    spec: BandwidthPoolSpec,
    status: BandwidthPoolStatus,
    offers: Mapping[str, Sequence[Offer]],
    now: float,
) -> None:
    if spec.budget is None:
        status.set_trouble("BudgetCapped", None, "NoBudget", now)
        return
    budget, top = format_money(spec.budget), max(tier.rate for tier in spec.tiers)
    capped = [
        f"{group.name} at {format_rate(most)}"
        for group in status.groups
        if (most := offers[group.name][-1].rate) < top
        and (group.recommended_rate or group.desired_rate or 0) >= most
    ]
    least = least_cost(spec, {group.name: group.workers for group in status.groups})
    why = None
    if least > spec.budget:
        message = (
            f"The cheapest tier costs {format_money(least)} a period, over the budget of {budget}"
        )
        why = Finding("BudgetTooSmall", message)
    elif capped:
        why = Finding("BudgetReached", f"The budget of {budget} a period caps {', '.join(capped)}")
    status.set_trouble("BudgetCapped", why, "WithinBudget", now)


def set_contested(status: BandwidthPoolStatus, snapshot: Snapshot, now: float) -> None:
    lost = [f"{name}: {each}" for name, view in snapshot.groups.items() for each in view.lost]
    more = f", and {len(lost) - 1} more likewise" if len(lost) > 1 else ""
    why = Finding("OlderClaim", f"{min(lost)}{more}") if lost else None
    status.set_trouble("Contested", why, "NoOverlap", now)


def set_no_metrics(status: BandwidthPoolStatus, snapshot: Snapshot, now: float) -> None:
    why = None
    for group in status.groups:
        error = snapshot.groups[group.name].traffic_error
        if group.blind_since and (error or now > group.blind_since + BLIND_SECONDS):
            cause = error or "too few of its workers have a current sample"
            why = why or Finding("NoMetrics", f"{group.name} keeps its tier: {cause}")
    status.set_trouble("NoMetrics", why, "Sampled", now)


def set_hook_failed(status: BandwidthPoolStatus, now: float) -> None:
    why = Finding("HookFailed", status.hook_retry.message) if status.hook_retry else None
    status.set_trouble("HookFailed", why, "NoFailure", now)
