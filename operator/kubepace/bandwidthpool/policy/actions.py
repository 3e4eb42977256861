"""MERGED: What is to be done now, of all that would bring a pool to its orders.

Decides when the pool's hooks are called.

Enters the outcome of an action in the status.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kubepace.api.bandwidthpool import BandwidthPool, BandwidthPoolStatus, Commanded, Enforcer, Hook
from kubepace.api.resource import Reason, Retry
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.policy import enforcement
from kubepace.bandwidthpool.policy.enforcement import group_rate
from kubepace.bandwidthpool.policy.snapshot import (
    HOOKS_LANE,
    STRAYS_LANE,
    Action,
    Announce,
    SetRate,
    Snapshot,
    task_key,
)
from kubepace.common.backoff import next_retry
from kubepace.common.hook_message import Event, HookMessage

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
    return Announce(hook, HookMessage(event, pool.metadata.namespace, pool.metadata.name, groups))


def due_actions(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> Iterator[Action]:
    yield from _for_groups(pool, status, snapshot, now)
    status.annotates = (
        any(pool.spec.enforcer_of(group) == Enforcer.ANNOTATIONS for group in pool.spec.groups)
        or bool(snapshot.marked)
        or (status.annotates and bool(snapshot.busy))
    )
    if (strays := enforcement.let_strays_go(pool, snapshot)) is None:
        status.release_retry = None
    elif STRAYS_LANE not in snapshot.busy and _is_due(status.release_retry, now):
        yield strays
    if HOOKS_LANE not in snapshot.busy:
        call = announce(pool, status, snapshot, now)
        if call and _is_due(status.hook_retry, now):
            yield call


def _for_groups(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> Iterator[Action]:
    specs = {group.name: group for group in pool.spec.groups}
    for group in (each for each in status.groups if each.name not in snapshot.busy):
        action = enforcement.enforce(pool, specs[group.name], group, snapshot, now)
        if action is None:
            group.retry = None
        elif _is_due(group.retry, now):
            last = group.commanded
            if isinstance(action, SetRate) and last and last.rate != group.desired_rate:
                # Stored before the call, which may be acted on and yet never be answered.
                last.digest = ""
            yield action


def _is_due(retry: Retry | None, now: float) -> bool:
    return retry is None or now >= retry.at


@dataclass(frozen=True, slots=True)
class Outcome:
    action: Action
    at: float
    failure: str | None = None


def record_outcome(status: BandwidthPoolStatus, outcome: Outcome) -> None:
    action, at = outcome.action, int(outcome.at)
    if isinstance(action, Announce):
        status.hook_retry = _retry(status.hook_retry, outcome, f"on{action.message.event}: ")
        if not outcome.failure:
            _note_announced(status, action, at)
    elif task_key(action) == STRAYS_LANE:
        status.release_retry = _retry(status.release_retry, outcome)
    elif group := status.group(task_key(action)):
        group.retry = _retry(group.retry, outcome)
        if isinstance(action, SetRate) and not outcome.failure:
            [done] = action.message.groups
            group.commanded = Commanded(
                rate=done.rate,
                at=at,
                workers=len(done.addresses),
                joined_by=action.joined_by,
                connection=action.connection,
                digest=action.digest,
            )


def _note_announced(status: BandwidthPoolStatus, call: Announce, at: int) -> None:
    status.announced = {group.name: group.rate for group in call.message.groups}
    status.started_at = status.started_at or at
    rates = ", ".join(f"{name} {format_rate(rate)}" for name, rate in status.announced.items())
    message = f"on{call.message.event} told {call.hook.connection}: {rates}"
    status.record(Reason("Announced", message), at)


def _retry(last: Retry | None, outcome: Outcome, prefix: str = "") -> Retry | None:
    return next_retry(last, prefix + outcome.failure, outcome.at) if outcome.failure else None
