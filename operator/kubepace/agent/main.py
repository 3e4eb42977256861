"""Runs the agent until it is told to stop."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress

from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.credentials import Credentials
from kubepace.adapters.netlink.connection import Netlink
from kubepace.agent.health import serving_health
from kubepace.agent.loop import Loop
from kubepace.agent.shaper import clean_up

logger = logging.getLogger(__name__)


async def run_agent(
    node: str,
    namespaces: Sequence[str],
    kubeconfig: str | None,
    context: str | None,
    health_port: int | None,
    *,
    wakes: bool,
) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await _require_net_admin()
        async with AsyncExitStack() as cleanup:
            kube = Kube(await Credentials.load(kubeconfig, context))
            cleanup.push_async_callback(kube.close)
            loop = Loop(kube, node, namespaces, wakes=wakes)
            if health_port:
                await cleanup.enter_async_context(serving_health(health_port, loop.is_turning))
            logger.info("Using %s", kube.credentials)
            logger.info("Serving %s on %s", ", ".join(namespaces) or "all namespaces", node)
            await loop.run()
    logger.info("Stopped. The limits stay in place")


async def run_clean_up() -> None:
    await _require_net_admin()
    await clean_up()
    logger.info("None of the agent's qdiscs and devices is left")


async def _require_net_admin() -> None:
    with closing(Netlink()) as netlink:
        await netlink.require_net_admin()
