"""Reads a pod that no Job controls as a workload. It is over when its paced container is."""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.main_container import steps_of
from kubepace.deadlinejob.policy.workload import Run, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import is_under_kueue, with_kueues_timer
from kubepace.deadlinejob.targets.kubernetes.runs import (
    is_restarted,
    restart_policy,
    starts_of,
    state_of,
    was_ended_by_deletion,
)
from kubepace.kube.informer import DELETED
from kubepace.kube.objects import controller_of


def require_bare(pod: Json, container: str) -> None:
    name, owner = pod["metadata"]["name"], controller_of(pod)
    if (owner.get("apiVersion"), owner.get("kind")) == ("batch/v1", "Job"):
        message = f"spec.podRef: Job {owner['name']} controls pod {name}; use jobRef"
        raise TerminalError("PodOfAJob", message)
    if restart_policy(pod, container) == "Always":
        message = f"spec.podRef: pod {name} never ends; set its restartPolicy to Never or OnFailure"
        raise TerminalError("PodNeverEnds", message)


def workload_of_pod(pod: Json, rules: CpuRules, now: float) -> Workload:
    meta, container = pod["metadata"], rules.container["name"]
    steps = steps_of(pod) if container in steps_of(pod) else [container]
    *earlier, run = starts_of(pod, rules, now)
    if place := steps.index(container):
        run = _in_its_turn(run, _end_of(pod, steps[place - 1]))
    state, ended_at, message = _outcome(pod, steps, now)
    if run.ended_at is not None and _was_killed(pod, container, run.ended_at):
        run = replace(run, state=RunState.FAILED)
    elif run.active and ended_at is not None:
        run = replace(run, state=RunState.FAILED, ended_at=ended_at)
    workload = Workload(
        state=state,
        ref=WorkloadRef(name=meta["name"], uid=meta["uid"]),
        created_at=parse_time(meta["creationTimestamp"]),
        ended_at=ended_at,
        message=message,
        is_under_kueue=is_under_kueue(pod),
        succeeded=int(run.state is RunState.SUCCEEDED),
        runs=(*earlier, replace(run, locked=run.locked or "deletionTimestamp" in meta)),
    )
    return with_kueues_timer(workload, pod, workload.created_at)


def lost_pod(name: str, now: float) -> Workload:
    return Workload(state=RunState.LOST, ended_at=now, message=_deleted(name))


def _deleted(name: str) -> str:
    return f"Pod {name} was deleted before it was seen to finish"


def _in_its_turn(run: Run, turn: float | None) -> Run:
    """A step's container runs from the pod's start, but only waits until its turn."""
    if turn is None:
        return replace(run, state=RunState.WAITING, started_at=None) if run.active else run
    return replace(run, started_at=run.started_at and max(run.started_at, turn))


def _outcome(pod: Json, steps: list[str], now: float) -> tuple[RunState, float | None, str]:
    name, status = pod["metadata"]["name"], pod["status"]
    ends = {step: at for step in steps if (at := _end_of(pod, step, now)) is not None}
    is_over = status.get("phase") in ("Succeeded", "Failed")
    is_deleted = DELETED in pod or "deletionTimestamp" in pod["metadata"]
    for step, at in ends.items():
        if was_ended_by_deletion(pod, step, at):
            return RunState.LOST, at, _deleted(name)
    if status.get("phase") == "Failed" and "reason" in status:
        message = f"Pod {name} failed: {status['reason']}: {status.get('message', '')}"
        return RunState.FAILED, max(ends.values(), default=now), message
    codes = {step: state_of(pod, step)["terminated"].get("exitCode") for step in ends}
    if not is_deleted:
        codes = {step: code for step, code in codes.items() if not is_restarted(pod, step, code)}
    if len(codes) == len(steps) and not any(codes.values()):
        return RunState.SUCCEEDED, max(ends.values()), ""
    for step, code in codes.items():
        if code:
            return RunState.FAILED, ends[step], f"Pod {name} failed: {step} exited with {code}"
    # While it is being deleted, the kubelet may yet report an end that came before.
    if DELETED in pod or (is_over and is_deleted):
        return RunState.LOST, now, _deleted(name)
    if is_over:
        return RunState.FAILED, now, f"Pod {name} failed before {steps[-1]} could run"
    return RunState.RUNNING, None, ""


def _was_killed(pod: Json, container: str, ended_at: float) -> bool:
    """Only a pod that the kubelet has evicted or timed out has a reason for failing."""
    is_put_down = pod["status"].get("phase") == "Failed" and "reason" in pod["status"]
    return is_put_down or was_ended_by_deletion(pod, container, ended_at)


def _end_of(pod: Json, container: str, unless_told: float | None = None) -> float | None:
    if (ended := state_of(pod, container).get("terminated")) is None:
        return None
    return (parse_time(ended["finishedAt"]) if ended.get("finishedAt") else None) or unless_told
