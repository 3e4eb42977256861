"""Enters the outcome of an action in the status."""

from kubepace.api.amounts import format_rate
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus, Commanded, GroupStatus, Retry
from kubepace.api.resource import MAX_MESSAGE, Finding
from kubepace.policy.bandwidthpool.snapshot import Action, Annotate, Announce, SetRate

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60


def after_success(status: BandwidthPoolStatus, action: Action, now: float) -> None:
    if isinstance(action, Announce):
        status.announced = {group.name: group.rate for group in action.message.groups}
        status.started_at, status.hook_retry = status.started_at or int(now), None
        rates = ", ".join(f"{name} {format_rate(rate)}" for name, rate in status.announced.items())
        message = f"on{action.message.event} told {action.hook.connection}: {rates}"
        status.record(Finding("Announced", message), now)
    elif group := _group_of(status, action):
        group.retry = None
        if isinstance(action, SetRate):
            [done] = action.message.groups
            group.commanded = Commanded(
                rate=done.rate, at=int(now), workers=group.workers, digest=action.digest
            )


def after_failure(status: BandwidthPoolStatus, action: Action, cause: str, now: float) -> None:
    if isinstance(action, Announce):
        status.hook_retry = _again(status.hook_retry, f"on{action.message.event}: {cause}", now)
    elif group := _group_of(status, action):
        group.retry = _again(group.retry, cause, now)
    else:
        status.release_retry = _again(status.release_retry, cause, now)


def _group_of(status: BandwidthPoolStatus, action: Annotate | SetRate) -> GroupStatus | None:
    name = action.group if isinstance(action, Annotate) else action.message.groups[0].name
    return status.group(name or "")


def _again(last: Retry | None, cause: str, now: float) -> Retry:
    failures = last.failures if last else 0
    delay = min(FIRST_RETRY_SECONDS * 2 ** min(failures, 10), LONGEST_RETRY_SECONDS)
    return Retry(message=cause[:MAX_MESSAGE], failures=failures + 1, at=int(now) + delay)
