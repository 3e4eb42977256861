"""The measurements that wait for one Monasca."""

import asyncio
import logging
from collections import deque
from typing import Any

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.monasca.client import Monasca
from kubepace.adapters.monasca.errors import BadRequestError

logger = logging.getLogger(__name__)

BATCH_SIZE = 500
MAX_BACKLOG = 50_000
"""Beyond this, the oldest are dropped."""

Measurement = dict[str, Any]


class Outbox:
    def __init__(self, monasca: Monasca) -> None:
        self._monasca = monasca
        self._waiting: deque[Measurement] = deque(maxlen=MAX_BACKLOG)
        self._sending = asyncio.Lock()
        self._failure: str | None = None

    @property
    def is_due(self) -> bool:
        return bool(self._waiting) and not self._sending.locked()

    def add(self, measurements: list[Measurement]) -> None:
        self._waiting.extend(measurements)

    async def send(self) -> bool:
        """Stops at the first failure, keeps the rest, and tells whether all went out."""
        async with self._sending:
            try:
                while self._waiting:
                    await self._send_oldest()
            except OutsideError as error:
                if str(error) != self._failure:
                    logger.warning("Metrics for Monasca are held back: %s", error)
                self._failure = str(error)
                return False
            if self._failure:
                logger.info("Metrics reach Monasca again")
            self._failure = None
            return True

    async def _send_oldest(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(BATCH_SIZE, len(self._waiting)))]
        try:
            await self._post(batch)
        except (OutsideError, asyncio.CancelledError):
            # Sending twice is harmless: the same series and time overwrites.
            self._waiting = deque([*batch, *self._waiting], maxlen=MAX_BACKLOG)
            raise

    async def _post(self, batch: list[Measurement]) -> None:
        """Monasca refuses a whole batch for one bad item, which halving singles out."""
        try:
            await self._monasca.post(batch)
        except BadRequestError as error:
            if len(batch) == 1:
                job = batch[0]["dimensions"]["jobname"]
                logger.warning("Dropped %s of %s: %s", batch[0]["name"], job, error)
                return
            await self._post(batch[: len(batch) // 2])
            await self._post(batch[len(batch) // 2 :])
