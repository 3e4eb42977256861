"""The decision for one DeadlineJob: its next status, its actions, and when to reconcile again.

`decide` calls the stages in order. Each stage returns a value and changes none of its arguments,
so a stage depends on an earlier one only through what it is passed. A function named `with_...`
returns a changed copy of its subject. The controller then performs the actions, and
`action_results.py` enters their results in the status.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec, PolicySpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase, Refusal, RunStatus
from kubepace.api.resource import Mode, Reason
from kubepace.deadlinejob.adoption.policy.annotations import in_annotations
from kubepace.deadlinejob.history.policy import learning
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.policy import completion, conditions, on_miss
from kubepace.deadlinejob.policy.accounting import active_runs, update_accounts
from kubepace.deadlinejob.policy.advice import CpuCeiling, Remedy, advise, with_advice_after_failure
from kubepace.deadlinejob.policy.desired_cpu import RunPlan, new_notices, plan_next_run, plan_runs
from kubepace.deadlinejob.policy.gain import with_gain
from kubepace.deadlinejob.policy.goals import deadline_in_force, goals_for
from kubepace.deadlinejob.policy.memory import runs_to_restore, with_learnt_memory
from kubepace.deadlinejob.policy.original_size import with_original_sizes, with_pod_updates
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.planning import Planning, awaiting_room, follow_orders, with_plan
from kubepace.deadlinejob.policy.progress_status import (
    extend_timeline,
    progress_spec_error,
    with_progress,
)
from kubepace.deadlinejob.policy.recommend import with_shadow_runs
from kubepace.deadlinejob.policy.requeue import next_reconcile_in
from kubepace.deadlinejob.policy.resize import choose_resizes, review_requests
from kubepace.deadlinejob.policy.risk import Outlook, assess_risk
from kubepace.deadlinejob.policy.workload import (
    Action,
    Launch,
    Release,
    Resize,
    RiskReason,
    Run,
    RunState,
    Workload,
    starts_something,
)
from kubepace.deadlinejob.workflow.policy.step import step_status
from kubepace.planner.policy.model import NO_PLANNER, PlannerView


@dataclass(frozen=True, slots=True)
class Result:
    """What a decision hands to the controller."""

    status: DeadlineJobStatus
    actions: tuple[Action, ...] = ()
    requeue_after: float | None = None
    planning: Planning | None = None
    """What the job tells the planner. None leaves what it told it before."""
    remedy: Remedy | None = None
    """What the advice was worded from, if it offers more CPU. See `with_cpu_ceiling`."""


def decide(
    job: DeadlineJob,
    workload: Workload,
    now: float,
    run_at_max_nodes: frozenset[str] = frozenset(),
    *,
    planner: PlannerView = NO_PLANNER,
    released: Reason | None = None,
) -> Result:
    """Decide for a job that has not finished, from a snapshot of its workload.

    `run_at_max_nodes` are the nodes that only paced jobs keep awake. `released` goes with a job
    from `as_released`, and becomes the reason of its Ready condition.
    """
    if _awaits_first_poll(job.status, workload, now):
        return decide_unobserved(job, None, now)
    if learning.awaits_history(workload):
        return Result(job.status, requeue_after=learning.LIST_POLL_SECONDS)
    if workload.workflow and job.spec.policy.type == "Step":
        # Fixed steps could keep neither to a share of the run's time, nor to the original size.
        job = job.model_copy(update={"spec": job.spec.model_copy(update={"policy": PolicySpec()})})
    spec = job.spec

    # 1. Record what has happened since the last reconcile.
    deadline = deadline_in_force(job, workload, now)
    workload = with_original_sizes(job, workload)
    status = update_accounts(job, workload, now)
    status = with_gain(job, status, workload, now)
    status.pinned_deadline, status.deadline_at = deadline.pinned, deadline.at
    status = _with_observations(job, status, workload, now)
    status = _with_step(job, status, workload, now)
    status = with_shadow_runs(job, status, workload, now)
    status = learning.update_history(job, status, workload, now)

    # 2. Leave early if there is nothing to plan.
    if workload.ended_at is not None:
        status = completion.with_iteration_ended(spec, status, workload, now)
        status = with_advice_after_failure(status, workload)
        status, restores = with_pod_updates(spec, status, workload, (), now)
        return _result(job, status, restores, 0.0, Planning())
    if workload.state is RunState.ABSENT and status.iterations_done >= spec.work.iterations:
        return _result(job, completion.with_success(status, now, now), (), 0.0)
    if deadline.pinned is None:
        return _result(job, conditions.with_readiness(spec, status, workload, deadline.error, now))

    # 3. Plan the CPU of each run, and forecast the finish.
    runs = active_runs(workload, status.runs)
    goals = goals_for(spec, status, workload, [run for run, _ in runs], deadline.pinned.at, now)
    runs, deferred = awaiting_room(runs, planner, now)
    runs, refusals = review_requests(runs, goals, deferred, now)
    plans = plan_runs(spec, workload, runs, goals, run_at_max_nodes, now)
    next_run = plan_next_run(spec, status, workload, goals[0], now)
    planning = follow_orders(spec, plans, planner, now)
    plans = choose_resizes(workload, planning.plans, now)
    status.runs, outlook = assess_risk(spec, status, workload, plans, goals[0], next_run, now)
    status = with_progress(spec, status, workload, [each.report for each in plans])
    for decision in (*refusals, *new_notices(spec, status, workload, runs, goals)):
        status.record(decision, now)
    status = with_plan(spec, status, workload, planning, planner, now)
    status, planning = with_learnt_memory(spec, status, workload, planning, now)

    # 4. Choose the actions.
    error = deadline.error or workload.stall
    if error is None and (stopped := on_miss.stopped_before_start(job, status, workload, now)):
        status = completion.with_iteration_ended(spec, status, stopped, now)
        return _result(job, with_advice_after_failure(status, stopped), (), 0.0)
    actions, status.refusal = _choose_actions(job, status, workload, plans, next_run, error, now)
    if planner.gates_own_jobs and spec.may_act:
        actions = tuple(replace(a, gated=True) if isinstance(a, Launch) else a for a in actions)
    at_gates, restores_memory = planning.actions, runs_to_restore(spec, status, workload)
    status, actions = with_pod_updates(
        spec, status, workload, actions, now, at_gates, restores_memory
    )
    status.launched_at = now if any(map(starts_something, actions)) else status.launched_at

    # 5. Report.
    status = _with_figures(spec, status, workload, plans, next_run, outlook, error)
    error = error or progress_spec_error(spec)
    status = conditions.with_readiness(spec, status, workload, error, now, released)
    status = conditions.with_deadline_conditions(status, workload, outlook, now)
    status.advice = advise(spec, status, outlook.remedy, now)
    status.timeline = extend_timeline(status, now)
    wait = next_reconcile_in(spec, status, workload, now)
    wait = min(wait, PARAMETERS.order_seconds) if planning.is_at_gate else wait
    wait = learning.limit_requeue(status, workload, wait, now)
    result = _result(job, status, actions, wait, planning)
    offers_cpu = status.advice and status.advice.cpu_max
    return replace(result, remedy=outlook.remedy) if offers_cpu else result


def with_cpu_ceiling(job: DeadlineJob, result: Result, ceiling: CpuCeiling, now: float) -> Result:
    """Advise again within the ceiling, which is read only for a result that has a `remedy`."""
    advice = advise(job.spec, result.status, result.remedy, now, ceiling)
    status = result.status.model_copy(update={"advice": advice})
    return replace(result, status=_result(job, status).status)


def decide_finished(job: DeadlineJob, now: float) -> Result:
    """Decide for a job that has finished. Its pods may be gone, so this takes no snapshot."""
    status = job.status.model_copy()
    if status.observed_generation != job.metadata.generation:
        status = conditions.with_edit_after_finish(status, job.metadata.generation, now)
    if status.to_release and status.refusal and now < status.refusal.retry_at:
        return Result(status, requeue_after=status.refusal.retry_at - now)
    if status.to_release and not job.spec.suspend:
        return Result(status, (Release(status.to_release),))
    return Result(status)


def decide_unobserved(job: DeadlineJob, cause: str | None, now: float) -> Result:
    """Decide for a job whose workload cannot be seen: nothing is done, and nothing is forgotten.

    `cause` is None while the first answer is merely awaited.
    """
    if cause is None:
        return Result(job.status, requeue_after=PARAMETERS.answer_seconds)
    status = job.status.model_copy(update={"observed_generation": job.metadata.generation})
    why = Reason(RiskReason.UNREACHABLE, cause)
    status.set_ready(why, now, ready=False)
    status.set_condition("AtRisk", True, why, now)
    status.advice = advise(job.spec, status, None, now)
    return _result(job, status, (), PARAMETERS.idle_seconds)


def decide_deleted(job: DeadlineJob, now: float) -> Release | None:
    """Return what a deleted job must still undo, unless that has been tried for long enough."""
    status, deleted_at = job.status, job.metadata.deletion_timestamp or now
    if status.to_undo is None or now - deleted_at > PARAMETERS.release_seconds:
        return None
    return Release(status.to_undo, abandoned=not status.finished)


def definition_hash(definition: Json) -> str:
    """Hash what a workload is started from, so that a later edit can be recognised."""
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


def _awaits_first_poll(status: DeadlineJobStatus, workload: Workload, now: float) -> bool:
    # Until its first poll, a healthy run looks stuck if the operator has restarted or met it late.
    measured = {record.id for record in status.runs if record.samples}
    return any(
        run.id in measured or now - (run.started_at or now) > run.readings.stale_after
        for run in workload.runs
        if run.readings.is_waiting
    )


def _with_observations(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Enter the generation and the workload that this decision is about."""
    status = status.model_copy(update={"observed_generation": job.metadata.generation})
    status.phase = status.phase or Phase.PENDING
    status.to_undo = workload.to_undo
    status.target = status.target if workload.notes is None else workload.notes
    if workload.ref:
        status.workload, status.spec_hash = workload.ref, workload.spec_hash or status.spec_hash
        status.started_at = status.started_at or workload.created_at
    if job.status.observed_generation != job.metadata.generation:
        # An edit may have mended what was refused, or made it urgent.
        status.refusal, status.pod_refusal = _due_now(status, now), None
        status.runs = [r.model_copy(update={"refusal": _due_now(r, now)}) for r in status.runs]
    return conditions.with_edit_ignored(status, definition_hash(job.spec.definition or {}), now)


def _with_step(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Enter the job's share of its run's time, and record each change of its reason."""
    step, status = None, status.model_copy()
    if workload.workflow and (pinned := status.pinned_deadline):
        step = step_status(job, workload.workflow, workload.created_at, pinned.at)
        if status.step is None or status.step.reason != step.reason:
            status.record(Reason(step.reason, step.message), now)
    status.step = step
    return status


def _due_now(holder: DeadlineJobStatus | RunStatus, now: float) -> Refusal | None:
    return holder.refusal and holder.refusal.model_copy(update={"retry_at": int(now)})


def _choose_actions(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    workload: Workload,
    plans: Sequence[RunPlan],
    next_run: Plan | None,
    error: Reason | None,
    now: float,
) -> tuple[tuple[Action, ...], Refusal | None]:
    """Return the actions, and the refusal of a release, launch or stop that still stands."""
    is_enforcing, refusal = job.spec.mode is Mode.ENFORCE, status.refusal
    action: Action | None = None
    if job.spec.suspend:
        return (), refusal
    if status.to_release:
        action = Release(status.to_release)
    elif workload.state is RunState.ABSENT:
        if next_run and error is None:
            cpu = _first_size(job.spec, workload, next_run) if is_enforcing else None
            action = Launch(cpu, Reason(next_run.reason, next_run.message))
    elif (action := on_miss.stop_action(job, status, workload, now)) is None:
        return tuple(each.resize for each in plans if each.resize and is_enforcing), None
    must_wait = refusal is not None and now < refusal.retry_at
    return (() if action is None or must_wait else (action,)), refusal


def _first_size(spec: DeadlineJobSpec, workload: Workload, next_run: Plan) -> float:
    cpu = next_run.desired
    if spec.start == "Planned" and workload.original:
        # A held pod that is released with no operator running has no time to run slowly.
        cpu = max(cpu, min(workload.original.cpu or spec.cpu.max, spec.cpu.max))
    return workload.bounds.clamp(cpu)


def _with_figures(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    plans: Sequence[RunPlan],
    next_run: Plan | None,
    outlook: Outlook,
    error: Reason | None,
) -> DeadlineJobStatus:
    """Set the phase, the CPU and the forecast."""
    status = status.model_copy()
    if any(each.run.state is RunState.RUNNING for each in plans) or status.iterations_done:
        status.phase = Phase.RUNNING
    status.cpu = status.allocated_cpu or status.cpu
    desired = next_run.desired if next_run else sum(each.plan.desired for each in plans)
    # With no run left there is nothing to size, and the last recommendation stands.
    recommended = round(desired, 3) or status.recommended_cpu
    status.recommended_cpu = recommended if spec.mode is Mode.RECOMMEND else None
    # The forecast of a job that cannot start would only follow the clock.
    is_not_started = not plans and (spec.suspend or error or status.refusal)
    if is_not_started or workload.obstacle or any(_cannot_start(each.run) for each in plans):
        outlook = Outlook(None, None, outlook.risk)
    finish = outlook.finish
    status.pace, status.predicted_finish = outlook.pace, None if finish is None else int(finish)
    return status


def _cannot_start(run: Run) -> bool:
    return run.state is RunState.WAITING and run.waiting_for is not None and run.gate is None


def _result(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    actions: tuple[Action, ...] = (),
    requeue_after: float | None = None,
    planning: Planning | None = None,
) -> Result:
    """Name each setting as the user wrote it, which for a labelled Job is as an annotation."""
    if job.is_adopted:
        status = conditions.with_annotation_names(status)
        actions = tuple(
            replace(each, why=Reason(each.why.reason, in_annotations(each.why.message)))
            if isinstance(each, Resize) and each.why
            else each
            for each in actions
        )
    return Result(status, actions, requeue_after, planning)
