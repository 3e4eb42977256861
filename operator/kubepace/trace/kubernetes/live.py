"""MERGED: Records a live cluster. It only ever reads.

Lists and watches one kind, and tells a recording of every version and every disappearance.

Reads CPU time by whichever way is open to the user.
"""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, TypeVar

from msgspec import DecodeError
from msgspec.json import Decoder

from kubepace.api.base import Json
from kubepace.api.settings import KubeletSettings
from kubepace.clients.usage import KubeletUsage, MetricsServerUsage, UsageSource
from kubepace.common.errors import TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import JOBS, NODES, PODS, ApiError, KubeClient
from kubepace.kube.kubelet import KubeletClient
from kubepace.trace.input_files import InputError
from kubepace.trace.kubernetes.recording import Recording, Remark, printable
from kubepace.trace.model import Task
from kubepace.trace.writer import TraceWriter

RESOURCES = {"Pod": PODS, "Job": JOBS, "Node": NODES}
FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0


class Watcher:
    def __init__(
        self, kube: KubeClient, recording: Recording, kind: str, namespace: str | None
    ) -> None:
        self._kube, self._recording, self.kind = kube, recording, kind
        self._path = RESOURCES[kind].path(namespace)
        self._query = {} if kind == "Node" else {"labelSelector": recording.selection.selector}
        self.subject = RESOURCES[kind].plural + (f" in {namespace}" if namespace else "")
        self._known: set[str] = set()
        self._version = ""

    async def list(self) -> None:
        missing = set(self._known)
        with _expecting_kubernetes():
            async for page in self._kube.pages(self._path, self._query):
                version = page["metadata"]["resourceVersion"]
                for item in page["items"]:
                    missing.discard(item["metadata"]["uid"])
                    self._see(item, deleted=False)
        # No event will ever report what was deleted while nobody was watching.
        for uid in missing:
            self._forget(uid)
        self._version = version

    async def follow(self) -> None:
        delay, breaks = FIRST_RETRY, 0
        while True:
            try:
                if not self._version:
                    await self.list()
                with _expecting_kubernetes():
                    await self._watch()
                delay = FIRST_RETRY
            except TransientError as error:
                # Only the server can say that a version is of no more use.
                if isinstance(error, ApiError) and error.code != 429:
                    self._version = ""
                delay, breaks = min(delay * 2, LONGEST_RETRY), breaks + 1
                note = f"Breaks in the watch of {self.subject}: {breaks:,}. The last: {error}"
                self._recording.summary.note(self.subject, note)
            await asyncio.sleep(delay * random.uniform(0.5, 1))

    async def _watch(self) -> None:
        async for event in self._kube.watch(self._path, self._query, self._version):
            if event["type"] != "BOOKMARK":
                self._see(event["object"], deleted=event["type"] == "DELETED")
            self._version = event["object"]["metadata"]["resourceVersion"]

    def _see(self, item: Json, *, deleted: bool) -> None:
        uid, summary = item["metadata"]["uid"], self._recording.summary
        self._known.add(uid)
        try:
            self._recording.see(self.kind, item, time.time(), deleted=deleted)
        except ValueError as error:
            # One odd object must not cost hours of recording.
            summary.remarks[Remark.UNREADABLE] += 1
            name = item["metadata"].get("name")
            summary.note("unreadable", f"{self.kind} {name} was not understood: {error}")
        if deleted:
            self._forget(uid)

    def _forget(self, uid: str) -> None:
        self._known.discard(uid)
        self._recording.forget(uid, time.time())


@contextmanager
def _expecting_kubernetes() -> Iterator[None]:
    """A gateway in between may answer with JSON of its own."""
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise TransientError("the answer is not that of a Kubernetes API server") from error


PERIOD = 5.0
CALLS_PER_SECOND = 20
CALLS_AT_ONCE = 16
# A way that failed is left alone for this long, if it has never worked.
REST_SECONDS = 60.0

T = TypeVar("T")


class _ProxiedKubelets(KubeletClient):
    """Through the API server, which is all that most laptops can reach."""

    async def summary(self, node: str, decoder: Decoder[T], *, only_cpu_and_memory: bool) -> T:
        query = {"only_cpu_and_memory": str(only_cpu_and_memory).lower()}
        body = await self._kube.read(NODES.path(None, node, "proxy", "stats", "summary"), query)
        try:
            return decoder.decode(body)
        except DecodeError as error:
            raise TransientError(f"the kubelet of {node} sent no summary: {error}") from error


class UsageReader:
    def __init__(self, kube: KubeClient, settings: KubeletSettings, recording: Recording) -> None:
        self._recording = recording
        self._kubelets = proxied, direct = (
            _ProxiedKubelets(kube, settings),
            KubeletClient(kube, settings),
        )
        self._ways: dict[str, UsageSource] = {
            "the API server's node proxy": KubeletUsage(proxied),
            "the kubelets directly": KubeletUsage(direct),
            "metrics-server": MetricsServerUsage(kube),
        }
        self._worked: set[str] = set()
        self._failures: dict[str, str] = {}
        self._resting: dict[tuple[str, str], float] = {}
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._has_missed = False

    async def follow(self) -> None:
        while True:
            nodes = await self.read()
            await asyncio.sleep(max(PERIOD, nodes / CALLS_PER_SECOND))

    async def read(self) -> int:
        """Once for every node that runs a pod. Returns how many do."""
        now, places = time.monotonic(), self._recording.places()
        self._resting = {call: until for call, until in self._resting.items() if until > now}
        calls: dict[tuple[str, str], asyncio.Task[bool]] = {}

        async def read_place(node: str, namespace: str) -> None:
            for way, source in self._ways.items():
                if (call := (way, source.batch(namespace, node))) not in calls:
                    calls[call] = group.create_task(self._fetch(*call))
                if await calls[call]:
                    return
            self._has_missed = True

        async with asyncio.TaskGroup() as group:
            for node, namespaces in places.items():
                for namespace in namespaces:
                    group.create_task(read_place(node, namespace))
        return len(places)

    async def close(self) -> None:
        summary = self._recording.summary
        if ways := [way for way in self._ways if way in self._worked]:
            summary.note("meters", f"CPU time was read from {' and '.join(ways)}")
        if self._has_missed or not ways:
            for way, cause in self._failures.items():
                summary.note(way, f"CPU time could not be read from {way}: {cause}")
        for kubelets in self._kubelets:
            await kubelets.close()

    async def _fetch(self, way: str, batch: str) -> bool:
        if (way, batch) in self._resting:
            return False
        try:
            async with self._turns:
                samples = await self._ways[way].fetch(batch)
        except (TransientError, KeyError, ValueError) as error:
            self._failures[way] = str(error)
            if way not in self._worked:
                self._resting[way, batch] = time.monotonic() + REST_SECONDS
            return False
        self._worked.add(way)
        self._recording.measure(samples)
        return True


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
        kube = KubeClient(credentials)
        cleanup.push_async_callback(kube.close)
        meters = UsageReader(kube, kubelet, recording)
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


async def _list_all(kube: KubeClient, recording: Recording, listed: list[Watcher]) -> None:
    namespaces = recording.selection.namespaces or (None,)
    # Pods come first, since there is no trace without them.
    wanted = [*((kind, name) for kind in ("Pod", "Job") for name in namespaces), ("Node", None)]
    for kind, namespace in wanted:
        watcher = Watcher(kube, recording, kind, namespace)
        try:
            await watcher.list()
        except TransientError as error:
            code = error.code if isinstance(error, ApiError) else None
            text = f"Cannot list {watcher.subject}: {printable(str(error))}"
            if code != 403 or kind == "Pod":
                raise TransientError(text + _advice(code)) from error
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
