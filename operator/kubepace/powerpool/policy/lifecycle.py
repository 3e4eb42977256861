"""Moves a machine from state to state by what is seen of it. It switches nothing."""

import math

from kubepace.api.powernode import Power, State, Step, WokenIdentity
from kubepace.api.powerpool import HookEvent
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.snapshot import LAST_BREATH_SECONDS

LONGEST_REST_SECONDS = 240.0
_UNEXPECTED = "UnexpectedPowerOn"


def advance(track: ManagedMachine) -> None:
    status = track.status
    _note_power(track)
    if not track.may_still_go_off:
        status.fenced_until = None
    if track.has_waited(status.stop_not_before, 0):
        status.stop_not_before = None
    _BY_STATE[status.state](track)
    if status.since is None:
        status.since = math.ceil(track.now)


def contradicts_its_bmc(track: ManagedMachine) -> bool:
    """Most likely the BMC is another machine's."""
    status = track.status
    # A machine that was switched on by hand may be up before its BMC is next asked.
    is_off = status.power is Power.OFF and track.seen.power_since(status.powered_on_at) is False
    return is_off and track.seen.is_up_since(status.power_since, LAST_BREATH_SECONDS)


def fail_to_start(track: ManagedMachine, cause: str) -> None:
    track.status.start_failures += 1
    track.enter(State.OFF_ERROR)
    track.explain(track.record("WouldNotStart", f"{track.name} would not start: {cause}"))
    track.announce(HookEvent.OFF_ERROR, failures=track.status.start_failures)


def fail_to_stop(track: ManagedMachine, cause: str, *, in_command: bool = False) -> None:
    track.status.stop_failures += 1
    track.status.stop_command_failed = in_command or None
    track.enter(State.ON_ERROR)
    track.explain(track.record("WouldNotStop", f"{track.name} would not stop: {cause}"))
    track.announce(HookEvent.ON_ERROR, failures=track.status.stop_failures)


def rest_after(track: ManagedMachine, failures: int) -> float:
    """From a failure until the next try. It doubles once the pool's attempts are used up."""
    recovery, beyond = track.pool.timeouts.recovery, failures - track.pool.attempts
    if beyond < 0:
        return recovery
    return max(recovery, min(max(recovery, 1) * 2.0 ** min(beyond + 1, 8), LONGEST_REST_SECONDS))


def is_given_up(track: ManagedMachine) -> bool:
    """Stops that are accepted and have no effect may be reaching another machine."""
    status = track.status
    is_ignored = status.state is State.ON_ERROR and not status.stop_command_failed
    return is_ignored and status.stop_failures >= track.pool.attempts


def resume(track: ManagedMachine) -> None:
    """For a stop that was not sent: the machine has been idle for as long as before."""
    status, earlier = track.status, track.status.previous
    if earlier and earlier.state in UP:
        status.state, status.since, status.previous = earlier.state, earlier.since, None
        status.history = status.history[:-1]
    else:
        track.enter(State.IDLE)
    track.take(None)


def _note_power(track: ManagedMachine) -> None:
    status, reading = track.status, track.seen.reading
    if reading.at is not None and not reading.error:
        power = None if reading.is_on is None else Power.ON if reading.is_on else Power.OFF
        if power is not status.power:
            status.power, status.power_since = power, math.ceil(reading.at) if power else None


def _while_up(track: ManagedMachine) -> None:
    if _has_lost_power(track):
        _go_off(track)
    elif not track.seen.is_ready:
        track.enter(State.UNKNOWN)
        trouble = "is not Ready" if track.seen.node else "has no Node in the cluster"
        track.explain(track.record("Lost", f"{track.name} {trouble}, and is not known to be off"))
        track.announce(HookEvent.UNKNOWN)
    else:
        _follow_work(track)


def _while_unknown(track: ManagedMachine) -> None:
    status = track.status
    if _has_lost_power(track):
        _go_off(track)
    elif track.seen.is_ready and (status.power is not Power.OFF or _lives_all_the_same(track)):
        if not _was_last_seen_up(track):
            status.powered_on_at = math.ceil(track.now)
        status.stopped_by_pool = False
        track.explain(None)
        _follow_work(track)


def _while_off(track: ManagedMachine) -> None:
    is_up = track.seen.is_up_since(track.status.since, LAST_BREATH_SECONDS)
    if not is_up and not track.seen.power_since(track.status.since):
        return
    why = track.record(_UNEXPECTED, f"{track.name} has gone on by itself")
    track.announce(HookEvent.UNEXPECTED_POWER_ON)
    if is_up:
        _come_up(track)
    else:
        track.enter(State.POWERING_ON, Step.SENT)
    track.explain(why)


def _while_powering_on(track: ManagedMachine) -> None:
    status, limit = track.status, track.pool.timeouts.power_on
    if track.is_busy:
        return
    is_late = track.has_waited(status.step_since, limit)
    if track.seen.is_up_since(status.since):
        _note_identity(track)
        _finish_starting(track)
    elif status.step is Step.SENT and is_late and not track.blind_spot:
        bmc = f"; its BMC says {status.power.lower()}" if status.power else ""
        fail_to_start(track, f"it is not Ready after {format_duration(limit)}{bmc}")


def _while_powering_off(track: ManagedMachine) -> None:
    if not track.is_busy and track.seen.is_down_since(track.status.since):
        _go_off(track)


def _while_off_error(track: ManagedMachine) -> None:
    status = track.status
    if track.seen.is_up_since(status.since):
        _finish_starting(track)
    # One that has power and does not come up would not be helped by another start.
    elif status.power is not Power.ON and _may_recover(track, status.start_failures):
        track.enter(State.OFF)


def _while_on_error(track: ManagedMachine) -> None:
    if track.seen.is_down_since(track.status.since):
        _go_off(track)
    elif track.seen.is_ready and _may_recover(track, track.status.stop_failures):
        _follow_work(track)


_BY_STATE = {
    State.IDLE: _while_up,
    State.USED: _while_up,
    State.UNKNOWN: _while_unknown,
    State.OFF: _while_off,
    State.POWERING_ON: _while_powering_on,
    State.POWERING_OFF: _while_powering_off,
    State.OFF_ERROR: _while_off_error,
    State.ON_ERROR: _while_on_error,
}


def _may_recover(track: ManagedMachine, failures: int) -> bool:
    has_rested = track.has_waited(track.status.since, rest_after(track, failures))
    return has_rested and not is_given_up(track) and not track.may_still_go_off


def _has_lost_power(track: ManagedMachine) -> bool:
    seen = track.seen
    return seen.is_down_since(track.status.powered_on_at) and (not seen.is_ready or seen.is_silent)


def _lives_all_the_same(track: ManagedMachine) -> bool:
    """Although its BMC said off when it last answered."""
    if track.seen.reading.error:
        return track.seen.is_up_since(track.status.since)
    return contradicts_its_bmc(track)


def _was_last_seen_up(track: ManagedMachine) -> bool:
    return (track.status.powered_on_at or 0) > (track.status.powered_off_at or 0)


def _follow_work(track: ManagedMachine) -> None:
    status, state = track.status, State.USED if track.seen.work else State.IDLE
    if state is not status.state:
        # A stop that has begun is called off, or goes on, by the rules for stopping.
        step, step_since = (status.step, status.step_since) if track.is_leaving else (None, None)
        track.enter(state)
        status.step, status.step_since = step, step_since
        if not step:
            track.explain(None)
        track.announce(HookEvent.USED if track.seen.work else HookEvent.IDLE)


def _note_identity(track: ManagedMachine) -> None:
    """A BMC is the node's if it went from off to on at our command, and the node came up."""
    status, bmc = track.status, track.seen.reading.identity
    was_ours = status.step is Step.SENT and not (track.cause and track.cause.reason == _UNEXPECTED)
    went_on = status.power is Power.ON and (status.power_since or 0) >= (status.since or 0)
    if was_ours and went_on and (bmc.uuid or bmc.serial):
        node_uuid = track.seen.system_uuid
        status.woken_identity = WokenIdentity(uuid=bmc.uuid, serial=bmc.serial, node_uuid=node_uuid)


def _finish_starting(track: ManagedMachine) -> None:
    track.record("PoweredOn", f"{track.name} is up")
    track.announce(HookEvent.POWERED_ON)
    _come_up(track)


def _come_up(track: ManagedMachine) -> None:
    status = track.status
    status.powered_on_at, status.boots = math.ceil(track.now), status.boots + 1
    status.start_failures, status.stopped_by_pool, status.fenced_until = 0, False, None
    _follow_work(track)


def _go_off(track: ManagedMachine) -> None:
    status = track.status
    if status.state in (State.POWERING_OFF, State.ON_ERROR) or track.may_still_go_off:
        status.stopped_by_pool, status.stop_failures, status.stop_command_failed = True, 0, None
        track.record("PoweredOff", f"{track.name} is off")
        track.announce(HookEvent.POWERED_OFF)
    elif _was_last_seen_up(track):
        track.explain(track.record("UnexpectedPowerOff", f"{track.name} has gone off by itself"))
        track.announce(HookEvent.UNEXPECTED_POWER_OFF)
    else:
        # Its PowerNode may be new, but our taint tells who stopped it.
        status.stopped_by_pool |= track.seen.is_fenced
    if _was_last_seen_up(track) or status.powered_off_at is None:
        status.powered_off_at = max(math.ceil(track.now), status.powered_on_at or 0)
    status.fenced_until = None
    track.enter(State.OFF)
