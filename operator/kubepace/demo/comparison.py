"""The two runs side by side on one cluster: their pools, their Jobs, and the reading of pods."""

import json
import os
import time
from statistics import fmean

from kubepace.api.units import format_cpu, parse_time
from kubepace.demo.batch import BATCH, POOL_LABEL, POOL_NODES
from kubepace.demo.measure import JobRecord, Run
from kubepace.sandbox import Cluster

# On a quiet machine, both runs have ended well before this.
GIVE_UP_SECONDS = 200
_TIMEOUT = 30


class Comparison:
    """The two runs. Each Job is submitted to both at the same moment."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.submitted = Run("As submitted", "as-submitted", cluster.nodes[:POOL_NODES], False)
        self.paced = Run("With kubepace", "with-kubepace", cluster.nodes[POOL_NODES:], True)
        self.runs = (self.submitted, self.paced)
        self.events: list[str] = []
        """What has happened to the paced pods, oldest first."""
        self._told: set[tuple[str, str]] = set()
        self._loads: list[float] = []
        for run in self.runs:
            cluster.kubectl("label", "nodes", *run.nodes, f"{POOL_LABEL}={run.pool}")
            cluster.kubectl("create", "namespace", run.pool)
        for run in self.runs:
            # A pod is refused until its service account exists, and its Job would back off.
            cluster.kubectl("wait", "--for=create", "serviceaccount/default", "-n", run.pool)
        self.began = time.time()

    @property
    def elapsed(self) -> float:
        return max(self.paced.now - self.began, 0.0)

    @property
    def is_over(self) -> bool:
        is_done = all(len(run.records) == len(BATCH) and not run.unfinished for run in self.runs)
        return is_done or self.elapsed >= GIVE_UP_SECONDS

    @property
    def load_per_core(self) -> float:
        """The machine's load average while the jobs ran."""
        return fmean(self._loads) / (os.cpu_count() or 1)

    def advance(self) -> None:
        """Submit the Jobs that are due, and read the pods."""
        self._submit(time.time() - self.began)
        answer = self._cluster.kubectl("get", "--raw=/api/v1/pods", timeout=_TIMEOUT)
        pods, now = json.loads(answer.stdout)["items"], time.time()
        for run in self.runs:
            run.observe(pods, now)
        self._loads.append(os.getloadavg()[0])
        for name, record in self.paced.records.items():
            if (event := self._latest_event(record)) and (name, event[0]) not in self._told:
                self._told.add((name, event[0]))
                self.events.append(f"{self.elapsed:3.0f} s  {name} {event[0]}{event[1]}")

    def _submit(self, elapsed: float) -> None:
        due = [
            job for job in BATCH if job.arrives <= elapsed and job.name not in self.paced.records
        ]
        if not (pairs := [(run, job) for job in due for run in self.runs]):
            return
        items = [job.manifest(run.pool, is_paced=run.is_paced) for run, job in pairs]
        created = self._cluster.kubectl(
            "create",
            "--filename=-",
            "--validate=false",
            "--output=jsonpath={.metadata.creationTimestamp} ",
            input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
            timeout=_TIMEOUT,
        )
        for (run, job), stamp in zip(pairs, created.stdout.split(), strict=True):
            run.records[job.name] = JobRecord(job, parse_time(stamp))

    def _latest_event(self, record: JobRecord) -> tuple[str, str] | None:
        """Return the last step that a pod has taken, and its details."""
        if record.node:
            size = f"{format_cpu(record.request)} of the {format_cpu(record.job.request)}"
            verb = "is steered to" if record.steered_to == record.node else "is scheduled on"
            return verb, f" {short_name(record.node)}, with {size} that it asked for"
        if record.held_until:
            latest = record.held_until - self.began
            return "is held", f" until a node has room, or until {latest:.0f} s at the latest"
        return None


def short_name(node: str) -> str:
    """Return a node's name without the cluster's, which kind puts first."""
    return node.rpartition("-")[2]
