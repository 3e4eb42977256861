"""Stores the Supervisor's calls in the cluster: /initTask as a DeadlineJob, the rest on it.

Callbacks become annotations. Nothing is kept in memory, so any replica can take any call. A
Marathon callback may arrive before its /initTask, and then waits in a ConfigMap. Both write first
and then look for the other, so however they interleave, at least one sees both.

A repeated /initMarathonApp or /endMarathonApp changes nothing. A repeated /updateTask replaces the
stored run only if it ended later. It gives a run's timing, but only Chronos's counters count runs.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from pydantic import BaseModel, ValidationError

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.resource import Metadata, Reason
from kubepace.api.units import format_time, parse_time
from kubepace.common.backoff import Backoff
from kubepace.common.listener import HttpError
from kubepace.kube.client import CONFIG_MAPS, DEADLINE_JOBS, ApiError, KubeClient, retry_on_conflict
from kubepace.kube.events import EventRecorder
from kubepace.supervisor import deadline_jobs
from kubepace.supervisor.bodies import AppEnded, AppStarted, Framework, RunEnded, Task
from kubepace.supervisor.deadline_jobs import RouteConfig, handover_patch, resource_name

logger = logging.getLogger(__name__)

TRIES = 12
BACKOFF = Backoff(first=0.02, longest=0.5)
EARLY_CALLBACKS_NAME = "kubepace-early-callbacks"
MAX_EARLY_CALLBACKS = 1000
EARLY_CALLBACK_SECONDS = 86400

Annotations = dict[str, str]


class Store:
    """Carries out each route's call."""

    def __init__(self, kube: KubeClient, events: EventRecorder, config: RouteConfig) -> None:
        self._kube, self._events, self._config = kube, events, config
        self._early = EarlyCallbacks(kube, config.namespace)

    async def init_task(self, task: Task) -> None:
        self._config.require_granted(task)
        if known := await self._find(task.framework, task.uuid):
            if (name := known["metadata"]["name"]) != resource_name(task):
                raise HttpError(409, f"uuid: belongs to another job, in DeadlineJob {name}")
        else:
            await self._create(task)
        if task.framework == "marathon":
            await self._deliver(task.uuid)

    async def run_ended(self, call: RunEnded) -> None:
        if await self._annotate("chronos", call.uuid, _annotations_of(call)):
            return
        message = f"A run was reported with the unknown uuid {call.uuid}, and is ignored"
        if launches := await self._launches("chronos", call.name or ""):
            newest = max(launches, key=lambda each: each["metadata"]["creationTimestamp"])
            self._warn(newest, Reason("UnknownCallback", message))
        else:
            logger.warning("%s", message)

    async def app_reported(self, call: AppStarted | AppEnded) -> None:
        if await self._annotate("marathon", call.uuid, _annotations_of(call)):
            return
        if "marathon" not in self._config.connection_names:
            logger.warning("A callback with the unknown uuid %s is ignored", call.uuid)
            return
        await self._early.keep(call.uuid, _annotations_of(call))
        if not await self._deliver(call.uuid):
            logger.warning("A callback with the unknown uuid %s is kept for /initTask", call.uuid)

    async def sweep(self) -> None:
        """Deliver what a killed replica has left undelivered, and drop what has expired."""
        await self._early.forget({})
        if not (waiting := await self._early.read()):
            return
        label = names.SUPERVISOR_UUID_LABEL
        async for page in self._kube.pages(self._path(), {"labelSelector": label}):
            known = {each["metadata"]["labels"][label] for each in page["items"]}
            for uuid in known & waiting.keys():
                await self._deliver(uuid)

    async def _create(self, task: Task) -> None:
        # Early callbacks go in from the start, so the controller never sees the job without them.
        early = await self._early.read() if task.framework == "marathon" else {}
        await retry_on_conflict(partial(self._end_earlier_launches, task), TRIES, BACKOFF)
        body = deadline_jobs.deadline_job(task, self._config, early.get(task.uuid, {}))
        try:
            await self._kube.create(self._path(), body)
        except ApiError as error:
            if error.code != 409:
                raise
        else:
            name = f"{self._config.namespace}/{resource_name(task)}"
            logger.info("Created DeadlineJob %s for %s, uuid %s", name, task.name, task.uuid)

    async def _end_earlier_launches(self, task: Task) -> None:
        successor = resource_name(task)
        why = deadline_jobs.replaced_by(successor)
        for earlier in await self._launches(task.framework, task.name):
            name = earlier["metadata"]["name"]
            if name != successor and (status := handover_patch(earlier, why, time.time())):
                patch = {"metadata": _unless_changed(earlier), "status": status}
                await self._kube.patch(self._path(name, "status"), patch)
                self._warn(earlier, why)

    async def _deliver(self, uuid: str) -> bool:
        """Move a uuid's early callbacks to its DeadlineJob, and say whether none is left."""
        if annotations := (await self._early.read()).get(uuid):
            if not await self._annotate("marathon", uuid, annotations):
                return False
            await self._early.forget({uuid: annotations})
        return True

    async def _annotate(self, framework: Framework, uuid: str, annotations: Annotations) -> bool:
        """Annotate the DeadlineJob with this uuid, and say whether there is one."""

        async def attempt() -> bool:
            job = await self._find(framework, uuid)
            existing = job["metadata"].get("annotations", {}) if job else {}
            if job and (changes := annotations_to_write(existing, annotations)):
                metadata = _unless_changed(job) | {"annotations": changes}
                await self._kube.patch(self._path(job["metadata"]["name"]), {"metadata": metadata})
            return job is not None

        return await retry_on_conflict(attempt, TRIES, BACKOFF)

    async def _find(self, framework: Framework, uuid: str) -> Json | None:
        labelled = await self._labelled(names.SUPERVISOR_UUID_LABEL, uuid)
        return next((each for each in labelled if framework in each["spec"]), None)

    async def _launches(self, framework: Framework, name: str) -> list[Json]:
        return await self._labelled(deadline_jobs.JOB_LABEL, deadline_jobs.job_key(framework, name))

    async def _labelled(self, label: str, value: str) -> list[Json]:
        # This asks the API server, since a cache may lack what another replica has just written.
        pages = self._kube.pages(self._path(), {"labelSelector": f"{label}={value}"})
        return [item async for page in pages for item in page["items"]]

    def _warn(self, job: Json, what: Reason) -> None:
        about = Metadata.model_validate(job["metadata"])
        self._events.post(DEADLINE_JOB.name, about, what, warning=True)

    def _path(self, *rest: str) -> str:
        return DEADLINE_JOBS.path(self._config.namespace, *rest)


def _annotations_of(call: RunEnded | AppStarted | AppEnded) -> Annotations:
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


def _unless_changed(body: Json) -> Json:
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
            patch = {"metadata": _unless_changed(existing), "data": changed}
            await self._kube.patch(self._path, patch)

        async with self._writing:
            await retry_on_conflict(attempt, TRIES, BACKOFF)
