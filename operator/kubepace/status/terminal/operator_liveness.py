"""Whether an operator still runs. One that has died leaves its last good news in every status."""

import asyncio
import time
from collections.abc import Sequence

from kubepace.api.base import Json
from kubepace.api.units import parse_time
from kubepace.common.errors import TransientError
from kubepace.kube.client import KubeClient
from kubepace.reconcile.instances import LEASES
from kubepace.status.terminal.screen import TimeFormatter

# Several lives of a Lease, since this machine's clock is not the operator's.
SILENT_SECONDS = 60.0
PERIOD, PATIENCE = 10.0, 3.0
_NOT_OF_NODES = {"fieldSelector": "metadata.namespace!=kube-node-lease"}


class OperatorLiveness:
    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self.doubt: str | None = None
        """None also where it cannot be told, as for a user who may not list Leases."""

    async def load(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                pages = self._kube.pages(LEASES.path(), _NOT_OF_NODES)
                leases = [each async for page in pages for each in page["items"]]
            self.doubt = stale_reason_from(leases, time.time())
        except (TransientError, TimeoutError, KeyError, TypeError, ValueError):
            # What was last known is still the best guess.
            return

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(PERIOD)
            await self.load()


def stale_reason_from(leases: Sequence[Json], now: float) -> str | None:
    ours = (each.get("spec", {}) for each in leases if "kubepace" in each["metadata"]["name"])
    renewals = [
        (parse_time(spec["renewTime"]), spec.get("holderIdentity"))
        for spec in ours
        if spec.get("renewTime")
    ]
    if not renewals or any(holder and now - at < SILENT_SECONDS for at, holder in renewals):
        return None
    since = TimeFormatter(now).zoned(max(at for at, _ in renewals))
    return (
        f"No operator has renewed its Lease since {since}, so this may be out of date"
        " and nothing paced. Run `kubepace doctor`"
    )
