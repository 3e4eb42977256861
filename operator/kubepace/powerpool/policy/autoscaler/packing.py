"""A greedy bin packing of pods onto as few new nodes as it can find.

The pods with the fewest nodes to choose from go first, and of those the largest. They fill the
nodes that are open already, and then open the roomiest closed node. In the end each node that was
opened is traded for the smallest that holds its load. The result is not always the optimum.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from kubepace.scheduling.fit import (
    FreeCapacity,
    FreeCapacityIndex,
    Mask,
    PodRequirements,
    first,
    last,
    mask_of,
)

# Of equally roomy nodes, a batch opens one that this many of the following batches may use too.
_LOOK_AHEAD = 8


@dataclass(slots=True, eq=False)
class Batch:
    """A number of pods with equal requirements."""

    requirements: PodRequirements
    count: int
    allowed: Mask
    max_per_node: int
    placed: dict[int, int] = field(default_factory=dict)
    """The result of the packing: how many go to the node with each index."""

    @property
    def left(self) -> int:
        return self.count - sum(self.placed.values())


@dataclass(frozen=True, slots=True)
class Bins:
    """The nodes to pack onto. Closed nodes are numbered from the smallest to the largest."""

    free: FreeCapacityIndex
    free_if_empty: Callable[[], FreeCapacityIndex]
    open_tiers: Sequence[Mask]
    """The nodes that cost nothing to use, best first."""
    closed_tiers: Sequence[Mask]
    """The nodes that cost something once they get a pod, best first."""
    by_preference: Callable[[Mask, Collection[str]], Iterable[Mask]]
    """Splits a closed tier further, for pods that request the given resources."""


def pack(bins: Bins, batches: Sequence[Batch]) -> None:
    """Fills in `Batch.placed`, and reserves the room. Pods that fit nowhere are left out."""
    packer = _Packer(bins)
    ordered = _hardest_first(bins.free_if_empty(), batches) if batches[1:] else list(batches)
    while ordered:
        for position, batch in enumerate(ordered, 1):
            packer.place(batch, ordered[position : position + _LOOK_AHEAD])
        # A large node that a trade has freed may hold pods that found no room.
        ordered = [batch for batch in ordered if batch.left] if packer.trade_down() else []


def _hardest_first(empty: FreeCapacityIndex, batches: Sequence[Batch]) -> list[Batch]:
    """Ranks the batches against empty nodes, so that the order is the same in the next call."""
    largest: dict[str, int] = {}
    for free in empty.nodes:
        for name, amount in free.amounts.items():
            largest[name] = max(largest.get(name, 1), amount)

    def rank(batch: Batch) -> tuple[int, float]:
        choice = empty.fitting(batch.requirements, batch.allowed).bit_count()
        shares = (amount / largest.get(name, 1) for name, amount in batch.requirements.requests)
        return choice, -max(shares, default=0)

    return sorted(batches, key=rank)


class _Packer:
    def __init__(self, bins: Bins) -> None:
        self._bins, self._free = bins, bins.free
        self._opened: Mask = 0
        self._free_before_opening: dict[int, FreeCapacity] = {}
        self._loads: defaultdict[int, list[Batch]] = defaultdict(list)

    def place(self, batch: Batch, following: Sequence[Batch]) -> None:
        left, pod = batch.left, batch.requirements
        untried = self._free.fitting(pod, batch.allowed & ~mask_of(batch.placed))
        while left and (index := self._next_node(batch, untried, following)) is not None:
            count = min(left, batch.max_per_node, self._free[index].fits(pod))
            self._free.reserve(index, pod, count)
            self._loads[index].append(batch)
            batch.placed[index] = count
            left -= count
            untried ^= 1 << index

    def trade_down(self) -> bool:
        """Moves each load to the smallest closed node that holds it, and tells if any moved."""
        opened = self._opened
        while self._free_before_opening:
            index, before = self._free_before_opening.popitem()
            batches = self._loads.pop(index)
            load = _total(batches, index)
            self._free.put(index, before)
            self._opened ^= 1 << index
            among = ~self._opened & next(t for t in self._bins.closed_tiers if t >> index & 1)
            for batch in batches:
                among &= batch.allowed
            better = first(self._preferred(self._free.fitting(load, among), load))
            self._opened |= 1 << better
            self._free.reserve(better, load, 1)
            for batch in batches:
                batch.placed[better] = batch.placed.pop(index)
        return self._opened != opened

    def _next_node(self, batch: Batch, among: Mask, following: Sequence[Batch]) -> int | None:
        for tier in self._bins.open_tiers:
            if tier & among:
                return first(tier & among)
        for tier in self._bins.closed_tiers:
            if tier & among & self._opened:
                return first(tier & among & self._opened)
            if tier & among:
                return self._open(batch, tier & among, following)
        return None

    def _open(self, batch: Batch, among: Mask, following: Sequence[Batch]) -> int:
        pod = batch.requirements
        _, best = self._free.by_count(pod, self._preferred(among, pod), batch.max_per_node)[0]
        for other in following:
            best = best & other.allowed or best
        index = last(best)
        self._opened |= 1 << index
        self._free_before_opening[index] = self._free[index]
        return index

    def _preferred(self, among: Mask, pod: PodRequirements) -> Mask:
        return next(filter(None, self._bins.by_preference(among, dict(pod.requests))))


def _total(batches: Sequence[Batch], index: int) -> PodRequirements:
    amounts: Counter[str] = Counter()
    for batch in batches:
        for name, amount in batch.requirements.requests:
            amounts[name] += amount * batch.placed[index]
    exclusive = frozenset[str]().union(*(batch.requirements.exclusive for batch in batches))
    return PodRequirements(tuple(sorted(amounts.items())), exclusive=exclusive)
