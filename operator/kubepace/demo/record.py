"""What is measured of one contestant, from its pod's status and its log alone."""

import re
from dataclasses import dataclass, field
from typing import Any

from kubepace.api.units import parse_cpu, parse_time
from kubepace.demo.contestants import DEADLINE_SECONDS, Contestant


@dataclass
class Record:
    """Times are seconds since the job was created."""

    contestant: Contestant
    created: float
    """In seconds since the epoch."""
    now: float = 0.0
    percent: int = 0
    ended: float | None = None
    failed: bool = False
    sizes: list[tuple[float, float]] = field(default_factory=list)
    """Each time from which the kubelet reported a new CPU request, and that request."""

    def see_pod(self, pod: dict[str, Any]) -> None:
        for container in pod["status"].get("containerStatuses", []):
            terminated = container["state"].get("terminated")
            state = terminated or container["state"].get("running")
            request = container.get("resources", {}).get("requests", {}).get("cpu")
            if state and request and not self.sizes:
                self.sizes.append((self._since_creation(state["startedAt"]), parse_cpu(request)))
            elif request and state and not terminated and parse_cpu(request) != self.sizes[-1][1]:
                self.sizes.append((self.now, parse_cpu(request)))
            if terminated:
                self.ended = self._since_creation(terminated["finishedAt"])
                self.failed = terminated["exitCode"] != 0

    def see_log_line(self, line: str) -> None:
        if match := re.fullmatch(r"(\d+)%", line.strip()):
            self.percent = min(int(match[1]), 100)

    @property
    def verdict(self) -> str:
        if self.failed:
            return "failed"
        if self._until > DEADLINE_SECONDS:
            return "late"
        return "running" if self.ended is None else "on time"

    def cpu_at(self, time: float) -> float:
        if time > self._until:
            return 0.0
        return next((cpu for since, cpu in reversed(self.sizes) if since <= time), 0.0)

    @property
    def peak_cpu(self) -> float:
        return max((cpu for _, cpu in self.sizes), default=0.0)

    @property
    def mean_cpu(self) -> float:
        """Over the time that its container ran."""
        if not self.sizes or self._until <= self.sizes[0][0]:
            return self.peak_cpu
        ends = [since for since, _ in self.sizes[1:]] + [self._until]
        held = sum(cpu * (end - since) for (since, cpu), end in zip(self.sizes, ends, strict=True))
        return held / (self._until - self.sizes[0][0])

    @property
    def resizes(self) -> int:
        return max(len(self.sizes) - 1, 0)

    @property
    def _until(self) -> float:
        return self.now if self.ended is None else self.ended

    def _since_creation(self, timestamp: str) -> float:
        return parse_time(timestamp) - self.created
