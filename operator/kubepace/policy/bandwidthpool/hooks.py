"""Decides when the pool's hooks are called."""

from collections.abc import Mapping

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.spec import Hook
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus
from kubepace.policy.bandwidthpool.by_command import group_rate
from kubepace.policy.bandwidthpool.messages import Event, Message
from kubepace.policy.bandwidthpool.snapshot import Announce, Snapshot

# Groups that move together land moments apart, and are announced as one change.
SETTLE_SECONDS = 30.0


def rates_of(status: BandwidthPoolStatus) -> dict[str, int]:
    return {group.name: group.rate for group in status.groups if group.rate}


def announce(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> Announce | None:
    """What needs no call is entered as announced at once."""
    spec, rates = pool.spec, rates_of(status)
    if not rates or _is_settling(status, now):
        return None
    if status.started_at is None and spec.on_start:
        return _call(spec.on_start, "Start", pool, rates, snapshot)
    status.started_at = status.started_at or int(now)
    is_even = _are_equal(status.announced) and _are_equal(rates)
    # A call that failed may have been acted on in part.
    if spec.on_change and (status.hook_retry or (rates != status.announced and not is_even)):
        return _call(spec.on_change, "Change", pool, rates, snapshot)
    status.announced, status.hook_retry = rates, None
    return None


def announce_end(pool: BandwidthPool, snapshot: Snapshot) -> Announce | None:
    hook, rates = pool.spec.on_end, rates_of(pool.status)
    return _call(hook, "End", pool, rates, snapshot) if hook else None


def _is_settling(status: BandwidthPoolStatus, now: float) -> bool:
    return any(
        group.workers
        and group.desired_rate != group.rate
        and now < (group.ordered_at or 0) + SETTLE_SECONDS
        for group in status.groups
    )


def _are_equal(rates: Mapping[str, int]) -> bool:
    return len(set(rates.values())) <= 1


def _call(
    hook: Hook, event: Event, pool: BandwidthPool, rates: Mapping[str, int], snapshot: Snapshot
) -> Announce:
    groups = tuple(
        group_rate(name, rate, snapshot.groups[name].workers)
        for name, rate in rates.items()
        if name in snapshot.groups
    )
    return Announce(hook, Message(event, pool.metadata.namespace, pool.metadata.name, groups))
