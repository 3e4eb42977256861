"""The original size of each pod: what it asked for before it was paced, and when it gets that back.

That size is also what the gain is measured against, and all that Kueue has admitted. It is kept in
the run's record, and in an annotation that outlives the DeadlineJob.

A resized pod is restored when the job is suspended, goes into Recommend mode, is released, or ends
while the pod still runs. `pod_changes.py` decides the steps for one pod, and the Restored
condition reports on them.

A node whose pods were shrunk looks underused, so an autoscaler would drain it. A pod below its
original request is therefore protected from eviction, unless the spec says `evictable`. The
protection ends at the deadline, so that a job that hangs cannot keep a node for ever.
"""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus, Size
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.pod_changes import (
    PodGoal,
    PodView,
    is_restored,
    next_pod_change,
    restore_obstacle,
    restored_message,
    within_ceiling,
)
from kubepace.deadlinejob.policy.workload import (
    Action,
    CpuBounds,
    PodAction,
    Resize,
    RiskReason,
    Run,
    UpdatePod,
    Workload,
)

RESTORED = "Restored"
RESTORE_REFUSED = "RestoreRefused"
CANNOT_ANNOTATE = "CannotAnnotate"
GATE_REFUSED = "GateRefused"


def pod_uid_of(run_id: str) -> str:
    return run_id.partition("/")[0]


def original_sizes(status: DeadlineJobStatus) -> dict[str, Size]:
    """Return the sizes by pod UID, since a restarted container keeps the size that it last had."""
    return {pod_uid_of(record.id): record.original for record in status.runs if record.original}


def original_of(run: Run, known: dict[str, Size]) -> Size:
    return run.original or known.get(pod_uid_of(run.id)) or Size(cpu=run.requested, limit=run.limit)


def with_original_sizes(job: DeadlineJob, workload: Workload) -> Workload:
    """Settle each run's original size, whether it has been resized, and Kueue's cap on it."""
    records = {pod_uid_of(record.id): record for record in job.status.runs}
    paced, known, runs = (workload.notes or {}).get("container"), original_sizes(job.status), []
    for run in workload.runs:
        pod, record, original = run.view, records.get(pod_uid_of(run.id)), run.original
        if pod and original and pod.container == paced:
            if pod.recorded and not record and job.spec.job is None:
                original = within_ceiling(pod, pod.recorded)
            is_resized = bool(pod.recorded) or _is_resized_unannotated(job, pod, original, record)
            # A size that the operator did not set is the owner's, and becomes the original.
            original = original if is_resized else pod.requested
            run = replace(run, original=original, is_resized=is_resized)
        runs.append(_capped(run, original_of(run, known).cpu) if workload.is_under_kueue else run)
    return replace(workload, runs=tuple(runs))


def bounds_for_kueue(bounds: CpuBounds, original: float) -> CpuBounds:
    """Start a Job for Kueue at its original size, since it could never grow back to that."""
    if bounds.why_fixed or not bounds.lowest <= original <= bounds.highest:
        return bounds
    why = Reason(RiskReason.KUEUE, f"Kueue will admit the pod with {format_cpu(original)} CPU")
    return CpuBounds(original, original, why)


def erases_original(resize: Resize, last_status: Json) -> bool:
    """Tell whether the resize overwrites a size that the last written status does not have yet."""
    return not any(record["id"] == resize.run.id for record in last_status.get("runs", ()))


def as_released(job: DeadlineJob) -> DeadlineJob:
    """Return the job as it is treated after `kubepace release --jobs`: in Recommend mode."""
    return job.model_copy(update={"spec": job.spec.model_copy(update={"mode": Mode.RECOMMEND})})


def with_pod_updates(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    actions: tuple[Action, ...],
    now: float,
    at_gates: Sequence[PodAction] = (),
    gets_memory_back: Set[str] = frozenset(),
) -> tuple[DeadlineJobStatus, tuple[Action, ...]]:
    """Add the updates of pods that go with `actions`, and report on any restore.

    The actions `at_gates` come last, so that a pod has its size before the scheduler sees it.
    `gets_memory_back` names the runs that are to have their written memory request again.
    """
    is_in_time = status.deadline_at is not None and now <= status.deadline_at
    protects = spec.may_act and not spec.evictable and is_in_time
    goals = list(_pod_goals(spec, status, workload, gets_memory_back, protects=protects))
    # The annotations cover one container, so one that is no longer paced is restored first.
    restoring = {run.id: (pod, goal.original) for run, pod, goal in goals if goal.restore}
    actions = tuple(
        replace(action, protects=protects) if isinstance(action, Resize) else action
        for action in actions
        if not (isinstance(action, Resize) and action.run.id in restoring)
    )
    resized = {action.run.id for action in actions if isinstance(action, Resize)}
    updates = [UpdatePod(run, goal) for run, pod, goal in goals if next_pod_change(pod, goal)]
    refusal = status.pod_refusal if updates or at_gates else None
    status = status.model_copy(update={"pod_refusal": refusal})
    if not status.finished:
        _set_restored(spec, status, restoring.values(), now)
    if status.pod_refusal and now < status.pod_refusal.retry_at:
        # The refusal of an update is no reason for a pod to wait at its gate.
        return status, actions if status.pod_refusal.reason == GATE_REFUSED else (
            *actions,
            *at_gates,
        )
    updates = [update for update in updates if update.run.id not in resized]
    return status, (*actions, *updates, *at_gates)


def _is_resized_unannotated(
    job: DeadlineJob, pod: PodView, original: Size, record: RunStatus | None
) -> bool:
    """Tell whether the operator has resized a pod that has no annotation to say so."""
    if record and record.resized is not None:
        is_ours = record.resized
    else:
        was_resized = record is not None and bool(job.status.resizes or record.requested_at)
        is_ours = was_resized or job.spec.job is not None
    return is_ours and not is_restored(pod, original)


def _capped(run: Run, admitted: float) -> Run:
    # Kueue does not see a resize, so a pod that grew would take quota that is another's.
    bounds = run.bounds
    if bounds.why_fixed or admitted > bounds.highest:
        return run
    why = Reason(RiskReason.KUEUE, f"Kueue has admitted the pod with {format_cpu(admitted)} CPU")
    lowest = min(bounds.lowest, admitted)
    return replace(run, bounds=replace(bounds, lowest=lowest, highest=admitted, why_highest=why))


def _pod_goals(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    gets_memory_back: Set[str],
    *,
    protects: bool,
) -> Iterator[tuple[Run, PodView, PodGoal]]:
    resized = {record.id for record in status.runs if record.resized}
    paced = status.target.get("container")
    for run in workload.runs:
        if (pod := run.view) is None or run.original is None:
            continue
        if pod.recorded and pod.container != paced:
            yield run, pod, PodGoal(pod.recorded, restore=True)
        elif pod.recorded or run.id in resized:
            is_smaller = (
                min(run.requested, run.allocated) < run.original.cpu or run.memory_saved > 0
            )
            restore = run.active and (not spec.may_act or workload.ended_at is not None)
            protect = protects and is_smaller and run.active and not restore
            yield run, pod, PodGoal(run.original, restore, protect, run.id in gets_memory_back)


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
