"""MERGED: The room on many machines, indexed so that no pod is tried against each of them.

`fit.suits` for many machines at once, from an index of their labels and taints.

Sets of machines as the bits of an integer, so that a question is put to all of them at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kubepace.powerpool.policy.autoscaler.model import (
    NODE_NAME,
    LabelRequirement,
    Machine,
    PodRequirements,
    Taint,
    Toleration,
)
from kubepace.powerpool.policy.scheduling.fit import FreeCapacity, passes, tolerates

Mask = int


def mask_of(places: Iterable[int]) -> Mask:
    return sum(1 << place for place in set(places))


def first(mask: Mask) -> int:
    return (mask & -mask).bit_length() - 1


def last(mask: Mask) -> int:
    return mask.bit_length() - 1


def members(mask: Mask) -> Iterator[int]:
    while mask:
        yield first(mask)
        mask &= mask - 1


def first_few(mask: Mask, count: int) -> Mask:
    low, high = 0, mask.bit_length()
    while low < high:
        middle = (low + high) // 2
        if (mask & ((1 << middle) - 1)).bit_count() < count:
            low = middle + 1
        else:
            high = middle
    return mask & ((1 << low) - 1)


class _BitSlicedAmounts:
    """An amount for each machine, kept as one mask for each binary digit. Below zero is zero."""

    def __init__(self, amounts: Iterable[int]) -> None:
        self._amounts = [max(0, each) for each in amounts]
        self._digits: list[Mask] = []
        for place, amount in enumerate(self._amounts):
            self._flip(place, amount)

    def set(self, place: int, amount: int) -> None:
        amount = max(0, amount)
        self._flip(place, self._amounts[place] ^ amount)
        self._amounts[place] = amount

    def at_least(self, amount: int, among: Mask) -> Mask:
        if amount.bit_length() > len(self._digits):
            return 0
        above, level = 0, among
        for digit in reversed(range(len(self._digits))):
            if not level:
                break
            ones = level & self._digits[digit]
            if amount >> digit & 1:
                level = ones
            else:
                above |= ones
                level ^= ones
        return above | level

    def _flip(self, place: int, digits: int) -> None:
        self._digits += [0] * (digits.bit_length() - len(self._digits))
        bit = 1 << place
        for digit in members(digits):
            self._digits[digit] ^= bit


class FreeCapacityIndex:
    def __init__(self, rooms: Iterable[FreeCapacity]) -> None:
        self._rooms = list(rooms)
        self._known = {name for room in self._rooms for name in room.free}
        self._amounts: dict[str, _BitSlicedAmounts] = {}
        self._claimed: defaultdict[str, Mask] = defaultdict(int)
        for place, room in enumerate(self._rooms):
            for token in room.claimed:
                self._claimed[token] |= 1 << place

    def __getitem__(self, place: int) -> FreeCapacity:
        """Not to be changed, but through `take` and `put`."""
        return self._rooms[place]

    def holding(self, needs: PodRequirements, among: Mask, count: int = 1) -> Mask:
        """Those that each have room for that many such pods."""
        if needs.exclusive and count > 1:
            return 0
        for token in needs.exclusive:
            among &= ~self._claimed[token]
        for name, amount in needs.requests:
            among = self.with_free(name, amount * count, among)
        return among

    def with_free(self, name: str, amount: int, among: Mask) -> Mask:
        if not among or name not in self._known:
            return 0
        if name not in self._amounts:
            self._amounts[name] = _BitSlicedAmounts(room.free.get(name, 0) for room in self._rooms)
        return self._amounts[name].at_least(amount, among)

    def levels(self, needs: PodRequirements, among: Mask, most: int) -> list[tuple[int, Mask]]:
        """The machines by how many such pods each holds, up to `most`. The roomiest come first."""
        found = []
        among = self.holding(needs, among)
        while among:
            count = min(most, self._rooms[first(among)].holds(needs))
            level = self.holding(needs, among, count)
            if count < most:
                level &= ~self.holding(needs, level, count + 1)
            found.append((count, level))
            among ^= level
        return sorted(found, reverse=True)

    def take(self, place: int, needs: PodRequirements, count: int) -> None:
        room = self._rooms[place].copy()
        room.take(needs, count)
        self.put(place, room)

    def put(self, place: int, room: FreeCapacity) -> None:
        for token in room.claimed ^ self._rooms[place].claimed:
            self._claimed[token] ^= 1 << place
        self._rooms[place] = room
        for name, amounts in self._amounts.items():
            amounts.set(place, room.free.get(name, 0))


class NodeSelectorIndex:
    def __init__(self, machines: Sequence[Machine]) -> None:
        self._by_key: defaultdict[str, Mask] = defaultdict(int)
        self._by_value: defaultdict[str, dict[str, Mask]] = defaultdict(dict)
        self._by_taints: defaultdict[tuple[Taint, ...], Mask] = defaultdict(int)
        self._tolerated: dict[tuple[Toleration, ...], Mask] = {}
        self._compared: dict[LabelRequirement, Mask] = {}
        for place, machine in enumerate(machines):
            if machine.shape is None:
                continue
            bit = 1 << place
            self._by_taints[machine.shape.taints] |= bit
            for key, value in {**machine.shape.labels, NODE_NAME: machine.name}.items():
                self._by_key[key] |= bit
                values = self._by_value[key]
                values[value] = values.get(value, 0) | bit

    def __call__(self, needs: PodRequirements) -> Mask:
        found = self._tolerating(needs.tolerations)
        for terms in needs.choices:
            matching = 0
            for term in terms:
                passing = found
                for test in term:
                    passing &= self._passing(test)
                matching |= passing
            found = matching
        return found

    def _tolerating(self, tolerations: tuple[Toleration, ...]) -> Mask:
        found = self._tolerated.get(tolerations)
        if found is None:
            found = self._tolerated[tolerations] = sum(
                mask for taints, mask in self._by_taints.items() if tolerates(tolerations, taints)
            )
        return found

    def _passing(self, test: LabelRequirement) -> Mask:
        # A machine has one value for a key, so adding the masks joins them.
        values = self._by_value[test.key]
        if test.operator in ("In", "NotIn"):
            listed = sum(values.get(value, 0) for value in test.values)
            return listed if test.operator == "In" else ~listed
        if test.operator in ("Exists", "DoesNotExist"):
            labelled = self._by_key[test.key]
            return labelled if test.operator == "Exists" else ~labelled
        if test not in self._compared:
            self._compared[test] = sum(
                mask for value, mask in values.items() if passes(test, value)
            )
        return self._compared[test]
