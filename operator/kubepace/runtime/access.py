"""Checks that our own kinds can be listed, since kopf would wait for them in silence."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.kube.client import ApiError, BackOff, Kube, Resource
from kubepace.api.base import API_VERSION
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.names import GROUP
from kubepace.api.powerpool import POWER_POOL
from kubepace.runtime.loop import Loop

logger = logging.getLogger(__name__)


async def patiently(check: Callable[[], Awaitable[None]]) -> None:
    """Repeats a check at start-up for as long as the API server is too busy to answer it."""
    back_off = BackOff()
    while True:
        try:
            return await check()
        except ApiError as error:
            if error.code != 429:
                raise
            pause = back_off.after(error)
            logger.warning("The API server is busy; trying again in %.0f s: %s", pause, error)
            await asyncio.sleep(pause)


async def check_access(kube: Kube, loop: Loop, namespaces: Sequence[str]) -> None:
    """A served namespace may have been deleted with its Role, which must not stop the others."""
    scopes = namespaces or [""]
    refusals: dict[str, ApiError] = {}
    for plural, namespace in itertools.product(loop.controllers, scopes):
        path = Resource(API_VERSION, plural).path(namespace)
        try:
            await kube.get(path, loop.selection | {"limit": "1"})
        except ApiError as error:
            if error.code == 429:
                raise
            if error.code != 403:
                raise _explained(error, plural) from error
            refusals.setdefault(namespace, error)
    if refusals.keys() == set(scopes):
        message = f"{refusals[scopes[0]]}. Grant the role in examples/rbac.yaml, or set --namespace"
        if any(kind.plural in message for kind in (POWER_POOL, CAPACITY_REQUEST)):
            message += ", or set power.enabled to false"
        raise MistakeError("Forbidden", message)
    for namespace, refusal in refusals.items():
        logger.warning("Namespace %s is not served until this is mended: %s", namespace, refusal)


def _explained(error: ApiError, plural: str) -> Exception:
    if error.code == 404:
        message = f"The CRD {plural}.{GROUP} is missing. Run: kubepace crds | kubectl apply -f -"
        return MistakeError("NoCrds", message)
    if error.code == 401:
        message = "The API server does not accept the credentials; they may have expired"
        return MistakeError("Unauthorized", message)
    return OutsideError(f"the API server answered {error.code}: {error}")
