"""The CPU counter of a container that uses what it requests, as a kubelet would report it."""

import json
import random
import time
from datetime import UTC, datetime

from benchmarks.scale.client import Json
from benchmarks.scale.nodes import SAMPLE_SECONDS
from kubepace.api.units import millicores, parse_time

NOISE = 0.02
SLOWED, SLOW_SAMPLES = 0.5, 2


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def cores_of(container: Json) -> float:
    return millicores(container["resources"]["requests"]["cpu"]) / 1000


class Container:
    def __init__(self, pod: Json) -> None:
        self._reference = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        self._started = pod["status"]["startTime"]
        self.cores = cores_of(pod["spec"]["containers"][0])
        self._at, self._used = parse_time(self._started), 0.0
        self._next = self._at + random.uniform(0, SAMPLE_SECONDS[1])
        self._entry = ""
        self._slow_samples, self._surplus = 0, 0.0
        self.behind_at: float | None = None
        """The time of the first sample that shows its job behind."""
        self.served_at: float | None = None
        """When that sample was first asked for."""
        self.resized_at: float | None = None

    def fall_behind(self, cpu_seconds: float) -> None:
        """The next samples show a slowdown, and the one after them this much work beyond the plan.

        A slowdown alone takes minutes to put a job with hours to go behind, and no one sample
        would be the first to show it.
        """
        self._advance(time.time())
        self._slow_samples, self._surplus = SLOW_SAMPLES, cpu_seconds

    def resize(self, cores: float, now: float) -> None:
        if self.served_at and not self.resized_at and cores > self.cores:
            self.resized_at = now
        self._advance(now)
        self.cores = cores

    def entry(self, now: float) -> str:
        """Its pod's part of /stats/summary."""
        self._advance(now)
        if self.behind_at and not self.served_at:
            self.served_at = now
        self._entry = self._entry or self._render()
        return self._entry

    def _advance(self, now: float) -> None:
        while self._next <= now:
            rate = self.cores * (SLOWED if self._slow_samples else 1) * random.gauss(1, NOISE)
            self._used += rate * (self._next - self._at)
            self._at, self._entry = self._next, ""
            self._next += random.uniform(*SAMPLE_SECONDS)
            if self._slow_samples:
                self._slow_samples -= 1
            elif self._surplus:
                self._used += self._surplus
                self._surplus, self.behind_at = 0.0, self._at

    def _render(self) -> str:
        # A kubelet cuts its times to whole seconds.
        at = stamp(self._at)
        cpu = {
            "time": at,
            "usageNanoCores": int(self.cores * 1e9),
            "usageCoreNanoSeconds": int(self._used * 1e9),
        }
        memory = {
            "time": at,
            "usageBytes": 201_326_592,
            "workingSetBytes": 184_549_376,
            "rssBytes": 167_772_160,
            "pageFaults": 51_234,
            "majorPageFaults": 12,
        }
        stats = {"startTime": self._started, "cpu": cpu, "memory": memory}
        containers = [{"name": "main", **stats}]
        return json.dumps({"podRef": self._reference, "containers": containers, **stats})
