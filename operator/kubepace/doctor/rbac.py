"""Checks that the operator's account has each RBAC permission that its settings call for.

A test keeps these permissions equal to the chart's roles. Permissions that only some resources need
are named if they are missing, but fail nothing.

The admission policies and the agent's account are not examined.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from kubepace.api.connections import SecretKey
from kubepace.api.names import GROUP
from kubepace.api.settings import Settings
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.report import Check, failed, first_few, passed
from kubepace.kube.access import Permission, has_permission
from kubepace.kube.client import KubeClient
from kubepace.planner.controller import FOR_THE_PLANNER
from kubepace.reconcile.lease import lease_name
from kubepace.reconcile.unserved import switched_off

LEASES = "leases.coordination.k8s.io"
_WEBHOOKS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
CONCURRENT_REVIEWS = 16

_RESTORE_ROLES = (
    "Restore its roles: `helm upgrade` with rbac.create=true, or apply the manifests again."
    " Settings that were changed outside the chart's values need rules of their own;"
    " examples/rbac.yaml has them all."
)
_BIND_ROLES = (
    "Have the roles in examples/rbac.yaml bound to this user, or ask for less with --namespace"
    " or the settings pools.enabled, scalers.enabled, power.enabled and adoption.enabled."
)


Permissions = dict[Permission, str | None]
"""Maps a required permission to None, and an optional one to the feature that needs it."""


async def check_permissions(kube: KubeClient, operator: CheckedOperator) -> Check:
    needs = required_permissions(operator.settings, operator.namespace)
    permissions, denied = list(needs), list[Permission]()
    for start in range(0, len(permissions), CONCURRENT_REVIEWS):
        batch = permissions[start : start + CONCURRENT_REVIEWS]
        answers = await asyncio.gather(*(is_allowed(kube, operator, each) for each in batch))
        denied += [each for each, allowed in zip(batch, answers, strict=True) if not allowed]
    who = "this user"
    if deployment := operator.deployment:
        who = f"ServiceAccount {deployment.namespace}/{deployment.account}"
    if missing := [each for each in denied if not needs[each]]:
        fix = _RESTORE_ROLES if operator.should_run else _BIND_ROLES
        return failed(f"{who} may not {_describe(missing)}", fix)
    message = f"{who} has all {sum(not feature for feature in needs.values())} required permissions"
    for feature in dict.fromkeys(needs[each] for each in denied):
        optional = _describe(each for each in denied if needs[each] == feature)
        message += f". It may not {optional}, which is needed only for {feature}"
    return passed(message)


async def is_allowed(kube: KubeClient, operator: CheckedOperator, permission: Permission) -> bool:
    deployment = operator.deployment
    account = f"{deployment.namespace}/{deployment.account}" if deployment else None
    return await has_permission(kube, permission, account)


def required_permissions(settings: Settings, own: str) -> Permissions:
    """List the permissions of an operator with these settings, whose namespace is `own`."""
    needs: Permissions = dict.fromkeys(
        _on_reports(own) if settings.namespaces else (), "node-hours"
    )
    if settings.planner.enabled:
        volumes = _expand("list watch", "persistentvolumeclaims persistentvolumes")
        needs |= dict.fromkeys([*FOR_THE_PLANNER, *volumes], "the planner")
    if webhook := settings.planner.webhook:
        needs |= dict.fromkeys(_expand("get patch delete", _WEBHOOKS, "", webhook.configuration))
        needs |= dict.fromkeys(_expand("get patch", "secrets", own, webhook.secret))
    off = " ".join(f"{kind.plural}.{GROUP}" for kind in switched_off(settings))
    for namespace in settings.namespaces or [""]:
        needs |= dict.fromkeys(_expand("list", "cronjobs.batch", namespace), "an uninstall")
        needs |= dict.fromkeys(_in_served_namespace(settings, namespace))
        needs |= dict.fromkeys(_on_reports(namespace))
        needs |= dict.fromkeys(_expand("list", off, namespace), "warnings of unserved resources")
    if settings.pools.enabled:
        needs |= dict.fromkeys(_expand("get", "nodes nodes/stats"), "BandwidthPools of pods")
    if settings.pools.enabled or settings.serves_power:
        needs |= dict.fromkeys(_expand("list watch", f"bandwidthreports.{GROUP}"))
    if settings.usage.source == "kubelet":
        for namespace in settings.namespaces or [""]:
            metrics = _expand("list", "pods.metrics.k8s.io", namespace)
            needs |= dict.fromkeys(metrics, "kubelets that are not trusted")
        needs |= dict.fromkeys(_expand("get", "nodes nodes/stats"))
    if settings.serves_policies:
        needs |= dict.fromkeys(_expand("list watch", f"pacingpolicies.{GROUP} namespaces"))
        needs |= dict.fromkeys(_expand("patch", _statuses("pacingpolicies")))
    if settings.serves_power:
        needs |= dict.fromkeys(_expand("create", "pods/eviction"), "PowerPools with drain")
        needs |= dict.fromkeys(_expand("get", "secrets", own), "BMCs with a login")
        needs |= dict.fromkeys(_for_power(settings, own))
    return needs | dict.fromkeys(_in_own_namespace(settings, own))


def credential_sources(model: BaseModel) -> Iterator[Path | SecretKey]:
    """Yield the files and Secrets that a connection's settings refer to."""
    for _, value in model:
        if isinstance(value, Path | SecretKey):
            yield value
        elif isinstance(value, BaseModel):
            yield from credential_sources(value)


def _in_served_namespace(settings: Settings, namespace: str) -> Iterator[Permission]:
    rules = [
        ("get list watch patch delete", f"deadlinejobs.{GROUP}"),
        ("get list watch", "pods"),
        ("patch", _statuses("deadlinejobs")),
        ("get list watch create update delete", f"workhistories.{GROUP}"),
        ("get list watch create patch delete", f"workflowhistories.{GROUP}"),
        ("get list watch create patch", "jobs.batch"),
        ("patch", "pods pods/resize"),
        ("get", "pods/log"),
        ("list watch", "limitranges"),
        ("list", "resourcequotas"),
        ("create list watch", "events"),
    ]
    if settings.planner.webhook:
        rules += [("watch", "resourcequotas")]
    if settings.adoption.enabled:
        rules += [("create", f"deadlinejobs.{GROUP}"), ("get list watch", "cronjobs.batch")]
    if settings.pools.enabled:
        rules += [("get list watch patch", f"bandwidthpools.{GROUP}")]
        rules += [("patch", _statuses("bandwidthpools"))]
    if settings.scalers.enabled:
        rules += [("get list watch", f"loadscalers.{GROUP}"), ("patch", _statuses("loadscalers"))]
    scalable_kinds = settings.scalable_kinds if settings.scalers.enabled else []
    for kind in scalable_kinds:
        rules += [("get", f"{kind.resource}.{kind.group}")]
        rules += [("get patch", f"{kind.resource}/scale.{kind.group}")]
    if scalable_kinds:
        rules += [("list watch", "horizontalpodautoscalers.autoscaling")]
    if settings.usage.source == "metrics-server":
        rules += [("list", "pods.metrics.k8s.io")]
    for verbs, resources in rules:
        yield from _expand(verbs, resources, namespace)


def _on_reports(namespace: str) -> Iterator[Permission]:
    return _expand("get list watch create update delete", f"savingsreports.{GROUP}", namespace)


def _for_power(settings: Settings, own: str) -> Iterator[Permission]:
    yield from _expand("get list watch patch", f"powerpools.{GROUP} nodes")
    yield from _expand("get list watch create delete", f"powernodes.{GROUP}")
    yield from _expand("get list watch delete", f"capacityrequests.{GROUP}")
    yield from _expand("patch", _statuses("powerpools powernodes capacityrequests"))
    yield from _expand("list watch", "persistentvolumeclaims persistentvolumes")
    yield from _expand("list watch", "daemonsets.apps poddisruptionbudgets.policy")
    yield from _expand("get", LEASES, "kube-node-lease")
    if settings.clues:
        yield from _expand("patch", f"powernodes.{GROUP}")
        yield from _expand("create", f"capacityrequests.{GROUP}", settings.clues.namespace or own)


def _in_own_namespace(settings: Settings, own: str) -> Iterator[Permission]:
    yield from _expand("create", LEASES, own)
    yield from _expand("get update", LEASES, own, lease_name(settings))
    for connection in settings.connections.values():
        for source in credential_sources(connection):
            if isinstance(source, SecretKey):
                yield from _expand("get", "secrets", own, source.name)
    if settings.supervisor:
        namespace = settings.supervisor.namespace or own
        yield from _expand("create", f"deadlinejobs.{GROUP} configmaps", namespace)
        yield from _expand("get patch", "configmaps", namespace, "kubepace-early-callbacks")


def _expand(
    verbs: str, resources: str, namespace: str = "", name: str = ""
) -> Iterator[Permission]:
    """Yield each combination of space-separated verbs and `resource.group` names."""
    for each in resources.split():
        resource, _, group = each.partition(".")
        yield from (Permission(verb, group, resource, namespace, name) for verb in verbs.split())


def _statuses(plurals: str) -> str:
    return " ".join(f"{plural}/status.{GROUP}" for plural in plurals.split())


def _describe(permissions: Iterable[Permission]) -> str:
    verbs = defaultdict(list)
    for permission in permissions:
        group = permission.group and f".{permission.group}"
        name = permission.name and f" {permission.name}"
        resource, slash, subresource = permission.resource.partition("/")
        where = permission.namespace and f" in {permission.namespace}"
        verbs[f"{resource}{group}{slash}{subresource}{name}{where}"].append(permission.verb)
    return first_few((f"{', '.join(each)} {what}" for what, each in verbs.items()), "; ")
