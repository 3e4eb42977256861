"""The CPU that each run should have, as the pacing policy plans it from the run's goal and samples.

The policy is overruled in one case. While paced pods are the only work on a node that its
PowerPool could switch off, those that a CPU limit slows run at `cpu.max`, so that the node can
sleep sooner. Any other has the idle CPU whatever it requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, format_time
from kubepace.common.samples import Usage
from kubepace.deadlinejob.history.policy.measuring import measure
from kubepace.deadlinejob.pacing.model import PacingState, Plan, Snapshot
from kubepace.deadlinejob.policy.accounting import PACING_CODEC, ActiveRuns, newest_usage
from kubepace.deadlinejob.policy.goals import RunGoal, choose_policy
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.progress_status import ProgressReport, read_progress
from kubepace.deadlinejob.policy.workload import Resize, Run, RunState, Workload, is_paced

HURRIED = "Hurried"
_KEEPS_SIZE = "OnPlan", "NoMetrics", "CannotUseMore"


@dataclass(frozen=True, slots=True)
class RunPlan:
    """All that has been decided about one active run. Each later stage returns a fuller copy."""

    run: Run
    record: RunStatus
    goal: RunGoal
    report: ProgressReport
    plan: Plan
    resize: Resize | None = None
    ceiling: tuple[float, Reason] | None = None
    """The most CPU that the planner has for it, if that is less than it needs, and why."""
    least_while_pending: float = 0.0
    """The request that a pod keeps while it fits on no node."""


def plan_runs(
    spec: DeadlineJobSpec,
    workload: Workload,
    runs: ActiveRuns,
    goals: Sequence[RunGoal],
    run_at_max_nodes: frozenset[str],
    now: float,
) -> list[RunPlan]:
    """Read each run's progress, and ask the pacing policy for its size."""
    policy, plans = choose_policy(spec.policy), []
    for (run, old), goal in zip(runs, goals, strict=False):
        report, record = read_progress(spec, workload, run, old), old.model_copy()
        snapshot = Snapshot(
            goal=goal.within(run.bounds),
            allocated=_planning_size(spec, run, record, now),
            started_at=run.started_at,
            usage=_usage_with_pressure(run, record),
            progress=report.progress,
            progress_read_at=run.readings.progress_read_at,
            state=_pacing_state(run, record, now),
        )
        plan = policy.decide(snapshot, now)
        is_slowed = is_paced(spec, run) and _has_limit_below(run, snapshot.goal.max_cpu)
        if run.pod and (node := run.pod.node) in run_at_max_nodes and is_slowed:
            message = f"Only paced jobs keep the node {node} awake, and it can sleep once they end"
            plan = replace(plan, desired=snapshot.goal.max_cpu, reason=HURRIED, message=message)
        forecast = plan.forecast if record.samples else None
        record.expected_work = round(forecast.run_work, 2) if forecast else None
        record.pacing, record.reader = PACING_CODEC.dump(plan.state), report.reader
        if spec.work.history_key is not None:
            record.measures = measure(run, record, report.progress, now)
        plans.append(RunPlan(run, record, goal, report, _with_true_cause(run, goal, plan)))
    return plans


def plan_next_run(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, goal: RunGoal, now: float
) -> Plan | None:
    """Plan the run that comes next, if none is active and the job has work left."""
    is_last = status.iterations_done + 1 >= spec.work.iterations
    if status.runs or (workload.is_wrapping_up and is_last):
        return None
    return choose_policy(spec.policy).decide(Snapshot(goal=goal.goal), now)


def new_notices(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    runs: ActiveRuns,
    goals: Sequence[RunGoal],
) -> list[Reason]:
    """Return what shapes the plan without causing a resize. Each reason is reported only once."""
    notices = [*workload.notices]
    for (run, _), goal in zip(runs, goals, strict=False):
        if run.bounds.why_lowest:
            notices.append(run.bounds.why_lowest)
        if timer := goal.goal.timer:
            message = f"It is paced to end well before {timer.name} kills it at "
            notices.append(Reason("KillTimerSeen", message + format_time(timer.at)))
        if goal.is_before_next_run:
            message = "It is paced to end before its schedule's next run"
            notices.append(Reason("BeforeNextRun", message))
    first: dict[str, Reason] = {}
    for notice in notices if spec.may_act else ():
        first.setdefault(notice.reason, notice)
    reported = {each.reason for each in status.decisions}
    return [notice for notice in first.values() if notice.reason not in reported]


def is_unconfirmed(run: Run, record: RunStatus, now: float) -> bool:
    """Tell whether the run's last resize should have been confirmed by now, and is not."""
    is_overdue = now - (record.requested_at or 0.0) > PARAMETERS.confirm_seconds
    return run.requested != run.allocated and is_overdue and not run.locked


def _has_limit_below(run: Run, cpu: float) -> bool:
    """A limit that is at the request counts too, since it falls again when the request does."""
    return run.capped or (run.limit is not None and run.limit < cpu)


def _planning_size(spec: DeadlineJobSpec, run: Run, record: RunStatus, now: float) -> float | None:
    """Return the size that the policy is told the run has. None has it sized as a new run."""
    # A pod that another program has just started is sized at once, without waiting for a sample.
    is_young = run.started_at is not None and now - run.started_at < run.readings.sample_period
    is_untouched = not (record.samples or record.requested_at or record.refusal or run.obstacle)
    is_new = (spec.job_ref or spec.pod_ref) and is_young and is_untouched
    if is_new or run.state is RunState.WAITING:
        return None
    # A policy that saw the old size would take back the resize that is on its way.
    on_its_way = run.obstacle is None and not is_unconfirmed(run, record, now)
    return max(run.requested if on_its_way else run.allocated, 0.001)


def _usage_with_pressure(run: Run, record: RunStatus) -> Usage | None:
    """Return the newest sample on record, with its CPU pressure while the source still shows it."""
    usage, shown = newest_usage(record), run.readings.usage
    if usage and isinstance(shown, Usage) and round(shown.at, 2) == usage.at:
        return Usage(usage.at, usage.cpu_seconds, shown.stalled_seconds)
    return usage


def _pacing_state(run: Run, record: RunStatus, now: float) -> PacingState:
    state = PACING_CODEC.load(record.pacing)
    last, allocated = state.allocation, run.allocated
    if not (last and last.resumes_at is None and allocated < run.requested == last.cores):
        return state
    # Until the kubelet grants a raise, use that does not follow it says nothing of the program.
    total = last.core_seconds + allocated * max(now - last.since, 0.0)
    return replace(state, allocation=replace(last, since=now, before=allocated, core_seconds=total))


def _with_true_cause(run: Run, goal: RunGoal, plan: Plan) -> Plan:
    """Correct the reason: the policy takes a floor for `cpu.min`, and a next run for a deadline."""
    if (why := run.bounds.why_lowest) and run.requested < plan.desired <= run.bounds.lowest:
        return replace(plan, reason=why.reason, message=why.message)
    least, most = goal.goal.min_cpu, goal.goal.max_cpu
    if run.requested > plan.desired == most and plan.reason in (*_KEEPS_SIZE, "Behind"):
        return replace(plan, reason="OutOfBounds", message=f"spec.cpu.max is {format_cpu(most)}")
    if run.requested < plan.desired == least and plan.reason in (*_KEEPS_SIZE, "Ahead"):
        return replace(plan, reason="OutOfBounds", message=f"spec.cpu.min is {format_cpu(least)}")
    if goal.is_before_next_run and plan.reason == "PastDeadline":
        return replace(plan, reason="NextRunDue", message="The schedule's next run is waiting")
    if goal.goal.finish_by is not None and plan.reason == "PastDeadline":
        return replace(plan, message="The rest of its workflow needs all the time that is left")
    return plan
