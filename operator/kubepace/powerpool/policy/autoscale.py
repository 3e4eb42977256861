"""MERGED: Decides which machines begin to start or stop, and takes each a step further.

Describes the machines to the planning.

Remembers what a node offers, for the time when it cannot say so itself.

What a pool makes of its CapacityRequests, beyond the planning.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kubepace.api.capacityrequest import CapacityRequest, Phase
from kubepace.api.deadline import UnknownTimeZoneError, zone_named
from kubepace.api.names import CLUES_EXPRESSION_ANNOTATION, CLUES_ID_LABEL
from kubepace.api.pod_resources import CPU, MEMORY, NodeTaint, parse_resources
from kubepace.api.powernode import Power, RememberedNode, State, Step
from kubepace.api.powerpool import GIVEN_UP, HookEvent, PowerPoolSpec, PowerPoolStatus
from kubepace.api.resource import Reason
from kubepace.common.state_codec import StateCodec
from kubepace.powerpool.policy import release
from kubepace.powerpool.policy.actions import HookCall
from kubepace.powerpool.policy.autoscaler.model import (
    Answer,
    AutoscalerInput,
    Machine,
    NodeCapacity,
    Stage,
    StopPlan,
    Taint,
    WakePlan,
)
from kubepace.powerpool.policy.autoscaler.pending_pods import DemandState
from kubepace.powerpool.policy.autoscaler.stop import IdleState, plan_stops
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.powerpool.policy.guards import (
    against_automation,
    against_starting,
    against_stopping,
    protection,
)
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.orders import obey
from kubepace.powerpool.policy.snapshot import NodeView, Snapshot
from kubepace.powerpool.policy.start_stop import (
    StartStopBudget,
    begin_drain,
    continue_start,
    continue_stop,
)
from kubepace.powerpool.policy.status import sum_up

# After a boot, device plug-ins take a while to offer their GPUs again, and network plug-ins to
# remove their taints. Another machine must not be woken for that.
WARM_UP_SECONDS = 600.0


def shape_of(track: ManagedMachine) -> NodeCapacity | None:
    node, known = track.seen.node, track.status.remembered
    if node is None or not node.shape.allocatable:
        if known is None:
            return None
        taints = tuple(Taint(each.key, each.value, each.effect) for each in known.taints)
        return NodeCapacity(known.allocatable, known.labels, taints)
    live = node.shape
    if track.status.state in UP and track.has_waited(track.status.powered_on_at, WARM_UP_SECONDS):
        return live
    offered = {name: amount for name, amount in live.allocatable.items() if amount}
    return NodeCapacity(
        (known.allocatable if known else {}) | offered,
        live.labels,
        tuple(taint for taint in live.taints if not taint.key.endswith("not-ready")),
    )


def is_warming_up(track: ManagedMachine, shape: NodeCapacity | None) -> bool:
    """It is up, and does not offer yet all that its shape promises."""
    node = track.seen.node
    if track.status.state not in UP or not node or not shape:
        return False
    lacks = any(n and not node.shape.allocatable.get(name) for name, n in shape.allocatable.items())
    return lacks or shape.taints != node.shape.taints


def remember(track: ManagedMachine, shape: NodeCapacity | None) -> None:
    status = track.status
    if shape:
        taints = [
            NodeTaint.model_validate({"key": each.key, "value": each.value, "effect": each.effect})
            for each in shape.taints
        ]
        known = status.remembered
        facts = shape.allocatable, shape.labels, taints
        if not known or (known.allocatable, known.labels, known.taints) != facts:
            status.remembered = RememberedNode(
                allocatable=dict(shape.allocatable), labels=dict(shape.labels), taints=taints
            )
    requested: Counter[str] = Counter()
    for pod in track.seen.work:
        for name, amount in pod.needs.requests:
            requested[name] += amount
    status.requested = dict(requested)


def site_of(
    tracks: Mapping[str, ManagedMachine],
    shapes: Mapping[str, NodeCapacity | None],
    snapshot: Snapshot,
) -> AutoscalerInput:
    cluster = snapshot.cluster
    ours = {name: track for name, track in tracks.items() if not track.is_releasing}
    return AutoscalerInput(
        machines=tuple(_ours(track, shapes[name], snapshot) for name, track in ours.items()),
        others=tuple(
            _other(name, node, snapshot) for name, node in cluster.nodes.items() if name not in ours
        ),
        pending=cluster.pending,
        daemons=cluster.daemons,
        requests=snapshot.requests,
        budgets=cluster.budgets,
        paced=snapshot.paced,
    )


def may_be_woken(track: ManagedMachine) -> bool:
    is_held = not track.orders.enabled or track.orders.power is Power.OFF
    return not (is_held or track.seen.is_unread or against_starting(track))


def _ours(track: ManagedMachine, shape: NodeCapacity | None, snapshot: Snapshot) -> Machine:
    status = track.status
    is_warming = is_warming_up(track, shape)
    is_free = status.state in UP and not status.stop_not_before and track.orders.power is Power.AUTO
    return Machine(
        name=track.name,
        stage=_stage(track),
        shape=shape,
        since=(status.powered_off_at if status.state is State.OFF else status.since) or track.now,
        pods=snapshot.cluster.pods.get(track.name, ()),
        may_stop=is_free and not against_automation(track) and not protection(track),
        is_draining=status.step is Step.DRAINING,
        light_since=status.light_since,
        up_since=track.now if is_warming else status.powered_on_at,
        is_warming_up=is_warming,
        start_failures=status.start_failures,
        rollouts=snapshot.cluster.rollouts.get(track.name, ()),
        has_idle_taint=bool(track.seen.node and track.seen.node.marks.idle_tainted),
    )


def _stage(track: ManagedMachine) -> Stage:
    state, node = track.status.state, track.seen.node
    if node and node.is_cordoned:
        return Stage.UNAVAILABLE
    if state is State.POWERING_ON:
        return Stage.BOOTING
    if state in (State.OFF, State.POWERING_OFF):
        asleep = Stage.ASLEEP if state is State.OFF else Stage.STOPPING
        # An order to stop stands until the machine is off.
        is_ordered = state is State.POWERING_OFF and track.is_ordered
        return asleep if may_be_woken(track) and not is_ordered else Stage.UNAVAILABLE
    if state not in (*UP, State.ON_ERROR) or not track.seen.is_ready or track.may_still_go_off:
        return Stage.UNAVAILABLE
    if track.is_leaving:
        return Stage.UNAVAILABLE if track.is_ordered else Stage.LEAVING
    return Stage.AWAKE


def _other(name: str, node: NodeView, snapshot: Snapshot) -> Machine:
    status = record.status if (record := snapshot.records.get(name)) else None
    stage = Stage.AWAKE if node.is_ready and not node.marks.fenced else Stage.UNAVAILABLE
    if status and status.state is State.POWERING_ON:
        stage = Stage.BOOTING
    return Machine(
        name=name,
        stage=Stage.UNAVAILABLE if node.is_cordoned else stage,
        shape=node.shape,
        since=(status and status.since) or 0.0,
        pods=snapshot.cluster.pods.get(name, ()),
        up_since=status.powered_on_at if status else None,
    )


DEMAND_STATE, IDLE_STATE = StateCodec(DemandState), StateCodec(IdleState)


@dataclass(frozen=True, slots=True)
class Plans:
    wakes: WakePlan = WakePlan()
    stops: StopPlan = StopPlan()
    advice: Mapping[str, Reason] = field(default_factory=dict)
    """What would be done, where the pool does not act."""


def steer(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    tracks: Mapping[str, ManagedMachine],
    snapshot: Snapshot,
    now: float,
) -> Plans:
    caps = StartStopBudget.left_of(spec, tracks.values())
    shapes = {name: shape_of(track) for name, track in tracks.items()}
    for name, track in tracks.items():
        remember(track, shapes[name])
        obey(track, caps)
        _wake_if_owed(track, caps)
    demand = status.demand_memory
    plans = _plan(_usable(spec), status, site_of(tracks, shapes, snapshot), now)
    # A wake that was only recommended has not been tried, and a pod that is not seen has not gone.
    if not spec.may_act or snapshot.cluster.blind_spot:
        status.demand_memory = demand
    if spec.may_act:
        status.would_wake = status.would_stop = None
        _carry_out(plans.wakes, plans.stops, tracks, caps)
    else:
        plans = Plans(plans.wakes, plans.stops, _advise(status, plans, now))
    for name, track in tracks.items():
        is_light = name in plans.stops.light
        track.status.light_since = (
            (track.status.light_since or math.ceil(now)) if is_light else None
        )
        continue_stop(track, plans.wakes.needed.get(name), caps.take_stop)
        continue_start(track)
    return plans


def zone_mistake(spec: PowerPoolSpec) -> Reason | None:
    try:
        zone_named(spec.time_zone)
    except UnknownTimeZoneError as error:
        return Reason("UnknownTimeZone", str(error))
    return None


def _usable(spec: PowerPoolSpec) -> PowerPoolSpec:
    return spec.model_copy(update={"time_zone": None}) if zone_mistake(spec) else spec


def _wake_if_owed(track: ManagedMachine, caps: StartStopBudget) -> None:
    status, work = track.status, track.seen.work
    if status.state is not State.OFF:
        return
    if track.is_releasing:
        can_start = not track.seen.is_unread and not against_starting(track)
        if can_start and release.is_to_be_woken(track):
            caps.start(track, release.WHY)
    elif work and status.stopped_by_pool and track.pool.may_act and may_be_woken(track):
        caps.start(track, Reason("PodBound", f"pod {work[0].name} has been bound to it"))


def _plan(spec: PowerPoolSpec, status: PowerPoolStatus, site: AutoscalerInput, now: float) -> Plans:
    wakes, demand = plan_wakes(spec, site, DEMAND_STATE.load(status.demand_memory), now)
    stops, idleness = plan_stops(spec, site, wakes, IDLE_STATE.load(status.idle_memory), now)
    status.demand_memory, status.idle_memory = DEMAND_STATE.dump(demand), IDLE_STATE.dump(idleness)
    status.set_trouble(GIVEN_UP, wakes.given_up, "NoneGivenUp", now)
    status.min_on, status.waiting_pods = wakes.min_on, wakes.waiting_pods
    return Plans(wakes, stops)


def _carry_out(
    wakes: WakePlan, stops: StopPlan, tracks: Mapping[str, ManagedMachine], caps: StartStopBudget
) -> None:
    for name, why in wakes.wake.items():
        caps.start(tracks[name], why)
    for name, why in stops.stop.items():
        if not tracks[name].seen.is_unread and not against_stopping(tracks[name]):
            caps.stop(tracks[name], why)
    for name, why in stops.drain.items():
        if not tracks[name].seen.is_unread and not against_stopping(tracks[name], draining=True):
            begin_drain(tracks[name], why)


def _advise(status: PowerPoolStatus, plans: Plans, now: float) -> dict[str, Reason]:
    planned = {"wake": plans.wakes.wake, "stop": plans.stops.stop, "drain": plans.stops.drain}
    advice = {
        name: Reason("Recommended", f"Would {verb} {name}: {why.message}")
        for verb, machines in planned.items()
        for name, why in machines.items()
    }
    counts = len(plans.wakes.wake), len(advice) - len(plans.wakes.wake)
    if counts != (status.would_wake, status.would_stop) and (summary := sum_up(advice)):
        status.record(summary, now)
    status.would_wake, status.would_stop = counts
    # Those causes hold a running time, which would change each PowerNode at every look.
    for verb, cause in (("stop", "idle"), ("drain", "lightly used")):
        for name in planned[verb]:
            advice[name] = Reason("Recommended", f"Would {verb} {name}: it has long been {cause}")
    return advice


def booked_machines(requests: Iterable[CapacityRequest], now: float) -> dict[str, str]:
    """Each with a request that holds it."""
    return {
        booking.node: f"{request.metadata.namespace}/{request.metadata.name}"
        for request in requests
        if request.spec.may_act and (request.status.ends_at is None or now < request.status.ends_at)
        for booking in request.status.bookings
    }


def as_far_as_allowed(spec: PowerPoolSpec, answers: Mapping[str, Answer]) -> dict[str, Answer]:
    """A request is not attended to by a pool that wakes nothing."""
    idle = Answer(Phase.BLOCKED, Reason("PoolNotActing", "The pool wakes no machine at present"))
    return {
        uid: idle if answer.phase is Phase.ATTENDED and not spec.may_act else answer
        for uid, answer in answers.items()
    }


def announcement(request: CapacityRequest) -> HookCall:
    spec, meta = request.spec, request.metadata
    resources = parse_resources(spec.resources)
    selector = spec.selector.to_text() if spec.selector else ""
    details = {
        "id": meta.labels.get(CLUES_ID_LABEL) or f"{meta.namespace}/{meta.name}",
        "cpu": f"{resources.get(CPU, 0) / 1000:g}",
        "memory": str(resources.get(MEMORY, 0)),
        "tasks": str(spec.count),
        "maxPerNode": str(spec.max_per_node or -1),
        "selector": meta.annotations.get(CLUES_EXPRESSION_ANNOTATION, selector),
    }
    return HookCall(HookEvent.REQUEST, details)
