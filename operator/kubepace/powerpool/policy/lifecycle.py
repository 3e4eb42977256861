"""The state machine of a PowerNode, which moves by what is seen and switches nothing.

A machine is Off when its BMC says so or, with a driver that cannot tell, when its node is not Ready
and its Lease is silent. It has come up only once its kubelet has renewed the Lease. A node that is
not Ready and not known to be off is Unknown, and is left alone.
"""

import math

from kubepace.api.powernode import Power, State, Step, WokenIdentity
from kubepace.api.powerpool import HookEvent
from kubepace.api.units import format_duration
from kubepace.common.backoff import Backoff
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.snapshot import LATE_RENEWAL_SECONDS

_LONGEST_RECOVERY_SECONDS = 240.0
_UNEXPECTED_POWER_ON = "UnexpectedPowerOn"


def update_state(machine: ManagedMachine) -> None:
    status, reading = machine.status, machine.seen.reading
    if reading.at is not None and not reading.error:
        power = None if reading.is_on is None else Power.ON if reading.is_on else Power.OFF
        if power is not status.power:
            status.power, status.power_since = power, math.ceil(reading.at) if power else None
    if not machine.may_still_go_off:
        status.fenced_until = None
    if machine.has_waited(status.stop_not_before, 0):
        status.stop_not_before = None
    _BY_STATE[status.state](machine)
    if status.since is None:
        status.since = math.ceil(machine.now)


def contradicts_its_bmc(machine: ManagedMachine) -> bool:
    """Tells whether the machine runs while its BMC, most likely another machine's, says off."""
    status, seen = machine.status, machine.seen
    # A machine that was switched on by hand may be up before its BMC is next asked.
    is_off = status.power is Power.OFF and seen.power_since(status.powered_on_at) is False
    return is_off and seen.is_up_since(status.power_since, LATE_RENEWAL_SECONDS)


def fail_to_start(machine: ManagedMachine, cause: str) -> None:
    machine.status.start_failures += 1
    machine.set_state(State.OFF_ERROR)
    machine.set_cause(machine.record("WouldNotStart", f"{machine.name} would not start: {cause}"))
    machine.call_hook(HookEvent.OFF_ERROR, failures=machine.status.start_failures)


def fail_to_stop(machine: ManagedMachine, cause: str, *, in_command: bool = False) -> None:
    machine.status.stop_failures += 1
    machine.status.stop_command_failed = in_command or None
    machine.set_state(State.ON_ERROR)
    machine.set_cause(machine.record("WouldNotStop", f"{machine.name} would not stop: {cause}"))
    machine.call_hook(HookEvent.ON_ERROR, failures=machine.status.stop_failures)


def retry_delay(machine: ManagedMachine, failures: int) -> float:
    """Returns the wait after a failure, which doubles once `spec.attempts` are used up."""
    recovery, beyond = machine.pool.timeouts.recovery, failures - machine.pool.attempts
    backoff = Backoff(2 * max(recovery, 1), _LONGEST_RECOVERY_SECONDS)
    return recovery if beyond < 0 else max(recovery, backoff.delay(beyond + 1))


def needs_reset(machine: ManagedMachine) -> bool:
    """Tells whether it has ignored too many stops, which may be reaching another machine."""
    status = machine.status
    is_ignored = status.state is State.ON_ERROR and not status.stop_command_failed
    return is_ignored and status.stop_failures >= machine.pool.attempts


def undo_powering_off(machine: ManagedMachine) -> None:
    """Restores the earlier state after a stop that was not sent, so that the idle time stands."""
    status, earlier = machine.status, machine.status.previous
    if earlier and earlier.state in UP:
        status.state, status.since, status.previous = earlier.state, earlier.since, None
        status.history = status.history[:-1]
    else:
        machine.set_state(State.IDLE)
    machine.set_step(None)


def _while_up(machine: ManagedMachine) -> None:
    if _has_lost_power(machine):
        _go_off(machine)
    elif not machine.seen.is_ready:
        machine.set_state(State.UNKNOWN)
        trouble = "is not Ready" if machine.seen.node else "is not a node of the cluster"
        message = f"{machine.name} {trouble}, and is not known to be off"
        machine.set_cause(machine.record("Lost", message))
        machine.call_hook(HookEvent.UNKNOWN)
    else:
        _set_idle_or_used(machine)


def _while_unknown(machine: ManagedMachine) -> None:
    status = machine.status
    if _has_lost_power(machine):
        _go_off(machine)
    elif machine.seen.is_ready and (status.power is not Power.OFF or _is_up_despite_bmc(machine)):
        if not _was_last_seen_up(machine):
            status.powered_on_at = math.ceil(machine.now)
        status.stopped_by_pool = False
        machine.set_cause(None)
        _set_idle_or_used(machine)


def _while_off(machine: ManagedMachine) -> None:
    is_up = machine.seen.is_up_since(machine.status.since, LATE_RENEWAL_SECONDS)
    if not is_up and not machine.seen.power_since(machine.status.since):
        return
    message = f"{machine.name} came on, and the pool did not start it"
    why = machine.record(_UNEXPECTED_POWER_ON, message)
    machine.call_hook(HookEvent.UNEXPECTED_POWER_ON)
    if is_up:
        _come_up(machine)
    else:
        machine.set_state(State.POWERING_ON, Step.SENT)
    machine.set_cause(why)


def _while_powering_on(machine: ManagedMachine) -> None:
    status, limit = machine.status, machine.pool.timeouts.power_on
    if machine.is_busy:
        return
    is_late = machine.has_waited(status.step_since, limit)
    if machine.seen.is_up_since(status.since):
        if _was_sent_by_pool(machine):
            _record_identity(machine)
            _record_boot_time(machine)
        _finish_starting(machine)
    elif status.step is Step.SENT and is_late and not machine.stale_reason:
        bmc = f"; its BMC says {status.power.lower()}" if status.power else ""
        fail_to_start(machine, f"it is not Ready after {format_duration(limit)}{bmc}")


def _while_powering_off(machine: ManagedMachine) -> None:
    if not machine.is_busy and machine.seen.is_down_since(machine.status.since):
        _go_off(machine)


def _while_off_error(machine: ManagedMachine) -> None:
    status = machine.status
    if machine.seen.is_up_since(status.since):
        _finish_starting(machine)
    # Another start would not help a machine that has power and does not come up.
    elif status.power is not Power.ON and _may_recover(machine, status.start_failures):
        machine.set_state(State.OFF)


def _while_on_error(machine: ManagedMachine) -> None:
    if machine.seen.is_down_since(machine.status.since):
        _go_off(machine)
    elif machine.seen.is_ready and _may_recover(machine, machine.status.stop_failures):
        _set_idle_or_used(machine)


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


def _may_recover(machine: ManagedMachine, failures: int) -> bool:
    has_waited = machine.has_waited(machine.status.since, retry_delay(machine, failures))
    return has_waited and not needs_reset(machine) and not machine.may_still_go_off


def _has_lost_power(machine: ManagedMachine) -> bool:
    seen, up_at = machine.seen, machine.status.powered_on_at
    return seen.is_down_since(up_at) and (not seen.is_ready or seen.is_silent)


def _is_up_despite_bmc(machine: ManagedMachine) -> bool:
    if machine.seen.reading.error:
        return machine.seen.is_up_since(machine.status.since)
    return contradicts_its_bmc(machine)


def _was_last_seen_up(machine: ManagedMachine) -> bool:
    return (machine.status.powered_on_at or 0) > (machine.status.powered_off_at or 0)


def _set_idle_or_used(machine: ManagedMachine) -> None:
    status, state = machine.status, State.USED if machine.seen.work else State.IDLE
    if state is not status.state:
        # A stop that has begun keeps its step, and `start_stop` decides whether it goes on.
        step, step_since = (status.step, status.step_since) if machine.is_leaving else (None, None)
        machine.set_state(state)
        status.step, status.step_since = step, step_since
        if not step:
            machine.set_cause(None)
        machine.call_hook(HookEvent.USED if machine.seen.work else HookEvent.IDLE)


def _was_sent_by_pool(machine: ManagedMachine) -> bool:
    is_unexpected = machine.cause is not None and machine.cause.reason == _UNEXPECTED_POWER_ON
    return machine.status.step is Step.SENT and not is_unexpected


def _record_boot_time(machine: ManagedMachine) -> None:
    status, now = machine.status, machine.now
    # An operator that was down meanwhile sees the machine late, but the timeout bounds the error.
    up_at = min(now, (status.step_since or now) + machine.pool.timeouts.power_on)
    status.boot_seconds = max(math.ceil(up_at - (status.since or now)), 0)


def _record_identity(machine: ManagedMachine) -> None:
    """A BMC is the node's if it went from off to on at our command, and the node came up."""
    status, bmc = machine.status, machine.seen.reading.identity
    went_on = status.power is Power.ON and (status.power_since or 0) >= (status.since or 0)
    if went_on and (bmc.uuid or bmc.serial):
        node_uuid = machine.seen.system_uuid
        status.woken_identity = WokenIdentity(uuid=bmc.uuid, serial=bmc.serial, node_uuid=node_uuid)


def _finish_starting(machine: ManagedMachine) -> None:
    machine.record("PoweredOn", f"{machine.name} is up")
    machine.call_hook(HookEvent.POWERED_ON)
    _come_up(machine)


def _come_up(machine: ManagedMachine) -> None:
    status = machine.status
    status.powered_on_at, status.boots = math.ceil(machine.now), status.boots + 1
    status.start_failures, status.stopped_by_pool, status.fenced_until = 0, False, None
    _set_idle_or_used(machine)


def _go_off(machine: ManagedMachine) -> None:
    status, name = machine.status, machine.name
    if status.state in (State.POWERING_OFF, State.ON_ERROR) or machine.may_still_go_off:
        status.stopped_by_pool, status.stop_failures, status.stop_command_failed = True, 0, None
        machine.record("PoweredOff", f"{name} is off")
        machine.call_hook(HookEvent.POWERED_OFF)
    elif _was_last_seen_up(machine):
        message = f"{name} went off, and the pool did not stop it"
        machine.set_cause(machine.record("UnexpectedPowerOff", message))
        machine.call_hook(HookEvent.UNEXPECTED_POWER_OFF)
    else:
        # Its PowerNode may be new, but the taint tells who stopped it.
        status.stopped_by_pool |= machine.seen.taints.power_off
    if _was_last_seen_up(machine) or status.powered_off_at is None:
        status.powered_off_at = max(math.ceil(machine.now), status.powered_on_at or 0)
    status.fenced_until = None
    machine.set_state(State.OFF)
