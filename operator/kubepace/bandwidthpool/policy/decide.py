"""Decides one reconcile of a BandwidthPool: its bill, its orders, its actions and its conditions.

A pool with workers is reconciled every 5 s and not for each sample, since it may span hundreds of
nodes. It is also reconciled when a move or a retry is due, and when a period ends.

A change is ordered (`desiredRate`), then confirmed, and only then bought (`rate`). An order that is
no longer called for before anything confirms it is withdrawn. A pool that only recommends plays its
purchases in `shadow`, so that the policy sees what it would have seen.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import localcontext

from kubepace.api import bandwidthpool as api
from kubepace.api.bandwidthpool import (
    BandwidthPool,
    BandwidthPoolSpec,
    BandwidthPoolStatus,
    GroupStatus,
)
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_money, format_rate, format_time
from kubepace.bandwidthpool.policy import billing
from kubepace.bandwidthpool.policy.actions import due_actions
from kubepace.bandwidthpool.policy.billing import GRACE_SECONDS, initial_rate, is_running
from kubepace.bandwidthpool.policy.enforcement import worker_limits
from kubepace.bandwidthpool.policy.groups import groups_of
from kubepace.bandwidthpool.policy.snapshot import Action, Snapshot, WorkerLimit
from kubepace.bandwidthpool.policy.tiering import model
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.bandwidthpool.policy.tiering.model import SATURATED_SHARE, Tier

_WITHDRAWN = Reason("Withdrawn", "the change was not confirmed in time, or is not needed")
CONFIRM_SECONDS = 30.0
# This covers two samples of the slowest usual source.
NO_METRICS_SECONDS = 150.0
TICK_SECONDS = 5.0
IDLE_SECONDS = 60.0
SOONEST_SECONDS = 0.05
# This is enough for the longest price, times every worker, times every second of a lifetime.
DIGITS = 60


@dataclass(frozen=True, slots=True)
class GroupOrders:
    """One group's orders, during one reconcile. `tiers` are those that it can afford."""

    spec: api.BandwidthPoolSpec
    status: api.BandwidthPoolStatus
    group: api.GroupStatus
    tiers: tuple[model.Tier, ...]
    loads: tuple[model.Load | None, ...]
    phase: model.Phase | None
    now: float

    def order(self) -> None:
        group, current = self.group, self._paid_tier()
        group.recommended_rate = group.shadow = None
        if current is None:
            self._place(*self._first_order())
        elif not (self.loads and is_running(group.meter, self.now)):
            # A gap between two pods ends no phase: the next ones start where these left off.
            rate, group.scheduled = self._nearest(group.desired_rate or current.rate).rate, None
            self._place(rate, Reason("NotOnOffer", "the tiers or the budget no longer allow it"))
        elif not self._awaits_confirmation():
            choice = self._choose(current)
            self._record_plan(choice, current.rate)
            why = choice.why if choice.rate != current.rate else None
            self._place(choice.rate, why or _WITHDRAWN)

    def recommend(self) -> None:
        group, current = self.group, self._paid_tier() or self._shadow_tier()
        group.scheduled = None
        if not self.loads:
            group.recommended_rate = group.recommended_rate or current.rate
            return
        choice = self._choose(current)
        if group.shadow and choice.rate != group.shadow.rate:
            group.shadow = api.Shadow(rate=choice.rate, since=int(self.now))
        rate = choice.scheduled.rate if choice.scheduled else choice.rate
        if rate != group.recommended_rate and choice.why:
            self._record("Recommended", f"would hold {format_rate(rate)}: {choice.why.message}")
        group.recommended_rate = rate

    def _choose(self, current: model.CurrentTier) -> model.Choice:
        settings = self.spec.billing_period, self.spec.strategy, self.spec.quorum_percent
        inputs = model.TieringInput(self.tiers, *settings, current, self.loads, self.phase)
        choice = choose_tier(inputs, self.group.memory, self.now)
        self.group.memory = choice.memory
        return choice

    def _is_affordable(self, rate: int | None) -> bool:
        return any(tier.rate == rate for tier in self.tiers)

    def _nearest(self, rate: int) -> model.Tier:
        return next((tier for tier in self.tiers if tier.rate >= rate), self.tiers[-1])

    def _paid_tier(self) -> model.CurrentTier | None:
        group, meter = self.group, self.group.meter
        if not (group.rate and meter and group.purchased_at) or group.price is None:
            return None
        return model.CurrentTier(group.rate, group.price, group.purchased_at, meter.paid_until)

    def _shadow_tier(self) -> model.CurrentTier:
        group, period = self.group, self.spec.billing_period
        if not (group.shadow and self._is_affordable(group.shadow.rate)):
            group.shadow = api.Shadow(rate=self._first_order()[0], since=int(self.now))
        tier, since = self._nearest(group.shadow.rate), group.shadow.since
        paid_until = since + max(math.ceil((self.now - since) / period), 1) * period
        return model.CurrentTier(tier.rate, tier.price, since, paid_until)

    def _first_order(self) -> tuple[int, Reason]:
        wanted = initial_rate(self.spec)
        if not self._is_affordable(wanted):
            below = [tier for tier in self.tiers if tier.rate < wanted] or self.tiers[:1]
            return below[-1].rate, Reason("Started", "the budget allows no more to start with")
        cause = "spec.initialRate" if self.spec.initial_rate else "the top tier"
        return wanted, Reason("Started", f"a group starts at {cause}")

    def _awaits_confirmation(self) -> bool:
        """Give an order time to be confirmed, or a slow agent would flap and never arrive."""
        group, meter, desired = self.group, self.group.meter, self.group.desired_rate
        if group.retry or not self._is_affordable(desired):
            return False
        if not (desired and meter and group.ordered_at and group.rate):
            return False
        waited = self.now - group.ordered_at
        if desired >= group.rate:
            # The first workers at a faster tier already look unsaturated.
            return desired > group.rate and waited < GRACE_SECONDS
        # Until its period ends, saturation may still call a step down off.
        is_late = meter.paid_from > group.ordered_at or self.now >= meter.paid_until
        return is_late and waited < model.lead_time(self.spec.billing_period) + GRACE_SECONDS

    def _place(self, rate: int, why: Reason) -> None:
        group = self.group
        if rate != group.desired_rate:
            before = f"{format_rate(group.desired_rate)} to " if group.desired_rate else ""
            self._record(why.reason, f"{before}{format_rate(rate)}: {why.message}")
            group.desired_rate, group.ordered_at, group.retry = rate, int(self.now), None

    def _record_plan(self, choice: model.Choice, held: int) -> None:
        """Record a scheduled move, its cancellation, or a cause for staying, each once."""
        group, old, move, why = self.group, self.group.scheduled, choice.scheduled, choice.why
        group.scheduled = api.Scheduled(rate=move.rate, at=move.at) if move else None
        last_cause, group.cause = group.cause, why.reason if why else None
        if choice.rate != held:
            return
        cause = f": {why.message}" if why else ""
        if move and (not old or old.rate != move.rate):
            when = format_time(move.at)
            self._record("Scheduled", f"will move to {format_rate(move.rate)} at {when}{cause}")
        elif old and not move:
            cause = cause or ": the samples no longer call for it"
            self._record("Cancelled", f"the move to {format_rate(old.rate)} is cancelled{cause}")
        elif why and why.reason != last_cause and not move:
            self._record(why.reason, f"stays at {format_rate(held)}{cause}")

    def _record(self, reason: str, message: str) -> None:
        self.status.record(Reason(reason, f"{self.group.name}: {message}"), self.now)


@dataclass(frozen=True, slots=True)
class Result:
    """The next status, the actions to start, and when to reconcile again."""

    status: BandwidthPoolStatus
    actions: tuple[Action, ...]
    requeue_after: float


def decide(pool: BandwidthPool, snapshot: Snapshot, now: float) -> Result:
    """Decide for a pool whose workers could be observed."""
    spec, status = pool.spec, pool.status.model_copy(deep=True)
    status.observed_generation = pool.metadata.generation
    workers = {name: len(view.workers) for name, view in snapshot.groups.items()}
    limits, tiers = {}, {}
    with localcontext(prec=DIGITS):
        _match_groups(pool, status, now)
        for group in status.groups:
            name = group.name
            tiers[name] = billing.affordable_tiers(spec, status, workers, name)
            limits[name] = _decide_group(pool, status, group, tiers[name], snapshot, now)
        capped = _budget_cap(spec, status, tiers)
    actions = tuple(due_actions(pool, status, snapshot, now)) if spec.may_act else ()
    status.summary = ", ".join(_summary(group) for group in status.groups)
    status.set_ready(_ready_reason(spec), now)
    status.set_condition("Enforced", *_enforced(status, limits, now), now)
    uncapped = "NoBudget" if spec.budget is None else "WithinBudget"
    status.set_trouble("BudgetCapped", capped, uncapped, now)
    status.set_trouble("Contested", _overlap(snapshot), "NoOverlap", now)
    status.set_trouble("NoMetrics", _missing_metrics(status, snapshot, now), "Sampled", now)
    failure = Reason("HookFailed", status.hook_retry.message) if status.hook_retry else None
    status.set_trouble("HookFailed", failure, "NoFailure", now)
    return Result(status, actions, _requeue_after(status, now))


def decide_stalled(pool: BandwidthPool, why: Reason, now: float) -> Result:
    """Decide for a pool that a person must mend. Its tiers stay, and go on being billed."""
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


def _match_groups(pool: BandwidthPool, status: BandwidthPoolStatus, now: float) -> None:
    names = [each.group.name for each in groups_of(pool)]
    for group in status.groups:
        if group.name not in names:
            billing.accrue(status, group, now)
            message = f"{group.name}: no longer in the spec; its cost stays on the bill"
            status.record(Reason("GroupRemoved", message), now)
    status.groups = [status.group(name) or GroupStatus(name=name) for name in names]


def _decide_group(
    pool: BandwidthPool,
    status: BandwidthPoolStatus,
    group: GroupStatus,
    tiers: tuple[Tier, ...],
    snapshot: Snapshot,
    now: float,
) -> list[WorkerLimit]:
    """Bill one group, order its next tier, and update its figures. Return its workers' limits."""
    spec, phase = pool.spec, snapshot.groups[group.name].phase
    limits = worker_limits(pool, group, snapshot, now)
    is_settled = billing.GroupBill(spec, status, group, limits, now).update(tiers)
    # Once a tier is bought, the traffic of a worker that cannot be limited is no reason to move.
    counted = [each for each in limits if not group.rate or each.rate or not each.obstacle]
    loads = tuple(each.load_at(group.rate) for each in counted)
    # A change that is under way is completed before the next one is considered.
    if is_settled and group.name not in snapshot.busy:
        orders = GroupOrders(spec, status, group, tiers, loads, phase, now)
        (orders.order if spec.may_act else orders.recommend)()

    rates, tier = [load.rate for load in loads if load], group.rate or group.recommended_rate
    group.workers, group.phase = len(limits), phase.name if phase else None
    group.confirmed = sum(each.confirms(group.desired_rate) for each in limits)
    group.saturated = sum(rate >= SATURATED_SHARE * tier for rate in rates) if tier else 0
    # The load has two digits, so that a steady one is no reason to write the status.
    group.load = int(float(f"{statistics.median(rates):.2g}")) if rates else None
    lacks_quorum = 100 * len(rates) < spec.quorum_percent * len(loads)
    group.blind_since = (group.blind_since or int(now)) if lacks_quorum else None
    return limits


def _summary(group: GroupStatus) -> str:
    held = format_rate(group.rate) if group.rate else "none"
    planned = group.scheduled.rate if group.scheduled else group.desired_rate
    coming = group.recommended_rate or planned
    change = f" to {format_rate(coming)}" if coming and coming != group.rate else ""
    return f"{group.name} {held}{change}"


def _requeue_after(status: BandwidthPoolStatus, now: float) -> float:
    times = [now + (TICK_SECONDS if any(each.workers for each in status.groups) else IDLE_SECONDS)]
    retries = [status.hook_retry, status.release_retry, *(each.retry for each in status.groups)]
    times += [retry.at for retry in retries if retry]
    for group in status.groups:
        times += [group.scheduled.at] if group.scheduled else []
        times += [meter.paid_until + 1 for meter in (group.meter, group.top_meter) if meter]
    return max(min(at for at in times if at > now) - now, SOONEST_SECONDS)


def _ready_reason(spec: BandwidthPoolSpec) -> Reason:
    if spec.suspend:
        return Reason("Suspended", "No tier is changed; those that are held stay, and are billed")
    if spec.mode == Mode.RECOMMEND:
        return Reason("Recommending", "No tier is changed; see recommendedRate of each group")
    return Reason("Managing", "The tiers follow the traffic")


def _enforced(
    status: BandwidthPoolStatus, limits: Mapping[str, Sequence[WorkerLimit]], now: float
) -> tuple[bool | None, Reason]:
    workers = sum(group.workers for group in status.groups)
    if not any(group.desired_rate for group in status.groups):
        return None, Reason("Recommending", "No tier has been ordered")
    if not workers:
        return None, Reason("NoWorkers", "No group has a running worker")
    missing = [
        (each.worker.label, each.obstacle or _overdue(group, each, now))
        for group in status.groups
        for each in limits[group.name]
        if not each.confirms(group.desired_rate)
    ]
    count = f"{workers - len(missing)} of {workers} workers are confirmed at their rate"
    if obstacles := [(label, obstacle) for label, obstacle in missing if obstacle]:
        label, first = min(obstacles, key=lambda each: each[0])
        return False, Reason(first.reason, f"{count}. For {label}: {first.message}")
    if missing:
        return None, Reason("Pending", count)
    if unverified := sum(not each.is_verified for group in limits.values() for each in group):
        doubt = "kubepace cannot tell whether the network plug-in applies them"
        message = f"{unverified} of {workers} workers have annotations; {doubt}"
        return None, Reason("Annotated", message)
    return True, Reason("Confirmed", count)


def _overdue(group: GroupStatus, limit: WorkerLimit, now: float) -> Reason | None:
    if not group.desired_rate or not group.ordered_at:
        return None
    if now < max(group.ordered_at, limit.worker.joined_at) + CONFIRM_SECONDS:
        return None
    return Reason("NotConfirmed", f"nothing has confirmed {format_rate(group.desired_rate)}")


def _budget_cap(
    spec: BandwidthPoolSpec, status: BandwidthPoolStatus, tiers: Mapping[str, Sequence[Tier]]
) -> Reason | None:
    if spec.budget is None:
        return None
    budget = f"budget of {format_money(spec.budget)}"
    least = min(tier.price for tier in spec.tiers) * sum(group.workers for group in status.groups)
    if least > spec.budget:
        message = f"The cheapest tier costs {format_money(least)} a period, over the {budget}"
        return Reason("BudgetTooSmall", message)
    capped = ", ".join(
        f"{group.name} at {format_rate(most)}"
        for group in status.groups
        if (most := tiers[group.name][-1].rate) < spec.top_tier.rate
        and (group.recommended_rate or group.desired_rate or 0) >= most
    )
    return Reason("BudgetReached", f"The {budget} a period caps {capped}") if capped else None


def _overlap(snapshot: Snapshot) -> Reason | None:
    lost = [f"{name}: {each}" for name, view in snapshot.groups.items() for each in view.lost]
    more = f", and {len(lost) - 1} more likewise" if len(lost) > 1 else ""
    return Reason("OlderClaim", f"{min(lost)}{more}") if lost else None


def _missing_metrics(status: BandwidthPoolStatus, snapshot: Snapshot, now: float) -> Reason | None:
    for group in status.groups:
        error = snapshot.groups[group.name].traffic_error
        if group.blind_since and (error or now > group.blind_since + NO_METRICS_SECONDS):
            cause = error or "too few of its workers have a current sample"
            return Reason("NoMetrics", f"{group.name} keeps its tier: {cause}")
    return None
