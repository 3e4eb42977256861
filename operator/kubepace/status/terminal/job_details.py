"""The detailed view of a DeadlineJob: its advice, forecast, progress, CPU and nodes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import POLICY_ANNOTATION, WORKLOAD_ANNOTATION
from kubepace.api.units import format_cpu
from kubepace.common.text import joined, plural
from kubepace.status.job_progress import JobProgress, Point
from kubepace.status.terminal.screen import GAP, DetailView, Line, Screen, span
from kubepace.status.terminal.times import TimeFormatter, roughly

MAX_RUNS = MAX_NODES = 8
MAX_BAR_WIDTH = 40
CHART_ROWS, MAX_CHART_WIDTH = 4, 60


def describe_job(view: DetailView, job: DeadlineJob, kubectl_flags: Sequence[str]) -> None:
    progress = JobProgress(job, view.times.now)
    view.section("What to change", _advice(view, progress, kubectl_flags))
    view.facts(_schedule(view.times, job) | _origin(view.times, job) | _amounts(job, progress))
    if progress.points or (job.status.started_at and not job.status.hold):
        view.section("Progress against plan", _progress(view.screen, progress))
    view.section("CPU allocated", _cpu_chart(view, progress.points, progress.cpu_top))
    _runs(view, job)
    _nodes(view, job)


def _advice(view: DetailView, progress: JobProgress, flags: Sequence[str]) -> Iterator[Line]:
    if progress.advice:
        yield from view.screen.wrapped(
            [span(GAP)], span(view.times.within(progress.advice.message))
        )
    for index, (purpose, command) in enumerate(progress.advice_commands(flags, view.times.zone)):
        yield [span(f"{GAP}{'Or, to' if index else 'To'} {purpose}:", "dim")]
        # The command is never wrapped, so that it can be pasted.
        yield [span(2 * GAP), span(command, "cyan")]


def _schedule(times: TimeFormatter, job: DeadlineJob) -> dict[str, object]:
    status, margin, deadline = job.status, job.spec.margin, job.status.deadline_at
    finish = status.finished_at if status.finished else status.predicted_finish
    end = times.zoned(finish) if finish else None if status.finished else "none yet"
    if finish and deadline:
        side = "before" if finish <= deadline else "after"
        end = f"{end}, {roughly(abs(deadline - finish))} {side} the deadline"
    due = times.full(deadline) if deadline else job.spec.deadline
    held, hold = None, status.hold
    # While every pod is held, the forecast is for a start at once, which is not the plan.
    is_all_held = hold is not None and hold.pods >= len(status.runs)
    if hold:
        held = f"{plural(hold.pods, 'pod')}, at most until {times.full(hold.latest_start)}"
        held += "" if is_all_held else f". {times.within(hold.message)}"
    started = "Submitted" if is_all_held and not status.timeline else "Started"
    return {
        started: status.started_at and times.full(status.started_at),
        "Held": held,
        "Deadline": joined(due, margin and f"with a margin of {roughly(margin)}"),
        "Ended" if status.finished else "Forecast": None if is_all_held else end,
    }


def _origin(times: TimeFormatter, job: DeadlineJob) -> dict[str, object]:
    annotations, place, step = job.metadata.annotations, job.spec.run_step, job.status.step
    workload = annotations.get(WORKLOAD_ANNOTATION, "")
    return {
        "Run of": workload if workload.startswith("cronjob/") else None,
        "Step": place and f"{place.step}, in run {place.run} of workflow/{place.name}",
        "Share of the time": times.within(step.message)
        if step and not job.status.finished
        else None,
        "PacingPolicy": annotations.get(POLICY_ANNOTATION),
    }


def _amounts(job: DeadlineJob, progress: JobProgress) -> dict[str, object]:
    spec, status = job.spec, job.status
    when, recommended = ("at the end", None) if status.finished else ("now", status.recommended_cpu)
    cpu = status.cpu is not None and f"{format_cpu(status.cpu)} {when}"
    advised = recommended and f"{format_cpu(recommended)} recommended"
    allowed = f"{format_cpu(spec.cpu.least)} to {format_cpu(spec.cpu.max)} allowed for each pod"
    used = status.cpu_seconds_used is not None and f"{status.cpu_seconds_used:,.0f} used"
    allocated = status.cpu_seconds_held and f"{status.cpu_seconds_held:,.0f} allocated"
    kind, target = ("job", spec.job_ref) if spec.job_ref else ("pod", spec.pod_ref)
    iterations = f"{status.iterations_done:,} of {spec.work.iterations:,} done"
    earlier = status.history and status.history.learnt_from
    learnt = earlier and f"learnt from {plural(earlier, 'earlier job')}"
    return {
        "Target": target and f"{kind}/{target.name}",
        "CPU": joined(cpu, advised, allowed),
        "CPU-seconds": joined(used, allocated),
        "Effect of pacing": status.gain and status.gain.summary,
        "Would have saved": progress.would_have_saved,
        "Iterations": iterations if spec.work.iterations > 1 else None,
        "History key": joined(spec.work.history_key, learnt),
    }


def _progress(screen: Screen, progress: JobProgress) -> Iterator[Line]:
    if progress.done is None:
        unknown = "unknown: the job reports no progress, and has no estimate of its work"
        yield from screen.wrapped([span(f"{GAP}Done  ")], span(unknown))
    else:
        remark = ", estimated from CPU time" if progress.is_estimated else ""
        yield from _bar(screen, "Done", progress.done, "green", remark)
    if progress.planned is not None:
        yield from _bar(screen, "Plan", progress.planned, "blue", " at an even pace")
    status = progress.status
    for label, text in (("Read from:", status.progress_line), ("Note:", status.progress_note)):
        if text:
            yield from screen.wrapped([span(f"{GAP}{label} ")], span(text))


def _bar(screen: Screen, label: str, share: float, style: str, remark: str) -> Iterator[Line]:
    full, empty = "#." if screen.is_ascii else "█░"
    width = max(min(screen.width - 38, MAX_BAR_WIDTH), 5)
    filled = round(min(max(share, 0.0), 1.0) * width)
    bar = [span(full * filled, style), span(empty * (width - filled), "dim")]
    # The percentage is rounded down, so that 100% means done.
    text = span(f"{int(share * 100 + 1e-6)}%{remark}")
    return screen.wrapped([span(f"{GAP}{label}  "), *bar, span(GAP)], text)


def _cpu_chart(view: DetailView, points: Sequence[Point], top: float) -> Iterator[Line]:
    if len(points) < 2 or points[-1].at <= points[0].at:
        return
    levels, (tick, wall) = (" ..:::###", "+|") if view.screen.is_ascii else (" ▁▂▃▄▅▆▇█", "┤│")
    labels = {CHART_ROWS - 1: format_cpu(top), 0: "0"}
    margin = len(labels[CHART_ROWS - 1])
    width = max(min(view.screen.width - margin - 2 * len(GAP), MAX_CHART_WIDTH), 2)
    # Heights are in eighths of a row. Any CPU at all gets one, however small beside the top.
    heights = [cpu and max(round(cpu / top * CHART_ROWS * 8), 1) for cpu in _means(points, width)]
    for row in reversed(range(CHART_ROWS)):
        axis = f"{GAP}{labels.get(row, ''):>{margin}} {tick if row in labels else wall}"
        cells = (levels[min(max(int(height) - row * 8, 0), 8)] for height in heights)
        yield [span(axis, "dim"), span("".join(cells), "cyan")]
    first, last = view.times.short(points[0].at), view.times.short(points[-1].at)
    yield [span(f"{GAP}{'':{margin}}  {first} {last:>{max(width - len(first) - 1, 1)}}", "dim")]


def _means(points: Sequence[Point], count: int) -> Iterator[float]:
    """Average the CPU over equal spans of time, so that the chart's area is the CPU allocated."""
    start, step = points[0].at, (points[-1].at - points[0].at) / count
    for index in range(count):
        left, right = start + index * step, start + (index + 1) * step
        overlaps = ((a.cpu, min(b.at, right) - max(a.at, left)) for a, b in pairwise(points))
        yield sum(cpu * seconds for cpu, seconds in overlaps if seconds > 0) / step


def _runs(view: DetailView, job: DeadlineJob) -> None:
    runs = sorted(job.status.runs, key=lambda run: run.refusal is None)
    rows = []
    for run in runs[:MAX_RUNS]:
        remarks = view.times.within(run.refusal.message) if run.refusal else ""
        rows.append((run.name, None if run.cpu is None else format_cpu(run.cpu), remarks))
    title = "Pods" if len(runs) <= MAX_RUNS else f"Pods, {MAX_RUNS} of {len(runs):,}"
    view.table("Runs" if job.spec.mesos else title, ("NAME", "CPU", ""), rows)


def _nodes(view: DetailView, job: DeadlineJob) -> None:
    uses = sorted(job.status.nodes or (), key=lambda use: (use.until is not None, -use.since))
    short = view.times.short
    rows = (
        (use.name, short(use.since), short(use.until) if use.until else "still there")
        for use in uses[:MAX_NODES]
    )
    title = "Nodes" if len(uses) <= MAX_NODES else f"Nodes, {MAX_NODES} of {len(uses):,}"
    view.table(title, ("NAME", "FROM", "UNTIL"), rows)
