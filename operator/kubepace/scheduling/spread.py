"""The rules by which a pod chooses among the nodes that it fits: preferences and topology spread.

`SpreadIndex` counts, for each spread constraint in use, the matching pods in each domain, and keeps
the nodes grouped by that count. So asking for the nodes that keep the skew takes no pass over them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubepace.api.selector import matches_labels
from kubepace.scheduling.fit import Mask, Term, mask_of, members

Labels = tuple[tuple[str, str], ...]
_Key = tuple[str, tuple[str, ...]]
"""A namespace with one label, or with none for all of its pods."""


@dataclass(frozen=True, slots=True)
class Spread:
    """A topology spread constraint."""

    key: str
    selector: Term
    max_skew: int = 1
    min_domains: int = 1
    is_required: bool = True


@dataclass(frozen=True, slots=True)
class Preferences:
    """What decides a pod's node beyond its `PodRequirements`."""

    preferred: tuple[Term, ...] = ()
    """The terms of its own preferred node affinity, heaviest first."""
    spreads: tuple[Spread, ...] = ()
    is_unknown: bool = False
    """Whether something that is not modelled decides, such as pod affinity or another scheduler."""


class _Topology:
    """The domains that one key divides some nodes into."""

    def __init__(self, domain_of: Mapping[int, str]) -> None:
        self.domain_of, self.all = domain_of, mask_of(domain_of)
        self.nodes: defaultdict[str, Mask] = defaultdict(int)
        for node, domain in domain_of.items():
            self.nodes[domain] |= 1 << node


class _Counts:
    """The nodes of a topology, by the number of matching pods in their domain."""

    def __init__(self, topology: _Topology) -> None:
        self._topology, self._counts = topology, Counter[str]()
        self._by_count = defaultdict[int, Mask](int, {0: topology.all})

    def within_skew(self, spread: Spread, *, counts_itself: bool) -> Mask:
        in_use = [count for count, nodes in self._by_count.items() if nodes]
        least = min(in_use, default=0) if len(self._topology.nodes) >= spread.min_domains else 0
        most = least + spread.max_skew - counts_itself
        return sum(self._by_count[count] for count in in_use if count <= most)

    def add(self, node: int) -> None:
        if (domain := self._topology.domain_of.get(node)) is not None:
            nodes = self._topology.nodes[domain]
            self._by_count[self._counts[domain]] ^= nodes
            self._counts[domain] += 1
            self._by_count[self._counts[domain]] |= nodes


class SpreadIndex:
    """An index of where the pods of each namespace are, for the constraints in use.

    Pods and constraints are both filed by label, so that each meets only those that it may match.
    """

    def __init__(
        self, node_labels: Sequence[Mapping[str, str]], pods: Iterable[tuple[str, Labels, int]]
    ) -> None:
        """Each pod is given as its namespace, its labels and the index of its node."""
        self._node_labels = node_labels
        self._topologies: dict[tuple[str, Mask], _Topology] = {}
        self._pods: defaultdict[_Key, list[tuple[Labels, int]]] = defaultdict(list)
        self._counts: defaultdict[_Key, dict[tuple[Spread, Mask], _Counts]] = defaultdict(dict)
        for pod in pods:
            self.add(*pod)

    def allowing(self, namespace: str, labels: Labels, spread: Spread, eligible: Mask) -> Mask:
        """Returns those of the eligible nodes on which such a pod keeps the constraint."""
        exact = (
            test for test in spread.selector if test.operator == "In" and len(test.values) == 1
        )
        keys = [(namespace, (test.key, *test.values)) for test in exact] or [(namespace, ())]
        key = keys[-1]
        if (counts := self._counts[key].get((spread, eligible))) is None:
            counts = self._counts[key][spread, eligible] = _Counts(
                self._topology(spread.key, eligible)
            )
            for its_labels, node in min((self._pods[each] for each in keys), key=len):
                if _selects(spread, its_labels):
                    counts.add(node)
        return counts.within_skew(spread, counts_itself=_selects(spread, labels))

    def add(self, namespace: str, labels: Labels, node: int) -> None:
        for label in ((), *labels):
            self._pods[namespace, label].append((labels, node))
            for (spread, _), counts in self._counts.get((namespace, label), {}).items():
                if _selects(spread, labels):
                    counts.add(node)

    def _topology(self, key: str, eligible: Mask) -> _Topology:
        if (key, eligible) not in self._topologies:
            keyed = ((node, self._node_labels[node].get(key)) for node in members(eligible))
            domains = {node: domain for node, domain in keyed if domain is not None}
            self._topologies[key, eligible] = _Topology(domains)
        return self._topologies[key, eligible]


def _selects(spread: Spread, labels: Labels) -> bool:
    return matches_labels(spread.selector, dict(labels))
