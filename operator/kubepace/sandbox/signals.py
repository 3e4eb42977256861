"""Turning requests to stop into exceptions, so that clean-up code runs, and runs to its end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType


def interrupt_on_termination() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, unless the program has its own plan for them."""
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    return _handling(fatal, signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """Let a second, impatient Ctrl-C pass."""
    return _handling([signal.SIGINT, signal.SIGTERM, signal.SIGHUP], signal.SIG_IGN)


@contextmanager
def _handling(
    numbers: list[signal.Signals],
    handler: Callable[[int, FrameType | None], object] | signal.Handlers,
) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # only the main thread has handlers
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
