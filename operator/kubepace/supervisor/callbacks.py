"""The Supervisor's callbacks as annotations, and the ConfigMap for those that come early.

A repeated /initMarathonApp or /endMarathonApp changes nothing. A repeated /updateTask replaces the
stored run only if it ended later. It gives a run's timing, but only Chronos's counters count runs.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.units import format_time, parse_time
from kubepace.common.backoff import Backoff
from kubepace.kube.client import CONFIG_MAPS, KubeClient, retry_on_conflict
from kubepace.supervisor.bodies import AppEnded, AppStarted, RunEnded

TRIES = 12
BACKOFF = Backoff(first=0.02, longest=0.5)
EARLY_CALLBACKS_NAME = "kubepace-early-callbacks"
MAX_EARLY_CALLBACKS = 1000
EARLY_CALLBACK_SECONDS = 86400

Annotations = dict[str, str]


def annotations_of(call: RunEnded | AppStarted | AppEnded) -> Annotations:
    match call:
        case RunEnded():
            run = f"{format_time(call.started_at)}/{format_time(call.finished_at)}"
            return {names.LAST_RUN_ANNOTATION: run}
        case AppStarted():
            return {names.STARTED_ANNOTATION: format_time(call.started_at)}
        case AppEnded():
            return {names.FINISHED_ANNOTATION: format_time(call.finished_at)}


def annotations_to_write(existing: Mapping[str, str], annotations: Annotations) -> Annotations:
    """Pick the new ones. The first start and end stay, and a run yields only to a later run."""
    return {
        key: value
        for key, value in annotations.items()
        if key not in existing
        or (key == names.LAST_RUN_ANNOTATION and _end(value) > _end(existing[key]))
    }


def _end(run: str) -> float:
    try:
        return parse_time(run.rpartition("/")[2])
    except ValueError:
        return 0.0  # Anyone may edit an annotation.


def unless_changed(body: Json) -> Json:
    """Return the metadata that makes a patch fail with 409 if the object has changed."""
    return {"resourceVersion": body["metadata"]["resourceVersion"]}


class EarlyCallback(BaseModel):
    """The annotations (`marks`) that wait for one uuid's DeadlineJob, as they are stored."""

    received: float
    marks: Annotations


Entries = dict[str, EarlyCallback]
"""The early callbacks, by uuid."""


def current_entries(data: dict[str, str], now: float) -> Entries:
    entries = {}
    for uuid, text in data.items():
        with suppress(ValidationError):
            entry = EarlyCallback.model_validate_json(text)
            if now - entry.received < EARLY_CALLBACK_SECONDS:
                entries[uuid] = entry
    return entries


def with_callback(entries: Entries, uuid: str, annotations: Annotations, now: float) -> Entries:
    """Add a callback. The oldest are dropped, since a launcher is at most seconds late."""
    entry = entries.get(uuid) or EarlyCallback(received=now, marks={})
    merged = entry.marks | annotations_to_write(entry.marks, annotations)
    entry = EarlyCallback(received=entry.received, marks=merged)
    others = sorted(entries.keys() - {uuid}, key=lambda other: -entries[other].received)
    return {other: entries[other] for other in others[: MAX_EARLY_CALLBACKS - 1]} | {uuid: entry}


class EarlyCallbacks:
    """The one ConfigMap of early callbacks, which bounds their number and the RBAC needed."""

    def __init__(self, kube: KubeClient, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._path = CONFIG_MAPS.path(namespace, EARLY_CALLBACKS_NAME)
        # The lock only saves retries. It is the resource version that keeps writers apart.
        self._writing = asyncio.Lock()

    async def read(self) -> dict[str, Annotations]:
        existing = await self._kube.find(self._path) or {}
        entries = current_entries(existing.get("data", {}), time.time())
        return {uuid: entry.marks for uuid, entry in entries.items()}

    async def keep(self, uuid: str, annotations: Annotations) -> None:
        await self._change(lambda entries: with_callback(entries, uuid, annotations, time.time()))

    async def forget(self, sent: dict[str, Annotations]) -> None:
        """Drop the expired and the delivered, but not one that has grown since its delivery."""
        await self._change(lambda old: {k: e for k, e in old.items() if e.marks != sent.get(k)})

    async def _change(self, change: Callable[[Entries], Entries]) -> None:
        async def attempt() -> None:
            existing = await self._kube.find(self._path)
            old = (existing or {}).get("data", {})
            entries = change(current_entries(old, time.time()))
            new = {uuid: entry.model_dump_json() for uuid, entry in entries.items()}
            if new == old:
                return
            if existing is None:
                body = {"metadata": {"name": EARLY_CALLBACKS_NAME}, "data": new}
                await self._kube.create(CONFIG_MAPS.path(self._namespace), body)
                return
            changed = {key: new.get(key) for key in old | new if new.get(key) != old.get(key)}
            patch = {"metadata": unless_changed(existing), "data": changed}
            await self._kube.patch(self._path, patch)

        async with self._writing:
            await retry_on_conflict(attempt, TRIES, BACKOFF)
