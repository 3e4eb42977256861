"""A CronJob's recent runs, with their on-time rate and their saving.

A DeadlineJob is deleted some hours after its end, so older runs come from the WorkHistories. Each
entry there names its workload, since a history key may change or be shared.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubepace.api.base import Json
from kubepace.api.gain import Gain, ResourceHours
from kubepace.api.names import PACED_LABEL, WORKLOAD_ANNOTATION
from kubepace.api.resource import Mode, Reason, condition_of, effective_mode
from kubepace.api.selector import matches_labels
from kubepace.api.units import time_in
from kubepace.api.workhistory import MAX_RECORDS, Failure, JobReport, Outcome, Record
from kubepace.deadlinejob.adoption.policy.opt_in import label_value
from kubepace.deadlinejob.adoption.policy.pacing_policies import policies_for
from kubepace.deadlinejob.adoption.policy.snapshot import Policy
from kubepace.deadlinejob.history.policy.records import failures_in, records_in
from kubepace.status.summary import Summary

ON_TIME, LATE, FAILED, UNKNOWN = "OnTime", "Late", "Failed", "Unknown"
SCOPE = (
    f"The rate and the hours cover at most the last {MAX_RECORDS} paced or watched runs."
    " A run that was too short to measure counts only until its DeadlineJob is deleted."
)
_RESULTS = {
    Outcome.ON_TIME: ON_TIME,
    Outcome.LATE: LATE,
    Outcome.LATE_AFTER_SHRINK: LATE,
    Outcome.FAILED: FAILED,
    Outcome.FAILED_AFTER_SHRINK: FAILED,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CronRun:
    """One run of a CronJob. What an older record lacks is None."""

    job: str
    """The name of its DeadlineJob."""
    result: str
    """`OnTime`, `Late`, `Failed` or `Unknown` once it has ended, and until then its state."""
    started_at: float | None
    finished_at: float | None
    deadline_at: float | None
    mode: Mode | None
    gain: Gain | None
    live: Summary | None = None
    """Its DeadlineJob, while that exists."""

    @property
    def spare(self) -> float | None:
        """The seconds from its end or its forecast to its deadline, unless it has failed."""
        end = self.finished_at or (self.live and self.live.finish)
        is_known = self.result not in (FAILED, UNKNOWN)
        return self.deadline_at - end if self.deadline_at and end and is_known else None

    @property
    def has_failed(self) -> bool:
        """Whether it failed or was stopped. A stopped run has no result."""
        return self.result == FAILED or (self.live is not None and self.live.state == FAILED)

    @property
    def trouble(self) -> Reason | None:
        return self.live.trouble if self.live else None


class Amount(NamedTuple):
    """The hours of CPU or memory that were saved, out of those that were asked for."""

    saved: float
    as_written: float


class CronSaving(NamedTuple):
    """What some runs have saved or, in `Recommend`, would have."""

    runs: int
    core_hours: Amount
    memory_gib_hours: Amount | None
    is_estimated: bool


def saving_of(gains: Sequence[Gain]) -> CronSaving | None:
    """Add up the gains of runs that have ended. Return None if there are none."""

    def total(hours: Sequence[ResourceHours]) -> Amount:
        paced = sum(each.held if each.if_paced is None else each.if_paced for each in hours)
        as_written = sum(each.as_written for each in hours)
        return Amount(as_written - paced, as_written)

    memory = [gain.memory_gib_hours for gain in gains if gain.memory_gib_hours]
    cores = total([gain.core_hours for gain in gains])
    is_estimated = any(gain.is_estimated for gain in gains)
    saving = CronSaving(len(gains), cores, total(memory) if memory else None, is_estimated)
    return saving if gains else None


def why_not_opted_in(
    cron_job: Json, policies: Sequence[Policy] | None, namespace_labels: Mapping[str, str] | None
) -> Reason | None:
    """Say why a CronJob's next run will not be paced, where its labels make that certain.

    The policies and the namespace's labels are None if they cannot be read.
    """
    job = cron_job["spec"]["jobTemplate"]
    levels = cron_job, job, job.get("spec", {}).get("template", {})
    labels = [(each.get("metadata") or {}).get("labels") or {} for each in levels]
    values = [label_value(each[PACED_LABEL]) for each in labels if PACED_LABEL in each]
    if False in values:
        return Reason("OptedOut", f'It has the label {PACED_LABEL}: "false"')
    if values or policies is None:
        return None
    # As in adoption, the Job's labels beat the pod template's, and those beat the CronJob's.
    merged = labels[0] | labels[2] | labels[1]
    selecting = [each for each in policies if matches_labels(each.selector, merged)]
    if policies_for(selecting, namespace_labels) != ():
        return None
    return Reason("NotOptedIn", f"It has no label {PACED_LABEL}, and no PacingPolicy selects it")


def is_job_of(cron_job: str, body: Json) -> bool:
    meta = body["metadata"]
    return _is_run_of(cron_job, meta["name"], meta.get("annotations", {}).get(WORKLOAD_ANNOTATION))


def entries_of(cron_job: str, history: Json, now: float) -> Iterator[Record | Failure]:
    """Yield the CronJob's runs in a WorkHistory, whose key decides for an entry that names none."""
    has_its_key = history.get("spec", {}).get("key") == cron_job
    entries: list[Record | Failure] = [*records_in(history, now), *failures_in(history, now)]
    for entry in entries:
        workload = entry.report.workload if entry.report else None
        if _is_run_of(cron_job, entry.job, workload) or (has_its_key and not entry.report):
            yield entry


def _is_run_of(cron_job: str, job: str, workload: str | None) -> bool:
    if workload:
        return workload == f"cronjob/{cron_job}"
    # The DeadlineJob of a scheduled run is named after its CronJob, its minute and its UID.
    return bool(re.fullmatch(f"{re.escape(cron_job)}-[0-9]{{8}}-[0-9a-f]{{8}}", job))


class CronJobRuns:
    """The runs of one CronJob that are under way, and the last 20 that have ended, newest first."""

    def __init__(
        self, jobs: Iterable[tuple[Summary, Json]], entries: Iterable[Record | Failure]
    ) -> None:
        known = [*map(_recorded, entries), *(_live(*each) for each in jobs)]
        runs = {(run.job, run.finished_at): run for run in known}.values()
        ordered = sorted(runs, key=lambda run: run.finished_at or run.started_at or 0.0)[::-1]
        self.active = [run for run in ordered if run.finished_at is None]
        # A history keeps as many failures as successes, so neither is missing from these.
        self.ended = [run for run in ordered if run.finished_at is not None][:MAX_RECORDS]
        self.runs = [*self.active, *self.ended]

    def count(self, *results: str) -> int:
        return sum(run.result in results for run in self.ended)

    @property
    def on_time_rate(self) -> float | None:
        """The share of the runs with a known end that succeeded by their deadline."""
        judged = self.count(ON_TIME, LATE, FAILED)
        return self.count(ON_TIME) / judged if judged else None

    def saving(self, mode: Mode) -> CronSaving | None:
        counted = (run for run in self.ended if run.mode is mode and not run.has_failed)
        return saving_of([run.gain for run in counted if run.gain])


def _recorded(entry: Record | Failure) -> CronRun:
    report = entry.report or JobReport()
    return CronRun(
        job=entry.job,
        result=_RESULTS[entry.outcome] if entry.outcome else UNKNOWN,
        started_at=report.started_at,
        finished_at=entry.finished_at,
        deadline_at=report.deadline_at,
        mode=report.mode if entry.report else None,
        gain=report.gain,
    )


def _live(summary: Summary, body: Json) -> CronRun:
    status, result = body.get("status", {}), summary.state
    if finished_at := time_in(status, "finishedAt"):
        missed = LATE if status.get("phase") == "Succeeded" else FAILED
        met = condition_of(status, "DeadlineMet").get("status", "")
        result = {"True": ON_TIME, "False": missed}.get(met, UNKNOWN)
    return CronRun(
        job=summary.name,
        result=result,
        started_at=time_in(status, "startedAt") or summary.created_at,
        finished_at=finished_at,
        deadline_at=time_in(status, "deadlineAt"),
        mode=effective_mode(body["spec"], status),
        gain=Gain.model_validate(status["gain"]) if "gain" in status else None,
        live=summary,
    )
