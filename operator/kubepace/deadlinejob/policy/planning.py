"""A job's part in planning: the demand of each of its pods, and what it does about their orders.

An order overrules a run's own pacing, but never shrinks it below its floor. A gated pod keeps its
size until it is released, so that one which something else releases has what it was created with.
With no planner, or one that is failing, a gated pod is released at once with no affinity. One that
is held already then waits for the time that it carries.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import (
    MAX_NODE_USES,
    DeadlineJobStatus,
    Hold,
    NodeUse,
    RunStatus,
)
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_time
from kubepace.deadlinejob.pacing.demand import demand_of, latest_start
from kubepace.deadlinejob.policy.accounting import ActiveRuns
from kubepace.deadlinejob.policy.desired_cpu import HURRIED, RunPlan
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import (
    Gate,
    HoldPod,
    PodAction,
    ReleasePod,
    RiskReason,
    Run,
    Workload,
    is_paced,
)
from kubepace.planner.policy.model import Demand, Order, PlannerView
from kubepace.planner.policy.plan import HELD, NODE_BUSY, SHARING

UNPLANNED = Reason("NotPlanned", "It starts at once, since there is no plan for it")


@dataclass(slots=True)
class Planning:
    """What comes of a job's orders."""

    plans: list[RunPlan] = field(default_factory=list)
    demands: dict[str, Demand] = field(default_factory=dict)
    actions: list[PodAction] = field(default_factory=list)
    held_until: list[float] = field(default_factory=list)
    """The latest start of each pod that stays held."""
    needs_plan: bool = False
    """Whether a pod waits for an order, or for room."""
    is_at_gate: bool = False
    """Whether a gated pod is about to be released, so that the job is reconciled again soon."""


def follow_orders(
    spec: DeadlineJobSpec, plans: Sequence[RunPlan], planner: PlannerView, now: float
) -> Planning:
    """Return the plans as the orders change them, with the demands for the next plan."""
    planning = Planning()
    for planned in plans:
        run, uid = planned.run, pod_uid_of(planned.run.id)
        demand = order = None
        if run.view and spec.may_act and planner.why_off is None:
            demand = planning.demands[uid] = _demand(spec, planned, planner, now)
            order = planner.orders.get(uid)
            is_news = order is None or not (order.is_short or run.obstacle)
            planning.needs_plan |= (
                is_news and demand.floor > demand.request and run.placed_at is not None
            )
        if run.gate:
            changed = _pass_gate(planning, planned, run.gate, demand, planner, now)
        elif demand and is_paced(spec, run):
            changed = _resized(planned, demand, order, planner, now)
        else:
            changed = planned
        planning.plans.append(changed)
    return planning


def awaiting_room(
    runs: ActiveRuns, planner: PlannerView, now: float
) -> tuple[ActiveRuns, set[str]]:
    """Return the runs with any stale refusal due for a retry, and those whose raise may stand.

    A raise that the planner grants waits at the kubelet while other pods shrink, so that no pod
    which waits for the scheduler takes the room first.
    """
    reviewed, deferred = [], set()
    for run, record in runs:
        uid, asked_at = pod_uid_of(run.id), record.requested_at or 0.0
        granted = (order := planner.orders.get(uid)) and order.cpu
        is_recent = now - asked_at < PARAMETERS.confirm_seconds
        if granted and is_recent and run.allocated < run.requested <= granted:
            deferred.add(run.id)
        is_news = granted and granted > run.allocated and planner.ordered_at[uid] > asked_at
        reviewed.append((run, _without_node_refusal(record) if is_news else record))
    return reviewed, deferred


def with_plan(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    planning: Planning,
    planner: PlannerView,
    now: float,
) -> DeadlineJobStatus:
    """Enter the hold and the nodes, and say once why a job that asks for the planner has none."""
    before, status = status.hold, status.model_copy()
    status.nodes, status.hold = node_uses(status.nodes, workload.runs, now), None
    if times := planning.held_until:
        first = int(min(times))
        status.hold = Hold(
            reason=HELD.reason, message=HELD.message, latest_start=first, pods=len(times)
        )
        if before is None:
            message = f"{HELD.message}. It starts by {format_time(first)} at the latest"
            status.record(Reason(HELD.reason, message), now)
    wants_plan = spec.may_act and (spec.start == "Planned" or spec.memory == "Learn")
    why = planner.why_off if wants_plan and not spec.mesos else None
    if why and all(each.reason != why.reason for each in status.decisions):
        status.record(why, now)
    return status


def node_uses(
    before: Sequence[NodeUse] | None, runs: Sequence[Run], now: float
) -> list[NodeUse] | None:
    """Return the uses, with those of nodes that have no active run any more ended."""
    since: dict[str, float] = {}
    for run in runs:
        if run.pod and run.active:
            since.setdefault(run.pod.node, run.placed_at or now)
    uses = []
    for use in before or ():
        is_over = use.until is None and since.pop(use.name, None) is None
        ends = (run.ended_at or now for run in runs if run.pod and run.pod.node == use.name)
        uses.append(use.model_copy(update={"until": max(ends, default=now)}) if is_over else use)
    uses += [NodeUse(name=name, since=at) for name, at in since.items()]
    # Past uses make way first, and a very wide Job keeps the nodes that it had first.
    while len(uses) > MAX_NODE_USES:
        uses.pop(next((index for index, use in enumerate(uses) if use.until), -1))
    return uses or None


def _demand(spec: DeadlineJobSpec, planned: RunPlan, planner: PlannerView, now: float) -> Demand:
    run, goal = planned.run, planned.goal.within(planned.run.bounds)
    request = run.allocated if run.obstacle and run.placed_at else run.requested
    is_capped = run.limit_follows or bool(run.bounds.why_fixed and run.capped)
    demand = demand_of(goal, planned.plan, request, now, is_capped=is_capped)
    if planned.plan.reason == HURRIED:
        demand = replace(demand, takes_leftover=True)
    floor, desired, most = map(run.bounds.clamp, (demand.floor, demand.desired, demand.most))
    refusal = planned.record.refusal
    is_refused = refusal and refusal.reason not in (RiskReason.NODE_FULL, RiskReason.POD_PENDING)
    if run.bounds.why_fixed or run.locked:
        floor = desired = most = request
    elif spec.policy.type == "Step":
        floor = most = desired
    elif is_refused:
        # Room on the node would not help it.
        floor, desired, most = (min(each, request) for each in (floor, desired, most))
    start = None
    if run.gate and spec.start == "Planned" and spec.policy.type == "Predictive":
        # A pod that cannot be resized has only its present request to count on.
        sure = replace(goal, max_cpu=min(goal.max_cpu, request)) if run.bounds.why_fixed else goal
        start = latest_start(sure, planner.node_start, now) if sure.max_cpu else None
        start = start and math.floor(min(start, spec.start_by or math.inf))
    if (usage := run.readings.usage) and usage.memory:
        demand = replace(demand, peak_memory=max(int(usage.memory.size), demand.peak_memory or 0))
    if run.obstacle and run.placed_at is None:
        demand = replace(demand, lacks_room=True)
    return replace(
        demand, floor=floor, desired=desired, most=most, latest_start=start, other_cpu=run.other_cpu
    )


def _pass_gate(
    planning: Planning,
    planned: RunPlan,
    gate: Gate,
    demand: Demand | None,
    planner: PlannerView,
    now: float,
) -> RunPlan:
    """Hold or release a gated pod, and return its plan with the size that goes with that."""
    run, uid = planned.run, pod_uid_of(planned.run.id)
    order, unchanged = planner.orders.get(uid), replace(planned, run=replace(run, locked=True))
    until = (demand and demand.latest_start) or 0.0
    is_held = order.cpu is None if order else gate.is_held
    if demand and is_held and now < until - PARAMETERS.release_lead_seconds:
        # The time on the pod may be a little early, but never late.
        is_current = (
            gate.is_held and 0 <= until - (gate.release_by or 0.0) < 0.1 * (until - now) + 1
        )
        planning.held_until.append((gate.release_by or until) if is_current else until)
        planning.actions += [] if is_current else [HoldPod(run, until, HELD)]
        planning.needs_plan |= order is None
        return unchanged
    last = (gate.release_by or math.inf) - PARAMETERS.release_lead_seconds
    if demand is None or order is None or order.cpu is None:
        if demand and not planner.is_failing and now < last:
            planning.needs_plan = planning.is_at_gate = True
            return unchanged
        planning.actions.append(ReleasePod(run, (), UNPLANNED if demand else None))
        return planned
    may_wait = min(until, gate.release_by or math.inf) - PARAMETERS.release_lead_seconds
    patience = PARAMETERS.held_room_seconds if now < may_wait else PARAMETERS.room_seconds
    if order.awaits_room and now - planner.ordered_at[uid] < patience and now < last:
        planning.needs_plan = planning.is_at_gate = True
        return unchanged
    hostnames = tuple(planner.hostnames[name] for name in order.nodes if name in planner.hostnames)
    planning.actions.append(ReleasePod(run, hostnames, order.why))
    why = NODE_BUSY if order.cpu > demand.desired else SHARING
    is_own = math.isclose(order.cpu, demand.desired, rel_tol=PARAMETERS.worthwhile_change)
    # With even 1m more than the room that was made, the scheduler would choose another node.
    return _with_size(planned, order.cpu, None if is_own else why)


def _resized(
    planned: RunPlan, demand: Demand, order: Order | None, planner: PlannerView, now: float
) -> RunPlan:
    run = planned.run
    # A new leader has not heard from all the pods of a node yet, so it takes no CPU back.
    record = planned.record
    # A pod that the last leader has measured and left alone may have been told to keep its size.
    paced_at = record.requested_at or (record.samples[0][0] if record.samples[1:] else math.inf)
    is_settling = planner.is_taking_over or now - planner.since < PARAMETERS.takeover_seconds
    if is_settling and paced_at < planner.since:
        kept = min(run.requested, planned.goal.goal.max_cpu)
        return _with_size(planned, max(demand.floor, kept), None)
    if run.original and run.placed_at is None:
        # With less than its floor, it would be bound to a full node and be late there.
        least = max(demand.floor, (order.cpu or 0.0) if order and order.releases else 0.0)
        planned = replace(planned, least_while_pending=min(least, run.original.cpu))
    if order is None or order.cpu is None:
        return planned
    if order.releases and run.placed_at is not None:
        # The order is from before it had a node, which the next plan will take into account.
        return _with_size(planned, max(demand.floor, run.requested), None)
    if order.is_short and not planner.is_failing and run.allocated < demand.floor:
        # To ask for more would take the room that is being made for a pod that can be on time.
        size = max(order.cpu, run.allocated)
        full = Reason(RiskReason.NODE_FULL, f"its node has room for only {format_cpu(size)} CPU")
        return replace(_with_size(planned, size, order.why), ceiling=(size, full))
    size = max(order.cpu, demand.floor)
    is_enough = run.requested >= min(planned.plan.floor, demand.floor)
    if is_enough and run.requested < size < run.requested * (1 + PARAMETERS.worthwhile_change):
        size = run.requested
    # A raise to its floor is the doing of its own pacing, which has the better reason.
    is_own = size == demand.floor > run.requested
    return _with_size(planned, size, None if is_own else order.why)


def _with_size(planned: RunPlan, cpu: float, why: Reason | None) -> RunPlan:
    plan = replace(planned.plan, desired=cpu)
    if why and cpu != planned.plan.desired:
        plan = replace(plan, reason=why.reason, message=why.message)
    return replace(planned, plan=plan)


def _without_node_refusal(record: RunStatus) -> RunStatus:
    is_full = record.refusal is not None and record.refusal.reason == RiskReason.NODE_FULL
    return record.model_copy(update={"refusal": None}) if is_full else record
