"""An administrator's orders for one machine: `spec.power` and `spec.once` of its PowerNode.

An order skips the idle time, but passes the same guards and limits as the pool's own decisions. A
refused `spec.power` is tried again in each reconcile, and a refused `spec.once` is dropped.
"""

import math

from kubepace.api.powernode import OnceAction, Power, State, Step
from kubepace.api.resource import Reason
from kubepace.powerpool.policy import guards
from kubepace.powerpool.policy.machine import ERRORS, ORDERED, UP, ManagedMachine
from kubepace.powerpool.policy.start_stop import StartStopBudget

_IsHandled = bool
"""Whether an order has been carried out or refused. Otherwise it waits for the next reconcile."""


def apply_orders(machine: ManagedMachine, budget: StartStopBudget) -> None:
    status, orders = machine.status, machine.orders
    if orders.once is None:
        status.handled = None
    elif orders.once != status.handled:
        machine.refusal = None
        if _BY_ACTION[orders.once.action](machine, budget):
            status.handled = orders.once
            if machine.refusal:
                action, cause = orders.once.action, machine.refusal.message
                machine.record("OrderRefused", f"{action} of {machine.name} is refused: {cause}")
        return
    if machine.is_releasing:
        return
    if orders.power is Power.ON and status.state is State.OFF:
        _power_on(machine, budget)
    elif orders.power is Power.OFF and status.state in UP:
        if status.stop_not_before is None:
            machine.refusal = None
            _power_off(machine, budget)
    elif orders.power is not Power.AUTO and orders.once is None:
        machine.refusal = None


def _power_on(machine: ManagedMachine, budget: StartStopBudget) -> _IsHandled:
    status = machine.status
    if machine.orders.power is Power.OFF:
        return _refuse(machine, guards.HELD_OFF)
    if status.state in UP:
        if machine.is_leaving:
            machine.set_cause(None)
            machine.call_off_stop(ORDERED)
        status.stop_not_before = math.ceil(machine.now + machine.pool.idle_after)
        return True
    if status.state in (State.POWERING_ON, State.ON_ERROR):
        return True
    if why := guards.why_not_act(machine) or guards.why_not_start(machine):
        return _refuse(machine, why)
    if status.state is State.POWERING_OFF or machine.seen.awaits_first_reading:
        return False
    machine.refusal = None
    return budget.try_start(machine, ORDERED)


def _power_off(machine: ManagedMachine, budget: StartStopBudget) -> _IsHandled:
    status = machine.status
    if status.state in (State.OFF, State.POWERING_OFF):
        return True
    if status.state not in UP:
        return _refuse(machine, Reason("NotIdle", f"its state is {status.state}"))
    why = guards.why_not_act(machine) or guards.why_held_on(machine) or guards.why_not_stop(machine)
    if why:
        return _refuse(machine, why)
    if machine.is_leaving and status.step is not Step.DRAINING:
        machine.set_cause(ORDERED)
        return True
    return not machine.seen.awaits_first_reading and budget.try_stop(machine, ORDERED)


def _reset(machine: ManagedMachine, _: StartStopBudget) -> _IsHandled:
    status = machine.status
    status.start_failures = status.stop_failures = 0
    status.stop_not_before = None
    why = machine.record("Reset", f"The failures of {machine.name} are forgotten")
    if status.state in ERRORS:
        machine.set_state(State.UNKNOWN)
        machine.set_cause(why)
    return True


def _refuse(machine: ManagedMachine, why: Reason) -> _IsHandled:
    machine.refusal = why
    return True


_BY_ACTION = {
    OnceAction.POWER_ON: _power_on,
    OnceAction.POWER_OFF: _power_off,
    OnceAction.RESET: _reset,
}
