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
from kubepace.status.terminal import documents
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.details import details
from kubepace.status.terminal.listing import Listing, reference, tally
from kubepace.status.terminal.reader import ClusterReader, ListedObject
from kubepace.status.terminal.screen import Line, Screen, span, standard_output

PERIOD = 0.5
# A fault that comes and goes with each retry is told of once.
QUIET_SECONDS = 15.0


async def watch(reading: ClusterReader, request: Arguments, screen: Screen) -> None:
    if screen.can_redraw and request.output not in documents.FORMATS:
        # By default the process would die before it has given the terminal back.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        with screen.taken_over():
            await _follow(reading, lambda: _redraw(reading, request, screen))
    else:
        await _follow(reading, _Appender(reading, request, screen).flush)


async def _follow(reading: ClusterReader, refresh: Callable[[], None]) -> None:
    tasks = [asyncio.create_task(feed.follow()) for feed in reading.every_feed()]
    tasks.append(asyncio.create_task(reading.pulse.follow()))
    try:
        while True:
            refresh()
            ended, _ = await asyncio.wait(tasks, timeout=PERIOD)
            for task in ended:
                task.result()
    finally:
        for task in tasks:
            task.cancel()


def _redraw(reading: ClusterReader, request: Arguments, screen: Screen) -> None:
    found, now = reading.found(), time.time()
    notes = filter(None, [reading.doubt, reading.hint, *reading.notes()])
    top = [line for note in notes for line in screen.wrapped([], span(note, "yellow"))]
    lines: Iterable[Line]
    if not found:
        lines = screen.wrapped([], span(f"{reading.nothing_found()}."))
    elif request.is_detailed:
        lines = details(found, reading.found_machines(), screen, request, now)
    else:
        entries = [seen.entry for seen in found]
        top.append(tally(entries, is_current=not reading.doubt))
        lines = Listing(screen, request).table(entries[: screen.height], now)
    screen.draw(top, lines)


class _Appender:
    def __init__(self, reading: ClusterReader, request: Arguments, screen: Screen) -> None:
        self._reading, self._request, self._screen = reading, request, screen
        self._listing = Listing(screen, request)
        self._changes = reading.found()
        self._shown: dict[str, Summary] = {}
        self._noted_at: dict[str, float] = {}
        for feed in reading.feeds:
            feed.on_change = self._changes.append
        if not self._changes or reading.hint:
            screen.note(f"{reading.nothing_found()}. Watching.")

    def flush(self) -> None:
        self._note_faults()
        # A DeadlineJob that has the name of its Job comes by two feeds.
        changes = {(seen.entry.uid, seen.version, seen.is_gone): seen for seen in self._changes}
        self._changes.clear()
        if (form := self._request.output) in documents.FORMATS:
            texts = (documents.streamed(seen, form) for seen in changes.values())
            self._screen.write_data("".join(texts))
        elif self._request.is_detailed:
            for seen in changes.values():
                self._append_details(seen)
        else:
            self._append_rows([entry for seen in changes.values() if (entry := self._news(seen))])

    def _note_faults(self) -> None:
        now = time.monotonic()
        faults = (f"{note}. Still trying" for note in self._reading.notes())
        for note in filter(None, [self._reading.doubt, *faults]):
            if note not in self._noted_at or now - self._noted_at[note] > QUIET_SECONDS:
                self._screen.note(f"{note}.")
            self._noted_at[note] = now

    def _append_details(self, seen: ListedObject) -> None:
        if seen.is_gone:
            self._screen.write([[span(f"{reference(seen.entry)} is gone.")], []])
        else:
            machines = self._reading.found_machines()
            lines = details([seen], machines, self._screen, self._request, time.time())
            self._screen.write([*lines, []])

    def _append_rows(self, entries: list[Summary]) -> None:
        now = time.time()
        if self._listing.has_begun:
            self._screen.write(line for each in entries for line in self._listing.row(each, now))
        elif entries:
            self._screen.write(self._listing.table(entries, now))

    def _news(self, seen: ListedObject) -> Summary | None:
        """None if its row would only be repeated."""
        entry, before = seen.entry, self._shown.pop(seen.entry.uid, None)
        if seen.is_gone:
            return replace(entry, state="Gone", standing=Health.DONE, trouble=None, summary="")
        self._shown[entry.uid] = entry
        return None if entry == before else entry


async def show(request: Arguments) -> None:
    kube = KubeClient(await Credentials.load(request.kubeconfig, request.context))
    try:
        reading = ClusterReader(kube, request)
        await reading.load()
        if request.watch:
            await watch(reading, request, standard_output())
        else:
            _print(reading, request, standard_output())
    finally:
        await kube.close()


def _print(reading: ClusterReader, request: Arguments, screen: Screen) -> None:
    found, now = reading.found(), time.time()
    if request.wanted.name and not found:
        _print_notes(reading, screen)
        raise TerminalError("NotFound", reading.nothing_found())
    if request.output in documents.FORMATS:
        is_single = request.wanted.is_exact and not request.all_namespaces
        screen.write_data(documents.whole(found, request.output, is_single=is_single))
    elif not found:
        screen.note(f"{reading.nothing_found()}.")
    elif request.is_detailed:
        screen.write(details(found, reading.found_machines(), screen, request, now))
    else:
        listing, entries = Listing(screen, request), [seen.entry for seen in found]
        screen.write(listing.table(entries, now))
        if screen.is_terminal:
            screen.write(listing.footer(entries, is_current=not reading.doubt))
        if reading.hint:
            screen.note(f"{reading.hint}.")
    if reading.doubt:
        screen.note(f"{reading.doubt}.")
    # Beside a resource that was found by its name, the kinds that are out of reach do not matter.
    if not request.wanted.name or (reading.machines and reading.machines.error):
        _print_notes(reading, screen)
        reading.require_whole()


def _print_notes(reading: ClusterReader, screen: Screen) -> None:
    for note in reading.notes():
        screen.note(f"{note}.")
