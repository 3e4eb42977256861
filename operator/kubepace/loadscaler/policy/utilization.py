"""How much of their allocation the replicas use, by the samples that still say something."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress

from kubepace.api.loadscaler import Direction, LoadScalerSpec
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Load, Replica, Sample

MAX_SKEW = 30.0
"""How far a sample's clock may run ahead before the sample is set aside."""
SHORTEST_PERIOD = 10.0
"""Taken for a sample that spans less, such as one of memory alone."""


class Resource(StrEnum):
    CPU = "CPU"
    MEMORY = "memory"

    def of(self, amounts: Amounts) -> float | None:
        return amounts.cores if self is Resource.CPU else amounts.memory_bytes


def thresholds(direction: Direction) -> dict[Resource, int]:
    """Empty for a direction that is switched off."""
    given = {Resource.CPU: direction.cpu_percent, Resource.MEMORY: direction.memory_percent}
    return {resource: level for resource, level in given.items() if level and direction.enabled}


def resources_in_use(spec: LoadScalerSpec) -> list[Resource]:
    return list(thresholds(spec.scale_up) | thresholds(spec.scale_down))


@dataclass(frozen=True, slots=True)
class Share:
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
    """Of the replicas that have a current sample of every resource that was asked for."""

    samples: list[Sample]
    shares: dict[Resource, list[Share]]
    """Only the resources that all of them report."""

    def percent(self, resource: Resource, spread_over: int | None = None) -> float:
        """Nobody can promise which replicas stay, so load is spread over the smallest."""
        shares = self.shares[resource]
        allocated = sum(sorted(share.allocated for share in shares)[:spread_over])
        # Rounded, so that a load exactly at a threshold is on neither side of it.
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
        """Without the replicas that are more than two of their periods behind the newest."""
        # A clock that runs ahead must not make stragglers of all the others.
        newest = min(now, max((sample.at for sample in self.samples), default=now))
        return self.only(
            lambda sample: newest - sample.at <= 2 * max(sample.at - sample.since, SHORTEST_PERIOD)
        )

    @property
    def load(self) -> Load:
        known = {resource: self.percent(resource) for resource in self.shares}
        return Load(len(self.samples), known.get(Resource.CPU), known.get(Resource.MEMORY))


def measure(fleet: Fleet, resources: Collection[Resource], now: float) -> Utilization:
    samples: list[Sample] = []
    shares: dict[Resource, list[Share]] = {resource: [] for resource in Resource}
    for replica in fleet.replicas:
        sample = replica.sample
        if not sample or not now - fleet.stale_after <= sample.at <= now + MAX_SKEW:
            continue
        known = {each: share for each in shares if (share := share_of(replica, each))}
        if all(resource in known for resource in resources):
            samples.append(sample)
            for resource, share in known.items():
                shares[resource].append(share)
    whole = {each: found for each, found in shares.items() if found and len(found) == len(samples)}
    return Utilization(samples, whole)
