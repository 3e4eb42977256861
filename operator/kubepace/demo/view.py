"""What the demo prints, in 80 columns: its introduction, the nodes over time, and the results."""

from collections.abc import Callable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from kubepace.api.units import format_cpu
from kubepace.common.text import plural
from kubepace.demo.batch import BATCH, NODE_CPU, POOL_NODES
from kubepace.demo.comparison import GIVE_UP_SECONDS, short_name
from kubepace.demo.measure import JobRecord, Run
from kubepace.demo.operator_process import NODE_START_SECONDS
from kubepace.demo.verdict import CLAIM, saving

INTRODUCTION = (
    f"The same {len(BATCH)} Jobs run twice, side by side, with the default scheduler. Each run has"
    f" {POOL_NODES} nodes of its own, and a cgroup quota caps each node at {format_cpu(NODE_CPU)}"
    " of CPU. A job computes checksums for a fixed CPU time, with pauses as for I/O.\n\n"
    "One run's Jobs have kubepace's label and scheduling gate. Their annotations give the deadline"
    " and the CPU time to the nearest second, and let"
    f" {sum(job.start == 'Planned' for job in BATCH)} of them wait (start: Planned). The operator"
    " has no history of them, and its default settings but for"
    f" planner.nodeStart={NODE_START_SECONDS}s."
)
_HEIGHTS = "▁▂▃▄▅▆▇█"
_SECONDS_PER_CELL = 4
_CELLS = GIVE_UP_SECONDS // _SECONDS_PER_CELL


def node_chart(runs: Sequence[Run], began: float) -> RenderableType:
    """Draw the CPU that was requested on each node over time, and what each has now."""
    lines = [
        Text(f"CPU requested on each node, {_SECONDS_PER_CELL} s to a column; · is empty", "dim")
    ]
    for run in runs:
        lines.append(Text.assemble((run.title, "bold"), f": {run.node_minutes:.2f} node-minutes"))
        for node in run.nodes:
            line = Text(f"  {short_name(node):8}")
            line.append(_timeline(run, node, began), "green" if run.is_paced else "yellow")
            if jobs := run.jobs_on(node):
                requested = format_cpu(sum(each.request for each in jobs))
                line.append(f" {plural(len(jobs), 'job')}, {requested}")
            lines.append(line)
    return Group(*lines)


def live_view(runs: Sequence[Run], began: float, events: Sequence[str]) -> RenderableType:
    held = ", ".join(r.job.name for run in runs for r in run.records.values() if r.is_held)
    clock = Text(f"{runs[0].now - began:.0f} s", "bold")
    waiting = Text(f"  Held: {held}" if held else "", "cyan")
    return Group(clock, node_chart(runs, began), waiting, "", *map(Text, events[-5:]))


def log_line(runs: Sequence[Run], began: float) -> str:
    """Give the number of jobs on each node, for output that cannot be redrawn."""
    pools = (
        f"{run.title.lower()} [{' '.join(str(len(run.jobs_on(n)) or '·') for n in run.nodes)}]"
        for run in runs
    )
    held = sum(record.is_held for run in runs for record in run.records.values())
    return f"{runs[0].now - began:3.0f} s  Jobs on each node: {', '.join(pools)}, {held} held"


def job_table(submitted: Run, paced: Run) -> Table:
    steered = sum(r.node is not None and r.steered_to == r.node for r in paced.records.values())
    caption = (
        "Times count from the job's submission."
        f" {steered} of the {len(paced.records)} pods went to the node that kubepace chose."
    )
    headings = ("Uses", "Requests", "Due", "Done as\nsubmitted", "Held", "Done with\nkubepace")
    table = _table("Job", headings, caption)
    for name, record in paced.records.items():
        job, waited = record.job, (record.bound_at or paced.now) - record.created_at
        table.add_row(
            name,
            format_cpu(job.use),
            format_cpu(job.request),
            f"{job.deadline} s",
            _ending(submitted.records[name]),
            f"{waited:.0f} s" if record.held_until else "",
            _ending(record),
        )
    return table


def results(submitted: Run, paced: Run) -> RenderableType:
    rows: dict[str, Callable[[Run], str]] = {
        "Jobs on time": lambda run: (
            f"{sum(each.is_on_time for each in run.records.values())} of {len(run.records)}"
        ),
        "Node-minutes": lambda run: f"{run.node_minutes:.2f}",
        "Peak nodes": lambda run: str(run.peak_nodes),
        "Mean turnaround": lambda run: f"{run.mean_turnaround:.0f} s",
    }
    table = _table("", (submitted.title, paced.title))
    for label, figure in rows.items():
        table.add_row(label, figure(submitted), figure(paced))
    definition = (
        "A node counts while it has a pod: from the binding to the container's end, by the times"
        " in the pod's status. So it is as if an autoscaler removed each empty node at once."
        " Packed perfectly at every moment, the requests as submitted would take"
        f" {submitted.packed_node_minutes:.2f} node-minutes."
    )
    return Group(table, Text(definition, "dim"))


def conclusion(
    submitted: Run, paced: Run, failures: Sequence[str], busy_signs: Sequence[str]
) -> RenderableType:
    if busy_signs:
        return Group(
            Text("This machine was too busy, so this run says nothing of kubepace.", "bold yellow"),
            *(Text(f"  {sign}") for sign in busy_signs),
            Text("The demo needs two idle cores. Stop other work, and run it again."),
        )
    lines = []
    if failures:
        lines.append(Text(f"This run does not show {CLAIM}.", "bold red"))
        lines += (Text(f"  {failure}") for failure in failures)
    else:
        saved = f"{saving(submitted, paced):.0%} fewer node-minutes"
        lines.append(Text(f"kubepace had every job on time, on {saved}.", "bold green"))
    return Group(*lines)


def _table(first: str, figures: Sequence[str], caption: str | None = None) -> Table:
    table = Table(
        first, box=box.SIMPLE_HEAD, pad_edge=False, caption=caption, caption_justify="left"
    )
    for heading in figures:
        table.add_column(heading, justify="right")
    return table


def _ending(record: JobRecord) -> Text:
    if record.has_failed or record.ended_at is None:
        return Text("failed" if record.has_failed else "not done", "red")
    took = f"{record.ended_at - record.created_at:.0f} s"
    return Text(took) if record.is_on_time else Text(f"late, {took}", "red")


def _timeline(run: Run, node: str, began: float) -> str:
    cells: dict[int, float] = {}
    for at, requested in run.history:
        cell = min(int((at - began) / _SECONDS_PER_CELL), _CELLS - 1)
        cells[cell] = max(cells.get(cell, 0.0), requested[node])
    line = ""
    for cell in range(max(cells, default=-1) + 1):
        if (cpu := cells.get(cell)) is None:
            line += " "  # The pods were not read in these seconds.
        else:
            line += _HEIGHTS[round(min(cpu / NODE_CPU, 1) * (len(_HEIGHTS) - 1))] if cpu else "·"
    return line
