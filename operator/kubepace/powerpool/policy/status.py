"""The conditions, counts and savings that a decision reports for a pool and its machines."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from pydantic.alias_generators import to_snake

from kubepace.api.powernode import Power, State
from kubepace.api.powerpool import GIVEN_UP, RELEASED, PowerPoolSpec, PowerPoolStatus, StateCounts
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.powerpool.policy import guards
from kubepace.powerpool.policy.lifecycle import contradicts_its_bmc, needs_reset, retry_delay
from kubepace.powerpool.policy.machine import ERRORS, UP, ManagedMachine
from kubepace.powerpool.policy.release import Released
from kubepace.powerpool.policy.snapshot import Snapshot

_MAX_NAMED = 5
# Shorter stretches would be lost in the rounding.
_COUNT_SAVINGS_EVERY = 60
_MISMATCH = Reason("Mismatch", "its BMC says off while it runs, so it may be another machine's BMC")


def report_machine(machine: ManagedMachine, needed: Reason | None, advice: Reason | None) -> None:
    status, now, other = machine.status, machine.now, machine.other_pool
    why = advice or _explain_state(machine, needed)
    failures = status.stop_failures if status.state is State.ON_ERROR else status.start_failures
    if status.state in ERRORS and failures >= machine.pool.attempts:
        after = f"After {plural(failures, 'failure')} {_next_try(machine, failures)}"
        status.set_stalled(Reason(why.reason, f"{why.message}. {after}"), now)
    else:
        status.set_ready(why, now, ready=status.state not in (State.UNKNOWN, *ERRORS))
    contest = Reason("InTwoPools", f"Pool {other} lists it too") if other else None
    status.set_trouble("Contested", contest, "InOnePool", now)
    if not machine.seen.awaits_first_reading:
        status.set_trouble("DriverFailing", _driver_trouble(machine), "Answering", now)
    status.set_trouble("OrderRefused", machine.refusal, "NoRefusal", now)


def report_pool(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    machines: Collection[ManagedMachine],
    other_pools: Mapping[str, str],
    stale_reason: str | None,
    now: float,
) -> None:
    states = Counter(each.status.state for each in machines)
    status.machines = len(machines)
    status.states = StateCounts(**{to_snake(state): count for state, count in states.items()})
    status.shutting_down = sorted(each.name for each in machines if each.is_shutting_down) or None
    contests = {
        node: Reason("InTwoPools", f"pool {pool} lists it too, so it is not stopped")
        for node, pool in other_pools.items()
    }
    contest = summarize(contests)
    troubles = {m.name: why for m in machines if (why := m.status.trouble("DriverFailing"))}
    drivers = summarize(troubles)
    failing = summarize({m.name: why for m in machines if (why := _failure(m))})
    status.set_trouble("Contested", contest, "NoContest", now)
    status.set_trouble("DriverFailing", drivers, "Answering", now)
    status.set_trouble("MachinesFailing", failing, "NoFailure", now)
    trouble = failing or drivers or contest
    counts = ", ".join(f"{states[s]} {to_snake(s).replace('_', ' ')}" for s in State if states[s])
    reason = "Suspended" if spec.suspend else "Managing" if spec.may_act else "Recommending"
    message = f"{counts}. {trouble.message}" if trouble else counts or "It has no machines"
    status.set_ready(Reason(reason, message), now)
    stale = Reason("Blind", f"No machine is stopped: {stale_reason}") if stale_reason else None
    status.set_trouble("Blind", stale, "Current", now)
    problem = trouble or stale or status.trouble(GIVEN_UP)
    status.problem = problem.reason if problem else None
    events: defaultdict[str, dict[str, Reason]] = defaultdict(dict)
    for each in machines:
        if each.pool_event:
            events[each.pool_event.reason][each.name] = each.pool_event
    for summary in filter(None, map(summarize, events.values())):
        status.record(summary, now)


def report_release(
    status: PowerPoolStatus,
    machines: Collection[ManagedMachine],
    released: Mapping[str, Released],
    now: float,
    *,
    whole_pool: bool,
) -> None:
    left = summarize({n: Reason("LeftBehind", r.trouble) for n, r in released.items() if r.trouble})
    if left and left not in [Reason(each.reason, each.message) for each in status.decisions]:
        status.record(left, now)
    if not whole_pool:
        status.drop_condition(RELEASED)
        return
    waiting = {
        each.name: Reason("Releasing", f"it is {each.status.state}")
        for each in machines
        if each.name not in released
    }
    why = summarize(waiting) or left or Reason(RELEASED, "It has released its machines")
    status.set_condition(RELEASED, not waiting, why, now)
    status.set_ready(why, now, ready=False)


def count_savings(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    machines: Collection[ManagedMachine],
    snapshot: Snapshot,
    now: float,
) -> None:
    """Adds the time that machines were Off, and the energy of those that the pool stopped."""
    pairs = ((snapshot.power_nodes.get(each.name), each) for each in machines)
    off = [(old.status, new) for old, new in pairs if old and old.status.state is State.OFF]
    until, counted = int(now), status.counted_until
    some_wake = any(new.status.state is not State.OFF for _, new in off)
    if counted is not None and not some_wake and 0 <= until - counted < _COUNT_SAVINGS_EVERY:
        return
    hours = kwh = 0.0
    for old, _ in off:
        if counted is not None:
            hours_off = max(0.0, until - max(counted, old.since or until)) / 3600
            hours += hours_off
            watts = (old.machine and old.machine.watts) or spec.watts
            if watts and old.stopped_by_pool:
                kwh += hours_off * max(0, watts.idle - watts.standby) / 1000
    status.hours_off = round(status.hours_off + hours, 6)
    status.kwh_saved = round(status.kwh_saved + kwh, 6)
    status.counted_until = until


def summarize(reasons: Mapping[str, Reason]) -> Reason | None:
    """Joins the reasons of the first few machines into one."""
    if not reasons:
        return None
    names = sorted(reasons)
    # The first is given more room, since it may end in a command to copy.
    texts = {n: reasons[n].message[: 180 if i else 500] for i, n in enumerate(names[:_MAX_NAMED])}
    causes = [text if name in text else f"{name}: {text}" for name, text in texts.items()]
    more = [f"and {len(names) - _MAX_NAMED} more"] if len(names) > _MAX_NAMED else []
    return Reason(reasons[names[0]].reason, "; ".join(causes + more))


def _next_try(machine: ManagedMachine, failures: int) -> str:
    if needs_reset(machine):
        return "it is left alone until its PowerNode gets spec.once.action: Reset"
    if machine.status.state is State.OFF_ERROR and machine.status.power is Power.ON:
        return "it is not started again while it has power"
    return f"it waits for {format_duration(retry_delay(machine, failures))}, and is tried again"


def _explain_state(machine: ManagedMachine, needed: Reason | None) -> Reason:
    status, cause = machine.status, machine.cause
    if status.state in ERRORS and cause:
        return cause
    if machine.is_leaving and status.step and cause:
        return Reason(status.step, cause.message)
    if status.state in UP and (
        kept := guards.why_not_autoscale(machine) or guards.why_protected(machine) or needed
    ):
        return Reason(status.state, f"It stays on: {kept.message}")
    if status.state is State.UNKNOWN and not cause:
        trouble = (
            "Its node is not Ready" if machine.seen.node else "It is not a node of the cluster"
        )
        return Reason(status.state, f"{trouble}, and it is not known to be off")
    if status.state is State.OFF and not status.remembered:
        return Reason(status.state, "It has never been seen up, so no pod is known to fit it")
    return Reason(status.state, cause.message if cause else "")


def _driver_trouble(machine: ManagedMachine) -> Reason | None:
    mismatch = machine.mismatch or (_MISMATCH if contradicts_its_bmc(machine) else None)
    return guards.why_not_start(machine) or mismatch or machine.seen.reading.unmarked_secret


def _failure(machine: ManagedMachine) -> Reason | None:
    status = machine.status
    if status.state is State.POWERING_ON and status.start_failures:
        return Reason("WouldNotStart", f"{machine.name} would not start, and is being tried again")
    return machine.cause if status.state in ERRORS else status.trouble("TaintFailed")
