"""The live recorder, which watches a cluster and samples CPU time. It sends only GET requests.

The output is replaced by a whole trace every 2 s, or every 2 s for each MB of a large one, so even
SIGKILL loses little. Resizes are timed by the recorder's clock, which must agree with the cluster.
"""

import asyncio
import signal
import time
from collections.abc import Callable, Coroutine, Set
from contextlib import AsyncExitStack
from typing import Any

from kubepace.api.base import Json
from kubepace.api.settings import KubeletSettings
from kubepace.api.units import format_duration
from kubepace.clients.usage import KubeletUsage, MetricsServerUsage, UsageSource
from kubepace.common.configuration import load_settings
from kubepace.common.errors import TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import JOBS, NODES, PODS, ApiError, KubeClient
from kubepace.kube.kubelet import KubeletClient
from kubepace.kube.reflector import Reflector
from kubepace.trace.input_files import InputError
from kubepace.trace.kubernetes.objects import Selection
from kubepace.trace.kubernetes.recording import Caveat, Recording, recording_to
from kubepace.trace.model import Task
from kubepace.trace.writer import TraceWriter

_CHECKPOINT_SECONDS, _CHECKPOINT_BYTES_A_SECOND = 2.0, 500_000
_SAMPLE_SECONDS, _CALLS_PER_SECOND, _CALLS_AT_ONCE = 5.0, 20, 16
_PAUSE_SECONDS = 60.0
"""How long a source of CPU time that has never worked is left alone after a failure."""
_RESOURCES = {"Pod": PODS, "Job": JOBS, "Node": NODES}
_ADVICE = {
    401: ". Log in to the cluster again",
    403: ". Recording needs list and watch on pods; --namespace narrows where",
}


async def record_cluster(
    kubeconfig: str | None,
    context: str | None,
    selection: Selection,
    output: str,
    seconds: float | None,
    say: Callable[[str], None],
) -> None:
    """Record for so many seconds, or until a signal. With 0 seconds, take one snapshot."""
    settings = load_settings(None, {}).kubelet
    credentials, stop = await Credentials.load(kubeconfig, context), _stop_on_signals()
    with recording_to(output, selection, say) as (recording, writer):
        async with AsyncExitStack() as cleanup:
            kube = await cleanup.enter_async_context(KubeClient(credentials))
            usage = _UsageReader(kube, settings, recording)
            cleanup.push_async_callback(usage.close)
            watchers: list[_Watcher] = []
            await _until_first(_list_all(kube, recording, watchers), stop.wait())
            if stop.is_set():
                raise InputError("Stopped before the cluster had been read, so nothing was written")
            if seconds == 0:
                await _until_first(usage.read(), stop.wait())
                return
            writer.recording_started = time.time()
            saving = _keep_saving(recording, writer, _checkpoint(recording, writer))
            span = "" if seconds is None else f"for {format_duration(seconds)}, or "
            say(f"Recording {credentials} {span}until Ctrl-C")
            watches = (each.reflector.run(each.note_break) for each in watchers)
            await _until_first(*watches, usage.follow(), saving, stop.wait(), timeout=seconds)


def _stop_on_signals() -> asyncio.Event:
    """Install handlers that last until the trace is written, so a second Ctrl-C cannot spoil it."""
    stop, numbers = asyncio.Event(), [signal.SIGINT, signal.SIGTERM]
    # Windows has no hang-up, and `nohup` asks for the recording to outlive one.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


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


async def _keep_saving(recording: Recording, writer: TraceWriter, size: int) -> None:
    while True:
        await asyncio.sleep(max(_CHECKPOINT_SECONDS, size / _CHECKPOINT_BYTES_A_SECOND))
        size = _checkpoint(recording, writer) or size


def _checkpoint(recording: Recording, writer: TraceWriter) -> int:
    """Save the trace and return its size. An older trace is not replaced by an empty one."""
    unfinished = list(recording.unfinished())
    if recording.summary.tasks or any(isinstance(entry, Task) for entry in unfinished):
        try:
            return writer.checkpoint(unfinished)
        except OSError as error:
            # The disk may have room again by the end.
            recording.summary.note("saving", f"A save along the way failed: {error.strerror}")
    return 0


class _Watcher:
    """The reflector of one kind, and the store through which it feeds the recording."""

    def __init__(self, kube: KubeClient, recording: Recording, kind: str, namespace: str | None):
        self._recording, self._kind = recording, kind
        query = {} if kind == "Node" else {"labelSelector": recording.selection.selector}
        self.reflector = Reflector(kube, _RESOURCES[kind].path(namespace), query, self)
        self.subject = _RESOURCES[kind].plural + (f" in {namespace}" if namespace else "")
        self._known, self._breaks = set[str](), 0

    def put(self, item: Json, /, *, deleted: bool) -> None:
        uid, summary = item["metadata"]["uid"], self._recording.summary
        self._known.add(uid)
        try:
            self._recording.observe(self._kind, item, time.time(), deleted=deleted)
        except ValueError as error:
            # One odd object must not cost hours of recording.
            summary.counts[Caveat.UNREADABLE] += 1
            name = item["metadata"].get("name")
            summary.note("unreadable", f"{self._kind} {name} was not understood: {error}")
        if deleted:
            self._known.remove(uid)
            self._recording.forget(uid, time.time())

    def retain(self, uids: Set[str], version: str, /) -> None:
        for uid in self._known - uids:
            self._recording.forget(uid, time.time())
        self._known &= uids

    def note_break(self, error: TransientError) -> None:
        self._breaks += 1
        note = f"Breaks in the watch of {self.subject}: {self._breaks:,}. The last: {error}"
        self._recording.summary.note(self.subject, note)


async def _list_all(kube: KubeClient, recording: Recording, listed: list[_Watcher]) -> None:
    namespaces = recording.selection.namespaces or (None,)
    # Pods come first, since there is no trace without them.
    wanted = [*((kind, name) for kind in ("Pod", "Job") for name in namespaces), ("Node", None)]
    for kind, namespace in wanted:
        watcher = _Watcher(kube, recording, kind, namespace)
        try:
            await watcher.reflector.list()
            listed.append(watcher)
        except TransientError as error:
            code = error.code if isinstance(error, ApiError) else 0
            text = f"Cannot list {watcher.subject}: {error!s:.600}"
            if code != 403 or kind == "Pod":
                raise TransientError(text + _ADVICE.get(code, "")) from error
            recording.summary.note(watcher.subject, f"{text}. The trace is without them")


class _UsageReader:
    """A sampler of CPU time that uses, for each node, the first source that the user may read."""

    def __init__(self, kube: KubeClient, settings: KubeletSettings, recording: Recording) -> None:
        self._recording = recording
        self._kubelets = KubeletClient(kube, settings, by_proxy=True), KubeletClient(kube, settings)
        self._sources: dict[str, UsageSource] = {
            "the API server's node proxy": KubeletUsage(self._kubelets[0]),
            "the kubelets directly": KubeletUsage(self._kubelets[1]),
            "metrics-server": MetricsServerUsage(kube),
        }
        self._worked: set[str] = set()
        self._failures: dict[str, str] = {}
        self._paused: dict[tuple[str, str], float] = {}
        self._limit = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._has_missed = False

    async def follow(self) -> None:
        while True:
            nodes = await self.read()
            await asyncio.sleep(max(_SAMPLE_SECONDS, nodes / _CALLS_PER_SECOND))

    async def read(self) -> int:
        """Sample every node that runs a pod, and return how many do."""
        now, running = time.monotonic(), self._recording.nodes_and_namespaces()
        self._paused = {call: until for call, until in self._paused.items() if until > now}
        calls: dict[tuple[str, str], asyncio.Task[bool]] = {}

        async def sample(node: str, namespace: str) -> None:
            for name, source in self._sources.items():
                if (call := (name, source.batch(namespace, node))) not in calls:
                    calls[call] = group.create_task(self._fetch(*call))
                if await calls[call]:
                    return
            self._has_missed = True

        async with asyncio.TaskGroup() as group:
            for node, namespace in running:
                group.create_task(sample(node, namespace))
        return len({node for node, _ in running})

    async def close(self) -> None:
        summary = self._recording.summary
        if names := [name for name in self._sources if name in self._worked]:
            summary.note("usage", f"CPU time was read from {' and '.join(names)}")
        if self._has_missed or not names:
            for name, cause in self._failures.items():
                summary.note(name, f"CPU time could not be read from {name}: {cause}")
        for kubelets in self._kubelets:
            await kubelets.close()

    async def _fetch(self, name: str, batch: str) -> bool:
        if (name, batch) in self._paused:
            return False
        try:
            async with self._limit:
                samples = await self._sources[name].fetch(batch)
        except (TransientError, KeyError, ValueError) as error:
            self._failures[name] = str(error)
            if name not in self._worked:
                self._paused[name, batch] = time.monotonic() + _PAUSE_SECONDS
            return False
        self._worked.add(name)
        self._recording.add_samples(samples)
        return True
