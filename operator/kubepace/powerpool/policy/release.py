"""Lets a machine go: when its pool is deleted or uninstalled, or no longer lists it."""

from dataclasses import dataclass

from kubepace.api.names import RELEASE_ANNOTATION
from kubepace.api.powernode import State, Step
from kubepace.api.powerpool import DELETED, OnDelete
from kubepace.api.resource import Metadata, Reason
from kubepace.api.units import parse_time
from kubepace.powerpool.policy.guards import against_starting
from kubepace.powerpool.policy.machine import UP, ManagedMachine

WHY = Reason("Releasing", "the pool is letting it go")


@dataclass(frozen=True, slots=True)
class Parting:
    trouble: str | None = None
    """Why it is left in a state that it should not be in."""


def is_being_released(pool: Metadata, now: float) -> bool:
    until = pool.annotations.get(RELEASE_ANNOTATION)
    try:
        return pool.deletion_timestamp is not None or (
            until is not None and now < parse_time(until)
        )
    except ValueError:
        # Whoever wrote it wants the machines on, and no time says when that ends.
        return True


def request_in(pool: Metadata) -> str | None:
    return DELETED if pool.deletion_timestamp else pool.annotations.get(RELEASE_ANNOTATION)


def release_wakes(*, powers_on: bool, may_act: bool, is_enabled: bool, was_stopped: bool) -> bool:
    """A disabled machine may have somebody's hands in it."""
    return powers_on and is_enabled and (may_act or was_stopped)


def is_to_be_woken(track: ManagedMachine) -> bool:
    return release_wakes(
        powers_on=track.pool.on_delete is OnDelete.POWER_ON,
        may_act=track.pool.may_act,
        is_enabled=track.orders.enabled,
        was_stopped=track.status.stopped_by_pool,
    )


def has_been_woken(track: ManagedMachine) -> bool:
    """An uninstall need not wait out a boot that the BMC has confirmed."""
    status = track.status
    is_on = bool(track.seen.power_since(status.step_since))
    return track.is_releasing and status.step is Step.SENT and is_on


def parting(track: ManagedMachine) -> Parting | None:
    """None while there is still something to wait for. Taints are removed after this."""
    status, failure = track.status, against_starting(track)
    if not track.is_releasing or track.is_busy or track.action or track.may_still_go_off:
        return None
    if status.state is State.POWERING_OFF:
        return None
    if status.state is State.POWERING_ON:
        return Parting() if has_been_woken(track) else None
    if status.state is State.ON_ERROR and not track.seen.is_ready:
        return Parting("it is neither up nor known to be off") if is_overdue(track) else None
    if status.state in (*UP, State.ON_ERROR) or track.seen.power_since(None):
        return Parting()
    if not is_to_be_woken(track):
        # While it still counts as Ready, only our taint keeps pods off it.
        return None if track.seen.is_ready and track.seen.is_fenced else Parting()
    if status.start_failures >= track.pool.attempts and is_overdue(track):
        return Parting(f"it has failed to start {status.start_failures} times")
    is_stuck = failure is not None or status.state is State.UNKNOWN
    if is_stuck and is_overdue(track):
        return Parting(failure.message if failure else "its state is unknown")
    return None


def is_overdue(track: ManagedMachine) -> bool:
    return track.has_waited(track.status.releasing_since, track.pool.timeouts.power_on)
