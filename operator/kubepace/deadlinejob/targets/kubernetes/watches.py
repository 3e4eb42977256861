"""What is watched for the sake of Jobs, and which fields of it are kept."""

from kubepace.api.base import Json
from kubepace.api.names import GROUP, PACED_LABEL, UID_LABEL
from kubepace.deadlinejob.policy.main_container import DEFAULT_CONTAINER
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import is_for_windows
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import MARKS
from kubepace.deadlinejob.targets.kubernetes.runs import ALL_RESTARTING, note_deletion
from kubepace.kube.client import JOBS, LIMIT_RANGES, PODS
from kubepace.kube.informer import WatchSpec
from kubepace.kube.objects import controller_of, namespace_of, pick

JOB_UID_LABEL = "batch.kubernetes.io/controller-uid"
_EVICTION_MARKS = {"karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"}
_FOREIGN_KEYS = MARKS | _EVICTION_MARKS | {DEFAULT_CONTAINER}


def jobs(namespace: str | None, selector: str) -> WatchSpec:
    return WatchSpec(JOBS, namespace, selector, trim_job, qualified_name)


def pods(namespace: str | None, selector: str) -> WatchSpec:
    return WatchSpec(PODS, namespace, selector, _trim_pod, controller_uid, carry=note_deletion)


def labelled_pods(namespace: str | None) -> WatchSpec:
    selector = f"{PACED_LABEL}=true"
    return WatchSpec(PODS, namespace, selector, trim_bare_pod, qualified_name, carry=note_deletion)


def named_pod(namespace: str, name: str) -> WatchSpec:
    fields = f"metadata.name={name}"
    return WatchSpec(
        PODS, namespace, "", trim_bare_pod, qualified_name, fields, carry=note_deletion
    )


def limit_ranges(namespace: str | None) -> WatchSpec:
    return WatchSpec(LIMIT_RANGES, namespace, "", _trim_limit_range, namespace_of)


def pod_selector(job: Json) -> str:
    """As wide as is cheap, so that one watch serves the pods of many Jobs."""
    selector = job["spec"].get("selector") or {}
    keys = selector.get("matchLabels") or {}
    if UID_LABEL in job["metadata"].get("labels", ()):
        return UID_LABEL
    if JOB_UID_LABEL in keys:
        return JOB_UID_LABEL
    return ",".join(f"{key}={value}" for key, value in sorted(keys.items()))


def qualified_name(item: Json) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def controller_uid(item: Json) -> str:
    return str(controller_of(item).get("uid", ""))


def _trim_metadata(item: Json) -> Json:
    whole = item.get("metadata") or {}
    times = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
    kept = pick(whole, "name", "namespace", "uid", "resourceVersion", "generation", *times)
    for part in ("labels", "annotations"):
        entries = whole.get(part, {}).items()
        if ours := {k: v for k, v in entries if k.startswith(GROUP) or k in _FOREIGN_KEYS}:
            kept[part] = ours
    if whole and (owner := controller_uid(item)):
        kept["ownerReferences"] = [{"uid": owner, "controller": True}]
    return kept


def trim_job(job: Json) -> Json:
    counts = ("parallelism", "completions")
    spec = pick(job["spec"], *counts, "suspend", "activeDeadlineSeconds", "selector")
    template = job["spec"]["template"]
    names = [pick(each, "name", "resources") for each in template["spec"]["containers"]]
    spec["template"] = {"metadata": _trim_metadata(template), "spec": {"containers": names}}
    return {
        "metadata": _trim_metadata(job),
        "spec": spec,
        "status": pick(job["status"], "startTime", "completionTime", "succeeded", "conditions"),
    }


def _trim_pod(pod: Json) -> Json:
    spec = pick(
        pod["spec"],
        "nodeName",
        "hostNetwork",
        "activeDeadlineSeconds",
        "terminationGracePeriodSeconds",
        "restartPolicy",
        "resources",
    )
    if is_for_windows(pod["spec"]):
        spec["os"] = {"name": "windows"}
    for part in ("containers", "initContainers"):
        if containers := pod["spec"].get(part):
            spec[part] = list(map(_trim_container, containers))
    status = pick(pod["status"], "phase", "qosClass", "podIP", "startTime")
    status["conditions"] = [
        condition
        for condition in pod["status"].get("conditions", ())
        if condition["type"].startswith(("PodScheduled", "PodResize", ALL_RESTARTING))
    ]
    kept = (
        "name",
        "state",
        "lastState",
        "restartCount",
        "started",
        "resources",
        "allocatedResources",
    )
    for part in ("containerStatuses", "initContainerStatuses"):
        status[part] = [pick(each, *kept) for each in pod["status"].get(part, ())]
    return {"metadata": _trim_metadata(pod), "spec": spec, "status": status}


def _trim_container(container: Json) -> Json:
    kept = pick(
        container, "name", "resources", "resizePolicy", "restartPolicy", "restartPolicyRules"
    )
    timing = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold")
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        if probe in container:
            kept[probe] = pick(container[probe], *timing)
    return kept


def trim_bare_pod(pod: Json) -> Json:
    kept = _trim_pod(pod)
    kept["metadata"] |= pick(pod["metadata"], "ownerReferences")
    kept["status"] |= pick(pod["status"], "reason", "message")
    return kept


def _trim_limit_range(limit_range: Json) -> Json:
    return {"metadata": _trim_metadata(limit_range), "spec": limit_range["spec"]}
