"""The decision for a CapacityRequest, from its pool's answer and its own time limits."""

import math
from dataclasses import dataclass

from kubepace.api.capacityrequest import Booking, CapacityRequest, CapacityRequestStatus, Phase
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, format_time
from kubepace.powerpool.policy.autoscaler.fleet import Answer

# A pool that appears or goes triggers no reconcile of the requests that name it.
_PERIOD = 5.0
FINAL = (Phase.SERVED, Phase.NOT_SERVED)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What is known of a request's pool."""

    answer: Answer | None = None
    pool_exists: bool | None = None
    """This is None while the pools cannot be listed."""
    version: int = 0
    """The request's resource version, of which the first becomes `status.ticket`."""


@dataclass(frozen=True, slots=True)
class Result:
    """The request's next status, and whether its `deleteAfter` has passed."""

    status: CapacityRequestStatus
    requeue_after: float | None = None
    delete: bool = False


def decide(request: CapacityRequest, snapshot: Snapshot, now: float) -> Result:
    spec, meta = request.spec, request.metadata
    status = request.status.model_copy(update={"observed_generation": meta.generation})
    status.ticket = status.ticket or snapshot.version
    expires_at = meta.creation_timestamp + spec.expires_after
    if status.phase not in FINAL:
        if now >= expires_at:
            _apply(status, _expiry(request), now)
        elif snapshot.pool_exists is False:
            status.phase, status.bookings = Phase.PENDING, []
            status.set_stalled(Reason("PoolNotFound", f"There is no PowerPool {spec.pool}"), now)
        elif snapshot.answer:
            _apply(status, snapshot.answer, now)
        elif status.phase is Phase.PENDING:
            waiting = Reason("AwaitingPool", f"PowerPool {spec.pool} has not answered yet")
            status.set_ready(waiting, now, ready=False)
    if status.phase not in FINAL:
        return Result(status, min(expires_at - now, _PERIOD))
    return _decide_final(request, status, now)


def _expiry(request: CapacityRequest) -> Answer:
    last = request.status.condition("Ready")
    message = f"It was not served within {format_duration(request.spec.expires_after)}"
    cause = f": {last.message}" if last and last.message else ""
    return Answer(Phase.NOT_SERVED, Reason("Expired", message + cause))


def _apply(status: CapacityRequestStatus, answer: Answer, now: float) -> None:
    if answer.phase is not status.phase:
        status.record(answer.why, now)
    status.phase = answer.phase
    status.bookings = [Booking(node=node, tasks=n) for node, n in sorted(answer.bookings.items())]
    if answer.phase is Phase.SERVED:
        status.served_at = math.ceil(now)
    elif answer.phase is Phase.NOT_SERVED:
        status.ends_at = math.ceil(now)
        status.set_stalled(answer.why, now)
    else:
        status.set_ready(answer.why, now, ready=False)


def _decide_final(request: CapacityRequest, status: CapacityRequestStatus, now: float) -> Result:
    spec = request.spec
    # Once it has ended, its machines may be off or another's, so no edit brings it back.
    if status.served_at is not None and (status.ends_at is None or now < status.ends_at):
        status.ends_at = math.ceil(status.served_at + spec.hold_for)
    ends_at = status.ends_at or now
    if status.phase is Phase.SERVED:
        booked = Reason("Served", f"Its machines are up, and booked until {format_time(ends_at)}")
        ended = Reason("Ended", f"It was served, and its booking ended at {format_time(ends_at)}")
        status.set_ready(booked if now < ends_at else ended, now)
    if now < ends_at:
        return Result(status, ends_at - now)
    if spec.delete_after is None:
        return Result(status)
    left = ends_at + spec.delete_after - now
    return Result(status, left) if left > 0 else Result(status, delete=True)
