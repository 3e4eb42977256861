"""MERGED: Starting the three jobs together, and following them.

What is measured of one contestant, from its pod's status and its log alone.
"""

import json
import re
import time
from dataclasses import dataclass, field
from typing import Any

from kubepace.api.units import parse_cpu, parse_time
from kubepace.demo.jobs import CONTESTANTS, DEADLINE_SECONDS, LABEL, PACED, Contestant
from kubepace.sandbox import Cluster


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


# A job that is still running by then is known to be late, and is reported as unfinished.
PATIENCE_SECONDS = DEADLINE_SECONDS + 10
# There is only one paced pod, so its name at the start of a decision is noise.
_POD_NAME = re.compile(rf"^{PACED.name}-\S+ ")


class Race:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.decisions: list[str] = []
        """Why the operator did what it did, in its own words, oldest first."""
        everything = {
            "apiVersion": "v1",
            "kind": "List",
            "items": [c.manifest for c in CONTESTANTS],
        }
        stamps = cluster.kubectl(
            "create",
            "--filename=-",
            "--output=jsonpath={.metadata.creationTimestamp} ",
            input=json.dumps(everything),
        ).stdout.split()
        self.records = [
            Record(contestant, parse_time(stamp))
            for contestant, stamp in zip(CONTESTANTS, stamps, strict=True)
        ]

    @property
    def elapsed(self) -> float:
        return self.records[0].now

    @property
    def is_over(self) -> bool:
        return self.elapsed >= PATIENCE_SECONDS or all(r.ended is not None for r in self.records)

    def refresh(self) -> None:
        answer = self._cluster.kubectl("get", "pods,deadlinejobs", "--output=json", timeout=20)
        now = time.time()
        for record in self.records:
            record.now = now - record.created
        by_name = {record.contestant.name: record for record in self.records}
        unfinished = {}
        for item in json.loads(answer.stdout)["items"]:
            metadata = item["metadata"]
            if item["kind"] == "Pod":
                record = by_name[metadata["labels"][LABEL]]
                record.see_pod(item)
                if record.sizes and record.percent < 100:
                    unfinished[metadata["name"]] = record
            elif metadata["name"] == PACED.name:
                self._read_decisions(item, by_name[PACED.name].created)
        if unfinished:
            self._read_logs(unfinished)

    def _read_decisions(self, deadline_job: dict[str, Any], created: float) -> None:
        self.decisions = [
            f"{parse_time(decision['at']) - created:3.0f} s  "
            + _POD_NAME.sub("", decision["message"])
            for decision in deadline_job.get("status", {}).get("decisions", [])
        ]

    def _read_logs(self, by_pod: dict[str, Record]) -> None:
        names = ",".join(record.contestant.name for record in by_pod.values())
        last_lines = ("logs", f"--selector={LABEL} in ({names})", "--tail=1", "--prefix")
        for line in self._cluster.kubectl(*last_lines, check=False, timeout=20).stdout.splitlines():
            source, _, text = line.partition(" ")
            for pod, record in by_pod.items():
                if source.startswith(f"[pod/{pod}/"):
                    record.see_log_line(text)
