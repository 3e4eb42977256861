"""The rules for pods whose CPU Kueue or a VerticalPodAutoscaler also manages.

Both are recognised by the labels and annotations that they leave, so neither's API is read.
"""

import re
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu
from kubepace.deadlinejob.policy.workload import RiskReason, Run, Workload
from kubepace.deadlinejob.targets.kubernetes.containers import metadata_of, size_of
from kubepace.kube.objects import pick

_KUEUE = "kueue.x-k8s.io/"
_QUEUE, _POD_SET, _MANAGED = (_KUEUE + key for key in ("queue-name", "podset", "managed"))
_POD_GROUP, _MAX_TIME = _KUEUE + "pod-group-name", _KUEUE + "max-exec-time-seconds"
_VPA_UPDATES, _VPA_OBSERVED = "vpaUpdates", "vpaObservedContainers"
KEYS = frozenset((_QUEUE, _POD_SET, _MANAGED, _POD_GROUP, _MAX_TIME, _VPA_UPDATES, _VPA_OBSERVED))
"""The labels and annotations that a watch must keep for this module."""
# As in "Pod resources updated by NAME: container 0: cpu request, memory request; container 1: ".
_VPA_ENTRY = re.compile(r"[:;] container (\d+):([^;]*)")


def is_under_kueue(item: Json) -> bool:
    """Tell whether Kueue manages a Job, a pod template or a pod."""
    return not metadata_of(item, "labels").keys().isdisjoint((_QUEUE, _POD_SET, _MANAGED))


def kueue_labels(template: Json) -> dict[str, str]:
    """Return those of a pod template's labels that Kueue reads only from the Job."""
    return pick(metadata_of(template, "labels"), _QUEUE, _KUEUE + "priority-class", _MAX_TIME)


def fields_kueue_sets(job: Json) -> tuple[str, ...]:
    """Name the fields of a Job's spec that Kueue would set back, or would not let us change."""
    if not is_under_kueue(job):
        return ()
    is_partly_admitted = _KUEUE + "job-min-parallelism" in metadata_of(job, "annotations")
    return ("suspend", "parallelism") if is_partly_admitted else ("suspend",)


def with_kueue_timer(workload: Workload, item: Json, admitted_at: float | None) -> Workload:
    """Bring `kill_at` forward to when Kueue would evict the Job or the pod for good."""
    text = metadata_of(item, "labels").get(_MAX_TIME, "")
    seconds = int(text) if text.isdecimal() and len(text) <= 10 else 0
    if not (admitted_at and seconds and is_under_kueue(item)):
        return workload
    kill_at = admitted_at + seconds
    if workload.kill_at and workload.kill_at <= kill_at:
        return workload
    return replace(workload, kill_at=kill_at, kill_timer_name=f"the label {_MAX_TIME}")


def within_template(run: Run, template: Json, container: str) -> Run:
    """Cap a run of a Job that the operator started at the size that Kueue has admitted."""
    sizes = {each["name"]: size_of(each).cpu for each in template["spec"]["containers"]}
    bounds, admitted = run.bounds, sizes.get(container, 0.0)
    if bounds.why_fixed or not bounds.lowest <= admitted < bounds.highest:
        return run
    why = Reason(RiskReason.KUEUE, f"Kueue has admitted the pod with {format_cpu(admitted)}")
    return replace(run, bounds=replace(bounds, highest=admitted, why_highest=why))


def why_left_alone(pod: Json, container: str) -> Reason | None:
    labels, annotations = metadata_of(pod, "labels"), metadata_of(pod, "annotations")
    # Kueue deletes a single pod whose containers differ from those that it admitted.
    if labels.get(_MANAGED) == "true" and _POD_GROUP not in labels | annotations:
        message = "Kueue manages this pod by itself, and would delete it if it were resized"
        return Reason(RiskReason.KUEUE, f"{message}; run it as a Job")
    if vpa_sets(pod, container, "cpu"):
        message = (
            "A VerticalPodAutoscaler manages the pod's CPU, so the pod is not resized; set the"
            " autoscaler's updateMode to Off, or its controlledResources to memory"
        )
        return Reason(RiskReason.VPA, message)
    return None


def vpa_sets(pod: Json, container: str, resource: str) -> bool:
    annotations = metadata_of(pod, "annotations")
    # A VPA in mode Off leaves no annotation. Any other lists what it has set, once it has advice.
    if _VPA_UPDATES not in annotations and _VPA_OBSERVED not in annotations:
        return False
    entries = dict(_VPA_ENTRY.findall(annotations.get(_VPA_UPDATES, "")))
    if not any("request" in entry for entry in entries.values()):
        return True
    index = [each["name"] for each in pod["spec"]["containers"]].index(container)
    return f"{resource} request" in entries.get(str(index), "")
