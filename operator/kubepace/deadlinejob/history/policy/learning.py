"""A job's use of its WorkHistory: it copies the records at its start, and adds one at its end.

The copy is kept in `status.history`, so nothing that happens to the WorkHistory afterwards changes
the job's plan. A job whose history cannot be read runs without it, and takes it once it can be
read. A record that cannot be written waits in the status, and is tried again for an hour.

A shortage of memory is the exception: it is written at once, and is read for as long as a job runs.
"""

import math
from itertools import takewhile

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import (
    HISTORY_UNAVAILABLE,
    DeadlineJobStatus,
    HistoryStatus,
    Phase,
)
from kubepace.api.names import WORKLOAD_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.workhistory import (
    MOST_BYTES,
    Failure,
    JobReport,
    MemoryShortage,
    Outcome,
    Record,
    history_name,
)
from kubepace.common.text import plural
from kubepace.deadlinejob.history.policy.measuring import (
    TOTALS,
    highest_peak,
    record_of,
    with_ended_runs,
)
from kubepace.deadlinejob.history.policy.records import (
    HistorySnapshot,
    newest_shortage,
    was_late_after_shrink,
)
from kubepace.deadlinejob.pacing.estimate import describe_work
from kubepace.deadlinejob.pacing.model import History, Pairs, PastRun
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.policy.accounting import explain_slowdown, last_unpaced_run
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import RunState, Workload

LIST_POLL_SECONDS = 0.2
# A record is tried for this long, with a pause between these bounds that grows as time passes.
OWED_SECONDS = 3600
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5.0, 300.0
# A run's work after its last reconcile is only guessed, so that is at most this share of its age.
UNSEEN_SHARE = 0.2


def needs_history(job: DeadlineJob) -> bool:
    """Tell whether to read the WorkHistory. A job that has started keeps what it has learnt."""
    status, known = job.status, job.status.history
    if known is None or known.key != job.spec.work.history_key or known.learnt_from is None:
        return True
    return status.started_at is None and status.launched_at is None


def awaits_history(workload: Workload) -> bool:
    snapshot = workload.history_snapshot
    return snapshot is not None and snapshot.is_waiting and workload.ended_at is None


def update_history(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> DeadlineJobStatus:
    """Return the status with the records that were read, and the totals of the job's own runs."""
    key, known, status = job.spec.work.history_key, status.history, status.model_copy()
    if key is None:
        if known:
            status.history = None
            _set_unavailable(status, None, now)
        return status
    if known is None or known.key != key:
        known = HistoryStatus(key=key, name=history_name(key), totals=known.totals if known else {})
    totals = TOTALS.dump(with_ended_runs(TOTALS.load(known.totals), job, workload))
    history = status.history = known.model_copy(update={"totals": totals})
    if not history.ran_short_of_memory and (own := _own_shortage(job, workload, history, now)):
        history.ran_short_of_memory = True
        history.owed_shortage, history.owed_until = own, int(now) + OWED_SECONDS
    shortages = history.memory_shortage, history.owed_shortage, workload.recorded_shortage
    history.memory_shortage = newest_shortage(*shortages)
    snapshot = workload.history_snapshot or HistorySnapshot(is_waiting=True)
    if snapshot.error and history.learnt_from is None:
        message = f"The job runs without its history: {snapshot.error}"
        _set_unavailable(status, Reason("CannotRead", message), now)
    if snapshot.error or snapshot.is_waiting:
        return status
    others = (each for each in snapshot.records if each.uid != job.metadata.uid)
    # The reports would only make the status of every running job larger.
    records = [each.model_copy(update={"report": None}) for each in others]
    history.was_late_after_shrink = was_late_after_shrink(records, snapshot.last_failure) or None
    if (len(records), records) != (history.learnt_from, history.records):
        history.learnt_from, history.records = len(records), records
        status.record(_describe(history.name, records), now)
    _set_unavailable(status, None, now)
    return status


def _own_shortage(
    job: DeadlineJob, workload: Workload, history: HistoryStatus, now: float
) -> MemoryShortage | None:
    runs = workload.runs
    message = next((f"Pod {run.name} {run.shortage}" for run in runs if run.shortage), None)
    was_lowered = any(each.byte_seconds_saved for each in job.status.runs)
    # The pod may be gone, or the news of its end may come after that of its Job.
    is_unexplained = all(run.state is not RunState.FAILED for run in runs)
    if was_lowered and workload.state is RunState.FAILED and is_unexplained:
        message = message or "A pod whose memory request was lowered failed for an unknown cause"
    if message is None:
        return None
    views = (run.view.memory for run in runs if run.view)
    lowered = (each.allocated for each in views if each.written)
    peak = max(TOTALS.load(history.totals).peak_memory, highest_peak(job.status.runs), *lowered)
    return MemoryShortage(
        job=job.metadata.name,
        at=int(now),
        message=message,
        peak_memory=min(peak, MOST_BYTES) or None,
    )


def is_short_of_memory(history: HistoryStatus) -> bool:
    """Tell whether too few jobs have shown their peaks since the last OOM kill or eviction."""
    if (shortage := history.memory_shortage) is None:
        return False
    since = [
        each for each in history.records if each.peak_memory and each.finished_at > shortage.at
    ]
    return bool(history.ran_short_of_memory) or len(since) < PACING.memory_runs


def _describe(name: str, records: list[Record]) -> Reason:
    if not records:
        return Reason("NoHistory", f"WorkHistory {name} has no earlier job to learn from yet")
    jobs, work = plural(len(records), "earlier job"), describe_work(records[0].cpu_seconds)
    return Reason("HistoryRead", f"WorkHistory {name} has {jobs}; the last took {work} a run")


def _set_unavailable(status: DeadlineJobStatus, why: Reason | None, now: float) -> None:
    if why or status.condition(HISTORY_UNAVAILABLE):
        status.set_trouble(HISTORY_UNAVAILABLE, why, "NoTrouble", now)


def history_for(spec: DeadlineJobSpec, status: DeadlineJobStatus, workload: Workload) -> History:
    """Turn the records of earlier jobs into runs of the shape that this job has, for pacing."""
    if status.history is None:
        return History()
    records, completions, size = status.history.records, workload.completions, spec.work.size

    def is_comparable(record: Record) -> bool:
        return record.completions == completions or None not in (size, record.size)

    # Guesses about jobs of another shape would pass for a trend beside exact records.
    records = list(takewhile(is_comparable, records)) or records
    in_turn = spec.work.iterations * math.ceil(completions / max(1, workload.parallelism))
    runs = tuple(_past_run(each, completions, in_turn, size) for each in reversed(records))
    was_late = bool(status.history.was_late_after_shrink)
    share, is_short = (
        None if size is None else size / completions,
        is_short_of_memory(status.history),
    )
    return History(runs, share, was_late, is_kept=True, ran_out_of_memory=is_short)


def _past_run(record: Record, completions: int, in_turn: int, size: float | None) -> PastRun:
    # The job ends with the line of runs that the heaviest one falls in.
    excess = max(0.0, (record.heaviest_cpu_seconds or 0.0) - record.cpu_seconds)
    work = record.cpu_seconds + excess / in_turn
    # Without sizes, more pods may share the same work or bring more, so the larger is taken.
    scale = max(1.0, record.completions / completions) if None in (size, record.size) else 1.0
    work *= scale
    wall, waited = None, record.wait_seconds
    if record.wall_seconds is not None and waited is not None:
        # More work takes longer at the speed that was measured.
        wall = waited + max(record.wall_seconds - waited, 0.0) * work / record.cpu_seconds
    return PastRun(
        cpu_seconds=work,
        size=None if record.size is None else record.size / record.completions,
        most_cores=record.most_cores,
        had_spare_cores=record.had_spare_cores and record.most_cores is not None,
        start_seconds=record.start_seconds,
        curve=_rising(record.curve),
        wall_seconds=wall,
        wait_seconds=waited,
        waits=tuple((at, share) for at, share in record.waits or ()),
        peak_memory=record.peak_memory and record.peak_memory * scale,
    )


def _rising(points: list[list[float]]) -> Pairs:
    kept = [(0.0, 0.0)]
    for done, used in points:
        if done > kept[-1][0] and used > kept[-1][1]:
            kept.append((done, used))
    return tuple(kept[1:])


def limit_requeue(status: DeadlineJobStatus, workload: Workload, delay: float, now: float) -> float:
    """Shorten the delay until the next reconcile, so that most of each run is measured."""
    if status.history is None:
        return delay
    if status.history.learnt_from is None and status.holds(HISTORY_UNAVAILABLE):
        # Nothing wakes a job when its history can be read at last.
        return min(delay, PARAMETERS.idle_seconds)
    ages = [now - run.started_at for run in workload.runs if run.active and run.started_at]
    return min([delay, *(max(UNSEEN_SHARE * age, PARAMETERS.idle_seconds) for age in ages)])


def prepare_record(job: DeadlineJob, status: DeadlineJobStatus, now: float) -> None:
    """Put the entry that a job owes its history into the status in which it has just ended."""
    if (known := status.history) is None:
        return
    unpaced_run = last_unpaced_run(status)
    history = status.history = known.model_copy(update={"records": [], "totals": {}})
    ended_at = status.finished_at or now
    outcome = _outcome(status, ended_at)
    if status.phase is Phase.SUCCEEDED:
        history.owed = record_of(job, TOTALS.load(known.totals), ended_at, outcome)
        if history.owed:
            history.owed.unpaced_run = unpaced_run
    elif (met := status.condition("DeadlineMet")) and met.status == "False":
        # A job that was deleted before its deadline has no outcome.
        history.owed_failure = Failure(job=job.metadata.name, finished_at=ended_at, outcome=outcome)
    if entry := history.owed or history.owed_failure:
        entry.report = _report(job, status)
        history.owed_until = int(now) + OWED_SECONDS
    elif status.phase is Phase.SUCCEEDED:
        message = "Too little of the job's CPU time was measured for later jobs to learn from"
        status.record(Reason("NotRecorded", message), now)


def _report(job: DeadlineJob, status: DeadlineJobStatus) -> JobReport:
    return JobReport(
        workload=job.metadata.annotations.get(WORKLOAD_ANNOTATION, "")[:300] or None,
        started_at=status.started_at,
        deadline_at=status.deadline_at,
        mode=job.spec.mode,
        gain=status.gain,
    )


def _outcome(status: DeadlineJobStatus, ended_at: float) -> Outcome:
    if status.phase is not Phase.SUCCEEDED:
        # A starved program fails in many ways, so any slowdown is suspect.
        return Outcome.FAILED_AFTER_SHRINK if explain_slowdown(status, 0.0) else Outcome.FAILED
    if (late := ended_at - (status.deadline_at or ended_at)) <= 0:
        return Outcome.ON_TIME
    return Outcome.LATE_AFTER_SHRINK if explain_slowdown(status, late) else Outcome.LATE


def after_writing(status: DeadlineJobStatus, error: str | None, now: float) -> float | None:
    """Enter the result of writing the owed entries, and return the seconds until any next try."""
    if status.history is None or not status.history.entries_owed:
        return None
    owed = status.history.owed
    place, left = f"WorkHistory {status.history.name}", (status.history.owed_until or now) - now
    if error and left > 0:
        message = f"The job's record is still to be written to {place}: {error}"
        _set_unavailable(status, Reason("CannotWrite", message), now)
        return min(max((OWED_SECONDS - left) / 2, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS, left)
    settled = {"owed": None, "owed_failure": None, "owed_shortage": None, "owed_until": None}
    status.history = status.history.model_copy(update=settled)
    if owed and not error:
        message = f"Recorded {describe_work(owed.cpu_seconds)} a run in {place}"
        status.record(Reason("Recorded", message), now)
    lost = f"The job's record could not be written to {place}, and is lost: {error}"
    _set_unavailable(status, Reason("NotRecorded", lost) if error else None, now)
    return None
