"""Indexes that answer the questions of `fit` for many nodes at once.

Nodes are numbered by their position in a list, and a set of nodes is a bit mask. No pod is tried
against each node in turn, so the time for a decision grows in proportion to the cluster.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kubepace.api.selector import LabelRequirement
from kubepace.powerpool.policy.scheduling.fit import (
    NODE_NAME,
    FreeCapacity,
    NodeCapacity,
    PodRequirements,
    Taint,
    Toleration,
    tolerates,
)

Mask = int
"""A set of nodes, in which bit `i` stands for the node with the index `i`."""


def mask_of(indexes: Iterable[int]) -> Mask:
    return sum(1 << index for index in set(indexes))


def first(mask: Mask) -> int:
    return (mask & -mask).bit_length() - 1


def last(mask: Mask) -> int:
    return mask.bit_length() - 1


def members(mask: Mask) -> Iterator[int]:
    while mask:
        yield first(mask)
        mask &= mask - 1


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
        for index, (name, node) in enumerate(nodes):
            if node is None:
                continue
            bit = 1 << index
            self._by_taints[node.taints] |= bit
            for key, value in {**node.labels, NODE_NAME: name}.items():
                self._by_key[key] |= bit
                values = self._by_value[key]
                values[value] = values.get(value, 0) | bit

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


class FreeCapacityIndex:
    """An index of what is free on each node. Change it only through `reserve` and `put`."""

    def __init__(self, nodes: Iterable[FreeCapacity]) -> None:
        self.nodes = list(nodes)
        self._resources = {name for free in self.nodes for name in free.amounts}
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
            self._amounts[name] = _BitSlicedAmounts(n.amounts.get(name, 0) for n in self.nodes)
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
    """One amount for each node, kept as a mask for each binary digit. A negative amount is zero."""

    def __init__(self, amounts: Iterable[int]) -> None:
        self._amounts = [max(0, each) for each in amounts]
        self._digits: list[Mask] = []
        for index, amount in enumerate(self._amounts):
            self._flip(index, amount)

    def set(self, index: int, amount: int) -> None:
        amount = max(0, amount)
        self._flip(index, self._amounts[index] ^ amount)
        self._amounts[index] = amount

    def at_least(self, amount: int, among: Mask) -> Mask:
        if amount.bit_length() > len(self._digits):
            return 0
        above, equal = 0, among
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

    def _flip(self, index: int, digits: int) -> None:
        self._digits += [0] * (digits.bit_length() - len(self._digits))
        bit = 1 << index
        for digit in members(digits):
            self._digits[digit] ^= bit
