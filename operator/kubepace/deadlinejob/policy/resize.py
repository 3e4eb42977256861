"""The resize to ask for, and the answer to a resize that is refused.

A resize counts only once the pod's status confirms it. The API server refuses one at once (a
quota, a LimitRange, a missing right), and `with_refusal` is called with that result. The kubelet
or the scheduler refuses one later, which `review_requests` finds in the snapshot. Both leave a
`Refusal` in the run's record, and `choose_resizes` answers it:

- The run takes what fits and withdraws the rest. Where the refusal does not say what fits, the
  gap is halved until a size fits or the gain is too small.
- It asks for the desired size again after a tenth of the time left, within 10 s to 2 min.
- A pod that fits on no node is halved, down to `cpu.min`, and grows again once it is scheduled.
  Under the planner it keeps its floor, and its whole request while a new node may come.
- After an outright refusal (`ResizeRefused`) no other size is tried, and the job is `Stalled`.

Meanwhile `refusal_ceiling` caps the forecast, which makes a job `AtRisk` if it needs the rest.
A pod's refusals are recognised in `targets/kubernetes/resize.py`.
"""

import math
from collections.abc import Sequence, Set
from dataclasses import replace

from kubepace.api.deadlinejob.status import DeadlineJobStatus, Refusal, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.pacing.model import ByRestart
from kubepace.deadlinejob.policy.accounting import ActiveRuns
from kubepace.deadlinejob.policy.desired_cpu import RunPlan, is_unconfirmed
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import (
    Obstacle,
    Resize,
    RiskReason,
    Run,
    RunState,
    Workload,
)


def review_requests(
    runs: ActiveRuns, goals: Sequence[RunGoal], deferred: Set[str], now: float
) -> tuple[ActiveRuns, list[Reason]]:
    """Enter the cluster's answer to each run's last request, and describe the new refusals.

    `deferred` are the runs whose raise is meant to wait at the kubelet.
    """
    reviewed = [
        (run, record, None)
        if run.id in deferred
        else (run, *_review_request(run, record, goal.due - now, now))
        for (run, record), goal in zip(runs, goals, strict=False)
    ]
    return [(run, record) for run, record, _ in reviewed], [new for *_, new in reviewed if new]


def with_refusal(
    run: Run, record: RunStatus, obstacle: Obstacle, asked: float, time_left: float, now: float
) -> tuple[RunStatus, Reason | None]:
    """Enter a refusal in the record, and describe it unless it repeats the last one."""
    shortest, longest = PARAMETERS.resize_retry_seconds
    if obstacle.reason == RiskReason.APP_LOCKED:
        # No resize is sent while the lock is seen to last, so an early retry costs nothing.
        longest = PARAMETERS.answer_seconds
    wait = min(max(time_left * PARAMETERS.resize_retry_share, shortest), longest)
    refusal = Refusal(
        reason=obstacle.reason,
        message=obstacle.message,
        asked=asked,
        fits=_what_fits(run, obstacle, asked),
        retry_at=math.ceil(now + wait),
    )
    is_repeat = record.refusal is not None and record.refusal.reason == obstacle.reason
    message = f"{run.name} cannot have {format_cpu(asked)} CPU: {obstacle.message}"
    news = None if is_repeat else Reason(obstacle.reason, message)
    return record.model_copy(update={"refusal": refusal}), news


def choose_resizes(workload: Workload, plans: Sequence[RunPlan], now: float) -> list[RunPlan]:
    """Add to each plan the resize that its run should ask for now, if any."""
    restarts = isinstance(workload.resizing, ByRestart)
    return [_with_resize(each, now, restarts=restarts) for each in plans]


def refusal_ceiling(run: Run, record: RunStatus, now: float) -> tuple[float, Reason] | None:
    """Return the most CPU that the run can have after a refused or unconfirmed raise, and why."""
    allocated = max(run.allocated, 0.001)
    if refusal := record.refusal:
        return refusal.fits or allocated, Reason(refusal.reason, refusal.message)
    if run.requested > run.allocated and is_unconfirmed(run, record, now):
        cpu = format_cpu(run.requested)
        message = f"the resize of {run.name} to {cpu} CPU has not been confirmed"
        return allocated, Reason(RiskReason.RESIZE_REFUSED, message)
    return None


def outright_refusal(status: DeadlineJobStatus) -> Reason | None:
    """Return a refusal that no other size would avoid, so that a person must act."""
    for record in status.runs:
        if record.refusal and record.refusal.reason == RiskReason.RESIZE_REFUSED:
            return Reason(record.refusal.reason, f"{record.name}: {record.refusal.message}")
    return None


def _review_request(
    run: Run, record: RunStatus, time_left: float, now: float
) -> tuple[RunStatus, Reason | None]:
    is_placed = run.placed_at is not None
    if old := record.refusal:
        is_granted = run.allocated > (old.fits or 0.0) or (
            old.reason == RiskReason.RESIZE_REFUSED and run.allocated != old.fits
        )
        if is_placed and (old.reason == RiskReason.POD_PENDING or is_granted):
            record = record.model_copy(update={"refusal": None})
        elif _was_just_refused(run, record, run.requested, now):
            return record, None
    patience = PARAMETERS.answer_seconds if is_placed else PARAMETERS.scheduler_seconds
    if run.obstacle and now - (record.requested_at or run.created_at) >= patience:
        return with_refusal(run, record, run.obstacle, run.requested, time_left, now)
    return record, None


def _what_fits(run: Run, obstacle: Obstacle, asked: float) -> float:
    allocated = run.allocated if run.placed_at is not None else 0.0
    if obstacle.reason == RiskReason.RESIZE_REFUSED or asked <= allocated:
        return allocated
    hinted = obstacle.fits
    fits = hinted if hinted is not None and hinted < asked else (allocated + asked) / 2
    return round(fits, 3) if fits > allocated * (1 + PARAMETERS.worthwhile_change) else allocated


def _with_resize(planned: RunPlan, now: float, *, restarts: bool) -> RunPlan:
    run, record, refusal = planned.run, planned.record, planned.record.refusal
    if run.bounds.why_fixed or run.locked:
        return planned
    cpu = run.bounds.clamp(planned.plan.desired)
    why: Reason | None = Reason(planned.plan.reason, planned.plan.message)
    if refusal and refusal.fits is not None:
        if run.placed_at is None and refusal.reason == RiskReason.POD_PENDING:
            least = max(planned.goal.goal.min_cpu, planned.least_while_pending)
            cpu = min(cpu, run.bounds.clamp(max(refusal.fits, least)))
            why = Reason("TookWhatFits", "it does not fit on any node at its planned size")
        elif cpu > refusal.fits:
            cpu = refusal.fits if now < refusal.retry_at else cpu
            takes_more = cpu == refusal.fits and cpu > run.allocated
            why = Reason("TookWhatFits", refusal.message) if takes_more else None
        elif now >= refusal.retry_at:
            if cpu == run.allocated:
                record = record.model_copy(update={"refusal": None})
            why = None if refusal.reason == RiskReason.RESIZE_REFUSED else why
    if cpu == run.requested or _must_wait(run, record, cpu, now):
        if not _lifts_limit(run, record, now):
            return replace(planned, record=record)
        cpu, why = run.requested, None
    # The withdrawal of a request was explained when that request was refused.
    why = None if run.obstacle and cpu == run.allocated else why
    return replace(planned, record=record, resize=Resize(run, cpu, why, restarts))


def _must_wait(run: Run, record: RunStatus, cpu: float, now: float) -> bool:
    if run.state is RunState.WAITING and run.obstacle is None:
        is_slight = abs(cpu - run.requested) < PARAMETERS.worthwhile_change * run.requested
        too_soon = is_slight and run.gate is None
    else:
        # Asking again before the answer is in would put the answer off for ever.
        is_unanswered = now - (record.requested_at or 0.0) < PARAMETERS.answer_seconds
        too_soon = run.obstacle is not None and cpu > run.allocated and is_unanswered
    # While the usage source fails, no later sample would show that a shrink was wrong.
    is_unsafe = run.readings.usage_error is not None and cpu < run.allocated <= run.bounds.highest
    return too_soon or is_unsafe or _was_just_refused(run, record, cpu, now)


def _was_just_refused(run: Run, record: RunStatus, cpu: float, now: float) -> bool:
    refusal = record.refusal
    if refusal is None or refusal.asked == run.requested or now >= refusal.retry_at:
        return False
    # Where even giving CPU back is refused, no other size will do better.
    was_no_raise = (refusal.asked or 0.0) <= run.allocated
    return cpu == refusal.asked or was_no_raise or refusal.reason == RiskReason.RESIZE_REFUSED


def _lifts_limit(run: Run, record: RunStatus, now: float) -> bool:
    """Tell whether to repeat the present request, which puts a lowered limit back up.

    That needs no room on the node. A quota may refuse it, so it is tried only now and then.
    """
    is_due = now - (record.requested_at or 0.0) > PARAMETERS.confirm_seconds
    is_refused = record.refusal is not None and now < record.refusal.retry_at
    return run.limit_is_low and is_due and not is_refused and run.requested == run.allocated
