"""The program, and the three ways in which the demo runs it."""

from dataclasses import dataclass
from typing import Any

from kubepace.api.names import GROUP, VERSION
from kubepace.api.units import format_cpu
from kubepace.sandbox import BUSYBOX_IMAGE

Manifest = dict[str, Any]

DEADLINE_SECONDS = 80
GUESSED_CPU_SECONDS = 8
REAL_CPU_SECONDS = 16
# With the other two, about one core burns at once, which leaves the cluster room on two.
GENEROUS_CPU = 0.7
# Room to catch up later is what lets the DeadlineJob start small.
MAX_CPU = 1
LABEL = "demo.kubepace.io/contestant"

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
class Contestant:
    name: str
    title: str
    fixed_cpu: float | None
    """None for the one that kubepace sizes."""

    @property
    def manifest(self) -> Manifest:
        if self.fixed_cpu is None:
            return deadline_job(self.name)
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name},
            "spec": _job_spec(self.name, self.fixed_cpu),
        }


GUESSED_CPU = GUESSED_CPU_SECONDS / DEADLINE_SECONDS
PACED = Contestant("paced", "DeadlineJob, same guess", None)
CONTESTANTS = (
    Contestant("small", "Job, sized by the guess", GUESSED_CPU),
    Contestant("generous", "Job, sized generously", GENEROUS_CPU),
    PACED,
)


def deadline_job(name: str, suspend: bool = False) -> Manifest:
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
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


def _job_spec(name: str, cpu: float) -> Manifest:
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
