"""The view of `kubepace status workflow/NAME`: recent runs and one timeline, as text or as JSON."""

import shlex
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from kubepace.api.base import Json
from kubepace.api.units import format_cpu, format_time
from kubepace.api.workflowhistory import RunPhase, WorkflowHistory
from kubepace.common.text import joined, plural, printable
from kubepace.status.intervals import Interval, divided
from kubepace.status.kinds import HELD
from kubepace.status.run_timeline import RunTimeline, Step
from kubepace.status.runs import Run
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.screen import GAP, STYLES, DetailView, Line, Screen, shortened, span
from kubepace.status.terminal.times import TimeFormatter, early_or_late, roughly

MAX_STEPS, MAX_RUNS, MAX_ACTIVE_JOBS = 40, 10, 8
MIN_LANE_WIDTH, MAX_LANE_WIDTH = 12, 60
# These columns are kept for a step's state and its time.
STATE_WIDTH, TIME_WIDTH = 10, 7
RUN_FIGURES_WIDTH = 48
_STEP_STYLES = {"Running": "cyan", HELD: "cyan", "Failed": "red", "Unknown": "yellow"}
_KEY = {"past": "past", "ahead": "forecast", "failed": "failed", "gap": "no job", "due": "deadline"}


class WorkflowView:
    """One run's timeline, and the runs of its workflow, as lines of text."""

    def __init__(self, runs: Sequence[Run], run: Run, screen: Screen, arguments: Arguments) -> None:
        self._runs, self._run, self._screen, self._arguments = runs, run, screen, arguments
        self._timeline, self._times = RunTimeline(run), TimeFormatter(run.now)
        self._is_wide = arguments.output == "wide"
        self._steps = self._timeline.steps if self._is_wide else _most_telling(self._timeline)
        longest = max((cell_len(printable(step.name)) for step in self._steps), default=0)
        self._margin = max(longest if self._is_wide else min(longest, screen.width // 4), 6)
        room = screen.width - self._margin - STATE_WIDTH - TIME_WIDTH - 4 * len(GAP)
        width = MAX_LANE_WIDTH if self._is_wide else min(max(room, MIN_LANE_WIDTH), MAX_LANE_WIDTH)
        self._cells = divided(self._timeline.window, width)
        self._glyphs = dict(zip(_KEY, "#=x.|" if screen.is_ascii else "█░x·│", strict=True))

    def lines(self) -> Iterator[Line]:
        screen, summary = self._screen, self._run.summary
        title = f"Workflow {summary.name} in {summary.namespace}, run {self._run.record.run}: "
        yield from screen.headline(title, summary.state, summary.health, summary.trouble)
        view = DetailView(screen, self._times)
        view.facts(self._facts())
        view.section("", self._lanes())
        self._add_active_jobs(view)
        self._add_runs(view)
        yield from view.lines

    def _facts(self) -> dict[str, object]:
        run, record, times = self._run, self._run.record, self._times
        end = joined(run.finish and times.zoned(run.finish), early_or_late(run.spare))
        idle = self._timeline.idle_seconds
        return {
            "Scheduled": record.scheduled_at and times.zoned(record.scheduled_at),
            "Started": times.full(record.started_at),
            "Deadline": record.deadline_at and times.full(record.deadline_at),
            "Ended" if run.is_over else "Forecast": end or ("" if run.is_over else "none yet"),
            "Steps": joined(
                run.progress,
                idle and f"{roughly(idle)} with no job",
                record.is_truncated and "and more than can be recorded",
            ),
            "CPU": f"{format_cpu(run.cpu)} now, in {plural(len(run.active), 'job')}"
            if run.active
            else None,
            "Mode": "Recommend, so nothing is changed" if run.is_watched else None,
            "Learnt from": _learnt_from(run.history),
        }

    def _lanes(self) -> Iterator[Line]:
        width, short = len(self._cells), self._times.short
        first, last = map(short, self._timeline.window)
        axis = f"{first} {last:>{width - len(first) - 1}}" if width > 2 * len(first) else first
        head = f"{'STEP':{self._margin}}{GAP}{axis:{width}}{GAP}{'STATE':{STATE_WIDTH}}{GAP}TIME"
        yield [span(head, "dim")]
        for step in self._steps:
            yield from self._lane(step)
        if rest := len(self._timeline.steps) - len(self._steps):
            yield [span(f"... and {plural(rest, 'more step')}, which -o wide shows", "dim")]
        key = joined(*(f"{self._glyphs[name]} {words}" for name, words in _KEY.items()))
        beyond = (self._run.record.deadline_at or 0.0) > self._timeline.window.end
        note = f"{key}{' (beyond the right edge)' * beyond}. Times are in UTC."
        yield from self._screen.wrapped([], span(note, "dim"))

    def _lane(self, step: Step) -> Iterator[Line]:
        risk = self._run.record.risk
        is_cause = risk is not None and risk.step == step.name
        style = _STEP_STYLES.get(step.state, "dim" if step.usual else "")
        name = set_cell_size(shortened(step.name, self._margin), self._margin)
        lane = self._strip(step, "red" if is_cause else "cyan")
        state = span(f"{GAP}{step.state:{STATE_WIDTH}}{GAP}", style)
        row = [span(name + GAP, "bold red" if is_cause else ""), *lane, state, span(_length(step))]
        remark = span(step.describe(), "dim")
        used = self._margin + len(self._cells) + STATE_WIDTH + TIME_WIDTH + 4 * len(GAP)
        if self._is_wide or used + len(remark.text) <= self._screen.width:
            yield [*row[:-1], span(f"{_length(step):{TIME_WIDTH}}{GAP}"), remark]
        else:
            yield row
            if remark.text:
                yield from self._screen.wrapped([span(" " * (self._margin + len(GAP)))], remark)

    def _strip(self, step: Step, style: str) -> Line:
        """Draw a lane. Each layer covers those before it, and anything at all gets one cell."""
        timeline, glyphs = self._timeline, self._glyphs
        cells, bars = [span(" ")] * len(self._cells), timeline.bars(step)
        due, size = self._run.record.deadline_at or 0.0, self._cells[0].seconds
        layers: list[tuple[Sequence[Interval], str, str]] = [
            ([gap for gap in timeline.wide_gaps if gap.seconds >= size / 2], "gap", "dim"),
            ([step.forecast] if step.forecast else [], "ahead", "dim" if step.usual else style),
            ([Interval(*b[:2]) for b in bars if b.phase is not RunPhase.FAILED], "past", style),
            ([Interval(*b[:2]) for b in bars if b.phase is RunPhase.FAILED], "failed", "red"),
        ]
        for spans, glyph, colour in layers:
            for start, end in (each for each in spans if each.start < timeline.window.end):
                first = self._cell(start)
                for index in range(first, max(self._cell(end), first + 1)):
                    cells[min(index, len(cells) - 1)] = span(glyphs[glyph], colour)
        if timeline.window.start <= due <= timeline.window.end:
            index = min(self._cell(due), len(cells) - 1)
            if cells[index].text in (" ", glyphs["gap"], glyphs["ahead"]):
                cells[index] = span(glyphs["due"], "bold")
        return cells

    def _cell(self, at: float) -> int:
        return round(self._timeline.x(at) * len(self._cells) / 100)

    def _add_active_jobs(self, view: DetailView) -> None:
        """List the first job of every step before the second of any."""
        active = {job.uid for job in self._run.active}
        ranked = (
            (rank, job)
            for step in self._timeline.steps
            for rank, job in enumerate(each for each in step.jobs if each.uid in active)
        )
        jobs = [job for _, job in sorted(ranked, key=lambda each: each[0])]
        shown = jobs if self._is_wide else jobs[:MAX_ACTIVE_JOBS]
        rows = (
            (job.name, format_cpu(job.cpu), job.trouble.message if job.trouble else job.share)
            for job in sorted(shown, key=lambda job: job.created_at)
        )
        cut = f", {len(shown)} of {len(jobs):,}" if len(shown) < len(jobs) else ""
        view.table(f"DeadlineJobs under way{cut}", ("NAME", "CPU", ""), rows)

    def _add_runs(self, view: DetailView) -> None:
        shown = self._runs if self._is_wide else self._runs[:MAX_RUNS]
        room = 253 if self._is_wide else max(self._screen.width - RUN_FIGURES_WIDTH, 8)
        head = [span(each, "dim") for each in ("", "RUN", "STATE", "STARTED", "TIME", "END")]
        rows = [
            [
                span(">" if run is self._run else ""),
                span(shortened(run.record.run, room)),
                span(run.summary.state, STYLES[run.summary.health]),
                span(self._times.short(run.record.started_at)),
                span(roughly(run.finish - run.record.started_at) if run.finish else "-"),
                span(early_or_late(run.spare) or "-"),
            ]
            for run in shown
        ]
        cut = f", {len(shown)} of {len(self._runs)}" if len(shown) < len(self._runs) else ""
        view.section(
            f"Runs, newest first{cut}", self._screen.table([head, *rows], wraps=not self._is_wide)
        )
        if other := next((run for run in self._runs if run is not self._run), None):
            command = self._arguments.command_for(other.summary)
            view.lines.append([span("Another run: ", "dim"), span(command)])


def _most_telling(timeline: RunTimeline) -> list[Step]:
    """Choose the steps that fit: those that are not done, and then the latest that are."""
    risk = timeline.run.record.risk

    def rank(numbered: tuple[int, Step]) -> tuple[bool, bool, bool, int]:
        number, step = numbered
        is_done, is_cause = step.state == "Succeeded", bool(risk and risk.step == step.name)
        return not is_cause, is_done, step.usual is not None, -number if is_done else number

    chosen = sorted(enumerate(timeline.steps), key=rank)[:MAX_STEPS]
    return [step for _, step in sorted(chosen, key=lambda each: each[0])]


def _length(step: Step) -> str:
    if step.usual:
        return f"~{roughly(step.usual.seconds)}" if step.forecast else ""
    if step.span is None:
        return ""
    end = step.forecast.end if step.forecast else step.span.end
    return ("~" if step.forecast else "") + roughly(end - step.span.start)


def _learnt_from(history: WorkflowHistory) -> str:
    status = history.status
    if not status.learnt_from:
        return "no run yet, so nothing is shrunk or held"
    usual = status.run_seconds and f"which take about {roughly(status.run_seconds)} unpaced"
    return joined(plural(status.learnt_from, "run"), usual)


def describe_workflow_history(view: DetailView, history: WorkflowHistory) -> None:
    view.facts({"Workflow": history.spec.workflow, "Learnt from": _learnt_from(history)})
    rows = (
        (
            step.name,
            f"{step.pods:,}",
            roughly(step.seconds),
            roughly(step.usual_tail),
            joined(step.is_critical and "others wait for it", step.is_optional and "optional"),
        )
        for step in history.status.steps
    )
    view.table("Steps, without pacing", ("NAME", "PODS", "TAKES", "FOLLOWED BY", ""), rows)
    name = shlex.quote(f"workflow/{history.spec.workflow}")
    view.section("", view.screen.wrapped([], span(f"Ask for {name} to see its runs.", "dim")))


def workflow_document(runs: Sequence[Run], chosen: Run) -> Json:
    """Return the runs, and the steps of the chosen one. What is not known is null."""
    return {
        "namespace": chosen.summary.namespace,
        "workflow": chosen.summary.name,
        "learntFrom": chosen.history.status.learnt_from,
        "runs": [_run(run) for run in runs],
        "run": chosen.record.run,
        "steps": [_step(step) for step in RunTimeline(chosen).steps],
    }


def _run(run: Run) -> Json:
    record, trouble = run.record, run.summary.trouble
    return {
        "run": record.run,
        "state": record.phase.value if run.is_over else run.summary.state,
        "trouble": trouble and {"reason": trouble.reason, "message": trouble.message},
        "riskStep": record.risk and record.risk.step,
        "stepsDone": run.steps_done,
        "stepsExpected": run.steps_expected,
        "cpu": round(run.cpu, 3),
        "startedAt": format_time(record.started_at),
        "deadlineAt": record.deadline_at and format_time(record.deadline_at),
        "finishedAt" if run.is_over else "predictedFinish": run.finish and format_time(run.finish),
    }


def _step(step: Step) -> Json:
    attempts = [
        {
            "phase": each.phase.value,
            "startedAt": format_time(each.start),
            "finishedAt": None if each.phase is RunPhase.RUNNING else format_time(each.end),
        }
        for each in step.attempts
    ]
    return {
        "name": step.name,
        "state": step.state,
        "attempts": attempts,
        "predictedFinish": step.forecast and format_time(step.forecast.end),
        "deadlineJobs": [job.name for job in step.jobs],
    }
