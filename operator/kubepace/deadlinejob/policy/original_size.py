"""The original size of each pod: what it asked for before it was paced, and when it gets that back.

That size is also what the gain is measured against, and all that Kueue has admitted. It is kept in
the run's record, and in an annotation that outlives the DeadlineJob.

A resized pod is restored when the job is suspended, goes into Recommend mode, is released, or ends
while the pod still runs. `pod_changes.py` decides the steps for one pod.

A node whose pods were shrunk looks underused, so an autoscaler would drain it. A pod below its
original request is therefore protected from eviction, unless the spec says `evictable`. The
protection ends at the deadline, so that a job that hangs cannot keep a node for ever.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus, Size
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.pod_changes import PodView, is_restored, within_ceiling
from kubepace.deadlinejob.policy.workload import CpuBounds, Resize, RiskReason, Run, Workload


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


def erases_original(resize: Resize, written: Json) -> bool:
    """Tell whether the resize overwrites a size that the last written status does not have yet."""
    return not any(record["id"] == resize.run.id for record in written.get("runs", ()))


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
