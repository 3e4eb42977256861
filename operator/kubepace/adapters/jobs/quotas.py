"""How much of its namespace's ResourceQuotas is left for a pod that has yet to be created."""

from dataclasses import replace

from kubepace.adapters.jobs.cpu_rules import CpuRules
from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import LimitMode
from kubepace.api.resource import Finding
from kubepace.api.units import format_cpu, millicores
from kubepace.policy.deadlinejob.workload import Bounds, Cause


def within_quotas(
    bounds: Bounds, quotas: list[Json], pod_spec: Json, rules: CpuRules, pods: int
) -> Bounds:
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
                bounds = replace(bounds, highest=most, why_highest=Finding(Cause.QUOTA, message))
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
