"""Runs `kubepace status`: prints once, or with `--watch` redraws a terminal or adds to a pipe."""

import asyncio
import signal
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from kubepace.common.errors import TerminalError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.status.summary import Health, Summary
from kubepace.status.terminal import listing
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.details import details
from kubepace.status.terminal.listing import DOCUMENT_FORMATS, Listing
from kubepace.status.terminal.reader import CachedResource, ClusterReader
from kubepace.status.terminal.screen import Line, Screen, span, standard_output

REFRESH_SECONDS = 0.5
# An error that comes back within this time, as it does with each retry, is printed only once.
REPEAT_ERROR_SECONDS = 15.0


async def show(arguments: Arguments) -> None:
    kube = KubeClient(await Credentials.load(arguments.kubeconfig, arguments.context))
    try:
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
    finally:
        await kube.close()


def _print(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    found, now = reader.resources(), time.time()
    if arguments.selection.name and not found:
        screen.note(*reader.errors())
        raise TerminalError("NotFound", reader.nothing_found())
    if arguments.output in DOCUMENT_FORMATS:
        is_single = arguments.selection.is_exact and not arguments.all_namespaces
        screen.write_data(listing.as_document(found, arguments.output, is_single=is_single))
    elif not found:
        screen.note(reader.nothing_found())
    elif arguments.shows_details:
        screen.write(details(found, reader.machines(), screen, arguments, now))
    else:
        table, summaries = Listing(screen, arguments), [each.summary for each in found]
        screen.write(table.table(summaries, now))
        if screen.is_terminal:
            screen.write(table.footer(summaries, is_current=not reader.stale_reason))
        screen.note(reader.namespace_hint)
    screen.note(reader.stale_reason)
    # If a resource was found by its name, the kinds that cannot be read do not matter.
    if not arguments.selection.name or any(cache.error for cache in reader.machine_caches):
        screen.note(*reader.errors())
        reader.require_complete()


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
    elif arguments.shows_details:
        lines = details(found, reader.machines(), screen, arguments, now)
    else:
        summaries = [each.summary for each in found]
        top.append(listing.health_counts(summaries, is_current=not reader.stale_reason))
        lines = Listing(screen, arguments).table(summaries[: screen.console.height], now)
    screen.draw(top, lines)


class _Appender:
    """Prints a row or a document for each change, where the screen cannot be redrawn."""

    def __init__(self, reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
        self._reader, self._arguments, self._screen = reader, arguments, screen
        self._listing = Listing(screen, arguments)
        self._changes = reader.resources()
        self._shown: dict[str, Summary] = {}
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
        if (form := self._arguments.output) in DOCUMENT_FORMATS:
            screen.write_data("".join(listing.as_stream_item(each, form) for each in changes))
        elif self._arguments.shows_details:
            for each in changes:
                if each.is_gone:
                    screen.write([[span(f"{listing.reference(each.summary)} is gone.")], []])
                else:
                    machines = self._reader.machines()
                    screen.write([*details([each], machines, screen, self._arguments, now), []])
        elif rows := [row for each in changes if (row := self._changed_row(each))]:
            screen.write(self._listing.table(rows, now))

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
