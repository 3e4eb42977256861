"""MERGED: Gathers the CPU time and the progress of running pods.

Watches one container's samples for a job that is left alone, at far less than a reconcile.
"""

import time
from collections.abc import Callable
from functools import partial

import aiohttp
from yarl import URL

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import HttpProgress
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.clients.usage import Samples, UsageSource
from kubepace.common.errors import TransientError, describe
from kubepace.common.metrics import count_call
from kubepace.common.poller import Feed, Poller
from kubepace.common.samples import Progress, Rate, Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.progress_status import LogReading
from kubepace.deadlinejob.policy.requeue import has_overrun, usage_has_changed
from kubepace.deadlinejob.policy.workload import Readings, Run
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.replies import parse_fraction
from kubepace.deadlinejob.targets.kubernetes.log_tails import LogTails
from kubepace.deadlinejob.targets.queried_progress import (
    QueriedProgress,
    progress_period,
    with_progress_feed,
)
from kubepace.kube.client import KubeClient


class SampleFilter:
    __slots__ = ("_cores", "_expected_work", "_feed", "_held", "_key", "_last", "_stale_after")

    def __init__(
        self,
        feed: Feed[Samples],
        key: tuple[str, str, str],
        known: list[list[float]],
        held: float,
        stale_after: float,
        expected_work: float | None = None,
    ) -> None:
        """`known` is the samples on record, which the one in the feed may be newer than."""
        self._feed, self._key, self._held, self._stale_after = feed, key, held, stale_after
        self._last = (feed.value or {}).get(key)
        self._cores, self._expected_work = held, expected_work
        if isinstance(last := self._last, Usage):
            for at, cpu_seconds in known:
                if at < last.at - 1:
                    self._cores = (last.cpu_seconds - cpu_seconds) / (last.at - at)

    def should_wake(self) -> bool:
        before, sample = self._last, (self._feed.value or {}).get(self._key)
        if self._feed.error or not isinstance(before, Usage) or not isinstance(sample, Usage):
            return True
        if sample.at <= before.at:
            return time.time() - sample.at > self._stale_after
        self._last = sample
        return has_overrun(self._expected_work, sample) or usage_has_changed(
            self._cores, self._held, before, sample
        )


HTTP_TIMEOUT = aiohttp.ClientTimeout(total=2)
HTTP_BYTES = 4096


class PodReadings:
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
        self._session = aiohttp.ClientSession(
            timeout=HTTP_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()
        )

    async def close(self) -> None:
        self._tails.close()
        await self._session.close()

    def read(
        self,
        job: DeadlineJob,
        subscriber: Subscriber,
        run: Run,
        pod: Json,
        container: str,
        job_name: str,
    ) -> Readings:
        """Never waits: it answers with what the polls have brought so far."""
        namespace, progress = job.metadata.namespace, job.spec.progress
        batch = self._usage.batch(namespace, pod["spec"]["nodeName"])
        usage: Feed[Samples] = self._poller.follow(
            subscriber, ("usage", batch), lambda _: self._usage.fetch(batch), self._period
        )
        key = namespace, run.name, container
        record = next((each for each in job.status.runs if each.id == run.id), None)
        known, expected_work = (record.samples, record.expected_work) if record else ([], None)
        lookout = SampleFilter(
            usage, key, known, run.allocated, self._usage.stale_after, expected_work
        )
        subscriber.filter(usage.topic, lookout.should_wake)
        readings = Readings(
            usage=(usage.value or {}).get(key),
            is_waiting=usage.is_waiting,
            usage_error=usage.error,
            stale_after=self._usage.stale_after,
            sample_period=self._usage.sample_period,
        )
        if progress is None:
            return readings
        period, source = progress_period(job, self._period), progress.model_dump_json()
        if progress.log and usage.is_waiting:
            # Lines are judged against CPU time as they are read.
            return readings
        if progress.log:
            reading = LogReading(progress, run, record or RunStatus(id=run.id, name=run.name))
            tail = partial(
                self._read_log, pod, container, reading, lambda: (usage.value or {}).get(key)
            )
            log = self._poller.follow(subscriber, (run.id, source), tail, period)
            return with_progress_feed(readings, log, log=log.value)
        if progress.http:
            fetch = partial(self._ask_pod, pod, progress.http)
            feed = self._poller.follow(subscriber, (run.id, source), fetch, period)
            return with_progress_feed(readings, feed, value=feed.value)
        names = {"job": job_name, "pod": run.name}
        return self.queried.add_to(readings, job, subscriber, run.started_at or 0.0, names)

    async def _read_log(
        self,
        pod: Json,
        container: str,
        reading: LogReading,
        newest: Callable[[], Usage | Rate | None],
        before: ReaderState | None,
    ) -> ReaderState:
        memory = reading.latest(before)
        reader = partial(reading.read, memory, newest())
        return await self._tails.read(pod, container, memory.read_until, reader)

    async def _ask_pod(self, pod: Json, http: HttpProgress, _: Progress | None) -> Progress:
        # A host-network pod has the node's address, where other services listen.
        if pod["spec"].get("hostNetwork"):
            raise TransientError("progress.http is not used for a pod on the host's network")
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
                    while len(body) <= HTTP_BYTES and (
                        chunk := await response.content.read(HTTP_BYTES)
                    ):
                        body += chunk
                return Progress(time.time(), parse_fraction(body, http.total))
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                raise TransientError(f"GET {http.path}: {describe(error)}") from error
