"""Virtual time, and an event loop that skips its waits."""

import asyncio
import selectors
from contextlib import contextmanager
from unittest.mock import patch

START = 1_800_000_000.0


class Clock:
    def __init__(self):
        self.elapsed = 0.0

    @property
    def now(self):
        return START + self.elapsed

    @contextmanager
    def in_force(self):
        with patch("time.time", lambda: self.now), patch("time.monotonic", lambda: self.elapsed):
            yield

    def new_loop(self):
        """To be run only while the clock is in force."""
        return asyncio.SelectorEventLoop(_Skipping(self))


class _Skipping(selectors.SelectSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self._clock.elapsed += timeout
        return []
