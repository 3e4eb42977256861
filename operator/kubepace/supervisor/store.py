"""The store of the Supervisor's calls: /initTask as a DeadlineJob, and the callbacks on it.

Callbacks become annotations. Nothing is kept in memory, so any replica can take any call. A
Marathon callback may arrive before its /initTask, and then waits in a ConfigMap. Both write first
and then look for the other, so however they interleave, at least one sees both.
"""

import logging
import time
from functools import partial

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.resource import Metadata, Reason
from kubepace.common.listener import HttpError
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient, retry_on_conflict
from kubepace.kube.events import EventRecorder
from kubepace.supervisor import deadline_jobs
from kubepace.supervisor.bodies import AppEnded, AppStarted, Framework, RunEnded, Task
from kubepace.supervisor.callbacks import (
    BACKOFF,
    TRIES,
    Annotations,
    EarlyCallbacks,
    annotations_of,
    annotations_to_write,
    unless_changed,
)
from kubepace.supervisor.deadline_jobs import RouteConfig, handover_patch, resource_name

logger = logging.getLogger(__name__)


class Store:
    """The reads and writes behind each route."""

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
        if await self._annotate("chronos", call.uuid, annotations_of(call)):
            return
        message = f"A run was reported with the unknown uuid {call.uuid}, and is ignored"
        if launches := await self._launches("chronos", call.name or ""):
            newest = max(launches, key=lambda each: each["metadata"]["creationTimestamp"])
            self._warn(newest, Reason("UnknownCallback", message))
        else:
            logger.warning("%s", message)

    async def app_reported(self, call: AppStarted | AppEnded) -> None:
        if await self._annotate("marathon", call.uuid, annotations_of(call)):
            return
        if "marathon" not in self._config.connection_names:
            logger.warning("A callback with the unknown uuid %s is ignored", call.uuid)
            return
        await self._early.keep(call.uuid, annotations_of(call))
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
                patch = {"metadata": unless_changed(earlier), "status": status}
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
                metadata = unless_changed(job) | {"annotations": changes}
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
