"""The rules that place tasks and switch machines: the PowerPool's autoscaler, and its baselines."""

import math
import random
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import itemgetter

from kubepace.api.powerpool import PowerPoolSpec
from kubepace.powerpool.policy.autoscaler.fleet import AutoscalerInput, Machine, Stage, WakePlan
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.powerpool.policy.autoscaler.pending_pods import DemandState
from kubepace.powerpool.policy.autoscaler.stop import IdleState, plan_stops
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.scheduling.fit import Pod
from kubepace.simulate.jobs.cluster import Cluster, Gang, Node
from kubepace.simulate.jobs.model import Size, capacity_of, requirements_of

# Looking a member up in an Enum is slow, and these loops visit every machine.
_AWAKE, _ASLEEP = Stage.AWAKE, Stage.ASLEEP
# A forecast fades with no event to mark it, and a reconcile is costly, so it is followed coarsely.
_LEARNING_PERIOD = 60.0


class PowerRule:
    """A scheduler and a rule for switching machines. The base uses first fit and leaves all on."""

    def places(
        self, cluster: Cluster, task: Size, wanted: int, steered: Mapping[Node, int]
    ) -> Iterator[Node]:
        """Yield where the next tasks go. Each is placed before the next is asked for."""
        for node in cluster.nodes:
            while node.free_cpu >= task.cpu and node.stage is _AWAKE and node.holds(task):
                yield node

    def reconcile(self, cluster: Cluster) -> float:
        """Switch machines, and return when to reconcile again if nothing happens meanwhile."""
        return math.inf


class Spreading(PowerRule):
    """A model of kube-scheduler: preferred nodes, then untainted ones, then the emptiest.

    A pool takes its idle taint off a node before a pod that is steered there is released.
    """

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def places(
        self, cluster: Cluster, task: Size, wanted: int, steered: Mapping[Node, int]
    ) -> Iterator[Node]:
        slots = [
            (
                node not in steered or ahead >= steered[node],
                node.has_idle_taint,
                _allocated(node, task, ahead),
                self._random.random(),
                node,
            )
            for node in cluster.nodes
            if node.stage is _AWAKE and node.free_cpu >= task.cpu
            for ahead in range(min(node.holds(task), wanted))
        ]
        for slot in sorted(slots, key=itemgetter(0, 1, 2, 3)):
            yield slot[-1]


class Packing(PowerRule):
    """A model of kube-scheduler with the strategy `MostAllocated`."""

    def places(
        self, cluster: Cluster, task: Size, wanted: int, steered: Mapping[Node, int]
    ) -> Iterator[Node]:
        fitting = (n for n in cluster.nodes if n.stage is _AWAKE and n.holds(task))
        for node in sorted(fitting, key=lambda node: -_allocated(node, task, 0)):
            while node.holds(task):
                yield node


def _allocated(node: Node, task: Size, count: int) -> float:
    """Add up the shares of a machine's CPU and memory that are requested, with some more tasks."""
    cpu = 1 + (count * task.cpu - node.free_cpu) / node.size.cpu
    memory = node.used_memory + count * (task.memory or 0)
    return cpu + memory / node.size.memory if node.size.memory else cpu


class CluesRule(PowerRule):
    """A model of the rule of CLUES: first in, first out, first fit, and a fixed idle time."""

    def __init__(self, idle_time: float) -> None:
        self._idle_time = idle_time

    def reconcile(self, cluster: Cluster) -> float:
        if cluster.waiting:
            self._wake(cluster)
        again = math.inf
        for node in cluster.nodes:
            if node.stage is _AWAKE and not node.gangs:
                if cluster.now >= node.since + self._idle_time:
                    cluster.switch_off(node)
                else:
                    again = min(again, node.since + self._idle_time)
        return again

    def _wake(self, cluster: Cluster) -> None:
        """Fit the waiting tasks on machines that boot, then on those that sleep, then on new."""
        nodes = [n for stage in (Stage.BOOTING, _ASLEEP) for n in cluster.nodes if n.stage is stage]
        rooms: dict[Node, Node | None] = dict.fromkeys(nodes)
        for gang in cluster.waiting:
            left = gang.unplaced
            for node, known in rooms.items():
                room = rooms[node] = known or Node(node.name, node.size, node.size.cpu, node.since)
                if count := min(left, room.holds(gang.size)):
                    room.take(gang.size, count)
                    if node.stage is _ASLEEP:
                        cluster.switch_on(node)
                    if not (left := left - count):
                        break
            while left and (size := cluster.new_node):
                cluster.switch_on(node := cluster.add_node(size))
                room = rooms[node] = Node(node.name, size, size.cpu, node.since)
                room.take(gang.size, count := min(left, size.holds(gang.size)))
                left -= count


class Autoscaler(CluesRule):
    """A model of Cluster Autoscaler. It adds nodes for pending pods, and removes empty ones."""

    def __init__(self, idle_time: float, scheduler: PowerRule) -> None:
        super().__init__(idle_time)
        self._scheduler = scheduler

    def places(
        self, cluster: Cluster, task: Size, wanted: int, steered: Mapping[Node, int]
    ) -> Iterator[Node]:
        return self._scheduler.places(cluster, task, wanted, steered)


class PowerPoolRule(Spreading):
    """The operator's own planning of wakes and stops."""

    def __init__(self, spec: PowerPoolSpec, seed: int) -> None:
        super().__init__(seed)
        self._spec = spec
        self._demand, self._idleness = DemandState(), IdleState()
        self._machines: dict[str, Machine] = {}
        self._nodes: dict[str, Node] = {}
        self._up_since: dict[str, float] = {}
        self._idle_tainted: frozenset[str] = frozenset()
        self._paced_only: frozenset[str] = frozenset()
        self._settling: dict[Node, float] = {}
        self._pending: dict[tuple[Gang, Size], list[Pod]] = {}

    def reconcile(self, cluster: Cluster) -> float:
        inputs, now = self._inputs(cluster), cluster.now
        wakes = self.plan_wakes(inputs, now)
        stops, self._idleness = plan_stops(self._spec, inputs, wakes, self._idleness, now)
        for name in wakes.wake:
            cluster.switch_on(self._nodes[name])
            self._up_since[name] = now + cluster.timings.boot
        for node, until in list(self._settling.items()):
            if node.name in wakes.needed:
                del self._settling[node]
                cluster.mark(node, Stage.AWAKE)
            elif now >= until:
                del self._settling[node]
                cluster.switch_off(node)
        for name in stops.stop:
            cluster.mark(self._nodes[name], Stage.LEAVING)
            self._settling[self._nodes[name]] = now + self._spec.timeouts.settle
        for name in sorted(stops.paced_only ^ self._paced_only):
            self._nodes[name].runs_at_max = name in stops.paced_only
            cluster.to_repace |= dict.fromkeys(self._nodes[name].gangs)
        for name in stops.idle_tainted ^ self._idle_tainted:
            self._nodes[name].has_idle_taint = name in stops.idle_tainted
            cluster.changed.add(self._nodes[name])
        self._idle_tainted, self._paced_only = stops.idle_tainted, stops.paced_only
        return self.next_reconcile(cluster)

    def plan_wakes(self, inputs: AutoscalerInput, now: float) -> WakePlan:
        """Plan wakes unless there is no demand at all. Skipping that halves the replay's time."""
        if not (inputs.pending or inputs.held):
            self._demand = DemandState()
            return WakePlan()
        wakes, self._demand = plan_wakes(self._spec, inputs, self._demand, now)
        return wakes

    def next_reconcile(self, cluster: Cluster) -> float:
        # A stop that has just been called off changes where pods may go.
        awake = (node for node in cluster.changed if node.stage is _AWAKE)
        if any(self._machines[node.name].stage is Stage.LEAVING for node in awake):
            return cluster.now
        idle = {n.since for n in cluster.nodes if not n.gangs and n.stage is _AWAKE}
        after = self._spec.idle_after
        times = {since + after for since in idle} | set(self._settling.values())
        lead = cluster.timings.boot + PARAMETERS.wake_lead
        times |= {held.latest_start - lead for held in cluster.held}
        if self._spec.learn and idle:
            times |= {since + after * PARAMETERS.shortest_idle for since in idle}
            times.add(cluster.now + _LEARNING_PERIOD)
        return min((time for time in times if time > cluster.now), default=math.inf)

    def _inputs(self, cluster: Cluster) -> AutoscalerInput:
        if not self._nodes:
            self._nodes = {node.name: node for node in cluster.nodes}
            self._machines = {name: Machine(name, Stage.AWAKE, None) for name in self._nodes}
        running = _AWAKE, Stage.LEAVING
        for node in cluster.changed:
            is_up = node.stage in running
            pods: list[Pod] = []
            for gang, tasks in node.gangs.items():
                pods += [_bound_pod(gang.uid, gang.size)] * tasks
            self._machines[node.name] = Machine(
                node.name,
                node.stage,
                capacity_of(node.size),
                node.since,
                tuple(pods),
                may_stop=is_up,
                up_since=self._up_since.get(node.name) if is_up else None,
                boot_seconds=cluster.timings.boot,
                has_idle_taint=node.has_idle_taint,
            )
        cluster.changed.clear()
        keys = ((gang, gang.size) for gang in cluster.waiting)
        self._pending = {key: self._pending.get(key) or _pods(key[0]) for key in keys}
        pending = (pod for (gang, _), its in self._pending.items() for pod in its[-gang.unplaced :])
        placed = {gang for node in cluster.nodes for gang in node.gangs}
        return AutoscalerInput(
            tuple(self._machines.values()),
            pending=tuple(pending),
            paced=frozenset(gang.uid for gang in placed if gang.is_paced),
            held=cluster.held,
            demands=cluster.demands,
        )


@lru_cache(maxsize=1024)
def _bound_pod(uid: str, size: Size) -> Pod:
    return Pod(uid, "jobs/bound", requirements_of(size))


def _pods(gang: Gang) -> list[Pod]:
    names = (f"{gang.number}-{index}" for index in range(gang.job.width))
    return [Pod(name, f"jobs/{name}", requirements_of(gang.size), gang.admitted) for name in names]
