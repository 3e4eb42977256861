"""How a DeadlineJob that has ended is added to its week's report, exactly once.

The write that adds a run also adds its key to `status.counted`, so a repeat changes nothing. Two
rules bound the keys, and neither can have a run counted twice:

- The key of a job that has been deleted is dropped. A run that ended by `prunedUntil` is then
  counted only if its job is known to exist.
- Beyond `MAX_KEYS`, the oldest keys are dropped. No run that ended by `closedUntil` is counted.
"""

import re
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass

from kubepace.api.deadlinejob import DeadlineJob, workload_of
from kubepace.api.deadlinejob.status import Phase
from kubepace.api.gain import Gain, ResourceHours
from kubepace.api.prices import Prices
from kubepace.api.resource import Mode
from kubepace.api.savingsreport import (
    MAX_WORKLOADS,
    OTHER_WORKLOADS,
    Saving,
    SavingsReportStatus,
    WorkloadTotals,
)
from kubepace.savings.policy.days import HOUR, add, date_of, day_in, key_of

# With these limits and those of the pools, a report stays within the 1.5 MiB that etcd takes.
MAX_KEYS = 12_000
MAX_DAY_BYTES = 120_000
MAX_SINGLE_JOBS = 100

_RANKS = {"cronjob": 0, "workflow": 1}
_SINGLE_JOB = len(_RANKS)


@dataclass(frozen=True, slots=True)
class Run:
    """A DeadlineJob that has ended, as a report counts it."""

    key: str
    created_at: float
    finished_at: int
    totals: WorkloadTotals


def run_of(job: DeadlineJob, prices: Prices) -> Run:
    status, has_succeeded = job.status, job.status.phase is Phase.SUCCEEDED
    meta, step = job.metadata, job.spec.workflow
    totals = WorkloadTotals(
        workload=workload_of(meta.name, meta.annotations, step.name if step else None),
        runs=1,
        deadlines_met=int(has_succeeded and status.holds("DeadlineMet")),
        failed=int(not has_succeeded),
    )
    if gain := status.gain:
        # A job that was released, or has changed its mode, has really been paced for a while.
        is_forecast = gain.core_hours.if_paced is not None and not status.resizes
        saving = _saving(gain, prices, is_forecast=is_forecast, has_succeeded=has_succeeded)
        if is_forecast:
            totals.forecast = saving if has_succeeded else None
        elif (status.resizes or job.spec.mode is Mode.ENFORCE) and (has_succeeded or saving.money):
            totals.saved = saving
    created_at = job.metadata.creation_timestamp
    return Run(key_of(job.metadata.uid), created_at, int(status.finished_at or created_at), totals)


def _saving(gain: Gain, prices: Prices, *, is_forecast: bool, has_succeeded: bool) -> Saving:
    def figures(hours: ResourceHours) -> tuple[float, float]:
        held = hours.if_paced if is_forecast and hours.if_paced is not None else hours.held
        # A job that has failed saves nothing, but its losses count.
        return held, hours.as_written if has_succeeded else min(hours.as_written, held)

    cores, memory = figures(gain.core_hours), figures(gain.memory_gib_hours or ResourceHours())
    saving = Saving(
        runs=1,
        core_hours=cores[0],
        core_hours_unpaced=cores[1],
        gib_hours=memory[0],
        gib_hours_unpaced=memory[1],
        estimated_runs=int(bool(gain.is_estimated)),
    )
    saving.money = _worth(saving, prices)
    return saving


def keys_in(status: SavingsReportStatus) -> dict[str, int]:
    """Returns when each job that a report remembers ended, by its key."""
    return {key: int(at) for key, at in re.findall("([0-9a-f]+):([0-9]+)", status.counted or "")}


def uncounted(status: SavingsReportStatus, runs: Iterable[Run]) -> list[Run]:
    keys, closed_until = keys_in(status), status.closed_until or 0
    return [run for run in runs if run.key not in keys and run.finished_at > closed_until]


def may_be_pruned(status: SavingsReportStatus, run: Run) -> bool:
    """Says whether the run may have been counted although the report lacks its key."""
    return run.finished_at <= (status.pruned_until or 0)


def add_runs(status: SavingsReportStatus, runs: Iterable[Run], prices: Prices) -> None:
    """Adds those of a week's runs that the report has not counted."""
    if not (new := uncounted(status, runs)):
        return
    if status.currency != prices.currency:
        _price_again(status, prices)
    keys, by_date = keys_in(status), dict[str, list[Run]]()
    for run in {each.key: each for each in new}.values():
        keys[run.key] = run.finished_at
        by_date.setdefault(date_of(run.finished_at), []).append(run)
    for of_day in by_date.values():
        day = day_in(status, of_day[0].finished_at)
        day.workloads = _bounded([*day.workloads, *(each.totals for each in of_day)])
    rows = [row for day in status.days for row in day.workloads]
    status.runs = sum(row.runs for row in rows)
    status.money = add(*(row.saved.money for row in rows if row.saved))
    if len(keys) > MAX_KEYS:
        status.closed_until = until = sorted(keys.values())[-MAX_KEYS - 1]
        keys = {key: at for key, at in keys.items() if at > until}
    _store_keys(status, keys)


def old_keys(status: SavingsReportStatus, now: float) -> set[str]:
    """Returns the keys that may be pruned. Jobs that ended later may yet be counted after them."""
    return {key for key, at in keys_in(status).items() if at < now - HOUR}


def prune_keys(status: SavingsReportStatus, deleted: Set[str]) -> None:
    keys = keys_in(status)
    if ends := [keys.pop(key) for key in deleted & keys.keys()]:
        status.pruned_until = max(status.pruned_until or 0, *ends)
        _store_keys(status, keys)


def _store_keys(status: SavingsReportStatus, keys: dict[str, int]) -> None:
    status.counted = " ".join(f"{key}:{at}" for key, at in keys.items()) or None


def _worth(saving: Saving, prices: Prices) -> float:
    cores = saving.core_hours_unpaced - saving.core_hours
    return add(prices.of(cores, saving.gib_hours_unpaced - saving.gib_hours))


def _price_again(status: SavingsReportStatus, prices: Prices) -> None:
    """Prices a week's hours anew, since money in two currencies cannot be added."""
    status.currency = prices.currency
    for row in (row for day in status.days for row in day.workloads):
        for saving in filter(None, (row.saved, row.forecast)):
            saving.money = _worth(saving, prices)


def _bounded(rows: Iterable[WorkloadTotals]) -> list[WorkloadTotals]:
    """Adds up the rows of each workload, and those for which a day has no room as `other`."""
    by_name: dict[str, list[WorkloadTotals]] = {}
    for row in rows:
        by_name.setdefault(row.workload, []).append(row)
    rest, kept = by_name.pop(OTHER_WORKLOADS, []), list[WorkloadTotals]()
    size = single_jobs = 0
    for row in sorted((_sum_rows(name, each) for name, each in by_name.items()), key=_precedence):
        size += len(row.model_dump_json(exclude_none=True).encode())
        single_jobs += _rank(row) == _SINGLE_JOB
        fits = len(kept) < MAX_WORKLOADS and size <= MAX_DAY_BYTES
        (kept if fits and single_jobs <= MAX_SINGLE_JOBS else rest).append(row)
    kept.sort(key=lambda row: row.workload)
    return [*kept, _sum_rows(OTHER_WORKLOADS, rest)] if rest else kept


def _rank(row: WorkloadTotals) -> int:
    return _RANKS.get(row.workload.partition("/")[0], _SINGLE_JOB)


def _precedence(row: WorkloadTotals) -> tuple[int, float, int, str]:
    """Orders what recurs first, and then by the size of the gain or the loss."""
    money = sum(abs(each.money) for each in (row.saved, row.forecast) if each)
    return _rank(row), -money, -row.runs, row.workload


def _sum_rows(workload: str, rows: Collection[WorkloadTotals]) -> WorkloadTotals:
    return WorkloadTotals(
        workload=workload,
        runs=sum(row.runs for row in rows),
        deadlines_met=sum(row.deadlines_met for row in rows),
        failed=sum(row.failed for row in rows),
        saved=_sum_savings([row.saved for row in rows if row.saved]),
        forecast=_sum_savings([row.forecast for row in rows if row.forecast]),
    )


def _sum_savings(savings: Collection[Saving]) -> Saving | None:
    sums = {name: add(*(getattr(each, name) for each in savings)) for name in Saving.model_fields}
    return Saving.model_validate(sums) if savings else None
