"""A job's dealings with its history: it takes it at its start, and owes it a record at its end."""

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.history import UNAVAILABLE, HistoryStatus
from kubepace.api.deadlinejob.status import DeadlineJobStatus, Phase
from kubepace.api.resource import Finding
from kubepace.api.workhistory import Failure, Outcome, Record, history_name
from kubepace.policy.deadlinejob.attention import IDLE_SECONDS
from kubepace.policy.deadlinejob.slowdown import blame
from kubepace.policy.deadlinejob.workload import Workload
from kubepace.policy.workhistory.recall import Recall
from kubepace.policy.workhistory.records import was_late_after_shrink
from kubepace.policy.workhistory.totals import TOTALS, record_of, with_ended_runs

LIST_POLL_SECONDS = 0.2
OWED_SECONDS = 3600
RETRY_SECONDS = 5.0, 300.0
# What a run does after the last look at it is only guessed, so that must stay a small part.
UNSEEN_SHARE = 0.2


def needs_recall(job: DeadlineJob) -> bool:
    """Once a job has started, what it has learnt stays as it is."""
    status, known = job.status, job.status.history
    if known is None or known.key != job.spec.work.history_key or known.learnt_from is None:
        return True
    return status.started_at is None and status.launched_at is None


def awaits_history(workload: Workload) -> bool:
    return bool(workload.recall and workload.recall.is_waiting and workload.ended_at is None)


def learn(job: DeadlineJob, status: DeadlineJobStatus, workload: Workload, now: float) -> None:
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
    if workload.recall and not workload.recall.is_waiting:
        _take(job, status, history, workload.recall, now)


def _take(
    job: DeadlineJob, status: DeadlineJobStatus, history: HistoryStatus, recall: Recall, now: float
) -> None:
    if recall.trouble:
        if history.learnt_from is None:
            message = f"The job runs without its history: {recall.trouble}"
            _report(status, Finding("CannotRead", message), now)
        return
    records = [each for each in recall.records if each.uid != job.metadata.uid]
    history.was_late_after_shrink = was_late_after_shrink(records, recall.last_failure) or None
    if (len(records), records) != (history.learnt_from, history.records):
        history.learnt_from, history.records = len(records), records
        status.record(_lesson(history.name, records), now)
    _report(status, None, now)


def _lesson(name: str, records: list[Record]) -> Finding:
    if not records:
        return Finding("NoHistory", f"WorkHistory {name} has no earlier job to learn from yet")
    jobs = "1 earlier job" if len(records) == 1 else f"{len(records)} earlier jobs"
    last = f"the last took {records[0].cpu_seconds:,.1f} CPU-seconds a run"
    return Finding("HistoryRead", f"WorkHistory {name} has {jobs}; {last}")


def _report(status: DeadlineJobStatus, trouble: Finding | None, now: float) -> None:
    if trouble or status.condition(UNAVAILABLE):
        status.set_trouble(UNAVAILABLE, trouble, "NoTrouble", now)


def longest_rest(status: DeadlineJobStatus, workload: Workload, rest: float, now: float) -> float:
    if status.history is None:
        return rest
    ages = [now - run.started_at for run in workload.runs if run.active and run.started_at]
    return min([rest, *(max(UNSEEN_SHARE * age, IDLE_SECONDS) for age in ages)])


def conclude(job: DeadlineJob, status: DeadlineJobStatus, now: float) -> None:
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
        status.record(Finding("NotRecorded", message), now)


def _outcome(status: DeadlineJobStatus, ended_at: float) -> Outcome:
    if status.phase is not Phase.SUCCEEDED:
        # A starved program fails in many ways, so any slowdown is suspect.
        return Outcome.FAILED_AFTER_SHRINK if blame(status, 0.0) else Outcome.FAILED
    if (late := ended_at - (status.deadline_at or ended_at)) <= 0:
        return Outcome.ON_TIME
    return Outcome.LATE_AFTER_SHRINK if blame(status, late) else Outcome.LATE


def after_writing(status: DeadlineJobStatus, failure: str | None, now: float) -> float | None:
    """Enters how a try at writing the owed record went. Returns the seconds until the next."""
    if status.history is None or (owed := status.history.entry_owed) is None:
        return None
    name = status.history.name
    left = (status.history.owed_until or now) - now
    if failure and left > 0:
        message = f"Its record is still to be written to WorkHistory {name}: {failure}"
        _report(status, Finding("CannotWrite", message), now)
        return min(max((OWED_SECONDS - left) / 2, RETRY_SECONDS[0]), RETRY_SECONDS[1], left)
    settled = {"owed": None, "owed_failure": None, "owed_until": None}
    status.history = status.history.model_copy(update=settled)
    if failure:
        message = f"Its record could not be written to WorkHistory {name}, and is lost: {failure}"
        _report(status, Finding("NotRecorded", message), now)
    else:
        if isinstance(owed, Record):
            message = f"Left {owed.cpu_seconds:,.1f} CPU-seconds a run in WorkHistory {name}"
            status.record(Finding("Recorded", message), now)
        _report(status, None, now)
    return None
