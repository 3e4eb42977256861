"""`lend`, the one call from the DeadlineJob's decision: each run claims, and obeys the answer.

A lender keeps enough to be on time even if it never gets the CPU back, since any pod may take the
room when the borrower ends. A run neither lends nor borrows if its samples are stale, it is not
being paced, its policy is `Step`, or something other than the node has refused its last resize.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.resource import Reason
from kubepace.deadlinejob.lending.policy.claims import CpuClaim, CpuNeeds, NodeClaims, Share
from kubepace.deadlinejob.lending.policy.share import share
from kubepace.deadlinejob.pacing.estimate import estimate_run, metrics_stale
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.policy.desired_cpu import RunPlan
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Resize, RiskReason, Run, RunState, is_paced

# The floor counts on the likeliest work, and on a raise if that proves wrong. A lender may get no
# raise, so it keeps what is enough without one for work that has only this chance of being more.
LENDER_RISK = 0.05
# A borrower takes less over its floor than a lender keeps over its own, so neither turns into the
# other with the next sample.
WANT_OVER_FLOOR, KEEP_OVER_FLOOR = 1.1, 1.2
# A run whose work is unknown grows by at most this factor, and must then show that it uses it.
TRIAL = 2.0


@dataclass(frozen=True, slots=True)
class Neighbours:
    """The claims of a job's namespace on each of its nodes, and the nodes that are short of CPU."""

    nodes: Mapping[str, NodeClaims] = field(default_factory=dict)
    contended: frozenset[str] = frozenset()


ALONE = Neighbours()


def lend(
    job: DeadlineJob, plans: Sequence[RunPlan], neighbours: Neighbours, now: float
) -> tuple[list[RunPlan], tuple[CpuClaim, ...], list[Reason]]:
    """Return the plans as lending changes them, the job's claims, and decisions to record."""
    changed, decisions = [], []
    by_node: dict[str, dict[str, CpuClaim]] = {}
    for planned in plans:
        run, record = planned.run, planned.record
        name = run.pod.node if run.pod else ""
        takes_part = run.obstacle or record.refusal or record.loan or name in neighbours.contended
        if takes_part and (node := neighbours.nodes.get(name)):
            claim, ours = _claim(job, planned, name, now), by_node.setdefault(name, {})
            told = share(replace(node, claims={**node.claims, **ours, run.id: claim}), now)[run.id]
            ours[run.id] = replace(claim, loan=told.loan)
            if told.why and told.cpu in (None, run.requested):
                decisions.append(Reason(told.why.reason, f"{run.name}: {told.why.message}"))
            planned = replace(planned, record=_with_loan(record, told))
            planned = _obeying(planned, told) if claim.is_paced else planned
        changed.append(planned)
    claims = tuple(claim for ours in by_node.values() for claim in ours.values())
    return changed, claims, decisions


def _claim(job: DeadlineJob, planned: RunPlan, node: str, now: float) -> CpuClaim:
    run, record, goal, plan = planned.run, planned.record, planned.goal, planned.plan
    is_refused = record.refusal is not None and record.refusal.reason == RiskReason.NODE_FULL
    may_resize = is_paced(job.spec, run) and (is_refused or record.refusal is None)
    may_share = may_resize and job.spec.policy.type == "Predictive"
    queued = run.obstacle if run.obstacle and run.obstacle.is_queued else None
    return CpuClaim(
        id=run.id,
        namespace=job.metadata.namespace,
        job=job.metadata.name,
        node=node,
        at=now,
        due=goal.due,
        allocated=run.allocated,
        requested=run.requested,
        desired=plan.desired,
        lowest=run.bounds.clamp(goal.goal.min_cpu),
        highest=run.bounds.clamp(goal.goal.max_cpu),
        is_paced=may_resize,
        needs=_needs(run, goal, plan, now) if may_share else None,
        could_use=_could_use(run, goal, plan, now) if may_share else None,
        is_refused=is_refused,
        is_waiting=queued is not None,
        fits=queued.fits if queued else None,
        loan=record.loan,
    )


def _needs(run: Run, run_goal: RunGoal, plan: Plan, now: float) -> CpuNeeds | None:
    goal, forecast = run_goal.within(run.bounds), plan.forecast
    is_measured = not (run.readings.usage_error or metrics_stale(goal, plan.state, now))
    estimate = estimate_run(goal, plan.state, now, run.readings.progress_read_at)
    if run.state is not RunState.RUNNING or not (is_measured and forecast and estimate):
        return None
    want = run.bounds.clamp(min(plan.desired, WANT_OVER_FLOOR * plan.floor))
    least = forecast.cpu_for(run_goal.due - PARAMETERS.wrap_up_seconds - now)
    if least is not None and least > min(goal.max_cpu, forecast.usable_cpu or math.inf):
        least = None
    seconds = goal.deadline - now - estimate.idle_seconds - goal.blind_spot
    unaided = estimate.work_left(LENDER_RISK) / estimate.cpu_efficiency / max(seconds, 0.001)
    lowest = max(goal.min_cpu, run.bounds.lowest)
    keep = max(unaided, KEEP_OVER_FLOOR * plan.floor, lowest)
    return CpuNeeds(
        least=None if least is None else min(max(_rounded_up(least), lowest), want),
        floor=plan.floor,
        want=want,
        keep=_rounded_up(keep),
    )


def _could_use(run: Run, run_goal: RunGoal, plan: Plan, now: float) -> float | None:
    meter = plan.state.meter
    if plan.forecast or run.state is not RunState.RUNNING or now >= run_goal.due:
        return None
    if run.readings.usage_error or metrics_stale(run_goal.goal, plan.state, now):
        return None
    if meter is None or (meter.use or 0.0) < PACING.idle_at_max * run.allocated:
        return None
    return run.bounds.clamp(min(plan.desired, max(TRIAL * run.allocated, run_goal.goal.min_cpu)))


def _rounded_up(cpu: float) -> float:
    return math.ceil(round(cpu * 1000, 6)) / 1000


def _with_loan(record: RunStatus, told: Share) -> RunStatus:
    refusal = record.refusal
    if refusal and told.cpu is not None:
        # What the node refused before says nothing of what it will hold after a loan.
        expected = refusal.model_copy(update={"asked": told.cpu, "fits": told.cpu})
        refusal = expected if told.loan and told.loan.asked else None
    return record.model_copy(update={"loan": told.loan, "refusal": refusal})


def _obeying(planned: RunPlan, told: Share) -> RunPlan:
    run, desired, resize, why = planned.run, planned.plan.desired, planned.resize, None
    if told.cpu is not None:
        desired = told.cpu
        resize = None if desired == run.requested else Resize(run, desired, told.why)
    elif not told.may_grow:
        size = min(run.allocated, run.requested)
        desired = min(desired, size)
        if not (resize and resize.cpu < size):
            resize = Resize(run, run.allocated, None) if run.requested > run.allocated else None
    if told.goes_after:
        message = "Not all jobs on its node can be on time, and what could be lent goes to "
        why = Reason(RiskReason.OTHERS_GO_FIRST, message + ", ".join(told.goes_after))
    plan = replace(planned.plan, desired=desired)
    return replace(planned, plan=plan, resize=resize, why_node_full=why)
