"""The steps by which a machine is stopped: taint, wait, ask, read afresh, and only then switch."""

from collections.abc import Callable

from kubepace.api.powernode import Errand, Power, State, Step
from kubepace.api.resource import Finding
from kubepace.api.units import format_duration
from kubepace.policy.powerpool.actions import Evict, Prepare, Stop
from kubepace.policy.powerpool.guards import (
    against_acting,
    against_automation,
    against_orders_to_stop,
    against_stopping,
)
from kubepace.policy.powerpool.lifecycle import fail_to_stop, resume
from kubepace.policy.powerpool.results import DRAIN_BLOCKED, await_the_stop
from kubepace.policy.powerpool.track import UP, Track

# The scheduler may bind a pod for a moment after the taint, having not seen it yet.
SHORTEST_SETTLE = 2.0
# After this long, what the check said is no longer relied on.
CLEARED_FOR_SECONDS = 15.0
CUT_WITHIN_SECONDS = 120.0


def begin_stop(track: Track, why: Finding) -> None:
    track.take(Step.TAINTING)
    track.explain(why)
    track.news = track.record("Stopping", f"Stopping {track.name}: {why.message}")


def begin_drain(track: Track, why: Finding) -> None:
    track.take(Step.DRAINING)
    track.explain(why)
    track.news = track.record("Draining", f"Draining {track.name}: {why.message}")


def review_stop(track: Track) -> None:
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
    why = _objection(track)
    if why and track.is_leaving:
        track.call_off(why, pause=status.step is Step.DRAINING)
    elif why:
        track.objection = why.message


def continue_stop(track: Track, needed: Finding | None, take_turn: Callable[[], bool]) -> None:
    """`take_turn` says whether one more machine may be on its way off."""
    state = track.status.state
    if needed and track.is_leaving:
        track.call_off(needed)
    # One that has hung in its shutdown can be of use only after its power has been cut.
    elif needed and state is State.POWERING_OFF and track.seen.is_ready:
        track.objection = needed.message
    if track.is_busy and state in UP and not track.is_leaving:
        track.objection = "its stop has been called off"
    if track.is_busy or track.seen.is_unread:
        return
    if track.status.step is Step.DRAINING:
        _continue_draining(track, take_turn)
    elif track.is_leaving:
        _continue_leaving(track)
    elif state is State.POWERING_OFF:
        _outwait(track)


def _objection(track: Track) -> Finding | None:
    is_draining = track.status.step is Step.DRAINING
    if is_draining and not track.pool.drain:
        return Finding("NoDrain", "the pool no longer drains")
    unwanted = _against_the_order(track) if track.is_ordered else against_automation(track)
    return against_acting(track) or unwanted or against_stopping(track, draining=is_draining)


def _against_the_order(track: Track) -> Finding | None:
    orders = track.orders
    if orders.power is not Power.OFF and not (
        orders.once and orders.once.action is Errand.POWER_OFF
    ):
        return Finding("Withdrawn", "the order has been withdrawn")
    return against_orders_to_stop(track)


def _continue_leaving(track: Track) -> None:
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


def _continue_draining(track: Track, take_turn: Callable[[], bool]) -> None:
    assert track.pool.drain
    limit, cause = track.pool.drain.timeout, track.cause
    if not track.seen.work:
        if take_turn():
            track.take(Step.TAINTING)
    elif track.has_waited(track.status.step_since, limit):
        obstacle = f": {cause.message}" if cause and cause.reason == DRAIN_BLOCKED else ""
        late = f"its pods have not left after {format_duration(limit)}{obstacle}"
        track.call_off(Finding("DrainTimedOut", late), pause=True)
    elif track.seen.is_fenced and any(not pod.is_terminating for pod in track.seen.work):
        track.action = Evict()


def _outwait(track: Track) -> None:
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
        cause = track.objection or "too much time has passed"
        fail_to_stop(track, f"{late} a soft stop, and its power is not cut: {cause}")
    elif track.objection:
        # A machine that is of no use as it is can wait for the objection to pass.
        if track.seen.is_ready:
            fail_to_stop(track, f"{late} a soft stop, and its power is not cut: {track.objection}")
    else:
        if status.step is not Step.CUT_ORDERED:
            track.take(Step.CUT_ORDERED)
            track.news = track.record("Cutting", f"Cutting {track.name} off: {late} a soft stop")
        track.action = Stop(track.machine, is_hard=True, identity=track.seen.reading.identity)
