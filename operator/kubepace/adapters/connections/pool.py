"""The threads of one server."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from kubepace.adapters.errors import NotSentError, OutsideError

THREADS = 4
BACKLOG = 256

T = TypeVar("T")


class Pool:
    """Daemons, since the standard pool would hold up the exit for a call that hangs.

    A thread ends when nothing waits, so an idle server holds none.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._threads = 0

    async def run(self, function: Callable[[], T], patience: float) -> T:
        """Waits up to `patience` for a thread, and at least as long again for the result."""
        outcome: Future[T] = Future()
        self._enter(function, outcome)
        result = asyncio.wrap_future(outcome)
        try:
            await asyncio.wait([result], timeout=patience)
            if outcome.cancel():
                raise self._too_busy()
            await asyncio.wait([result], timeout=patience)
            if not result.done():
                raise OutsideError(f"{self._label} timed out")
            return result.result()
        finally:
            # At once, and not through `result`, so that a call given up is never sent after all.
            outcome.cancel()
            result.cancel()

    def _enter(self, function: Callable[[], T], outcome: Future[T]) -> None:
        with self._lock:
            if len(self._waiting) >= BACKLOG:
                self._waiting = deque(each for each in self._waiting if not each[1].cancelled())
            if len(self._waiting) >= BACKLOG:
                raise self._too_busy()
            if self._threads < THREADS:
                threading.Thread(target=self._work, name=self._label, daemon=True).start()
                self._threads += 1
            self._waiting.append((function, outcome))

    def _too_busy(self) -> NotSentError:
        return NotSentError(f"{self._label} has too many calls waiting")

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                function, outcome = self._waiting.popleft()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)
