"""The recording, which turns successive versions of pods, Jobs and nodes into trace entries.

Each pod is a task, with the exceptions in `Caveat`, and a node has a stay for each time that it
was Ready. An entry is written as soon as it ends, so a long recording needs no more memory.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum

import msgspec

from kubepace.api.base import Json
from kubepace.clients.usage import Samples
from kubepace.trace.input_files import InputError
from kubepace.trace.kubernetes import objects
from kubepace.trace.kubernetes.pods import PodRecord, new_task
from kubepace.trace.model import CONTROL_PLANE, FAILED, FINISHED, LOST, Agent, Task
from kubepace.trace.writer import TraceWriter, writing_trace

_MAX_NOTES = 12
_MAX_PODS_OF_JOB = 100_000
"""This is Kubernetes' own limit for an indexed Job."""
_CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Caveat(Enum):
    """A kind of object that the summary counts, since the trace has it in part or not at all."""

    SERVICE = "Long-running pods, which hold room and are not paced"
    NO_REQUEST = "Pods that request no CPU"
    FROM_JOB = "Jobs whose pods were not seen, timed from the Job itself"
    JOB_LEFT_OUT = "Jobs left out, since their pods were not seen and ran at different times"
    DAEMON = "DaemonSet and static pods left out, since they keep no node awake"
    LOST = "Pods that vanished while the watch was broken, so that their end is not exact"
    UNTIMED_RESIZE = "Pods resized at an unknown time, which count at their first request"
    UNREADABLE = "Objects that were not understood"


class Summary:
    """The account that the command gives of what it found, and of what it could not tell."""

    def __init__(self) -> None:
        self.tasks = self._complete = self._measured = 0
        self.counts = Counter[Caveat]()
        self._nodes: set[str] = set()
        self._notes: dict[str, str] = {}

    def count(self, entry: Task | Agent) -> None:
        if isinstance(entry, Agent):
            self._nodes.add(entry.slave_id)
            return
        self.tasks += 1
        self._complete += entry.is_complete
        self._measured += entry.cpu_seconds is not None
        self.counts[Caveat.SERVICE] += entry.kind is not None
        self.counts[Caveat.NO_REQUEST] += entry.cpus == 0

    def note(self, topic: str, text: str) -> None:
        """Add a note, which replaces any earlier one on that topic."""
        if topic in self._notes or len(self._notes) < _MAX_NOTES:
            self._notes[topic] = text[:600]

    def totals(self) -> Iterator[str]:
        yield f"Tasks found: {self._complete:,}"
        incomplete = self.tasks - self._complete
        yield f"Incomplete tasks, which had not ended or never started: {incomplete:,}"
        yield f"Tasks with CPU time: {self._measured:,} of {self.tasks:,}"
        yield f"Nodes: {len(self._nodes):,}"

    def caveats(self) -> Iterator[str]:
        yield from (f"{each.value}: {n:,}" for each in Caveat if (n := self.counts[each]))
        yield from self._notes.values()


@dataclass(frozen=True, slots=True)
class JobRecord:
    """What a Job itself tells about its pods."""

    version: int
    task: Task
    pods: int
    """How many pods like `task` it ran. This is zero if it does not tell when each of them ran."""
    has_run: bool

    def tasks(self) -> Iterator[Task]:
        for index in range(self.pods):
            suffix = f"-{index}" if self.pods > 1 else ""
            yield replace(self.task, task_id=self.task.task_id + suffix)


def _job_record(job: objects.Job) -> JobRecord:
    meta, status = job.metadata, job.status
    started, ended, state, alike = objects.seconds(status.start_time), None, None, status.active
    if status.is_true("Complete"):
        ended, state, alike = objects.seconds(status.completion_time), FINISHED, status.succeeded
    elif status.is_true("Failed") and (failure := status.condition("Failed")):
        ended, state, alike = objects.seconds(failure.last_transition_time), FAILED, status.failed
    task = replace(
        new_task(meta, objects.pod_size(job.spec.template.spec, {})),
        job_id=meta.name,
        time_started=started,
        time_ended=ended and max(ended, started or 0.0),
        terminated=state,
    )
    pods = status.active + status.succeeded + status.failed
    ran_together = alike == pods <= min(job.spec.parallelism, _MAX_PODS_OF_JOB)
    return JobRecord(meta.version, task, pods if ran_together else 0, has_run=pods > 0)


class _NodeRecord:
    def __init__(self) -> None:
        self.stay: Agent | None = None
        self._version: int | None = None

    def observe(self, node: objects.Node) -> Agent | None:
        """Take a version of the node, and return the stay that it ends, if any."""
        meta, allocatable = node.metadata, node.status.allocatable
        if self._version is not None and meta.version < self._version:
            return None
        cpus, memory = objects.amount(allocatable, "cpu"), objects.amount(allocatable, "memory")
        ready = node.status.condition("Ready")
        is_ready = ready is None or ready.status == "True"
        changed = objects.seconds(ready.last_transition_time) if ready else None
        if self._version is None:
            since = objects.seconds(meta.creation_timestamp)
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
                mem=memory and round(memory / objects.MIB, 3),
                kind=CONTROL_PLANE if is_control_plane else None,
            )
        return None if is_ready else self.leave(changed)

    def leave(self, at: float | None) -> Agent | None:
        stay, self.stay = self.stay, None
        if stay is None or (at is not None and at <= stay.time_started):
            return None
        return replace(stay, time_ended=at)


class Recording:
    """The objects that still exist. Each entry is passed to `write` once it is complete."""

    def __init__(self, write: Callable[[Task | Agent], None], selection: objects.Selection) -> None:
        self._write, self.selection = write, selection
        self.summary = Summary()
        self._pods: dict[str, PodRecord] = {}
        self._by_name: dict[tuple[str, str], PodRecord] = {}
        self._closed_pods: set[str] = set()
        self._job_of_pod: dict[str, str] = {}
        self._jobs: dict[str, JobRecord] = {}
        self._jobs_with_pods: set[str] = set()
        self._nodes: dict[str, _NodeRecord] = {}
        self._reserved: dict[str, dict[tuple[str, str], tuple[float, float]]] = {}
        """The CPU and memory of each DaemonSet's latest pod and of each static pod, by node."""

    def observe(self, kind: str, item: Json, now: float | None, *, deleted: bool = False) -> None:
        """Take a version of an object, or raise ValueError if no API server would send it."""
        seen = msgspec.convert(item, objects.KINDS[kind])
        meta = seen.metadata
        if meta.creation_timestamp is None:
            raise ValueError("it has no creationTimestamp, like a manifest that was never applied")
        if isinstance(seen, objects.Node):
            node = self._nodes.setdefault(meta.key, _NodeRecord())
            self._add(node.observe(seen))
            if deleted:
                self._add(node.leave(now or objects.seconds(meta.deletion_timestamp)))
        elif self.selection.matches(meta):
            if isinstance(seen, objects.Pod):
                self._observe_pod(seen, now, deleted=deleted)
            elif meta.key not in self._jobs or self._jobs[meta.key].version <= meta.version:
                self._jobs[meta.key] = _job_record(seen)

    def forget(self, uid: str, now: float) -> None:
        """Close and drop an object that is gone from the cluster."""
        if pod := self._pods.get(uid):
            pod.end(now, LOST)
            self.summary.counts[Caveat.LOST] += 1
            self._close_pod(uid)
        self._closed_pods.discard(uid)
        if (job := self._job_of_pod.pop(uid, None)) and job not in self._jobs:
            self._jobs_with_pods.discard(job)
        if uid in self._jobs:
            self._close_job(uid)
        if node := self._nodes.pop(uid, None):
            name = node.stay and node.stay.slave_id
            self._add(node.leave(now))
            self._reserved.pop(name or "", None)

    def nodes_and_namespaces(self) -> set[tuple[str, str]]:
        """Return where pods are running."""
        tasks = (pod.task for pod in self._pods.values() if pod.task.time_started)
        return {(task.slave_id, task.framework_id) for task in tasks if task.slave_id}

    def add_samples(self, samples: Samples) -> None:
        for (namespace, name, container), sample in samples.items():
            if (pod := self._by_name.get((namespace, name))) and container in pod.containers:
                pod.containers[container].add(sample)

    def jobs_without_pods(self) -> Iterator[JobRecord]:
        return (job for uid, job in self._jobs.items() if uid not in self._jobs_with_pods)

    def unfinished(self) -> Iterator[Task | Agent]:
        """Yield what `close` would write if the recording ended now."""
        yield from (self._task_of(uid, pod) for uid, pod in self._pods.items())
        yield from (task for job in self.jobs_without_pods() for task in job.tasks())
        yield from (self._with_reserved(node.stay) for node in self._nodes.values() if node.stay)

    def close(self) -> None:
        for uid in list(self._pods):
            self._close_pod(uid)
        for uid in list(self._jobs):
            self._close_job(uid)
        for node in self._nodes.values():
            self._add(node.leave(None))

    def _observe_pod(self, pod: objects.Pod, now: float | None, *, deleted: bool) -> None:
        meta, uid, owner = pod.metadata, pod.metadata.key, pod.metadata.controller
        if owner and owner.kind in ("DaemonSet", "Node"):
            if pod.spec.node_name and not deleted:
                name = meta.namespace, owner.name if owner.kind == "DaemonSet" else meta.name
                self._reserved.setdefault(pod.spec.node_name, {})[name] = objects.pod_size(
                    pod.spec, {}
                )[:2]
            self.summary.counts[Caveat.DAEMON] += uid not in self._closed_pods
            self._closed_pods.add(uid)
        if uid in self._closed_pods:
            return
        if uid not in self._pods:
            self._pods[uid] = self._by_name[meta.namespace, meta.name] = PodRecord(pod)
            if owner and owner.kind == "Job":
                self._job_of_pod[uid] = owner.uid
                self._jobs_with_pods.add(owner.uid)
        self._pods[uid].observe(pod, now, deleted=deleted)
        if self._pods[uid].task.terminated:
            self._close_pod(uid)

    def _close_pod(self, uid: str) -> None:
        pod = self._pods.pop(uid)
        self._closed_pods.add(uid)
        if self._by_name.get(name := (pod.task.framework_id, pod.task.task_id)) is pod:
            del self._by_name[name]
        self.summary.counts[Caveat.UNTIMED_RESIZE] += pod.has_untimed_resize
        self._add(self._task_of(uid, pod))

    def _task_of(self, uid: str, pod: PodRecord) -> Task:
        """Return the pod's task, with what only its Job says."""
        task, job = pod.result(), self._jobs.get(self._job_of_pod.get(uid, ""))
        if job is None:
            return task
        # A duration counts from the creation of the Job, and not from that of a retry's pod.
        due = min(filter(None, (task.time_due, job.task.time_due)), default=None)
        return replace(task, workflow=task.workflow or job.task.workflow, time_due=due)

    def _close_job(self, uid: str) -> None:
        job = self._jobs.pop(uid)
        if uid in self._jobs_with_pods:
            self._jobs_with_pods.remove(uid)
        elif job.has_run:
            self.summary.counts[Caveat.FROM_JOB if job.pods else Caveat.JOB_LEFT_OUT] += 1
            for task in job.tasks():
                self._add(task)

    def _add(self, entry: Task | Agent | None) -> None:
        if entry:
            self.summary.count(entry)
            self._write(self._with_reserved(entry) if isinstance(entry, Agent) else entry)

    def _with_reserved(self, stay: Agent) -> Agent:
        if not (pods := self._reserved.get(stay.slave_id)):
            return stay
        cpus, mem = (round(sum(amounts), 3) for amounts in zip(*pods.values(), strict=True))
        return replace(stay, cpus_reserved=cpus, mem_reserved=mem)


@contextmanager
def recording_to(
    output: str, selection: objects.Selection, say: Callable[[str], None]
) -> Iterator[tuple[Recording, TraceWriter]]:
    """Open a recording. At the end, write its trace and `say` its summary, unless it is empty."""
    with writing_trace(output, "kubernetes") as writer:
        recording = Recording(writer.add, selection)
        yield recording, writer
        recording.close()
        if not (summary := recording.summary).tasks:
            is_narrow = selection.namespaces or selection.selector
            where = " that --namespace and --selector match" if is_narrow else ""
            head = f"Found no pod or Job to trace{where}, so nothing was written"
            raise InputError(". ".join([head, *summary.caveats()]))
    for line in [*summary.totals(), *summary.caveats()]:
        say(line)
    if output != "-":
        say(f"Wrote {output}")
