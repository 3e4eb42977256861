"""The reader of what a pod or a pod template asks of a node, and the helpers of all readers."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from kubepace.api.base import Json
from kubepace.api.pod_resources import POD_SLOTS, is_sidecar, parse_resources, sum_containers
from kubepace.api.selector import matches_labels, requirements_of
from kubepace.common.errors import describe
from kubepace.kube.objects import MISREAD, condition
from kubepace.scheduling.fit import (
    DEFAULT_SCHEDULER,
    HOSTNAME,
    POD_GROUP_FIELDS,
    PREFERRED,
    PodRequirements,
    Term,
    Toleration,
)
from kubepace.scheduling.spread import Preferences, Spread

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


def interned(value: H) -> H:
    """Returns one object for all equal values, of which the pods of a workload have many."""
    return cast(H, _first_seen(value))


@lru_cache(maxsize=16384, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def if_unreadable(
    stand_in: Callable[[Json, str], Any] = lambda _item, _cause: None,
) -> Callable[[Callable[[Json], T]], Callable[[Json], T]]:
    """Makes a reader return a stand-in or None, so that one odd object does not end a watch."""

    def guard(read: Callable[[Json], T]) -> Callable[[Json], T]:
        @wraps(read)
        def guarded(item: Json) -> T:
            try:
                return read(item)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                item[MISREAD] = error
                return cast(T, stand_in(item, describe(error)))

        return guarded

    return guard


def read_requirements(pod: Json) -> PodRequirements:
    spec = pod["spec"]
    anti_affinities = (anti_affinity_key(pod, t) for t in required_terms(spec, "podAntiAffinity"))
    requirements = PodRequirements(
        requests=interned(tuple(sorted((+_requests(pod)).items()))),
        node_selectors=_node_selectors(spec),
        tolerations=interned(tuple(map(_toleration, spec.get("tolerations", ())))),
        exclusive=interned(frozenset((*_host_ports(spec), *filter(None, anti_affinities)))),
    )
    return interned(requirements)


def read_preferences(pod: Json) -> Preferences:
    spec, labels = pod["spec"], pod["metadata"].get("labels", {})
    weighted = spec.get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED) or ()
    terms = [each["preference"] for each in sorted(weighted, key=lambda each: -each["weight"])]
    spreads = (
        each for each in spec.get("topologySpreadConstraints", ()) if "labelSelector" in each
    )
    is_unknown = (
        spec.get("schedulerName", DEFAULT_SCHEDULER) != DEFAULT_SCHEDULER
        or len(spec.get("schedulingGates", ())) > 1
        or any(key.startswith("kueue.x-k8s.io/") for key in labels)
        or spec.get("resourceClaims")
        or any(map(spec.get, POD_GROUP_FIELDS))
        or required_terms(spec, "podAffinity")
        or not all(anti_affinity_key(pod, t) for t in required_terms(spec, "podAntiAffinity"))
    )
    preferences = Preferences(
        preferred=read_node_selector({"nodeSelectorTerms": terms}),
        spreads=tuple(_spread(each, labels) for each in spreads),
        is_unknown=bool(is_unknown),
    )
    return interned(preferences)


def _spread(constraint: Json, labels: Json) -> Spread:
    own = {key: labels[key] for key in constraint.get("matchLabelKeys", ()) if key in labels}
    selectors = constraint["labelSelector"], {"matchLabels": own}
    return Spread(
        key=constraint["topologyKey"],
        selector=tuple(test for each in selectors for test in requirements_of(each)),
        max_skew=constraint["maxSkew"],
        min_domains=constraint.get("minDomains", 1),
        is_required=constraint["whenUnsatisfiable"] == "DoNotSchedule",
    )


def read_node_selector(selector: Json) -> tuple[Term, ...]:
    """An empty term matches no node, so it is left out."""
    terms = (
        [*term.get("matchExpressions", ()), *term.get("matchFields", ())]
        for term in selector.get("nodeSelectorTerms") or ()
    )
    return tuple(requirements_of({"matchExpressions": term}) for term in terms if term)


def required_terms(spec: Json, affinity: str) -> list[Json]:
    return spec.get("affinity", {}).get(affinity, {}).get(_REQUIRED) or []


def anti_affinity_key(pod: Json, term: Json) -> str | None:
    """Returns a key for the pods that a term keeps off each other's nodes, if it does just that."""
    meta = pod["metadata"]
    if term["topologyKey"] != HOSTNAME or "labelSelector" not in term:
        return None
    own = [] if "namespaceSelector" in term else [meta["namespace"]]
    scope = ["*"] if term.get("namespaceSelector") == {} else term.get("namespaces") or own
    selector = requirements_of(term["labelSelector"])
    is_in_scope = not {"*", meta["namespace"]}.isdisjoint(scope)
    if not is_in_scope or not matches_labels(selector, meta.get("labels", {})):
        return None
    tests = sorted(f"{t.key} {t.operator} {','.join(sorted(t.values))}" for t in selector)
    return f"apart in {','.join(sorted(scope))}: {'; '.join(tests)}"


def _requests(pod: Json) -> Counter[str]:
    """Adds up the requests as the scheduler does. A resize counts at the larger size."""
    spec, status = pod["spec"], pod.get("status", {})
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    statuses = {each["name"]: each for each in reported}
    is_infeasible = condition(pod, "PodResizePending").get("reason") == "Infeasible"

    def of(container: Json) -> Counter[str]:
        # In a template, the requests have not been filled in from the limits yet.
        resources = container.get("resources", {})
        desired = _amounts(resources.get("limits", {}) | resources.get("requests", {}))
        allocated = _allocated(statuses.get(container["name"], {}))
        return allocated if allocated and is_infeasible else desired | allocated

    main = [of(each) for each in spec["containers"]]
    inits = [(of(each), is_sidecar(each)) for each in spec.get("initContainers", ())]
    total: Counter[str] = Counter()
    for name in set[str]().union(*main, *(amounts for amounts, _ in inits)):
        in_order = [(amounts[name], keeps_running) for amounts, keeps_running in inits]
        total[name] = max(sum_containers([amounts[name] for amounts in main], in_order))
    allocated = _allocated(status)
    for name, amount in parse_resources(spec.get("resources", {}).get("requests", {})).items():
        total[name] = max(0 if is_infeasible and allocated[name] else amount, allocated[name])
    return total + _amounts(spec.get("overhead", {})) + Counter({POD_SLOTS: 1})


def _allocated(status: Json) -> Counter[str]:
    applied = status.get("resources", {}).get("requests", {})
    return _amounts(applied) | _amounts(status.get("allocatedResources", {}))


def _amounts(quantities: Json) -> Counter[str]:
    return Counter(parse_resources(quantities))


def _node_selectors(spec: Json) -> tuple[tuple[Term, ...], ...]:
    labels = spec.get("nodeSelector")
    affinity = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED)
    return (
        *([(requirements_of({"matchLabels": labels}),)] if labels else []),
        *([] if affinity is None else [read_node_selector(affinity)]),
    )


def _toleration(item: Json) -> Toleration:
    value = None if item.get("operator") == "Exists" else item.get("value", "")
    comparison = item["operator"] if item.get("operator") in ("Gt", "Lt") else None
    return Toleration(item.get("key", ""), value, item.get("effect", ""), comparison)


def _host_ports(spec: Json) -> list[str]:
    containers = (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ())))
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    return [
        f"port {port[field]}/{port.get('protocol', 'TCP')}"
        for container in containers
        for port in container.get("ports", ())
        if port.get(field)
    ]
