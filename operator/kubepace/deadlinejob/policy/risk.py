"""Says when a job will finish, and why it may be late."""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Pace, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_duration, format_time
from kubepace.deadlinejob.pacing.model import Forecast, InPlace, Plan
from kubepace.deadlinejob.policy.accounting import explain_slowdown, newest_usage
from kubepace.deadlinejob.policy.advice import NEVER, Remedy, for_all, remedy_for
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.resize import is_unconfirmed, within
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason, Run, RunState, Workload

# Short waits and single failed polls are normal, and would only raise false alarms.
PENDING_SECONDS = 10.0
ERROR_SECONDS = 30.0
# A forecast swings with the first reports, so a late one must outlast the next sample.
DOUBT_SECONDS = 20.0
# A job at risk must have this share of its time to spare before the warning is lifted.
RECOVERY = 0.03
AHEAD = 0.25
# A job that never had time for its whole reserve is warned once this share of its slack is left.
SLACK_LEFT = 0.75
# These causes rest on the forecast alone.
_FORECAST_CAUSES = (
    RiskReason.CPU_MAX_TOO_LOW,
    RiskReason.CANNOT_USE_MORE,
    RiskReason.RESERVE_SPENT,
)
# These causes fit a late job only if it would be late as written too.
_OWN_FAULTS = (RiskReason.CPU_MAX_TOO_LOW, RiskReason.CANNOT_USE_MORE, RiskReason.LIMIT_TOO_LOW)


@dataclass(frozen=True, slots=True)
class Outlook:
    finish: float | None
    pace: Pace | None
    risk: Reason | None
    remedy: Remedy | None = None
    seconds_late: float | None = None
    """By how much it is forecast to miss, at the most CPU that it can have."""


@dataclass(frozen=True, slots=True)
class Ceiling:
    cpu: float
    why: Reason
    beyond_max: float = 0.0
    """What it would be if `cpu.max` were no obstacle."""


def run_outlook(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    run: Run,
    record: RunStatus,
    aim: RunGoal,
    plan: Plan,
    now: float,
) -> Outlook:
    was_at_risk = status.holds("AtRisk")
    ceiling = _lowest_ceiling(aim, plan, run.bounds, _refused(run, record, now))
    forecast = _outlook(
        aim, plan, ceiling, allocated=run.allocated, was_at_risk=was_at_risk, now=now
    )
    outlook = _with_reserve(forecast, spec, status, aim, plan, now)
    record.late_since = (record.late_since or now) if outlook.risk else None
    in_doubt = (
        outlook.risk is not None
        and outlook.risk.reason in _FORECAST_CAUSES
        and run.state is RunState.RUNNING
        and not was_at_risk
        and now - (record.late_since or now) < min(DOUBT_SECONDS, (aim.due - now) / 4)
    )
    if risk := _not_starting(run, aim, forecast, plan, now) or _blind(run, record, now):
        # No figure can be promised for a run that does not start or cannot be measured.
        return Outlook(outlook.finish, outlook.pace, risk)
    return Outlook(outlook.finish, outlook.pace, None) if in_doubt else outlook


def next_run_outlook(
    workload: Workload, aim: RunGoal, plan: Plan, *, was_at_risk: bool, now: float
) -> Outlook:
    """For the times when there is no run: before the first, and between two."""
    ceiling = _lowest_ceiling(aim, plan, workload.bounds, None)
    allocated = within(workload.bounds, plan.desired)
    return _outlook(aim, plan, ceiling, allocated=allocated, was_at_risk=was_at_risk, now=now)


def combine(outlooks: list[Outlook]) -> Outlook:
    """A job is as late as its latest run."""
    finishes = [each.finish for each in outlooks if each.finish is not None]
    paces = {each.pace for each in outlooks}
    risks = [each.risk for each in outlooks if each.risk]
    lateness = [each.seconds_late for each in outlooks if each.seconds_late is not None]
    order: tuple[Pace, ...] = ("Behind", "OnPlan", "Ahead")
    return Outlook(
        finish=max(finishes) if len(finishes) == len(outlooks) else None,
        pace=next((pace for pace in order if pace in paces), None),
        risk=min(risks, key=lambda risk: risk.reason == RiskReason.RESERVE_SPENT, default=None),
        remedy=for_all([each.remedy for each in outlooks if each.remedy]),
        seconds_late=max(lateness, default=None),
    )


def _with_reserve(
    outlook: Outlook,
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    aim: RunGoal,
    plan: Plan,
    now: float,
) -> Outlook:
    """Warns of a run that can still be on time, but could not if anything more went wrong."""
    forecast = plan.forecast
    if outlook.risk or not (forecast and forecast.full_speed and forecast.usual_seconds):
        return outlook
    usual = forecast.usual_seconds
    slack = aim.due - (status.started_at or now) - usual * spec.work.iterations
    spare = aim.due - now - forecast.seconds_left(forecast.full_speed)
    # A warning is lifted only with clearly more to spare, so that it does not come and go.
    is_warned = (trouble := status.trouble("AtRisk")) and trouble.reason == RiskReason.RESERVE_SPENT
    wanted = min(spec.reserve * usual, SLACK_LEFT * slack) * (1.1 if is_warned else 1.0)
    if slack <= 0 or spare >= wanted:
        return outlook
    message = (
        f"Its reserve is spent: about {format_duration(max(spare, 0))} are left to spare, and a"
        f" whole run takes about {format_duration(usual)}"
    )
    return replace(outlook, risk=Reason(RiskReason.RESERVE_SPENT, message))


def with_blame(outlook: Outlook, status: DeadlineJobStatus) -> Outlook:
    """Names pacing as the cause where the job would be on time as written."""
    risk, late = outlook.risk, outlook.seconds_late
    if risk is None or late is None or (admission := explain_slowdown(status, late)) is None:
        return outlook
    if risk.reason in _OWN_FAULTS:
        message = f"{admission}, and it will be about {format_duration(max(late, 0))} late"
        return replace(outlook, risk=Reason(RiskReason.SHRUNK, message))
    return replace(outlook, risk=Reason(risk.reason, f"{admission}. {risk.message}"))


def report_deadline(
    status: DeadlineJobStatus, workload: Workload, outlook: Outlook, now: float
) -> None:
    deadline = status.deadline_at or now
    missed = now > deadline
    when = format_time(deadline)
    if missed:
        status.set_condition("DeadlineMet", False, Reason("Missed", f"Not done by {when}"), now)
    else:
        status.set_condition("DeadlineMet", None, Reason("NotYetDue", f"Due at {when}"), now)

    earlier = status.trouble("AtRisk")
    is_first_in_place = not status.iterations_done and isinstance(workload.resizing, InPlace)
    if missed and earlier and earlier.reason != RiskReason.RESERVE_SPENT:
        # The cause found before the miss is the one worth keeping.
        return
    if workload.obstacle:
        obstacle = workload.obstacle
        status.set_condition("AtRisk", True, Reason(obstacle.reason, obstacle.message), now)
    elif (workload.created_at or 0.0) >= deadline and is_first_in_place:
        late = Reason(RiskReason.STARTED_LATE, f"It was created after its deadline of {when}")
        status.set_condition("AtRisk", True, late, now)
    elif outlook.risk:
        status.set_condition("AtRisk", True, outlook.risk, now)
    elif outlook.finish is None:
        unknown = Reason("WorkUnknown", "With no estimate and no progress, there is no forecast")
        status.set_condition("AtRisk", None, unknown, now)
    else:
        status.set_condition("AtRisk", False, Reason("OnTrack", "It can finish in time"), now)


def _outlook(
    aim: RunGoal, plan: Plan, ceiling: Ceiling, *, allocated: float, was_at_risk: bool, now: float
) -> Outlook:
    forecast, time_left = plan.forecast, aim.due - now
    if forecast is None:
        # With the work unknown, only `cpu.max` counts as safe.
        held_back = ceiling.cpu < aim.goal.max_cpu or time_left <= 0
        return Outlook(None, None, ceiling.why if held_back else None)
    risk = remedy = late = None
    if forecast.seconds_left(ceiling.cpu) > time_left * (1 - RECOVERY * was_at_risk):
        message = f"{_shortfall(forecast, ceiling.cpu, time_left)}: {ceiling.why.message}"
        risk = Reason(ceiling.why.reason, message)
        late = forecast.seconds_left(ceiling.cpu) - time_left
        remedy = remedy_for(
            forecast,
            aim,
            has=ceiling.cpu,
            could_have=ceiling.beyond_max,
            is_reported=plan.state.milestone is not None,
            now=now,
        )
    at_present = forecast.seconds_left(max(allocated, 0.001))
    planned = aim.goal.deadline - now
    pace: Pace = "OnPlan"
    if at_present > planned:
        pace = "Behind"
    elif at_present < planned * (1 - AHEAD):
        pace = "Ahead"
    seconds = min(forecast.seconds_left(min(plan.desired, ceiling.cpu)), NEVER)
    return Outlook(now + seconds, pace, risk, remedy, late)


def _shortfall(forecast: Forecast, cpu: float, time_left: float) -> str:
    needed = forecast.cpu_for(time_left)
    if needed is None:
        return "No amount of CPU is enough in the time left"
    late = format_duration(forecast.seconds_left(cpu) - time_left)
    if needed <= cpu:
        return "There is almost no time to spare"
    return f"It needs about {format_cpu(needed)} CPU, and will be about {late} late"


def _lowest_ceiling(
    aim: RunGoal, plan: Plan, bounds: CpuBounds, refused: Ceiling | None
) -> Ceiling:
    most = aim.goal.max_cpu
    ceilings = [Ceiling(most, Reason(RiskReason.CPU_MAX_TOO_LOW, f"cpu.max is {format_cpu(most)}"))]
    if bounds.why_highest:
        ceilings.append(Ceiling(max(bounds.highest, 0.001), bounds.why_highest))
    if refused:
        ceilings.append(refused)
    lowest = min(ceilings, key=lambda ceiling: ceiling.cpu)
    usable = plan.forecast and plan.forecast.usable_cpu
    # A program always uses a little less than it may, which is no fault of its own.
    if usable and usable < 0.9 * lowest.cpu:
        message = f"the program uses only about {format_cpu(usable)} however much it is given"
        return Ceiling(usable, Reason(RiskReason.CANNOT_USE_MORE, message))
    return replace(lowest, beyond_max=min((each.cpu for each in ceilings[1:]), default=math.inf))


def _refused(run: Run, record: RunStatus, now: float) -> Ceiling | None:
    allocated = max(run.allocated, 0.001)
    if refusal := record.refusal:
        return Ceiling(refusal.fits or allocated, Reason(refusal.reason, refusal.message))
    if run.requested > run.allocated and is_unconfirmed(run, record, now):
        message = f"the resize of {run.name} to {format_cpu(run.requested)} has not been confirmed"
        return Ceiling(allocated, Reason(RiskReason.RESIZE_REFUSED, message))
    return None


def _not_starting(
    run: Run, aim: RunGoal, outlook: Outlook, plan: Plan, now: float
) -> Reason | None:
    waited = now - run.created_at
    if run.state is not RunState.WAITING or waited < PENDING_SECONDS:
        return None
    if run.waiting_for:
        return Reason(RiskReason.POD_PENDING, f"{run.name} cannot start: {run.waiting_for}")
    most = aim.goal.max_cpu
    was_possible = plan.forecast and plan.forecast.seconds_left(most) <= aim.due - run.created_at
    if outlook.risk and was_possible:
        return Reason(RiskReason.POD_PENDING, f"{run.name} is taking too long to start")
    return None


def _blind(run: Run, record: RunStatus, now: float) -> Reason | None:
    if run.started_at is None:
        return None
    usage, readings = newest_usage(record), run.readings
    age = now - (usage.at if usage else run.started_at)
    if readings.usage_error and (usage is None or age > ERROR_SECONDS):
        why = readings.usage_error
    elif age > readings.stale_after:
        why = "the operator's usage source has no recent sample of it"
    else:
        return None
    return Reason(RiskReason.NO_METRICS, f"The CPU time of {run.name} is unknown: {why}")
