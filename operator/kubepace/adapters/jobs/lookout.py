"""Watches one container's samples for a job that is left alone, at far less than a reconcile."""

import time

from kubepace.adapters.poller import Feed
from kubepace.adapters.usage.source import Samples
from kubepace.policy.deadlinejob.attention import has_overrun, has_strayed
from kubepace.policy.readings import Usage


class Lookout:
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

    def is_news(self) -> bool:
        before, sample = self._last, (self._feed.value or {}).get(self._key)
        if self._feed.error or not isinstance(before, Usage) or not isinstance(sample, Usage):
            return True
        if sample.at <= before.at:
            return time.time() - sample.at > self._stale_after
        self._last = sample
        return has_overrun(self._expected_work, sample) or has_strayed(
            self._cores, self._held, before, sample
        )
