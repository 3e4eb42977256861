"""The last step of a leader that has no webhook, and so no safeguard: it releases its gated pods.

It gives up its Lease first. If a standby takes that, the pods stay held. A pod is put back at its
original size before it is released, since nothing will raise it afterwards.
"""

import asyncio
import logging
from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.names import WRITTEN_CPU_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError, describe
from kubepace.deadlinejob.restorer import STEPS_WHILE_GATED, PodOwners, ResizedPod, restore_step
from kubepace.kube.client import DEADLINE_JOBS, PODS, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import name_of, namespace_of
from kubepace.planner.policy.gate import Cause
from kubepace.planner.release import for_each_pod, gated_pods, release_pod, subject_of
from kubepace.planner.templates import JOB_KINDS, gated_templates
from kubepace.reconcile.instances import LEASES, own_identity
from kubepace.reconcile.lease import RENEW_SECONDS

logger = logging.getLogger(__name__)

# kopf kills a process that takes 20 seconds to stop, and the steps before this take up to 6.
STOP_SECONDS, FLUSH_SECONDS = 12.0, 1.0
STANDBY_SECONDS, POLL_SECONDS = 2 * RENEW_SECONDS, 0.25
STOPPED = Reason(
    Cause.OPERATOR_STOPPED,
    "The pod is released with no plan, since the operator has stopped and no standby took over",
)


async def release_on_stop(
    kube: KubeClient, events: EventRecorder, settings: Settings, lease: str
) -> None:
    """Release the gated pods that no other operator will. `lease` is a namespace and a name."""
    posting = asyncio.create_task(events.run())
    try:
        async with asyncio.timeout(STOP_SECONDS):
            await _Stop(kube, events, settings, lease).run()
    except (TransientError, TimeoutError) as error:
        message = "Gated pods may be left, so run `kubepace release --jobs`: %s"
        logger.warning(message, describe(error))
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(events.flush(), FLUSH_SECONDS)
        posting.cancel()


class _Stop:
    """One leader's release of its pods."""

    def __init__(
        self, kube: KubeClient, events: EventRecorder, settings: Settings, lease: str
    ) -> None:
        self._kube, self._events, self._settings, self._lease = kube, events, settings, lease

    async def run(self) -> None:
        kube, namespaces = self._kube, self._settings.namespaces
        if (await gated_pods(kube, namespaces))[0]:
            if await self._is_taken_over():
                logger.info("A standby has taken over, so the gated pods are left to it")
                return
            pods, errors = await gated_pods(kube, namespaces)
            for namespace, error in errors.items():
                logger.warning("Gated pods may be left in %s: %s", namespace, error)
            for failure in await for_each_pod(await self._own(pods), self._release):
                logger.warning("%s", failure)
        for line in (await gated_templates(kube, namespaces, JOB_KINDS)).found:
            logger.warning("%s", line)

    async def _is_taken_over(self) -> bool:
        path = LEASES.path(*self._lease.split("/"))
        polls = int(STANDBY_SECONDS / POLL_SECONDS) if self._settings.leader_election.enabled else 0
        for _ in range(polls):
            await asyncio.sleep(POLL_SECONDS)
            spec = (await self._kube.find(path) or {}).get("spec", {})
            # If giving the Lease up has failed, it still names this process.
            if spec.get("holderIdentity") not in (None, self._identity()):
                return True
        return False

    def _identity(self) -> str:
        return self._settings.leader_election.identity or own_identity()

    async def _own(self, pods: list[Json]) -> list[Json]:
        """Leave out the pods whose DeadlineJob another instance serves."""
        jobs: list[Json] = []
        for namespace in set(map(namespace_of, pods)):
            async for page in self._kube.pages(DEADLINE_JOBS.path(namespace)):
                jobs += page["items"]
        owners = PodOwners(jobs)

        def served_by(pod: Json) -> str:
            status = (owners.of(pod) or {}).get("status", {})
            return str(status.get("servedBy", {}).get("lease", self._lease))

        return [pod for pod in pods if served_by(pod) == self._lease]

    async def _release(self, pod: Json) -> None:
        if WRITTEN_CPU_ANNOTATION in pod["metadata"]["annotations"]:
            with suppress(TransientError):
                await self._restore(
                    ResizedPod(namespace_of(pod), name_of(pod), pod["metadata"]["uid"])
                )
        if await release_pod(self._kube, pod, Cause.OPERATOR_STOPPED):
            self._events.post_once(subject_of(pod), STOPPED, STOPPED.reason, warning=False)

    async def _restore(self, resized: ResizedPod) -> None:
        for _ in range(STEPS_WHILE_GATED):
            if pod := await self._kube.find(
                PODS.path(resized.namespace, resized.name), resized.uid
            ):
                await restore_step(self._kube, pod, resized, self._settings.max_cpu)
