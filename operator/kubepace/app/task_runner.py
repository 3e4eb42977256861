"""The operator's background tasks, from their start to a clean stop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Protocol

from kubepace.common.fencing import leader_check
from kubepace.deadlinejob.adoption.controller import AdoptionController
from kubepace.deadlinejob.restorer import Restorer
from kubepace.reconcile.lease import Leadership
from kubepace.reconcile.manager import Manager

FLUSH_SECONDS = 2.0

LeaderRunnable = Callable[[Callable[[], Awaitable[None]]], Coroutine[Any, Any, None]]
"""Endless work of the leader's. It is given the way to wait until this replica leads."""


class Sender(Protocol):
    async def run(self) -> None: ...

    async def flush(self) -> None: ...


class TaskRunner:
    def __init__(
        self,
        loop: Manager,
        adoption: AdoptionController,
        restorer: Restorer,
        leadership: Leadership,
        senders: Sequence[Sender],
        workers: int,
        duties: Sequence[LeaderRunnable] = (),
    ) -> None:
        self._loop, self._leadership, self._senders, self._workers = (
            loop,
            leadership,
            senders,
            workers,
        )
        self._adoption, self._restorer = adoption, restorer
        self._duties = [*duties, adoption.run, restorer.run]
        self.tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        loop, leadership = self._loop, self._leadership
        chores = [
            leadership.run(self._stand_down),
            loop.prune(),
            *(each.run() for each in self._senders),
        ]
        self.tasks += map(asyncio.create_task, chores)
        fenced = contextvars.copy_context()
        fenced.run(leader_check.set, leadership.is_leading)
        for _ in range(self._workers):
            self.tasks.append(asyncio.create_task(loop.work(leadership), context=fenced.copy()))
        for duty in self._duties:
            endless = duty(leadership.wait_until_leading)
            self.tasks.append(asyncio.create_task(endless, context=fenced.copy()))

    def _stand_down(self) -> None:
        self._loop.stand_down()
        self._adoption.stand_down()
        self._restorer.stand_down()

    async def stop(self) -> None:
        await self._loop.finish(FLUSH_SECONDS)
        with suppress(TimeoutError):
            flushing = asyncio.gather(*(sender.flush() for sender in self._senders))
            await asyncio.wait_for(flushing, FLUSH_SECONDS)
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        await self._leadership.release()
