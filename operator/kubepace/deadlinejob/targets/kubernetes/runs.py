"""The reading of a pod as runs: the present start of its paced container, and the one before."""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.units import parse_amount, parse_time
from kubepace.deadlinejob.policy.workload import BoundPod, Obstacle, RiskReason, Run, RunState
from kubepace.deadlinejob.targets.kubernetes import containers, resize, watches
from kubepace.deadlinejob.targets.kubernetes.containers import container_named, cpu_of, time_in
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.kube.informer import DELETED
from kubepace.kube.objects import condition

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def runs_of(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """Return the runs of a Job's pod, oldest first."""
    *earlier, run = container_runs(pod, rules, now)
    phase, name = pod["status"].get("phase"), rules.container["name"]
    if run.ended_at is None:
        is_gone = "deletionTimestamp" in pod["metadata"] or DELETED in pod
        was_cut_short = is_gone or phase in ("Succeeded", "Failed")
    else:
        # A program that is evicted may well exit with 0, but its pod will be replaced.
        was_cut_short = phase == "Failed" or watches.was_ended_by_deletion(pod, name, run.ended_at)
    if was_cut_short:
        run = replace(run, state=RunState.FAILED, ended_at=run.ended_at or now)
    return [*earlier, run]


def container_runs(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """Return the runs as the container's own status tells them, whatever became of the pod."""
    name = rules.container["name"]
    status = containers.status_of(pod, name)
    state, restarts = status.get("state", {}), status.get("restartCount", 0)
    run, runs = _waiting_run(pod, rules, status), []
    if previous := status.get("lastState", {}).get("terminated"):
        # While it waits to be restarted, the count still belongs to the start that ended.
        restarts += "waiting" in state
        earlier = replace(run, id=f"{run.id}/{restarts - 1}")
        runs.append(_ended(earlier, previous, now, is_repeated=True))
        since = runs[0].ended_at or now
        run = replace(run, created_at=since, placed_at=since)
    run = replace(run, id=f"{run.id}/{restarts}")
    if "terminated" in state:
        is_repeated = will_restart(pod, name, state["terminated"].get("exitCode"))
        run = _ended(run, state["terminated"], now, is_repeated)
    elif "running" in state:
        started_at = time_in(state["running"], "startedAt") or now
        run = replace(run, state=RunState.RUNNING, started_at=started_at)
    return [*runs, run]


def restart_policy(pod: Json, name: str) -> str | None:
    """Return the container's own restart policy, or else its pod's."""
    policy: str | None = container_named(name, pod).get("restartPolicy")
    return policy or pod["spec"].get("restartPolicy")


def will_restart(pod: Json, name: str, exit_code: int | None) -> bool:
    """Tell whether an exit leads to a restart, which the status does not show at first."""
    if pod["status"].get("phase") in ("Succeeded", "Failed"):
        return False
    if condition(pod, watches.ALL_RESTARTING).get("status") == "True":
        return True
    # Every action that a rule can have restarts at least this container.
    for rule in container_named(name, pod).get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return True
    policy = restart_policy(pod, name)
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def _waiting_run(pod: Json, rules: CpuRules, status: Json) -> Run:
    meta, spec, scheduling = pod["metadata"], pod["spec"], condition(pod, "PodScheduled")
    requested, limit = cpu_of(rules.container, "requests"), cpu_of(rules.container, "limits")
    # The spec is only what is asked for, but until the kubelet reports, it is what was scheduled.
    granted = status.get("resources") or {"requests": status.get("allocatedResources")}
    allocated = cpu_of({"resources": granted}, "requests") if any(granted.values()) else requested
    created_at, placed_at, bound, obstacle = parse_time(meta["creationTimestamp"]), None, None, None
    if "nodeName" in spec:
        placed_at = time_in(scheduling, "lastTransitionTime") or created_at
        bound = BoundPod(meta["uid"], spec["nodeName"])
        obstacle = resize.kubelet_refusal(pod, requested / 1000) if requested != allocated else None
    elif "Insufficient cpu" in scheduling.get("message", ""):
        obstacle = Obstacle(RiskReason.POD_PENDING, scheduling["message"])
    started, allowed = time_in(pod["status"], "startTime"), spec.get("activeDeadlineSeconds")
    return Run(
        id=meta["uid"],
        name=meta["name"],
        state=RunState.WAITING,
        created_at=created_at,
        placed_at=placed_at,
        pod=bound,
        kill_at=started + allowed if started and allowed else None,
        requested=requested / 1000,
        allocated=allocated / 1000,
        original=rules.original,
        capped=0 < limit <= requested + rules.gap,
        limit=limit / 1000 or None,
        limit_follows=rules.mode is LimitMode.FOLLOW,
        limit_is_low=rules.mode is LimitMode.BURST and limit < rules.burst_limit,
        memory=_memory_of(spec["containers"] + containers.sidecars_of(spec)),
        bounds=rules.bounds(),
        obstacle=obstacle,
        waiting_for=_why_not_started(pod, scheduling),
    )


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


def _memory_of(running: list[Json]) -> float | None:
    requests = ((each.get("resources") or {}).get("requests") or {} for each in running)
    return float(sum(parse_amount(each["memory"]) for each in requests if "memory" in each)) or None
