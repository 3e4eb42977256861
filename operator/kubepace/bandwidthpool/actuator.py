"""Performs a BandwidthPool's actions: it annotates pods, and calls commands and hooks."""

import asyncio

from kubepace.api.names import POOL_UID_LABEL
from kubepace.api.resource import Metadata
from kubepace.bandwidthpool.observer import marked_by, read_pod
from kubepace.bandwidthpool.policy.snapshot import Action, Annotate, CallHook, Pod, PodEdit, SetRate
from kubepace.clients.hooks import HookClient
from kubepace.common.errors import TransientError
from kubepace.kube.client import PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers

# After a conflict, the next reconcile should see the pod anew, so its watch gets time to catch up.
CATCH_UP_SECONDS = 0.5


class PoolActuator:
    """The performer of all pools' actions."""

    def __init__(self, kube: KubeClient, informers: Informers, hooks: HookClient) -> None:
        self._kube, self._informers, self._hooks = kube, informers, hooks

    async def perform(self, pool: Metadata, action: Action) -> None:
        match action:
            case SetRate():
                await self._hooks.call(action.connection, action.message)
            case CallHook():
                await self._hooks.call(action.hook.connection, action.message, action.hook.format)
            case Annotate():
                await self._annotate(pool.namespace, action)

    async def marked_pods(self, pool: Metadata) -> list[Pod]:
        """List the pods with this pool's annotations afresh, since this is the last chance."""
        path, query = PODS.path(pool.namespace), {"labelSelector": marked_by(pool.uid)}
        return [
            read_pod(pod) async for page in self._kube.pages(path, query) for pod in page["items"]
        ]

    async def _annotate(self, namespace: str, action: Annotate) -> None:
        """Edit each pod. One that is refused does not hold up the others."""
        refusal, is_behind = None, False
        for edit in action.edits:
            try:
                await self._edit(namespace, edit)
            except ApiError as error:
                if error.is_refusal:
                    refusal = error
                elif error.code in (404, 409):
                    is_behind = True
                else:
                    raise
        if is_behind:
            await asyncio.sleep(CATCH_UP_SECONDS)
        if refusal:
            hint = "; the operator needs patch on pods" if refusal.code == 403 else ""
            raise TransientError(f"{refusal}{hint}")

    async def _edit(self, namespace: str, edit: PodEdit) -> None:
        metadata = {
            "resourceVersion": edit.pod.version,
            "labels": {POOL_UID_LABEL: edit.marked_by},
            "annotations": dict(edit.annotations),
        }
        pod = await self._kube.patch(PODS.path(namespace, edit.pod.name), {"metadata": metadata})
        self._informers.written(PODS, pod)
