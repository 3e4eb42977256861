"""Keeps a DeadlineJob's pods recorded and marked while it paces them, and restores them after."""

from collections.abc import Iterator
from dataclasses import replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.resource import Mode, Reason
from kubepace.deadlinejob.policy.pod_changes import (
    PodGoal,
    PodView,
    is_restored,
    next_pod_change,
    restore_obstacle,
    restored_message,
)
from kubepace.deadlinejob.policy.workload import Action, Resize, Run, UpdatePod, Workload

RESTORED = "Restored"
RESTORE_REFUSED = "RestoreRefused"
CANNOT_ANNOTATE = "CannotAnnotate"

Goals = list[tuple[Run, PodView, PodGoal]]


def as_released(job: DeadlineJob) -> DeadlineJob:
    """The job as it is treated while the administrator has released all jobs."""
    return job.model_copy(update={"spec": job.spec.model_copy(update={"mode": Mode.RECOMMEND})})


def with_pod_changes(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    actions: tuple[Action, ...],
    now: float,
) -> tuple[Action, ...]:
    """Adds the changes to pods that go with `actions`, and reports on any restore."""
    is_in_time = status.deadline_at is not None and now <= status.deadline_at
    protects = spec.may_act and not spec.evictable and is_in_time
    goals = list(_goals(spec, status, workload, protects=protects))
    # A pod has one record, so a container that is no longer the paced one is restored first.
    held_back = {run.id for run, _, goal in goals if goal.restore}
    actions = tuple(
        replace(action, protects=protects) if isinstance(action, Resize) else action
        for action in actions
        if not (isinstance(action, Resize) and action.run.id in held_back)
    )
    resized = {action.run.id for action in actions if isinstance(action, Resize)}
    amends = [UpdatePod(run, goal) for run, pod, goal in goals if next_pod_change(pod, goal)]
    if not amends:
        status.pod_refusal = None
    if not status.finished:
        _report(spec, status, [each for each in goals if each[2].restore], now)
    if status.pod_refusal and now < status.pod_refusal.retry_at:
        return actions
    return (*actions, *(amend for amend in amends if amend.run.id not in resized))


def _goals(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload, *, protects: bool
) -> Iterator[tuple[Run, PodView, PodGoal]]:
    resized = {record.id for record in status.runs if record.resized}
    paced = status.target.get("container")
    for run in workload.runs:
        if (pod := run.view) is None or run.original is None:
            continue
        if pod.recorded and pod.container != paced:
            yield run, pod, PodGoal(pod.recorded, restore=True)
        elif pod.recorded or run.id in resized:
            is_smaller = min(run.requested, run.allocated) < run.original.cpu
            restore = run.active and (not spec.may_act or workload.ended_at is not None)
            protect = protects and is_smaller and run.active and not restore
            yield run, pod, PodGoal(run.original, restore, protect)


def _report(spec: DeadlineJobSpec, status: DeadlineJobStatus, goals: Goals, now: float) -> None:
    before, refusal = status.condition(RESTORED), status.pod_refusal
    staying = [
        (pod, g.original) for _, pod, g in goals if not (pod.is_terminating or pod.has_ended)
    ]
    waiting = [each for each in staying if not is_restored(*each)]
    if not waiting:
        if before and before.status != "True":
            done = (
                restored_message(*staying[0])
                if len(staying) == 1
                else "Its pods are as written again"
            )
            status.record(Reason(RESTORED, done), now)
            status.set_condition(RESTORED, True, Reason(RESTORED, done), now)
        if spec.may_act:
            status.drop_condition(RESTORED)
        return
    obstacle = next(filter(None, (restore_obstacle(*each) for each in waiting)), None)
    if refusal and refusal.reason == RESTORE_REFUSED:
        obstacle = Reason(refusal.reason, refusal.message)
    if obstacle is None:
        under_way = Reason("Restoring", "Its pods are being given their written size back")
        status.set_condition(RESTORED, None, under_way, now)
        return
    if not before or before.reason != obstacle.reason:
        status.record(Reason("NotRestored", obstacle.message), now)
    status.set_condition(RESTORED, False, obstacle, now)
