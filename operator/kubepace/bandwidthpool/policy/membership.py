"""Says whose a worker is. The operator and the agents share this, so that they agree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubepace.api.bandwidthpool import BandwidthPool, Group
from kubepace.api.base import Json
from kubepace.api.resource import Mode


@dataclass(frozen=True, slots=True)
class PoolGroup:
    pool: BandwidthPool
    group: Group
    rate: int | None
    """What has been ordered for it, if anything."""


def groups_of(pool: BandwidthPool) -> list[PoolGroup]:
    """Oldest first, which is the order of the status."""
    ages = {each.name: age for age, each in enumerate(pool.status.groups)}
    ordered = {each.name: each.desired_rate for each in pool.status.groups}
    groups = sorted(pool.spec.groups, key=lambda group: ages.get(group.name, len(ages)))
    return [PoolGroup(pool, group, ordered.get(group.name)) for group in groups]


def groups_by_age(pools: Iterable[BandwidthPool]) -> list[PoolGroup]:
    """Oldest first. A group that has only ever recommended takes no worker from another."""
    living = [pool for pool in pools if pool.metadata.deletion_timestamp is None]
    living.sort(key=lambda pool: (pool.metadata.creation_timestamp, pool.metadata.name))
    return [
        claim
        for pool in living
        for claim in groups_of(pool)
        if pool.spec.mode == Mode.ENFORCE or claim.rate is not None
    ]


def owner_of_pod(
    claims: Sequence[PoolGroup], namespace: str, labels: Mapping[str, str]
) -> PoolGroup | None:
    for claim in claims:
        selector = claim.group.selector
        if selector and claim.pool.metadata.namespace == namespace and selector.matches(labels):
            return claim
    return None


def owners_of_hosts(claims: Sequence[PoolGroup]) -> dict[str, PoolGroup]:
    return {host: claim for claim in reversed(claims) for host in claim.group.hosts or ()}


def is_worker(pod: Json) -> bool:
    """It has a network, and has not ended."""
    status = pod.get("status", {})
    return bool(status.get("podIP")) and status.get("phase") in ("Pending", "Running")
