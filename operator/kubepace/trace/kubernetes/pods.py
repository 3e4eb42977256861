"""MERGED: Follows one pod through its versions, and makes a task of it.

Adds up the CPU time of one container, over all of its starts.
"""

from collections import defaultdict
from dataclasses import replace

from kubepace.api.deadlinejob.status import RunStatus
from kubepace.common.samples import Rate, Usage
from kubepace.deadlinejob.policy.accounting import used_by_the_end
from kubepace.deadlinejob.policy.workload import Run, RunState
from kubepace.trace.kubernetes import objects
from kubepace.trace.kubernetes.objects import (
    ContainerStatus,
    Pod,
    Resources,
    amount,
    request_of,
    seconds,
)
from kubepace.trace.model import FINISHED, Task

# Over more seconds than these, a figure would be a guess and not a measurement.
LONGEST_UNSAMPLED_START = 60.0
LONGEST_GAP = 150.0


class CpuTime:
    def __init__(self) -> None:
        self.was_sampled = False
        self._settled: float | None = 0.0
        """Of the starts that have ended. None if one of them is unknown."""
        self._starts = 0
        self._latest_start = 0.0
        self._history: list[Usage] = []
        """Of the present start, from zero. Empty between starts."""
        self._held = 0.0
        self._limit: float | None = None
        self._resized_at: float | None = None

    def see(self, status: ContainerStatus, resources: Resources, now: float | None) -> None:
        if status.state.running or not self._starts:
            allocated = request_of(resources, "cpu")
            if self._history and allocated != self._held:
                self._resized_at = now
            self._held, self._limit = allocated, amount(resources.limits, "cpu")
        for span in status.spans:
            started, ended = seconds(span.started_at), seconds(span.finished_at)
            if started and started > self._latest_start:
                self.end(started)
                self._starts, self._latest_start = self._starts + 1, started
                self._history, self._resized_at = [Usage(started, 0.0)], None
            if ended and started == self._latest_start:
                self.end(ended)
        if status.restart_count and status.restart_count >= self._starts:
            self._settled = None

    def add(self, sample: Usage | Rate) -> None:
        if not self._history or sample.at <= (last := self._history[-1]).at:
            return
        if isinstance(sample, Rate):
            if sample.at - last.at > LONGEST_GAP:
                return
            sample = Usage(sample.at, last.cpu_seconds + sample.cores * (sample.at - last.at))
        # A lower reading belongs to another start of this container.
        if sample.cpu_seconds >= last.cpu_seconds:
            self._history, self.was_sampled = [last, sample], True

    def end(self, at: float) -> None:
        """Of the present start, if there is one."""
        if self._history:
            self._settled, self._history = self._with(self._used_by(at)), []

    def total(self) -> float | None:
        """If it still runs, as of its last sample."""
        if not self._history:
            return self._settled
        return self._with(self._history[-1].cpu_seconds if len(self._history) > 1 else None)

    def _with(self, used: float | None) -> float | None:
        return None if used is None or self._settled is None else self._settled + used

    def _used_by(self, end: float) -> float | None:
        last = self._history[-1]
        unseen = max(0.0, end - last.at)
        if unseen > (LONGEST_GAP if len(self._history) > 1 else LONGEST_UNSAMPLED_START):
            return None
        run = Run(
            id="",
            name="",
            state=RunState.SUCCEEDED,
            created_at=self._latest_start,
            placed_at=self._latest_start,
            requested=self._held,
            allocated=self._held,
            capped=self._limit is not None and self._limit <= self._held,
        )
        samples = [[each.at, each.cpu_seconds] for each in self._history]
        record = RunStatus(id="", name="", samples=samples, requested_at=self._resized_at)
        used = used_by_the_end(run, record, last.at + unseen)
        if self._limit and not self._resized_at:
            # Start times are whole seconds, so a rate from an early sample can be far too high.
            return min(used, last.cpu_seconds + self._limit * unseen)
        return used


FAILED, KILLED, LOST = "TASK_FAILED", "TASK_KILLED", "TASK_LOST"
SERVICE = "service"


def belongs_to_its_node(pod: Pod) -> bool:
    """A DaemonSet's or a static pod comes and goes with its node, and never keeps it awake."""
    owner = pod.metadata.controller
    return owner is not None and owner.kind in ("DaemonSet", "Node")


class PodRecord:
    def __init__(self, pod: Pod) -> None:
        meta, granted = pod.metadata, objects.granted(pod)
        self._held = objects.cores(pod.spec, granted)
        self.task = Task(
            task_id=meta.name,
            framework_id=meta.namespace,
            cpus=self._held,
            mem=objects.mebibytes(pod.spec, granted),
            cpu_limit=objects.cpu_limit(pod.spec, granted),
            time_submitted=seconds(meta.creation_timestamp),
            job_id=owner.name if (owner := meta.controller) and owner.kind == "Job" else None,
            kind=SERVICE if pod.spec.restart_policy == "Always" else None,
        )
        self.containers: defaultdict[str, CpuTime] = defaultdict(CpuTime)
        self.has_untimed_resize = False
        self._version = 0
        self._resized_at: float | None = None
        self._held_before = 0.0
        """Core-seconds, up to the last resize."""

    def see(self, pod: Pod, now: float | None, *, deleted: bool) -> None:
        """`now` is None for a version that was saved at some unknown time."""
        if pod.metadata.version < self._version:
            return
        self._version, granted = pod.metadata.version, objects.granted(pod)
        started = self.task.time_started or _start_of(pod)
        self.task = replace(self.task, time_started=started, slave_id=pod.spec.node_name)
        for status in pod.status.containers:
            if status.name in granted:
                self.containers[status.name].see(status, granted[status.name], now)
        if started and not self._resized_at and self._held != self.task.cpus:
            # It was resized before it started.
            self._resized_at = started
        if pod.status.phase in ("Succeeded", "Failed"):
            ended = _end_of(pod) or now
            self.end(ended, _outcome(pod, ended))
        elif deleted or pod.metadata.deletion_grace_period_seconds == 0:
            times = filter(None, (seconds(pod.metadata.deletion_timestamp), now))
            self.end(min(times, default=None), KILLED)
        else:
            self._hold(objects.cores(pod.spec, granted), now)

    def end(self, at: float | None, state: str) -> None:
        started, held = self.task.time_started, None
        if at is not None:
            at = max(at, started or 0.0)
            for container in self.containers.values():
                container.end(at)
            if self._resized_at and not self.has_untimed_resize:
                held = round(self._held_before + self._held * max(0.0, at - self._resized_at), 3)
        self.task = replace(self.task, time_ended=at, terminated=state, cpu_seconds_held=held)

    def result(self) -> Task:
        totals = [each.total() for each in self.containers.values()]
        if None in totals or not any(each.was_sampled for each in self.containers.values()):
            return self.task
        return replace(self.task, cpu_seconds=round(sum(filter(None, totals)), 3))

    def _hold(self, cores: float, now: float | None) -> None:
        if cores == self._held:
            return
        started = self.task.time_started
        if now is None:
            self.has_untimed_resize = True
        elif started:
            since = self._resized_at or started
            self._resized_at = max(now, since)
            self._held_before += self._held * (self._resized_at - since)
        self._held = cores


def _start_of(pod: Pod) -> float | None:
    statuses = pod.status.containers
    starts = [seconds(span.started_at) for status in statuses for span in status.spans]
    if any(status.restart_count > 1 for status in statuses):
        # Only a container's last two starts are told.
        starts.append(seconds(pod.status.start_time))
    return min(filter(None, starts), default=None)


def _end_of(pod: Pod) -> float | None:
    ends = [
        seconds(each.state.terminated.finished_at)
        for each in pod.status.containers
        if each.state.terminated
    ]
    changes = [seconds(each.last_transition_time) for each in pod.status.conditions]
    return max(filter(None, ends), default=None) or max(filter(None, changes), default=None)


def _outcome(pod: Pod, ended: float | None) -> str:
    """A program that is evicted may well exit with 0, but it has not finished."""
    meta, status = pod.metadata, pod.status
    grace = meta.deletion_grace_period_seconds or 0
    due = seconds(meta.deletion_timestamp)
    # A pod that has already ended is deleted without grace.
    was_deleted = due and ended and (due - grace <= ended if grace else due < ended)
    if was_deleted or status.holds("DisruptionTarget") or status.reason == "Evicted":
        return KILLED
    return FINISHED if status.phase == "Succeeded" else FAILED
