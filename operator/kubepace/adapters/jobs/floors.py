"""The sizes below which a pod is not taken, although Kubernetes would allow it."""

from dataclasses import replace

from kubepace.adapters.jobs.cpu_rules import CpuRules
from kubepace.adapters.jobs.probes import why_not_yet_safe
from kubepace.adapters.jobs.reservation import plain_init_containers
from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu
from kubepace.policy.deadlinejob.workload import Bounds, Run, State

_GUARANTEED = Finding(
    "GuaranteedPod",
    "A Guaranteed pod cannot lower its CPU request without its limit, so it is only ever raised."
    " To have it shrunk, set cpu.limit to Follow, or make"
    " its template Burstable with a CPU request below the limit",
)


def first_bounds(rules: CpuRules, pod_spec: Json, *, has_later_pods: bool = False) -> Bounds:
    """The sizes at which a template's pod may be created."""
    bounds = _above_init_containers(rules.bounds(), rules)
    if bounds.why_fixed:
        return bounds
    if rules.qos == "Guaranteed":
        # Under the static CPU manager it could never be resized, and keeps its exclusive cores.
        size = min(max(rules.written.cpu, bounds.lowest), bounds.highest)
        return Bounds(size, size, why_lowest=None if _may_throttle(rules) else _GUARANTEED)
    if why := why_not_yet_safe(rules.container):
        return no_worse_than_written(bounds, rules, why)
    # Init containers share the CPU weight of the whole pod, and cannot be measured. A runtime
    # class may stand for Windows, or for a sandbox that keeps the CPUs that it started with.
    # A Job's template is immutable, and its later pods may come when no operator is left.
    if plain_init_containers(pod_spec) or pod_spec.get("runtimeClassName") or has_later_pods:
        return _at_least(bounds, min(rules.written.cpu, rules.cpu.max), None)
    return bounds


def with_floors(run: Run, rules: CpuRules, probe_risk: Finding | None) -> Run:
    """Raises the lower bound of an active run. `probe_risk` says why its probes need the CPU."""
    bounds = _above_init_containers(run.bounds, rules)
    if rules.qos == "Guaranteed" and not _may_throttle(rules):
        bounds = _at_least(bounds, rules.written.cpu, _GUARANTEED)
    elif rules.qos == "Guaranteed" and run.state is State.WAITING:
        # Once it runs, a node that could not raise it again refuses to shrink it too.
        bounds = _at_least(bounds, rules.written.cpu, None)
    if probe_risk:
        bounds = no_worse_than_written(bounds, rules, probe_risk)
    return replace(run, bounds=bounds)


def no_worse_than_written(bounds: Bounds, rules: CpuRules, why: Finding) -> Bounds:
    """Keeps both the request and the limit from falling below the written ones."""
    size = rules.written.cpu
    if rules.limit_follows:
        size = max(size, rules.written.limit or rules.cpu.max)
    return _at_least(bounds, size, why)


def _may_throttle(rules: CpuRules) -> bool:
    return rules.cpu.limit is LimitMode.FOLLOW


def _above_init_containers(bounds: Bounds, rules: CpuRules) -> Bounds:
    others = rules.limits.rest.requests
    if (size := min(others.covered / 1000, rules.written.cpu, rules.cpu.max)) <= rules.cpu.least:
        return bounds
    message = (
        f"The pod reserves {format_cpu(others.init / 1000)} CPU for an init container until it"
        f" ends, so shrinking below {format_cpu(size)} would free nothing; lower that request"
    )
    return _at_least(bounds, size, Finding("InitContainerFloor", message))


def _at_least(bounds: Bounds, size: float, why: Finding | None) -> Bounds:
    size = min(size, bounds.highest)
    if bounds.why_fixed or size <= bounds.lowest:
        return bounds
    return replace(bounds, lowest=size, why_lowest=why)
