"""Pods and nodes as the scheduler sees them, and the test of whether a pod fits a node.

The test covers requests, node selectors, node affinity, volumes, tolerations, host ports and
anti-affinity within a node. It leaves out pod affinity and topology spread, so the scheduler may
still refuse a pod that passes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

from kubepace.api.pod_resources import POD_SLOTS
from kubepace.api.selector import LabelRequirement

NODE_NAME = "metadata.name"
"""The key by which a node selector tests the node's name in place of a label."""
DEFAULT_POD_SLOTS = 110
"""The kubelet's default, for a node that does not say how many pods it takes."""

Term = tuple[LabelRequirement, ...]
"""A node selector term. A node must meet all of its requirements."""


@dataclass(frozen=True, slots=True)
class Taint:
    """A taint of a node."""

    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Toleration:
    """A toleration of a pod. An empty key or effect matches any, and so does a value of None."""

    key: str = ""
    value: str | None = None
    effect: str = ""


@dataclass(frozen=True, slots=True)
class PodRequirements:
    """What a pod asks of a node. The pods of one workload have equal requirements."""

    requests: tuple[tuple[str, int], ...]
    """The amounts by resource name, sorted and without zeros. They include one of `pods`."""
    node_selectors: tuple[tuple[Term, ...], ...] = ()
    """The pod's selector, its affinity and each volume's. A node must match one term of each."""
    tolerations: tuple[Toleration, ...] = ()
    exclusive: frozenset[str] = frozenset()
    """Keys for host ports and anti-affinities. Pods that share a key cannot share a node."""


class PodRole(Enum):
    """What a pod is for. Only `WORK` keeps a node in use."""

    WORK = auto()
    DAEMON = auto()
    MIRROR = auto()


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod that has not finished. Its name has the form `namespace/name`."""

    uid: str
    name: str
    requirements: PodRequirements
    created_at: float = 0.0
    role: PodRole = PodRole.WORK
    is_terminating: bool = False
    eviction_blocker: str | None = None
    """The reason why it may not be evicted, in plain words."""
    budgets: tuple[str, ...] = ()
    """The PodDisruptionBudgets that cover it. They are read only for a pool that drains."""


@dataclass(frozen=True, slots=True)
class NodeCapacity:
    """What a node offers to pods. CPU is in millicores, and all else in whole units."""

    allocatable: Mapping[str, int]
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    """The lasting taints, without kubepace's and those that come and go with the node's power."""


def node_allows(pod: PodRequirements, name: str, node: NodeCapacity) -> bool:
    """Tells whether the node's name, labels and taints allow the pod, however full it is."""

    def matches(term: Term) -> bool:
        return all(r.accepts(name if r.key == NODE_NAME else node.labels.get(r.key)) for r in term)

    return tolerates(pod.tolerations, node.taints) and all(
        any(map(matches, terms)) for terms in pod.node_selectors
    )


def tolerates(tolerations: tuple[Toleration, ...], taints: Iterable[Taint]) -> bool:
    return all(
        taint.effect == "PreferNoSchedule"
        or any(
            each.key in ("", taint.key)
            and each.value in (None, taint.value)
            and each.effect in ("", taint.effect)
            for each in tolerations
        )
        for taint in taints
    )


@dataclass(slots=True)
class FreeCapacity:
    """What is left on a node, and which exclusive keys are taken. An amount may be negative."""

    amounts: dict[str, int] = field(default_factory=dict)
    exclusive: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, name: str, node: NodeCapacity, pods: Iterable[Pod], daemons: Iterable[PodRequirements]
    ) -> Self:
        """Returns what is left beside the node's pods and those that DaemonSets will add."""
        free = cls({POD_SLOTS: DEFAULT_POD_SLOTS, **node.allocatable})
        bound, expected = cls(), cls()
        for pod in pods:
            (bound if pod.role is PodRole.DAEMON else free).reserve(pod.requirements)
        for daemon in daemons:
            if node_allows(daemon, name, node):
                expected.reserve(daemon)
        # Bound pods are not matched to DaemonSets, and an old one may differ from its template.
        # Taking the larger of the two totals counts no DaemonSet twice.
        for resource in bound.amounts | expected.amounts:
            overhead = min(bound.amounts.get(resource, 0), expected.amounts.get(resource, 0))
            free.amounts[resource] = free.amounts.get(resource, 0) + overhead
        free.exclusive |= bound.exclusive | expected.exclusive
        return free

    def fits(self, pod: PodRequirements) -> int:
        """Returns how many more such pods fit."""
        most = self.amounts.get(POD_SLOTS, 0)
        for name, amount in pod.requests:
            fitting = self.amounts.get(name, 0) // amount
            if fitting < most:
                most = fitting
        if most <= 0:
            return 0
        if pod.exclusive:
            return 1 if self.exclusive.isdisjoint(pod.exclusive) else 0
        return most

    def reserve(self, pod: PodRequirements, count: int = 1) -> None:
        amounts = self.amounts
        for name, amount in pod.requests:
            amounts[name] = amounts.get(name, 0) - amount * count
        if count and pod.exclusive:
            self.exclusive |= pod.exclusive

    def copy(self) -> Self:
        return type(self)(dict(self.amounts), self.exclusive)
