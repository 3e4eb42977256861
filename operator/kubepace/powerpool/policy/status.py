"""MERGED: Says in conditions how a pool and its machines stand.

Adds up the time that machines have been off, and the energy that this has saved.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from pydantic.alias_generators import to_snake

from kubepace.api.powernode import Power, PowerNodeStatus, State
from kubepace.api.powerpool import PowerPoolSpec, PowerPoolStatus, StateCounts
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.powerpool.policy.guards import against_automation, against_starting, protection
from kubepace.powerpool.policy.lifecycle import contradicts_its_bmc, is_given_up, rest_after
from kubepace.powerpool.policy.machine import ERRORS, UP, ManagedMachine

NAMED = 5
_MISMATCH = Reason("Mismatch", "its BMC says off while it runs, so that may be another machine's")


def describe_machine(track: ManagedMachine, needed: Reason | None, advice: Reason | None) -> None:
    status, now = track.status, track.now
    why = advice or _standing(track, needed)
    failures = status.stop_failures if status.state is State.ON_ERROR else status.start_failures
    if status.state in ERRORS and failures >= track.pool.attempts:
        outlook = f"{why.message}. After {failures} failures {_outlook(track, failures)}"
        status.set_stalled(Reason(why.reason, outlook), now)
    else:
        status.set_ready(why, now, ready=status.state not in (State.UNKNOWN, *ERRORS))
    contest = Reason("InTwoPools", f"Pool {track.rival} lists it too") if track.rival else None
    status.set_trouble("Contested", contest, "InOnePool", now)
    if not track.seen.is_unread:
        status.set_trouble("DriverFailing", _driver_trouble(track), "Answering", now)
    status.set_trouble("OrderRefused", track.refusal, "NoRefusal", now)


def describe_pool(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    tracks: Collection[ManagedMachine],
    rivals: Mapping[str, str],
    now: float,
) -> None:
    states = Counter(track.status.state for track in tracks)
    status.machines = len(tracks)
    status.states = StateCounts(**{to_snake(state): count for state, count in states.items()})
    summary = ", ".join(
        f"{states[state]} {to_snake(state).replace('_', ' ')}" for state in State if states[state]
    )
    status.shutting_down = sorted(each.name for each in tracks if each.is_shutting_down) or None
    contests = {
        node: Reason("InTwoPools", f"pool {pool} lists it too, so it is not stopped")
        for node, pool in rivals.items()
    }
    status.set_trouble("Contested", sum_up(contests), "NoContest", now)
    drivers = {
        each.name: found for each in tracks if (found := each.status.trouble("DriverFailing"))
    }
    status.set_trouble("DriverFailing", sum_up(drivers), "Answering", now)
    failing = {each.name: found for each in tracks if (found := _failure(each))}
    status.set_trouble("MachinesFailing", sum_up(failing), "NoFailure", now)
    trouble = sum_up(failing) or sum_up(drivers) or sum_up(contests)
    status.problem = trouble.reason if trouble else None
    reason = "Suspended" if spec.suspend else "Managing" if spec.may_act else "Recommending"
    message = f"{summary}. {trouble.message}" if trouble else summary or "It has no machines"
    status.set_ready(Reason(reason, message), now)


def sum_up(findings: Mapping[str, Reason]) -> Reason | None:
    """Names the first few machines, each with its cause."""
    if not findings:
        return None
    names = sorted(findings)
    # The first is given more room, since it may end in a command to copy.
    texts = {
        name: findings[name].message[: 180 if i else 500] for i, name in enumerate(names[:NAMED])
    }
    causes = [text if name in text else f"{name}: {text}" for name, text in texts.items()]
    more = [f"and {len(names) - NAMED} more"] if len(names) > NAMED else []
    return Reason(findings[names[0]].reason, "; ".join(causes + more))


def _outlook(track: ManagedMachine, failures: int) -> str:
    if is_given_up(track):
        return "it is left until it is reset"
    if track.status.state is State.OFF_ERROR and track.status.power is Power.ON:
        return "it is not started again while it has power"
    return f"it rests for {format_duration(rest_after(track, failures))}, and is then tried again"


def _standing(track: ManagedMachine, needed: Reason | None) -> Reason:
    status, cause = track.status, track.cause
    if status.state in ERRORS and cause:
        return cause
    if track.is_leaving and status.step and cause:
        return Reason(status.step, cause.message)
    if status.state in UP and (kept := against_automation(track) or protection(track) or needed):
        return Reason(status.state, f"It stays on: {kept.message}")
    if status.state is State.UNKNOWN and not cause:
        trouble = "Its node is not Ready" if track.seen.node else "It has no Node in the cluster"
        return Reason(status.state, f"{trouble}, and it is not known to be off")
    if status.state is State.OFF and not status.remembered:
        return Reason(status.state, "It has never been seen up, so no pod is known to fit it")
    return Reason(status.state, cause.message if cause else "")


def _driver_trouble(track: ManagedMachine) -> Reason | None:
    doubt = track.mismatch or (_MISMATCH if contradicts_its_bmc(track) else None)
    return against_starting(track) or doubt or track.seen.reading.unmarked


def _failure(track: ManagedMachine) -> Reason | None:
    status = track.status
    if status.state is State.POWERING_ON and status.start_failures:
        return Reason("WouldNotStart", f"{track.name} would not start, and is being tried again")
    return track.cause if status.state in ERRORS else status.trouble("TaintFailed")


# Shorter stretches would be lost in the rounding.
COUNT_EVERY_SECONDS = 60


def count_savings(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    machines: Iterable[PowerNodeStatus],
    now: float,
    *,
    states_change: bool,
) -> None:
    """`machines` are as they were before this look."""
    until = int(now)
    counted = status.counted_until
    if counted is not None and not states_change and 0 <= until - counted < COUNT_EVERY_SECONDS:
        return
    hours = kwh = 0.0
    for machine in machines:
        if machine.state is State.OFF and counted is not None:
            off = max(0.0, until - max(counted, machine.since or until)) / 3600
            hours += off
            watts = (machine.machine and machine.machine.watts) or spec.watts
            if watts and machine.stopped_by_pool:
                kwh += off * max(0, watts.idle - watts.standby) / 1000
    status.hours_off = round(status.hours_off + hours, 6)
    status.kwh_saved = round(status.kwh_saved + kwh, 6)
    status.counted_until = until
