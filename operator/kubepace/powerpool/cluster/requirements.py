"""MERGED: What a pod, or a pod template, asks of a node, as the scheduler works it out.

What the readers of all kinds share.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from kubepace.api.base import Json
from kubepace.api.pod_resources import POD_SLOTS, parse_resources
from kubepace.common.errors import describe
from kubepace.kube.objects import MISREAD, condition
from kubepace.powerpool.policy.autoscaler.model import (
    LabelRequirement,
    PodRequirements,
    Term,
    Toleration,
)

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


def shared(value: H) -> H:
    """One object for all equal values, of which the pods of a workload have many."""
    return cast(H, _first_seen(value))


@lru_cache(maxsize=16384, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def or_else(
    stand_in: Callable[[Json, str], T],
) -> Callable[[Callable[[Json], T]], Callable[[Json], T]]:
    """One object that cannot be read must not end the watch of all the others."""

    def guard(read: Callable[[Json], T]) -> Callable[[Json], T]:
        @wraps(read)
        def guarded(item: Json) -> T:
            try:
                return read(item)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                item[MISREAD] = error
                return stand_in(item, describe(error))

        return guarded

    return guard


def nothing(_item: Json, _cause: str) -> Any:
    return None


def full_name(item: Json) -> str:
    meta = item["metadata"]
    return "/".join(filter(None, (meta.get("namespace"), meta["name"])))


def equalities(labels: Mapping[str, str]) -> Term:
    return tuple(
        LabelRequirement(key, "In", frozenset([value])) for key, value in sorted(labels.items())
    )


def expressions(written: Iterable[Json]) -> Term:
    return tuple(
        LabelRequirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in written
    )


def label_selector(written: Json) -> Term:
    labels, tests = written.get("matchLabels", {}), written.get("matchExpressions", ())
    return equalities(labels) + expressions(tests)


def node_selector(written: Json) -> tuple[Term, ...]:
    """An empty term matches no node, so it is left out."""
    terms = (
        expressions((*term.get("matchExpressions", ()), *term.get("matchFields", ())))
        for term in written.get("nodeSelectorTerms") or ()
    )
    return tuple(term for term in terms if term)


def selects(selector: Term, labels: Mapping[str, str]) -> bool:
    """For a selector of pods, which has no Gt or Lt."""
    return all(
        (labels.get(test.key) in test.values if test.values else test.key in labels)
        == (test.operator in ("In", "Exists"))
        for test in selector
    )


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"


def read_requirements(pod: Json) -> PodRequirements:
    spec = pod["spec"]
    apart = (anti_affinity_key(pod, term) for term in required(spec, "podAntiAffinity") or ())
    return shared(
        PodRequirements(
            requests=shared(tuple(sorted((+_requests(pod)).items()))),
            choices=_choices(spec),
            tolerations=shared(tuple(map(_toleration, spec.get("tolerations", ())))),
            exclusive=shared(frozenset((*_host_ports(spec), *filter(None, apart)))),
        )
    )


def required(spec: Json, affinity: str) -> list[Json] | None:
    terms: list[Json] | None = spec.get("affinity", {}).get(affinity, {}).get(REQUIRED)
    return terms


def anti_affinity_key(pod: Json, term: Json) -> str | None:
    """What the pods share that an anti-affinity keeps off each other's nodes, if it does that."""
    meta = pod["metadata"]
    if term["topologyKey"] != HOSTNAME or "labelSelector" not in term:
        return None
    if term.get("namespaceSelector") == {}:
        scope = ["*"]
    else:
        scope = term.get("namespaces") or (
            [] if "namespaceSelector" in term else [meta["namespace"]]
        )
    selector = label_selector(term["labelSelector"])
    if {"*", meta["namespace"]}.isdisjoint(scope) or not selects(selector, meta.get("labels", {})):
        return None
    tests = sorted(f"{t.key} {t.operator} {','.join(sorted(t.values))}" for t in selector)
    return f"apart in {','.join(sorted(scope))}: {'; '.join(tests)}"


def _requests(pod: Json) -> Counter[str]:
    spec, status = pod["spec"], pod.get("status", {})
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    statuses = {each["name"]: each for each in reported}
    is_infeasible = condition(pod, "PodResizePending").get("reason") == "Infeasible"

    def of(container: Json) -> Counter[str]:
        # In a template, requests have not been filled in from the limits yet.
        resources = container.get("resources", {})
        wished = _amounts(resources.get("limits", {}) | resources.get("requests", {}))
        held = _held(statuses.get(container["name"], {}))
        return held if held and is_infeasible else wished | held

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if _is_sidecar(container):
            sidecars += of(container)
        else:
            peak |= sidecars + of(container)
    total = sum(map(of, spec["containers"]), sidecars) | peak
    held = _held(status)
    for name, amount in parse_resources(spec.get("resources", {}).get("requests", {})).items():
        total[name] = max(amount, held[name])
    return total + _amounts(spec.get("overhead", {})) + Counter({POD_SLOTS: 1})


def _held(status: Json) -> Counter[str]:
    applied = status.get("resources", {}).get("requests", {})
    return _amounts(applied) | _amounts(status.get("allocatedResources", {}))


def _amounts(written: Json) -> Counter[str]:
    return Counter(parse_resources(written))


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def _choices(spec: Json) -> tuple[tuple[Term, ...], ...]:
    selector = spec.get("nodeSelector")
    affinity = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    return (
        *([(equalities(selector),)] if selector else []),
        *([] if affinity is None else [node_selector(affinity)]),
    )


def _toleration(written: Json) -> Toleration:
    value = None if written.get("operator") == "Exists" else written.get("value", "")
    return Toleration(written.get("key", ""), value, written.get("effect", ""))


def _host_ports(spec: Json) -> list[str]:
    containers = (*spec["containers"], *filter(_is_sidecar, spec.get("initContainers", ())))
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    return [
        f"port {port[field]}/{port.get('protocol', 'TCP')}"
        for container in containers
        for port in container.get("ports", ())
        if port.get(field)
    ]
