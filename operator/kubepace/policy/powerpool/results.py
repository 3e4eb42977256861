"""Enters how an action turned out."""

import math

from kubepace.api.powernode import State, Step
from kubepace.api.powerpool.hooks import HookEvent
from kubepace.api.resource import Finding
from kubepace.policy.powerpool.actions import Evict, Mark, Outcome, Prepare, Result, Start, Stop
from kubepace.policy.powerpool.lifecycle import fail_to_start, fail_to_stop, resume
from kubepace.policy.powerpool.starting import call_off_start
from kubepace.policy.powerpool.track import Track

DRAIN_BLOCKED = "DrainBlocked"


def enter(track: Track, outcome: Outcome) -> None:
    """An outcome for a step that has since been left changes nothing."""
    status = track.status
    match outcome.action, status.state, status.step:
        case Mark(), _, _:
            trouble = Finding("TaintFailed", outcome.cause) if outcome.cause else None
            status.set_trouble("TaintFailed", trouble, "NoFailure", track.now)
        case Start(), State.POWERING_ON, Step.ORDERED:
            _after_start(track, outcome)
        case Evict(), _, Step.DRAINING:
            _after_evictions(track, outcome)
        case Prepare(), _, Step.CHECKING:
            if outcome.result is Result.DONE:
                track.take(Step.CLEARED)
            else:
                track.call_off(Finding("Vetoed", outcome.cause), pause=True)
        case Stop(is_hard=False), State.POWERING_OFF, Step.ORDERED:
            _after_soft_stop(track, outcome)
        case Stop(is_hard=True), State.POWERING_OFF, Step.CUT_ORDERED:
            _after_cut(track, outcome)


def await_the_stop(track: Track) -> None:
    track.status.fenced_until = math.ceil(track.now + track.pool.timeouts.power_off)


def _after_start(track: Track, outcome: Outcome) -> None:
    if outcome.result is Result.CALLED_OFF:
        call_off_start(track, outcome.cause)
        return
    track.announce(HookEvent.POST_POWER_ON, ok=int(outcome.result is Result.DONE))
    if outcome.result is Result.DONE:
        track.take(Step.SENT)
    else:
        fail_to_start(track, outcome.cause)


def _after_evictions(track: Track, outcome: Outcome) -> None:
    if outcome.result is Result.CALLED_OFF:
        track.call_off(Finding("Vetoed", outcome.cause), pause=True)
    elif outcome.cause:
        track.explain(Finding(DRAIN_BLOCKED, outcome.cause))


def _after_soft_stop(track: Track, outcome: Outcome) -> None:
    if outcome.result is Result.CALLED_OFF:
        resume(track)
        track.call_off(Finding("LastLook", outcome.cause), pause=True)
        return
    track.announce(HookEvent.POST_POWER_OFF, ok=int(outcome.result is Result.DONE))
    # A command often fails just because the machine has hung up on it while shutting down.
    if outcome.result is not Result.NOT_SENT:
        await_the_stop(track)
    if outcome.result is Result.DONE:
        track.take(Step.SENT)
    else:
        fail_to_stop(track, outcome.cause, in_command=True)


def _after_cut(track: Track, outcome: Outcome) -> None:
    if outcome.result in (Result.DONE, Result.IN_DOUBT):
        await_the_stop(track)
    if outcome.result is Result.DONE:
        track.take(Step.CUT_SENT)
    else:
        fail_to_stop(track, f"it ignored a soft stop, and its power was not cut: {outcome.cause}")
