"""The deadline of a DeadlineJob, and the goal that it implies for each run.

Every run is paced by itself, knowing how many runs must follow it before the deadline. That one
idea covers iterations, parallel pods, pods that queue for a place, retries and restarts. A run
aims at whichever leaves it least time: the deadline, a timer that would kill it, or the next run
of its schedule. A step of a workflow must also leave time for the steps that follow it.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.deadline import UnknownTimeZoneError, is_duration, resolve_deadline
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec, PolicySpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, PinnedDeadline
from kubepace.api.resource import Reason
from kubepace.deadlinejob.adoption.policy.deadline import RECENTLY_PASSED
from kubepace.deadlinejob.history.policy.learning import history_for
from kubepace.deadlinejob.pacing.model import Goal, KillTimer, Policy
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import CpuBounds, Readings, Run, Workload
from kubepace.deadlinejob.workflow.policy.step import NO_SLACK, SHARING_SLACK, run_of


@dataclass(frozen=True, slots=True)
class DeadlineInForce:
    """The instant by which a job must be done."""

    pinned: PinnedDeadline | None
    """What `spec.deadline` means. None if it has never been readable."""
    at: float | None
    """That instant, or the time at which the last iteration would be killed if that is earlier."""
    error: Reason | None
    """Why the spec's deadline cannot be read. The last readable one then stays in force."""


@dataclass(frozen=True, slots=True)
class RunGoal:
    """The pacing policy's goal for one run, and the time by which that run is judged."""

    goal: Goal
    due: float
    """The deadline or kill timer after which the run is late. The goal ends a margin earlier."""
    is_before_next_run: bool = False
    """The goal is to end before the schedule's next run, which comes before `due`."""

    def within(self, bounds: CpuBounds) -> Goal:
        """Narrow the goal, so that the policy never counts on a size that it cannot get."""
        most = min(self.goal.max_cpu, max(bounds.highest, 0.001))
        least = min(self.goal.min_cpu, most)
        if bounds.why_lowest:
            least, most = max(least, bounds.lowest), max(most, bounds.lowest)
        if (least, most) == (self.goal.min_cpu, self.goal.max_cpu):
            return self.goal
        return replace(self.goal, max_cpu=most, min_cpu=least)


def deadline_in_force(job: DeadlineJob, workload: Workload, now: float) -> DeadlineInForce:
    """Resolve the deadline. It is pinned until it is edited, so a clock time never moves on."""
    try:
        pinned, error = _pin(job, workload, now), None
    except UnknownTimeZoneError as unknown:
        if job.status.pinned_deadline is None:
            return DeadlineInForce(None, None, Reason("UnknownTimeZone", str(unknown)))
        pinned, error = job.status.pinned_deadline, Reason("UnknownTimeZone", str(unknown))
    is_last = job.status.iterations_done + 1 >= job.spec.work.iterations
    kill_at = workload.kill_at if workload.ref and is_last else None
    return DeadlineInForce(pinned, min(pinned.at, kill_at or math.inf), error)


def choose_policy(spec: PolicySpec) -> Policy:
    if spec.type == "Predictive":
        return PredictivePolicy()
    given = {"size": spec.size, "period": spec.period, "tolerance": spec.tolerance}
    return StepPolicy(**{name: value for name, value in given.items() if value is not None})


def goals_for(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    runs: list[Run],
    deadline: float,
    now: float,
) -> list[RunGoal]:
    """Return a goal for each run or, with no runs, one for the run that comes next."""
    width, step = workload.width, status.step
    deadline -= step.tail_seconds if step else 0
    queued = max(0, workload.completions - workload.succeeded - max(len(runs), width))
    iterations_left = max(0, spec.work.iterations - status.iterations_done - 1)
    after_this_iteration = iterations_left * math.ceil(workload.completions / width)
    if workload.is_wrapping_up:
        # The run that comes next belongs to the next iteration.
        after_this_iteration = max(0, after_this_iteration - 1)
    ledger, wrap_up = status.ledger, PARAMETERS.wrap_up_seconds + workload.wrap_up
    estimate = spec.work.cpu_seconds and spec.work.cpu_seconds / workload.completions
    shared = Goal(
        start=now,
        deadline=deadline,
        min_cpu=spec.cpu.least,
        max_cpu=spec.cpu.max,
        reserve=0.0 if spec.mesos else spec.reserve,
        runs_in_turn=math.ceil(workload.completions / width),
        run_wait=ledger.last_wait_seconds,
        estimate=max(estimate or 0.0, ledger.lost_work or 0.0) or None,
        uncertainty=spec.work.uncertainty,
        past_runs=tuple(ledger.past_runs),
        history=history_for(spec, status, workload),
        run_gap=None if ledger.start_seconds is None else ledger.start_seconds + wrap_up,
        expects_progress=spec.progress is not None,
        resizing=workload.resizing,
        sample_period=max(
            (run.readings.sample_period for run in runs), default=Readings().sample_period
        ),
    )

    def goal_of(rank: int, run: Run | None) -> RunGoal:
        # The oldest runs will be the first to end, so the queued ones fall to them.
        in_iteration = queued // width + (rank < queued % width)
        in_all, start = in_iteration + after_this_iteration, run.created_at if run else now
        timers = _kill_timers(spec, status, workload, run, (in_iteration, in_all), now)

        def per_run(at: float, later_runs: int) -> float:
            return (at - start) / (1 + later_runs)

        dues = [(deadline, in_all), *((timer.at, timer.later_runs) for timer in timers)]
        due, later_runs = min(dues, key=lambda each: per_run(*each))
        end, next_run = due, None if spec.mesos else spec.next_run
        if next_run and per_run(next_run.at, in_all) < per_run(due, later_runs):
            end, later_runs = next_run.at, in_all
        original = (run and run.original) or workload.original
        goal = replace(
            shared,
            start=start,
            deadline=end - (spec.margin or 0.0) - wrap_up,
            later_runs=later_runs,
            original_cpu=original.cpu if original else None,
            timer=min(timers, key=lambda each: per_run(each.at, each.later_runs), default=None),
        )
        if step:
            keeps = (
                None if step.reason in (SHARING_SLACK, NO_SLACK) else (step.reason, step.message)
            )
            goal = goal.for_step(step.finish_by, keeps)
        return RunGoal(goal, due, is_before_next_run=end != due)

    return [goal_of(rank, run) for rank, run in enumerate(runs)] or [goal_of(0, None)]


def _pin(job: DeadlineJob, workload: Workload, now: float) -> PinnedDeadline:
    spec, pinned, created = job.spec, job.status.pinned_deadline, job.metadata.creation_timestamp
    written = f"{spec.deadline} {spec.time_zone or ''}".strip()
    start = int(workload.clock_start or created)
    since = now if pinned or job.status.observed_generation > 0 else created
    if workload.workflow:
        # Every step of a run counts from the same time, however late it starts.
        run = run_of(job, workload.workflow, workload.created_at)
        start = int(run.scheduled_at or run.started_at)
        since = run.scheduled_at or start - RECENTLY_PASSED
    follows_start = is_duration(spec.deadline) or workload.workflow is not None
    if (
        pinned
        and pinned.written == written
        and not (follows_start and pinned.counted_from != start)
    ):
        return pinned
    at = resolve_deadline(spec.deadline, spec.time_zone, created=start, since=since)
    return PinnedDeadline(written=written, at=at, counted_from=start)


def _kill_timers(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    run: Run | None,
    later_runs: tuple[int, int],
    now: float,
) -> list[KillTimer]:
    """`later_runs` counts the runs that follow this one in its iteration, and in the whole job."""
    timers, (in_iteration, in_all) = [], later_runs
    if (at := workload.kill_at) and not workload.is_wrapping_up:
        name, since = workload.kill_timer_name, workload.created_at or now
        timers.append(KillTimer(name=name, since=since, at=at, later_runs=in_iteration))
    if run and run.kill_at:
        name, since = "the pod's activeDeadlineSeconds", run.placed_at or run.created_at
        timers.append(KillTimer(name=name, since=since, at=run.kill_at))
    if spec.next_run and spec.next_run.replaces and not spec.mesos:
        name, since = "the next run under concurrencyPolicy Replace", status.started_at or now
        timers.append(KillTimer(name=name, since=since, at=spec.next_run.at, later_runs=in_all))
    return timers
