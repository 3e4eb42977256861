"""Turns the usage source's readings of containers into one sample for each ready pod."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.scalers.spans import latest_span
from kubepace.adapters.scalers.workloads.allocation import measured_containers, total
from kubepace.adapters.scalers.workloads.pods import Pod
from kubepace.adapters.topics import Subscriber
from kubepace.adapters.usage.source import Meter, UsageSource
from kubepace.policy.deadlinejob.workload import Rate
from kubepace.policy.readings import Usage
from kubepace.policy.scaling.model import Amounts, Sample


@dataclass(frozen=True, slots=True)
class Track:
    """A container's newest readings of its CPU time, and the sample that they make."""

    readings: Sequence[Usage]
    sample: Sample | None


Tracks = dict[tuple[str, str, str], Track]


class PodSamples:
    def __init__(self, poller: Poller, usage: UsageSource, period: float) -> None:
        self._poller, self._usage, self._period = poller, usage, period

    @property
    def stale_after(self) -> float:
        # A reading is seen up to one poll late.
        return self._usage.stale_after + self._period

    def read(
        self, subscriber: Subscriber, namespace: str, ready: Sequence[Pod], container: str | None
    ) -> tuple[dict[str, Sample | None], str | None]:
        """The samples by pod, and why a poll fails. It never waits."""
        batches = {pod.name: self._usage.batch(namespace, pod.node) for pod in ready}
        feeds = {batch: self._follow(subscriber, batch) for batch in sorted(set(batches.values()))}
        samples = {}
        for pod in ready:
            tracks = feeds[batches[pod.name]].value or {}
            keys = ((namespace, pod.name, name) for name in measured_containers(pod, container))
            parts = [tracks[key].sample if key in tracks else None for key in keys]
            samples[pod.name] = _combined(parts, pod.ready_since)
        return samples, next((feed.error for feed in feeds.values() if feed.error), None)

    def _follow(self, subscriber: Subscriber, batch: str) -> Feed[Tracks]:
        fetch = partial(self._fetch, batch)
        feed = self._poller.follow(subscriber, ("load", batch), fetch, self._period)
        # A LoadScaler looks every few seconds anyway, and may span hundreds of nodes.
        subscriber.filter(feed.topic, lambda: False)
        return feed

    async def _fetch(self, batch: str, last: Tracks | None) -> Tracks:
        meters, known = await self._usage.fetch_with_memory(batch), last or {}
        return {
            key: _advanced(known.get(key), meter, self.stale_after) for key, meter in meters.items()
        }


def _advanced(track: Track | None, meter: Meter, stale_after: float) -> Track:
    new = meter.cpu
    if isinstance(new, Rate):
        used = Amounts(new.cores, meter.memory_bytes)
        return Track((), Sample(new.at - new.window, new.at, used))
    if track is None or not track.readings:
        return Track((new,), None)
    last = track.readings[-1]
    if new.at == last.at:
        return track
    if new.at < last.at or new.cpu_seconds < last.cpu_seconds:
        return Track((new,), None)
    span = latest_span([*track.readings, new], stale_after)
    if len(span) < 2:
        return Track(span, None)
    old = span[0]
    cores = (new.cpu_seconds - old.cpu_seconds) / (new.at - old.at)
    return Track(span, Sample(old.at, new.at, Amounts(cores, meter.memory_bytes)))


def _combined(parts: Sequence[Sample | None], ready_since: float | None) -> Sample | None:
    """Containers are sampled at different moments, and their sum is as old as its oldest part."""
    known = [part for part in parts if part]
    if len(known) < len(parts) or ready_since is None:
        return None
    since = min(part.since for part in known)
    # That would be the burn of its start, or the use of an earlier pod of the same name.
    if since < ready_since:
        return None
    used = Amounts(
        total(part.used.cores for part in known), total(part.used.memory_bytes for part in known)
    )
    return Sample(since, min(part.at for part in known), used)
