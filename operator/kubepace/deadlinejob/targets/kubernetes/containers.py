"""The sizes that a job is compared with: its CPU as written, and its pods' memory."""

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import Size
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION, WRITTEN_CPU_ANNOTATION
from kubepace.api.units import millicores, parse_amount
from kubepace.deadlinejob.policy.original_size import original_sizes


def size_of(container: Json) -> Size:
    """Its present CPU request and limit. A missing request is zero."""
    resources = container.get("resources") or {}
    request, limit = (
        millicores((resources.get(side) or {}).get("cpu") or 0) for side in ("requests", "limits")
    )
    return Size(cpu=request / 1000, limit=limit / 1000 or None)


def written_annotation(container: Json) -> dict[str, str]:
    """The annotation that records a container's present size as the written one."""
    size = size_of(container)
    return {WRITTEN_CPU_ANNOTATION: f"{size.cpu * 1000:.0f}m/{(size.limit or 0) * 1000:.0f}m"}


def written_size(annotations: Json) -> Size | None:
    """The size in that annotation, or None if it is missing or is no possible size."""
    sides = [
        each.removesuffix("m") for each in annotations.get(WRITTEN_CPU_ANNOTATION, "").split("/")
    ]
    if len(sides) != 2 or not all(side.isdecimal() and len(side) < 12 for side in sides):
        return None
    request, limit = map(int, sides)
    return None if 0 < limit < request else Size(cpu=request / 1000, limit=limit / 1000 or None)


def recorded_size(
    job: DeadlineJob, pod: Json, container: Json, batch_job: Json | None = None
) -> Size | None:
    """A container's written size, from the records that a tenant cannot edit on the pod.

    `batch_job` is the pod's Job, if the operator started it.
    """
    if batch_job:
        # A Job's template is immutable, but its own annotations are not.
        if size := _annotated(batch_job["spec"].get("template") or {}, container):
            return size
        if size := _annotated(batch_job, container):
            return _within_reach(size, container, job.spec.cpu.max)
    if job.status.target.get("container", container["name"]) != container["name"]:
        return None
    return original_sizes(job.status).get(pod["metadata"]["uid"])


def size_on_pod(pod: Json, container: Json, cpu_max: float) -> Size:
    """A container's written size as the pod itself tells it: its annotation, or else its spec."""
    size = _annotated(pod, container)
    return _within_reach(size, container, cpu_max) if size else size_of(container)


def _annotated(item: Json, container: Json) -> Size | None:
    annotations = (item.get("metadata") or {}).get("annotations") or {}
    is_about_it = annotations.get(RESIZED_CONTAINER_ANNOTATION) in (None, container["name"])
    return written_size(annotations) if is_about_it else None


def _within_reach(claimed: Size, container: Json, cpu_max: float) -> Size:
    """Cuts a size that a tenant could have edited down to what they could ask for anyway.

    The administrator's ceiling bounds `cpu.max`, and the present size has passed admission.
    """
    present = size_of(container)
    request = max(cpu_max, present.cpu)
    limit = max(request, present.limit or 0.0)
    return Size(cpu=min(claimed.cpu, request), limit=claimed.limit and min(claimed.limit, limit))


def memory_of(containers: list[Json]) -> float | None:
    """The bytes that they request together."""
    requests = ((each.get("resources") or {}).get("requests") or {} for each in containers)
    return float(sum(parse_amount(each["memory"]) for each in requests if "memory" in each)) or None
