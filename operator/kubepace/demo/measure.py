"""What is measured of one run of the batch. It is all read from the pods, and none from kubepace.

Times are seconds since the epoch. Those that the results rest on are the API server's own: when a
Job was created, when its pod was bound to a node, and when its container ended.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from kubepace.api.base import Json
from kubepace.api.names import RELEASE_BY_ANNOTATION
from kubepace.api.units import parse_cpu, parse_time
from kubepace.demo.batch import NODE_CPU, BatchJob
from kubepace.kube.objects import condition
from kubepace.planner.policy.gate import annotated_time
from kubepace.scheduling.fit import PREFERRED


@dataclass(slots=True)
class JobRecord:
    """What has been seen of one Job and its pod."""

    job: BatchJob
    created_at: float
    request: float = 0.0
    """The CPU that its pod requests now."""
    held_until: float | None = None
    """The latest start that its pod last carried. None if it was never held."""
    steered_to: str | None = None
    node: str | None = None
    bound_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    has_failed: bool = False

    def observe(self, pod: Json, now: float) -> None:
        spec, status = pod["spec"], pod["status"]
        self.request = parse_cpu(spec["containers"][0]["resources"]["requests"]["cpu"])
        self.held_until = annotated_time(pod, RELEASE_BY_ANNOTATION) or self.held_until
        if terms := spec.get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED):
            self.steered_to = terms[0]["preference"]["matchExpressions"][0]["values"][0]
        scheduled = condition(pod, "PodScheduled")
        if scheduled.get("status") == "True" and self.node is None:
            self.node, self.bound_at = spec["nodeName"], parse_time(scheduled["lastTransitionTime"])
        self.has_failed = status["phase"] == "Failed"
        for container in status.get("containerStatuses", ()):
            state = container["state"]
            if since := (state.get("running") or state.get("terminated", {})).get("startedAt"):
                self.started_at = parse_time(since)
            if ended := state.get("terminated"):
                self.has_failed = ended["exitCode"] != 0
                self.ended_at = parse_time(ended["finishedAt"]) if ended["finishedAt"] else None
        if self.has_failed and self.ended_at is None:
            self.ended_at = now  # The kubelet refused it, so no container has a time.

    @property
    def is_on_time(self) -> bool:
        due = self.created_at + self.job.deadline
        return self.ended_at is not None and self.ended_at <= due and not self.has_failed

    @property
    def is_held(self) -> bool:
        return self.held_until is not None and self.node is None

    def is_on_node(self, at: float) -> bool:
        return self.bound_at is not None and self.bound_at <= at < (self.ended_at or math.inf)


@dataclass(slots=True)
class Run:
    """One of the two runs of the batch, which has a namespace and a pool of nodes to itself."""

    title: str
    pool: str
    """The name of its namespace and of its pool."""
    nodes: Sequence[str]
    is_paced: bool
    records: dict[str, JobRecord] = field(default_factory=dict)
    now: float = 0.0
    history: list[tuple[float, dict[str, float]]] = field(default_factory=list)
    """Each time at which the pods were read, with the CPU that they requested on each node."""

    def observe(self, pods: Sequence[Json], now: float) -> None:
        for pod in pods:
            metadata = pod["metadata"]
            if metadata["namespace"] == self.pool:
                self.records[metadata["labels"]["job-name"]].observe(pod, now)
        self.now = now
        requested = {node: sum(r.request for r in self.jobs_on(node)) for node in self.nodes}
        self.history.append((now, requested))

    def jobs_on(self, node: str) -> list[JobRecord]:
        return [r for r in self.records.values() if r.node == node and r.ended_at is None]

    @property
    def unfinished(self) -> list[JobRecord]:
        return [record for record in self.records.values() if record.ended_at is None]

    @property
    def node_minutes(self) -> float:
        """The time for which each node had a pod, summed over the nodes."""
        return self._minutes_of(_nodes_in_use)

    @property
    def packed_node_minutes(self) -> float:
        """The same if the written requests had at every moment filled the fewest nodes."""
        return self._minutes_of(
            lambda pods: math.ceil(sum(each.job.request for each in pods) / NODE_CPU - 1e-6)
        )

    @property
    def peak_nodes(self) -> int:
        return max((_nodes_in_use(pods) for _, pods in self._stretches()), default=0)

    @property
    def mean_turnaround(self) -> float:
        """The mean time from a Job's creation to its end, or until now if it has not ended."""
        return fmean((r.ended_at or self.now) - r.created_at for r in self.records.values())

    def _minutes_of(self, count_nodes: Callable[[list[JobRecord]], int]) -> float:
        return sum(seconds * count_nodes(pods) for seconds, pods in self._stretches()) / 60

    def _stretches(self) -> Iterator[tuple[float, list[JobRecord]]]:
        """Yield the length of each stretch in which no pod came or went, and the pods in it."""
        records = self.records.values()
        times = {at for r in records for at in (r.bound_at, r.ended_at) if at is not None}
        for start, end in pairwise(sorted({*times, self.now})):
            yield end - start, [record for record in records if record.is_on_node(start)]


def _nodes_in_use(pods: Sequence[JobRecord]) -> int:
    return len({each.node for each in pods})
