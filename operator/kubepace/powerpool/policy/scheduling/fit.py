"""Whether pods fit a machine, by those rules of the scheduler that we know."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from kubepace.api.pod_resources import POD_SLOTS
from kubepace.powerpool.policy.autoscaler.model import (
    NODE_NAME,
    LabelRequirement,
    Machine,
    NodeCapacity,
    PodRequirements,
    PodRole,
    Taint,
    Toleration,
)

DEFAULT_POD_SLOTS = 110
"""The kubelet's, for a shape that does not say."""

_INTEGER = re.compile("[+-]?[0-9]{1,19}")


def node_allows(needs: PodRequirements, name: str, shape: NodeCapacity) -> bool:
    """Whether the node's name, labels and taints allow the pod, whatever room there is."""
    return tolerates(needs.tolerations, shape.taints) and all(
        any(all(passes(test, _label(test.key, name, shape)) for test in term) for term in terms)
        for terms in needs.choices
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


def passes(test: LabelRequirement, value: str | None) -> bool:
    """`value` is None for a node without the label."""
    match test.operator:
        case "In":
            return value in test.values
        case "NotIn":
            return value not in test.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(test.values) == 1:
            (bound,) = test.values
            if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                return int(value) > int(bound) if test.operator == "Gt" else int(value) < int(bound)
    return False


def _label(key: str, name: str, shape: NodeCapacity) -> str | None:
    return name if key == NODE_NAME else shape.labels.get(key)


@dataclass(slots=True)
class FreeCapacity:
    """What is left on a machine. An amount may be negative."""

    free: dict[str, int] = field(default_factory=dict)
    claimed: frozenset[str] = frozenset()
    """The host ports and the like that are in use."""

    @classmethod
    def of(cls, machine: Machine, daemons: Iterable[PodRequirements]) -> Self:
        """Beside its pods and those that DaemonSets will add. Without a shape there is none."""
        shape = machine.shape
        if shape is None:
            return cls()
        room = cls({POD_SLOTS: DEFAULT_POD_SLOTS, **shape.allocatable})
        bound, due = cls(), cls()
        for pod in machine.pods:
            (bound if pod.role is PodRole.DAEMON else room).take(pod.needs, 1)
        for needs in daemons:
            if node_allows(needs, machine.name, shape):
                due.take(needs, 1)
        # A pod does not say which DaemonSet it is of, and an old one may differ from the template.
        # So the larger of the two totals counts, and no DaemonSet does twice.
        for name in bound.free | due.free:
            overhead = min(bound.free.get(name, 0), due.free.get(name, 0))
            room.free[name] = room.free.get(name, 0) + overhead
        room.claimed |= bound.claimed | due.claimed
        return room

    def holds(self, needs: PodRequirements) -> int:
        """How many more such pods there is room for."""
        most = self.free.get(POD_SLOTS, 0)
        for name, amount in needs.requests:
            fitting = self.free.get(name, 0) // amount
            if fitting < most:
                most = fitting
        if most <= 0:
            return 0
        if needs.exclusive:
            return 1 if self.claimed.isdisjoint(needs.exclusive) else 0
        return most

    def take(self, needs: PodRequirements, n: int = 1) -> None:
        free = self.free
        for name, amount in needs.requests:
            free[name] = free.get(name, 0) - amount * n
        if n and needs.exclusive:
            self.claimed |= needs.exclusive

    def copy(self) -> Self:
        return type(self)(dict(self.free), self.claimed)
