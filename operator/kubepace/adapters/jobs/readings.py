"""Gathers the CPU time and the progress of running pods."""

import time
from collections.abc import Callable
from functools import partial

import aiohttp
from yarl import URL

from kubepace.adapters.errors import OutsideError, describe
from kubepace.adapters.jobs.log_tails import LogTails
from kubepace.adapters.jobs.lookout import Lookout
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.metrics import counted
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.queried_progress import QueriedProgress, progress_period, with_progress_feed
from kubepace.adapters.topics import Subscriber
from kubepace.adapters.usage.source import Samples, UsageSource
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import HttpProgress
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.policy.deadlinejob.reports import LogReading
from kubepace.policy.deadlinejob.workload import Rate, Readings, Run
from kubepace.policy.progress import Memory, parse_fraction
from kubepace.policy.readings import Progress, Usage

HTTP_TIMEOUT = aiohttp.ClientTimeout(total=2)
HTTP_BYTES = 4096


class PodReadings:
    def __init__(
        self,
        kube: Kube,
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
        lookout = Lookout(usage, key, known, run.held, self._usage.stale_after, expected_work)
        subscriber.filter(usage.topic, lookout.is_news)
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
        before: Memory | None,
    ) -> Memory:
        memory = reading.latest(before)
        reader = partial(reading.read, memory, newest())
        return await self._tails.read(pod, container, memory.read_until, reader)

    async def _ask_pod(self, pod: Json, http: HttpProgress, _: Progress | None) -> Progress:
        # A host-network pod has the node's address, where other services listen.
        if pod["spec"].get("hostNetwork"):
            raise OutsideError("progress.http is not used for a pod on the host's network")
        if "podIP" not in pod["status"]:
            raise OutsideError("The pod has no address")
        origin = URL.build(scheme="http", host=pod["status"]["podIP"], port=http.port)
        url = f"{origin}{http.path}"
        with counted("pod") as call:
            try:
                async with self._session.get(url, allow_redirects=False) as response:
                    call.status = response.status
                    if response.status != 200:
                        raise OutsideError(f"GET {http.path} answered {response.status}, not 200")
                    body = b""
                    while len(body) <= HTTP_BYTES and (
                        chunk := await response.content.read(HTTP_BYTES)
                    ):
                        body += chunk
                return Progress(time.time(), parse_fraction(body, http.total))
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                raise OutsideError(f"GET {http.path}: {describe(error)}") from error
