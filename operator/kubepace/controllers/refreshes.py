"""The one budget for status writes that only refresh figures, shared by every kind."""

import asyncio
import time
from collections.abc import Awaitable, Callable

# A slow API server must not let such writes take the workers that decisions need.
AT_ONCE = 4
BURST_SECONDS = 2.0


class RefreshBudget:
    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._interval, self._clock = 1 / per_second, clock
        self._next = float("-inf")
        self._under_way = asyncio.Semaphore(AT_ONCE)

    async def spend(self, write: Callable[[], Awaitable[None]]) -> None:
        """Never waits for its turn: beyond the budget, the write is dropped."""
        now = self._clock()
        if self._next > now or self._under_way.locked():
            return
        self._next = max(self._next, now - BURST_SECONDS) + self._interval
        async with self._under_way:
            await write()
