"""The working copy of the cluster's machines, from which the rules for waking take what they need.

Every rule uses running machines first, then booting ones, then calls off a stop, then wakes a
machine, and last waits for one that is shutting down. Of the sleeping machines it takes those with
the fewest failed starts, and leaves those whose GPUs or other devices it would not use.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.model import AutoscalerInput, Machine, Stage
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.powerpool.policy.scheduling.fit import PodRequirements, PodRole, node_allows
from kubepace.powerpool.policy.scheduling.index import (
    FreeCapacityIndex,
    Mask,
    NodeSelectorIndex,
    mask_of,
    members,
)
from kubepace.powerpool.policy.scheduling.packing import Bins

_COMMON = (CPU, MEMORY, POD_SLOTS, "ephemeral-storage", "hugepages-", "attachable-volumes-")


def is_device(resource: str) -> bool:
    return "/" in resource or not resource.startswith(_COMMON)


def is_in_use(machine: Machine) -> bool:
    return any(pod.role is PodRole.WORK for pod in machine.pods)


class Fleet:
    """The machines during one `plan_wakes`. Those with lower indexes are used first."""

    def __init__(self, cluster: AutoscalerInput, max_booting: int, now: float) -> None:
        self._daemons, self._now = cluster.daemons, now
        others = [each for each in cluster.others if each.stage in (Stage.AWAKE, Stage.BOOTING)]
        self.machines = [*sorted(others, key=lambda each: each.name), *_ranked(cluster.machines)]
        self.index_of = {each.name: index for index, each in enumerate(self.machines)}
        self.in_pool: Mask = (1 << len(self.machines)) - (1 << len(others))
        self.at: defaultdict[Stage, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            is_draining = each.is_draining and each.stage is Stage.AWAKE
            self.at[Stage.LEAVING if is_draining else each.stage] |= 1 << index
        self.in_service = self.at[Stage.AWAKE] | mask_of(
            index for index in members(self.at[Stage.LEAVING]) if self.machines[index].is_draining
        )
        """The machines that are awake or draining, and so are no fresh start for a pod."""
        self._boots_left = max_booting - (self.at[Stage.BOOTING] & self.in_pool).bit_count()
        self.wake: dict[str, Reason] = {}
        self.needed: dict[str, Reason] = {}
        self.needed_mask: Mask = 0

    def require(self, index: int, why: Reason) -> None:
        """Keeps a machine of the pool on, and wakes it if `spec.maxBooting` allows.

        The first reason stands. Its message is a clause that can follow "Waking node2: ".
        """
        if not (self.in_pool & ~self.needed_mask) >> index & 1:
            return
        machine = self.machines[index]
        if machine.stage is Stage.ASLEEP and self._boots_left > 0:
            self._boots_left -= 1
            self.wake[machine.name] = why
        self.needed[machine.name] = why
        self.needed_mask |= 1 << index

    def must_wait(self, index: int) -> bool:
        """Tells whether `require` would leave the machine off for now."""
        machine = self.machines[index]
        if machine.stage is Stage.ASLEEP:
            return self._boots_left <= 0 and machine.name not in self.wake
        return machine.stage is Stage.STOPPING

    def tiers(self, resources: Collection[str]) -> Iterator[Mask]:
        """Yields the machines in the order in which they are used for these resources."""
        yield from self._on_tiers
        for off in self._off_tiers:
            yield off & self.needed_mask
            for tier in self._by_preference(off, resources):
                yield tier & ~self.needed_mask

    def bins(self) -> Bins:
        on, off = self._on_tiers, self._off_tiers
        return Bins(self.free, self.free_if_empty, on, off, self._by_preference)

    def fits_if_empty(self, index: int, pod: PodRequirements) -> bool:
        machine = self.machines[index]
        if machine.capacity is None or not node_allows(pod, machine.name, machine.capacity):
            return False
        return self.free_if_empty[index].fits(pod) > 0

    @cached_property
    def selectors(self) -> NodeSelectorIndex:
        return NodeSelectorIndex((each.name, each.capacity) for each in self.machines)

    @cached_property
    def free(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(each.free(self._daemons) for each in self.machines)

    @cached_property
    def free_if_empty(self) -> FreeCapacityIndex:
        return FreeCapacityIndex(each.free(self._daemons, if_empty=True) for each in self.machines)

    @cached_property
    def just_up(self) -> Mask:
        return self.at[Stage.AWAKE] & mask_of(
            index
            for index, each in enumerate(self.machines)
            if each.up_since is not None and self._now < each.up_since + PARAMETERS.scheduler_grace
        )

    @property
    def _on_tiers(self) -> list[Mask]:
        return [self.at[Stage.AWAKE], self.at[Stage.BOOTING], self.at[Stage.LEAVING]]

    @property
    def _off_tiers(self) -> list[Mask]:
        return [self.at[Stage.ASLEEP], self.at[Stage.STOPPING]]

    def _by_preference(self, among: Mask, resources: Collection[str]) -> Iterator[Mask]:
        wasteful = 0
        for name, mask in self._by_device.items():
            if name not in resources:
                wasteful |= mask
        for alike in self._by_failures:
            yield among & alike & ~wasteful
            yield among & alike & wasteful

    @cached_property
    def _by_device(self) -> dict[str, Mask]:
        found: defaultdict[str, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            for name, amount in each.capacity.allocatable.items() if each.capacity else ():
                if amount and is_device(name):
                    found[name] |= 1 << index
        return found

    @cached_property
    def _by_failures(self) -> list[Mask]:
        found: defaultdict[int, Mask] = defaultdict(int)
        for index, each in enumerate(self.machines):
            found[each.start_failures] |= 1 << index
        return [found[failures] for failures in sorted(found)]


def _ranked(machines: tuple[Machine, ...]) -> list[Machine]:
    """Puts first the machines that will stay on, and of the rest the smallest and longest off."""
    known = [each.capacity.allocatable for each in machines if each.capacity]
    largest = {name: max([1, *(each.get(name, 0) for each in known)]) for name in (CPU, MEMORY)}

    def rank(each: Machine) -> tuple[float, float, float, float, str]:
        if each.stage in (Stage.AWAKE, Stage.LEAVING):
            return (0, each.may_stop, not is_in_use(each), -each.since, each.name)
        amounts = each.capacity.allocatable if each.capacity else {}
        devices = sum(amount for name, amount in amounts.items() if is_device(name))
        size = sum(amounts.get(name, 0) / most for name, most in largest.items())
        return (1, devices, size, each.since, each.name)

    return sorted(machines, key=rank)
