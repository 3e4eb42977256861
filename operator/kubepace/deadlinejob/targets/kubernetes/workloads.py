"""Reads a Job as a workload."""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import MAX_RUNS, WorkloadRef
from kubepace.api.names import SPEC_HASH_ANNOTATION, STOPPED_ANNOTATION, TTL_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import parse_time
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes.containers import written_size
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import is_under_kueue, with_kueues_timer
from kubepace.kube.informer import DELETED

DEFAULT_GRACE = 30.0


def shape_of(definition: Json, start: float | None) -> Workload:
    """What a JobSpec says before there is a Job."""
    parallelism = definition.get("parallelism") or 1
    # The pods of a work queue all run until the queue is empty.
    completions = definition.get("completions") or parallelism
    stall = None
    if min(parallelism, completions) > MAX_RUNS:
        stall = Reason("TooManyPods", f"At most {MAX_RUNS:,} pods of a job can be paced at once")
    # The clock of `activeDeadlineSeconds` starts with the Job.
    allowed = definition.get("activeDeadlineSeconds")
    return Workload(
        state=RunState.ABSENT,
        completions=completions,
        parallelism=parallelism,
        kill_at=start + allowed if start and allowed and not definition.get("suspend") else None,
        stall=stall,
    )


def workload_of(job: Json, now: float) -> Workload:
    meta, spec, status = job["metadata"], job["spec"], job["status"]
    annotations = meta.get("annotations", {})
    # Stopping sets `activeDeadlineSeconds`, which is then no deadline of the user's.
    started = parse_time(status.get("startTime", meta["creationTimestamp"]))
    workload = replace(
        shape_of(spec, None if STOPPED_ANNOTATION in annotations else started),
        state=RunState.RUNNING,
        ref=WorkloadRef(name=meta["name"], uid=meta["uid"]),
        spec_hash=annotations.get(SPEC_HASH_ANNOTATION),
        original=written_size(annotations),
        is_under_kueue=is_under_kueue(job),
        needs_release=TTL_ANNOTATION in annotations,
        created_at=parse_time(meta["creationTimestamp"]),
        succeeded=status.get("succeeded", 0),
    )
    if spec.get("suspend") or spec.get("parallelism") == 0:
        obstacle = Obstacle(RiskReason.POD_PENDING, f"Job {meta['name']} is suspended")
        workload = replace(workload, obstacle=obstacle)
    else:
        workload = with_kueues_timer(workload, job, started)
    return _with_ending(workload, job, now)


def sidecars_of(pod_spec: Json) -> list[Json]:
    starters = pod_spec.get("initContainers") or ()
    return [container for container in starters if container.get("restartPolicy") == "Always"]


def wrap_up_of(pod_spec: Json) -> float:
    """A pod is done only once its sidecars have stopped, and they may use all their grace."""
    grace = pod_spec.get("terminationGracePeriodSeconds")
    return 0.0 if not sidecars_of(pod_spec) else DEFAULT_GRACE if grace is None else float(grace)


def lost(name: str, now: float) -> Workload:
    message = f"Job {name} was deleted before it was seen to finish. It is not started again"
    return Workload(state=RunState.LOST, ended_at=now, message=message)


def _with_ending(workload: Workload, job: Json, now: float) -> Workload:
    meta = job["metadata"]
    conditions = {
        c["type"]: c for c in job["status"].get("conditions", ()) if c["status"] == "True"
    }
    if complete := conditions.get("Complete"):
        ended = job["status"].get("completionTime") or complete["lastTransitionTime"]
        return replace(workload, state=RunState.SUCCEEDED, ended_at=parse_time(ended))
    if stopped := meta.get("annotations", {}).get(STOPPED_ANNOTATION):
        message = f"The deadline passed and onMiss is Stop, so Job {meta['name']} was ended"
        return replace(
            workload, state=RunState.STOPPED, ended_at=parse_time(stopped), message=message
        )
    if failed := conditions.get("Failed"):
        message = f"Job {meta['name']} failed: {failed.get('reason')}: {failed.get('message', '')}"
        ended_at = parse_time(failed["lastTransitionTime"])
        return replace(workload, state=RunState.FAILED, ended_at=ended_at, message=message)
    if DELETED in job or "deletionTimestamp" in meta:
        message = lost(meta["name"], now).message
        return replace(workload, state=RunState.LOST, ended_at=now, message=message)
    return workload
