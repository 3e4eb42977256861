"""One look at a PowerPool: the state of each machine, and what is to be done to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.capacityrequest import Phase
from kubepace.api.powernode import PowerNodeStatus, State
from kubepace.api.powerpool import PowerPool
from kubepace.api.powerpool.status import GIVEN_UP, RELEASED, PowerPoolStatus
from kubepace.api.resource import Finding
from kubepace.policy.power.plans import Answer
from kubepace.policy.powerpool import bookings, conditions, marks, release
from kubepace.policy.powerpool.actions import Action, Mark
from kubepace.policy.powerpool.calls import HookCall
from kubepace.policy.powerpool.ownership import Holdings, holdings_of
from kubepace.policy.powerpool.savings import count_savings
from kubepace.policy.powerpool.snapshot import Snapshot
from kubepace.policy.powerpool.steering import Plans, steer, zone_mistake
from kubepace.policy.powerpool.track import Track
from kubepace.policy.powerpool.tracking import track_machines

# Pods do not wake a pool, which looks for itself: less often where a look costs more.
TICK_SECONDS, LONG_TICK_SECONDS, MANY_NODES = 2.0, 5.0, 200


@dataclass(frozen=True, slots=True)
class MachineVerdict:
    """Nothing of it is done unless the status has been stored."""

    status: PowerNodeStatus
    action: Action | None = None
    mark: Mark | None = None
    """Set if the node's taints are not as they should be."""
    calls: tuple[HookCall, ...] = ()
    objection: str | None = None
    """Against going on with the action that is under way."""
    is_gone: bool = False
    """It has been let go, and its PowerNode is deleted."""


@dataclass(frozen=True, slots=True)
class Verdict:
    status: PowerPoolStatus
    machines: Mapping[str, MachineVerdict] = field(default_factory=dict)
    strays: tuple[str, ...] = ()
    answers: Mapping[str, Answer] = field(default_factory=dict)
    calls: tuple[HookCall, ...] = ()
    hurried: frozenset[str] = frozenset()
    wake_in: float = TICK_SECONDS


def decide(pool: PowerPool, snapshot: Snapshot, now: float) -> Verdict:
    status = _draft(pool)
    held = holdings_of(pool, snapshot.records, snapshot.claims)
    is_deleted = pool.metadata.deletion_timestamp is not None
    releasing = release.is_letting_go(pool.metadata, now)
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
    answers = {} if releasing else bookings.as_far_as_allowed(pool.spec, plans.wakes.answers)
    arrivals = (
        request
        for request in snapshot.requests
        if request.metadata.uid in answers.keys() - snapshot.answered
        and request.status.phase is Phase.PENDING
    )
    return Verdict(
        status=status,
        machines=machines,
        strays=tuple(marks.strays(held, snapshot)) if pool.spec.may_act else (),
        answers=answers,
        calls=tuple(map(bookings.announcement, arrivals)) if pool.spec.may_act else (),
        hurried=plans.stops.hurried if pool.spec.may_act else frozenset(),
        wake_in=LONG_TICK_SECONDS if len(snapshot.cluster.nodes) > MANY_NODES else TICK_SECONDS,
    )


def decide_unobserved(pool: PowerPool, why: Finding, now: float, *, stalled: bool) -> Verdict:
    status = _draft(pool)
    if stalled:
        status.set_stalled(why, now)
    else:
        status.set_ready(why, now, ready=False)
    status.set_trouble("Blind", why, "Current", now)
    status.problem = why.reason
    return Verdict(status, wake_in=LONG_TICK_SECONDS)


def _draft(pool: PowerPool) -> PowerPoolStatus:
    return pool.status.model_copy(update={"observed_generation": pool.metadata.generation})


def _parted(track: Track) -> release.Parting | None:
    parting, node = release.parting(track), track.seen.node
    if parting and node and node.marks != marks.NONE:
        is_stuck = track.status.holds("TaintFailed") and release.is_overdue(track)
        return release.Parting("our taints cannot be removed") if is_stuck else None
    return parting


def _verdict_on(track: Track, plans: Plans, is_gone: bool) -> MachineVerdict:
    name, node = track.name, track.seen.node
    conditions.describe_machine(track, plans.wakes.needed.get(name), plans.advice.get(name))
    wanted = marks.marks_for(track, shunned=name in plans.stops.shunned)
    if release.parting(track):
        wanted = marks.NONE
    is_quiet = not track.pool.may_act and not track.is_releasing
    return MachineVerdict(
        status=track.status,
        action=track.action,
        mark=Mark(wanted.fenced, wanted.shunned) if node and node.marks != wanted else None,
        calls=() if is_quiet else tuple(track.calls),
        objection=track.objection,
        is_gone=is_gone,
    )


def _report(
    pool: PowerPool,
    status: PowerPoolStatus,
    held: Holdings,
    tracks: Mapping[str, Track],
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
    blind = Finding("Blind", f"No machine is stopped: {spot}") if spot else None
    status.set_trouble("Blind", blind, "Current", now)
    if not status.problem and (other := blind or status.trouble(GIVEN_UP)):
        status.problem = other.reason
    news: dict[str, dict[str, Finding]] = {}
    for name, track in tracks.items():
        if track.news:
            news.setdefault(track.news.reason, {})[name] = track.news
    for summary in filter(None, map(conditions.sum_up, news.values())):
        status.record(summary, now)


def _report_release(
    status: PowerPoolStatus,
    tracks: Mapping[str, Track],
    partings: Mapping[str, release.Parting],
    now: float,
    *,
    whole: bool,
) -> None:
    troubles = {
        name: Finding("LeftBehind", each.trouble) for name, each in partings.items() if each.trouble
    }
    left = conditions.sum_up(troubles)
    if left and left not in [Finding(each.reason, each.message) for each in status.decisions]:
        status.record(left, now)
    if not whole:
        status.drop_condition(RELEASED)
        return
    waiting = {
        name: Finding("Releasing", f"it is {track.status.state}")
        for name, track in tracks.items()
        if name not in partings
    }
    why = conditions.sum_up(waiting) or left or Finding(RELEASED, "It has let its machines go")
    status.set_condition(RELEASED, not waiting, why, now)
    status.set_ready(why, now, ready=False)
