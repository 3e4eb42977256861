"""The record of one pod, which follows its versions and CPU samples, and becomes a task.

A CPU counter goes with its container, so the last seconds are extrapolated as the operator does it.
A container that ended within 60 s with no sample counts at its request. CPU time is left out if no
container was sampled, a restart was missed, or the last sample is over 150 s old. The kubelet's
counter moves every 10 to 18 s, so pods that run for under about 20 s mostly have none.
"""

from collections import defaultdict
from dataclasses import replace

from kubepace.api.deadlinejob.status import RunStatus
from kubepace.common.samples import Rate, Usage
from kubepace.deadlinejob.policy.accounting import used_by_the_end
from kubepace.deadlinejob.policy.workload import Run, RunState
from kubepace.trace.kubernetes import objects
from kubepace.trace.kubernetes.deadlines import due_of, workflow_of
from kubepace.trace.model import FAILED, FINISHED, KILLED, SERVICE, Task

# Over more seconds than these, a figure would be a guess and not a measurement.
_LONGEST_UNSAMPLED_START = 60.0
_LONGEST_GAP = 150.0


class CpuTime:
    """The CPU time of one container, summed over all of its starts."""

    def __init__(self) -> None:
        self.was_sampled = False
        self._finished: float | None = 0.0
        """The CPU time of the starts that have ended, or None if one of them is unknown."""
        self._starts = 0
        self._latest_start = 0.0
        self._history: list[Usage] = []
        """The last two samples of the present start. The list is empty between starts."""
        self._allocated = 0.0
        self._limit: float | None = None
        self._resized_at: float | None = None

    def observe(
        self, status: objects.ContainerStatus, resources: objects.Resources, now: float | None
    ) -> None:
        if status.state.running or not self._starts:
            allocated = objects.request_of(resources, "cpu")
            if self._history and allocated != self._allocated:
                self._resized_at = now
            self._allocated, self._limit = allocated, objects.amount(resources.limits, "cpu")
        for span in status.spans:
            started, ended = objects.seconds(span.started_at), objects.seconds(span.finished_at)
            if started and started > self._latest_start:
                self.end(started)
                self._starts, self._latest_start = self._starts + 1, started
                self._history, self._resized_at = [Usage(started, 0.0)], None
            if ended and started == self._latest_start:
                self.end(ended)
        if status.restart_count and status.restart_count >= self._starts:
            self._finished = None

    def add(self, sample: Usage | Rate) -> None:
        if not self._history or sample.at <= (last := self._history[-1]).at:
            return
        if isinstance(sample, Rate):
            if sample.at - last.at > _LONGEST_GAP:
                return
            sample = Usage(sample.at, last.cpu_seconds + sample.cores * (sample.at - last.at))
        # A lower reading belongs to another start of this container.
        if sample.cpu_seconds >= last.cpu_seconds:
            self._history, self.was_sampled = [last, sample], True

    def end(self, at: float) -> None:
        """Close the present start, if there is one."""
        if self._history:
            self._finished, self._history = self._plus_finished(self._used_by(at)), []

    def total(self) -> float | None:
        """Return the CPU time, which for a running container is as of its last sample."""
        if not self._history:
            return self._finished
        is_sampled = len(self._history) > 1
        return self._plus_finished(self._history[-1].cpu_seconds) if is_sampled else None

    def _plus_finished(self, used: float | None) -> float | None:
        return None if used is None or self._finished is None else self._finished + used

    def _used_by(self, end: float) -> float | None:
        last = self._history[-1]
        unseen = max(0.0, end - last.at)
        if unseen > (_LONGEST_GAP if len(self._history) > 1 else _LONGEST_UNSAMPLED_START):
            return None
        run = Run(
            id="",
            name="",
            state=RunState.SUCCEEDED,
            created_at=self._latest_start,
            placed_at=self._latest_start,
            requested=self._allocated,
            allocated=self._allocated,
            capped=self._limit is not None and self._limit <= self._allocated,
        )
        samples = [[each.at, each.cpu_seconds] for each in self._history]
        record = RunStatus(id="", name="", samples=samples, requested_at=self._resized_at)
        used = used_by_the_end(run, record, last.at + unseen)
        if self._limit and not self._resized_at:
            # Start times are whole seconds, so a rate from an early sample can be far too high.
            return min(used, last.cpu_seconds + self._limit * unseen)
        return used


def new_task(meta: objects.Metadata, size: objects.PodSize) -> Task:
    """Return the task of a pod or a Job that has not started."""
    task = Task(task_id=meta.name, framework_id=meta.namespace, cpus=size[0], mem=size[1])
    task = replace(task, workflow=workflow_of(meta), time_due=due_of(meta))
    return replace(task, cpu_limit=size[2], time_submitted=objects.seconds(meta.creation_timestamp))


class PodRecord:
    """One pod's task so far, with the CPU time of its containers and the requests that it held."""

    def __init__(self, pod: objects.Pod) -> None:
        owner, size = pod.metadata.controller, objects.pod_size(pod.spec, pod.allocated)
        self._allocated = size[0]
        self.task = replace(
            new_task(pod.metadata, size),
            job_id=owner.name if owner and owner.kind == "Job" else None,
            kind=SERVICE if pod.spec.restart_policy == "Always" else None,
        )
        self.containers: defaultdict[str, CpuTime] = defaultdict(CpuTime)
        self.has_untimed_resize = False
        self._version = 0
        self._resized_at: float | None = None
        self._allocated_before = 0.0
        """The core-seconds that the pod requested up to its last resize."""

    def observe(self, pod: objects.Pod, now: float | None, *, deleted: bool) -> None:
        """Take a version of the pod. `now` is None if it was saved at an unknown time."""
        if pod.metadata.version < self._version:
            return
        self._version, allocated = pod.metadata.version, pod.allocated
        started = self.task.time_started or _start_of(pod)
        self.task = replace(self.task, time_started=started, slave_id=pod.spec.node_name)
        for status in pod.status.containers:
            if status.name in allocated:
                self.containers[status.name].observe(status, allocated[status.name], now)
        if started and not self._resized_at and self._allocated != self.task.cpus:
            # It was resized before it started.
            self._resized_at = started
        if pod.status.phase in ("Succeeded", "Failed"):
            ended = _end_of(pod) or now
            self.end(ended, _outcome(pod, ended))
        elif deleted or pod.metadata.deletion_grace_period_seconds == 0:
            times = filter(None, (objects.seconds(pod.metadata.deletion_timestamp), now))
            self.end(min(times, default=None), KILLED)
        else:
            self._note_resize(objects.pod_size(pod.spec, allocated)[0], now)

    def end(self, at: float | None, state: str) -> None:
        started, held = self.task.time_started, None
        if at is not None:
            at = max(at, started or 0.0)
            for container in self.containers.values():
                container.end(at)
            if self._resized_at and not self.has_untimed_resize:
                since_resize = self._allocated * max(0.0, at - self._resized_at)
                held = round(self._allocated_before + since_resize, 3)
        self.task = replace(self.task, time_ended=at, terminated=state, cpu_seconds_held=held)

    def result(self) -> Task:
        totals = [each.total() for each in self.containers.values()]
        if None in totals or not any(each.was_sampled for each in self.containers.values()):
            return self.task
        return replace(self.task, cpu_seconds=round(sum(filter(None, totals)), 3))

    def _note_resize(self, cores: float, now: float | None) -> None:
        if cores == self._allocated:
            return
        started = self.task.time_started
        if now is None:
            self.has_untimed_resize = True
        elif started:
            since = self._resized_at or started
            self._resized_at = max(now, since)
            self._allocated_before += self._allocated * (self._resized_at - since)
        self._allocated = cores


def _start_of(pod: objects.Pod) -> float | None:
    statuses = pod.status.containers
    starts = [objects.seconds(span.started_at) for status in statuses for span in status.spans]
    if any(status.restart_count > 1 for status in statuses):
        # A status shows only a container's last two starts.
        starts.append(objects.seconds(pod.status.start_time))
    return min(filter(None, starts), default=None)


def _end_of(pod: objects.Pod) -> float | None:
    spans = (each.state.terminated for each in pod.status.containers)
    ends = [objects.seconds(span.finished_at) for span in spans if span]
    changes = [objects.seconds(each.last_transition_time) for each in pod.status.conditions]
    return max(filter(None, ends), default=None) or max(filter(None, changes), default=None)


def _outcome(pod: objects.Pod, ended: float | None) -> str:
    """Return the terminal state. An evicted program may exit with 0, but it has not finished."""
    meta, status = pod.metadata, pod.status
    grace = meta.deletion_grace_period_seconds or 0
    due = objects.seconds(meta.deletion_timestamp)
    # A pod that has already ended is deleted without grace.
    was_deleted = due and ended and (due - grace <= ended if grace else due < ended)
    if was_deleted or status.is_true("DisruptionTarget") or status.reason == "Evicted":
        return KILLED
    return FINISHED if status.phase == "Succeeded" else FAILED
