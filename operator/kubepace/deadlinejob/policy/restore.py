"""Which pods of a job to annotate or restore, and the Restored condition that reports on it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Size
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


def as_released(job: DeadlineJob) -> DeadlineJob:
    """Return the job as it is treated after `kubepace release --jobs`: in Recommend mode."""
    return job.model_copy(update={"spec": job.spec.model_copy(update={"mode": Mode.RECOMMEND})})


def with_pod_updates(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    actions: tuple[Action, ...],
    now: float,
) -> tuple[DeadlineJobStatus, tuple[Action, ...]]:
    """Add the updates of pods that go with `actions`, and report on any restore."""
    is_in_time = status.deadline_at is not None and now <= status.deadline_at
    protects = spec.may_act and not spec.evictable and is_in_time
    goals = list(_goals(spec, status, workload, protects=protects))
    # The annotations cover one container, so one that is no longer paced is restored first.
    restoring = {run.id: (pod, goal.original) for run, pod, goal in goals if goal.restore}
    actions = tuple(
        replace(action, protects=protects) if isinstance(action, Resize) else action
        for action in actions
        if not (isinstance(action, Resize) and action.run.id in restoring)
    )
    resized = {action.run.id for action in actions if isinstance(action, Resize)}
    updates = [UpdatePod(run, goal) for run, pod, goal in goals if next_pod_change(pod, goal)]
    status = status.model_copy(update={"pod_refusal": status.pod_refusal if updates else None})
    if not status.finished:
        _set_restored(spec, status, restoring.values(), now)
    if status.pod_refusal and now < status.pod_refusal.retry_at:
        return status, actions
    return status, (*actions, *(update for update in updates if update.run.id not in resized))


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


def _set_restored(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    restoring: Iterable[tuple[PodView, Size]],
    now: float,
) -> None:
    before, refusal = status.condition(RESTORED), status.pod_refusal
    staying = [(pod, size) for pod, size in restoring if not (pod.is_terminating or pod.has_ended)]
    waiting = [each for each in staying if not is_restored(*each)]
    if not waiting:
        if before and before.status != "True":
            several = "Its pods are back at their original size"
            done = Reason(RESTORED, restored_message(*staying[0]) if len(staying) == 1 else several)
            status.record(done, now)
            status.set_condition(RESTORED, True, done, now)
        if spec.may_act:
            status.drop_condition(RESTORED)
        return
    obstacle = next(filter(None, (restore_obstacle(*each) for each in waiting)), None)
    if refusal and refusal.reason == RESTORE_REFUSED:
        obstacle = Reason(refusal.reason, refusal.message)
    if obstacle is None:
        under_way = Reason("Restoring", "Its pods are being given their original size back")
        status.set_condition(RESTORED, None, under_way, now)
        return
    if not before or before.reason != obstacle.reason:
        status.record(Reason("NotRestored", obstacle.message), now)
    status.set_condition(RESTORED, False, obstacle, now)
