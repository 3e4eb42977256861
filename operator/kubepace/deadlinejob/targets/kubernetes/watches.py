"""The watches of Jobs, pods and LimitRanges, and the fields of each that their caches keep."""

from kubepace.api.base import Json
from kubepace.api.names import EVICTION_MARKS, GROUP, PACED_LABEL, UID_LABEL
from kubepace.api.units import parse_time
from kubepace.deadlinejob.targets.kubernetes import kueue_vpa
from kubepace.deadlinejob.targets.kubernetes.containers import (
    ALL_RESTARTING,
    DEFAULT_CONTAINER,
    is_for_windows,
)
from kubepace.kube.client import EVENTS, JOBS, LIMIT_RANGES, PODS
from kubepace.kube.informer import WatchSpec
from kubepace.kube.objects import controller_of, full_name, namespace_of, pick

DISRUPTION = "DisruptionTarget"
_JOB_UID_LABEL = "batch.kubernetes.io/controller-uid"
BATCH_PODS, NOT_OF_A_JOB = "spec.restartPolicy!=Always", f"!{_JOB_UID_LABEL}"
"""The field selector and the label selector for the bare pods that a PacingPolicy may select."""
_FOREIGN_KEYS = kueue_vpa.KEYS | {*EVICTION_MARKS, DEFAULT_CONTAINER}
_DELETION_NOTE = "whenDeletionWasAsked"


def jobs(namespace: str | None, selector: str) -> WatchSpec:
    return WatchSpec(JOBS, namespace, selector, trim_job, full_name)


def pods(namespace: str | None, selector: str) -> WatchSpec:
    return WatchSpec(PODS, namespace, selector, _trim_pod, controller_uid, carry=note_deletion)


def labelled_pods(namespace: str | None) -> WatchSpec:
    selector = f"{PACED_LABEL}=true"
    return WatchSpec(PODS, namespace, selector, trim_bare_pod, full_name, carry=note_deletion)


def batch_pods(namespace: str | None) -> WatchSpec:
    return WatchSpec(
        PODS, namespace, NOT_OF_A_JOB, trim_bare_pod, full_name, BATCH_PODS, carry=note_deletion
    )


def named_pod(namespace: str, name: str) -> WatchSpec:
    fields = f"metadata.name={name}"
    return WatchSpec(PODS, namespace, "", trim_bare_pod, full_name, fields, carry=note_deletion)


def limit_ranges(namespace: str | None) -> WatchSpec:
    return WatchSpec(LIMIT_RANGES, namespace, "", _trim_limit_range, namespace_of)


def refused_pods(namespace: str | None) -> WatchSpec:
    """Return the watch of the Events in which Jobs report a refused pod, by the Job's UID."""
    fields = "reason=FailedCreate,involvedObject.kind=Job"
    return WatchSpec(EVENTS, namespace, "", _trim_event, _subject_uid, fields)


def pod_selector(job: Json) -> str:
    """Return the widest cheap selector for a Job's pods, so that one watch serves many Jobs."""
    labels = (job["spec"].get("selector") or {}).get("matchLabels") or {}
    if UID_LABEL in job["metadata"].get("labels", ()):
        return UID_LABEL
    if _JOB_UID_LABEL in labels:
        return _JOB_UID_LABEL
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def controller_uid(item: Json) -> str:
    return str(controller_of(item).get("uid", ""))


def note_deletion(before: Json, pod: Json) -> None:
    """Note on a cached pod when its deletion was asked for, and which containers had ended.

    A container that a deletion ends may exit with 0, like one that has finished. The pod's last
    state cannot tell them apart: times are whole seconds, and the kubelet's own final delete
    moves `deletionTimestamp`.
    """
    if _DELETION_NOTE in before:
        pod[_DELETION_NOTE] = before[_DELETION_NOTE]
    elif "deletionTimestamp" in pod["metadata"]:
        first = before if "deletionTimestamp" in before["metadata"] else pod
        statuses = first["status"]["containerStatuses"]
        ended = [each["name"] for each in statuses if "terminated" in each.get("state", ())]
        pod[_DELETION_NOTE] = _deletion_time(first), ended


def was_ended_by_deletion(pod: Json, container: str, ended_at: float) -> bool:
    if "deletionTimestamp" not in pod["metadata"]:
        return False
    asked_at, ended = pod.get(_DELETION_NOTE) or (_deletion_time(pod), ())
    return bool(asked_at < ended_at or (asked_at == ended_at and container not in ended))


def _deletion_time(pod: Json) -> float:
    meta = pod["metadata"]
    return parse_time(meta["deletionTimestamp"]) - int(meta.get("deletionGracePeriodSeconds", 0))


def trim_job(job: Json) -> Json:
    counts, template = ("parallelism", "completions"), job["spec"]["template"]
    spec = pick(job["spec"], *counts, "suspend", "activeDeadlineSeconds", "selector")
    sizes = [pick(each, "name", "resources") for each in template["spec"]["containers"]]
    spec["template"] = {"metadata": _trim_metadata(template), "spec": {"containers": sizes}}
    status = pick(job["status"], "startTime", "completionTime", "succeeded", "conditions")
    return {"metadata": _trim_metadata(job), "spec": spec, "status": status}


def trim_bare_pod(pod: Json) -> Json:
    kept = _trim_pod(pod)
    kept["metadata"] |= pick(pod["metadata"], "ownerReferences")
    kept["status"] |= pick(pod["status"], "message")
    return kept


def _trim_pod(pod: Json) -> Json:
    timers = ("activeDeadlineSeconds", "terminationGracePeriodSeconds")
    spec = pick(pod["spec"], "nodeName", "hostNetwork", "restartPolicy", "resources", *timers)
    spec |= pick(pod["spec"], "schedulingGates", "overhead")
    if is_for_windows(pod["spec"]):
        spec["os"] = {"name": "windows"}
    for part in ("containers", "initContainers"):
        if containers := pod["spec"].get(part):
            spec[part] = list(map(_trim_container, containers))
    status = pick(pod["status"], "phase", "reason", "qosClass", "podIP", "startTime")
    if "resources" in spec:
        status |= pick(pod["status"], "resources", "allocatedResources")
    conditions = pod["status"].get("conditions", ())
    types = ("PodScheduled", "PodResize", ALL_RESTARTING, DISRUPTION)
    status["conditions"] = [each for each in conditions if each["type"].startswith(types)]
    states = ("state", "lastState", "restartCount", "started")
    kept = ("name", "resources", "allocatedResources", *states)
    for part in ("containerStatuses", "initContainerStatuses"):
        status[part] = [pick(each, *kept) for each in pod["status"].get(part, ())]
    return {"metadata": _trim_metadata(pod), "spec": spec, "status": status}


def _trim_container(container: Json) -> Json:
    policies = ("resizePolicy", "restartPolicy", "restartPolicyRules")
    kept = pick(container, "name", "resources", *policies)
    timing = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold")
    probes = pick(container, "startupProbe", "livenessProbe", "readinessProbe")
    return kept | {name: pick(probe, *timing) for name, probe in probes.items()}


def _trim_limit_range(limit_range: Json) -> Json:
    return {"metadata": _trim_metadata(limit_range), "spec": limit_range["spec"]}


def _trim_event(event: Json) -> Json:
    return {"metadata": _trim_metadata(event), "involvedObject": event["involvedObject"]}


def _subject_uid(event: Json) -> str:
    return str(event["involvedObject"].get("uid", ""))


def _trim_metadata(item: Json) -> Json:
    whole = item.get("metadata") or {}
    times = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
    kept = pick(whole, "name", "namespace", "uid", "resourceVersion", "generation", *times)
    for part in ("labels", "annotations"):
        entries = whole.get(part, {}).items()
        if used := {k: v for k, v in entries if k.startswith(GROUP) or k in _FOREIGN_KEYS}:
            kept[part] = used
    if whole and (owner := controller_uid(item)):
        kept["ownerReferences"] = [{"uid": owner, "controller": True}]
    return kept
