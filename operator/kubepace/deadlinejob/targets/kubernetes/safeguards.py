"""MERGED: Narrows the bounds of a workload's runs to the sizes that do their pods no harm.

The sizes below which a pod is not taken, although Kubernetes would allow it.

What is done and said while a pod's init containers run, whose work cannot be paced.

How much of its namespace's ResourceQuotas is left for a pod that has yet to be created.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores, parse_time
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes import probes
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import plain_init_containers
from kubepace.deadlinejob.targets.kubernetes.probes import why_not_yet_safe
from kubepace.kube.informer import Informers

_GUARANTEED = Reason(
    "GuaranteedPod",
    "A Guaranteed pod cannot lower its CPU request without its limit, so it is only ever raised."
    " To have it shrunk, set cpu.limit to Follow, or make"
    " its template Burstable with a CPU request below the limit",
)


def first_bounds(rules: CpuRules, pod_spec: Json, *, has_later_pods: bool = False) -> CpuBounds:
    """The sizes at which a template's pod may be created."""
    bounds = _above_init_containers(rules.bounds(), rules)
    if bounds.why_fixed:
        return bounds
    if rules.qos == "Guaranteed":
        # Under the static CPU manager it could never be resized, and keeps its exclusive cores.
        size = min(max(rules.original.cpu, bounds.lowest), bounds.highest)
        return CpuBounds(size, size, why_lowest=None if _may_throttle(rules) else _GUARANTEED)
    if why := why_not_yet_safe(rules.container):
        return no_worse_than_written(bounds, rules, why)
    # Init containers share the CPU weight of the whole pod, and cannot be measured. A runtime
    # class may stand for Windows, or for a sandbox that keeps the CPUs that it started with.
    # A Job's template is immutable, and its later pods may come when no operator is left.
    if plain_init_containers(pod_spec) or pod_spec.get("runtimeClassName") or has_later_pods:
        return _at_least(bounds, min(rules.original.cpu, rules.cpu.max), None)
    return bounds


def with_floors(run: Run, rules: CpuRules, probe_risk: Reason | None) -> Run:
    """Raises the lower bound of an active run. `probe_risk` says why its probes need the CPU."""
    bounds = _above_init_containers(run.bounds, rules)
    if rules.qos == "Guaranteed" and not _may_throttle(rules):
        bounds = _at_least(bounds, rules.original.cpu, _GUARANTEED)
    elif rules.qos == "Guaranteed" and run.state is RunState.WAITING:
        # Once it runs, a node that could not raise it again refuses to shrink it too.
        bounds = _at_least(bounds, rules.original.cpu, None)
    if probe_risk:
        bounds = no_worse_than_written(bounds, rules, probe_risk)
    return replace(run, bounds=bounds)


def no_worse_than_written(bounds: CpuBounds, rules: CpuRules, why: Reason) -> CpuBounds:
    """Keeps both the request and the limit from falling below the written ones."""
    size = rules.original.cpu
    if rules.limit_follows:
        size = max(size, rules.original.limit or rules.cpu.max)
    return _at_least(bounds, size, why)


def _may_throttle(rules: CpuRules) -> bool:
    return rules.cpu.limit is LimitMode.FOLLOW


def _above_init_containers(bounds: CpuBounds, rules: CpuRules) -> CpuBounds:
    others = rules.limits.rest.requests
    if (size := min(others.covered / 1000, rules.original.cpu, rules.cpu.max)) <= rules.cpu.least:
        return bounds
    message = (
        f"The pod reserves {format_cpu(others.init / 1000)} CPU for an init container until it"
        f" ends, so shrinking below {format_cpu(size)} would free nothing; lower that request"
    )
    return _at_least(bounds, size, Reason("InitContainerFloor", message))


def _at_least(bounds: CpuBounds, size: float, why: Reason | None) -> CpuBounds:
    size = min(size, bounds.highest)
    if bounds.why_fixed or size <= bounds.lowest:
        return bounds
    return replace(bounds, lowest=size, why_lowest=why)


# An init container that takes longer than this does more than set the pod up.
LONG_INIT_SECONDS = 30


def init_notices(pod: Json, now: float) -> list[Reason]:
    """One notice for each init container that has run for long."""
    return [
        Reason(
            "WorkInInitContainer",
            f"Init container {name} has run for over {LONG_INIT_SECONDS}s. Its work cannot be"
            " measured or paced, and its time counts against the deadline; move it to the paced"
            " container",
        )
        for name, state in _states(pod).items()
        if _seconds_run(state, now) > LONG_INIT_SECONDS
    ]


def while_initializing(run: Run, pod: Json, rules: CpuRules, now: float) -> Run:
    """Holds a container at its size until the init containers before it have ended.

    It could not use more, and with less the whole pod would weigh less on a busy node.
    """
    ends = (state.get("terminated", {}).get("exitCode") for state in _states(pod).values())
    if run.state is not RunState.WAITING or run.bounds.why_fixed or all(code == 0 for code in ends):
        return run
    # Its own Job may have started it large, which is worth keeping only for a short wait.
    modest = min(run.requested, max(rules.original.cpu, rules.cpu.least))
    most = modest if init_notices(pod, now) else run.requested
    if run.placed_at is not None and most == run.requested:
        return replace(run, locked=True)
    lowest = max(run.bounds.lowest, min(run.requested, rules.original.cpu))
    bounds = replace(run.bounds, lowest=lowest, highest=max(lowest, min(run.bounds.highest, most)))
    return replace(run, bounds=bounds)


def _states(pod: Json) -> dict[str, Json]:
    known = {each["name"]: each.get("state") for each in pod["status"]["initContainerStatuses"]}
    names = (each["name"] for each in plain_init_containers(pod["spec"]))
    return {name: known.get(name) or {} for name in names}


def _seconds_run(state: Json, now: float) -> float:
    times = state.get("running") or state.get("terminated") or {}
    # A container that never started is reported with the start of the epoch.
    if not (started_at := times.get("startedAt") and parse_time(times["startedAt"])):
        return 0.0
    return (parse_time(times["finishedAt"]) if times.get("finishedAt") else now) - started_at


async def with_safeguards(
    informers: Informers,
    subscriber: Subscriber,
    job: DeadlineJob,
    workload: Workload,
    pods: list[tuple[Json, CpuRules]],
    now: float,
) -> Workload:
    """The workload with its floors, its notices and the note of a failed probe."""
    active = {pod_uid_of(run.id): run for run in workload.runs if run.active}
    resized_at = {record.id: record.requested_at for record in job.status.runs}
    has_failed = bool(job.status.target.get(probes.FAILED_NOTE))
    watched: list[tuple[Run, Json, CpuRules, bool]] = []
    for pod, rules in pods:
        if run := active.get(pod["metadata"]["uid"]):
            events: list[Json] | None = []
            if not (has_failed or run.bounds.why_fixed):
                events = await probes.read_failures(informers, subscriber, pod, rules.container)
                has_failed = probes.has_failed(events or [], run, resized_at.get(run.id))
            watched.append((run, pod, rules, events is not None))

    guarded: dict[str, Run] = {}
    notices: dict[Reason, None] = {}
    for run, pod, rules, is_watched in watched:
        risk = probes.why_unsafe_to_shrink(pod, rules.container, run, now, is_watched=is_watched)
        floored = with_floors(run, rules, probes.PROBE_FAILED if has_failed else risk)
        guarded[run.id] = while_initializing(floored, pod, rules, now)
        notices |= dict.fromkeys(init_notices(pod, now))
    return replace(
        workload,
        runs=tuple(guarded.get(run.id, run) for run in workload.runs),
        notices=(*workload.notices, *notices),
        notes=(workload.notes or {}) | ({probes.FAILED_NOTE: True} if has_failed else {}),
    )


def within_quotas(
    bounds: CpuBounds, quotas: list[Json], pod_spec: Json, rules: CpuRules, pods: int
) -> CpuBounds:
    """Lowers `bounds.highest` until that many pods fit.

    A pod over quota is never created, and so could never be brought down to size.
    """
    if bounds.why_fixed:
        return bounds
    names, rest = {"cpu", "requests.cpu"}, rules.limits.rest
    if rules.mode in (LimitMode.FOLLOW, LimitMode.BURST):
        names.add("limits.cpu")
    for quota in quotas:
        hard, used = quota["spec"].get("hard", {}), quota["status"].get("used", {})
        for name in sorted(hard.keys() & names) if applies_to(quota, pod_spec) else ():
            free = millicores(hard[name]) - millicores(used.get(name, 0))
            if name == "limits.cpu":
                # Under Burst, no smaller request would lower the limit.
                kept = rules.written_limit if rules.mode is LimitMode.BURST else 0
                share = max(free // pods - rest.limits.beside, kept) - rules.gap
            else:
                share = free // pods - rest.requests.beside
            most = max(share / 1000, rules.cpu.least, bounds.lowest)
            if most < bounds.highest:
                left = format_cpu(max(free, 0) / 1000)
                message = f"quota {quota['metadata']['name']} has {left} of {name} left"
                bounds = replace(
                    bounds, highest=most, why_highest=Reason(RiskReason.QUOTA, message)
                )
    return bounds


def applies_to(quota: Json, pod_spec: Json) -> bool:
    """Whether a pod with a CPU request is in all of the quota's scopes."""
    spec = quota["spec"]
    scopes = [{"scopeName": name, "operator": "Exists"} for name in spec.get("scopes") or ()]
    scopes += (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    return all(_is_in(scope, pod_spec) for scope in scopes)


def _is_in(scope: Json, pod_spec: Json) -> bool:
    name, operator = str(scope["scopeName"]), str(scope["operator"])
    priority = pod_spec.get("priorityClassName")
    match name, operator:
        case ("Terminating" | "NotTerminating", _):
            return (pod_spec.get("activeDeadlineSeconds") is None) == (name == "NotTerminating")
        case ("PriorityClass", "In" | "NotIn"):
            return (priority in (scope.get("values") or ())) == (operator == "In")
        case ("PriorityClass", _):
            return bool(priority) == (operator == "Exists")
        case ("CrossNamespacePodAffinity", _):
            return _looks_across_namespaces(pod_spec.get("affinity") or {})
    # The remaining scopes are BestEffort and those of volume claims.
    return name == "NotBestEffort"


def _looks_across_namespaces(affinity: Json) -> bool:
    terms: list[Json] = []
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(kind) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
        terms += (each.get("podAffinityTerm") or {} for each in preferred)
    return any(
        term.get("namespaces") or term.get("namespaceSelector") is not None for term in terms
    )
