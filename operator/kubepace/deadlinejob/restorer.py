"""Restores the pods whose DeadlineJob has gone, for as long as this replica leads.

It needs no finalizer, so no deletion ever waits for the operator. A deletion that this replica
saw is acted on at once, and a search for the pods' annotations finds any other.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.deadlinejob.adoption.controller import UntilLeading
from kubepace.deadlinejob.targets.kubernetes.restore import (
    ResizedPod,
    find_pod,
    identity_of,
    is_steered,
    recorded_pods,
    resized_by,
    restore_step,
)
from kubepace.kube.client import KubeClient, retry_after_of
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import controller_of, pick
from kubepace.reconcile.manager import Manager, log_failure
from kubepace.reconcile.queue import WorkQueue

WORKERS = 4
SEARCH_SECONDS = 600.0
SEARCH_RETRY_SECONDS = 30.0
# The kubelet grants a resize within a second or two, or else only once its node has room.
CONFIRM_SECONDS, BLOCKED_SECONDS = 2.0, 10.0


class Restorer:
    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        settings: Settings,
        loop: Manager,
        is_leading: Callable[[], bool],
    ) -> None:
        self._kube, self._events, self._settings = kube, events, settings
        self._loop, self._is_leading = loop, is_leading
        self._pods: dict[str, ResizedPod] = {}
        self._told: dict[str, str] = {}
        self._queue: WorkQueue[str] = WorkQueue(self._namespace_of, WORKERS)
        self._search_is_due = asyncio.Event()
        loop.on_gone[DEADLINE_JOB.plural] = self._on_gone

    def _namespace_of(self, uid: str) -> str:
        return self._pods[uid].namespace if uid in self._pods else ""

    def _on_gone(self, job: Json) -> None:
        """Takes the last state of a DeadlineJob that was deleted, or is no longer served here."""
        if not self._is_leading():
            self._search_is_due.set()
            return
        for pod in resized_by(job):
            self._pods[pod.uid] = pod
            self._queue.add(pod.uid, urgent=True)

    def stand_down(self) -> None:
        self._search_is_due.set()

    async def run(self, until_leading: UntilLeading) -> None:
        await asyncio.gather(
            self._search(until_leading), *(self._work(until_leading) for _ in range(WORKERS))
        )

    async def _search(self, until_leading: UntilLeading) -> None:
        while True:
            await until_leading()
            self._search_is_due.clear()
            pause, jobs = SEARCH_SECONDS, self._loop.bodies(DEADLINE_JOB.plural)
            present = (job for job in jobs if "deletionTimestamp" not in job["metadata"])
            paced = {pod.uid for job in present for pod in resized_by(job)}
            for namespace in self._settings.namespaces or [""]:
                try:
                    async for pod in recorded_pods(self._kube, namespace):
                        if (uid := pod["metadata"]["uid"]) not in paced:
                            self._pods.setdefault(uid, identity_of(pod))
                            self._queue.add(uid)
                except Exception as error:
                    log_failure("The search for pods to restore", error)
                    pause = SEARCH_RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._search_is_due.wait(), pause)

    async def _work(self, until_leading: UntilLeading) -> None:
        while True:
            uid = await self._queue.take()
            await until_leading()
            resized = self._pods.get(uid)
            try:
                again_in = await self._restore(resized) if resized else None
            except Exception as error:
                log_failure(f"The restore of pod {uid}", error)
                self._queue.failed(uid, retry_after_of(error))
                continue
            if again_in is None and self._pods.get(uid) is resized:
                self._pods.pop(uid, None)
                self._told.pop(uid, None)
            self._queue.done(uid, again_in)

    async def _restore(self, resized: ResizedPod) -> float | None:
        pod = await find_pod(self._kube, resized)
        if pod is None or await is_steered(self._kube, pod):
            return None
        outcome = await restore_step(self._kube, pod, resized, self._settings.max_cpu)
        if outcome.restored:
            self._tell(pod, Reason("Restored", outcome.restored), warning=False)
        elif outcome.obstacle:
            self._tell(pod, Reason("NotRestored", outcome.obstacle), warning=True)
            return BLOCKED_SECONDS
        return None if outcome.is_done else CONFIRM_SECONDS

    def _tell(self, pod: Json, what: Reason, *, warning: bool) -> None:
        """Posts an Event on the pod's Job, or on a bare pod, and repeats it before it expires."""
        meta, owner = pod["metadata"], controller_of(pod)
        occasion = f"{meta['uid']} {meta.get('generation')} {what.reason} {time.time() // 1800}"
        if self._told.get(meta["uid"]) == occasion:
            return
        self._told[meta["uid"]] = occasion
        is_of_a_job = (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job")
        about = owner if is_of_a_job else meta | {"apiVersion": "v1", "kind": "Pod"}
        subject = pick(about, "apiVersion", "kind", "name", "uid") | pick(meta, "namespace")
        self._events.post_once(subject, what, occasion, warning=warning)
