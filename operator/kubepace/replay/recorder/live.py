"""Records a live cluster. It only ever reads."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import ApiError, Kube
from kubepace.adapters.kube.credentials import Credentials
from kubepace.api.settings import KubeletSettings
from kubepace.replay.errors import InputError
from kubepace.replay.recorder.meters import Meters
from kubepace.replay.recorder.recording import Recording
from kubepace.replay.recorder.summary import printable
from kubepace.replay.recorder.watching import Watcher
from kubepace.replay.traces.model import Task
from kubepace.replay.traces.writer import TraceWriter

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_BYTES_A_SECOND = 500_000
"""Each checkpoint writes the whole trace, so those of a large one are further apart."""


async def record_live(
    credentials: Credentials,
    kubelet: KubeletSettings,
    recording: Recording,
    writer: TraceWriter,
    *,
    seconds: float | None,
    stop: asyncio.Event,
    on_listed: Callable[[], None],
) -> None:
    async with AsyncExitStack() as cleanup:
        kube = Kube(credentials)
        cleanup.push_async_callback(kube.close)
        meters = Meters(kube, kubelet, recording)
        cleanup.push_async_callback(meters.close)
        watchers: list[Watcher] = []
        await _until_first(_list_all(kube, recording, watchers), stop.wait())
        if stop.is_set():
            raise InputError("Stopped before the cluster had been read, so nothing was written")
        if seconds == 0:
            await _until_first(meters.read(), stop.wait())
            return
        writer.recording_started = time.time()
        size = _checkpoint(recording, writer)
        on_listed()
        following = (watcher.follow() for watcher in watchers)
        saving = _keep_saving(recording, writer, size)
        await _until_first(*following, meters.follow(), saving, stop.wait(), timeout=seconds)


async def _keep_saving(recording: Recording, writer: TraceWriter, size: int) -> None:
    while True:
        await asyncio.sleep(max(CHECKPOINT_SECONDS, size / CHECKPOINT_BYTES_A_SECOND))
        size = _checkpoint(recording, writer) or size


def _checkpoint(recording: Recording, writer: TraceWriter) -> int:
    """Gives the size of what was saved. An older trace is not replaced by an empty one."""
    unfinished = list(recording.unfinished())
    if recording.summary.tasks or any(isinstance(entry, Task) for entry in unfinished):
        try:
            return writer.checkpoint(unfinished)
        except OSError as error:
            # The disk may have room again by the end.
            recording.summary.note("saving", f"A save along the way failed: {error.strerror}")
    return 0


async def _list_all(kube: Kube, recording: Recording, listed: list[Watcher]) -> None:
    namespaces = recording.selection.namespaces or (None,)
    # Pods come first, since there is no trace without them.
    wanted = [*((kind, name) for kind in ("Pod", "Job") for name in namespaces), ("Node", None)]
    for kind, namespace in wanted:
        watcher = Watcher(kube, recording, kind, namespace)
        try:
            await watcher.list()
        except OutsideError as error:
            code = error.code if isinstance(error, ApiError) else None
            text = f"Cannot list {watcher.subject}: {printable(str(error))}"
            if code != 403 or kind == "Pod":
                raise OutsideError(text + _advice(code)) from error
            recording.summary.note(watcher.subject, f"{text}. The trace is without them")
        else:
            listed.append(watcher)


def _advice(code: int | None) -> str:
    if code == 403:
        return ". Recording needs list and watch on pods; --namespace narrows where"
    return ". Log in to the cluster again" if code == 401 else ""


async def _until_first(*works: Coroutine[Any, Any, object], timeout: float | None = None) -> None:
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
