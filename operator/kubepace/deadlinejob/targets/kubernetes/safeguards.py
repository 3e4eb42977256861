"""The floors and ceilings that keep a pod from sizes that Kubernetes allows, but that do harm.

A pod keeps its original CPU if it is Guaranteed or its `probes` need it, and keeps what it
reserves anyway for an init container. A new Job starts smaller than its template only where it
can surely grow again, and no larger than its namespace's quotas allow.
"""

from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu, millicores
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.original_size import pod_uid_of
from kubepace.deadlinejob.policy.workload import CpuBounds, RiskReason, Run, RunState, Workload
from kubepace.deadlinejob.targets.kubernetes import pod_level, probes
from kubepace.deadlinejob.targets.kubernetes.containers import plain_init_containers, time_in
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import quota_applies
from kubepace.kube.informer import Informers

# An init container that takes longer than this does more than set the pod up.
LONG_INIT_SECONDS = 30
_GUARANTEED = Reason(
    "GuaranteedPod",
    "A Guaranteed pod cannot lower its CPU request without its limit, so it is only ever raised."
    " To have it shrunk, set spec.cpu.limit to Follow, or make its template Burstable with a CPU"
    " request below the limit",
)


async def with_safeguards(
    informers: Informers,
    subscriber: Subscriber,
    job: DeadlineJob,
    workload: Workload,
    pods: list[tuple[Json, CpuRules]],
    now: float,
) -> Workload:
    """Add the floors of the active runs, the notices about them, and any failure of a probe."""
    active = {pod_uid_of(run.id): run for run in workload.runs if run.active}
    resized_at = {record.id: record.requested_at for record in job.status.runs}
    has_failed = bool(job.status.target.get(probes.FAILED_NOTE))
    checked: list[tuple[Run, Json, CpuRules, bool]] = []
    for pod, rules in pods:
        if run := active.get(pod["metadata"]["uid"]):
            events: list[Json] | None = []
            if not (has_failed or run.bounds.why_fixed):
                events = await probes.read_failures(informers, subscriber, pod, rules.container)
                has_failed = probes.has_failed(events or [], run, resized_at.get(run.id))
            checked.append((run, pod, rules, events is not None))

    guarded: dict[str, Run] = {}
    notices: list[Reason] = []
    for run, pod, rules, is_watched in checked:
        risk = probes.why_unsafe_to_shrink(pod, rules.container, run, now, is_watched=is_watched)
        floored = with_floors(run, rules, probes.PROBE_FAILED if has_failed else risk)
        guarded[run.id] = while_initializing(floored, pod, rules, now)
        notices += init_notices(pod, now)
    return replace(
        workload,
        runs=tuple(guarded.get(run.id, run) for run in workload.runs),
        notices=tuple(dict.fromkeys(notices)),
        notes=(workload.notes or {}) | ({probes.FAILED_NOTE: True} if has_failed else {}),
    )


def with_floors(run: Run, rules: CpuRules, probe_risk: Reason | None) -> Run:
    """Raise the lower bound of an active run. `probe_risk` says why its probes need the CPU."""
    bounds = _above_init_containers(run.bounds, rules)
    if rules.share:
        floor = rules.share.floor(rules.original.cpu, limit_follows=rules.mode is LimitMode.FOLLOW)
        bounds = _at_least(bounds, floor, pod_level.FLOOR)
    if rules.qos == "Guaranteed" and rules.cpu.limit is not LimitMode.FOLLOW:
        bounds = _at_least(bounds, rules.original.cpu, _GUARANTEED)
    elif rules.qos == "Guaranteed" and run.state is RunState.WAITING:
        # Once it runs, a node that could not raise it again refuses to shrink it too.
        bounds = _at_least(bounds, rules.original.cpu, None)
    return replace(run, bounds=_at_least_original(bounds, rules, probe_risk))


def first_bounds(rules: CpuRules, pod_spec: Json, *, has_later_pods: bool = False) -> CpuBounds:
    """Return the sizes at which a template's pod may be created."""
    bounds = _above_init_containers(rules.bounds(), rules)
    if bounds.why_fixed:
        return bounds
    if rules.qos == "Guaranteed":
        # Under the static CPU manager it could never be resized, and keeps its exclusive cores.
        size = min(max(rules.original.cpu, bounds.lowest), bounds.highest)
        may_shrink = rules.cpu.limit is LimitMode.FOLLOW
        return CpuBounds(size, size, why_lowest=None if may_shrink else _GUARANTEED)
    if why := probes.why_not_yet_safe(rules.container):
        return _at_least_original(bounds, rules, why)
    # Init containers share the CPU weight of the whole pod, and cannot be measured. A runtime
    # class may stand for Windows, or for a sandbox that keeps the CPUs that it started with.
    # A Job's template is immutable, and its later pods may come when no operator is left.
    if plain_init_containers(pod_spec) or pod_spec.get("runtimeClassName") or has_later_pods:
        return _at_least(bounds, min(rules.original.cpu, rules.cpu.max), None)
    return bounds


def within_quotas(
    bounds: CpuBounds, quotas: list[Json], pod_spec: Json, rules: CpuRules, pods: int
) -> CpuBounds:
    """Lower `bounds.highest` until that many pods fit, since one over quota is never created."""
    if bounds.why_fixed:
        return bounds
    names, limits = {"cpu", "requests.cpu"}, rules.limits
    if rules.mode in (LimitMode.FOLLOW, LimitMode.BURST):
        names.add("limits.cpu")
    for quota in quotas:
        hard, used = quota["spec"].get("hard", {}), quota["status"].get("used", {})
        for name in sorted(hard.keys() & names) if quota_applies(quota, pod_spec) else ():
            free = millicores(hard[name]) - millicores(used.get(name, 0))
            share = free // pods - limits.other_requests.beside
            if name == "limits.cpu":
                # Under Burst, no smaller request would lower the limit.
                kept = rules.burst_limit if rules.mode is LimitMode.BURST else 0
                share = max(free // pods - limits.other_limits.beside, kept) - rules.gap
            if (highest := max(share / 1000, rules.cpu.least, bounds.lowest)) < bounds.highest:
                left = format_cpu(max(free, 0) / 1000)
                message = f"quota {quota['metadata']['name']} has {left} of {name} left"
                why = Reason(RiskReason.QUOTA, message)
                bounds = replace(bounds, highest=highest, why_highest=why)
    return bounds


def while_initializing(run: Run, pod: Json, rules: CpuRules, now: float) -> Run:
    """Keep a container at its size until the init containers before it have ended.

    It could not use more, and with less the whole pod would weigh less on a busy node.
    """
    codes = [state.get("terminated", {}).get("exitCode") for state in _init_states(pod).values()]
    if run.state is not RunState.WAITING or run.bounds.why_fixed or all(c == 0 for c in codes):
        return run
    # Its own Job may have started it large, which is worth keeping only for a short wait.
    modest = min(run.requested, max(rules.original.cpu, rules.cpu.least))
    size = modest if init_notices(pod, now) else run.requested
    if run.placed_at is not None and size == run.requested:
        return replace(run, locked=True)
    lowest = max(run.bounds.lowest, min(run.requested, rules.original.cpu))
    highest = max(lowest, min(run.bounds.highest, size))
    return replace(run, bounds=replace(run.bounds, lowest=lowest, highest=highest))


def init_notices(pod: Json, now: float) -> list[Reason]:
    """Return a notice for each init container that has run for long."""
    notices = []
    for name, state in _init_states(pod).items():
        times = state.get("running") or state.get("terminated") or {}
        started_at, ended_at = time_in(times, "startedAt"), time_in(times, "finishedAt") or now
        if started_at and ended_at - started_at > LONG_INIT_SECONDS:
            message = (
                f"Init container {name} has run for over {LONG_INIT_SECONDS}s. Its work cannot be"
                " measured or paced, and its time counts against the deadline; move it to the"
                " paced container"
            )
            notices.append(Reason("WorkInInitContainer", message))
    return notices


def _init_states(pod: Json) -> dict[str, Json]:
    known = {each["name"]: each.get("state") for each in pod["status"]["initContainerStatuses"]}
    return {c["name"]: known.get(c["name"]) or {} for c in plain_init_containers(pod["spec"])}


def _above_init_containers(bounds: CpuBounds, rules: CpuRules) -> CpuBounds:
    others = rules.limits.other_requests
    size = min((others.init - others.beside) / 1000, rules.original.cpu, rules.cpu.max)
    if size <= rules.cpu.least:
        return bounds
    message = (
        f"The pod reserves {format_cpu(others.init / 1000)} CPU for an init container until it"
        f" ends, so shrinking below {format_cpu(size)} would free nothing; lower that request"
    )
    return _at_least(bounds, size, Reason("InitContainerFloor", message))


def _at_least_original(bounds: CpuBounds, rules: CpuRules, why: Reason | None) -> CpuBounds:
    """Given a reason, keep both the request and the limit from falling below the original ones."""
    size = rules.original.cpu
    if rules.mode is LimitMode.FOLLOW:
        size = max(size, rules.original.limit or rules.cpu.max)
    return _at_least(bounds, size, why) if why else bounds


def _at_least(bounds: CpuBounds, size: float, why: Reason | None) -> CpuBounds:
    size = min(size, bounds.highest)
    if bounds.why_fixed or size <= bounds.lowest:
        return bounds
    return replace(bounds, lowest=size, why_lowest=why)
