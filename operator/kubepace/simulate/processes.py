"""Runs independent replays side by side, in worker processes that never outlive the command."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_processes(calls: Mapping[K, Callable[[], T]], count: int) -> Iterator[tuple[K, T]]:
    """Yield the results as they come. The caller makes the calls that are left out.

    Calls are left out if the system allows no workers, or kills one, as for its memory.
    """
    # A forked worker would inherit the locks of the thread that draws the progress bar.
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    try:
        with ProcessPoolExecutor(count, context, _follow_parent) as workers:
            try:
                futures = {workers.submit(call): key for key, call in calls.items()}
                for future in as_completed(futures):
                    yield futures[future], future.result()
            except BaseException:
                # The executor would wait for every call, even after Ctrl-C.
                for child in set(multiprocessing.active_children()).difference(others):
                    child.terminate()
                raise
    except (OSError, NotImplementedError, BrokenProcessPool):
        return


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and exit as soon as it has gone."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
