"""Lists the annotations, commands and hooks that are due, and records how each one ended.

A call that fails is repeated with a back-off, and holds up no other group's. After a crash a call
may be repeated, so every call is made at least once, and not exactly once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kubepace.api.bandwidthpool import BandwidthPool, BandwidthPoolStatus, Commanded, Enforcer, Hook
from kubepace.api.resource import Reason, Retry
from kubepace.api.units import format_rate
from kubepace.bandwidthpool.policy import enforcement
from kubepace.bandwidthpool.policy.enforcement import group_rate
from kubepace.bandwidthpool.policy.snapshot import (
    CLEAN_UP_KEY,
    HOOKS_KEY,
    Action,
    CallHook,
    SetRate,
    Snapshot,
    task_key,
)
from kubepace.common.backoff import next_retry
from kubepace.common.hook_message import Event, HookMessage

# Groups that move together are confirmed moments apart, and are announced as one change.
SETTLE_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an action ended."""

    action: Action
    at: float
    failure: str | None = None


def due_actions(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> Iterator[Action]:
    """Yield the actions to start now, and note in the status what they may leave behind."""
    yield from _for_groups(pool, status, snapshot, now)
    status.annotates = (
        any(pool.spec.enforcer_of(each.name) == Enforcer.ANNOTATIONS for each in pool.spec.groups)
        or bool(snapshot.marked)
        or (status.annotates and bool(snapshot.busy))
    )
    if (clean_up := enforcement.clean_up_annotations(pool, snapshot)) is None:
        status.release_retry = None
    elif CLEAN_UP_KEY not in snapshot.busy and _is_due(status.release_retry, now):
        yield clean_up
    if HOOKS_KEY not in snapshot.busy:
        call = _due_hook(pool, status, snapshot, now)
        if call and _is_due(status.hook_retry, now):
            yield call


def record_outcome(status: BandwidthPoolStatus, outcome: Outcome) -> None:
    """Enter the outcome of an action in the status."""
    action, at = outcome.action, int(outcome.at)
    if isinstance(action, CallHook):
        status.hook_retry = _retry(status.hook_retry, outcome, f"on{action.message.event}: ")
        if not outcome.failure:
            status.announced = {group.name: group.rate for group in action.message.groups}
            status.started_at = status.started_at or at
            rates = ", ".join(f"{name} {format_rate(r)}" for name, r in status.announced.items())
            message = f"on{action.message.event} told {action.hook.connection}: {rates}"
            status.record(Reason("Announced", message), at)
    elif task_key(action) == CLEAN_UP_KEY:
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


def announce_end(pool: BandwidthPool, snapshot: Snapshot) -> CallHook | None:
    hook, rates = pool.spec.on_end, _rates(pool.status)
    return _call(hook, "End", pool, rates, snapshot) if hook else None


def _for_groups(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> Iterator[Action]:
    for group in (each for each in status.groups if each.name not in snapshot.busy):
        action = enforcement.enforce(pool, group, snapshot, now)
        if action is None:
            group.retry = None
        elif _is_due(group.retry, now):
            last = group.commanded
            if isinstance(action, SetRate) and last and last.rate != group.desired_rate:
                # This is stored before the call, which may take effect and never be answered.
                last.digest = ""
            yield action


def _due_hook(
    pool: BandwidthPool, status: BandwidthPoolStatus, snapshot: Snapshot, now: float
) -> CallHook | None:
    """Return the hook to call. Rates that need no call are entered as announced at once."""
    spec, rates = pool.spec, _rates(status)
    if not rates or _is_settling(status, now):
        return None
    if status.started_at is None and spec.on_start:
        return _call(spec.on_start, "Start", pool, rates, snapshot)
    status.started_at = status.started_at or int(now)
    is_even = all(len(set(each.values())) <= 1 for each in (status.announced, rates))
    # A call that failed may have been acted on in part.
    if spec.on_change and (status.hook_retry or (rates != status.announced and not is_even)):
        return _call(spec.on_change, "Change", pool, rates, snapshot)
    status.announced, status.hook_retry = rates, None
    return None


def _is_settling(status: BandwidthPoolStatus, now: float) -> bool:
    return any(
        group.workers
        and group.desired_rate != group.rate
        and now < (group.ordered_at or 0) + SETTLE_SECONDS
        for group in status.groups
    )


def _call(
    hook: Hook, event: Event, pool: BandwidthPool, rates: Mapping[str, int], snapshot: Snapshot
) -> CallHook:
    groups = tuple(
        group_rate(name, rate, snapshot.groups[name].workers)
        for name, rate in rates.items()
        if name in snapshot.groups
    )
    return CallHook(hook, HookMessage(event, pool.metadata.namespace, pool.metadata.name, groups))


def _rates(status: BandwidthPoolStatus) -> dict[str, int]:
    return {group.name: group.rate for group in status.groups if group.rate}


def _is_due(retry: Retry | None, now: float) -> bool:
    return retry is None or now >= retry.at


def _retry(last: Retry | None, outcome: Outcome, prefix: str = "") -> Retry | None:
    return next_retry(last, prefix + outcome.failure, outcome.at) if outcome.failure else None
