"""Starts and stops the Supervisor's routes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.events import Events
from kubepace.api.settings import Settings
from kubepace.web.listener import listening
from kubepace.web.supervisor.routes import routes
from kubepace.web.supervisor.site import Site
from kubepace.web.supervisor.store import Store

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0


@asynccontextmanager
async def supervisor_routes(settings: Settings, kube: Kube, events: Events) -> AsyncIterator[None]:
    if settings.supervisor is None:
        yield
        return
    site = Site.of(settings.supervisor, settings.connections, kube.credentials.namespace)
    store = Store(kube, events, site)
    async with listening(site.settings, routes(store)) as url:
        logger.info("The Supervisor's routes are at %s, for namespace %s", url, site.namespace)
        _warn_of_gaps(site, settings.namespaces, settings.selector)
        sweeping = asyncio.create_task(_sweep(store, site))
        try:
            yield
        finally:
            sweeping.cancel()


def _warn_of_gaps(site: Site, served: list[str], selector: str | None) -> None:
    if selector:
        logger.warning(
            "What /initTask creates has none of your labels, so this operator steers it only if"
            " the selector %r matches that, as shard!=a does",
            selector,
        )
    if served and site.namespace not in served:
        logger.warning(
            "This operator does not serve namespace %s, so it will not steer what /initTask"
            " creates. Add it with --namespace, or set supervisor.namespace",
            site.namespace,
        )
    if not site.names.keys() & {"chronos", "marathon"}:
        logger.warning(
            "No Chronos or Marathon connection is granted to namespace %s, so /initTask will"
            " refuse every job",
            site.namespace,
        )


async def _sweep(store: Store, site: Site) -> None:
    # A site with only Chronos has no early callbacks, and needs no right to their ConfigMap.
    while "marathon" in site.names:
        try:
            await store.sweep()
        except OutsideError as error:
            logger.warning("Cannot look after early callbacks: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
