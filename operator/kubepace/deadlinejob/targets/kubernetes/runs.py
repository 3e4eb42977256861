"""MERGED: Reads a pod as runs: the present start of its paced container, and the one before.

Tells a container that ended by itself from one that its pod's deletion ended.

Both may exit with 0, and a pod's last state does not say which came first: times are whole
seconds, and the kubelet's own final delete moves `deletionTimestamp`. So the watch notes how
things stood when the deletion was asked for.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.units import parse_time
from kubepace.deadlinejob.policy.workload import BoundPod, Obstacle, RiskReason, Run, RunState
from kubepace.deadlinejob.targets.kubernetes.containers import memory_of
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules, container_named, cpu_of
from kubepace.deadlinejob.targets.kubernetes.resize import node_refusal
from kubepace.deadlinejob.targets.kubernetes.workloads import sidecars_of
from kubepace.kube.informer import DELETED

_WHEN_ASKED = "whenDeletionWasAsked"


def note_deletion(before: Json, pod: Json) -> None:
    if _WHEN_ASKED in before:
        pod[_WHEN_ASKED] = before[_WHEN_ASKED]
    elif "deletionTimestamp" in pod["metadata"]:
        first = before if "deletionTimestamp" in before["metadata"] else pod
        statuses = first["status"]["containerStatuses"]
        ended = [each["name"] for each in statuses if "terminated" in each.get("state", ())]
        pod[_WHEN_ASKED] = _asked_at(first), ended


def was_ended_by_deletion(pod: Json, container: str, ended_at: float) -> bool:
    if "deletionTimestamp" not in pod["metadata"]:
        return False
    asked_at, ended = pod.get(_WHEN_ASKED) or (_asked_at(pod), ())
    return bool(asked_at < ended_at or (asked_at == ended_at and container not in ended))


def _asked_at(pod: Json) -> float:
    meta = pod["metadata"]
    return parse_time(meta["deletionTimestamp"]) - int(meta.get("deletionGracePeriodSeconds", 0))


ALL_RESTARTING = "AllContainersRestarting"
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def runs_of(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """Of a Job's pod, oldest first."""
    *earlier, run = starts_of(pod, rules, now)
    if _was_cut_short(pod, rules.container["name"], run):
        run = replace(run, state=RunState.FAILED, ended_at=run.ended_at or now)
    return [*earlier, run]


def state_of(pod: Json, container: str) -> Json:
    return status_of(pod, container).get("state") or {}


def status_of(pod: Json, container: str) -> Json:
    return next((s for s in pod["status"]["containerStatuses"] if s["name"] == container), {})


def starts_of(pod: Json, rules: CpuRules, now: float) -> list[Run]:
    """As the container's own status tells them, whatever has become of the pod."""
    name = rules.container["name"]
    status = status_of(pod, name)
    state, restarts = status.get("state", {}), status.get("restartCount", 0)
    run = _unstarted(pod, rules, status)
    runs = []
    if previous := status.get("lastState", {}).get("terminated"):
        # While it waits to be restarted, the count still belongs to the start that ended.
        restarts += "waiting" in state
        earlier = replace(run, id=f"{run.id}/{restarts - 1}")
        runs.append(_ended(earlier, previous, now, is_repeated=True))
        since = runs[0].ended_at or now
        run = replace(run, created_at=since, placed_at=since)
    run = replace(run, id=f"{run.id}/{restarts}")

    if "terminated" in state:
        is_repeated = is_restarted(pod, name, state["terminated"].get("exitCode"))
        run = _ended(run, state["terminated"], now, is_repeated)
    elif "running" in state:
        started_at = _time(state["running"], "startedAt") or now
        run = replace(run, state=RunState.RUNNING, started_at=started_at)
    return [*runs, run]


def restart_policy(pod: Json, name: str) -> str | None:
    """The container's own policy, or else its pod's."""
    policy: str | None = container_named(name, pod).get("restartPolicy")
    return policy or pod["spec"].get("restartPolicy")


def is_restarted(pod: Json, name: str, exit_code: int | None) -> bool:
    """Whether that exit leads to a restart. The status shows the container as terminated first."""
    status = pod["status"]
    if status.get("phase") in ("Succeeded", "Failed"):
        return False
    if any((c["type"], c["status"]) == (ALL_RESTARTING, "True") for c in status["conditions"]):
        return True
    # Every action that a rule can have restarts at least this container.
    for rule in container_named(name, pod).get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return True
    policy = restart_policy(pod, name)
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def _was_cut_short(pod: Json, container: str, run: Run) -> bool:
    """A program that is evicted may well exit with 0, but its pod will be replaced."""
    meta, phase = pod["metadata"], pod["status"].get("phase")
    if run.ended_at is None:
        return "deletionTimestamp" in meta or DELETED in pod or phase in ("Succeeded", "Failed")
    return phase == "Failed" or was_ended_by_deletion(pod, container, run.ended_at)


def _unstarted(pod: Json, rules: CpuRules, status: Json) -> Run:
    meta, spec = pod["metadata"], pod["spec"]
    conditions = {condition["type"]: condition for condition in pod["status"]["conditions"]}
    created_at = parse_time(meta["creationTimestamp"])
    scheduling = conditions.get("PodScheduled", {})
    requested = cpu_of(rules.container, "requests") or 0
    limit = cpu_of(rules.container, "limits")
    # The spec is only a wish. Until the kubelet reports, though, it is what was scheduled.
    allocated = {"resources": {"requests": status.get("allocatedResources")}}
    granted = status if status.get("resources") else allocated
    held = (cpu_of(granted, "requests") or 0) if any(granted["resources"].values()) else requested
    placed_at = _time(scheduling, "lastTransitionTime") or created_at
    started = _time(pod["status"], "startTime")
    allowed = spec.get("activeDeadlineSeconds")
    return Run(
        id=meta["uid"],
        name=meta["name"],
        state=RunState.WAITING,
        created_at=created_at,
        placed_at=placed_at if "nodeName" in spec else None,
        pod=BoundPod(meta["uid"], spec["nodeName"]) if "nodeName" in spec else None,
        kill_at=started + allowed if started and allowed else None,
        requested=requested / 1000,
        allocated=held / 1000,
        original=rules.original,
        capped=limit is not None and limit <= requested + rules.gap,
        limit=limit and limit / 1000,
        limit_follows=rules.limit_follows,
        limit_is_low=rules.limit_is_low,
        memory=memory_of(spec["containers"] + sidecars_of(spec)),
        bounds=rules.bounds(),
        obstacle=_obstacle(pod, conditions, requested / 1000, held / 1000),
        waiting_for=_waiting_for(pod, scheduling),
    )


def _ended(run: Run, terminated: Json, now: float, is_repeated: bool) -> Run:
    """A start that a restart rule repeats has not done the work, whatever it exited with."""
    is_done = terminated.get("exitCode") == 0 and not is_repeated
    return replace(
        run,
        state=RunState.SUCCEEDED if is_done else RunState.FAILED,
        started_at=_time(terminated, "startedAt"),
        ended_at=_time(terminated, "finishedAt") or now,
    )


def _obstacle(
    pod: Json, conditions: dict[str, Json], requested: float, held: float
) -> Obstacle | None:
    if "nodeName" not in pod["spec"]:
        message = conditions.get("PodScheduled", {}).get("message", "")
        return Obstacle(RiskReason.POD_PENDING, message) if "Insufficient cpu" in message else None
    if requested == held:
        return None
    generation = pod["metadata"].get("generation", 0)
    pending, applying = conditions.get("PodResizePending"), conditions.get("PodResizeInProgress")
    if pending and pending.get("observedGeneration", generation) >= generation:
        message = f"{pending.get('reason')}: {pending.get('message', '')}"
        if pending.get("reason") == "Infeasible" and "enough" not in message:
            return Obstacle(RiskReason.RESIZE_REFUSED, message)
        is_queued = pending.get("reason") == "Deferred"
        return replace(node_refusal(message, requested), is_queued=is_queued)
    if applying and applying.get("reason") == "Error":
        return Obstacle(RiskReason.RESIZE_REFUSED, applying.get("message", ""))
    return None


def _waiting_for(pod: Json, scheduling: Json) -> str | None:
    troubles = [scheduling] if scheduling.get("status") == "False" else []
    for status in (*pod["status"]["initContainerStatuses"], *pod["status"]["containerStatuses"]):
        waiting = status.get("state", {}).get("waiting")
        if waiting and waiting.get("reason") not in _ORDINARY_WAITS:
            troubles.append(waiting)
    return next((f"{each.get('reason')}: {each.get('message', '')}" for each in troubles), None)


def _time(holder: Json, key: str) -> float | None:
    # A container that never started is reported with the start of the epoch.
    return (parse_time(holder[key]) or None) if holder.get(key) else None
