"""Measures utilization: what the ready replicas use together, as a share of their requests."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress

from kubepace.api.loadscaler import Direction, LoadScalerSpec
from kubepace.loadscaler.policy.parameters import PARAMETERS
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Replica, Sample


class Resource(StrEnum):
    """A resource that a threshold can name."""

    CPU = "CPU"
    MEMORY = "memory"

    def of(self, amounts: Amounts) -> float | None:
        return amounts.cores if self is Resource.CPU else amounts.memory_bytes


def thresholds(direction: Direction) -> dict[Resource, int]:
    """Return a direction's thresholds in percent, or none if it is switched off."""
    given = {Resource.CPU: direction.cpu_percent, Resource.MEMORY: direction.memory_percent}
    return {resource: level for resource, level in given.items() if level and direction.enabled}


def resources_in_use(spec: LoadScalerSpec) -> list[Resource]:
    return list(thresholds(spec.scale_up) | thresholds(spec.scale_down))


@dataclass(frozen=True, slots=True)
class Share:
    """One replica's use and allocation of one resource."""

    used: float
    allocated: float


def share_of(replica: Replica, resource: Resource) -> Share | None:
    used = resource.of(replica.sample.used) if replica.sample else None
    allocated = resource.of(replica.allocation)
    if used is None or not allocated or not 0 <= used < math.inf:
        return None
    return Share(used, allocated)


@dataclass(frozen=True, slots=True)
class Utilization:
    """The load of the replicas that have a current sample of every resource asked for."""

    samples: list[Sample]
    shares: dict[Resource, list[Share]]
    """Each replica's use, for the resources that all of them report."""

    def percent(self, resource: Resource, spread_over: int | None = None) -> float:
        """Work out the utilization, or what it would be on the `spread_over` smallest replicas."""
        shares = self.shares[resource]
        # Nobody can promise which replicas stay, so the smallest are assumed.
        allocated = sum(sorted(share.allocated for share in shares)[:spread_over])
        # It is rounded, so that a load exactly at a threshold is on neither side of it.
        return round(100 * sum(share.used for share in shares) / allocated, 6)

    def above(self, levels: dict[Resource, int], spread_over: int | None = None) -> list[Resource]:
        return [each for each, level in levels.items() if self.percent(each, spread_over) > level]

    def is_under(self, levels: dict[Resource, int]) -> bool:
        return all(self.percent(each) < level for each, level in levels.items())

    def only(self, is_kept: Callable[[Sample], bool]) -> "Utilization":
        kept = [is_kept(sample) for sample in self.samples]
        shares = {each: list(compress(found, kept)) for each, found in self.shares.items()}
        return Utilization(list(compress(self.samples, kept)), shares if any(kept) else {})

    def without_stragglers(self, now: float) -> "Utilization":
        """Leave out the replicas that are more than two of their periods behind the newest."""
        # A clock that runs ahead must not make stragglers of all the others.
        newest = min(now, max((sample.at for sample in self.samples), default=now))
        least = PARAMETERS.shortest_period
        return self.only(lambda each: newest - each.at <= 2 * max(each.at - each.since, least))

    def replicas_for(self, levels: Mapping[Resource, float]) -> int:
        """Count the replicas that would carry this load at no more than these percentages."""
        ratio = max(self.percent(resource) / level for resource, level in levels.items())
        return math.ceil(round(len(self.samples) * ratio, 4))


def measure(fleet: Fleet, resources: Collection[Resource], now: float) -> Utilization:
    samples: list[Sample] = []
    shares: dict[Resource, list[Share]] = {resource: [] for resource in Resource}
    for replica in fleet.replicas:
        sample = replica.sample
        if not sample or not now - fleet.stale_after <= sample.at <= now + PARAMETERS.max_skew:
            continue
        known = {each: share for each in shares if (share := share_of(replica, each))}
        if all(resource in known for resource in resources):
            samples.append(sample)
            for resource, share in known.items():
                shares[resource].append(share)
    whole = {each: found for each, found in shares.items() if found and len(found) == len(samples)}
    return Utilization(samples, whole)
