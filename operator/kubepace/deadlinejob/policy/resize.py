"""Turns a wish into a resize: take what fits, withdraw what does not, and ask again later."""

import math

from kubepace.api.deadlinejob.status import Refusal, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.policy.workload import (
    CpuBounds,
    Obstacle,
    Resize,
    RiskReason,
    Run,
    RunState,
)

# Until then, a pod's status may still speak of the request before the last one.
ANSWER_SECONDS = 3.0
SCHEDULER_SECONDS = 6.0
# A kubelet grants a resize in a second or two, so a longer silence is a fault.
CONFIRM_SECONDS = 30.0
RETRY_SECONDS = (10.0, 120.0)
# Smaller changes are not worth a resize while looking for what fits, or before a run starts.
WORTHWHILE = 0.1


def within(bounds: CpuBounds, cpu: float) -> float:
    return round(min(max(cpu, bounds.lowest), bounds.highest), 3)


def planning_size(run: Run, record: RunStatus, now: float) -> float | None:
    """What to tell the policy that the run holds."""
    if run.state is RunState.WAITING:
        return None
    # A policy that saw the old size would take back the resize that is on its way.
    on_its_way = run.obstacle is None and not is_unconfirmed(run, record, now)
    return max(run.requested if on_its_way else run.allocated, 0.001)


def is_unconfirmed(run: Run, record: RunStatus, now: float) -> bool:
    is_overdue = now - (record.requested_at or 0.0) > CONFIRM_SECONDS
    return run.requested != run.allocated and is_overdue and not run.locked


def refuse(
    run: Run, record: RunStatus, obstacle: Obstacle, asked: float, time_left: float, now: float
) -> Reason | None:
    """Notes a refusal in `record`, and describes it if it is news."""
    old = record.refusal
    shortest, longest = RETRY_SECONDS
    # A lock is seen to end, so asking again costs nothing until it has.
    longest = ANSWER_SECONDS if obstacle.reason == RiskReason.APP_LOCKED else longest
    record.refusal = Refusal(
        reason=obstacle.reason,
        message=obstacle.message,
        asked=asked,
        fits=_what_fits(run, obstacle, asked),
        retry_at=math.ceil(now + min(max(time_left / 10, shortest), longest)),
    )
    if old and old.reason == obstacle.reason:
        return None
    return Reason(
        obstacle.reason, f"{run.name} cannot have {format_cpu(asked)}: {obstacle.message}"
    )


def _what_fits(run: Run, obstacle: Obstacle, asked: float) -> float:
    allocated = run.allocated if run.placed_at is not None else 0.0
    if obstacle.reason == RiskReason.RESIZE_REFUSED or asked <= allocated:
        return allocated
    hinted = obstacle.fits
    fits = hinted if hinted is not None and hinted < asked else (allocated + asked) / 2
    return round(fits, 3) if fits > allocated * (1 + WORTHWHILE) else allocated


def review_request(run: Run, record: RunStatus, time_left: float, now: float) -> Reason | None:
    """Takes in the cluster's answer to the last request."""
    if old := record.refusal:
        was_unplaced = old.reason == RiskReason.POD_PENDING
        granted = run.allocated > (old.fits or 0.0) or (
            old.reason == RiskReason.RESIZE_REFUSED and run.allocated != old.fits
        )
        if run.placed_at is not None and (was_unplaced or granted):
            record.refusal = None
        elif _just_refused(run, record, run.requested, now):
            return None
    patience = ANSWER_SECONDS if run.placed_at is not None else SCHEDULER_SECONDS
    if run.obstacle and now - (record.requested_at or run.created_at) >= patience:
        return refuse(run, record, run.obstacle, run.requested, time_left, now)
    return None


def resize_for(run: Run, record: RunStatus, plan: Plan, least: float, now: float) -> Resize | None:
    if run.bounds.why_fixed or run.locked:
        return None
    cpu = within(run.bounds, plan.desired)
    why: Reason | None = Reason(plan.reason, plan.message)
    refusal = record.refusal
    if refusal and refusal.fits is not None:
        if run.placed_at is None and refusal.reason == RiskReason.POD_PENDING:
            cpu = min(cpu, within(run.bounds, max(refusal.fits, least)))
            why = Reason("TookWhatFits", "it does not fit on any node at its planned size")
        elif cpu > refusal.fits:
            cpu = refusal.fits if now < refusal.retry_at else cpu
            takes_more = cpu == refusal.fits and cpu > run.allocated
            why = Reason("TookWhatFits", refusal.message) if takes_more else None
        elif now >= refusal.retry_at:
            if cpu == run.allocated:
                record.refusal = None
            why = None if refusal.reason == RiskReason.RESIZE_REFUSED else why
    if (
        cpu == run.requested
        or _too_soon(run, record, cpu, now)
        or _just_refused(run, record, cpu, now)
        or _shrinks_blindly(run, cpu)
    ):
        return _limit_back(run, record, now)
    # Withdrawing a request was explained when it was refused.
    return Resize(run, cpu, None if run.obstacle and cpu == run.allocated else why)


def _limit_back(run: Run, record: RunStatus, now: float) -> Resize | None:
    """Asks again for the present request, which needs no room on the node, to raise the limit.

    A quota may keep the limit where it is, so this is tried only now and then.
    """
    is_due = now - (record.requested_at or 0.0) > CONFIRM_SECONDS
    is_refused = record.refusal is not None and now < record.refusal.retry_at
    if run.limit_is_low and is_due and not is_refused and run.requested == run.allocated:
        return Resize(run, run.requested, None)
    return None


def _just_refused(run: Run, record: RunStatus, cpu: float, now: float) -> bool:
    refusal = record.refusal
    if refusal is None or refusal.asked == run.requested or now >= refusal.retry_at:
        return False
    # Where even giving CPU back is refused, no other size will do better.
    was_no_raise = (refusal.asked or 0.0) <= run.allocated
    return cpu == refusal.asked or was_no_raise or refusal.reason == RiskReason.RESIZE_REFUSED


def _shrinks_blindly(run: Run, cpu: float) -> bool:
    """The last sample may be recent, but no later one would show that the shrink was wrong."""
    return run.readings.usage_error is not None and cpu < run.allocated <= run.bounds.highest


def _too_soon(run: Run, record: RunStatus, cpu: float, now: float) -> bool:
    if run.state is RunState.WAITING and run.obstacle is None:
        return abs(cpu - run.requested) < WORTHWHILE * run.requested
    # Asking again before the answer is in would put the answer off for ever.
    waited = now - (record.requested_at or 0.0)
    return run.obstacle is not None and cpu > run.allocated and waited < ANSWER_SECONDS
