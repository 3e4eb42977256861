"""The rule that has machines Ready for the pods which the planner holds, and no sooner.

The planner sends a held pod to an empty machine only at the pod's latest start. So a machine is
woken one boot ahead of that, and an idle one is kept on if it could not go off and be back by then.

The pods are counted in the order in which they start, first on the machines that are on anyway.
There they may take the CPU that paced pods hold above their floors, as the planner would let them.
The rest go to as few sleeping machines as `packing` finds. No running pod is expected to end.

The rule needs no margin for a slow boot or a wrong count. A latest start leaves `planner.nodeStart`
to spare, and a pod that finds no room then wakes a machine as any pending pod does.

A batch system's jobs with a begin time, and its reservations, arrive here as held pods too. They
have no time to spare, and so bring a margin.
"""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from functools import cache

from kubepace.api.pod_resources import CPU
from kubepace.api.powerpool import PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, format_time
from kubepace.planner.policy.model import Demand, HeldPod
from kubepace.powerpool.policy.autoscaler.fleet import (
    HELD_POD,
    STEERED,
    AutoscalerInput,
    Fleet,
    Machine,
    Stage,
)
from kubepace.powerpool.policy.autoscaler.packing import Batch, pack
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.scheduling.fit import Mask, Pod, first, mask_of, members


def keep_steered(fleet: Fleet, nodes: Set[str]) -> None:
    why = Reason(STEERED, "the planner has steered a pod to it")
    for index in (fleet.index_of[name] for name in nodes if name in fleet.index_of):
        if fleet.machines[index].stage in (Stage.AWAKE, Stage.LEAVING):
            fleet.require(index, why)


def wake_for_held_pods(
    fleet: Fleet, spec: PowerPoolSpec, cluster: AutoscalerInput, now: float
) -> None:
    if not (cluster.held and cluster.machines):
        return
    horizon = max(_kept_for_starts_until(each, spec, now) for each in cluster.machines)
    soon, most = _starting_soon(cluster, now, horizon), cache(fleet.room_at_most)
    if not (pods := [e for e in soon if e.pod.gang == 1 or e.pod.gang <= most(e.pod.requirements)]):
        return
    _reclaim_cpu(fleet, cluster.demands, {_namespace(each.pod) for each in pods})
    at, off = fleet.at, fleet.at[Stage.ASLEEP] | fleet.at[Stage.STOPPING]
    on_anyway = at[Stage.AWAKE], at[Stage.BOOTING], off & fleet.needed_mask, at[Stage.LEAVING]
    earliest: dict[int, HeldPod] = {}
    if left := _place(fleet, pods, on_anyway, earliest):
        _place(fleet, left, [_fewest_for(fleet, left, off)], earliest)
    for index, held in earliest.items():
        machine = fleet.machines[index]
        until = _woken_for_starts_until if machine.stage is Stage.ASLEEP else _kept_for_starts_until
        if held.needed_at <= until(machine, spec, now):
            fleet.require(index, _why_required(held, machine, spec))


def _boot_time(machine: Machine, spec: PowerPoolSpec) -> float:
    return spec.timeouts.power_on if machine.boot_seconds is None else machine.boot_seconds


def _woken_for_starts_until(machine: Machine, spec: PowerPoolSpec, now: float) -> float:
    return now + _boot_time(machine, spec) + PARAMETERS.wake_lead


def _kept_for_starts_until(machine: Machine, spec: PowerPoolSpec, now: float) -> float:
    timeouts = spec.timeouts
    back_at = _woken_for_starts_until(machine, spec, now) + timeouts.settle + timeouts.power_off
    # A machine that came up sooner than expected waits for the pod that it was woken for.
    return max(back_at, (machine.up_since or 0.0) + timeouts.power_on + PARAMETERS.wake_lead)


def _starting_soon(cluster: AutoscalerInput, now: float, horizon: float) -> list[HeldPod]:
    """Leaves out the pods that have started, which a planner that is failing still lists."""
    since = now - PARAMETERS.scheduler_grace
    current = (each for each in cluster.held if each.lasts or since < each.latest_start)
    if not (soon := [each for each in current if each.needed_at <= horizon]):
        return []
    started = {pod.uid for each in (*cluster.machines, *cluster.others) for pod in each.pods}
    started.update(pod.uid for pod in cluster.pending)
    waiting = [each for each in soon if each.pod.uid not in started]
    waiting.sort(key=lambda each: (each.pod.requirements.requests, each.pod.name), reverse=True)
    return sorted(waiting, key=lambda each: each.latest_start)


def _namespace(pod: Pod) -> str:
    return pod.name.partition("/")[0]


def _reclaim_cpu(fleet: Fleet, demands: Mapping[str, Demand], namespaces: Set[str]) -> None:
    """Counts as free what the paced pods of those namespaces request above their floors."""
    for index in members(fleet.in_service) if demands else ():
        own = (pod for pod in fleet.machines[index].work if _namespace(pod) in namespaces)
        paced = (demands[pod.uid] for pod in own if pod.uid in demands)
        if cores := sum(max(each.request - each.floor, 0.0) for each in paced):
            free = fleet.free[index].copy()
            free.amounts[CPU] = free.amounts.get(CPU, 0) + round(cores * 1000)
            fleet.free.put(index, free)


def _place(
    fleet: Fleet, pods: Sequence[HeldPod], tiers: Sequence[Mask], earliest: dict[int, HeldPod]
) -> list[HeldPod]:
    """Counts each pod on the first machine with room, and returns those that fit on none."""
    left, allowing = [], cache(fleet.selectors.allowing)
    for held in pods:
        needs = held.pod.requirements
        fitting = fleet.free.fitting(needs, allowing(needs))
        if among := next((tier & fitting for tier in tiers if tier & fitting), 0):
            fleet.free.reserve(first(among), needs, 1)
            earliest.setdefault(first(among), held)
        else:
            left.append(held)
    return left


def _fewest_for(fleet: Fleet, pods: Sequence[HeldPod], among: Mask) -> Mask:
    """Returns the machines that the pods would be packed onto, and reserves nothing."""
    before = list(fleet.free.nodes)
    batches = [
        Batch(needs, count, fleet.selectors.allowing(needs) & among, count)
        for needs, count in Counter(each.pod.requirements for each in pods).items()
    ]
    pack(fleet.bins(), batches)
    chosen = mask_of(index for batch in batches for index in batch.placed)
    for index in members(chosen):
        fleet.free.put(index, before[index])
    return chosen


def _why_required(held: HeldPod, machine: Machine, spec: PowerPoolSpec) -> Reason:
    who = f"{held.pod.title} starts by {format_time(int(held.latest_start))}"
    who = f"the held {who}" if held.pod.kind == "pod" else who
    if machine.stage is not Stage.ASLEEP:
        return Reason(HELD_POD, f"{who}, and needs room on it")
    takes = "may take" if machine.boot_seconds is None else "last took"
    boot = f"a boot {takes} {format_duration(_boot_time(machine, spec))}"
    return Reason(HELD_POD, f"{who}, no running machine has room for it, and {boot}")
