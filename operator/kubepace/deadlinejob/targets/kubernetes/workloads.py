"""The reading of a Job, or of a bare pod, as a `Workload`: its shape, its timers and its outcome.

A bare pod is over when its paced container is, even if sidecars run on. If that container is one
of Tekton's steps, its clock starts when the step before it ends, and the last step ends the pod.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import MAX_RUNS, WorkloadRef
from kubepace.api.names import SPEC_HASH_ANNOTATION, STOPPED_ANNOTATION, TTL_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes import containers, kueue_vpa, runs, stop
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.watches import was_ended_by_deletion
from kubepace.kube.informer import DELETED
from kubepace.kube.objects import controller_of

DEFAULT_GRACE_SECONDS = 30.0
JOB_DELETED = "Job {} was deleted before it was seen to finish. It is not started again"
POD_DELETED = "Pod {} was deleted before it was seen to finish"


def workload_of_spec(job_spec: Json, start: float | None) -> Workload:
    """Return what a JobSpec says by itself. Its `activeDeadlineSeconds` counts from `start`."""
    parallelism = job_spec.get("parallelism") or 1
    # The pods of a work queue all run until the queue is empty.
    completions = job_spec.get("completions") or parallelism
    too_many = Reason("TooManyPods", f"At most {MAX_RUNS:,} pods of a job can be paced at once")
    allowed = job_spec.get("activeDeadlineSeconds")
    return Workload(
        state=RunState.ABSENT,
        completions=completions,
        parallelism=parallelism,
        kill_at=start + allowed if start and allowed and not job_spec.get("suspend") else None,
        stall=too_many if min(parallelism, completions) > MAX_RUNS else None,
    )


def workload_of_job(job: Json, now: float) -> Workload:
    """Return a Job's workload, without its runs."""
    meta, spec, status = job["metadata"], job["spec"], job["status"]
    annotations = meta.get("annotations", {})
    started = parse_time(status.get("startTime", meta["creationTimestamp"]))
    workload = replace(
        # Stopping sets `activeDeadlineSeconds`, which is then no timer of the user's.
        workload_of_spec(spec, None if STOPPED_ANNOTATION in annotations else started),
        state=RunState.RUNNING,
        ref=WorkloadRef(name=meta["name"], uid=meta["uid"]),
        spec_hash=annotations.get(SPEC_HASH_ANNOTATION),
        original=containers.annotated_size(annotations),
        is_under_kueue=kueue_vpa.is_under_kueue(job),
        needs_release=TTL_ANNOTATION in annotations,
        created_at=parse_time(meta["creationTimestamp"]),
        succeeded=status.get("succeeded", 0),
    )
    if spec.get("suspend") or spec.get("parallelism") == 0:
        obstacle = Obstacle(RiskReason.POD_PENDING, f"Job {meta['name']} is suspended")
        return _with_job_outcome(replace(workload, obstacle=obstacle), job, now)
    return _with_job_outcome(kueue_vpa.with_kueue_timer(workload, job, started), job, now)


def _with_job_outcome(workload: Workload, job: Json, now: float) -> Workload:
    name, status = job["metadata"]["name"], job["status"]
    conditions = {c["type"]: c for c in status.get("conditions", ()) if c["status"] == "True"}
    if complete := conditions.get("Complete"):
        ended_at = parse_time(status.get("completionTime") or complete["lastTransitionTime"])
        return replace(workload, state=RunState.SUCCEEDED, ended_at=ended_at)
    if stopped := stop.as_stopped(workload, job):
        return stopped
    if failed := conditions.get("Failed"):
        message = f"Job {name} failed: {failed.get('reason')}: {failed.get('message', '')}"
        ended_at = parse_time(failed["lastTransitionTime"])
        return replace(workload, state=RunState.FAILED, ended_at=ended_at, message=message)
    if DELETED in job or "deletionTimestamp" in job["metadata"]:
        message = JOB_DELETED.format(name)
        return replace(workload, state=RunState.LOST, ended_at=now, message=message)
    return workload


def wrap_up_of(pod_spec: Json) -> float:
    """Return how long a pod may outlast its containers, which is its sidecars' grace period."""
    if not containers.sidecars_of(pod_spec):
        return 0.0
    grace = pod_spec.get("terminationGracePeriodSeconds")
    return DEFAULT_GRACE_SECONDS if grace is None else float(grace)


def require_bare(pod: Json, container: str) -> None:
    name, owner = pod["metadata"]["name"], controller_of(pod)
    if (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job"):
        message = f"spec.podRef: Job {owner['name']} controls pod {name}; use jobRef"
        raise TerminalError("PodOfAJob", message)
    if runs.restart_policy(pod, container) == "Always":
        message = f"Pod {name} never ends; set its restartPolicy to Never or OnFailure"
        raise TerminalError("PodNeverEnds", message)


def workload_of_pod(pod: Json, rules: CpuRules, now: float) -> Workload:
    """Return a bare pod's workload, with its runs."""
    meta, name, steps = pod["metadata"], rules.container["name"], containers.tekton_steps(pod)
    steps = steps if name in steps else [name]
    *earlier, run = runs.container_runs(pod, rules, now)
    if index := steps.index(name):
        # A step's container runs from the pod's start, but only waits until its turn.
        if turn := containers.time_in(_termination(pod, steps[index - 1]) or {}, "finishedAt"):
            run = replace(run, started_at=run.started_at and max(run.started_at, turn))
        elif run.active:
            run = replace(run, state=RunState.WAITING, started_at=None)
    state, ended_at, message = _pod_outcome(pod, steps, now)
    if run.ended_at and (_was_evicted(pod) or was_ended_by_deletion(pod, name, run.ended_at)):
        run = replace(run, state=RunState.FAILED)
    elif run.active and ended_at is not None:
        run = replace(run, state=RunState.FAILED, ended_at=ended_at)
    workload = Workload(
        state=state,
        ref=WorkloadRef(name=meta["name"], uid=meta["uid"]),
        created_at=parse_time(meta["creationTimestamp"]),
        ended_at=ended_at,
        message=message,
        is_under_kueue=kueue_vpa.is_under_kueue(pod),
        succeeded=int(run.state is RunState.SUCCEEDED),
        runs=(*earlier, replace(run, locked=run.locked or "deletionTimestamp" in meta)),
    )
    return kueue_vpa.with_kueue_timer(workload, pod, workload.created_at)


def _pod_outcome(pod: Json, steps: list[str], now: float) -> tuple[RunState, float | None, str]:
    name, status = pod["metadata"]["name"], pod["status"]
    ended = {step: end for step in steps if (end := _termination(pod, step)) is not None}
    times = {step: containers.time_in(end, "finishedAt") or now for step, end in ended.items()}
    is_over = status.get("phase") in ("Succeeded", "Failed")
    is_deleted = DELETED in pod or "deletionTimestamp" in pod["metadata"]
    for step, at in times.items():
        if was_ended_by_deletion(pod, step, at):
            return RunState.LOST, at, POD_DELETED.format(name)
    if _was_evicted(pod):
        message = f"Pod {name} failed: {status['reason']}: {status.get('message', '')}"
        return RunState.FAILED, max(times.values(), default=now), message
    codes = {step: end.get("exitCode") for step, end in ended.items()}
    if not is_deleted:
        codes = {s: code for s, code in codes.items() if not runs.will_restart(pod, s, code)}
    if len(codes) == len(steps) and not any(codes.values()):
        return RunState.SUCCEEDED, max(times.values()), ""
    for step, code in codes.items():
        if code:
            return RunState.FAILED, times[step], f"Pod {name} failed: {step} exited with {code}"
    # While the pod is being deleted, the kubelet may yet report an end that came before.
    if DELETED in pod or (is_over and is_deleted):
        return RunState.LOST, now, POD_DELETED.format(name)
    if is_over:
        return RunState.FAILED, now, f"Pod {name} failed before {steps[-1]} could run"
    return RunState.RUNNING, None, ""


def _was_evicted(pod: Json) -> bool:
    # Only a pod that the kubelet has evicted or timed out has a reason for failing.
    return pod["status"].get("phase") == "Failed" and "reason" in pod["status"]


def _termination(pod: Json, container: str) -> Json | None:
    return (containers.status_of(pod, container).get("state") or {}).get("terminated")
