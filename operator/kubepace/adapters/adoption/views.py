"""Reads Jobs, pods, CronJobs and DeadlineJobs as adoption sees them."""

from kubepace.adapters.jobs.restoring import resized_by
from kubepace.adapters.kube.objects import controller_of
from kubepace.api.base import Json
from kubepace.api.deadlinejob.definitions import packed
from kubepace.api.names import ADOPTED_UID_LABEL, STOPPED_ANNOTATION
from kubepace.api.resource import Condition, Decision
from kubepace.api.units import parse_time
from kubepace.policy.adoption import recurring, values
from kubepace.policy.adoption.annotations import DEADLINE, PREFIX
from kubepace.policy.adoption.deadline import BY_HAND_ANNOTATION, SCHEDULED_ANNOTATION
from kubepace.policy.adoption.manifest import adopter_name
from kubepace.policy.adoption.snapshot import JOB, POD, Adopter, Candidate, CronJob, Ref
from kubepace.policy.deadlinejob.containers import main_container, steps_of

_FOREIGN = {SCHEDULED_ANNOTATION, BY_HAND_ANNOTATION, *recurring.ANNOTATIONS}
_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


def job_view(job: Json) -> Candidate:
    conditions, template = job["status"].get("conditions", ()), job["spec"]["template"]
    has_ended = any(c["type"] in _JOB_ENDINGS and c["status"] == "True" for c in conditions)
    return Candidate(
        **_common(JOB, job, template["spec"], has_ended),
        misplaced=frozenset(_annotations(template.get("metadata") or {})),
    )


def pod_view(pod: Json) -> Candidate:
    status = pod["status"]
    return Candidate(
        **_common(POD, pod, pod["spec"], _is_over(pod)),
        is_best_effort=status.get("qosClass") == "BestEffort",
        always_restarts=pod["spec"].get("restartPolicy") == "Always",
    )


def cron_job_view(cron_job: Json) -> CronJob:
    spec, created = cron_job["spec"], cron_job["metadata"]["creationTimestamp"]
    last = cron_job.get("status", {}).get("lastScheduleTime", created)
    return CronJob(
        schedule=spec["schedule"],
        time_zone=spec.get("timeZone"),
        is_suspended=bool(spec.get("suspend")),
        last_run=parse_time(last),
        concurrency_policy=spec.get("concurrencyPolicy", "Allow"),
    )


def adopter_view(job: Json) -> Adopter | None:
    """None for a DeadlineJob that merely bears the label, such as a copy of one of ours."""
    meta, spec, status = job["metadata"], job["spec"], job.get("status", {})
    kind, named = (JOB, spec["jobRef"]) if "jobRef" in spec else (POD, spec.get("podRef", {}))
    uid = meta.get("labels", {}).get(ADOPTED_UID_LABEL, "")
    target = Ref(kind, meta["namespace"], named.get("name", ""), uid)
    if meta["name"] != adopter_name(target):
        return None
    is_current = status.get("observedGeneration") == meta["generation"]
    conditions = tuple(Condition(**each) for each in status.get("conditions", ()))
    return Adopter(
        name=meta["name"],
        uid=meta["uid"],
        target=target,
        spec=packed(spec),
        generation=meta["generation"],
        labels=meta["labels"],
        annotations=meta.get("annotations", {}),
        conditions=conditions if is_current else (),
        decisions=tuple(Decision(**each) for each in status.get("decisions", ())),
        has_pods=bool(status.get("runs")),
        has_resized=any(resized_by(job)),
        created_at=parse_time(meta["creationTimestamp"]),
        served_by=status.get("servedBy", {}).get("lease"),
        steered_uid=status.get("workload", {}).get("uid"),
        finished_at=parse_time(status["finishedAt"]) if "finishedAt" in status else None,
    )


def _is_over(pod: Json) -> bool:
    """A sidecar may keep the pod running for longer than its DeadlineJob is kept."""
    status, named = pod["status"], _annotations(pod["metadata"]).get(f"{PREFIX}container", "")
    paced, steps = values.name(named) or main_container(pod), steps_of(pod)
    if paced in steps:
        # A resize may have made another step the largest. The last ends even if one has failed.
        paced = steps[-1]
    states = {each["name"]: each["state"] for each in status.get("containerStatuses", ())}
    code = states.get(paced, {}).get("terminated", {}).get("exitCode")
    is_final = code == 0 or (code is not None and pod["spec"].get("restartPolicy") == "Never")
    return is_final or status.get("phase") in ("Succeeded", "Failed")


def _common(kind: str, item: Json, pod_spec: Json, has_ended: bool) -> Json:
    meta, owner = item["metadata"], controller_of(item)
    namespace, annotations = meta["namespace"], _annotations(meta)
    return {
        "ref": Ref(kind, namespace, meta["name"], meta["uid"]),
        "created_at": parse_time(meta["creationTimestamp"]),
        "labels": meta.get("labels", {}),
        "annotations": annotations,
        "containers": tuple(each["name"] for each in pod_spec["containers"]),
        "controller": Ref(_kind(owner), namespace, owner["name"], owner["uid"]) if owner else None,
        "has_ended": has_ended or "deletionTimestamp" in meta or STOPPED_ANNOTATION in annotations,
        "deadline_written_at": _written_at(meta, DEADLINE),
    }


def _kind(owner: Json) -> str:
    """Other projects have kinds named Job and CronJob too."""
    group = owner["apiVersion"].rpartition("/")[0]
    return str(owner["kind"] if group in ("", "apps", "batch") else f"{owner['kind']}.{group}")


def _annotations(meta: Json) -> dict[str, str]:
    entries = (meta.get("annotations") or {}).items()
    return {k: v for k, v in entries if k in _FOREIGN or k.lower().startswith(PREFIX)}


def _written_at(meta: Json, annotation: str) -> float | None:
    """When those who set the annotation last changed the object."""
    times = [
        parse_time(entry["time"])
        for entry in meta.get("managedFields", ())
        if "time" in entry
        and f"f:{annotation}"
        in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", ())
    ]
    return min(times, default=None)
