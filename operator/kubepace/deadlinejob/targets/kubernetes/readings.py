"""The readings of a running pod: its CPU time, its peak memory, and its progress.

All of them come from background polls, so a dead node holds up no reconcile.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import HttpProgress
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.units import format_time
from kubepace.clients.usage import ContainerKey, Samples, UsageSource, fetch_with_peaks
from kubepace.common.errors import TransientError, describe
from kubepace.common.metrics import count_call
from kubepace.common.samples import Progress, Usage
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.policy.progress_status import LogReading
from kubepace.deadlinejob.policy.requeue import (
    has_new_peak,
    has_overrun,
    progress_has_strayed,
    usage_has_changed,
)
from kubepace.deadlinejob.policy.workload import Readings, Run, RunState
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.replies import parse_fraction
from kubepace.deadlinejob.targets import queried_progress
from kubepace.deadlinejob.targets.queried_progress import QueriedProgress, with_progress_feed
from kubepace.kube.client import PODS, KubeClient

HTTP_TIMEOUT = aiohttp.ClientTimeout(total=2)
HTTP_BYTES = 4096
LOG_LINES = 500
LOG_BYTES = 512 * 1024
# These bound the tails in memory, and leave connections to the API server for other calls.
TAILS_PER_NAMESPACE = 32
# A node gets fewer, so that a dead one cannot take all those of a namespace.
TAILS_PER_NODE = 8
# These are shares of one core. A Python thread that never rests would slow the event loop too.
NAMESPACE_SHARE = 0.2
TOTAL_SHARE = 0.5
SHORTEST_REST = 0.05


class PodReadings:
    """The source of the usage and progress readings of Kubernetes pods."""

    def __init__(
        self,
        kube: KubeClient,
        poller: Poller,
        usage: UsageSource,
        queried: QueriedProgress,
        period: float,
    ) -> None:
        self._tails, self._poller, self._usage = LogTails(kube), poller, usage
        self.queried, self._period = queried, period
        no_cookies = aiohttp.DummyCookieJar()
        self._session = aiohttp.ClientSession(timeout=HTTP_TIMEOUT, cookie_jar=no_cookies)

    async def close(self) -> None:
        self._tails.close()
        await self._session.close()

    def add_to(
        self,
        run: Run,
        job: DeadlineJob,
        subscriber: Subscriber,
        pod: Json,
        container: str,
        name: str,
    ) -> Run:
        """Give a running run what the polls have brought so far. `name` is that of its Job."""
        if run.state is not RunState.RUNNING:
            return run
        namespace, progress, source = job.metadata.namespace, job.spec.progress, self._usage
        batch = source.batch(namespace, pod["spec"]["nodeName"])
        key = namespace, run.name, container
        usage: Feed[Samples] = self._poller.follow(
            subscriber, ("usage", batch), partial(fetch_with_peaks, source, batch), self._period
        )
        record = next((each for each in job.status.runs if each.id == run.id), None)
        known, expected_work = (record.samples, record.expected_work) if record else ([], None)
        # The poll forgets a container that has ended, so its peak must be stored before that.
        keeps_peak = job.spec.work.history_key is not None
        samples = SampleFilter(
            usage,
            key,
            known,
            run.allocated,
            source.stale_after,
            expected_work,
            keeps_peak=keeps_peak,
        )
        subscriber.filter(usage.topic, samples.should_wake)
        readings = Readings(
            usage=(usage.value or {}).get(key),
            is_waiting=usage.is_waiting,
            usage_error=usage.error,
            stale_after=source.stale_after,
            sample_period=source.sample_period,
        )
        # Lines of a log are judged against CPU time as they are read, so they wait for it.
        if progress is None or (progress.log and usage.is_waiting):
            return replace(run, readings=readings)
        period = queried_progress.progress_period(job, self._period)
        poll = run.id, progress.model_dump_json()
        if progress.log:
            reading = LogReading(progress, run, record or RunStatus(id=run.id, name=run.name))

            async def read_log(before: ReaderState | None) -> ReaderState:
                state = reading.latest(before)
                reader = partial(reading.read, state, (usage.value or {}).get(key))
                return await self._tails.read(pod, container, state.read_until, reader)

            log = self._poller.follow(subscriber, poll, read_log, period)
            readings = with_progress_feed(readings, log, log=log.value)
            subscriber.filter(log.topic, LogFilter(log, samples.share_per_second).should_wake)
        elif progress.http:
            ask = partial(self._ask_pod, pod, progress.http)
            feed = self._poller.follow(subscriber, poll, ask, period)
            readings = with_progress_feed(readings, feed, value=feed.value)
        else:
            names = {"job": name, "pod": run.name}
            readings = self.queried.add_to(readings, job, subscriber, run.started_at or 0.0, names)
        return replace(run, readings=readings)

    async def _ask_pod(self, pod: Json, http: HttpProgress, _: Progress | None) -> Progress:
        # A host-network pod has the node's address, where other services listen.
        if pod["spec"].get("hostNetwork"):
            raise TransientError("A pod on the host's network is not asked for its progress")
        if "podIP" not in pod["status"]:
            raise TransientError("The pod has no address")
        origin = URL.build(scheme="http", host=pod["status"]["podIP"], port=http.port)
        url = f"{origin}{http.path}"
        with count_call("pod") as call:
            try:
                async with self._session.get(url, allow_redirects=False) as response:
                    call.status = response.status
                    if response.status != 200:
                        raise TransientError(f"GET {http.path} answered {response.status}, not 200")
                    body = b""
                    async for chunk in response.content.iter_chunked(HTTP_BYTES):
                        if len(body := body + chunk) > HTTP_BYTES:
                            break
                return Progress(time.time(), parse_fraction(body, http.total))
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                raise TransientError(f"GET {http.path}: {describe(error)}") from error


class SampleFilter:
    """The cheap check of whether a container's new sample should wake its job for a reconcile."""

    __slots__ = (
        "_allocated",
        "_cores",
        "_expected_work",
        "_feed",
        "_key",
        "_last",
        "_peaked",
        "_stale_after",
    )

    def __init__(
        self,
        feed: Feed[Samples],
        key: ContainerKey,
        known: list[list[float]],
        allocated: float,
        stale_after: float,
        expected_work: float | None = None,
        *,
        keeps_peak: bool = False,
    ) -> None:
        """`known` has the samples in the status. The one in the feed may be newer."""
        self._feed, self._key, self._stale_after = feed, key, stale_after
        self._last = (feed.value or {}).get(key)
        self._peaked = self._last if keeps_peak else None
        """The sample whose peak memory is in the status, if the job keeps that."""
        self._allocated, self._cores, self._expected_work = allocated, allocated, expected_work
        if isinstance(last := self._last, Usage):
            for at, cpu_seconds in known:
                if at < last.at - 1:
                    self._cores = (last.cpu_seconds - cpu_seconds) / (last.at - at)

    @property
    def share_per_second(self) -> float | None:
        """The share of its expected work that the container does in a second."""
        return self._cores / self._expected_work if self._expected_work else None

    def should_wake(self) -> bool:
        before, sample = self._last, (self._feed.value or {}).get(self._key)
        if self._feed.error or not isinstance(before, Usage) or not isinstance(sample, Usage):
            return True
        if sample is not before and self._peaked and has_new_peak(self._peaked, sample):
            return True
        if sample.at <= before.at:
            return time.time() - sample.at > self._stale_after
        self._last = sample
        has_changed = usage_has_changed(self._cores, self._allocated, before, sample)
        return has_changed or has_overrun(self._expected_work, sample)


class LogFilter:
    """The cheap check of whether a log's new lines should wake its job for a reconcile."""

    __slots__ = ("_error", "_feed", "_read_at", "_seen", "_share_per_second")

    def __init__(self, feed: Feed[ReaderState], share_per_second: float | None) -> None:
        self._feed, self._share_per_second = feed, share_per_second
        self._seen, self._read_at, self._error = feed.value, feed.read_at, feed.error

    def should_wake(self) -> bool:
        feed, rate = self._feed, self._share_per_second
        if feed.error != self._error or feed.value == self._seen:
            return feed.error != self._error
        seen, report = (state and state.progress for state in (self._seen, feed.value))
        if not (seen and report and rate and self._read_at and feed.read_at):
            return True
        return progress_has_strayed(seen, report, rate * (feed.read_at - self._read_at))


class _Share:
    """A share of the log reader's CPU time, which its users take in turn."""

    def __init__(self, share: float) -> None:
        self._share, self._free_at, self._turn = share, 0.0, asyncio.Lock()

    async def __aenter__(self) -> None:
        await self._turn.acquire()
        try:
            if (rest := self._free_at - time.monotonic()) > SHORTEST_REST:
                await asyncio.sleep(rest)
        except asyncio.CancelledError:
            self._turn.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._turn.release()

    def charge(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() - seconds) + seconds / self._share

    @property
    def is_unused(self) -> bool:
        return not self._turn.locked() and self._free_at < time.monotonic()


class LogTails:
    """The fetcher of the tails of pods' logs, which it reads in a thread that namespaces share."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._thread = ThreadPoolExecutor(1, "log-reader")
        self._total = _Share(TOTAL_SHARE)
        self._shares: dict[str, _Share] = {}
        self._slots: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def read(
        self, pod: Json, container: str, since: float | None, reader: Callable[[bytes], ReaderState]
    ) -> ReaderState:
        """Fetch a tail and run `reader` on it. A namespace beyond its share is made to wait."""
        namespace, node = pod["metadata"]["namespace"], pod["spec"]["nodeName"]
        async with (
            self._slots.setdefault((namespace, node), asyncio.Semaphore(TAILS_PER_NODE)),
            self._slots.setdefault(namespace, asyncio.Semaphore(TAILS_PER_NAMESPACE)),
        ):
            tail = await self._fetch(namespace, pod["metadata"]["name"], container, since)
            share = self._share_of(namespace)

            def charged() -> ReaderState:
                began = time.thread_time()
                try:
                    return reader(tail)
                finally:
                    for each in (share, self._total):
                        each.charge(time.thread_time() - began)

            async with share, self._total:
                return await asyncio.get_running_loop().run_in_executor(self._thread, charged)

    def _share_of(self, namespace: str) -> _Share:
        if namespace not in self._shares:
            self._shares = {
                name: each
                for name, each in self._shares.items()
                if name in self._slots or not each.is_unused
            }
            self._shares[namespace] = _Share(NAMESPACE_SHARE)
        return self._shares[namespace]

    async def _fetch(self, namespace: str, pod: str, container: str, since: float | None) -> bytes:
        query = {
            "container": container,
            "timestamps": "true",
            "tailLines": str(LOG_LINES),
            "limitBytes": str(LOG_BYTES),
        }
        if since is not None:
            query["sinceTime"] = format_time(since)
        try:
            return await self._kube.read(PODS.path(namespace, pod, "log"), query)
        except TransientError as error:
            raise TransientError(f"The log cannot be read: {error}") from error
