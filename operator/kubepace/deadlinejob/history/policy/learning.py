"""A job's dealings with its history: it takes it at its start, and owes it a record at its end."""

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import (
    HISTORY_UNAVAILABLE,
    DeadlineJobStatus,
    HistoryStatus,
    Phase,
)
from kubepace.api.resource import Reason
from kubepace.api.workhistory import Failure, Outcome, Record, history_name
from kubepace.deadlinejob.history.policy.measuring import TOTALS, record_of, with_ended_runs
from kubepace.deadlinejob.history.policy.records import HistorySnapshot, was_late_after_shrink
from kubepace.deadlinejob.policy.accounting import explain_slowdown
from kubepace.deadlinejob.policy.requeue import IDLE_SECONDS
from kubepace.deadlinejob.policy.workload import Workload

LIST_POLL_SECONDS = 0.2
OWED_SECONDS = 3600
RETRY_SECONDS = 5.0, 300.0
# What a run does after the last look at it is only guessed, so that must stay a small part.
UNSEEN_SHARE = 0.2


def needs_history(job: DeadlineJob) -> bool:
    """Once a job has started, what it has learnt stays as it is."""
    status, known = job.status, job.status.history
    if known is None or known.key != job.spec.work.history_key or known.learnt_from is None:
        return True
    return status.started_at is None and status.launched_at is None


def awaits_history(workload: Workload) -> bool:
    return bool(
        workload.history_snapshot
        and workload.history_snapshot.is_waiting
        and workload.ended_at is None
    )


def update_history(
    job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float
) -> None:
    """Brings `status.history` up to date."""
    key, known = job.spec.work.history_key, status.history
    if key is None:
        if known:
            status.history = None
            _report(status, None, now)
        return
    if known is None or known.key != key:
        known = HistoryStatus(key=key, name=history_name(key), totals=known.totals if known else {})
    totals = TOTALS.dump(with_ended_runs(TOTALS.load(known.totals), job, workload))
    history = status.history = known.model_copy(update={"totals": totals})
    if workload.history_snapshot and not workload.history_snapshot.is_waiting:
        _take(job, status, history, workload.history_snapshot, now)


def _take(
    job: DeadlineJob,
    status: DeadlineJobStatus,
    history: HistoryStatus,
    history_snapshot: HistorySnapshot,
    now: float,
) -> None:
    if history_snapshot.trouble:
        if history.learnt_from is None:
            message = f"The job runs without its history: {history_snapshot.trouble}"
            _report(status, Reason("CannotRead", message), now)
        return
    records = [each for each in history_snapshot.records if each.uid != job.metadata.uid]
    history.was_late_after_shrink = (
        was_late_after_shrink(records, history_snapshot.last_failure) or None
    )
    if (len(records), records) != (history.learnt_from, history.records):
        history.learnt_from, history.records = len(records), records
        status.record(_lesson(history.name, records), now)
    _report(status, None, now)


def _lesson(name: str, records: list[Record]) -> Reason:
    if not records:
        return Reason("NoHistory", f"WorkHistory {name} has no earlier job to learn from yet")
    jobs = "1 earlier job" if len(records) == 1 else f"{len(records)} earlier jobs"
    last = f"the last took {records[0].cpu_seconds:,.1f} CPU-seconds a run"
    return Reason("HistoryRead", f"WorkHistory {name} has {jobs}; {last}")


def _report(status: DeadlineJobStatus, trouble: Reason | None, now: float) -> None:
    if trouble or status.condition(HISTORY_UNAVAILABLE):
        status.set_trouble(HISTORY_UNAVAILABLE, trouble, "NoTrouble", now)


def limit_requeue(status: DeadlineJobStatus, workload: Workload, rest: float, now: float) -> float:
    if status.history is None:
        return rest
    ages = [now - run.started_at for run in workload.runs if run.active and run.started_at]
    return min([rest, *(max(UNSEEN_SHARE * age, IDLE_SECONDS) for age in ages)])


def prepare_record(job: DeadlineJob, status: DeadlineJobStatus, now: float) -> None:
    """For the status in which the job has just ended."""
    if (known := status.history) is None:
        return
    history = status.history = known.model_copy(update={"records": [], "totals": {}})
    ended_at = status.finished_at or now
    outcome = _outcome(status, ended_at)
    if status.phase is Phase.SUCCEEDED:
        history.owed = record_of(job, TOTALS.load(known.totals), ended_at, outcome)
    elif (met := status.condition("DeadlineMet")) and met.status == "False":
        # A job that was deleted before its deadline has no outcome.
        history.owed_failure = Failure(job=job.metadata.name, finished_at=ended_at, outcome=outcome)
    if history.entry_owed:
        history.owed_until = int(now) + OWED_SECONDS
    elif status.phase is Phase.SUCCEEDED:
        message = "Too little of its CPU time was measured for later jobs to learn from"
        status.record(Reason("NotRecorded", message), now)


def _outcome(status: DeadlineJobStatus, ended_at: float) -> Outcome:
    if status.phase is not Phase.SUCCEEDED:
        # A starved program fails in many ways, so any slowdown is suspect.
        return Outcome.FAILED_AFTER_SHRINK if explain_slowdown(status, 0.0) else Outcome.FAILED
    if (late := ended_at - (status.deadline_at or ended_at)) <= 0:
        return Outcome.ON_TIME
    return Outcome.LATE_AFTER_SHRINK if explain_slowdown(status, late) else Outcome.LATE


def after_writing(status: DeadlineJobStatus, failure: str | None, now: float) -> float | None:
    """Enters how a try at writing the owed record went. Returns the seconds until the next."""
    if status.history is None or (owed := status.history.entry_owed) is None:
        return None
    name = status.history.name
    left = (status.history.owed_until or now) - now
    if failure and left > 0:
        message = f"Its record is still to be written to WorkHistory {name}: {failure}"
        _report(status, Reason("CannotWrite", message), now)
        return min(max((OWED_SECONDS - left) / 2, RETRY_SECONDS[0]), RETRY_SECONDS[1], left)
    settled = {"owed": None, "owed_failure": None, "owed_until": None}
    status.history = status.history.model_copy(update=settled)
    if failure:
        message = f"Its record could not be written to WorkHistory {name}, and is lost: {failure}"
        _report(status, Reason("NotRecorded", message), now)
    else:
        if isinstance(owed, Record):
            message = f"Left {owed.cpu_seconds:,.1f} CPU-seconds a run in WorkHistory {name}"
            status.record(Reason("Recorded", message), now)
        _report(status, None, now)
    return None
