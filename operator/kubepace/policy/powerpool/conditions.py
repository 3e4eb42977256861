"""Says in conditions how a pool and its machines stand."""

from collections import Counter
from collections.abc import Collection, Mapping

from pydantic.alias_generators import to_snake

from kubepace.api.powernode import Power, State
from kubepace.api.powerpool.spec import PowerPoolSpec
from kubepace.api.powerpool.status import PowerPoolStatus, StateCounts
from kubepace.api.resource import Finding
from kubepace.api.units import format_duration
from kubepace.policy.powerpool.guards import against_automation, against_starting, protection
from kubepace.policy.powerpool.lifecycle import contradicts_its_bmc, is_given_up, rest_after
from kubepace.policy.powerpool.track import ERRORS, UP, Track

NAMED = 5
_MISMATCH = Finding("Mismatch", "its BMC says off while it runs, so that may be another machine's")


def describe_machine(track: Track, needed: Finding | None, advice: Finding | None) -> None:
    status, now = track.status, track.now
    why = advice or _standing(track, needed)
    failures = status.stop_failures if status.state is State.ON_ERROR else status.start_failures
    if status.state in ERRORS and failures >= track.pool.attempts:
        outlook = f"{why.message}. After {failures} failures {_outlook(track, failures)}"
        status.set_stalled(Finding(why.reason, outlook), now)
    else:
        status.set_ready(why, now, ready=status.state not in (State.UNKNOWN, *ERRORS))
    contest = Finding("InTwoPools", f"Pool {track.rival} lists it too") if track.rival else None
    status.set_trouble("Contested", contest, "InOnePool", now)
    if not track.seen.is_unread:
        status.set_trouble("DriverFailing", _driver_trouble(track), "Answering", now)
    status.set_trouble("OrderRefused", track.refusal, "NoRefusal", now)


def describe_pool(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    tracks: Collection[Track],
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
        node: Finding("InTwoPools", f"pool {pool} lists it too, so it is not stopped")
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
    status.set_ready(Finding(reason, message), now)


def sum_up(findings: Mapping[str, Finding]) -> Finding | None:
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
    return Finding(findings[names[0]].reason, "; ".join(causes + more))


def _outlook(track: Track, failures: int) -> str:
    if is_given_up(track):
        return "it is left until it is reset"
    if track.status.state is State.OFF_ERROR and track.status.power is Power.ON:
        return "it is not started again while it has power"
    return f"it rests for {format_duration(rest_after(track, failures))}, and is then tried again"


def _standing(track: Track, needed: Finding | None) -> Finding:
    status, cause = track.status, track.cause
    if status.state in ERRORS and cause:
        return cause
    if track.is_leaving and status.step and cause:
        return Finding(status.step, cause.message)
    if status.state in UP and (kept := against_automation(track) or protection(track) or needed):
        return Finding(status.state, f"It stays on: {kept.message}")
    if status.state is State.UNKNOWN and not cause:
        trouble = "Its node is not Ready" if track.seen.node else "It has no Node in the cluster"
        return Finding(status.state, f"{trouble}, and it is not known to be off")
    if status.state is State.OFF and not status.remembered:
        return Finding(status.state, "It has never been seen up, so no pod is known to fit it")
    return Finding(status.state, cause.message if cause else "")


def _driver_trouble(track: Track) -> Finding | None:
    doubt = track.mismatch or (_MISMATCH if contradicts_its_bmc(track) else None)
    return against_starting(track) or doubt or track.seen.reading.unmarked


def _failure(track: Track) -> Finding | None:
    status = track.status
    if status.state is State.POWERING_ON and status.start_failures:
        return Finding("WouldNotStart", f"{track.name} would not start, and is being tried again")
    return track.cause if status.state in ERRORS else status.trouble("TaintFailed")
