"""MERGED: The steps by which a machine is stopped: taint, wait, ask, read afresh, and only then switch.

The steps by which a machine is switched on.

Enters how an action turned out.

Bounds how many machines start and stop at a time, whatever the cause.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from kubepace.api.powernode import OnceAction, Power, State, Step
from kubepace.api.powerpool import HookEvent, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.actions import (
    ActionStatus,
    Evict,
    Outcome,
    Prepare,
    SetTaints,
    Start,
    Stop,
)
from kubepace.powerpool.policy.guards import (
    against_acting,
    against_automation,
    against_orders_to_stop,
    against_stopping,
)
from kubepace.powerpool.policy.lifecycle import fail_to_start, fail_to_stop, resume
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.release import has_been_woken


def begin_start(track: ManagedMachine, why: Reason) -> None:
    track.enter(State.POWERING_ON, Step.ORDERED)
    track.explain(why)
    track.news = track.record("PoweringOn", f"Waking {track.name}: {why.message}")


def continue_start(track: ManagedMachine) -> None:
    """Also after a restart that left it open whether the command went out: twice does no harm."""
    status = track.status
    if status.state is not State.POWERING_ON or status.step is not Step.ORDERED:
        return
    why = _start_blocker(track)
    if track.is_busy:
        track.abort_reason = why.message if why else None
    elif why:
        call_off_start(track, why.message)
    else:
        track.action = Start(track.machine)


def call_off_start(track: ManagedMachine, cause: str) -> None:
    """If a command did go out, the machine is seen to come up from here too."""
    track.enter(State.OFF)
    track.explain(track.record("StartCalledOff", f"{track.name} is not woken: {cause}"))


def _start_blocker(track: ManagedMachine) -> Reason | None:
    if track.orders.power is Power.OFF and not track.is_releasing:
        return Reason("HeldOff", "it is ordered to stay off")
    if not track.orders.enabled and not track.is_ordered:
        return Reason("Disabled", "it is disabled")
    return None if track.is_releasing else against_acting(track)


DRAIN_BLOCKED = "DrainBlocked"


def apply_outcome(track: ManagedMachine, outcome: Outcome) -> None:
    """An outcome for a step that has since been left changes nothing."""
    status = track.status
    match outcome.action, status.state, status.step:
        case SetTaints(), _, _:
            trouble = Reason("TaintFailed", outcome.cause) if outcome.cause else None
            status.set_trouble("TaintFailed", trouble, "NoFailure", track.now)
        case Start(), State.POWERING_ON, Step.ORDERED:
            _after_start(track, outcome)
        case Evict(), _, Step.DRAINING:
            _after_evictions(track, outcome)
        case Prepare(), _, Step.CHECKING:
            if outcome.result is ActionStatus.DONE:
                track.take(Step.CLEARED)
            else:
                track.call_off(Reason("Vetoed", outcome.cause), pause=True)
        case Stop(is_hard=False), State.POWERING_OFF, Step.ORDERED:
            _after_soft_stop(track, outcome)
        case Stop(is_hard=True), State.POWERING_OFF, Step.CUT_ORDERED:
            _after_cut(track, outcome)


def await_the_stop(track: ManagedMachine) -> None:
    track.status.fenced_until = math.ceil(track.now + track.pool.timeouts.power_off)


def _after_start(track: ManagedMachine, outcome: Outcome) -> None:
    if outcome.result is ActionStatus.CALLED_OFF:
        call_off_start(track, outcome.cause)
        return
    track.announce(HookEvent.POST_POWER_ON, ok=int(outcome.result is ActionStatus.DONE))
    if outcome.result is ActionStatus.DONE:
        track.take(Step.SENT)
    else:
        fail_to_start(track, outcome.cause)


def _after_evictions(track: ManagedMachine, outcome: Outcome) -> None:
    if outcome.result is ActionStatus.CALLED_OFF:
        track.call_off(Reason("Vetoed", outcome.cause), pause=True)
    elif outcome.cause:
        track.explain(Reason(DRAIN_BLOCKED, outcome.cause))


def _after_soft_stop(track: ManagedMachine, outcome: Outcome) -> None:
    if outcome.result is ActionStatus.CALLED_OFF:
        resume(track)
        track.call_off(Reason("LastLook", outcome.cause), pause=True)
        return
    track.announce(HookEvent.POST_POWER_OFF, ok=int(outcome.result is ActionStatus.DONE))
    # A command often fails just because the machine has hung up on it while shutting down.
    if outcome.result is not ActionStatus.NOT_SENT:
        await_the_stop(track)
    if outcome.result is ActionStatus.DONE:
        track.take(Step.SENT)
    else:
        fail_to_stop(track, outcome.cause, in_command=True)


def _after_cut(track: ManagedMachine, outcome: Outcome) -> None:
    if outcome.result in (ActionStatus.DONE, ActionStatus.IN_DOUBT):
        await_the_stop(track)
    if outcome.result is ActionStatus.DONE:
        track.take(Step.CUT_SENT)
    else:
        fail_to_stop(track, f"it ignored a soft stop, and its power was not cut: {outcome.cause}")


# The scheduler may bind a pod for a moment after the taint, having not seen it yet.
SHORTEST_SETTLE = 2.0
# After this long, what the check said is no longer relied on.
CLEARED_FOR_SECONDS = 15.0
CUT_WITHIN_SECONDS = 120.0


def begin_stop(track: ManagedMachine, why: Reason) -> None:
    track.take(Step.TAINTING)
    track.explain(why)
    track.news = track.record("Stopping", f"Stopping {track.name}: {why.message}")


def begin_drain(track: ManagedMachine, why: Reason) -> None:
    track.take(Step.DRAINING)
    track.explain(why)
    track.news = track.record("Draining", f"Draining {track.name}: {why.message}")


def review_stop(track: ManagedMachine) -> None:
    """Calls off a stop that a rule now forbids. It comes before any planning."""
    status = track.status
    is_open = status.state is State.POWERING_OFF and status.step is Step.ORDERED
    if is_open and not track.is_busy and not track.seen.is_unread:
        # The operator was stopped just then, and the BMC does not show that the command went out.
        await_the_stop(track)
        resume(track)
        track.take(Step.TAINTING)
    if not track.is_leaving and status.state is not State.POWERING_OFF:
        return
    why = _stop_blocker(track)
    if why and track.is_leaving:
        track.call_off(why, pause=status.step is Step.DRAINING)
    elif why:
        track.abort_reason = why.message


def continue_stop(
    track: ManagedMachine, needed: Reason | None, take_turn: Callable[[], bool]
) -> None:
    """`take_turn` says whether one more machine may be on its way off."""
    state = track.status.state
    if needed and track.is_leaving:
        track.call_off(needed)
    # One that has hung in its shutdown can be of use only after its power has been cut.
    elif needed and state is State.POWERING_OFF and track.seen.is_ready:
        track.abort_reason = needed.message
    if track.is_busy and state in UP and not track.is_leaving:
        track.abort_reason = "its stop has been called off"
    if track.is_busy or track.seen.is_unread:
        return
    if track.status.step is Step.DRAINING:
        _continue_draining(track, take_turn)
    elif track.is_leaving:
        _continue_leaving(track)
    elif state is State.POWERING_OFF:
        _outwait(track)


def _stop_blocker(track: ManagedMachine) -> Reason | None:
    is_draining = track.status.step is Step.DRAINING
    if is_draining and not track.pool.drain:
        return Reason("NoDrain", "the pool no longer drains")
    unwanted = _against_the_order(track) if track.is_ordered else against_automation(track)
    return against_acting(track) or unwanted or against_stopping(track, draining=is_draining)


def _against_the_order(track: ManagedMachine) -> Reason | None:
    orders = track.orders
    if orders.power is not Power.OFF and not (
        orders.once and orders.once.action is OnceAction.POWER_OFF
    ):
        return Reason("Withdrawn", "the order has been withdrawn")
    return against_orders_to_stop(track)


def _continue_leaving(track: ManagedMachine) -> None:
    status = track.status
    settle = max(track.pool.timeouts.settle, SHORTEST_SETTLE)
    if not track.seen.is_fenced:
        if status.step is not Step.TAINTING:
            track.take(Step.TAINTING)
    elif status.step is Step.TAINTING:
        track.take(Step.SETTLING)
    elif status.step is Step.CLEARED and not track.has_waited(
        status.step_since, CLEARED_FOR_SECONDS
    ):
        track.enter(State.POWERING_OFF, Step.ORDERED)
        track.action = Stop(track.machine, identity=track.seen.reading.identity)
    elif status.step is not Step.SETTLING or track.has_waited(status.step_since, settle):
        track.take(Step.CHECKING)
        track.action = Prepare()


def _continue_draining(track: ManagedMachine, take_turn: Callable[[], bool]) -> None:
    assert track.pool.drain
    limit, cause = track.pool.drain.timeout, track.cause
    if not track.seen.work:
        if take_turn():
            track.take(Step.TAINTING)
    elif track.has_waited(track.status.step_since, limit):
        obstacle = f": {cause.message}" if cause and cause.reason == DRAIN_BLOCKED else ""
        late = f"its pods have not left after {format_duration(limit)}{obstacle}"
        track.call_off(Reason("DrainTimedOut", late), pause=True)
    elif track.seen.is_fenced and any(not pod.is_terminating for pod in track.seen.work):
        track.action = Evict()


def _outwait(track: ManagedMachine) -> None:
    status, limit = track.status, track.pool.timeouts.power_off
    if track.blind_spot:
        return
    if status.step is not Step.CUT_ORDERED and not track.has_waited(status.step_since, limit):
        return
    late = f"it is not off {format_duration(limit)} after"
    if status.step is Step.CUT_SENT:
        fail_to_stop(track, f"{late} its power was cut")
    elif not track.pool.allow_hard_off:
        fail_to_stop(track, f"{late} a soft stop, and the pool allows no hard one")
    elif track.has_waited(status.step_since, limit + CUT_WITHIN_SECONDS):
        # Unwatched for so long, it may have gone off, and been switched on again by somebody.
        cause = track.abort_reason or "too much time has passed"
        fail_to_stop(track, f"{late} a soft stop, and its power is not cut: {cause}")
    elif track.abort_reason:
        # A machine that is of no use as it is can wait for the objection to pass.
        if track.seen.is_ready:
            fail_to_stop(
                track, f"{late} a soft stop, and its power is not cut: {track.abort_reason}"
            )
    else:
        if status.step is not Step.CUT_ORDERED:
            track.take(Step.CUT_ORDERED)
            track.news = track.record("Cutting", f"Cutting {track.name} off: {late} a soft stop")
        track.action = Stop(track.machine, is_hard=True, identity=track.seen.reading.identity)


@dataclass(slots=True)
class StartStopBudget:
    starts: int
    stops: int

    @classmethod
    def left_of(cls, spec: PowerPoolSpec, tracks: Collection[ManagedMachine]) -> "StartStopBudget":
        booting = sum(
            each.status.state is State.POWERING_ON and not has_been_woken(each) for each in tracks
        )
        stopping = sum(
            each.status.state is State.POWERING_OFF
            or (each.is_leaving and each.status.step is not Step.DRAINING)
            for each in tracks
        )
        return cls(spec.max_booting - booting, spec.max_stopping - stopping)

    def start(self, track: ManagedMachine, why: Reason) -> bool:
        if self.starts <= 0:
            return False
        self.starts -= 1
        begin_start(track, why)
        return True

    def stop(self, track: ManagedMachine, why: Reason) -> bool:
        if is_free := self.take_stop():
            begin_stop(track, why)
        return is_free

    def take_stop(self) -> bool:
        self.stops -= 1
        return self.stops >= 0
