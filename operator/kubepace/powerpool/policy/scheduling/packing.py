"""Packs pods onto few machines: the hardest first, on the roomiest, which are then traded down."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubepace.powerpool.policy.autoscaler.fleet import Fleet
from kubepace.powerpool.policy.autoscaler.model import PodRequirements, Stage
from kubepace.powerpool.policy.scheduling.fit import FreeCapacity
from kubepace.powerpool.policy.scheduling.index import Mask, first, last, mask_of

_LOOK_AHEAD = 8
_ORDER = (Stage.AWAKE, Stage.BOOTING, Stage.LEAVING, Stage.ASLEEP, Stage.STOPPING)


@dataclass(slots=True, eq=False)
class Batch:
    """Pods with equal needs."""

    needs: PodRequirements
    count: int
    allowed: Mask
    most: int
    """On one machine."""
    placed: dict[int, int] = field(default_factory=dict)
    """How many are counted on the machine at each place."""

    @property
    def left(self) -> int:
        return self.count - sum(self.placed.values())


def pack(fleet: Fleet, batches: Sequence[Batch]) -> None:
    """Fills in `placed`, and takes the room. Pods that fit nowhere are left out."""
    if not batches:
        return
    packer = _Packer(fleet)
    ordered = _hardest_first(fleet, batches)
    while ordered:
        for index, batch in enumerate(ordered):
            packer.place(batch, ordered[index + 1 : index + 1 + _LOOK_AHEAD])
        # A large machine that a trade has freed may hold pods that found no room.
        ordered = [batch for batch in ordered if batch.left] if packer.trade_down() else []


def _hardest_first(fleet: Fleet, batches: Sequence[Batch]) -> list[Batch]:
    """Those with the fewest machines to choose from, and then the largest.

    It goes by the empty machines, so that the order is the same at the next look.
    """
    rooms = fleet.empty_rooms
    largest: dict[str, int] = {}
    for place in range(len(fleet.machines)):
        for name, amount in rooms[place].free.items():
            largest[name] = max(largest.get(name, 1), amount)

    def rank(batch: Batch) -> tuple[int, float]:
        choice = rooms.holding(batch.needs, batch.allowed).bit_count()
        shares = (amount / largest.get(name, 1) for name, amount in batch.needs.requests)
        return choice, -max(shares, default=0)

    return sorted(batches, key=rank)


class _Packer:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._rooms = fleet, fleet.rooms
        self._opened: Mask = 0
        self._before: dict[int, FreeCapacity] = {}
        """The room of each sleeping machine that is to be woken, as it was."""
        self._loads: defaultdict[int, list[Batch]] = defaultdict(list)

    def place(self, batch: Batch, following: Sequence[Batch]) -> None:
        left = batch.left
        untried = self._rooms.holding(batch.needs, batch.allowed & ~mask_of(batch.placed))
        while left and (place := self._next(batch, untried, following)) is not None:
            count = min(left, batch.most, self._rooms[place].holds(batch.needs))
            self._rooms.take(place, batch.needs, count)
            self._loads[place].append(batch)
            batch.placed[place] = count
            left -= count
            untried ^= 1 << place

    def _next(self, batch: Batch, among: Mask, following: Sequence[Batch]) -> int | None:
        for stage in _ORDER:
            if not (candidates := self._fleet.at[stage] & among):
                continue
            if stage not in (Stage.ASLEEP, Stage.STOPPING):
                return first(candidates)
            if candidates & self._opened:
                return first(candidates & self._opened)
            return self._open(batch, self._best_tier(stage, batch.needs, among), following)
        return None

    def _open(self, batch: Batch, best: Mask, following: Sequence[Batch]) -> int:
        _, best = self._rooms.levels(batch.needs, best, batch.most)[0]
        for other in following:
            best = best & other.allowed or best
        place = last(best)
        self._opened |= 1 << place
        self._before[place] = self._rooms[place]
        return place

    def _best_tier(self, stage: Stage, needs: PodRequirements, among: Mask) -> Mask:
        tiers = self._fleet.sleepers(stage, dict(needs.requests))
        return next(tier & among for tier in tiers if tier & among)

    def trade_down(self) -> bool:
        """Moves each load to the smallest sleeping machine that holds it. True if any moved."""
        opened = self._opened
        while self._before:
            place, before = self._before.popitem()
            batches = self._loads.pop(place)
            load = _total(batches, place)
            self._rooms.put(place, before)
            self._opened ^= 1 << place
            among = ~self._opened
            for batch in batches:
                among &= batch.allowed
            stage = self._fleet.machines[place].stage
            better = first(self._best_tier(stage, load, self._rooms.holding(load, among)))
            self._opened |= 1 << better
            self._rooms.take(better, load, 1)
            for batch in batches:
                batch.placed[better] = batch.placed.pop(place)
        return self._opened != opened


def _total(batches: Sequence[Batch], place: int) -> PodRequirements:
    amounts: Counter[str] = Counter()
    for batch in batches:
        for name, amount in batch.needs.requests:
            amounts[name] += amount * batch.placed[place]
    exclusive = frozenset[str]().union(*(batch.needs.exclusive for batch in batches))
    return PodRequirements(tuple(sorted(amounts.items())), exclusive=exclusive)
