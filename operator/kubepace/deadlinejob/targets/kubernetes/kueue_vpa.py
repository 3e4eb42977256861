"""Reads the marks of others who have a say in a pod's CPU: Kueue and the VerticalPodAutoscaler."""

import re
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.deadlinejob.policy.workload import RiskReason, Workload
from kubepace.kube.objects import pick

_KUEUE = "kueue.x-k8s.io/"
_QUEUE, _POD_SET, _MANAGED = (_KUEUE + key for key in ("queue-name", "podset", "managed"))
_POD_GROUP = _KUEUE + "pod-group-name"
_VPA_UPDATES, _VPA_OBSERVED = "vpaUpdates", "vpaObservedContainers"
_PRIORITY, _MAX_TIME = _KUEUE + "priority-class", _KUEUE + "max-exec-time-seconds"
_MIN_PARALLELISM = _KUEUE + "job-min-parallelism"
MARKS = frozenset((_QUEUE, _POD_SET, _MANAGED, _POD_GROUP, _MAX_TIME, _VPA_UPDATES, _VPA_OBSERVED))

# As in "Pod resources updated by NAME: container 0: cpu request, memory request; container 1: ".
_VPA_ENTRY = re.compile(r"[:;] container (\d+):([^;]*)")


def is_under_kueue(item: Json) -> bool:
    """Of a Job, a template or a pod."""
    return not _marks(item, "labels").keys().isdisjoint((_QUEUE, _POD_SET, _MANAGED))


def kueue_labels(template: Json) -> dict[str, str]:
    """Those of a pod template's labels that Kueue reads only from the Job."""
    return pick(_marks(template, "labels"), _QUEUE, _PRIORITY, _MAX_TIME)


def fields_kueue_sets(job: Json) -> tuple[str, ...]:
    """The fields of a Job's spec that Kueue would set back, or would not let anybody change."""
    if not is_under_kueue(job):
        return ()
    is_partly_admitted = _MIN_PARALLELISM in _marks(job, "annotations")
    return ("suspend", "parallelism") if is_partly_admitted else ("suspend",)


def with_kueues_timer(workload: Workload, item: Json, admitted_at: float | None) -> Workload:
    """Brings the cutoff forward to when Kueue would evict the Job or the pod for good."""
    text = _marks(item, "labels").get(_MAX_TIME, "")
    seconds = int(text) if text.isdecimal() and len(text) <= 10 else 0
    if not (admitted_at and seconds and is_under_kueue(item)):
        return workload
    if workload.kill_at and workload.kill_at <= admitted_at + seconds:
        return workload
    return replace(
        workload, kill_at=admitted_at + seconds, kill_timer_name=f"the label {_MAX_TIME}"
    )


def why_left_alone(pod: Json, container: str) -> Reason | None:
    labels, annotations = _marks(pod, "labels"), _marks(pod, "annotations")
    # Kueue deletes a single pod whose containers differ from those that it admitted.
    if labels.get(_MANAGED) == "true" and _POD_GROUP not in labels | annotations:
        message = "Kueue manages this pod by itself, and would delete it if it were resized"
        return Reason(RiskReason.KUEUE, f"{message}; run it as a Job")
    if _vpa_sets_cpu(pod, container, annotations):
        message = (
            "A VerticalPodAutoscaler manages the pod's CPU, so it is left alone; set that one's"
            " updateMode to Off, or its controlledResources to memory"
        )
        return Reason(RiskReason.VPA, message)
    return None


def _vpa_sets_cpu(pod: Json, container: str, annotations: Json) -> bool:
    """A VPA in mode Off leaves no mark. Any other says what it has set, once it has advice."""
    if _VPA_UPDATES not in annotations and _VPA_OBSERVED not in annotations:
        return False
    entries = dict(_VPA_ENTRY.findall(annotations.get(_VPA_UPDATES, "")))
    if not any("request" in entry for entry in entries.values()):
        return True
    place = [each["name"] for each in pod["spec"]["containers"]].index(container)
    return "cpu request" in entries.get(str(place), "")


def _marks(item: Json, part: str) -> Json:
    return (item.get("metadata") or {}).get(part) or {}
