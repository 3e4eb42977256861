"""The output of `kubepace status`: a table or documents, printed once or with `--watch`."""

import asyncio
import json
import re
import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec
import yaml

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.common.errors import TerminalError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.status.plan import Plan
from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.details import details
from kubepace.status.terminal.plan_view import PlanView, plan_document, plan_hint
from kubepace.status.terminal.reader import CachedResource, ClusterReader
from kubepace.status.terminal.screen import (
    STYLES,
    Line,
    Screen,
    age,
    column_widths,
    padded,
    span,
    standard_output,
)

DOCUMENT_FORMATS = ("json", "yaml", "name")
# On a terminal, a longer name pushes only its own row to the right.
MAX_COLUMN_WIDTH = 40
_HEALTH_WORDS = {
    Health.TROUBLE: "in trouble",
    Health.WARNING: "with a warning",
    Health.FINE: "fine",
    Health.DONE: "done",
}
REFRESH_SECONDS = 0.5
# The plan takes about this many lines, besides those of its nodes and held jobs.
PLAN_FRAME_LINES = 20
# An error that comes back within this time, as it does with each retry, is printed only once.
REPEAT_ERROR_SECONDS = 15.0


class Listing:
    """A table of summaries. It keeps its column widths, so that rows added later line up."""

    def __init__(self, screen: Screen, arguments: Arguments) -> None:
        self._screen, self._arguments = screen, arguments
        self._is_wrapped = screen.is_terminal and arguments.output != "wide"
        self._first_column = 0 if arguments.all_namespaces else 1
        self._widths: list[int] = []

    def table(self, summaries: Sequence[Summary], now: float) -> Iterator[Line]:
        """Yield the rows, after a header the first time."""
        rows = [_cells(summary, now)[self._first_column :] for summary in summaries]
        if not self._widths:
            titles = ("NAMESPACE", "NAME", "STATE", "AGE", "DETAILS")
            head = [span(title, "bold") for title in titles[self._first_column :]]
            self._widths = column_widths([head, *rows])
            if self._is_wrapped:
                self._widths = [min(width, MAX_COLUMN_WIDTH) for width in self._widths]
            is_cramped = sum(self._widths) + 2 * len(self._widths) + 7 > self._screen.width
            last = [] if self._is_wrapped and is_cramped else head[-1:]
            yield padded(head, self._widths) + last
        for summary, cells in zip(summaries, rows, strict=True):
            yield from self._row(summary, cells)

    def footer(
        self, summaries: Sequence[Summary], now: float, *, is_current: bool
    ) -> Iterator[Line]:
        """Yield the counts, and the command for the first row, which may have scrolled away."""
        yield []
        yield from _plan_line(summaries, self._screen, now)
        yield health_counts(summaries, is_current=is_current)
        if (first := summaries[0]).trouble:
            place = ["-n", first.namespace] if first.namespace else []
            words = shlex.join([reference(first), *place, *self._arguments.kubectl_flags])
            yield [span("Next: ", "dim"), span(f"{self._arguments.command} {words}")]

    def _row(self, summary: Summary, cells: Line) -> Iterator[Line]:
        head, why = padded(cells, self._widths), summary.trouble
        trouble = f"{why.reason}: {why.message}".rstrip(": ") if why else ""
        style = STYLES[summary.health].removeprefix("bold ")
        if self._is_wrapped:
            yield from self._screen.wrapped(head, cells[-1])
            if trouble:
                yield from self._screen.wrapped([span("  ! ", style)], span(trouble, style))
        else:
            # Each resource takes one line, so that grep finds all of it.
            marker = "  ! " if summary.details else "! "
            yield [*head, cells[-1], span(trouble and marker + trouble, style)]


def _cells(summary: Summary, now: float) -> Line:
    names = [span(summary.namespace or "-"), span(reference(summary))]
    state = span(summary.state, STYLES[summary.health])
    return [*names, state, span(age(now - summary.created_at)), span(summary.details)]


def _plan_line(summaries: Sequence[Summary], screen: Screen, now: float) -> Iterable[Line]:
    hint = plan_hint(summaries, now)
    return screen.wrapped([], span(hint)) if hint else ()


def reference(summary: Summary) -> str:
    return f"{summary.kind.lower()}/{summary.name}"


def health_counts(summaries: Sequence[Summary], *, is_current: bool) -> Line:
    counts = sorted(Counter(summary.health for summary in summaries).items())
    parts = [span(f"{count:,} {_HEALTH_WORDS[health]}", STYLES[health]) for health, count in counts]
    line = [each for part in parts for each in (span(", "), part)][1:]
    return line if is_current else [span("When an operator last ran: ", "yellow"), *line]


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A YAML writer that also quotes the text that kubectl would read as a number or a boolean."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?([0-9_]+\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$|^[-+]?0o?[0-9_]+$"),
    list("-+.0123456789"),
)


def as_document(resources: Sequence[CachedResource], form: str, *, is_single: bool) -> str:
    if form == "name":
        return "".join(as_stream_item(each, form) for each in resources)
    items = [each.body for each in resources]
    as_list = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}
    return _dump(items[0] if is_single else as_list, form)


def as_stream_item(resource: CachedResource, form: str) -> str:
    if form == "name":
        return f"{resource.summary.kind.lower()}.{GROUP}/{resource.summary.name}\n"
    return ("---\n" if form == "yaml" else "") + _dump(resource.body, form)


def _dump(document: Json, form: str) -> str:
    """Write plain ASCII in either format, so that no escape code can reach a terminal."""
    if form == "yaml":
        return yaml.dump(document, Dumper=_Dumper, width=2**20)
    # The standard library is many times slower when it indents.
    return msgspec.json.format(json.dumps(document), indent=4) + "\n"


async def show(arguments: Arguments) -> None:
    async with KubeClient(await Credentials.load(arguments.kubeconfig, arguments.context)) as kube:
        reader, screen = ClusterReader(kube, arguments), standard_output()
        await reader.load()
        if not arguments.watch:
            _print(reader, arguments, screen)
        elif screen.can_redraw and arguments.output not in DOCUMENT_FORMATS:
            # By default, SIGTERM would end the process before it has restored the terminal.
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            with screen.console.screen():
                await _watch(reader, lambda: _redraw(reader, arguments, screen))
        else:
            await _watch(reader, _Appender(reader, arguments, screen).flush)


def _print(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    found, now = reader.resources(), time.time()
    if arguments.selection.name and not found:
        screen.note(*reader.errors())
        raise TerminalError("NotFound", reader.nothing_found())
    if arguments.plan:
        _print_plan(found, arguments, screen)
        screen.note(None if found else reader.nothing_found())
    elif arguments.output in DOCUMENT_FORMATS:
        is_single = arguments.selection.is_exact and not arguments.all_namespaces
        screen.write_data(as_document(found, arguments.output, is_single=is_single))
    elif not found:
        screen.note(reader.nothing_found())
    elif arguments.shows_details:
        screen.write(details(found, reader.machines(), screen, arguments, now))
    else:
        table, summaries = Listing(screen, arguments), [each.summary for each in found]
        screen.write(table.table(summaries, now))
        if screen.is_terminal:
            screen.write(table.footer(summaries, now, is_current=not reader.stale_reason))
        screen.note(reader.namespace_hint)
    screen.note(reader.stale_reason)
    # If a resource was found by its name, the kinds that cannot be read do not matter.
    if not arguments.selection.name or any(cache.error for cache in reader.machine_caches):
        screen.note(*reader.errors())
        reader.require_complete()


def _print_plan(found: Sequence[CachedResource], arguments: Arguments, screen: Screen) -> None:
    plan, form = Plan((each.summary for each in found), time.time()), arguments.output
    if form in DOCUMENT_FORMATS:
        separator = "---\n" if form == "yaml" and arguments.watch else ""
        screen.write_data(separator + _dump(plan_document(plan), form))
    elif found or arguments.watch:
        screen.write([*PlanView(plan, screen, arguments).lines(), *[[]] * arguments.watch])


async def _watch(reader: ClusterReader, refresh: Callable[[], None]) -> None:
    tasks = reader.start_watches()
    try:
        while True:
            refresh()
            ended, _ = await asyncio.wait(tasks, timeout=REFRESH_SECONDS)
            for task in ended:
                task.result()
    finally:
        for task in tasks:
            task.cancel()


def _redraw(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    found, now = reader.resources(), time.time()
    notes = filter(None, [reader.stale_reason, reader.namespace_hint, *reader.errors()])
    top = [line for note in notes for line in screen.wrapped([], span(note, "yellow"))]
    lines: Iterable[Line]
    if not found:
        lines = screen.wrapped([], span(f"{reader.nothing_found()}."))
    elif arguments.plan:
        most = max((screen.console.height - len(top) - PLAN_FRAME_LINES) // 2, 3)
        lines = PlanView(
            Plan((each.summary for each in found), now), screen, arguments, most
        ).lines()
    elif arguments.shows_details:
        lines = details(found, reader.machines(), screen, arguments, now)
    else:
        summaries = [each.summary for each in found]
        top.append(health_counts(summaries, is_current=not reader.stale_reason))
        top += _plan_line(summaries, screen, now)
        lines = Listing(screen, arguments).table(summaries[: screen.console.height], now)
    screen.draw(top, lines)


class _Appender:
    """Prints a row or a document for each change, where the screen cannot be redrawn."""

    def __init__(self, reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
        self._reader, self._arguments, self._screen = reader, arguments, screen
        self._listing = Listing(screen, arguments)
        self._changes = reader.resources()
        self._shown: dict[str, Summary] = {}
        self._planned: object = None
        self._noted_at: dict[str, float] = {}
        for cache in reader.caches:
            cache.on_change = self._changes.append
        if not self._changes or reader.namespace_hint:
            screen.note(f"{reader.nothing_found()}. Watching")

    def flush(self) -> None:
        self._note_errors()
        # A DeadlineJob that has the same name as its Job arrives through two watches.
        changes = {(c.summary.uid, c.version, c.is_gone): c for c in self._changes}.values()
        self._changes.clear()
        screen, now = self._screen, time.time()
        if self._arguments.plan:
            self._flush_plan()
        elif (form := self._arguments.output) in DOCUMENT_FORMATS:
            screen.write_data("".join(as_stream_item(each, form) for each in changes))
        elif self._arguments.shows_details:
            for each in changes:
                if each.is_gone:
                    screen.write([[span(f"{reference(each.summary)} is gone.")], []])
                else:
                    machines = self._reader.machines()
                    screen.write([*details([each], machines, screen, self._arguments, now), []])
        elif rows := [row for each in changes if (row := self._changed_row(each))]:
            screen.write(self._listing.table(rows, now))

    def _flush_plan(self) -> None:
        found = self._reader.resources()
        jobs = (each.summary for each in found if each.summary.nodes or each.summary.hold)
        planned = {job.uid: (job.state, job.nodes, job.finish, job.hold) for job in jobs}
        if planned != self._planned:
            self._planned = planned
            _print_plan(found, self._arguments, self._screen)

    def _note_errors(self) -> None:
        now = time.monotonic()
        errors = (f"{error}. Still trying" for error in self._reader.errors())
        for note in filter(None, [self._reader.stale_reason, *errors]):
            if note not in self._noted_at or now - self._noted_at[note] > REPEAT_ERROR_SECONDS:
                self._screen.note(note)
            self._noted_at[note] = now

    def _changed_row(self, resource: CachedResource) -> Summary | None:
        summary, before = resource.summary, self._shown.pop(resource.summary.uid, None)
        if resource.is_gone:
            return replace(summary, state="Gone", health=Health.DONE, trouble=None, details="")
        self._shown[summary.uid] = summary
        return None if summary == before else summary
