"""Reads the administrator's ceiling on CPU, for a command that lacks the operator's settings.

It comes from the chart's admission policies, which no tenant can write.
"""

import re
from dataclasses import dataclass

from kubepace.adapters.kube.client import ApiError, Kube, Resource
from kubepace.api.base import Json
from kubepace.api.units import parse_cpu

POLICIES = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicies")
BINDINGS = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
_OURS = {"labelSelector": "app.kubernetes.io/name=kubepace"}
_CEILING = re.compile(r"spec\.cpu\.max\)\)\.isGreaterThan\(quantity\('([\d.]+m?)'\)\)")


@dataclass(frozen=True, slots=True)
class Ceilings:
    entries: tuple[tuple[float, list[str]], ...] = ()
    """Each is an amount of CPU and the namespaces that it binds. An empty list means all."""

    def of(self, namespace: str) -> float | None:
        binding = (cpu for cpu, names in self.entries if not names or namespace in names)
        return min(binding, default=None)


async def read_ceilings(kube: Kube, configured: float | None, has_settings: bool) -> Ceilings:
    """A refusal is passed on unless the operator's own settings have said that there is none."""
    if configured:
        return Ceilings(((configured, []),))
    try:
        policies = (await kube.get(POLICIES.path(), _OURS))["items"]
        bindings = (await kube.get(BINDINGS.path(), _OURS))["items"]
    except ApiError as error:
        if error.code == 403 and has_settings:
            return Ceilings()
        raise
    amounts = {
        policy["metadata"]["name"]: parse_cpu(match[1])
        for policy in policies
        for validation in policy["spec"].get("validations", ())
        if (match := _CEILING.search(validation["expression"]))
    }
    specs = (each["spec"] for each in bindings if each["spec"]["policyName"] in amounts)
    return Ceilings(tuple((amounts[spec["policyName"]], _namespaces(spec)) for spec in specs))


def _namespaces(binding: Json) -> list[str]:
    selector = binding.get("matchResources", {}).get("namespaceSelector", {})
    return [
        name for each in selector.get("matchExpressions", ()) for name in each.get("values", ())
    ]
