"""The demo's batch: ten Jobs, their program and their manifests, and the nodes that they run on.

It is a night's batch at a small scale. The jobs arrive one after another, differ in length, and
use a little over half of their requests. Together those need all the nodes of a pool.

Most deadlines are many times the run time. The operator has never timed these jobs, so it keeps
time for waits on I/O and for its first CPU samples (`deadlinejob/pacing/reserve.py`). A job of half
a minute can be held only until about three minutes before its deadline.
"""

from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import GROUP, PACED_LABEL, PLAN_GATE
from kubepace.api.units import format_cpu
from kubepace.sandbox import BUSYBOX_IMAGE

POOL_NODES = 3
# The two runs together then use about one core, which leaves the cluster room on two.
NODE_CPU = 0.4
POOL_LABEL = f"demo.{GROUP}/pool"
# The default least request is a quarter of such a node.
LEAST_CPU = 0.02

# The program computes checksums until the kernel has charged it a fixed CPU time, so that its work
# is the same on any machine. It pauses after each step, as for I/O, and so has a top speed. Fields
# 14 to 17 of /proc/self/stat count the time of the shell and its children in ticks.
_TICK_SECONDS, _STEP_TICKS = 0.01, 2
_PROGRAM = """
for due in $(seq {step} {step} {ticks}); do
  while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ a b c d _ </proc/self/stat
    [ $((a + b + c + d)) -lt "$due" ]
  do
    sha256sum /bin/sh >/dev/null || exit
  done
  usleep {pause}
done
"""


@dataclass(frozen=True, slots=True)
class BatchJob:
    """One Job of the batch. Times are in seconds, and CPU is in cores."""

    name: str
    arrives: int
    """When it is submitted, from the start of the demo."""
    seconds: int
    """How long it runs if nothing slows it."""
    use: float
    """The CPU that it uses if nothing slows it."""
    request: float
    deadline: int
    """When it is due, from its submission."""
    start: str = "Planned"

    @property
    def cpu_seconds(self) -> float:
        return self.seconds * self.use

    def manifest(self, pool: str, *, is_paced: bool) -> Json:
        """Return the Job for the pool and the namespace of that name."""
        container = {
            "name": "main",
            "image": BUSYBOX_IMAGE,
            "command": ["sh", "-c", self.program],
            "resources": {"requests": {"cpu": format_cpu(self.request), "memory": "32Mi"}},
        }
        pod: Json = {
            "restartPolicy": "Never",
            "nodeSelector": {POOL_LABEL: pool},
            "containers": [container],
        }
        settings = {
            "deadline": f"{self.deadline}s",
            "start": self.start,
            "cpu-seconds": str(round(self.cpu_seconds)),
            "cpu-min": format_cpu(LEAST_CPU),
            "cpu-max": format_cpu(self.request),
        }
        annotations = {f"{GROUP}/{name}": value for name, value in settings.items()}
        metadata: Json = {"name": self.name, "namespace": pool, "annotations": annotations}
        if is_paced:
            metadata["labels"] = {PACED_LABEL: "true"}
            # An operator outside the cluster serves no webhook that would add the gate.
            pod["schedulingGates"] = [{"name": PLAN_GATE}]
        spec = {"backoffLimit": 0, "template": {"spec": pod}}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}

    @property
    def program(self) -> str:
        pause = _STEP_TICKS * _TICK_SECONDS * (1 / self.use - 1)
        ticks = round(self.cpu_seconds / _TICK_SECONDS)
        return _PROGRAM.format(step=_STEP_TICKS, ticks=ticks, pause=round(pause * 1e6))


BATCH = (
    BatchJob("ingest", arrives=0, seconds=100, use=0.06, request=0.10, deadline=150, start="Now"),
    BatchJob("invoice", arrives=2, seconds=20, use=0.06, request=0.10, deadline=60, start="Now"),
    BatchJob("index", arrives=4, seconds=45, use=0.11, request=0.20, deadline=330),
    BatchJob("backup", arrives=7, seconds=60, use=0.08, request=0.15, deadline=360),
    BatchJob("encode", arrives=10, seconds=30, use=0.06, request=0.10, deadline=300),
    BatchJob("report", arrives=14, seconds=35, use=0.09, request=0.15, deadline=300),
    BatchJob("export", arrives=25, seconds=40, use=0.08, request=0.15, deadline=300),
    BatchJob("score", arrives=42, seconds=35, use=0.09, request=0.15, deadline=270),
    BatchJob("digest", arrives=55, seconds=30, use=0.06, request=0.10, deadline=270),
    BatchJob("notify", arrives=85, seconds=20, use=0.06, request=0.10, deadline=60, start="Now"),
)
