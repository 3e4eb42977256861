"""Keeps the Marathon callbacks that came before their /initTask.

They share one ConfigMap, so their number has an exact bound and the operator needs no right to
any other.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from kubepace.adapters.kube.client import Kube, Resource
from kubepace.web.supervisor.conflicts import despite_conflicts, unless_changed
from kubepace.web.supervisor.marks import Marks, news

CONFIG_MAPS = Resource("v1", "configmaps")
NAME = "kubepace-early-callbacks"
MAX_KEPT = 1000
KEPT_SECONDS = 86400


class Entry(BaseModel):
    received: float
    marks: Marks


Entries = dict[str, Entry]
"""By uuid."""


def current_entries(data: dict[str, str], now: float) -> Entries:
    entries = {}
    for uuid, text in data.items():
        with suppress(ValidationError):
            entries[uuid] = Entry.model_validate_json(text)
    return {uuid: each for uuid, each in entries.items() if now - each.received < KEPT_SECONDS}


def with_marks(entries: Entries, uuid: str, marks: Marks, now: float) -> Entries:
    """The oldest give way, since a launcher is at most seconds behind its app."""
    entry = entries.get(uuid) or Entry(received=now, marks={})
    entry = Entry(received=entry.received, marks=entry.marks | news(entry.marks, marks))
    others = sorted(entries.keys() - {uuid}, key=lambda other: -entries[other].received)
    return {other: entries[other] for other in others[: MAX_KEPT - 1]} | {uuid: entry}


class EarlyCallbacks:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._path = CONFIG_MAPS.path(namespace, NAME)
        # Only saves conflicts: the resource version is what keeps writers apart.
        self._writing = asyncio.Lock()

    async def read(self) -> dict[str, Marks]:
        stored = await self._kube.find(self._path) or {}
        entries = current_entries(stored.get("data", {}), time.time())
        return {uuid: entry.marks for uuid, entry in entries.items()}

    async def keep(self, uuid: str, marks: Marks) -> None:
        await self._change(lambda entries: with_marks(entries, uuid, marks, time.time()))

    async def forget(self, delivered: dict[str, Marks]) -> None:
        """Drops what has expired too. An entry that has grown since it was delivered stays."""
        await self._change(
            lambda entries: {
                k: each for k, each in entries.items() if each.marks != delivered.get(k)
            }
        )

    async def _change(self, change: Callable[[Entries], Entries]) -> None:
        async def attempt() -> None:
            stored = await self._kube.find(self._path)
            old = (stored or {}).get("data", {})
            entries = change(current_entries(old, time.time()))
            new = {uuid: entry.model_dump_json() for uuid, entry in entries.items()}
            if new == old:
                return
            if stored is None:
                body = {"metadata": {"name": NAME}, "data": new}
                await self._kube.create(CONFIG_MAPS.path(self._namespace), body)
                return
            changed = {key: new.get(key) for key in old | new if new.get(key) != old.get(key)}
            await self._kube.patch(
                self._path, {"metadata": unless_changed(stored), "data": changed}
            )

        async with self._writing:
            await despite_conflicts(attempt)
