"""The forecast of when a job will finish, and the reason why it may be late.

A run is at risk if its likeliest finish is too late even at its *ceiling*: the most CPU that
`cpu.max`, its pod's bounds, a refusal and the program's own threads allow. The lowest of these is
the reported cause. A run is also at risk if it cannot start, cannot be measured, or has spent its
reserve. A job is as late as its latest run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Pace, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_duration
from kubepace.deadlinejob.pacing.model import Forecast, Plan
from kubepace.deadlinejob.pacing.observe import is_starved
from kubepace.deadlinejob.policy.accounting import explain_slowdown, newest_usage
from kubepace.deadlinejob.policy.advice import NEVER, Remedy, remedy_for
from kubepace.deadlinejob.policy.desired_cpu import RunPlan
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.resize import refusal_ceiling
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason, Run, RunState, Workload

# These causes rest on the forecast alone, so they must last a while before they are reported.
_FORECAST_CAUSES = RiskReason.CPU_MAX_TOO_LOW, RiskReason.CANNOT_USE_MORE, RiskReason.RESERVE_SPENT
# These causes are true only of a job that would be late without pacing too.
_OWN_FAULTS = RiskReason.CPU_MAX_TOO_LOW, RiskReason.CANNOT_USE_MORE, RiskReason.LIMIT_TOO_LOW


@dataclass(frozen=True, slots=True)
class Outlook:
    """The forecast for one run or for the whole job, with any risk and what would remove it."""

    finish: float | None
    pace: Pace | None
    risk: Reason | None
    remedy: Remedy | None = None
    seconds_late: float | None = None
    """The time by which it is forecast to miss, at the most CPU that it can have."""


@dataclass(frozen=True, slots=True)
class _Ceiling:
    cpu: float
    why: Reason
    beyond_max: float = 0.0
    """What the ceiling would be if `cpu.max` were no obstacle."""


def assess_risk(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    plans: Sequence[RunPlan],
    next_goal: RunGoal,
    next_run: Plan | None,
    now: float,
) -> tuple[list[RunStatus], Outlook]:
    """Return the runs' records, each with its `late_since`, and the job's outlook."""
    assessed = [_assess_run(spec, status, each, now) for each in plans]
    records, outlooks = [each for each, _ in assessed], [each for _, each in assessed]
    if next_run:
        ceiling = _lowest_ceiling(next_goal, next_run, workload.bounds, None)
        size = workload.bounds.clamp(next_run.desired)
        outlooks.append(_forecast(status, next_goal, next_run, ceiling, size, now))
    elif not plans:
        # All the work is done, and the job only waits to be declared complete.
        outlooks.append(Outlook(now + PARAMETERS.wrap_up_seconds, status.pace, None))
    outlook = _with_slowdown(_combine(outlooks), status.model_copy(update={"runs": records}))
    return records, _for_its_run(outlook, spec, status)


def _assess_run(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, planned: RunPlan, now: float
) -> tuple[RunStatus, Outlook]:
    run, record, goal, plan = planned.run, planned.record, planned.goal, planned.plan
    refused = refusal_ceiling(run, record, now) or planned.ceiling
    ceiling = _lowest_ceiling(goal, plan, run.bounds, refused)
    forecast = _forecast(status, goal, plan, ceiling, run.allocated, now)
    risk = forecast.risk or _reserve_spent(spec, status, planned, now)
    late_since = record.late_since or now
    record = record.model_copy(update={"late_since": late_since if risk else None})
    # No remedy can be promised for a run that does not start or cannot be measured.
    if fault := _not_starting(planned, forecast, now):
        return record, Outlook(None, None, fault)
    if fault := _no_metrics(run, record, now):
        return record, Outlook(forecast.finish, forecast.pace, fault)
    is_recent = now - late_since < min(PARAMETERS.late_forecast_seconds, (goal.due - now) / 4)
    may_pass = is_recent and run.state is RunState.RUNNING and not status.holds("AtRisk")
    if risk and risk.reason in _FORECAST_CAUSES and may_pass:
        return record, Outlook(forecast.finish, forecast.pace, None)
    return record, replace(forecast, risk=risk)


def _lowest_ceiling(
    goal: RunGoal, plan: Plan, bounds: CpuBounds, refused: tuple[float, Reason] | None
) -> _Ceiling:
    most = goal.goal.max_cpu
    why = Reason(RiskReason.CPU_MAX_TOO_LOW, f"spec.cpu.max is {format_cpu(most)}")
    highest = max(bounds.highest, 0.001)
    others = [_Ceiling(highest, bounds.why_highest)] if bounds.why_highest else []
    others += [_Ceiling(*refused)] if refused else []
    lowest = min([_Ceiling(most, why), *others], key=lambda ceiling: ceiling.cpu)
    usable = plan.forecast and plan.forecast.usable_cpu
    if usable and usable < PARAMETERS.usable_share * lowest.cpu:
        message = f"the program uses only about {format_cpu(usable)} CPU however much it is given"
        return _Ceiling(usable, Reason(RiskReason.CANNOT_USE_MORE, message))
    return replace(lowest, beyond_max=min((each.cpu for each in others), default=math.inf))


def _forecast(
    status: DeadlineJobStatus, goal: RunGoal, plan: Plan, ceiling: _Ceiling, size: float, now: float
) -> Outlook:
    """Forecast a run that has `size` cores now, and can have `ceiling` at most."""
    forecast, time_left = plan.forecast, goal.due - now
    if forecast is None:
        # With the work unknown, only `cpu.max` counts as safe.
        is_held_back = ceiling.cpu < goal.goal.max_cpu or time_left <= 0
        return Outlook(None, None, ceiling.why if is_held_back else None)
    risk = remedy = late = None
    allowed = time_left * (1 - PARAMETERS.recovery_share * status.holds("AtRisk"))
    if forecast.seconds_left(ceiling.cpu) > allowed:
        message = f"{_shortfall(forecast, ceiling.cpu, time_left)}: {ceiling.why.message}"
        if is_starved(plan.state.activity, plan.state.meter):
            message += ". CPU pressure shows that its node gives it less than it requests"
        risk = Reason(ceiling.why.reason, message)
        late = forecast.seconds_left(ceiling.cpu) - time_left
        remedy = remedy_for(plan, goal, now, has=ceiling.cpu, could_have=ceiling.beyond_max)
    at_present, planned = forecast.seconds_left(max(size, 0.001)), goal.goal.deadline - now
    pace: Pace = "OnPlan"
    if at_present > planned:
        pace = "Behind"
    elif at_present < planned * (1 - PARAMETERS.ahead_share):
        pace = "Ahead"
    seconds = min(forecast.seconds_left(max(min(plan.desired, ceiling.cpu), 0.001)), NEVER)
    return Outlook(now + seconds, pace, risk, remedy, late)


def _shortfall(forecast: Forecast, cpu: float, time_left: float) -> str:
    needed, late = forecast.cpu_for(time_left), forecast.seconds_left(cpu) - time_left
    if needed is None:
        return "No amount of CPU is enough in the time left"
    if needed <= cpu or late < 1:
        return "There is almost no time to spare"
    return (
        f"It needs about {format_cpu(needed)} CPU, and will be about {format_duration(late)} late"
    )


def _reserve_spent(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, planned: RunPlan, now: float
) -> Reason | None:
    """Warn of a run that can still be on time, but could not if anything more went wrong."""
    forecast, due = planned.plan.forecast, planned.goal.due
    if not (forecast and forecast.full_speed and (usual := forecast.usual_seconds)):
        return None
    slack = due - (status.started_at or now) - usual * spec.work.iterations
    spare = due - now - forecast.seconds_left(forecast.full_speed)
    wanted = min(spec.reserve * usual, PARAMETERS.reserve_slack_share * slack)
    if (warning := status.trouble("AtRisk")) and warning.reason == RiskReason.RESERVE_SPENT:
        wanted *= PARAMETERS.reserve_recovery
    if slack <= 0 or spare >= wanted:
        return None
    left = f"only about {format_duration(spare)}" if spare >= 1 else "no time"
    message = (
        f"Its reserve is spent: it has {left} to spare, and running again would take about"
        f" {format_duration(usual)}"
    )
    return Reason(RiskReason.RESERVE_SPENT, message)


def _not_starting(planned: RunPlan, outlook: Outlook, now: float) -> Reason | None:
    run, goal, forecast = planned.run, planned.goal, planned.plan.forecast
    if run.state is not RunState.WAITING or now - run.created_at < PARAMETERS.pending_seconds:
        return None
    if run.gate and run.gate.is_held:
        return None
    # In a burst, a pod waits its turn at our own gate, which is lifted by that time at the latest.
    awaits_plan = run.gate and now < (run.gate.release_by or 0.0)
    if run.waiting_for and not awaits_plan:
        return Reason(RiskReason.POD_PENDING, f"{run.name} cannot start: {run.waiting_for}")
    time_allowed = goal.due - run.created_at
    if outlook.risk and forecast and forecast.seconds_left(goal.goal.max_cpu) <= time_allowed:
        return Reason(RiskReason.POD_PENDING, f"{run.name} is taking too long to start")
    return None


def _no_metrics(run: Run, record: RunStatus, now: float) -> Reason | None:
    if run.started_at is None:
        return None
    usage, readings = newest_usage(record), run.readings
    age = now - (usage.at if usage else run.started_at)
    if readings.usage_error and (usage is None or age > PARAMETERS.metrics_error_seconds):
        why = readings.usage_error
    elif age > readings.stale_after:
        why = "the operator's usage source has no recent sample of it"
    else:
        return None
    return Reason(RiskReason.NO_METRICS, f"The CPU time of {run.name} is unknown: {why}")


def _combine(outlooks: list[Outlook]) -> Outlook:
    finishes = [each.finish for each in outlooks if each.finish is not None]
    paces = {each.pace for each in outlooks}
    risks = [each.risk for each in outlooks if each.risk]
    lateness = [each.seconds_late for each in outlooks if each.seconds_late is not None]
    remedies = [each.remedy for each in outlooks if each.remedy]
    sizes = [each.cpu for each in remedies if each.cpu is not None]
    cpu = max(sizes, default=None) if len(sizes) == len(remedies) else None
    order: tuple[Pace, ...] = ("Behind", "OnPlan", "Ahead")
    return Outlook(
        finish=max(finishes) if len(finishes) == len(outlooks) else None,
        pace=next((pace for pace in order if pace in paces), None),
        risk=min(risks, key=lambda risk: risk.reason == RiskReason.RESERVE_SPENT, default=None),
        remedy=Remedy(cpu, max(each.due for each in remedies)) if remedies else None,
        seconds_late=max(lateness, default=None),
    )


def _for_its_run(outlook: Outlook, spec: DeadlineJobSpec, status: DeadlineJobStatus) -> Outlook:
    """Say why a step can be late well before the deadline."""
    risk, step = outlook.risk, status.step
    if not (risk and spec.workflow and step and step.tail_seconds):
        return outlook
    tail = format_duration(step.tail_seconds)
    why = f"Step {spec.workflow.step} must leave {tail} for the rest of its run. {risk.message}"
    return replace(outlook, risk=Reason(risk.reason, why))


def _with_slowdown(outlook: Outlook, status: DeadlineJobStatus) -> Outlook:
    """Name pacing as the cause where the job would be on time without it."""
    risk, late = outlook.risk, outlook.seconds_late
    if risk is None or late is None or (slowdown := explain_slowdown(status, late)) is None:
        return outlook
    if risk.reason not in _OWN_FAULTS:
        return replace(outlook, risk=Reason(risk.reason, f"{slowdown}. {risk.message}"))
    effect = f"will be about {format_duration(late)} late" if late >= 1 else "has no time to spare"
    return replace(outlook, risk=Reason(RiskReason.SHRUNK, f"{slowdown}, and it {effect}"))
