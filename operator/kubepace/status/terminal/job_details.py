"""MERGED: A DeadlineJob in detail: will it be done in time, and if not, what is to be changed?

Bars and charts from block characters, or from ASCII where those cannot be shown.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from kubepace.api.base import Json
from kubepace.api.deadline import UnknownTimeZoneError, zone_named
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import Advice
from kubepace.status.job_progress import JobProgress, Point, advice_commands, job_progress
from kubepace.status.terminal.screen import (
    GAP,
    DetailView,
    Line,
    Screen,
    TimeFormatter,
    joined,
    roughly,
    span,
)

ROWS = 4
WIDEST = 60


def bar(screen: Screen, share: float, width: int, style: str) -> Line:
    full, empty = "#." if screen.is_ascii else "█░"
    filled = round(min(max(share, 0.0), 1.0) * width)
    return [span(full * filled, style), span(empty * (width - filled), "dim")]


def cpu_chart(
    screen: Screen, points: Sequence[Point], top: float, clock: TimeFormatter
) -> Iterator[Line]:
    if len(points) < 2 or points[-1].at <= points[0].at:
        return
    levels, (tick, wall) = (" ..:::###", "+|") if screen.is_ascii else (" ▁▂▃▄▅▆▇█", "┤│")
    top = max(top, *(point.cpu for point in points))
    labels = {ROWS - 1: f"{top:g}", 0: "0"}
    margin = len(labels[ROWS - 1])
    width = max(min(screen.width - margin - 2 * len(GAP), WIDEST), 2)
    # Any CPU at all shows, however small beside the top.
    heights = [cpu and max(round(cpu / top * ROWS * 8), 1) for cpu in _means(points, width)]
    for row in reversed(range(ROWS)):
        axis = f"{GAP}{labels.get(row, ''):>{margin}} {tick if row in labels else wall}"
        cells = (levels[min(max(int(height) - row * 8, 0), 8)] for height in heights)
        yield [span(axis, "dim"), span("".join(cells), "cyan")]
    first, last = clock.short(points[0].at), clock.short(points[-1].at)
    yield [span(f"{GAP}{'':{margin}}  {first} {last:>{max(width - len(first) - 1, 1)}}", "dim")]


def _means(points: Sequence[Point], count: int) -> Iterator[float]:
    """Over equal spans of time, so that the area of the chart is the CPU that was held."""
    start, step = points[0].at, (points[-1].at - points[0].at) / count
    for index in range(count):
        left, right = start + index * step, start + (index + 1) * step
        held = sum(
            point.cpu * max(min(after.at, right) - max(point.at, left), 0.0)
            for point, after in pairwise(points)
        )
        yield held / step


MOST_RUNS = 8
WIDEST_BAR = 40


def describe_job(view: DetailView, job: DeadlineJob, body: Json, flags: Sequence[str]) -> None:
    progress = job_progress(body, view.clock.now)
    with suppress(UnknownTimeZoneError):
        view.clock = TimeFormatter(view.clock.now, zone_named(job.spec.time_zone))
    if progress.advice:
        view.section("What to change", _advice(view, job, progress.advice, flags))
    view.facts(_times(view.clock, job, progress) | _amounts(job))
    view.section("Progress against plan", _progress(view, job, progress))
    chart = cpu_chart(view.screen, progress.points, progress.cpu_max, view.clock)
    view.section("CPU held, in cores", chart)
    _runs(view, job)


def _advice(
    view: DetailView, job: DeadlineJob, advice: Advice, flags: Sequence[str]
) -> Iterator[Line]:
    yield from view.screen.wrapped([span(GAP)], span(advice.message))
    for index, (purpose, command) in enumerate(advice_commands(job, advice, flags)):
        yield [span(f"{GAP}{'Or, to' if index else 'To'} {purpose}:", "dim")]
        # Never wrapped, so that it is still one command when it is pasted.
        yield [span(2 * GAP), span(command, "cyan")]


def _times(clock: TimeFormatter, job: DeadlineJob, progress: JobProgress) -> dict[str, object]:
    status, margin = job.status, job.spec.margin
    finish = status.finished_at if progress.has_ended else progress.predicted_finish
    spare = None if finish is None or progress.deadline is None else progress.deadline - finish
    verdict = spare is not None and (
        f"{roughly(abs(spare))} {'before' if spare >= 0 else 'after'} the deadline"
    )
    due = clock.full(progress.deadline) if progress.deadline else job.spec.deadline
    return {
        "Started": status.started_at and clock.full(status.started_at),
        "Deadline": joined(due, margin and f"with a margin of {roughly(margin)}"),
        "Ended" if progress.has_ended else "Forecast": (
            joined(clock.zoned(finish), verdict)
            if finish
            else None
            if progress.has_ended
            else "none"
        ),
    }


def _amounts(job: DeadlineJob) -> dict[str, object]:
    spec, status = job.spec, job.status
    held = status.cpu is not None and f"{status.cpu:g} {'at the end' if status.finished else 'now'}"
    advised = status.recommended_cpu is not None and f"{status.recommended_cpu:g} recommended"
    used = status.cpu_seconds_used is not None and f"{status.cpu_seconds_used:,.0f} used"
    steered = ("job", spec.job_ref) if spec.job_ref else ("pod", spec.pod_ref)
    iterations = f"{status.iterations_done:,} of {spec.work.iterations:,} done"
    learnt = status.history and status.history.learnt_from
    return {
        "CPU": joined(held, advised, f"from {spec.cpu.least:g} to {spec.cpu.max:g} for each pod"),
        "CPU-seconds": joined(
            used, status.cpu_seconds_held and f"{status.cpu_seconds_held:,.0f} held"
        ),
        "Against written": status.gain and status.gain.summary,
        "Iterations": iterations if spec.work.iterations > 1 else None,
        "Steers": steered[1] and f"{steered[0]}/{steered[1].name}",
        "History": joined(spec.work.history_key, learnt and f"learnt from {learnt} earlier"),
    }


def _progress(view: DetailView, job: DeadlineJob, progress: JobProgress) -> Iterator[Line]:
    screen, status = view.screen, job.status
    if not (status.started_at or progress.points):
        return
    planned = progress.planned(progress.end)
    width = max(min(screen.width - 38, WIDEST_BAR), 5)
    if progress.done is None:
        unknown = "unknown, for want of reported progress or an estimate"
        yield from screen.wrapped([span(f"{GAP}Done  ")], span(unknown))
    else:
        guess = ", guessed from CPU time" if progress.is_guessed else ""
        head = [span(f"{GAP}Done  "), *bar(screen, progress.done, width, "green"), span(GAP)]
        yield from screen.wrapped(head, span(f"{_percent(progress.done)}{guess}"))
    if planned is not None:
        head = [span(f"{GAP}Plan  "), *bar(screen, planned, width, "blue"), span(GAP)]
        yield from screen.wrapped(head, span(f"{_percent(planned)} at an even pace"))
    for label, text in (("Line", status.progress_line), ("Note", status.progress_note)):
        if text:
            yield from screen.wrapped([span(f"{GAP}{label}  ")], span(text))


def _percent(share: float) -> str:
    """Rounded down, so that 100% means done."""
    return f"{int(share * 100 + 1e-6)}%"


def _runs(view: DetailView, job: DeadlineJob) -> None:
    runs = sorted(job.status.runs, key=lambda run: (run.refusal is None, run.loan is None))
    rows = (
        (
            run.name,
            None if run.cpu is None else f"{run.cpu:g}",
            joined(
                run.refusal and run.refusal.message, run.loan and f"{run.loan.own:g} of its own"
            ),
        )
        for run in runs[:MOST_RUNS]
    )
    title = "Pods" if len(runs) <= MOST_RUNS else f"Pods, {MOST_RUNS} of {len(runs):,}"
    view.table("Runs" if job.spec.mesos else title, ("NAME", "CPU", ""), rows)
