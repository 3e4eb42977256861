"""The steps by which a machine is started, drained and stopped.

A stop takes these values of `status.step`, and any guard calls it off until the command is sent:

1. Tainting: the node gets the taint `kubepace.io/power-off`.
2. Settling: `timeouts.settle` passes, for a pod that the scheduler had already assigned to it.
3. Checking and Cleared: the pool's check is asked, and the `prePowerOff` hook runs.
4. Ordered and Sent: the node and its pods are read afresh, and the soft stop is sent.
5. CutOrdered and CutSent: with `allowHardOff`, a machine that ignored it has its power cut.

A drain comes before the first step. A start has only Ordered and Sent. Each step is stored before
its action runs, so that a restarted operator goes on from there.
"""

import math
from collections.abc import Collection

from kubepace.api.powernode import OnceAction, Power, State, Step
from kubepace.api.powerpool import HookEvent, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy import guards
from kubepace.powerpool.policy.lifecycle import fail_to_start, fail_to_stop, undo_powering_off
from kubepace.powerpool.policy.machine import UP, WITHDRAWN, ManagedMachine
from kubepace.powerpool.policy.release import is_woken_for_release
from kubepace.powerpool.policy.snapshot import (
    ActionStatus,
    Evict,
    Outcome,
    Prepare,
    SetTaints,
    Start,
    Stop,
)

# The scheduler may bind a pod for a moment after the taint, having not seen it yet.
_SHORTEST_SETTLE = 2.0
# After this long, the check's answer is no longer relied on.
_CLEARED_FOR_SECONDS = 15.0
# A cut that is this late is dropped: the machine may have gone off, and been started by somebody.
_CUT_WITHIN_SECONDS = 120.0
_DRAIN_BLOCKED = "DrainBlocked"


class StartStopBudget:
    """What is left of `spec.maxBooting` and `spec.maxStopping`, which bind orders too."""

    def __init__(self, spec: PowerPoolSpec, machines: Collection[ManagedMachine]) -> None:
        self._starts = spec.max_booting - sum(
            each.status.state is State.POWERING_ON and not is_woken_for_release(each)
            for each in machines
        )
        self._stops = spec.max_stopping - sum(
            each.status.state is State.POWERING_OFF
            or (each.is_leaving and each.status.step is not Step.DRAINING)
            for each in machines
        )

    def try_start(self, machine: ManagedMachine, why: Reason) -> bool:
        if self._starts <= 0:
            return False
        self._starts -= 1
        machine.set_state(State.POWERING_ON, Step.ORDERED)
        _announce(machine, "PoweringOn", "Waking", why)
        return True

    def try_stop(self, machine: ManagedMachine, why: Reason | None) -> bool:
        """Begins a stop. One that follows a drain has been announced already, and has no `why`."""
        if self._stops <= 0:
            return False
        self._stops -= 1
        machine.set_step(Step.TAINTING)
        if why:
            _announce(machine, "Stopping", "Stopping", why)
        return True


def begin_drain(machine: ManagedMachine, why: Reason) -> None:
    machine.set_step(Step.DRAINING)
    _announce(machine, "Draining", "Draining", why)


def _announce(machine: ManagedMachine, reason: str, verb: str, why: Reason) -> None:
    machine.set_cause(why)
    machine.pool_event = machine.record(reason, f"{verb} {machine.name}: {why.message}")


def continue_start(machine: ManagedMachine) -> None:
    """Asks for the command, even if it may have gone out before a restart. Twice does no harm."""
    if machine.status.state is not State.POWERING_ON or machine.status.step is not Step.ORDERED:
        return
    why = _why_abort_start(machine)
    if machine.is_busy:
        machine.abort_reason = why.message if why else None
    elif why:
        _call_off_start(machine, why.message)
    else:
        machine.action = Start(machine.entry)


def _why_abort_start(machine: ManagedMachine) -> Reason | None:
    if machine.orders.power is Power.OFF and not machine.is_releasing:
        return guards.HELD_OFF
    if not machine.orders.enabled and not machine.is_ordered:
        return guards.DISABLED
    return None if machine.is_releasing else guards.why_not_act(machine)


def _call_off_start(machine: ManagedMachine, cause: str) -> None:
    # If a command did go out, the machine is seen to come up from Off as well.
    machine.set_state(State.OFF)
    machine.set_cause(machine.record("StartCalledOff", f"{machine.name} is not woken: {cause}"))


def review_stop(machine: ManagedMachine) -> None:
    """Calls off a stop that a guard now forbids. This runs before the autoscaler."""
    status = machine.status
    may_be_unsent = status.state is State.POWERING_OFF and status.step is Step.ORDERED
    if may_be_unsent and not machine.is_busy and not machine.seen.awaits_first_reading:
        # The operator was stopped at this step, and the BMC does not show that the command left.
        _keep_tainted(machine)
        undo_powering_off(machine)
        machine.set_step(Step.TAINTING)
    if not machine.is_leaving and status.state is not State.POWERING_OFF:
        return
    why = _why_abort_stop(machine)
    if why and machine.is_leaving:
        machine.call_off_stop(why, pause=status.step is Step.DRAINING)
    elif why:
        machine.abort_reason = why.message


def _why_abort_stop(machine: ManagedMachine) -> Reason | None:
    orders, is_draining = machine.orders, machine.status.step is Step.DRAINING
    if is_draining and not machine.pool.drain:
        return Reason("NoDrain", "the pool no longer has spec.drain")
    if not machine.is_ordered:
        unwanted = guards.why_not_autoscale(machine)
    elif orders.power is Power.OFF or (orders.once and orders.once.action is OnceAction.POWER_OFF):
        unwanted = guards.why_held_on(machine)
    else:
        unwanted = WITHDRAWN
    unsafe = guards.why_not_stop(machine, draining=is_draining)
    return guards.why_not_act(machine) or unwanted or unsafe


def continue_stop(machine: ManagedMachine, needed: Reason | None, budget: StartStopBudget) -> None:
    """Takes a stop or a drain one step further, or calls it off if the machine is `needed`."""
    state = machine.status.state
    if needed and machine.is_leaving:
        machine.call_off_stop(needed)
    # A machine that hangs in its shutdown is of use only after its power has been cut.
    elif needed and state is State.POWERING_OFF and machine.seen.is_ready:
        machine.abort_reason = needed.message
    if machine.is_busy and state in UP and not machine.is_leaving:
        machine.abort_reason = "its stop has been called off"
    if machine.is_busy or machine.seen.awaits_first_reading:
        return
    if machine.status.step is Step.DRAINING:
        _continue_draining(machine, budget)
    elif machine.is_leaving:
        _continue_leaving(machine)
    elif state is State.POWERING_OFF and not machine.stale_reason:
        _cut_or_fail_if_late(machine)


def _continue_leaving(machine: ManagedMachine) -> None:
    step, since = machine.status.step, machine.status.step_since
    settle = max(machine.pool.timeouts.settle, _SHORTEST_SETTLE)
    if not machine.seen.taints.power_off:
        if step is not Step.TAINTING:
            machine.set_step(Step.TAINTING)
    elif step is Step.TAINTING:
        machine.set_step(Step.SETTLING)
    elif step is Step.CLEARED and not machine.has_waited(since, _CLEARED_FOR_SECONDS):
        machine.set_state(State.POWERING_OFF, Step.ORDERED)
        machine.action = Stop(machine.entry, identity=machine.seen.reading.identity)
    elif step is not Step.SETTLING or machine.has_waited(since, settle):
        machine.set_step(Step.CHECKING)
        machine.action = Prepare()


def _continue_draining(machine: ManagedMachine, budget: StartStopBudget) -> None:
    assert machine.pool.drain
    limit, cause, work = machine.pool.drain.timeout, machine.cause, machine.seen.work
    if not work:
        budget.try_stop(machine, None)
    elif machine.has_waited(machine.status.step_since, limit):
        obstacle = f": {cause.message}" if cause and cause.reason == _DRAIN_BLOCKED else ""
        late = f"its pods have not left after {format_duration(limit)}{obstacle}"
        machine.call_off_stop(Reason("DrainTimedOut", late), pause=True)
    elif machine.seen.taints.power_off and any(not pod.is_terminating for pod in work):
        machine.action = Evict()


def _cut_or_fail_if_late(machine: ManagedMachine) -> None:
    status, limit = machine.status, machine.pool.timeouts.power_off
    if status.step is not Step.CUT_ORDERED and not machine.has_waited(status.step_since, limit):
        return
    late = f"it is not off {format_duration(limit)} after"
    not_cut = f"{late} a soft stop, and its power is not cut"
    if status.step is Step.CUT_SENT:
        fail_to_stop(machine, f"{late} its power was cut")
    elif not machine.pool.allow_hard_off:
        fail_to_stop(machine, f"{late} a soft stop, and spec.allowHardOff is not set")
    elif machine.has_waited(status.step_since, limit + _CUT_WITHIN_SECONDS):
        fail_to_stop(machine, f"{not_cut}: {machine.abort_reason or 'too much time has passed'}")
    elif machine.abort_reason:
        # A machine that is of no use as it is can wait for the obstacle to pass.
        if machine.seen.is_ready:
            fail_to_stop(machine, f"{not_cut}: {machine.abort_reason}")
    else:
        if status.step is not Step.CUT_ORDERED:
            machine.set_step(Step.CUT_ORDERED)
            message = f"Cutting the power of {machine.name}: {late} a soft stop"
            machine.pool_event = machine.record("Cutting", message)
        machine.action = Stop(machine.entry, is_hard=True, identity=machine.seen.reading.identity)


def apply_outcome(machine: ManagedMachine, outcome: Outcome) -> None:
    """Records how an action ended. One for a step that has since been left changes nothing."""
    status, cause = machine.status, outcome.cause
    match outcome.action, status.state, status.step:
        case SetTaints(), _, _:
            trouble = Reason("TaintFailed", cause) if cause else None
            status.set_trouble("TaintFailed", trouble, "NoFailure", machine.now)
        case Start(), State.POWERING_ON, Step.ORDERED:
            _after_start(machine, outcome)
        case Evict(), _, Step.DRAINING if outcome.status is ActionStatus.CALLED_OFF:
            machine.call_off_stop(Reason("Vetoed", cause), pause=True)
        case Evict(), _, Step.DRAINING if cause:
            machine.set_cause(Reason(_DRAIN_BLOCKED, cause))
        case Prepare(), _, Step.CHECKING if outcome.status is ActionStatus.DONE:
            machine.set_step(Step.CLEARED)
            # An outcome waits in memory for as long as the PowerNode cannot be written.
            if machine.pool.check and outcome.ended_at is not None:
                status.step_since = math.ceil(outcome.ended_at)
        case Prepare(), _, Step.CHECKING:
            machine.call_off_stop(Reason("Vetoed", cause), pause=True)
        case Stop(is_hard=False), State.POWERING_OFF, Step.ORDERED:
            _after_soft_stop(machine, outcome)
        case Stop(is_hard=True), State.POWERING_OFF, Step.CUT_ORDERED:
            _after_cut(machine, outcome)


def _after_start(machine: ManagedMachine, outcome: Outcome) -> None:
    if outcome.status is ActionStatus.CALLED_OFF:
        _call_off_start(machine, outcome.cause)
        return
    machine.call_hook(HookEvent.POST_POWER_ON, ok=int(outcome.status is ActionStatus.DONE))
    if outcome.status is ActionStatus.DONE:
        machine.set_step(Step.SENT)
    else:
        fail_to_start(machine, outcome.cause)


def _after_soft_stop(machine: ManagedMachine, outcome: Outcome) -> None:
    if outcome.status is ActionStatus.CALLED_OFF:
        undo_powering_off(machine)
        machine.call_off_stop(Reason("LastLook", outcome.cause), pause=True)
        return
    machine.call_hook(HookEvent.POST_POWER_OFF, ok=int(outcome.status is ActionStatus.DONE))
    # A command often fails only because the machine has closed the connection to shut down.
    if outcome.status is not ActionStatus.NOT_SENT:
        _keep_tainted(machine)
    if outcome.status is ActionStatus.DONE:
        machine.set_step(Step.SENT)
    else:
        fail_to_stop(machine, outcome.cause, in_command=True)


def _after_cut(machine: ManagedMachine, outcome: Outcome) -> None:
    if outcome.status in (ActionStatus.DONE, ActionStatus.IN_DOUBT):
        _keep_tainted(machine)
    if outcome.status is ActionStatus.DONE:
        machine.set_step(Step.CUT_SENT)
    else:
        fail_to_stop(machine, f"it ignored a soft stop, and its power was not cut: {outcome.cause}")


def _keep_tainted(machine: ManagedMachine) -> None:
    """Keeps pods off the machine for as long as a stop that was sent could take effect."""
    machine.status.fenced_until = math.ceil(machine.now + machine.pool.timeouts.power_off)
