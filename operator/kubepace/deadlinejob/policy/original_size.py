"""What each pod asked for before it was paced, which is also all that Kueue has admitted."""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus, Size
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.pod_changes import PodView, is_restored, within_ceiling
from kubepace.deadlinejob.policy.workload import CpuBounds, Resize, RiskReason, Run, Workload


def original_sizes(status: DeadlineJobStatus) -> dict[str, Size]:
    """By pod, since a restarted container keeps the size that it was last given."""
    return {pod_uid_of(record.id): record.original for record in status.runs if record.original}


def original_of(run: Run, known: dict[str, Size]) -> Size:
    return run.original or known.get(pod_uid_of(run.id)) or Size(cpu=run.requested, limit=run.limit)


def with_written(job: DeadlineJob, workload: Workload) -> tuple[Workload, set[str]]:
    """Settles each pod's written size. Also returns the IDs of the runs that we have resized."""
    records = {pod_uid_of(record.id): record for record in job.status.runs}
    paced = (workload.notes or {}).get("container")
    runs, resized = [], set()
    for run in workload.runs:
        pod, record, original = run.view, records.get(pod_uid_of(run.id)), run.original
        if pod and original and pod.container == paced:
            if pod.recorded and not record and job.spec.job is None:
                original = within_ceiling(pod, pod.recorded)
            if pod.recorded or _lacks_its_record(job, pod, original, record):
                resized.add(run.id)
            else:
                # Any other size is the owner's doing, and so is the new written size.
                original = pod.requested
        runs.append(run if original is run.original else replace(run, original=original))
    return replace(workload, runs=tuple(runs)), resized


def note_written(run: Run, record: RunStatus, resized: set[str]) -> None:
    record.original = run.original or record.original
    if run.view:
        record.resized = run.id in resized


def _lacks_its_record(
    job: DeadlineJob, pod: PodView, original: Size, record: RunStatus | None
) -> bool:
    """Whether we resized a pod that has no annotation to say so, as earlier releases did."""
    if record and record.resized is not None:
        is_ours = record.resized
    else:
        was_resized = record is not None and bool(job.status.resizes or record.requested_at)
        is_ours = was_resized or job.spec.job is not None
    return is_ours and not is_restored(pod, original)


def within_admitted(status: DeadlineJobStatus, workload: Workload) -> Workload:
    """Kueue does not see a resize, so a pod that grew would take quota that is another's."""
    if not workload.is_under_kueue:
        return workload
    known = original_sizes(status)
    runs = (_capped(run, original_of(run, known).cpu) for run in workload.runs)
    return replace(workload, runs=tuple(runs))


def bounds_for_kueue(bounds: CpuBounds, original: float) -> CpuBounds:
    """A Job for Kueue starts at its written size, since it could never grow back to that."""
    if bounds.why_fixed or not bounds.lowest <= original <= bounds.highest:
        return bounds
    why = Reason(RiskReason.KUEUE, f"Kueue will admit the pod with {format_cpu(original)}")
    return CpuBounds(original, original, why)


def awaits_first_size(spec: DeadlineJobSpec, run: Run, record: RunStatus, now: float) -> bool:
    """Another's pod that has just started is sized like a new one, without waiting for a sample."""
    if not (spec.job_ref or spec.pod_ref) or run.started_at is None:
        return False
    is_untouched = not (record.samples or record.requested_at or record.refusal or run.obstacle)
    return is_untouched and now - run.started_at < run.readings.sample_period


def erases_original(resize: Resize, stored: Json) -> bool:
    """A pod's first resize must wait until the size that it overwrites is in the stored status."""
    is_stored = any(record["id"] == resize.run.id for record in stored.get("runs", ()))
    return not is_stored


def _capped(run: Run, admitted: float) -> Run:
    bounds = run.bounds
    if bounds.why_fixed or admitted > bounds.highest:
        return run
    why = Reason(RiskReason.KUEUE, f"Kueue has admitted the pod with {format_cpu(admitted)}")
    lowest = min(bounds.lowest, admitted)
    return replace(run, bounds=replace(bounds, lowest=lowest, highest=admitted, why_highest=why))


def pod_uid_of(run_id: str) -> str:
    return run_id.partition("/")[0]
