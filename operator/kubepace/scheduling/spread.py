"""The rules by which a pod chooses among the nodes that it fits: preferences and topology spread.

`SpreadIndex` counts, for each spread constraint in use, the matching pods in each domain, and keeps
the nodes grouped by that count. So asking for the nodes that keep the skew takes no pass over them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubepace.api.selector import matches_labels
from kubepace.scheduling.fit import Mask, Term, members

Labels = tuple[tuple[str, str], ...]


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


class _Domains:
    """The domains of one constraint among some nodes, by the number of matching pods in each."""

    def __init__(self, domain_of: Mapping[int, str], matching: Iterable[int]) -> None:
        self._domain_of = domain_of
        self._nodes: defaultdict[str, Mask] = defaultdict(int)
        for node, domain in domain_of.items():
            self._nodes[domain] |= 1 << node
        self._counts = Counter(domain_of[node] for node in matching if node in domain_of)
        self._by_count: defaultdict[int, Mask] = defaultdict(int)
        for domain, nodes in self._nodes.items():
            self._by_count[self._counts[domain]] |= nodes

    def within_skew(self, spread: Spread, *, counts_itself: bool) -> Mask:
        in_use = [count for count, nodes in self._by_count.items() if nodes]
        least = min(in_use, default=0) if len(self._nodes) >= spread.min_domains else 0
        most = least + spread.max_skew - counts_itself
        return sum(self._by_count[count] for count in in_use if count <= most)

    def add(self, node: int) -> None:
        if (domain := self._domain_of.get(node)) is not None:
            self._by_count[self._counts[domain]] ^= self._nodes[domain]
            self._counts[domain] += 1
            self._by_count[self._counts[domain]] |= self._nodes[domain]


class SpreadIndex:
    """An index of where the pods of each namespace are, for the constraints in use."""

    def __init__(
        self, node_labels: Sequence[Mapping[str, str]], pods: Iterable[tuple[str, Labels, int]]
    ) -> None:
        """Each pod is given as its namespace, its labels and the index of its node."""
        self._node_labels = node_labels
        self._pods: defaultdict[str, defaultdict[Labels, list[int]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._domains: defaultdict[str, dict[tuple[Spread, Mask], _Domains]] = defaultdict(dict)
        for namespace, labels, node in pods:
            self._pods[namespace][labels].append(node)

    def allowing(self, namespace: str, labels: Labels, spread: Spread, eligible: Mask) -> Mask:
        """Returns those of the eligible nodes on which such a pod keeps the constraint."""
        known = self._domains[namespace]
        if (spread, eligible) not in known:
            keyed = ((node, self._node_labels[node].get(spread.key)) for node in members(eligible))
            alike = self._pods[namespace].items()
            known[spread, eligible] = _Domains(
                {node: domain for node, domain in keyed if domain is not None},
                (node for each, nodes in alike if _selects(spread, each) for node in nodes),
            )
        return known[spread, eligible].within_skew(spread, counts_itself=_selects(spread, labels))

    def add(self, namespace: str, labels: Labels, node: int) -> None:
        self._pods[namespace][labels].append(node)
        for (spread, _), domains in self._domains[namespace].items():
            if _selects(spread, labels):
                domains.add(node)


def _selects(spread: Spread, labels: Labels) -> bool:
    return matches_labels(spread.selector, dict(labels))
