"""The view of `kubepace status cronjob/NAME`: its runs, rate and saving, as text or as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_time, time_in
from kubepace.common.text import joined, plural
from kubepace.status.cron_job import (
    FAILED,
    LATE,
    ON_TIME,
    SCOPE,
    UNKNOWN,
    Amount,
    CronJobRuns,
    CronRun,
    CronSaving,
)
from kubepace.status.savings.export import totals_document
from kubepace.status.savings.text import money
from kubepace.status.savings.totals import Totals
from kubepace.status.summary import Health
from kubepace.status.terminal.cron_job_lookup import SAVINGS_DAYS
from kubepace.status.terminal.screen import GAP, STYLES, DetailView, Line, Screen, span
from kubepace.status.terminal.times import TimeFormatter, early_or_late, roughly

MAX_EVENTS, MAX_ACTIVE = 5, 10
NOT_PACED = "NotPaced"
_RESULT_STYLES = {ON_TIME: "green", LATE: "yellow", FAILED: "red", UNKNOWN: "dim"}


@dataclass(frozen=True, kw_only=True)
class CronJobView:
    """One CronJob, with all that could be read of it."""

    namespace: str
    name: str
    runs: CronJobRuns
    body: Json | None
    """The CronJob itself, unless it is gone or may not be read."""
    is_gone: bool
    events: Sequence[Json]
    """The operator's Events on it, newest first."""
    not_opted_in: Reason | None
    """Why neither a label nor a PacingPolicy asks for its next run to be paced."""
    totals: Totals | None
    """What the SavingsReports say of its last 30 days."""

    @property
    def state(self) -> str:
        if self.is_gone:
            return "Deleted"
        if self._refusal or (self._scheduled_at and not self.runs.runs):
            return NOT_PACED
        if not self.runs.runs:
            return "NoRunYet"
        return "Recommending" if self.runs.runs[0].mode is Mode.RECOMMEND else "Paced"

    @property
    def _scheduled_at(self) -> float | None:
        return time_in((self.body or {}).get("status", {}), "lastScheduleTime")

    @property
    def _last_known_start(self) -> float:
        return max((run.started_at or run.finished_at or 0.0 for run in self.runs.runs), default=0)

    @property
    def _refusal(self) -> Reason | None:
        """Why it is not paced, unless a later run or Event shows that it is again."""
        for event in self.events:
            why = Reason(event.get("reason", ""), event.get("message", ""))
            if (
                why.reason in ("Paced", "Recommending")
                or event_time(event) < self._last_known_start
            ):
                break
            if why.reason == "LabelIgnored" or "Not paced: " in why.message:
                return why
        # Its earlier runs would otherwise show it as paced. A running Job may have its own label.
        return self.not_opted_in if self.runs.ended and not self.runs.active else None

    def _health(self) -> tuple[Health, Reason | None]:
        if self.state == NOT_PACED:
            return Health.WARNING, self._refusal
        live = [run.live for run in self.runs.active if run.live and run.trouble]
        # A failure is trouble for as long as there is time to run the job again.
        last = next((run.live for run in self.runs.ended), None)
        live += [last] if last and last.health is Health.TROUBLE else []
        if worst := min(live, key=lambda job: job.health, default=None):
            return worst.health, worst.trouble
        return Health.FINE if self.runs.runs and not self.is_gone else Health.DONE, None

    def lines(self, screen: Screen, now: float) -> Iterator[Line]:
        title, times = f"CronJob {self.name} in {self.namespace}: ", TimeFormatter(now)
        yield from screen.headline(title, self.state, *self._health())
        if remark := self._remark(times):
            yield from screen.wrapped([span(GAP)], span(remark))
        view = DetailView(screen, times)
        view.facts(self._facts())
        self._add_runs(view)
        events = (
            (times.short(event_time(each)), each.get("reason"), each.get("message"))
            for each in self.events[:MAX_EVENTS]
        )
        view.table("Last Events, newest first", (), events)
        if self.runs.runs:
            view.section("", screen.wrapped([], span(f"Times are in UTC. {SCOPE}", "dim")))
        yield from view.lines

    def _remark(self, times: TimeFormatter) -> str:
        if not self.runs.runs and not self.events:
            return (
                "No run of it has been paced, and no recent Event says why. It needs the label"
                " kubepace.io/paced=true or a PacingPolicy, whose status says what it skips."
            )
        if self._scheduled_at and self._scheduled_at > self._last_known_start:
            return (
                f"Its last run, at {times.zoned(self._scheduled_at)}, has no DeadlineJob or record."
            )
        return "It is in Recommend mode, so nothing is changed." * (self.state == "Recommending")

    def _facts(self) -> dict[str, object]:
        spec, runs = (self.body or {}).get("spec", {}), self.runs
        schedule = spec.get("schedule"), spec.get("timeZone"), spec.get("suspend") and "suspended"
        rate, judged = runs.on_time_rate, plural(runs.count(ON_TIME, LATE, FAILED), "run")
        on_time = rate is not None and f"{rate:.0%}, {runs.count(ON_TIME)} of the last {judged}"
        misses = (f"{n} {each.lower()}" for each in (LATE, FAILED) if (n := runs.count(each)))
        return {
            "Schedule": joined(*schedule),
            "On time": joined(on_time, *misses),
            **_saving_facts("Saved", runs.saving(Mode.ENFORCE)),
            **_saving_facts("Would have saved", runs.saving(Mode.RECOMMEND)),
            f"Last {SAVINGS_DAYS} days": self.totals and _totals_in_words(self.totals),
        }

    def _add_runs(self, view: DetailView) -> None:
        titles = "STARTED", "RESULT", "TIME", "END", "EFFECT OF PACING"
        shown = [*self.runs.active[:MAX_ACTIVE], *self.runs.ended]
        rows = [[span(each, "dim") for each in titles], *(_row(run, view.times) for run in shown)]
        view.section("Runs, newest first", view.screen.table(rows, GAP) if shown else ())
        if newest := next((run.job for run in shown if run.live), None):
            view.lines += view.screen.wrapped(
                [span(GAP)], span(f"The newest is dj/{newest}", "dim")
            )

    def document(self) -> Json:
        """Return the same as `lines` shows. What is not known is null."""
        runs, trouble = self.runs, self._health()[1]
        return {
            "namespace": self.namespace,
            "cronJob": self.name,
            "state": self.state,
            "trouble": trouble and {"reason": trouble.reason, "message": trouble.message},
            "onTimeRate": runs.on_time_rate,
            "onTime": runs.count(ON_TIME),
            "late": runs.count(LATE),
            "failed": runs.count(FAILED),
            "saved": _saving_document(runs.saving(Mode.ENFORCE)),
            "wouldHaveSaved": _saving_document(runs.saving(Mode.RECOMMEND)),
            f"last{SAVINGS_DAYS}Days": self.totals and totals_document(self.totals),
            "runs": [_run_document(run) for run in runs.runs],
        }


def event_time(event: Json) -> float:
    return time_in(event, "lastTimestamp") or time_in(event["metadata"], "creationTimestamp") or 0.0


def _row(run: CronRun, times: TimeFormatter) -> Line:
    style = _RESULT_STYLES.get(run.result, STYLES[run.live.health] if run.live else "")
    took = run.started_at and roughly((run.finished_at or times.now) - run.started_at)
    end = early_or_late(run.spare)
    if end and not run.finished_at:
        end = f"~{end}"
    return [
        span(times.short(run.started_at) if run.started_at else "-"),
        span(run.result, style),
        span(took or "-"),
        span(end or (times.short(run.finished_at) if run.finished_at else "-")),
        span((run.gain and run.gain.summary) or "-"),
    ]


def _saving_facts(label: str, saving: CronSaving | None) -> dict[str, object]:
    if saving is None:
        return {}
    cores = f"{_amount(saving.core_hours, 'core-hours')}, in {plural(saving.runs, 'run')}"
    memory = saving.memory_gib_hours and _amount(saving.memory_gib_hours, "GiB-hours")
    return {label: joined(cores, saving.is_estimated and "estimated"), f"{label}, memory": memory}


def _totals_in_words(totals: Totals) -> str:
    is_estimated = any(each and each.estimated_runs for each in (totals.saved, totals.forecast))
    return joined(
        totals.saved and f"{money(totals.saved)} saved",
        totals.forecast and f"{money(totals.forecast)} forecast by Recommend",
        f"{totals.deadlines_met:,} of {plural(totals.runs, 'run')} on time",
    ) + (" (* estimated)" if is_estimated else "")


def _amount(amount: Amount, unit: str) -> str:
    saved, whole = (f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in map(abs, amount))
    share = f" ({abs(amount.saved) / amount.as_written:.0%})" if amount.as_written else ""
    if amount.saved < 0:
        return f"none: {saved} {unit} more than {whole}{share}"
    return f"{saved} of {whole} {unit}{share}"


def _saving_document(saving: CronSaving | None) -> Json | None:
    if saving is None:
        return None
    amounts = {"coreHours": saving.core_hours, "memoryGibHours": saving.memory_gib_hours}
    return {"runs": saving.runs, "isEstimated": saving.is_estimated} | {
        name: amount and {"saved": round(amount.saved, 8), "asWritten": round(amount.as_written, 8)}
        for name, amount in amounts.items()
    }


def _run_document(run: CronRun) -> Json:
    times = {
        "startedAt": run.started_at,
        "finishedAt": run.finished_at,
        "deadlineAt": run.deadline_at,
    }
    return {
        "deadlineJob": run.job,
        "result": run.result,
        "mode": run.mode and run.mode.value,
        **{name: at and format_time(at) for name, at in times.items()},
        "gain": run.gain and run.gain.to_json(),
    }
