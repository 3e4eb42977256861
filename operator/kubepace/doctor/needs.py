"""The rights that follow from the settings. A test keeps them equal to the chart's roles."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from kubepace.api.connections import SecretKey
from kubepace.api.names import GROUP
from kubepace.api.settings import Settings
from kubepace.runtime.lease import lease_name

LEASES = "leases.coordination.k8s.io"


@dataclass(frozen=True, slots=True)
class Right:
    verb: str
    group: str
    resource: str
    """With any subresource after a slash."""
    namespace: str = ""
    name: str = ""


Needs = dict[Right, str | None]
"""For a right that the operator can do without, what it takes to need it."""


def needed_rights(settings: Settings, own: str) -> Needs:
    needs: Needs = {}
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


def _served(settings: Settings, namespace: str) -> Iterator[Right]:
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


def _power(settings: Settings, own: str) -> Iterator[Right]:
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


def _own(settings: Settings, own: str) -> Iterator[Right]:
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


def _rights(verbs: str, resources: str, namespace: str = "", name: str = "") -> Iterator[Right]:
    for each in resources.split():
        resource, _, group = each.partition(".")
        yield from (Right(verb, group, resource, namespace, name) for verb in verbs.split())


def _statuses(*plurals: str) -> str:
    return " ".join(f"{plural}/status.{GROUP}" for plural in plurals)


def _optional(rights: Iterator[Right], purpose: str) -> Needs:
    return dict.fromkeys(rights, purpose)
