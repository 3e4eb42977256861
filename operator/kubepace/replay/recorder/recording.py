"""Turns versions of pods, Jobs and nodes into a trace. It remembers only those that still exist."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec

from kubepace.adapters.usage.source import Samples
from kubepace.api.base import Json
from kubepace.replay.recorder import sizes
from kubepace.replay.recorder.jobs import JobRecord, read_job
from kubepace.replay.recorder.nodes import NodeRecord
from kubepace.replay.recorder.objects import KINDS, Job, Node, Pod, seconds
from kubepace.replay.recorder.pods import LOST, PodRecord, belongs_to_its_node
from kubepace.replay.recorder.selection import Selection
from kubepace.replay.recorder.summary import Remark, Summary
from kubepace.replay.traces.model import Agent, Task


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
            size = sizes.cores(pod.spec, {}), sizes.mebibytes(pod.spec, {})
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
