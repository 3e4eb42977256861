"""Pods and nodes as the scheduler sees them, and the test of whether a pod fits a node.

The test covers requests, node selectors, node affinity, volumes, tolerations, host ports and
anti-affinity within a node. It leaves out pod affinity, and topology spread is in `spread`, so the
scheduler may still refuse a pod that passes.

Two indexes run the same test on many nodes at once. Nodes are numbered by their position in a list,
and a set of nodes is a bit mask. No pod is tried against each node in turn, so the time for a
decision grows in proportion to the cluster.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

from kubepace.api.pod_resources import POD_SLOTS
from kubepace.api.selector import LabelRequirement

NODE_NAME = "metadata.name"
"""The key by which a node selector tests the node's name in place of a label."""
HOSTNAME = "kubernetes.io/hostname"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"
POD_GROUP_FIELDS = ("schedulingGroup", "workloadRef")
"""The fields of a pod's spec that make the scheduler place it together with other pods."""
DEFAULT_POD_SLOTS = 110
"""The kubelet's default, for a node that does not say how many pods it takes."""

Term = tuple[LabelRequirement, ...]
"""A node selector term. A node must meet all of its requirements."""
Mask = int
"""A set of nodes, in which bit `i` stands for the node with the index `i`."""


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
    comparison: str | None = None
    """Gt or Lt, if the taint's value must be a number above or below `value`."""

    def accepts(self, value: str) -> bool:
        if self.comparison:
            bound = frozenset([self.value or ""])
            return LabelRequirement(self.key, self.comparison, bound).accepts(value)
        return self.value in (None, value)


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
    kind: str = "pod"
    """What messages call it, since it may stand for a task of a batch system's job."""
    gang: int = 1
    """How many pods like it must start together."""

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}"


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
            and each.accepts(taint.value)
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
        if not (pods or daemons):
            return free
        bound, expected, daemon_role = cls(), cls(), PodRole.DAEMON
        for pod in pods:
            (bound if pod.role is daemon_role else free).reserve(pod.requirements)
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


def mask_of(indexes: Iterable[int]) -> Mask:
    return sum(1 << index for index in set(indexes))


def first(mask: Mask) -> int:
    return (mask & -mask).bit_length() - 1


def last(mask: Mask) -> int:
    return mask.bit_length() - 1


def members(mask: Mask) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def first_few(mask: Mask, count: int) -> Mask:
    """Returns the `count` lowest members."""
    widths = range(mask.bit_length())
    width = bisect_left(widths, count, key=lambda bits: (mask & ((1 << bits) - 1)).bit_count())
    return mask & ((1 << width) - 1)


class NodeSelectorIndex:
    """An index of the nodes' names, labels and taints. A node of unknown capacity allows no pod."""

    def __init__(self, nodes: Iterable[tuple[str, NodeCapacity | None]]) -> None:
        self._by_key: defaultdict[str, Mask] = defaultdict(int)
        self._by_value: defaultdict[str, dict[str, Mask]] = defaultdict(dict)
        self._by_taints: defaultdict[tuple[Taint, ...], Mask] = defaultdict(int)
        self._tolerated: dict[tuple[Toleration, ...], Mask] = {}
        self._compared: dict[LabelRequirement, Mask] = {}
        self._nodes = list(nodes)
        for index, (_, node) in enumerate(self._nodes):
            if node:
                self._by_taints[node.taints] |= 1 << index

    def allowing(self, pod: PodRequirements) -> Mask:
        """Returns the nodes for which `node_allows` is true."""
        found = self._tolerated_by(pod.tolerations)
        for terms in pod.node_selectors:
            matching = 0
            for term in terms:
                passing = found
                for requirement in term:
                    passing &= self._meeting(requirement)
                matching |= passing
            found = matching
        return found

    def _tolerated_by(self, tolerations: tuple[Toleration, ...]) -> Mask:
        found = self._tolerated.get(tolerations)
        if found is None:
            found = self._tolerated[tolerations] = sum(
                mask for taints, mask in self._by_taints.items() if tolerates(tolerations, taints)
            )
        return found

    def _meeting(self, test: LabelRequirement) -> Mask:
        if test.key not in self._by_value:
            self._index_key(test.key)
        # A node has one value for a key, so the sum of these masks is their union.
        values = self._by_value[test.key]
        if test.operator in ("In", "NotIn"):
            listed = sum(values.get(value, 0) for value in test.values)
            return listed if test.operator == "In" else ~listed
        if test.operator in ("Exists", "DoesNotExist"):
            labelled = self._by_key[test.key]
            return labelled if test.operator == "Exists" else ~labelled
        if test not in self._compared:
            self._compared[test] = sum(mask for text, mask in values.items() if test.accepts(text))
        return self._compared[test]

    def _index_key(self, key: str) -> None:
        """Index one label. Nodes have dozens, and pods select by few."""
        values = self._by_value[key]
        for index, (name, node) in enumerate(self._nodes):
            if node and (value := name if key == NODE_NAME else node.labels.get(key)) is not None:
                self._by_key[key] |= 1 << index
                values[value] = values.get(value, 0) | 1 << index


class FreeCapacityIndex:
    """An index of what is free on each node. Change it only through `reserve` and `put`."""

    def __init__(self, nodes: Iterable[FreeCapacity]) -> None:
        self.nodes = list(nodes)
        self._resources = set[str]().union(*[free.amounts for free in self.nodes])
        self._amounts: dict[str, _BitSlicedAmounts] = {}
        self._by_exclusive: defaultdict[str, Mask] = defaultdict(int)
        for index, free in enumerate(self.nodes):
            for key in free.exclusive:
                self._by_exclusive[key] |= 1 << index

    def __getitem__(self, index: int) -> FreeCapacity:
        return self.nodes[index]

    def fitting(self, pod: PodRequirements, among: Mask, count: int = 1) -> Mask:
        """Returns the nodes that each have room for `count` such pods."""
        if pod.exclusive and count > 1:
            return 0
        for key in pod.exclusive:
            among &= ~self._by_exclusive[key]
        for name, amount in pod.requests:
            among = self.with_free(name, amount * count, among)
        return among

    def with_free(self, name: str, amount: int, among: Mask) -> Mask:
        """Returns the nodes that have at least that much of one resource free."""
        if not among or name not in self._resources:
            return 0
        if name not in self._amounts:
            self._amounts[name] = _BitSlicedAmounts([n.amounts.get(name, 0) for n in self.nodes])
        return self._amounts[name].at_least(amount, among)

    def by_count(self, pod: PodRequirements, among: Mask, most: int) -> list[tuple[int, Mask]]:
        """Groups the nodes by how many such pods fit, up to `most`. The highest count is first."""
        found = []
        among = self.fitting(pod, among)
        while among:
            count = min(most, self.nodes[first(among)].fits(pod))
            group = self.fitting(pod, among, count)
            if count < most:
                group &= ~self.fitting(pod, group, count + 1)
            found.append((count, group))
            among ^= group
        return sorted(found, reverse=True)

    def reserve(self, index: int, pod: PodRequirements, count: int) -> None:
        free = self.nodes[index].copy()
        free.reserve(pod, count)
        self.put(index, free)

    def put(self, index: int, free: FreeCapacity) -> None:
        for key in free.exclusive ^ self.nodes[index].exclusive:
            self._by_exclusive[key] ^= 1 << index
        self.nodes[index] = free
        for name, amounts in self._amounts.items():
            amounts.set(index, free.amounts.get(name, 0))


class _BitSlicedAmounts:
    """One amount for each node, kept as a mask for each binary digit. A negative amount is zero.

    The pods of one workload ask for the same amount in turn. So the last answer is kept current,
    and the digits are brought up to date only when another amount is asked for.
    """

    def __init__(self, amounts: Iterable[int]) -> None:
        self._amounts = [each if each > 0 else 0 for each in amounts]
        self._digits: list[Mask] = []
        self._to_flip: defaultdict[int, Mask] = defaultdict(int)
        """The nodes whose masks are out of date, by the digits that differ."""
        for index, amount in enumerate(self._amounts):
            self._to_flip[amount] |= 1 << index
        self._all = (1 << len(self._amounts)) - 1
        self._asked, self._answer = 0, self._all

    def set(self, index: int, amount: int) -> None:
        before, amount = self._amounts[index], amount if amount > 0 else 0
        if amount != before:
            self._amounts[index] = amount
            self._to_flip[before ^ amount] ^= 1 << index
            if (before >= self._asked) != (amount >= self._asked):
                self._answer ^= 1 << index

    def at_least(self, amount: int, among: Mask) -> Mask:
        if amount != self._asked:
            while self._to_flip:
                self._flip(*self._to_flip.popitem())
            self._asked, self._answer = amount, self._compare(amount)
        return self._answer & among

    def _compare(self, amount: int) -> Mask:
        if amount.bit_length() > len(self._digits):
            return 0
        above, equal = 0, self._all
        for digit in reversed(range(len(self._digits))):
            if not equal:
                break
            ones = equal & self._digits[digit]
            if amount >> digit & 1:
                equal = ones
            else:
                above |= ones
                equal ^= ones
        return above | equal

    def _flip(self, digits: int, nodes: Mask) -> None:
        self._digits += [0] * (digits.bit_length() - len(self._digits))
        masks = self._digits
        for digit in members(digits):
            masks[digit] ^= nodes
