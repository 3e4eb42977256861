"""Stores the Supervisor's calls in the cluster. It remembers nothing, so any replica will do."""

import logging
import time
from functools import partial

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import SUPERVISOR_UUID_LABEL
from kubepace.api.resource import Metadata, Reason
from kubepace.common.access_control import HttpError
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.supervisor.bodies import AppEnded, AppStarted, Framework, RunEnded, Task
from kubepace.supervisor.callbacks import (
    Annotations,
    EarlyCallbacks,
    annotations_of,
    annotations_to_write,
    retry_on_conflict,
    unless_changed,
)
from kubepace.supervisor.deadline_jobs import (
    JOB_LABEL,
    RouteConfig,
    deadline_job,
    handover_patch,
    job_key,
    replaced_by,
    resource_name,
)

logger = logging.getLogger(__name__)


class Store:
    """An early callback and its /initTask each write first, and then look for the other.

    So whichever way they interleave, at least one of them sees both.
    """

    def __init__(self, kube: KubeClient, events: EventRecorder, site: RouteConfig) -> None:
        self._kube, self._events, self._site = kube, events, site
        self._early = EarlyCallbacks(kube, site.namespace)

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
