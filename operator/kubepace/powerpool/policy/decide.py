"""MERGED: One look at a PowerPool: the state of each machine, and what is to be done to it.

Brings each machine of a pool up to date, before anything is planned.

Which of our taints each node should have.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.capacityrequest import Phase
from kubepace.api.powernode import PowerNodeSpec, PowerNodeStatus, State
from kubepace.api.powerpool import GIVEN_UP, RELEASED, PowerPool, PowerPoolStatus
from kubepace.api.resource import Reason
from kubepace.powerpool.policy import autoscale, release, start_stop
from kubepace.powerpool.policy import status as conditions
from kubepace.powerpool.policy.actions import Action, HookCall, SetTaints
from kubepace.powerpool.policy.autoscale import Plans, booked_machines, steer, zone_mistake
from kubepace.powerpool.policy.autoscaler.model import Answer, PodRole
from kubepace.powerpool.policy.bmc_identity import mismatch, nodes_by_uuid
from kubepace.powerpool.policy.guards import note_inheritance
from kubepace.powerpool.policy.lifecycle import advance
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.ownership import (
    OwnedMachines,
    owned_machines,
    senders_of,
    twins_among,
)
from kubepace.powerpool.policy.release import request_in
from kubepace.powerpool.policy.snapshot import (
    Heartbeat,
    MachineObservation,
    OwnTaints,
    PowerReading,
    Snapshot,
)
from kubepace.powerpool.policy.start_stop import review_stop
from kubepace.powerpool.policy.status import count_savings


def track_machines(
    pool: PowerPool, held: OwnedMachines, snapshot: Snapshot, now: float, *, releasing: bool
) -> dict[str, ManagedMachine]:
    senders = senders_of(pool.spec.nodes).union(*(claim.senders for claim in snapshot.memberships))
    twins = twins_among(pool.spec.nodes, snapshot.memberships)
    is_asked_anew = releasing and pool.status.release != request_in(pool.metadata)
    booked = booked_machines(snapshot.requests, now)
    tracks: dict[str, ManagedMachine] = {}
    for name, machine in held.machines.items():
        record = snapshot.records.get(name)
        old = record.status if record else PowerNodeStatus()
        generation = record.metadata.generation if record else 1
        is_releasing = releasing or name in held.unlisted
        known = {
            "observed_generation": generation,
            "pool": pool.metadata.name,
            "machine": machine,
            "releasing_since": old.releasing_since if is_releasing else None,
        }
        if is_releasing and (is_asked_anew or old.releasing_since is None):
            # Whoever asks again may have mended what failed before.
            known |= {"releasing_since": math.ceil(now), "start_failures": 0}
        if old.observed_generation != generation:
            known["stop_not_before"] = None
        tracks[name] = ManagedMachine(
            machine=machine,
            pool=pool.spec,
            orders=record.spec if record else PowerNodeSpec(),
            status=old.model_copy(update=known),
            seen=_sighting(name, snapshot),
            now=now,
            is_busy=name in snapshot.busy,
            is_releasing=is_releasing,
            rival=held.rivals.get(name),
            twin=twins.get(name),
            is_sender=name in senders,
            booked_for=booked.get(name),
            blind_spot=snapshot.cluster.blind_spot,
            mistake=snapshot.mistake,
            refusal=old.trouble("OrderRefused") if old.observed_generation == generation else None,
        )
        note_inheritance(tracks[name], old)
    for outcome in snapshot.outcomes:
        if track := tracks.get(outcome.node):
            start_stop.apply_outcome(track, outcome)
    nodes = nodes_by_uuid((name, node.system_uuid) for name, node in snapshot.cluster.nodes.items())
    for name, track in tracks.items():
        advance(track)
        seen, woken = track.seen, track.status.woken_identity
        track.mismatch = mismatch(name, seen.reading.identity, seen.system_uuid, woken, nodes)
        review_stop(track)
    return tracks


def _sighting(name: str, snapshot: Snapshot) -> MachineObservation:
    return MachineObservation(
        node=snapshot.cluster.nodes.get(name),
        work=tuple(pod for pod in snapshot.cluster.pods.get(name, ()) if pod.role is PodRole.WORK),
        reading=snapshot.readings.get(name) or PowerReading(),
        heartbeat=snapshot.heartbeats.get(name) or Heartbeat(),
    )


NONE = OwnTaints()


def marks_for(track: ManagedMachine, *, idle_tainted: bool) -> OwnTaints:
    """They follow from the state alone, so whatever a crash has left is cleared."""
    status = track.status
    is_away = status.stopped_by_pool and status.state not in UP
    is_going = track.is_leaving or track.is_shutting_down
    # Until a new PowerNode has a state, the taint is all that says who stopped the machine.
    is_untold = status.state is State.UNKNOWN and track.seen.is_fenced
    fenced = is_away or is_going or is_untold
    return OwnTaints(fenced, idle_tainted and not fenced and track.pool.may_act)


def orphaned_taints(held: OwnedMachines, snapshot: Snapshot) -> list[str]:
    """Running nodes that carry our taints, and that no pool has."""
    pools = {claim.pool for claim in snapshot.memberships}
    return [
        name
        for name, node in snapshot.cluster.nodes.items()
        if node.marks != NONE
        and node.is_ready
        and name not in held.machines
        and not any(name in claim.nodes for claim in snapshot.memberships)
        and not ((record := snapshot.records.get(name)) and record.status.pool in pools)
    ]


# Pods do not wake a pool, which looks for itself: less often where a look costs more.
TICK_SECONDS, LONG_TICK_SECONDS, MANY_NODES = 2.0, 5.0, 200


@dataclass(frozen=True, slots=True)
class MachineResult:
    """Nothing of it is done unless the status has been stored."""

    status: PowerNodeStatus
    action: Action | None = None
    set_taints: SetTaints | None = None
    """Set if the node's taints are not as they should be."""
    calls: tuple[HookCall, ...] = ()
    abort_reason: str | None = None
    """Against going on with the action that is under way."""
    is_gone: bool = False
    """It has been let go, and its PowerNode is deleted."""


@dataclass(frozen=True, slots=True)
class Result:
    status: PowerPoolStatus
    machines: Mapping[str, MachineResult] = field(default_factory=dict)
    orphaned_nodes: tuple[str, ...] = ()
    answers: Mapping[str, Answer] = field(default_factory=dict)
    calls: tuple[HookCall, ...] = ()
    paced_only: frozenset[str] = frozenset()
    requeue_after: float = TICK_SECONDS


def decide(pool: PowerPool, snapshot: Snapshot, now: float) -> Result:
    status = _draft(pool)
    held = owned_machines(pool, snapshot.records, snapshot.memberships)
    is_deleted = pool.metadata.deletion_timestamp is not None
    releasing = release.is_being_released(pool.metadata, now)
    mistake = None if releasing else snapshot.mistake or zone_mistake(pool.spec)
    snapshot = replace(snapshot, mistake=mistake)
    status.release = release.request_in(pool.metadata) if releasing else None
    tracks = track_machines(pool, held, snapshot, now, releasing=releasing)
    plans = steer(pool.spec, status, tracks, snapshot, now)

    partings = {name: found for name, track in tracks.items() if (found := _parted(track))}
    is_over = is_deleted and len(partings) == len(tracks)
    gone = partings.keys() if is_over else partings.keys() & held.unlisted
    machines = {name: _verdict_on(track, plans, name in gone) for name, track in tracks.items()}
    _report(pool, status, held, tracks, snapshot, now)
    _report_release(status, tracks, partings, now, whole=releasing)
    if mistake:
        status.set_stalled(mistake, now)
    answers = {} if releasing else autoscale.as_far_as_allowed(pool.spec, plans.wakes.answers)
    arrivals = (
        request
        for request in snapshot.requests
        if request.metadata.uid in answers.keys() - snapshot.answered
        and request.status.phase is Phase.PENDING
    )
    return Result(
        status=status,
        machines=machines,
        orphaned_nodes=tuple(orphaned_taints(held, snapshot)) if pool.spec.may_act else (),
        answers=answers,
        calls=tuple(map(autoscale.announcement, arrivals)) if pool.spec.may_act else (),
        paced_only=plans.stops.paced_only if pool.spec.may_act else frozenset(),
        requeue_after=LONG_TICK_SECONDS
        if len(snapshot.cluster.nodes) > MANY_NODES
        else TICK_SECONDS,
    )


def decide_unobserved(pool: PowerPool, why: Reason, now: float, *, stalled: bool) -> Result:
    status = _draft(pool)
    if stalled:
        status.set_stalled(why, now)
    else:
        status.set_ready(why, now, ready=False)
    status.set_trouble("Blind", why, "Current", now)
    status.problem = why.reason
    return Result(status, requeue_after=LONG_TICK_SECONDS)


def _draft(pool: PowerPool) -> PowerPoolStatus:
    return pool.status.model_copy(update={"observed_generation": pool.metadata.generation})


def _parted(track: ManagedMachine) -> release.Parting | None:
    parting, node = release.parting(track), track.seen.node
    if parting and node and node.marks != NONE:
        is_stuck = track.status.holds("TaintFailed") and release.is_overdue(track)
        return release.Parting("our taints cannot be removed") if is_stuck else None
    return parting


def _verdict_on(track: ManagedMachine, plans: Plans, is_gone: bool) -> MachineResult:
    name, node = track.name, track.seen.node
    conditions.describe_machine(track, plans.wakes.needed.get(name), plans.advice.get(name))
    wanted = marks_for(track, idle_tainted=name in plans.stops.idle_tainted)
    if release.parting(track):
        wanted = NONE
    is_quiet = not track.pool.may_act and not track.is_releasing
    return MachineResult(
        status=track.status,
        action=track.action,
        set_taints=SetTaints(wanted.fenced, wanted.idle_tainted)
        if node and node.marks != wanted
        else None,
        calls=() if is_quiet else tuple(track.calls),
        abort_reason=track.abort_reason,
        is_gone=is_gone,
    )


def _report(
    pool: PowerPool,
    status: PowerPoolStatus,
    held: OwnedMachines,
    tracks: Mapping[str, ManagedMachine],
    snapshot: Snapshot,
    now: float,
) -> None:
    before = {name: snapshot.records[name].status for name in tracks if name in snapshot.records}
    someone_wakes = any(
        old.state is State.OFF and tracks[name].status.state is not State.OFF
        for name, old in before.items()
    )
    count_savings(pool.spec, status, before.values(), now, states_change=someone_wakes)
    conditions.describe_pool(pool.spec, status, tracks.values(), held.rivals, now)
    spot = snapshot.cluster.blind_spot
    blind = Reason("Blind", f"No machine is stopped: {spot}") if spot else None
    status.set_trouble("Blind", blind, "Current", now)
    if not status.problem and (other := blind or status.trouble(GIVEN_UP)):
        status.problem = other.reason
    news: dict[str, dict[str, Reason]] = {}
    for name, track in tracks.items():
        if track.news:
            news.setdefault(track.news.reason, {})[name] = track.news
    for summary in filter(None, map(conditions.sum_up, news.values())):
        status.record(summary, now)


def _report_release(
    status: PowerPoolStatus,
    tracks: Mapping[str, ManagedMachine],
    partings: Mapping[str, release.Parting],
    now: float,
    *,
    whole: bool,
) -> None:
    troubles = {
        name: Reason("LeftBehind", each.trouble) for name, each in partings.items() if each.trouble
    }
    left = conditions.sum_up(troubles)
    if left and left not in [Reason(each.reason, each.message) for each in status.decisions]:
        status.record(left, now)
    if not whole:
        status.drop_condition(RELEASED)
        return
    waiting = {
        name: Reason("Releasing", f"it is {track.status.state}")
        for name, track in tracks.items()
        if name not in partings
    }
    why = conditions.sum_up(waiting) or left or Reason(RELEASED, "It has let its machines go")
    status.set_condition(RELEASED, not waiting, why, now)
    status.set_ready(why, now, ready=False)
