"""The views that adoption's caches keep of Jobs, pods, CronJobs and DeadlineJobs.

Every Job and CronJob has one, so a view holds little, and changes only when a decision might.
"""

from collections.abc import Iterator
from dataclasses import replace

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Size, pack_definitions
from kubepace.api.resource import Condition, Decision, condition_of
from kubepace.api.units import millicores, parse_time
from kubepace.deadlinejob.adoption.policy import deadline
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, PREFIX, parse_name
from kubepace.deadlinejob.adoption.policy.engines import ENGINE_ANNOTATIONS
from kubepace.deadlinejob.adoption.policy.manifest import adopter_name
from kubepace.deadlinejob.adoption.policy.notices import FOR_THE_OWNER
from kubepace.deadlinejob.adoption.policy.opt_in import HOOK_ANNOTATIONS
from kubepace.deadlinejob.adoption.policy.snapshot import (
    CRON_JOB,
    JOB,
    POD,
    Adopter,
    Candidate,
    Cpu,
    CronJob,
    Metadata,
    Ref,
)
from kubepace.deadlinejob.restorer import resized_by
from kubepace.deadlinejob.targets.kubernetes.containers import (
    annotated_size,
    container_named,
    cpu_of,
    main_container,
    metadata_of,
    status_of,
    tekton_steps,
    time_in,
)
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import qos_class
from kubepace.deadlinejob.targets.kubernetes.pod_level import as_paced
from kubepace.kube.objects import controller_of

_FOREIGN_KEYS = {
    deadline.SCHEDULED_ANNOTATION,
    deadline.BY_HAND_ANNOTATION,
    *ENGINE_ANNOTATIONS,
    *HOOK_ANNOTATIONS,
}
_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_STILL_TO_DO = ("toRelease", "toUndo", "owed", "owedFailure", "owedShortage")


def job_view(job: Json) -> Candidate:
    status, template = job["status"], job["spec"]["template"]
    conditions = status.get("conditions", ())
    has_ended = any(c["type"] in _JOB_ENDINGS and c["status"] == "True" for c in conditions)
    candidate = _candidate(JOB, job, has_ended)
    if candidate.has_ended:
        # Ended Jobs are the most numerous, and only their outcome is still of use.
        return candidate if candidate.labelled_at else replace(candidate, labels={}, annotations={})
    later = (_owned(each, "annotations") for each in _later_writers(job))
    return replace(
        _with_template(candidate, template),
        # A pod that waits for a node is active too, but it is not ready.
        running_since=time_in(status, "startTime") if status.get("ready") else None,
        added_later=frozenset(key for keys in later for key in keys if key.startswith(PREFIX)),
    )


def pod_view(pod: Json) -> Candidate:
    candidate = _candidate(POD, pod, _is_over(pod))
    cpu, resized = _cpu(pod), candidate.annotations.get(names.RESIZED_CONTAINER_ANNOTATION, "")
    paced = resized if resized in cpu else main_container(pod)
    if size := annotated_size(dict(candidate.annotations)):
        cpu[paced] = Cpu(millicores(size.cpu), millicores(size.limit or 0))
    running = status_of(pod, paced).get("state", {}).get("running", {})
    return replace(
        candidate,
        containers={paced: cpu[paced]} | cpu,
        running_since=time_in(running, "startedAt"),
        is_best_effort=pod["status"].get("qosClass") == "BestEffort",
        always_restarts=pod["spec"].get("restartPolicy") == "Always",
    )


def cron_job_view(cron_job: Json) -> CronJob:
    meta, spec = cron_job["metadata"], cron_job["spec"]
    ref = Ref(CRON_JOB, meta["namespace"], meta["name"], meta["uid"])
    created_at = parse_time(meta["creationTimestamp"])
    of_job, template = _metadata(spec["jobTemplate"]), spec["jobTemplate"]["spec"]["template"]
    run = Candidate(
        ref=ref,
        created_at=created_at,
        labels=of_job.labels,
        annotations=of_job.annotations,
        containers={},
        controller=ref,
        has_ended="deletionTimestamp" in meta,
        is_best_effort=qos_class(template["spec"]) == "BestEffort",
    )
    return CronJob(
        schedule=spec["schedule"],
        time_zone=spec.get("timeZone"),
        is_suspended=bool(spec.get("suspend")),
        last_run=time_in(cron_job.get("status", {}), "lastScheduleTime") or created_at,
        concurrency_policy=spec.get("concurrencyPolicy", "Allow"),
        metadata=_metadata(cron_job),
        job_template=_with_template(run, template),
    )


def adopter_view(job: Json) -> Adopter | None:
    """Read a DeadlineJob, unless it merely bears the label, as a copy of one of ours does."""
    meta, spec, status = job["metadata"], job["spec"], job.get("status", {})
    kind, named = (JOB, spec["jobRef"]) if "jobRef" in spec else (POD, spec.get("podRef", {}))
    uid = meta.get("labels", {}).get(names.ADOPTED_UID_LABEL, "")
    target = Ref(kind, meta["namespace"], named.get("name", ""), uid)
    if meta["name"] != adopter_name(target):
        return None
    is_current = status.get("observedGeneration") == meta["generation"]
    conditions = tuple(Condition(**each) for each in status.get("conditions", ()))
    told = (each for each in status.get("decisions", ()) if each["reason"] in FOR_THE_OWNER)
    sizes = [run["original"] for run in status.get("runs", ()) if "original" in run]
    return Adopter(
        name=meta["name"],
        uid=meta["uid"],
        target=target,
        spec=pack_definitions(spec),
        generation=meta["generation"],
        labels=meta["labels"],
        annotations=meta.get("annotations", {}),
        conditions=conditions if is_current else (),
        decisions=tuple(Decision(**each) for each in told),
        has_pods=bool(status.get("runs")),
        has_resized=any(resized_by(job)),
        original=Size(**sizes[0]) if sizes and kind == POD else None,
        deadline_at=status.get("deadlineAt"),
        created_at=parse_time(meta["creationTimestamp"]),
        served_by=status.get("servedBy", {}).get("lease"),
        workload_uid=status.get("workload", {}).get("uid"),
        finished_at=parse_time(status["finishedAt"]) if "finishedAt" in status else None,
        has_ended_well=_has_ended_well(status),
    )


def _has_ended_well(status: Json) -> bool:
    is_on_time = condition_of(status, "DeadlineMet").get("status") == "True"
    fields = status.keys() | status.get("history", {}).keys()
    return is_on_time and "finishedAt" in fields and fields.isdisjoint(_STILL_TO_DO)


def _is_over(pod: Json) -> bool:
    """Tell whether the pod's work has ended. A sidecar may run on after its DeadlineJob is gone."""
    status, named = pod["status"], metadata_of(pod, "annotations").get(f"{PREFIX}container", "")
    paced, steps = parse_name(named) or main_container(pod), tekton_steps(pod)
    if paced in steps:
        # A resize may have made another step the largest. The last ends even if one has failed.
        paced = steps[-1]
    states = {each["name"]: each["state"] for each in status.get("containerStatuses", ())}
    code = states.get(paced, {}).get("terminated", {}).get("exitCode")
    is_final = code == 0 or (code is not None and pod["spec"].get("restartPolicy") == "Never")
    return is_final or status.get("phase") in ("Succeeded", "Failed")


def _candidate(kind: str, item: Json, has_ended: bool) -> Candidate:
    meta, owner, own = item["metadata"], controller_of(item), _metadata(item)
    namespace, is_stopped = meta["namespace"], names.STOPPED_ANNOTATION in own.annotations
    writers = meta.get("managedFields", ())
    return Candidate(
        ref=Ref(kind, namespace, meta["name"], meta["uid"]),
        created_at=parse_time(meta["creationTimestamp"]),
        labels=own.labels,
        annotations=own.annotations,
        containers={},
        controller=Ref(_kind(owner), namespace, owner["name"], owner["uid"]) if owner else None,
        has_ended=has_ended or "deletionTimestamp" in meta or is_stopped,
        labelled_at=_written_at(list(_later_writers(item)), "labels", names.PACED_LABEL),
        deadline_written_at=_written_at(writers, "annotations", DEADLINE),
    )


def _with_template(job: Candidate, template: Json) -> Candidate:
    cpu, paced = _cpu(template), container_named(None, template)["name"]
    return replace(job, containers={paced: cpu[paced]} | cpu, template=_metadata(template))


def _cpu(pod: Json) -> dict[str, Cpu]:
    containers = (as_paced(pod["spec"], each) for each in pod["spec"]["containers"])
    return {
        each["name"]: Cpu(cpu_of(each, "requests"), cpu_of(each, "limits")) for each in containers
    }


def _kind(owner: Json) -> str:
    # Other projects have kinds named Job and CronJob too.
    group = owner["apiVersion"].rpartition("/")[0]
    return str(owner["kind"] if group in ("", "apps", "batch") else f"{owner['kind']}.{group}")


def _metadata(item: Json) -> Metadata:
    entries = metadata_of(item, "annotations").items()
    read = {k: v for k, v in entries if k in _FOREIGN_KEYS or k.lower().startswith(PREFIX)}
    return Metadata(metadata_of(item, "labels"), read)


def _later_writers(item: Json) -> Iterator[Json]:
    """Yield the entries of `managedFields` for those who did not write the object's manifest."""
    for entry in item["metadata"].get("managedFields", ()):
        spec = entry.get("fieldsV1", {}).get("f:spec", {})
        if "f:template" not in spec and "f:containers" not in spec:
            yield entry


def _owned(entry: Json, part: str) -> list[str]:
    """Name the `labels` or `annotations` that an entry of `managedFields` owns."""
    fields = entry.get("fieldsV1", {}).get("f:metadata", {}).get(f"f:{part}", ())
    return [each.removeprefix("f:") for each in fields]


def _written_at(entries: list[Json], part: str, key: str) -> float | None:
    """Return when those who set a label or an annotation last changed the object."""
    owners = (each for each in entries if "time" in each and key in _owned(each, part))
    return min((parse_time(each["time"]) for each in owners), default=None)
