"""The next change to one paced pod: to its annotations, or to its size during a restore.

Before a pod is first shrunk, its original size is put in an annotation, which is removed once the
kubelet reports that size again. Whoever may patch the pod can edit the annotation, so a restore
stays within the administrator's ceiling. A terminating pod is asked to have its size back at once.

A lowered memory request has an annotation too. The kubelet grants a resize whole or not at all,
so memory that does not fit would hold up the pod's CPU. It is therefore asked back only while no
change of CPU is under way, and any such change withdraws it until then.

The controller, the restorer of abandoned pods and `kubepace release --jobs` all call
`next_pod_change`, and call it again until it has nothing left to change.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kubepace.api.deadlinejob.status import Size
from kubepace.api.names import (
    EVICTION_MARKS,
    OWN_MARKS_ANNOTATION,
    RESIZED_CONTAINER_ANNOTATION,
    WRITTEN_CPU_ANNOTATION,
    WRITTEN_MEMORY_ANNOTATION,
)
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu

_MILLICORE = 0.001
# The kubelet reports at least 2m of a request, and systemd rounds a limit up to 10m.
_REQUEST_TOLERANCE, _LIMIT_TOLERANCE = 0.0015, 0.0105
_MEMORY_UNITS = {"Gi": 2**30, "Mi": 2**20, "G": 10**9, "M": 10**6, "Ki": 2**10, "": 1}


@dataclass(frozen=True, slots=True)
class MemoryView:
    """The memory request of one container, in bytes."""

    requested: int
    allocated: int
    written: int | None = None
    """The request before it was lowered, for as long as the pod's annotation says so."""

    @property
    def saved(self) -> int:
        return max((self.written or 0) - min(self.requested, self.allocated), 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class PodView:
    """One container of a pod, and the pod's annotations."""

    name: str
    container: str
    requested: Size
    allocated: Size
    """What the container's status reports."""
    annotations: Mapping[str, str]
    recorded: Size | None = None
    """The original size in those annotations, which a tenant may have edited."""
    memory: MemoryView = MemoryView(0, 0)
    limit_gap: float = 0.0
    """How far the CPU request must stay below the limit, so that the pod stays Burstable."""
    ceiling: float = math.inf
    """The most CPU that the administrator lets a restore give it."""
    is_terminating: bool = False
    has_ended: bool = False
    is_gone: bool = False
    """Whether this is the last state of a pod that no longer exists."""
    pending: Reason | None = None
    """Why the kubelet has not granted what is requested."""


@dataclass(frozen=True, slots=True)
class PodGoal:
    """The state that a paced pod should be brought to."""

    original: Size
    restore: bool = False
    protect: bool = False
    """Node autoscalers are to be told not to evict it."""
    restore_memory: bool = False
    """It is to have its written memory request back, even if its CPU is still paced."""


@dataclass(frozen=True, slots=True)
class PodChange:
    """One patch of a pod's annotations, one resize, or both."""

    annotations: Mapping[str, str | None]
    """A value of None removes that annotation."""
    size: Size | None = None
    memory: int | None = None
    """The memory request to ask for, in bytes."""


def next_pod_change(pod: PodView, goal: PodGoal) -> PodChange | None:
    """Return the next change that brings a pod to its goal, or None if there is none just now."""
    if pod.is_gone:
        return None
    is_leaving = pod.has_ended or pod.is_terminating
    wanted = _eviction_annotations(pod.annotations, protect=goal.protect and not is_leaving)
    target, size, memory = restored_size(pod, goal.original), None, None
    if not is_leaving:
        memory = _memory_to_ask_back(pod, goal)
        if pod.memory.written and not pod.memory.saved:
            wanted[WRITTEN_MEMORY_ANNOTATION] = None
        sizes = size_annotations(pod, goal.original)
        is_done = goal.restore and is_restored(pod, goal.original)
        wanted |= dict.fromkeys(sizes) if is_done else sizes
        size = target if goal.restore else None
    elif not pod.has_ended and _is_smaller(pod.requested, target):
        size = target
    annotations = {key: text for key, text in wanted.items() if pod.annotations.get(key) != text}
    size = None if size == pod.requested else size
    return PodChange(annotations, size, memory) if annotations or size or memory else None


def _memory_to_ask_back(pod: PodView, goal: PodGoal) -> int | None:
    is_wanted = goal.restore or goal.restore_memory
    cpu = restored_size(pod, goal.original) if goal.restore else pod.requested
    is_due = is_wanted and _has_cpu(pod, cpu) and pod.memory.requested < (pod.memory.written or 0)
    return pod.memory.written if is_due else None


def format_memory(size: int) -> str:
    """Write bytes as an exact quantity, such as `640Mi`."""
    return next(f"{size // unit}{name}" for name, unit in _MEMORY_UNITS.items() if size % unit == 0)


def within_ceiling(pod: PodView, original: Size) -> Size:
    """Cut an original size to the administrator's ceiling or to what the pod has already."""
    cpu = min(original.cpu, max(pod.ceiling, pod.requested.cpu))
    if original.limit is None:
        return Size(cpu=cpu)
    limit = min(original.limit, max(pod.ceiling, pod.requested.limit or 0.0, cpu))
    # A request that came to equal the limit could change the pod's QoS class.
    if cpu == limit and original.cpu < original.limit:
        cpu = round(cpu - _MILLICORE, 3)
    return Size(cpu=cpu, limit=limit)


def restored_size(pod: PodView, original: Size) -> Size:
    """Return the size nearest to the original, given that no resize removes a request or limit."""
    original, present = within_ceiling(pod, original), pod.requested
    cpu = original.cpu or present.cpu
    if present.limit is None:
        return Size(cpu=cpu)
    if original.limit is not None:
        limit = max(original.limit, cpu)
        return Size(cpu=min(cpu, round(limit - pod.limit_gap, 3)), limit=limit)
    return Size(cpu=cpu, limit=max(present.limit, round(cpu + _MILLICORE, 3)))


def is_restored(pod: PodView, original: Size) -> bool:
    return _has_cpu(pod, restored_size(pod, original)) and not pod.memory.saved


def _has_cpu(pod: PodView, target: Size) -> bool:
    allocated = pod.allocated
    has_limit = abs((allocated.limit or 0.0) - (target.limit or 0.0)) < _LIMIT_TOLERANCE
    has_request = abs(allocated.cpu - target.cpu) < _REQUEST_TOLERANCE
    return pod.requested == target and has_request and has_limit


def restore_obstacle(pod: PodView, original: Size) -> Reason | None:
    """Return why the kubelet has not granted a restore that has been asked for."""
    if pod.pending is None or pod.requested != restored_size(pod, original):
        return None
    return Reason(pod.pending.reason, not_restored_message(pod, original, pod.pending.message))


def not_restored_message(pod: PodView, original: Size, cause: str) -> str:
    size = restored_size(pod, original)
    what = f"{format_cpu(size.cpu)} CPU"
    if pod.memory.written and _has_cpu(pod, size):
        what = f"{format_memory(pod.memory.written)} of memory"
    return f"Pod {pod.name} is not back at {what} yet: {cause}"


def restored_message(pod: PodView, original: Size) -> str:
    cpu = restored_size(pod, original).cpu
    message = f"Pod {pod.name} is back at {format_cpu(cpu)} CPU"
    if cpu < round(original.cpu - pod.limit_gap, 3):
        message += f", the most that the administrator allows of its {format_cpu(original.cpu)}"
    if pod.memory.written:
        message += f", and at {format_memory(pod.memory.written)} of memory"
    return message


def _eviction_annotations(present: Mapping[str, str], *, protect: bool) -> dict[str, str | None]:
    """Return the annotations to set or remove. One that the user has set or edited is left out."""
    listed = present.get(OWN_MARKS_ANNOTATION, "").split(",")
    ours = [
        key
        for key, text in EVICTION_MARKS.items()
        if key not in present or (key in listed and present[key] == text)
    ]
    changes = {key: EVICTION_MARKS[key] if protect else None for key in ours}
    return changes | {OWN_MARKS_ANNOTATION: ",".join(ours) if protect and ours else None}


def size_annotations(pod: PodView, original: Size) -> dict[str, str]:
    request, limit = (round(side * 1000) for side in (original.cpu, original.limit or 0))
    return {
        WRITTEN_CPU_ANNOTATION: f"{request}m/{limit}m",
        RESIZED_CONTAINER_ANNOTATION: pod.container,
    }


def _is_smaller(size: Size, other: Size) -> bool:
    return size.cpu < other.cpu or (size.limit or math.inf) < (other.limit or math.inf)
