"""MERGED: Turns versions of pods, Jobs and nodes into a trace. It remembers only those that still exist.

Stands in for the pods of a Job when none of them was seen.

Follows one node. It stays in the cluster for as long as it is Ready.

What a recording found, and what it could not tell.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum

import msgspec

from kubepace.api.base import Json
from kubepace.clients.usage import Samples
from kubepace.trace.kubernetes import objects
from kubepace.trace.kubernetes.objects import KINDS, MIB, Job, Node, Pod, Selection, amount, seconds
from kubepace.trace.kubernetes.pods import FAILED, LOST, PodRecord, belongs_to_its_node
from kubepace.trace.model import CONTROL_PLANE, FINISHED, Agent, Task

# Kubernetes' own limit for an indexed Job.
MOST_PODS = 100_000


@dataclass(frozen=True, slots=True)
class JobRecord:
    version: int
    task: Task
    pods: int
    """How many like `task` it ran. Zero if it does not tell when each of them ran."""
    has_run: bool

    def tasks(self) -> Iterator[Task]:
        for index in range(self.pods):
            suffix = f"-{index}" if self.pods > 1 else ""
            yield replace(self.task, task_id=self.task.task_id + suffix)


def read_job(job: Job) -> JobRecord:
    meta, status, spec = job.metadata, job.status, job.spec.template.spec
    ended, state, alike = None, None, status.active
    if status.holds("Complete"):
        ended, state, alike = seconds(status.completion_time), FINISHED, status.succeeded
    elif status.holds("Failed") and (failure := status.condition("Failed")):
        ended, state, alike = seconds(failure.last_transition_time), FAILED, status.failed
    started = seconds(status.start_time)
    task = Task(
        task_id=meta.name,
        framework_id=meta.namespace,
        job_id=meta.name,
        cpus=objects.cores(spec, {}),
        mem=objects.mebibytes(spec, {}),
        cpu_limit=objects.cpu_limit(spec, {}),
        time_submitted=seconds(meta.creation_timestamp),
        time_started=started,
        time_ended=ended and max(ended, started or 0.0),
        terminated=state,
    )
    pods = status.active + status.succeeded + status.failed
    ran_together = alike == pods <= min(job.spec.parallelism, MOST_PODS)
    return JobRecord(meta.version, task, pods if ran_together else 0, has_run=pods > 0)


_CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class NodeRecord:
    def __init__(self) -> None:
        self.stay: Agent | None = None
        self._version: int | None = None

    def see(self, node: Node) -> Agent | None:
        """Returns the stay that this version ends."""
        meta, allocatable = node.metadata, node.status.allocatable
        if self._version is not None and meta.version < self._version:
            return None
        cpus, memory = amount(allocatable, "cpu"), amount(allocatable, "memory")
        ready = node.status.condition("Ready")
        is_ready = ready is None or ready.status == "True"
        changed = seconds(ready.last_transition_time) if ready else None
        if self._version is None:
            since = seconds(meta.creation_timestamp)
        else:
            since = self.stay.time_started if self.stay else changed if is_ready else None
        self._version = meta.version
        is_control_plane = any(
            taint.key in _CONTROL_PLANE_TAINTS and taint.effect != "PreferNoSchedule"
            for taint in node.spec.taints or ()
        )
        if since is not None:
            self.stay = Agent(
                slave_id=meta.name,
                hostname=meta.labels.get("kubernetes.io/hostname", meta.name),
                time_started=since,
                cpus=cpus,
                mem=memory and round(memory / MIB, 3),
                kind=CONTROL_PLANE if is_control_plane else None,
            )
        return None if is_ready else self.leave(changed)

    def leave(self, at: float | None) -> Agent | None:
        stay, self.stay = self.stay, None
        if stay is None or (at is not None and at <= stay.time_started):
            return None
        return replace(stay, time_ended=at)


MOST_NOTES = 12
LONGEST_NOTE = 600


class Remark(Enum):
    SERVICE = "Services, which hold room and are not paced"
    NO_REQUEST = "Tasks that ask for no CPU"
    FROM_JOB = "Jobs whose pods were not seen, timed from the Job itself"
    JOB_LEFT_OUT = "Jobs left out, since their pods were not seen and ran at different times"
    NODES_OWN = "DaemonSet and static pods left out, since they keep no node awake"
    LOST = "Pods that went unwatched, and end when they were missed"
    UNTIMED_RESIZE = "Pods resized at an unknown time, which count at their first request"
    UNREADABLE = "Objects that were not understood"


class Summary:
    def __init__(self) -> None:
        self.complete = self.incomplete = self.measured = 0
        self.remarks: Counter[Remark] = Counter()
        self._nodes: set[str] = set()
        self._notes: dict[str, str] = {}

    def count(self, entry: Task | Agent) -> None:
        if isinstance(entry, Agent):
            self._nodes.add(entry.slave_id)
            return
        self.complete += entry.is_complete
        self.incomplete += not entry.is_complete
        self.measured += entry.cpu_seconds is not None
        self.remarks[Remark.SERVICE] += entry.kind is not None
        self.remarks[Remark.NO_REQUEST] += entry.cpus == 0

    def note(self, topic: str, text: str) -> None:
        """The last word on each topic is kept."""
        if topic in self._notes or len(self._notes) < MOST_NOTES:
            self._notes[topic] = text

    @property
    def tasks(self) -> int:
        return self.complete + self.incomplete

    def lines(self) -> Iterator[str]:
        yield f"Tasks found: {self.complete:,}"
        yield f"Incomplete tasks, which had not ended or never started: {self.incomplete:,}"
        yield f"Tasks with CPU time: {self.measured:,} of {self.tasks:,}"
        yield f"Nodes: {len(self._nodes):,}"
        yield from self.caveats()

    def caveats(self) -> Iterator[str]:
        yield from (f"{each.value}: {n:,}" for each in Remark if (n := self.remarks[each]))
        yield from map(printable, self._notes.values())


def printable(text: str) -> str:
    """Names and a server's messages must not steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in text[:LONGEST_NOTE])


class Recording:
    def __init__(self, write: Callable[[Task | Agent], None], selection: Selection) -> None:
        self._write, self.selection = write, selection
        self.summary = Summary()
        self._live: dict[str, PodRecord] = {}
        self._by_name: dict[tuple[str, str], PodRecord] = {}
        self._dealt_with: set[str] = set()
        self._job_of_pod: dict[str, str] = {}
        self._jobs: dict[str, JobRecord] = {}
        self._jobs_with_pods: set[str] = set()
        self._nodes: dict[str, NodeRecord] = {}
        self._reserved: dict[str, dict[tuple[str, str], tuple[float, float]]] = {}
        """By node, the CPU and memory of each DaemonSet's latest pod, and of each static pod."""

    def see(self, kind: str, item: Json, now: float | None, *, deleted: bool = False) -> None:
        """Raises ValueError for an object that no API server would send."""
        try:
            seen = msgspec.convert(item, KINDS[kind])
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from error
        if seen.metadata.creation_timestamp is None:
            raise ValueError("it has no creationTimestamp, like a manifest that was never applied")
        if isinstance(seen, Node):
            self._see_node(seen, now, deleted=deleted)
        elif not self.selection.takes(seen.metadata):
            return
        elif isinstance(seen, Pod):
            self._see_pod(seen, now, deleted=deleted)
        else:
            self._see_job(seen)

    def forget(self, uid: str, now: float) -> None:
        """Of an object that is gone from the cluster, and will not be seen again."""
        if pod := self._live.get(uid):
            pod.end(now, LOST)
            self.summary.remarks[Remark.LOST] += 1
            self._close_pod(uid)
        self._dealt_with.discard(uid)
        if (job := self._job_of_pod.pop(uid, None)) and job not in self._jobs:
            self._jobs_with_pods.discard(job)
        if uid in self._jobs:
            self._close_job(uid)
        if node := self._nodes.pop(uid, None):
            name = node.stay and node.stay.slave_id
            self._add(node.leave(now))
            self._reserved.pop(name or "", None)

    def places(self) -> dict[str, set[str]]:
        """The namespaces that have running pods, by node."""
        found: dict[str, set[str]] = {}
        for task in (pod.task for pod in self._live.values()):
            if task.slave_id and task.time_started:
                found.setdefault(task.slave_id, set()).add(task.framework_id)
        return found

    def measure(self, samples: Samples) -> None:
        for (namespace, name, container), sample in samples.items():
            if (pod := self._by_name.get((namespace, name))) and container in pod.containers:
                pod.containers[container].add(sample)

    def pods_of_jobs(self) -> int:
        """How many tasks the Jobs stand in for."""
        return sum(job.pods for uid, job in self._jobs.items() if uid not in self._jobs_with_pods)

    def unfinished(self) -> Iterator[Task | Agent]:
        """What `close` would write if the recording ended now."""
        yield from (pod.result() for pod in self._live.values())
        for uid, job in self._jobs.items():
            if uid not in self._jobs_with_pods:
                yield from job.tasks()
        yield from (self._with_reserved(node.stay) for node in self._nodes.values() if node.stay)

    def close(self) -> None:
        for uid in list(self._live):
            self._close_pod(uid)
        for uid in list(self._jobs):
            self._close_job(uid)
        for node in self._nodes.values():
            self._add(node.leave(None))

    def _see_pod(self, pod: Pod, now: float | None, *, deleted: bool) -> None:
        meta, uid = pod.metadata, pod.metadata.key
        if belongs_to_its_node(pod) and pod.spec.node_name and (owner := meta.controller):
            name = meta.namespace, owner.name if owner.kind == "DaemonSet" else meta.name
            size = objects.cores(pod.spec, {}), objects.mebibytes(pod.spec, {})
            if not deleted:
                self._reserved.setdefault(pod.spec.node_name, {})[name] = size
        if uid in self._dealt_with:
            return
        if belongs_to_its_node(pod):
            self._dealt_with.add(uid)
            self.summary.remarks[Remark.NODES_OWN] += 1
            return
        if uid not in self._live:
            self._live[uid] = self._by_name[meta.namespace, meta.name] = PodRecord(pod)
            if (owner := meta.controller) and owner.kind == "Job":
                self._job_of_pod[uid] = owner.uid
                self._jobs_with_pods.add(owner.uid)
        self._live[uid].see(pod, now, deleted=deleted)
        if self._live[uid].task.terminated:
            self._close_pod(uid)

    def _close_pod(self, uid: str) -> None:
        pod = self._live.pop(uid)
        self._dealt_with.add(uid)
        if self._by_name.get(name := (pod.task.framework_id, pod.task.task_id)) is pod:
            del self._by_name[name]
        self.summary.remarks[Remark.UNTIMED_RESIZE] += pod.has_untimed_resize
        self._add(pod.result())

    def _see_job(self, job: Job) -> None:
        known = self._jobs.get(job.metadata.key)
        if known is None or known.version <= job.metadata.version:
            self._jobs[job.metadata.key] = read_job(job)

    def _close_job(self, uid: str) -> None:
        job = self._jobs.pop(uid)
        if uid in self._jobs_with_pods:
            self._jobs_with_pods.remove(uid)
        elif job.has_run:
            self.summary.remarks[Remark.FROM_JOB if job.pods else Remark.JOB_LEFT_OUT] += 1
            for task in job.tasks():
                self._add(task)

    def _see_node(self, node: Node, now: float | None, *, deleted: bool) -> None:
        record = self._nodes.setdefault(node.metadata.key, NodeRecord())
        self._add(record.see(node))
        if deleted:
            self._add(record.leave(now or seconds(node.metadata.deletion_timestamp)))

    def _add(self, entry: Task | Agent | None) -> None:
        if entry:
            self.summary.count(entry)
            self._write(self._with_reserved(entry) if isinstance(entry, Agent) else entry)

    def _with_reserved(self, stay: Agent) -> Agent:
        if not (pods := self._reserved.get(stay.slave_id)):
            return stay
        cpus, mem = (round(sum(amounts), 3) for amounts in zip(*pods.values(), strict=True))
        return replace(stay, cpus_reserved=cpus, mem_reserved=mem)
