"""The reading of a Job, or of a bare pod, as a `Workload`: its timers, its outcome and its runs.

A run is one start of the paced container. A pod shows two at most: the present and the one before.

A bare pod is over when its paced container is, even if sidecars run on. If that container is one
of Tekton's steps, its clock starts when the step before it ends, and the last step ends the pod.
"""

from collections.abc import Callable
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.deadlinejob.status import MAX_RUNS, WorkloadRef
from kubepace.api.names import (
    HOLD_REASON_ANNOTATION,
    RELEASE_BY_ANNOTATION,
    RELEASED_AT_ANNOTATION,
    SPEC_HASH_ANNOTATION,
    STOPPED_ANNOTATION,
    TTL_ANNOTATION,
)
from kubepace.api.resource import Reason
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy import workload as model
from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes import (
    containers,
    kueue_vpa,
    memory,
    pod_level,
    resize,
    stop,
)
from kubepace.deadlinejob.targets.kubernetes.containers import cpu_of, time_in
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import OtherContainers
from kubepace.deadlinejob.targets.kubernetes.watches import was_ended_by_deletion
from kubepace.kube.informer import DELETED
from kubepace.kube.objects import condition, controller_of
from kubepace.planner.policy.gate import annotated_time, has_gate

DEFAULT_GRACE_SECONDS = 30.0
JOB_DELETED = "Job {} was deleted before it was seen to finish. It is not started again"
POD_DELETED = "Pod {} was deleted before it was seen to finish"
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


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
    if containers.restart_policy(pod, container) == "Always":
        message = f"Pod {name} never ends; set its restartPolicy to Never or OnFailure"
        raise TerminalError("PodNeverEnds", message)


def workload_of_pod(pod: Json, rules: CpuRules, now: float) -> Workload:
    """Return a bare pod's workload, with its runs."""
    meta, name, steps = pod["metadata"], rules.container["name"], containers.tekton_steps(pod)
    steps = steps if name in steps else [name]
    *earlier, run = _container_runs(pod, rules, now)
    if index := steps.index(name):
        # A step's container runs from the pod's start, but only waits until its turn.
        if turn := time_in(_termination(pod, steps[index - 1]) or {}, "finishedAt"):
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
    """Return a bare pod's state, the time of its end, and the message for a failure.

    It has succeeded if its `steps` exit with 0. It has failed if one exits with another code and
    is not restarted, or if the kubelet evicts the pod or times it out. It is lost (`JobDeleted`)
    if it is deleted first, whatever the exit code is.
    """
    name, status = pod["metadata"]["name"], pod["status"]
    ended = {step: end for step in steps if (end := _termination(pod, step)) is not None}
    times = {step: time_in(end, "finishedAt") or now for step, end in ended.items()}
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
        codes = {s: code for s, code in codes.items() if not containers.will_restart(pod, s, code)}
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


def runs_of(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """Return the runs of a Job's pod, oldest first."""
    *earlier, run = _container_runs(pod, rules, now)
    phase, name = pod["status"].get("phase"), rules.container["name"]
    if run.ended_at is None:
        is_gone = "deletionTimestamp" in pod["metadata"] or DELETED in pod
        was_cut_short = is_gone or phase in ("Succeeded", "Failed")
    else:
        # A program that is evicted may well exit with 0, but its pod will be replaced.
        was_cut_short = phase == "Failed" or was_ended_by_deletion(pod, name, run.ended_at)
    if was_cut_short:
        run = replace(run, state=RunState.FAILED, ended_at=run.ended_at or now)
    return [*earlier, run]


def _container_runs(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """Return the runs as the container's own status tells them, whatever became of the pod."""
    name = rules.container["name"]
    status = containers.status_of(pod, name)
    state, restarts = status.get("state", {}), status.get("restartCount", 0)
    run, runs = _waiting_run(pod, rules, status, now), []
    if previous := status.get("lastState", {}).get("terminated"):
        # While it waits to be restarted, the count still belongs to the start that ended.
        restarts += "waiting" in state
        earlier = replace(run, id=f"{run.id}/{restarts - 1}")
        runs.append(_ended(earlier, previous, now, is_repeated=True))
        since = runs[0].ended_at or now
        run = replace(run, created_at=since, placed_at=since)
    run = replace(run, id=f"{run.id}/{restarts}")
    if "terminated" in state:
        is_repeated = containers.will_restart(pod, name, state["terminated"].get("exitCode"))
        run = _ended(run, state["terminated"], now, is_repeated)
    elif "running" in state:
        started_at = time_in(state["running"], "startedAt") or now
        run = replace(run, state=RunState.RUNNING, started_at=started_at)
    return [*runs, run]


def _waiting_run(pod: Json, rules: CpuRules, status: Json, now: float) -> Run:
    meta, spec, scheduling = pod["metadata"], pod["spec"], condition(pod, "PodScheduled")
    requested, limit = cpu_of(rules.container, "requests"), cpu_of(rules.container, "limits")
    status = rules.share.status(pod, status) if rules.share else status
    # The spec is only what is asked for, but until the kubelet reports, it is what was scheduled.
    granted = status.get("resources") or {"requests": status.get("allocatedResources")}
    allocated = cpu_of({"resources": granted}, "requests") if any(granted.values()) else requested
    created_at, placed_at, bound, obstacle = parse_time(meta["creationTimestamp"]), None, None, None
    gate, is_held = None, HOLD_REASON_ANNOTATION in meta.get("annotations", ())
    if has_gate(spec):
        gate = model.Gate(annotated_time(pod, RELEASE_BY_ANNOTATION), is_held)
    elif released_at := annotated_time(pod, RELEASED_AT_ANNOTATION):
        # A tenant can edit the annotation, so it counts only up to the scheduler's first answer.
        answered_at = time_in(scheduling, "lastTransitionTime") if "nodeName" in spec else None
        created_at = max(created_at, min(released_at, answered_at or now))
    if "nodeName" in spec:
        placed_at = time_in(scheduling, "lastTransitionTime") or created_at
        bound = model.BoundPod(meta["uid"], spec["nodeName"])
        obstacle = resize.kubelet_refusal(pod, requested / 1000) if requested != allocated else None
    elif "Insufficient cpu" in scheduling.get("message", ""):
        obstacle = Obstacle(RiskReason.POD_PENDING, scheduling["message"])
    started, allowed = time_in(pod["status"], "startTime"), spec.get("activeDeadlineSeconds")
    own, name = memory.view_of(pod, rules.container), rules.container["name"]
    pod_memory = _pod_request(spec, name, containers.memory_of)
    # With a share, the pod's own request moves with the paced size, and so is no floor.
    cpu_spec = spec | {"resources": None} if rules.share else spec
    return Run(
        id=meta["uid"],
        name=meta["name"],
        state=RunState.WAITING,
        created_at=created_at,
        placed_at=placed_at,
        pod=bound,
        gate=gate,
        kill_at=started + allowed if started and allowed else None,
        requested=requested / 1000,
        allocated=allocated / 1000,
        original=rules.original,
        capped=0 < limit <= requested + rules.gap,
        limit=limit / 1000 or None,
        limit_follows=rules.mode is LimitMode.FOLLOW,
        limit_is_low=rules.mode is LimitMode.BURST and limit < rules.burst_limit,
        memory=pod_memory.total(max(own.written or 0, own.requested)) or None,
        memory_saved=own.saved,
        shortage=memory.shortage_of(pod, is_lowered=own.written is not None),
        pod_cpu=_pod_request(cpu_spec, name, cpu_of, per_unit=1000),
        locked=pod_level.awaits_kubelet(pod),
        bounds=rules.bounds(),
        obstacle=obstacle,
        waiting_for=_why_not_started(pod, scheduling),
    )


def _pod_request(
    spec: Json, paced: str, read: Callable[[Json, str], int], per_unit: int = 1
) -> model.PodRequest:
    others = OtherContainers.of(spec, paced, "requests", read)
    overhead = read({"resources": {"requests": spec.get("overhead")}}, "requests")
    least = max(others.init, read(spec, "requests"))
    return model.PodRequest((others.beside + overhead) / per_unit, (least + overhead) / per_unit)


def _ended(run: Run, terminated: Json, now: float, is_repeated: bool) -> Run:
    # A start that is repeated has not done the work, whatever it exited with.
    is_done = terminated.get("exitCode") == 0 and not is_repeated
    state = RunState.SUCCEEDED if is_done else RunState.FAILED
    started_at, ended_at = time_in(terminated, "startedAt"), time_in(terminated, "finishedAt")
    return replace(run, state=state, started_at=started_at, ended_at=ended_at or now)


def _why_not_started(pod: Json, scheduling: Json) -> str | None:
    problems = [scheduling] if scheduling.get("status") == "False" else []
    for status in (*pod["status"]["initContainerStatuses"], *pod["status"]["containerStatuses"]):
        waiting = status.get("state", {}).get("waiting")
        if waiting and waiting.get("reason") not in _ORDINARY_WAITS:
            problems.append(waiting)
    return next((f"{each.get('reason')}: {each.get('message', '')}" for each in problems), None)
