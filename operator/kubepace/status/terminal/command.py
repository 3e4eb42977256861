"""The output of `kubepace status`: a table or documents, printed once or with `--watch`."""

import asyncio
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from kubepace.common.errors import TerminalError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.status.plan import Plan
from kubepace.status.runs import WORKFLOW
from kubepace.status.summary import Health, Summary
from kubepace.status.terminal.arguments import Arguments, Workload, reference
from kubepace.status.terminal.details import details
from kubepace.status.terminal.documents import DOCUMENT_FORMATS, as_document, as_stream_item, dump
from kubepace.status.terminal.listing import Listing, health_counts, plan_line
from kubepace.status.terminal.plan_view import PlanView, plan_document
from kubepace.status.terminal.reader import CachedResource, ClusterReader
from kubepace.status.terminal.screen import (
    Line,
    Screen,
    span,
    standard_output,
)
from kubepace.status.terminal.workloads import WorkloadViews

REFRESH_SECONDS = 0.5
# The plan takes about this many lines, besides those of its nodes and held jobs.
PLAN_FRAME_LINES = 20
# An error that comes back within this time, as it does with each retry, is printed only once.
REPEAT_ERROR_SECONDS = 15.0


async def show(arguments: Arguments) -> None:
    async with KubeClient(await Credentials.load(arguments.kubeconfig, arguments.context)) as kube:
        reader, screen = ClusterReader(kube, arguments), standard_output()
        await reader.load()
        if (workload := arguments.selection.workload) and not arguments.watch:
            _print_workload(workload, reader, arguments, screen)
        elif not arguments.watch:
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
        table, rows = Listing(screen, arguments), reader.rows()
        screen.write(table.table(rows, now))
        if screen.is_terminal:
            summaries = [each.summary for each in found]
            screen.write(table.footer(rows, summaries, now, is_current=not reader.stale_reason))
        screen.note(reader.namespace_hint)
    screen.note(reader.stale_reason)
    # If a resource was found by its name, the kinds that cannot be read do not matter.
    if not arguments.selection.name or any(cache.error for cache in reader.machine_caches):
        screen.note(*reader.errors())
        reader.require_complete()


def _print_workload(
    workload: Workload, reader: ClusterReader, arguments: Arguments, screen: Screen
) -> None:
    views = WorkloadViews(workload, reader, screen, arguments, time.time())
    if views.is_empty:
        screen.note(*reader.errors())
        raise TerminalError("NotFound", views.nothing_found)
    _write_workload(views, reader, arguments, screen)
    screen.note(reader.stale_reason, *reader.errors())
    reader.require_complete()


def _write_workload(
    views: WorkloadViews, reader: ClusterReader, arguments: Arguments, screen: Screen
) -> None:
    if (form := arguments.output) == "name":
        screen.write_data(as_document(reader.resources(), form, is_single=False))
    elif form in DOCUMENT_FORMATS:
        screen.write_data(dump(views.document(), form, is_streamed=arguments.watch))
    else:
        screen.write([*views.lines(), *[[]] * arguments.watch])


def _print_plan(found: Sequence[CachedResource], arguments: Arguments, screen: Screen) -> None:
    plan, form = Plan((each.summary for each in found), time.time()), arguments.output
    if form in DOCUMENT_FORMATS:
        screen.write_data(dump(plan_document(plan), form, is_streamed=arguments.watch))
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
    if workload := arguments.selection.workload:
        views = WorkloadViews(workload, reader, screen, arguments, now)
        nothing = screen.wrapped([], span(f"{views.nothing_found}."))
        lines = nothing if views.is_empty else views.lines()
    elif not found:
        lines = screen.wrapped([], span(f"{reader.nothing_found()}."))
    elif arguments.plan:
        most = max((screen.console.height - len(top) - PLAN_FRAME_LINES) // 2, 3)
        plan = Plan((each.summary for each in found), now)
        lines = PlanView(plan, screen, arguments, most).lines()
    elif arguments.shows_details:
        lines = details(found, reader.machines(), screen, arguments, now)
    else:
        rows = reader.rows()
        top.append(health_counts(rows, is_current=not reader.stale_reason))
        top += plan_line([each.summary for each in found], screen, now)
        lines = Listing(screen, arguments).table(rows[: screen.console.height], now)
    screen.draw(top, lines)


class _Appender:
    """Prints a row or a document for each change, where the screen cannot be redrawn."""

    def __init__(self, reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
        self._reader, self._arguments, self._screen = reader, arguments, screen
        self._listing = Listing(screen, arguments)
        self._changes = reader.resources()
        self._shown: dict[str, Summary] = {}
        self._printed: object = None
        self._noted_at: dict[str, float] = {}
        for cache in reader.caches:
            cache.on_change = self._changes.append
        if not (self._changes or reader.cron_jobs.namespaces) or reader.namespace_hint:
            screen.note(f"{reader.nothing_found()}. Watching")

    def flush(self) -> None:
        self._note_errors()
        # A DeadlineJob that has the same name as its Job arrives through two watches.
        changes = {(c.summary.uid, c.version, c.is_gone): c for c in self._changes}.values()
        self._changes.clear()
        screen, now = self._screen, time.time()
        if self._arguments.plan:
            self._flush_plan()
        elif workload := self._arguments.selection.workload:
            self._flush_workload(workload)
        elif (form := self._arguments.output) in DOCUMENT_FORMATS:
            screen.write_data("".join(as_stream_item(each, form) for each in changes))
        elif self._arguments.shows_details:
            for each in changes:
                if each.is_gone:
                    screen.write([[span(f"{reference(each.summary)} is gone.")], []])
                else:
                    machines = self._reader.machines()
                    screen.write([*details([each], machines, screen, self._arguments, now), []])
        elif changes and (rows := self._changed_rows(changes)):
            screen.write(self._listing.table(rows, now))

    def _flush_plan(self) -> None:
        found = self._reader.resources()
        jobs = (each.summary for each in found if each.summary.nodes or each.summary.hold)
        planned = {job.uid: (job.state, job.nodes, job.finish, job.hold) for job in jobs}
        if planned != self._printed:
            self._printed = planned
            _print_plan(found, self._arguments, self._screen)

    def _flush_workload(self, workload: Workload) -> None:
        reader, arguments = self._reader, self._arguments
        views = WorkloadViews(workload, reader, self._screen, arguments, time.time())
        seen = reader.rows(), reader.cron_jobs.bodies
        if seen != self._printed and not views.is_empty:
            _write_workload(views, reader, arguments, self._screen)
        self._printed = seen

    def _note_errors(self) -> None:
        now = time.monotonic()
        errors = (f"{error}. Still trying" for error in self._reader.errors())
        for note in filter(None, [self._reader.stale_reason, *errors]):
            if note not in self._noted_at or now - self._noted_at[note] > REPEAT_ERROR_SECONDS:
                self._screen.note(note)
            self._noted_at[note] = now

    def _changed_rows(self, changes: Iterable[CachedResource]) -> list[Summary]:
        before, self._shown = self._shown, {row.uid: row for row in self._reader.rows()}
        deleted = {each.summary.uid for each in changes if each.is_gone}
        # A job that has lost its row to its run is not gone.
        gone = [
            replace(row, state="Gone", health=Health.DONE, trouble=None, details="")
            for uid, row in before.items()
            if uid not in self._shown and (uid in deleted or row.kind == WORKFLOW)
        ]
        return gone + [row for uid, row in self._shown.items() if row != before.get(uid)]
