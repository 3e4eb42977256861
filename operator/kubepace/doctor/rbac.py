"""MERGED: Asks the API server whether the operator's account has each right that it needs.

The rights that follow from the settings. A test keeps them equal to the chart's roles.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from kubepace.api.base import Json
from kubepace.api.connections import SecretKey
from kubepace.api.names import GROUP
from kubepace.api.settings import Settings
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.report import Check, Result, listed
from kubepace.kube.client import KubeClient, Resource
from kubepace.reconcile.lease import lease_name

LEASES = "leases.coordination.k8s.io"


@dataclass(frozen=True, slots=True)
class Permission:
    verb: str
    group: str
    resource: str
    """With any subresource after a slash."""
    namespace: str = ""
    name: str = ""


Permissions = dict[Permission, str | None]
"""For a right that the operator can do without, what it takes to need it."""


def required_permissions(settings: Settings, own: str) -> Permissions:
    needs: Permissions = {}
    for namespace in settings.namespaces or [""]:
        needs |= dict.fromkeys(_served(settings, namespace))
    needs |= _optional(_rights("get", "nodes nodes/stats"), "BandwidthPools of pods")
    needs |= dict.fromkeys(_rights("list watch", f"bandwidthreports.{GROUP}"))
    if settings.usage.source == "kubelet":
        for namespace in settings.namespaces or [""]:
            metrics = _rights("list", "pods.metrics.k8s.io", namespace)
            needs |= _optional(metrics, "kubelets that are not trusted")
        needs |= dict.fromkeys(_rights("get", "nodes nodes/stats"))
    if settings.serves_power:
        needs |= _optional(_rights("create", "pods/eviction"), "PowerPools with drain")
        needs |= _optional(_rights("get", "secrets", own), "BMCs, or only on their Secrets")
        needs |= dict.fromkeys(_power(settings, own))
    return needs | dict.fromkeys(_own(settings, own))


def sources(model: BaseModel) -> Iterator[Path | SecretKey]:
    """The files and Secrets that a connection reads."""
    for _, value in model:
        if isinstance(value, Path | SecretKey):
            yield value
        elif isinstance(value, BaseModel):
            yield from sources(value)


def _served(settings: Settings, namespace: str) -> Iterator[Permission]:
    rules = [
        ("get list watch patch delete", f"deadlinejobs.{GROUP}"),
        ("get list watch patch", f"bandwidthpools.{GROUP}"),
        ("get list watch", f"loadscalers.{GROUP} pods"),
        ("patch", _statuses("deadlinejobs", "bandwidthpools", "loadscalers")),
        ("get list watch create update delete", f"workhistories.{GROUP}"),
        ("get list watch create patch", "jobs.batch"),
        ("patch", "pods pods/resize"),
        ("get", "pods/log"),
        ("list watch", "limitranges"),
        ("list", "resourcequotas"),
        ("create list watch", "events"),
    ]
    if settings.adoption.enabled:
        rules += [("create", f"deadlinejobs.{GROUP}"), ("get", "cronjobs.batch")]
    for kind in settings.scalable_kinds:
        rules += [("get", f"{kind.resource}.{kind.group}")]
        rules += [("get patch", f"{kind.resource}/scale.{kind.group}")]
    if settings.scalable_kinds:
        rules += [("list watch", "horizontalpodautoscalers.autoscaling")]
    if settings.usage.source == "metrics-server":
        rules += [("list", "pods.metrics.k8s.io")]
    for verbs, resources in rules:
        yield from _rights(verbs, resources, namespace)


def _power(settings: Settings, own: str) -> Iterator[Permission]:
    yield from _rights("get list watch patch", f"powerpools.{GROUP} nodes")
    yield from _rights("get list watch create delete", f"powernodes.{GROUP}")
    yield from _rights("get list watch delete", f"capacityrequests.{GROUP}")
    yield from _rights("patch", _statuses("powerpools", "powernodes", "capacityrequests"))
    yield from _rights("list watch", "persistentvolumeclaims persistentvolumes")
    yield from _rights("list watch", "daemonsets.apps poddisruptionbudgets.policy")
    yield from _rights("get", LEASES, "kube-node-lease")
    if settings.clues:
        yield from _rights("patch", f"powernodes.{GROUP}")
        yield from _rights("create", f"capacityrequests.{GROUP}", settings.clues.namespace or own)


def _own(settings: Settings, own: str) -> Iterator[Permission]:
    yield from _rights("create", LEASES, own)
    yield from _rights("get update", LEASES, own, lease_name(settings))
    for connection in settings.connections.values():
        for source in sources(connection):
            if isinstance(source, SecretKey):
                yield from _rights("get", "secrets", own, source.name)
    if settings.supervisor:
        namespace = settings.supervisor.namespace or own
        yield from _rights("create", f"deadlinejobs.{GROUP} configmaps", namespace)
        yield from _rights("get patch", "configmaps", namespace, "kubepace-early-callbacks")


def _rights(
    verbs: str, resources: str, namespace: str = "", name: str = ""
) -> Iterator[Permission]:
    for each in resources.split():
        resource, _, group = each.partition(".")
        yield from (Permission(verb, group, resource, namespace, name) for verb in verbs.split())


def _statuses(*plurals: str) -> str:
    return " ".join(f"{plural}/status.{GROUP}" for plural in plurals)


def _optional(rights: Iterator[Permission], purpose: str) -> Permissions:
    return dict.fromkeys(rights, purpose)


REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
OWN_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews")
AT_ONCE = 16


async def check_rights(kube: KubeClient, operator: CheckedOperator) -> Check:
    needs = required_permissions(operator.settings, operator.namespace)
    rights, refused = list(needs), list[Permission]()
    for start in range(0, len(rights), AT_ONCE):
        batch = rights[start : start + AT_ONCE]
        answers = await asyncio.gather(*(is_allowed(kube, operator, right) for right in batch))
        refused += [right for right, allowed in zip(batch, answers, strict=True) if not allowed]
    installed = operator.installed
    who = f"ServiceAccount {installed.namespace}/{installed.account}" if installed else "this user"
    if lacking := [right for right in refused if not needs[right]]:
        return Check("rights", Result.FAILED, f"{who} may not {_worded(lacking)}", _fix(operator))
    message = f"{who} has all {sum(not purpose for purpose in needs.values())} that are needed"
    for purpose in dict.fromkeys(needs[right] for right in refused):
        spare = _worded(right for right in refused if needs[right] == purpose)
        message += f". It may not {spare}, which is only for {purpose}"
    return Check("rights", Result.PASSED, message)


async def is_allowed(kube: KubeClient, operator: CheckedOperator, right: Permission) -> bool:
    resource, _, subresource = right.resource.partition("/")
    asked = {"verb": right.verb, "group": right.group, "resource": resource}
    asked |= {"subresource": subresource, "namespace": right.namespace, "name": right.name}
    spec: Json = {"resourceAttributes": asked}
    if installed := operator.installed:
        accounts = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{installed.namespace}:{installed.account}"
        spec["groups"] = [accounts, f"{accounts}:{installed.namespace}", "system:authenticated"]
    review = await kube.create((REVIEWS if installed else OWN_REVIEWS).path(), {"spec": spec})
    return bool(review["status"]["allowed"])


def _worded(rights: Iterable[Permission]) -> str:
    verbs = defaultdict(list)
    for right in rights:
        group, name = right.group and f".{right.group}", right.name and f" {right.name}"
        resource, slash, subresource = right.resource.partition("/")
        where = right.namespace and f" in {right.namespace}"
        verbs[f"{resource}{group}{slash}{subresource}{name}{where}"].append(right.verb)
    return listed((f"{', '.join(each)} {what}" for what, each in verbs.items()), "; ")


def _fix(operator: CheckedOperator) -> str:
    if operator.should_run:
        return (
            "Restore its roles: `helm upgrade` with rbac.create=true, or apply the manifests again."
            " Settings that were changed outside the chart's values need rules of their own;"
            " examples/rbac.yaml has them all."
        )
    return (
        "Have the roles in examples/rbac.yaml bound to this user, or ask for less with --namespace"
        " or the settings power.enabled, adoption.enabled and scalableKinds."
    )
