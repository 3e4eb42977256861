"""MERGED: Reads what was asked for, and prints it once or for as long as it is watched.

`--watch`: redraws a terminal, and appends to anything else.
"""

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
from kubepace.status.terminal import listing as documents
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.details import details
from kubepace.status.terminal.listing import Listing, reference, tally
from kubepace.status.terminal.reader import CachedResource, ClusterReader
from kubepace.status.terminal.screen import Line, Screen, span, standard_output

PERIOD = 0.5
# A fault that comes and goes with each retry is told of once.
QUIET_SECONDS = 15.0


async def watch(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    if screen.can_redraw and arguments.output not in documents.DOCUMENT_FORMATS:
        # By default the process would die before it has given the terminal back.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        with screen.taken_over():
            await _follow(reader, lambda: _redraw(reader, arguments, screen))
    else:
        await _follow(reader, _Appender(reader, arguments, screen).flush)


async def _follow(reader: ClusterReader, refresh: Callable[[], None]) -> None:
    tasks = [asyncio.create_task(cache.follow()) for cache in reader.every_feed()]
    tasks.append(asyncio.create_task(reader.pulse.follow()))
    try:
        while True:
            refresh()
            ended, _ = await asyncio.wait(tasks, timeout=PERIOD)
            for task in ended:
                task.result()
    finally:
        for task in tasks:
            task.cancel()


def _redraw(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    found, now = reader.found(), time.time()
    notes = filter(None, [reader.doubt, reader.hint, *reader.notes()])
    top = [line for note in notes for line in screen.wrapped([], span(note, "yellow"))]
    lines: Iterable[Line]
    if not found:
        lines = screen.wrapped([], span(f"{reader.nothing_found()}."))
    elif arguments.is_detailed:
        lines = details(found, reader.found_machines(), screen, arguments, now)
    else:
        summaries = [cached.entry for cached in found]
        top.append(tally(summaries, is_current=not reader.doubt))
        lines = Listing(screen, arguments).table(summaries[: screen.height], now)
    screen.draw(top, lines)


class _Appender:
    def __init__(self, reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
        self._reading, self._request, self._screen = reader, arguments, screen
        self._listing = Listing(screen, arguments)
        self._changes = reader.found()
        self._shown: dict[str, Summary] = {}
        self._noted_at: dict[str, float] = {}
        for cache in reader.caches:
            cache.on_change = self._changes.append
        if not self._changes or reader.hint:
            screen.note(f"{reader.nothing_found()}. Watching.")

    def flush(self) -> None:
        self._note_faults()
        # A DeadlineJob that has the name of its Job comes by two feeds.
        changes = {
            (cached.entry.uid, cached.version, cached.is_gone): cached for cached in self._changes
        }
        self._changes.clear()
        if (form := self._request.output) in documents.DOCUMENT_FORMATS:
            texts = (documents.as_stream_item(cached, form) for cached in changes.values())
            self._screen.write_data("".join(texts))
        elif self._request.is_detailed:
            for cached in changes.values():
                self._append_details(cached)
        else:
            self._append_rows(
                [entry for cached in changes.values() if (entry := self._news(cached))]
            )

    def _note_faults(self) -> None:
        now = time.monotonic()
        faults = (f"{note}. Still trying" for note in self._reading.notes())
        for note in filter(None, [self._reading.doubt, *faults]):
            if note not in self._noted_at or now - self._noted_at[note] > QUIET_SECONDS:
                self._screen.note(f"{note}.")
            self._noted_at[note] = now

    def _append_details(self, cached: CachedResource) -> None:
        if cached.is_gone:
            self._screen.write([[span(f"{reference(cached.entry)} is gone.")], []])
        else:
            machines = self._reading.found_machines()
            lines = details([cached], machines, self._screen, self._request, time.time())
            self._screen.write([*lines, []])

    def _append_rows(self, summaries: list[Summary]) -> None:
        now = time.time()
        if self._listing.has_begun:
            self._screen.write(line for each in summaries for line in self._listing.row(each, now))
        elif summaries:
            self._screen.write(self._listing.table(summaries, now))

    def _news(self, cached: CachedResource) -> Summary | None:
        """None if its row would only be repeated."""
        entry, before = cached.entry, self._shown.pop(cached.entry.uid, None)
        if cached.is_gone:
            return replace(entry, state="Gone", health=Health.DONE, trouble=None, summary="")
        self._shown[entry.uid] = entry
        return None if entry == before else entry


async def show(arguments: Arguments) -> None:
    kube = KubeClient(await Credentials.load(arguments.kubeconfig, arguments.context))
    try:
        reader = ClusterReader(kube, arguments)
        await reader.load()
        if arguments.watch:
            await watch(reader, arguments, standard_output())
        else:
            _print(reader, arguments, standard_output())
    finally:
        await kube.close()


def _print(reader: ClusterReader, arguments: Arguments, screen: Screen) -> None:
    found, now = reader.found(), time.time()
    if arguments.wanted.name and not found:
        _print_notes(reader, screen)
        raise TerminalError("NotFound", reader.nothing_found())
    if arguments.output in documents.DOCUMENT_FORMATS:
        is_single = arguments.wanted.is_exact and not arguments.all_namespaces
        screen.write_data(documents.as_document(found, arguments.output, is_single=is_single))
    elif not found:
        screen.note(f"{reader.nothing_found()}.")
    elif arguments.is_detailed:
        screen.write(details(found, reader.found_machines(), screen, arguments, now))
    else:
        listing, summaries = Listing(screen, arguments), [cached.entry for cached in found]
        screen.write(listing.table(summaries, now))
        if screen.is_terminal:
            screen.write(listing.footer(summaries, is_current=not reader.doubt))
        if reader.hint:
            screen.note(f"{reader.hint}.")
    if reader.doubt:
        screen.note(f"{reader.doubt}.")
    # Beside a resource that was found by its name, the kinds that are out of reach do not matter.
    if not arguments.wanted.name or (reader.machines and reader.machines.error):
        _print_notes(reader, screen)
        reader.require_whole()


def _print_notes(reader: ClusterReader, screen: Screen) -> None:
    for note in reader.notes():
        screen.note(f"{note}.")
