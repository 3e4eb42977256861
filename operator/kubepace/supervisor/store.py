"""MERGED: Stores the Supervisor's calls in the cluster. It remembers nothing, so any replica will do.

MERGED: Keeps the Marathon callbacks that came before their /initTask.

They share one ConfigMap, so their number has an exact bound and the operator needs no right to
any other.

What callbacks leave on a DeadlineJob, and which of two reports of one thing stands.

Replicas write the same objects, each from the version that it read.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import (
    FINISHED_ANNOTATION,
    LAST_RUN_ANNOTATION,
    STARTED_ANNOTATION,
    SUPERVISOR_UUID_LABEL,
)
from kubepace.api.resource import Metadata, Reason
from kubepace.api.units import format_time, parse_time
from kubepace.common.access_control import HttpError
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.supervisor.bodies import AppEnded, AppStarted, Framework, RunEnded, Task
from kubepace.supervisor.deadline_jobs import (
    JOB_LABEL,
    RouteConfig,
    deadline_job,
    handover_patch,
    job_key,
    replaced_by,
    resource_name,
)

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
EARLY_CALLBACKS_NAME = "kubepace-early-callbacks"
MAX_KEPT = 1000
KEPT_SECONDS = 86400


class EarlyCallback(BaseModel):
    received: float
    marks: Annotations


Entries = dict[str, EarlyCallback]
"""By uuid."""


def current_entries(data: dict[str, str], now: float) -> Entries:
    entries = {}
    for uuid, text in data.items():
        with suppress(ValidationError):
            entries[uuid] = EarlyCallback.model_validate_json(text)
    return {uuid: each for uuid, each in entries.items() if now - each.received < KEPT_SECONDS}


def with_callback(entries: Entries, uuid: str, marks: Annotations, now: float) -> Entries:
    """The oldest give way, since a launcher is at most seconds behind its app."""
    entry = entries.get(uuid) or EarlyCallback(received=now, marks={})
    entry = EarlyCallback(
        received=entry.received, marks=entry.marks | annotations_to_write(entry.marks, marks)
    )
    others = sorted(entries.keys() - {uuid}, key=lambda other: -entries[other].received)
    return {other: entries[other] for other in others[: MAX_KEPT - 1]} | {uuid: entry}


class EarlyCallbacks:
    def __init__(self, kube: KubeClient, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._path = CONFIG_MAPS.path(namespace, EARLY_CALLBACKS_NAME)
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
                body = {"metadata": {"name": EARLY_CALLBACKS_NAME}, "data": new}
                await self._kube.create(CONFIG_MAPS.path(self._namespace), body)
                return
            changed = {key: new.get(key) for key in old | new if new.get(key) != old.get(key)}
            await self._kube.patch(
                self._path, {"metadata": unless_changed(stored), "data": changed}
            )

        async with self._writing:
            await retry_on_conflict(attempt)


logger = logging.getLogger(__name__)


class Store:
    """An early callback and its /initTask each write first, and then look for the other.

    So whichever way they interleave, at least one of them sees both.
    """

    def __init__(self, kube: KubeClient, events: EventRecorder, config: RouteConfig) -> None:
        self._kube, self._events, self._site = kube, events, config
        self._early = EarlyCallbacks(kube, config.namespace)

    async def init_task(self, task: Task) -> None:
        self._site.require_granted(task)
        if known := await self._find(task.framework, task.uuid):
            if (name := known["metadata"]["name"]) != resource_name(task):
                raise HttpError(409, f"uuid: belongs to another job, in DeadlineJob {name}")
        else:
            await self._create(task)
        if task.framework == "marathon":
            await self._deliver(task.uuid)

    async def run_ended(self, call: RunEnded) -> None:
        if await self._mark("chronos", call.uuid, annotations_of(call)):
            return
        message = f"A run was reported with the unknown uuid {call.uuid}, and is ignored"
        if launches := await self._launches("chronos", call.name or ""):
            newest = max(launches, key=lambda each: each["metadata"]["creationTimestamp"])
            self._announce(newest, Reason("UnknownCallback", message))
        else:
            logger.warning("%s", message)

    async def app_reported(self, call: AppStarted | AppEnded) -> None:
        if await self._mark("marathon", call.uuid, annotations_of(call)):
            return
        if "marathon" not in self._site.names:
            logger.warning("A callback with the unknown uuid %s is ignored", call.uuid)
            return
        await self._early.keep(call.uuid, annotations_of(call))
        if not await self._deliver(call.uuid):
            logger.warning("A callback with the unknown uuid %s is kept for /initTask", call.uuid)

    async def sweep(self) -> None:
        """Delivers what a killed replica has left undelivered, and drops what has expired."""
        await self._early.forget({})
        if not (waiting := await self._early.read()):
            return
        path, query = self._path(), {"labelSelector": SUPERVISOR_UUID_LABEL}
        async for page in self._kube.pages(path, query):
            known = {each["metadata"]["labels"][SUPERVISOR_UUID_LABEL] for each in page["items"]}
            for uuid in known & waiting.keys():
                await self._deliver(uuid)

    async def _create(self, task: Task) -> None:
        # Read before as well, so that the controller never sees it without its start.
        early = await self._early.read() if task.framework == "marathon" else {}
        await retry_on_conflict(partial(self._end_earlier_launches, task))
        body = deadline_job(task, self._site, early.get(task.uuid, {}))
        try:
            await self._kube.create(self._path(), body)
        except ApiError as error:
            if error.code != 409:
                raise
        else:
            name = f"{self._site.namespace}/{resource_name(task)}"
            logger.info("Created DeadlineJob %s for %s, uuid %s", name, task.name, task.uuid)

    async def _end_earlier_launches(self, task: Task) -> None:
        successor = resource_name(task)
        why = replaced_by(successor)
        for earlier in await self._launches(task.framework, task.name):
            name = earlier["metadata"]["name"]
            if name != successor and (status := handover_patch(earlier, why, time.time())):
                patch = {"metadata": unless_changed(earlier), "status": status}
                await self._kube.patch(self._path(name, "status"), patch)
                self._announce(earlier, why)

    async def _deliver(self, uuid: str) -> bool:
        """Moves its early callbacks to its DeadlineJob. Says whether none is left waiting."""
        if marks := (await self._early.read()).get(uuid):
            if not await self._mark("marathon", uuid, marks):
                return False
            await self._early.forget({uuid: marks})
        return True

    async def _mark(self, framework: Framework, uuid: str, marks: Annotations) -> bool:
        """Says whether there is such a DeadlineJob."""

        async def attempt() -> bool:
            job = await self._find(framework, uuid)
            if job and (
                changes := annotations_to_write(job["metadata"].get("annotations", {}), marks)
            ):
                metadata = unless_changed(job) | {"annotations": changes}
                await self._kube.patch(self._path(job["metadata"]["name"]), {"metadata": metadata})
            return job is not None

        return await retry_on_conflict(attempt)

    async def _find(self, framework: Framework, uuid: str) -> Json | None:
        labelled = await self._labelled(SUPERVISOR_UUID_LABEL, uuid)
        return next((each for each in labelled if framework in each["spec"]), None)

    async def _launches(self, framework: Framework, name: str) -> list[Json]:
        return await self._labelled(JOB_LABEL, job_key(framework, name))

    async def _labelled(self, label: str, value: str) -> list[Json]:
        # From the API server, since a cache may not yet hold what another replica has written.
        pages = self._kube.pages(self._path(), {"labelSelector": f"{label}={value}"})
        return [item async for page in pages for item in page["items"]]

    def _announce(self, job: Json, what: Reason) -> None:
        about = Metadata.model_validate(job["metadata"])
        self._events.post(DEADLINE_JOB.name, about, what, warning=True)

    def _path(self, *rest: str) -> str:
        return DEADLINE_JOBS.path(self._site.namespace, *rest)
