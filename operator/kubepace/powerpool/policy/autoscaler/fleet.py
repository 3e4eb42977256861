"""MERGED: A site's machines while one look shares them out.

How much of a machine its work requests.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.model import (
    AutoscalerInput,
    Machine,
    PodRequirements,
    PodRole,
    Stage,
)
from kubepace.powerpool.policy.scheduling.fit import DEFAULT_POD_SLOTS, FreeCapacity, node_allows
from kubepace.powerpool.policy.scheduling.index import (
    FreeCapacityIndex,
    Mask,
    NodeSelectorIndex,
    mask_of,
    members,
)

GRACE = 60.0
"""How long the scheduler has to use room that we see, and a new machine to get ready."""

_COMMON = (CPU, MEMORY, POD_SLOTS, "ephemeral-storage", "hugepages-", "attachable-volumes-")


def is_scarce(resource: str) -> bool:
    return "/" in resource or not resource.startswith(_COMMON)


def is_in_use(machine: Machine) -> bool:
    return any(pod.role is PodRole.WORK for pod in machine.pods)


class Fleet:
    """Each machine has a place, which is its bit in a mask. Lower places are used first."""

    def __init__(self, site: AutoscalerInput, max_booting: int, now: float) -> None:
        self._daemons, self._now = site.daemons, now
        others = [each for each in site.others if each.stage in (Stage.AWAKE, Stage.BOOTING)]
        self.machines = [*sorted(others, key=lambda each: each.name), *_ranked(site.machines)]
        self.places = {each.name: place for place, each in enumerate(self.machines)}
        self.ours: Mask = (1 << len(self.machines)) - (1 << len(others))
        self.at: defaultdict[Stage, Mask] = defaultdict(int)
        for place, each in enumerate(self.machines):
            is_drained = each.is_draining and each.stage is Stage.AWAKE
            self.at[Stage.LEAVING if is_drained else each.stage] |= 1 << place
        self.in_service = self.at[Stage.AWAKE] | mask_of(
            place for place in members(self.at[Stage.LEAVING]) if self.machines[place].is_draining
        )
        """Unlike an empty machine whose stop is called off, these are no fresh start for a pod."""
        self._boots_left = max_booting - (self.at[Stage.BOOTING] & self.ours).bit_count()
        self.wake: dict[str, Reason] = {}
        self.needed: dict[str, Reason] = {}
        self.claimed: Mask = 0
        """The machines that are `needed`."""

    def claim(self, place: int, why: Reason) -> None:
        """Keeps a machine on, or wakes it if the cap allows. The first reason stands.

        Like a reason to stop, it is a clause, which follows "Waking node2: ".
        """
        if not (self.ours & ~self.claimed) >> place & 1:
            return
        machine = self.machines[place]
        if machine.stage is Stage.ASLEEP and self._boots_left > 0:
            self._boots_left -= 1
            self.wake[machine.name] = why
        self.needed[machine.name] = why
        self.claimed |= 1 << place

    def must_wait(self, place: int) -> bool:
        """Whether a claim would leave it off for now."""
        machine = self.machines[place]
        if machine.stage is Stage.ASLEEP:
            return self._boots_left <= 0 and machine.name not in self.wake
        return machine.stage is Stage.STOPPING

    def tiers(self, resources: Collection[str]) -> Iterator[Mask]:
        """The machines in the order in which they are used for these resources."""
        yield self.at[Stage.AWAKE]
        yield self.at[Stage.BOOTING]
        yield self.at[Stage.LEAVING]
        for stage in (Stage.ASLEEP, Stage.STOPPING):
            yield self.at[stage] & self.claimed
            for tier in self.sleepers(stage, resources):
                yield tier & ~self.claimed

    def sleepers(self, stage: Stage, resources: Collection[str]) -> Iterator[Mask]:
        """The reliable first, and of those the ones on which no GPU or the like would idle."""
        wasteful = 0
        for name, mask in self._scarce.items():
            if name not in resources:
                wasteful |= mask
        for alike in self._by_failures:
            yield self.at[stage] & alike & ~wasteful
            yield self.at[stage] & alike & wasteful

    def could_hold(self, place: int, needs: PodRequirements) -> bool:
        """If it had no work."""
        machine = self.machines[place]
        if machine.shape is None or not node_allows(needs, machine.name, machine.shape):
            return False
        return self.empty_rooms[place].holds(needs) > 0

    @cached_property
    def suiting(self) -> NodeSelectorIndex:
        return NodeSelectorIndex(self.machines)

    @cached_property
    def rooms(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(FreeCapacity.of(each, self._daemons) for each in self.machines)

    @cached_property
    def empty_rooms(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(
            FreeCapacity.of(_without_work(each), self._daemons) for each in self.machines
        )

    @cached_property
    def just_up(self) -> Mask:
        return self.at[Stage.AWAKE] & mask_of(
            place
            for place, each in enumerate(self.machines)
            if each.up_since is not None and self._now < each.up_since + GRACE
        )

    @cached_property
    def _scarce(self) -> dict[str, Mask]:
        found: defaultdict[str, Mask] = defaultdict(int)
        for place, each in enumerate(self.machines):
            for name, amount in each.shape.allocatable.items() if each.shape else ():
                if amount and is_scarce(name):
                    found[name] |= 1 << place
        return found

    @cached_property
    def _by_failures(self) -> list[Mask]:
        found: defaultdict[int, Mask] = defaultdict(int)
        for place, each in enumerate(self.machines):
            found[each.start_failures] |= 1 << place
        return [found[failures] for failures in sorted(found)]


def _without_work(machine: Machine) -> Machine:
    return replace(machine, pods=tuple(pod for pod in machine.pods if pod.role is not PodRole.WORK))


def _ranked(machines: tuple[Machine, ...]) -> list[Machine]:
    """Of those that are on, the ones that stay on. Of the rest, the smallest and longest off."""
    shapes = [each.shape.allocatable for each in machines if each.shape]
    largest = {name: max([1, *(each.get(name, 0) for each in shapes)]) for name in (CPU, MEMORY)}

    def rank(each: Machine) -> tuple[float, float, float, float, str]:
        if each.stage in (Stage.AWAKE, Stage.LEAVING):
            return (0, each.may_stop, not is_in_use(each), -each.since, each.name)
        amounts = each.shape.allocatable if each.shape else {}
        devices = sum(amount for name, amount in amounts.items() if is_scarce(name))
        size = sum(amounts.get(name, 0) / most for name, most in largest.items())
        return (1, devices, size, each.since, each.name)

    return sorted(machines, key=rank)


def utilization_of(machines: Iterable[Machine]) -> dict[str, float]:
    """Of those with work, the largest share of any resource. What is not known counts as full."""
    usages = {}
    for machine in machines:
        if machine.pods and (used := _usage(machine)) is not None:
            usages[machine.name] = used
    return usages


def _usage(machine: Machine) -> float | None:
    requested: dict[str, int] = {}
    most = None
    for pod in machine.pods:
        if pod.role is PodRole.WORK:
            most = 0.0
            for name, amount in pod.needs.requests:
                requested[name] = requested.get(name, 0) + amount
    if most is None:
        return None
    if machine.shape is None:
        return 1.0
    for name, amount in requested.items():
        offered = machine.shape.allocatable.get(name, DEFAULT_POD_SLOTS if name == POD_SLOTS else 0)
        if amount >= offered:
            return 1.0
        most = max(most, amount / offered)
    return most
