"""`memory: Learn`: the memory request of a job's pods, from the peaks of earlier jobs.

The request is lowered while the pod is gated, just before its release, so that the scheduler packs
by it. The limit never changes. The peaks are first raised for an input that is larger than any on
record, and for steady growth. A request that once proved too small counts as a peak too, so the
next one that is learnt is larger.

A running pod gets its written request back once it uses more than the learnt one, since the kubelet
evicts such pods first. All do after an OOM kill or an eviction, which `history.policy.learning`
notices and passes on to later jobs.
"""

import math
from dataclasses import replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, HistoryStatus, MemoryStatus
from kubepace.api.resource import Reason
from kubepace.api.workhistory import MAX_RECORDS, MOST_BYTES
from kubepace.deadlinejob.history.policy.learning import history_for, is_short_of_memory
from kubepace.deadlinejob.pacing.demand import learnt_memory
from kubepace.deadlinejob.pacing.model import History
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.planning import Planning
from kubepace.deadlinejob.policy.pod_changes import MemoryView, format_memory
from kubepace.deadlinejob.policy.workload import LowerMemory, PodAction, ReleasePod, Run, Workload

LEARNT, RECOMMENDED, KEPT = "MemoryLearnt", "MemoryRecommended", "MemoryKept"
RAN_SHORT, OUTGROWN, REFUSED = "MemoryRanShort", "MemoryOutgrown", "MemoryRefused"
MIB = 2**20


def with_learnt_memory(
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    workload: Workload,
    planning: Planning,
    now: float,
) -> tuple[DeadlineJobStatus, Planning]:
    """Lower the request of each pod that is released, and tell the planner of those that wait."""
    if spec.memory != "Learn" or spec.mesos:
        return status.model_copy(update={"memory": None}), planning
    history = _expected(history_for(spec, status, workload), status.history)
    if why := _why_not_for_job(status, workload, history):
        return _with_report(status, why, now), planning
    views = [(run, run.view.memory) for run in workload.runs if run.active and run.view]
    requests, demands = {}, dict(planning.demands)
    for run, memory in views:
        request, uid = _request(run, memory, history), pod_uid_of(run.id)
        if run.gate and spec.may_act and request < memory.requested:
            requests[run.id] = request
            if uid in demands:
                demands[uid] = replace(demands[uid], memory_saved=memory.requested - request)
    actions: list[PodAction] = []
    for action in planning.actions:
        if isinstance(action, ReleasePod) and action.run.id in requests:
            actions.append(LowerMemory(action.run, requests[action.run.id]))
        actions.append(action)
    if views:
        run, memory = next((each for each in views if _has_outgrown(each[0])), views[-1])
        # A pod that has its written request again no longer shows why.
        was_outgrown = status.memory is not None and status.memory.reason == OUTGROWN
        if run.gate or not was_outgrown:
            status = _with_report(status, _report(spec, run, memory, history), now)
    return status, replace(planning, demands=demands, actions=actions)


def runs_to_restore(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload
) -> set[str]:
    """Name the runs that are to have their written memory request back, while pacing goes on."""
    is_over = spec.memory != "Learn" or not status.history or is_short_of_memory(status.history)
    lowered = (run for run in workload.runs if run.active and run.memory_saved)
    return {run.id for run in lowered if is_over or _has_outgrown(run)}


def after_memory_refusal(status: DeadlineJobStatus, cause: str, now: float) -> DeadlineJobStatus:
    """Give up for this job, so that the planner does not count on a saving that will not come."""
    message = f"The written memory request stays, since it could not be lowered: {cause}"
    return _with_report(status, MemoryStatus(reason=REFUSED, message=message[:1024]), now)


def _expected(history: History, known: HistoryStatus | None) -> History:
    """Return the runs that have a peak. The newest gets the highest that this job should expect."""
    runs = [run for run in history.runs if run.peak_memory]
    peaks = [run.peak_memory or 0.0 for run in runs]
    if known is None or len(runs) < PARAMETERS.memory_runs:
        return replace(history, runs=tuple(runs))
    peak = max(peaks)
    if peaks[-3] < peaks[-2] < peaks[-1]:
        peak = max(peak, peaks[-1] + (peaks[-1] - peaks[-3]) / 2)
    if shortage := known.memory_shortage:
        # It counts for as long as a record of that age would be kept.
        is_old = sum(each.finished_at > shortage.at for each in known.records) >= MAX_RECORDS
        peak = peak if is_old else max(peak, shortage.peak_memory or 0)
    largest = max((run.size for run in runs if run.size is not None), default=None)
    if largest is not None and history.size is not None and history.size > largest:
        peak = peak * history.size / largest if largest else math.inf
    newest = replace(runs[-1], peak_memory=min(peak, MOST_BYTES))
    return replace(history, runs=(*runs[:-1], newest))


def _request(run: Run, memory: MemoryView, history: History) -> int:
    """Return the learnt request in whole MiB, or else the written one."""
    written, bounds = memory.written or memory.requested, run.memory_bounds
    if bounds.why_fixed:
        return written
    return min(_whole_mib(max(learnt_memory(history, written), bounds.lowest)), written)


def _has_outgrown(run: Run) -> bool:
    peak, view = run.peak_memory, run.view
    return bool(peak and view and run.memory_saved and peak.size > view.memory.allocated)


def _why_not_for_job(
    status: DeadlineJobStatus, workload: Workload, history: History
) -> MemoryStatus | None:
    needed = PARAMETERS.memory_runs
    if status.history is None:
        return _kept("the job has no spec.work.historyKey, and so no earlier jobs to learn from")
    if history.ran_out_of_memory and (shortage := status.history.memory_shortage):
        message = (
            f"{shortage.message}, so the written memory request applies until {needed} later jobs"
            " have shown their peaks"
        )
        return MemoryStatus(reason=RAN_SHORT, message=message)
    if status.memory and status.memory.reason == REFUSED:
        return status.memory
    if workload.is_under_kueue:
        return _kept("Kueue has admitted the pods by it")
    if len(history.runs) < needed:
        return _kept(f"it takes the peaks of {needed} earlier jobs, and has {len(history.runs)}")
    return None


def _report(spec: DeadlineJobSpec, run: Run, memory: MemoryView, history: History) -> MemoryStatus:
    size, written = _request(run, memory, history), memory.written or memory.requested
    size = memory.allocated if memory.saved else size
    request, was = format_memory(size), format_memory(written)
    peak = format_memory(_whole_mib(history.runs[-1].peak_memory or 0.0))
    cause = f"{len(history.runs)} earlier jobs suggest a peak of {peak}"
    if size == _whole_mib(run.memory_bounds.lowest) or written <= run.memory_bounds.lowest:
        cause += ", and a LimitRange or an init container sets the least"
    if run.memory_bounds.why_fixed:
        return _kept(run.memory_bounds.why_fixed)
    if size >= written:
        return _kept(f"{cause}, which leaves nothing of {was} to spare")
    if _has_outgrown(run):
        reason, message = (
            OUTGROWN,
            f"Pod {run.name} uses more than {request}, so it gets {was} back",
        )
    elif not spec.may_act:
        reason, message = (
            RECOMMENDED,
            f"Its pods could request {request} of memory, not {was}: {cause}",
        )
    elif run.gate or memory.saved:
        reason, message = LEARNT, f"Its pods request {request} of memory, not {was}: {cause}"
    else:
        return _kept("it is lowered only at the planner's gate, and this pod is not waiting there")
    return MemoryStatus(reason=reason, message=message, request=request, written=was)


def _kept(cause: str) -> MemoryStatus:
    return MemoryStatus(reason=KEPT, message=f"The written memory request stays: {cause}")


def _with_report(status: DeadlineJobStatus, report: MemoryStatus, now: float) -> DeadlineJobStatus:
    """Enter the report, and make a decision of each reason once."""
    before, status = status.memory, status.model_copy(update={"memory": report})
    is_new = before is None or before.reason != report.reason
    if is_new and all(each.reason != report.reason for each in status.decisions):
        status.record(Reason(report.reason, report.message), now)
    return status


def _whole_mib(size: float) -> int:
    return math.ceil(size / MIB) * MIB
