"""MERGED: Keeps the Marathon callbacks that came before their /initTask.

They share one ConfigMap, so their number has an exact bound and the operator needs no right to
any other.

What callbacks leave on a DeadlineJob, and which of two reports of one thing stands.

Replicas write the same objects, each from the version that it read.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from kubepace.api.base import Json
from kubepace.api.names import FINISHED_ANNOTATION, LAST_RUN_ANNOTATION, STARTED_ANNOTATION
from kubepace.api.units import format_time, parse_time
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.supervisor.bodies import AppEnded, AppStarted, RunEnded

Annotations = dict[str, str]
"""Annotations."""


def annotations_of(call: RunEnded | AppStarted | AppEnded) -> Annotations:
    match call:
        case RunEnded():
            run = f"{format_time(call.started_at)}/{format_time(call.finished_at)}"
            return {LAST_RUN_ANNOTATION: run}
        case AppStarted():
            return {STARTED_ANNOTATION: format_time(call.started_at)}
        case AppEnded():
            return {FINISHED_ANNOTATION: format_time(call.finished_at)}


def annotations_to_write(stored: Mapping[str, str], marks: Annotations) -> Annotations:
    """The first start and the first end stand. A run gives way only to one that ended later."""
    return {
        key: value
        for key, value in marks.items()
        if key not in stored or (key == LAST_RUN_ANNOTATION and _end(value) > _end(stored[key]))
    }


def _end(run: str) -> float:
    try:
        return parse_time(run.rpartition("/")[2])
    except ValueError:
        return 0.0  # Anyone may edit an annotation.


ATTEMPTS = 12
LONGEST_PAUSE = 0.5

Result = TypeVar("Result")


def unless_changed(seen: Json) -> Json:
    """Metadata that makes a patch fail with 409 if the object has changed since."""
    return {"resourceVersion": seen["metadata"]["resourceVersion"]}


async def retry_on_conflict(read_and_write: Callable[[], Awaitable[Result]]) -> Result:
    for attempt in range(ATTEMPTS - 1):
        try:
            return await read_and_write()
        except ApiError as error:
            if error.code != 409:
                raise
        await asyncio.sleep(random.uniform(0, min(LONGEST_PAUSE, 0.02 * 2**attempt)))
    return await read_and_write()


CONFIG_MAPS = Resource("v1", "configmaps")
NAME = "kubepace-early-callbacks"
MAX_KEPT = 1000
KEPT_SECONDS = 86400


class Entry(BaseModel):
    received: float
    marks: Annotations


Entries = dict[str, Entry]
"""By uuid."""


def current_entries(data: dict[str, str], now: float) -> Entries:
    entries = {}
    for uuid, text in data.items():
        with suppress(ValidationError):
            entries[uuid] = Entry.model_validate_json(text)
    return {uuid: each for uuid, each in entries.items() if now - each.received < KEPT_SECONDS}


def with_callback(entries: Entries, uuid: str, marks: Annotations, now: float) -> Entries:
    """The oldest give way, since a launcher is at most seconds behind its app."""
    entry = entries.get(uuid) or Entry(received=now, marks={})
    entry = Entry(
        received=entry.received, marks=entry.marks | annotations_to_write(entry.marks, marks)
    )
    others = sorted(entries.keys() - {uuid}, key=lambda other: -entries[other].received)
    return {other: entries[other] for other in others[: MAX_KEPT - 1]} | {uuid: entry}


class EarlyCallbacks:
    def __init__(self, kube: KubeClient, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._path = CONFIG_MAPS.path(namespace, NAME)
        # Only saves conflicts: the resource version is what keeps writers apart.
        self._writing = asyncio.Lock()

    async def read(self) -> dict[str, Annotations]:
        stored = await self._kube.find(self._path) or {}
        entries = current_entries(stored.get("data", {}), time.time())
        return {uuid: entry.marks for uuid, entry in entries.items()}

    async def keep(self, uuid: str, marks: Annotations) -> None:
        await self._change(lambda entries: with_callback(entries, uuid, marks, time.time()))

    async def forget(self, delivered: dict[str, Annotations]) -> None:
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
            await retry_on_conflict(attempt)
