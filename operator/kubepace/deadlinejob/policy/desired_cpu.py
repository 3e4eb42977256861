"""Plans every run of an iteration that is under way, or about to be."""

from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_time
from kubepace.common.samples import Usage
from kubepace.deadlinejob import pacing
from kubepace.deadlinejob.history.policy.measuring import measure
from kubepace.deadlinejob.lending.policy.lend import (
    Lending,
    is_borrowing,
    shared_outlook,
    shared_plan,
    shared_resize,
)
from kubepace.deadlinejob.policy.accounting import PACING_CODEC, Tracked, newest_usage
from kubepace.deadlinejob.policy.goals import WRAP_UP, RunGoal, choose_policy, goals_for
from kubepace.deadlinejob.policy.original_size import awaits_first_size
from kubepace.deadlinejob.policy.progress_status import read_report, summarise_progress
from kubepace.deadlinejob.policy.resize import planning_size, resize_for, review_request
from kubepace.deadlinejob.policy.risk import (
    Outlook,
    combine,
    next_run_outlook,
    run_outlook,
    with_blame,
)
from kubepace.deadlinejob.policy.workload import Resize, Run, Workload, run_at_max


@dataclass(frozen=True, slots=True)
class Course:
    plans: list[pacing.Plan]
    """One for each run; with no runs, one for the run that comes next, if any."""
    resizes: list[Resize]
    outlook: Outlook


def steer(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    tracked: Tracked,
    deadline: float,
    now: float,
    hurried: frozenset[str],
    lending: Lending,
) -> Course:
    """Also brings the progress in `status`, and the records in `tracked`, up to date."""
    policy = choose_policy(spec.policy)
    aims = goals_for(spec, status, workload, [run for run, _ in tracked], deadline, now)
    was_at_risk = status.holds("AtRisk")
    reports = [read_report(spec, workload, run, record) for run, record in tracked]
    plans, resizes, outlooks = [], [], []
    for (run, record), aim, report in zip(tracked, aims, reports, strict=False):
        if status.history:
            measure(run, record, report.progress, now)
        if not is_borrowing(record) and (
            refused := review_request(run, record, aim.due - now, now)
        ):
            status.record(refused, now)
        is_new = awaits_first_size(spec, run, record, now)
        snapshot = pacing.Snapshot(
            goal=aim.within(run.bounds),
            allocated=None if is_new else planning_size(run, record, now),
            started_at=run.started_at,
            usage=_with_pressure(run, record),
            progress=report.progress,
            progress_read_at=run.readings.progress_read_at,
            state=_awaiting_raise(PACING_CODEC.load(record.pacing), run, now),
        )
        plan = run_at_max(spec, run, snapshot.goal, policy.decide(snapshot, now), hurried)
        plan = _with_true_cause(run, aim, plan)
        record.pacing = PACING_CODEC.dump(plan.state)
        measured = plan.forecast if record.samples else None
        record.expected_work = round(measured.run_work, 2) if measured else None
        told = lending.share_for(run, record, aim, plan, now)
        alone = resize_for(run, record, plan, aim.goal.min_cpu, now)
        plan = shared_plan(run, plan, told)
        if resize := shared_resize(run, told, alone):
            resizes.append(
                replace(resize, restarts=isinstance(workload.resizing, pacing.ByRestart))
            )
        plans.append(plan)
        outlook = run_outlook(spec, status, run, record, aim, plan, now)
        outlooks.append(shared_outlook(outlook, told))
    if workload.is_wrapping_up and status.iterations_done + 1 >= spec.work.iterations:
        outlooks.append(Outlook(now + WRAP_UP, status.pace, None))
    elif not tracked:
        plan = policy.decide(pacing.Snapshot(goal=aims[0].goal), now)
        plans.append(plan)
        outlooks.append(next_run_outlook(workload, aims[0], plan, was_at_risk=was_at_risk, now=now))
    summarise_progress(spec, status, workload, tracked, reports)
    if spec.may_act:
        _tell_once(status, _notices(workload, tracked, aims), now)
    return Course(plans, resizes, with_blame(combine(outlooks), status))


def _with_pressure(run: Run, record: RunStatus) -> Usage | None:
    """The newest sample on record, with its CPU pressure while the source still shows that one."""
    usage, shown = newest_usage(record), run.readings.usage
    if usage and isinstance(shown, Usage) and round(shown.at, 2) == usage.at:
        return replace(usage, stalled_seconds=shown.stalled_seconds)
    return usage


def _with_true_cause(run: Run, aim: RunGoal, plan: pacing.Plan) -> pacing.Plan:
    """The policy takes a floor for `cpu.min`, and the next run's time for the deadline."""
    if (why := run.bounds.why_lowest) and run.requested < plan.desired <= run.bounds.lowest:
        return replace(plan, reason=why.reason, message=why.message)
    if aim.is_before_next_run and plan.reason == "PastDeadline":
        return replace(plan, reason="NextRunDue", message="The schedule's next run is waiting")
    return plan


def _notices(workload: Workload, tracked: Tracked, aims: list[RunGoal]) -> list[Reason]:
    """What shapes the plan without calling for a resize, and so would otherwise go unsaid."""
    notices = [*workload.notices]
    for (run, _), aim in zip(tracked, aims, strict=False):
        if run.bounds.why_lowest:
            notices.append(run.bounds.why_lowest)
        if timer := aim.goal.timer:
            message = (
                f"It is kept far clear of {timer.name}, which kills it at {format_time(timer.at)}"
            )
            notices.append(Reason("KillTimerSeen", message))
        if aim.is_before_next_run:
            message = "It aims to end before its schedule's next run, which would have to wait"
            notices.append(Reason("BeforeNextRun", message))
    return notices


def _tell_once(status: DeadlineJobStatus, notices: list[Reason], now: float) -> None:
    told = {each.reason for each in status.decisions}
    for notice in notices:
        if notice.reason not in told:
            told.add(notice.reason)
            status.record(notice, now)


def _awaiting_raise(state: pacing.PacingState, run: Run, now: float) -> pacing.PacingState:
    """Until the kubelet grants a raise, use that does not follow says nothing of the program."""
    grant = state.grant
    if (
        grant is None
        or grant.resumes_at is not None
        or not run.allocated < run.requested == grant.cores
    ):
        return state
    total = grant.core_seconds + run.allocated * max(now - grant.since, 0.0)
    return replace(state, grant=replace(grant, since=now, before=run.allocated, core_seconds=total))
