"""The demo's three jobs: their manifests, and what is measured while they run.

All run the same program. One Job is sized by a wrong guess, one generously, and the DeadlineJob
starts from the same wrong guess. They are measured from their pods' statuses and logs alone.
"""

import json
import re
import time
from dataclasses import dataclass, field

from kubepace.api.base import API_VERSION, Json
from kubepace.api.units import format_cpu, parse_cpu, parse_time
from kubepace.sandbox import BUSYBOX_IMAGE, Cluster

DEADLINE_SECONDS = 80
# A job that is still running by then is known to be late, and is reported as unfinished.
GIVE_UP_SECONDS = DEADLINE_SECONDS + 10
GUESSED_CPU_SECONDS = 8
GUESSED_CPU = GUESSED_CPU_SECONDS / DEADLINE_SECONDS
REAL_CPU_SECONDS = 16
# With the other two, about one core burns at once, which leaves the cluster room on two.
GENEROUS_CPU = 0.7
# Room to catch up later is what lets the DeadlineJob start small.
MAX_CPU = 1
LABEL = "demo.kubepace.io/variant"

# It spins until the kernel has charged it the CPU time, so that the work is the same on any
# machine. Fields 14 and 15 of /proc/self/stat count that time in hundredths of a second.
_PROGRAM = f"""
said=-1
while [ "$said" -lt 100 ]; do
  read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/self/stat
  percent=$(( (user + system) / {REAL_CPU_SECONDS} ))
  if [ "$percent" -gt "$said" ]; then
    said=$percent
    echo "$percent%"
  fi
done
"""


@dataclass(frozen=True)
class Variant:
    """One of the three ways in which the demo runs its program."""

    name: str
    title: str
    fixed_cpu: float | None
    """The CPU request, or None for the job that kubepace sizes."""

    @property
    def manifest(self) -> Json:
        if self.fixed_cpu is None:
            return deadline_job(self.name)
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name},
            "spec": _job_spec(self.name, self.fixed_cpu),
        }


PACED = Variant("paced", "DeadlineJob, same guess", None)
VARIANTS = (
    Variant("small", "Job, sized by the guess", GUESSED_CPU),
    Variant("generous", "Job, sized generously", GENEROUS_CPU),
    PACED,
)


def deadline_job(name: str, suspend: bool = False) -> Json:
    return {
        "apiVersion": API_VERSION,
        "kind": "DeadlineJob",
        "metadata": {"name": name},
        "spec": {
            "suspend": suspend,
            "deadline": f"{DEADLINE_SECONDS}s",
            # So short a deadline has no room for a second run, and it would not be slowed at all.
            "reserve": 0,
            "cpu": {"max": MAX_CPU},
            "work": {"cpuSeconds": GUESSED_CPU_SECONDS},
            "progress": {"log": {}},
            "job": _job_spec(name, GUESSED_CPU),
        },
    }


def _job_spec(name: str, cpu: float) -> Json:
    # The limit stands in for a busy cluster, where a pod gets no more than it asked for.
    size = {"cpu": format_cpu(cpu)}
    container = {
        "name": "main",
        "image": BUSYBOX_IMAGE,
        "command": ["sh", "-c", _PROGRAM],
        "resources": {"requests": size, "limits": size},
    }
    return {
        "backoffLimit": 0,
        "template": {
            "metadata": {"labels": {LABEL: name}},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        },
    }


@dataclass
class JobRecord:
    """What is measured of one job. Times are seconds since it was created."""

    variant: Variant
    created: float
    """When the job was created, in seconds since the epoch."""
    now: float = 0.0
    percent: int = 0
    ended: float | None = None
    failed: bool = False
    sizes: list[tuple[float, float]] = field(default_factory=list)
    """Each time from which the kubelet reported a new CPU request, and that request."""

    def observe_pod(self, pod: Json) -> None:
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

    def observe_log_line(self, line: str) -> None:
        if match := re.fullmatch(r"(\d+)%", line.strip()):
            self.percent = min(int(match[1]), 100)

    @property
    def result(self) -> str:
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
        """The mean CPU request over the time that its container ran."""
        if not self.sizes or self._until <= self.sizes[0][0]:
            return self.peak_cpu
        ends = [since for since, _ in self.sizes[1:]] + [self._until]
        total = sum(cpu * (end - since) for (since, cpu), end in zip(self.sizes, ends, strict=True))
        return total / (self._until - self.sizes[0][0])

    @property
    def resizes(self) -> int:
        return max(len(self.sizes) - 1, 0)

    @property
    def _until(self) -> float:
        return self.now if self.ended is None else self.ended

    def _since_creation(self, timestamp: str) -> float:
        return parse_time(timestamp) - self.created


# There is only one paced pod, so its name at the start of a decision is noise.
_POD_NAME = re.compile(rf"^{PACED.name}-\S+ ")


class Comparison:
    """The three jobs, which are created together and then followed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.decisions: list[str] = []
        """Why the operator did what it did, in its own words, oldest first."""
        everything = {"apiVersion": "v1", "kind": "List", "items": [v.manifest for v in VARIANTS]}
        stamps = cluster.kubectl(
            "create",
            "--filename=-",
            "--output=jsonpath={.metadata.creationTimestamp} ",
            input=json.dumps(everything),
        ).stdout.split()
        self.records = [
            JobRecord(variant, parse_time(stamp))
            for variant, stamp in zip(VARIANTS, stamps, strict=True)
        ]

    @property
    def elapsed(self) -> float:
        return self.records[0].now

    @property
    def is_over(self) -> bool:
        return self.elapsed >= GIVE_UP_SECONDS or all(r.ended is not None for r in self.records)

    def refresh(self) -> None:
        answer = self._cluster.kubectl("get", "pods,deadlinejobs", "--output=json", timeout=20)
        now = time.time()
        for record in self.records:
            record.now = now - record.created
        by_name = {record.variant.name: record for record in self.records}
        unfinished = {}
        for item in json.loads(answer.stdout)["items"]:
            metadata = item["metadata"]
            if item["kind"] == "Pod":
                record = by_name[metadata["labels"][LABEL]]
                record.observe_pod(item)
                if record.sizes and record.percent < 100:
                    unfinished[metadata["name"]] = record
            elif metadata["name"] == PACED.name:
                self._read_decisions(item, by_name[PACED.name].created)
        if unfinished:
            self._read_logs(unfinished)

    def _read_decisions(self, deadline_job: Json, created: float) -> None:
        self.decisions = [
            f"{parse_time(decision['at']) - created:3.0f} s  "
            + _POD_NAME.sub("", decision["message"])
            for decision in deadline_job.get("status", {}).get("decisions", [])
        ]

    def _read_logs(self, by_pod: dict[str, JobRecord]) -> None:
        names = ",".join(record.variant.name for record in by_pod.values())
        last_lines = ("logs", f"--selector={LABEL} in ({names})", "--tail=1", "--prefix")
        for line in self._cluster.kubectl(*last_lines, check=False, timeout=20).stdout.splitlines():
            source, _, text = line.partition(" ")
            for pod, record in by_pod.items():
                if source.startswith(f"[pod/{pod}/"):
                    record.observe_log_line(text)
