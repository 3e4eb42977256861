"""Reads the pool's PowerNodes, and writes orders on them."""

import asyncio
import logging
import time
import uuid

from pydantic import TypeAdapter, ValidationError

from kubepace.api.base import Json, Name
from kubepace.api.powernode import Once, OnceAction, PowerNode
from kubepace.clues.arguments import DeclinedError
from kubepace.kube.client import KubeClient
from kubepace.powerpool.store import POOLS, POWER_NODES

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 8.0
POLL_SECONDS = 0.4

_NAME: TypeAdapter[str] = TypeAdapter(Name)


class Machines:
    def __init__(self, kube: KubeClient, pool: str) -> None:
        self._kube, self._pool = kube, pool

    async def pool(self) -> Json:
        if not (found := await self._kube.find(POOLS.path(None, self._pool))):
            raise DeclinedError(f"there is no PowerPool {self._pool}")
        return found

    async def all(self) -> list[PowerNode]:
        pages = self._kube.pages(POWER_NODES.path(), {"fieldSelector": f"status.pool={self._pool}"})
        found = [PowerNode.model_validate(item) async for page in pages for item in page["items"]]
        if not found:
            await self.pool()
        return found

    async def one(self, name: str) -> PowerNode:
        try:
            found = await self._kube.find(POWER_NODES.path(None, _NAME.validate_python(name)))
        except ValidationError:
            found = None
        if not found or found.get("status", {}).get("pool") != self._pool:
            raise DeclinedError(f"{name[:253]!r} is not a machine of PowerPool {self._pool}")
        return PowerNode.model_validate(found)

    async def enable(self, name: str, enabled: bool) -> None:
        await self._edit(name, {"enabled": enabled})
        logger.info("Machine %s was %s", name, "enabled" if enabled else "disabled")

    async def order(self, name: str, action: OnceAction) -> bool:
        """Says whether the pool has taken it up in time. If not, it still stands."""
        order = Once(action=action, id=uuid.uuid4().hex)
        await self._edit(name, {"once": order.to_json()})
        logger.info("Machine %s was given the order %s", name, action)
        give_up_at = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < give_up_at:
            await asyncio.sleep(POLL_SECONDS)
            machine = await self.one(name)
            if machine.status.handled == order:
                refusal = machine.status.condition("OrderRefused")
                if refusal and refusal.status == "True":
                    raise DeclinedError(refusal.message or refusal.reason)
                return True
            if machine.spec.once != order:
                raise DeclinedError(f"a later order for {name} has taken the place of this one")
        return False

    async def _edit(self, name: str, spec: Json) -> None:
        await self.one(name)
        await self._kube.patch(POWER_NODES.path(None, name), {"spec": spec})
