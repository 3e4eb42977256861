"""Carries out or refuses an administrator's orders for a machine."""

import math

from kubepace.api.powernode import OnceAction, Power, State, Step
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.guards import (
    against_acting,
    against_orders_to_stop,
    against_starting,
    against_stopping,
)
from kubepace.powerpool.policy.machine import ERRORS, ORDERED, UP, ManagedMachine
from kubepace.powerpool.policy.start_stop import StartStopBudget

WHY = Reason(ORDERED, "an administrator has ordered it")
# Each says whether the order has been dealt with. If not, it waits for the next look.
IsHandled = bool


def obey(track: ManagedMachine, caps: StartStopBudget) -> None:
    status, orders = track.status, track.orders
    if orders.once is None:
        status.handled = None
    elif orders.once != status.handled:
        track.refusal = None
        if _BY_ERRAND[orders.once.action](track, caps):
            status.handled = orders.once
            if track.refusal:
                action, cause = orders.once.action, track.refusal.message
                track.record("OrderRefused", f"{action} of {track.name} is refused: {cause}")
        return
    if track.is_releasing:
        return
    if orders.power is Power.ON and status.state is State.OFF:
        _power_on(track, caps)
    elif orders.power is Power.OFF and status.state in UP:
        if status.stop_not_before is None:
            track.refusal = None
            _power_off(track, caps)
    elif orders.power is not Power.AUTO and orders.once is None:
        track.refusal = None


def _power_on(track: ManagedMachine, caps: StartStopBudget) -> IsHandled:
    status = track.status
    if track.orders.power is Power.OFF:
        return _refuse(track, Reason("HeldOff", "it is ordered to stay off"))
    if status.state in UP:
        if track.is_leaving:
            track.explain(None)
            track.call_off(WHY)
        status.stop_not_before = math.ceil(track.now + track.pool.idle_after)
        return True
    if status.state in (State.POWERING_ON, State.ON_ERROR):
        return True
    if why := against_acting(track) or against_starting(track):
        return _refuse(track, why)
    if status.state is State.POWERING_OFF or track.seen.is_unread:
        return False
    track.refusal = None
    return caps.start(track, WHY)


def _power_off(track: ManagedMachine, caps: StartStopBudget) -> IsHandled:
    status = track.status
    if status.state in (State.OFF, State.POWERING_OFF):
        return True
    if status.state not in UP:
        return _refuse(track, Reason("NotIdle", f"its state is {status.state}"))
    if why := against_acting(track) or against_orders_to_stop(track) or against_stopping(track):
        return _refuse(track, why)
    if track.is_leaving and status.step is not Step.DRAINING:
        track.explain(WHY)
        return True
    return not track.seen.is_unread and caps.stop(track, WHY)


def _reset(track: ManagedMachine, _: StartStopBudget) -> IsHandled:
    status = track.status
    status.start_failures = status.stop_failures = 0
    status.stop_not_before = None
    why = track.record("Reset", f"The failures of {track.name} are forgotten")
    if status.state in ERRORS:
        track.enter(State.UNKNOWN)
        track.explain(why)
    return True


def _refuse(track: ManagedMachine, why: Reason) -> IsHandled:
    track.refusal = why
    return True


_BY_ERRAND = {
    OnceAction.POWER_ON: _power_on,
    OnceAction.POWER_OFF: _power_off,
    OnceAction.RESET: _reset,
}
