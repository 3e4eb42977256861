"""The simulated cluster: machines that take time to boot and stop, and the tasks on them.

A machine's cores are shared in proportion to requests, as Linux does, and what one task leaves goes
to the others. So a task whose request was lowered slows down only beside busy neighbours.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubepace.planner.policy.model import Demand, HeldPod
from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.simulate.jobs.model import MILLI, Host, Job, Size


class Gauge:
    """An amount that changes in steps, and its history."""

    def __init__(self, now: float, value: int = 0) -> None:
        self.value = value
        self._steps = [(now, value)]

    def add(self, now: float, amount: int) -> None:
        self.value += amount
        if self._steps[-1][0] == now:
            self._steps.pop()
        self._steps.append((now, self.value))

    @property
    def peak(self) -> int:
        return max(value for _, value in self._steps)

    def spans(self, end: float) -> Iterator[tuple[float, float, int]]:
        for (since, value), (until, _) in itertools.pairwise([*self._steps, (end, 0)]):
            yield since, until, value

    def total(self, end: float) -> float:
        """Return the amount integrated over time."""
        return math.fsum((until - since) * value for since, until, value in self.spans(end))

    def means(self, end: float, step: float) -> list[tuple[float, float]]:
        """Return the start and the mean of each stretch of `step` seconds."""
        began = self._steps[0][0]
        length = end - began
        sums = [0.0] * max(1, math.ceil(length / step - 1e-6))
        for since, until, value in self.spans(end):
            first, last = since - began, until - began
            for at in range(int(first / step), min(int(last / step) + 1, len(sums))):
                sums[at] += value * max(0.0, min(last, (at + 1) * step) - max(first, at * step))
        return [(at * step, each / min(step, length - at * step)) for at, each in enumerate(sums)]


@dataclass(frozen=True)
class Timings:
    """The seconds that a boot and a shutdown take, and between the reconciles of a power rule."""

    boot: float = 120.0
    shutdown: float = 30.0
    period: float = 5.0


@dataclass(eq=False, slots=True)
class Node:
    """A machine, and the number of tasks that each job has on it."""

    name: str
    size: Size
    free_cpu: int
    since: float
    """When the machine became idle or used, began to boot, or went off."""
    used_memory: int = 0
    stage: Stage = Stage.AWAKE
    gangs: "dict[Gang, int]" = field(default_factory=dict)
    has_idle_taint: bool = False
    runs_at_max: bool = False
    """Whether only paced jobs keep it on, so that they should run at `cpu.max`."""

    def holds(self, task: Size) -> int:
        """Return how many more such tasks fit."""
        count = self.free_cpu // task.cpu
        if count and task.memory and self.size.memory:
            return min(count, (self.size.memory - self.used_memory) // task.memory)
        return count

    def take(self, task: Size, count: int) -> None:
        self.free_cpu -= count * task.cpu
        self.used_memory += count * (task.memory or 0)


@dataclass(slots=True)
class Held:
    """The millicore-seconds and KiB-seconds that a job has requested. It is right once it ends."""

    cpu: float = 0.0
    memory: float = 0.0


@dataclass(eq=False, slots=True)
class Gang:
    """A job's tasks. They start together, once all have a place."""

    job: Job
    number: int
    size: Size
    unplaced: int
    is_paced: bool = False
    arrived: float = 0.0
    admitted: float = 0.0
    was_pending: bool = False
    """Whether the scheduler has failed to place it."""
    steered: Mapping[Node, int] = field(default_factory=dict)
    """How many of its tasks have a preferred affinity for each machine."""
    places: dict[Node, int] = field(default_factory=dict)

    @property
    def uid(self) -> str:
        return str(self.number)

    @property
    def lacks_memory(self) -> bool:
        return (self.size.memory or math.inf) < (self.job.peak_memory or 0)


class Cluster:
    """The machines, the virtual clock and its events, and gauges of what is in use."""

    def __init__(
        self, hosts: Sequence[Host], timings: Timings, now: float, new_node: Size | None = None
    ) -> None:
        self.timings, self.now, self.new_node = timings, now, new_node
        """`new_node` is the size of the machines that an autoscaler may add."""
        self.nodes = [
            Node(f"n{index:04}", host.size, host.size.cpu, now) for index, host in enumerate(hosts)
        ]
        self.homes = {h.source: n for h, n in zip(hosts, self.nodes, strict=True) if h.source}
        self.has_memory = any(host.size.memory for host in hosts)
        self.waiting: list[Gang] = []
        """The jobs that are admitted, but not wholly placed."""
        self.held: Sequence[HeldPod] = ()
        self.demands: Mapping[str, Demand] = {}
        """What the planner was last told of each paced job, by its `uid`."""
        self.on_awake: Callable[[], None] = lambda: None
        self.changed = set(self.nodes)
        """The machines that have changed since a rule last emptied this."""
        self.needs_reconcile = False
        self.to_repace: dict[Gang, None] = {}
        """The jobs to size again, because `runs_at_max` has changed on one of their machines."""
        self.boots = 0
        self.requested: defaultdict[int, Held] = defaultdict(Held)
        """What each job has held, by its number."""
        self._began = now
        self.cpu, self.memory, self.on = Gauge(now), Gauge(now), Gauge(now, len(hosts))
        self._watched: Size | None = None
        self._vacancies = 0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def advance(self, time: float) -> None:
        self.now = time
        while self._events and self._events[0][0] <= time:
            heapq.heappop(self._events)[2]()

    def vacancies(self, task: Size) -> int:
        """Count the tasks that fit, on or off. The answer is kept current while a job waits."""
        if task != self._watched:
            self._watched, self._vacancies = task, sum(node.holds(task) for node in self.nodes)
        return self._vacancies

    def place(self, gang: Gang, node: Node) -> None:
        if not node.gangs:
            node.since = self.now
        node.gangs[gang] = gang.places[node] = gang.places.get(node, 0) + 1
        gang.unplaced -= 1
        self._take(gang, {node: 1}, gang.size.cpu, gang.size.memory or 0)
        self.needs_reconcile = True

    def remove(self, gang: Gang) -> None:
        for node in gang.places:
            del node.gangs[gang]
            if not node.gangs:
                node.since = self.now
        self._take(gang, gang.places, -gang.size.cpu, -(gang.size.memory or 0))
        self.needs_reconcile = True

    def resize(self, gang: Gang, cpu: int) -> None:
        """Change a job's request. A raise goes only as far as its fullest machine allows."""
        more = cpu - gang.size.cpu
        if more > 0:
            more = min([more, *(node.free_cpu // tasks for node, tasks in gang.places.items())])
        if more:
            gang.size = Size(gang.size.cpu + more, gang.size.memory)
            self._take(gang, gang.places, more, 0)
            self.needs_reconcile |= bool(self.waiting)

    def _take(self, gang: Gang, places: dict[Node, int], cpu: int, memory: int) -> None:
        watched = self._watched
        for node, tasks in places.items():
            before = node.holds(watched) if watched else 0
            node.free_cpu -= cpu * tasks
            node.used_memory += memory * tasks
            self._vacancies += node.holds(watched) - before if watched else 0
        self.changed.update(places)
        count, held = sum(places.values()), self.requested[gang.number]
        # What is taken at one time and given back at another adds the time between them.
        held.cpu -= cpu * count * (self.now - self._began)
        held.memory -= memory * count * (self.now - self._began)
        self.cpu.add(self.now, cpu * count)
        if memory:
            self.memory.add(self.now, memory * count)

    def stop_watching(self) -> None:
        self._watched = None

    def mark(self, node: Node, stage: Stage) -> None:
        node.stage = stage
        self.changed.add(node)
        if stage is Stage.AWAKE:
            self.on_awake()

    def add_node(self, size: Size) -> Node:
        """Add a machine that is off."""
        node = Node(f"n{len(self.nodes):04}", size, size.cpu, self.now, stage=Stage.ASLEEP)
        self.nodes.append(node)
        return node

    def switch_on(self, node: Node) -> None:
        """Boot a machine. It counts as on from now until its shutdown has ended."""
        if node.stage is not Stage.ASLEEP:
            raise AssertionError(f"{node.name} was switched on while {node.stage.name}")
        self.boots += 1
        self.on.add(self.now, 1)
        self._enter(node, Stage.BOOTING)
        self.at(self.now + self.timings.boot, lambda: self._enter(node, Stage.AWAKE))

    def switch_off(self, node: Node) -> None:
        if node.gangs:
            raise AssertionError(f"{node.name} was stopped with work on it")
        self.mark(node, Stage.STOPPING)
        self.at(self.now + self.timings.shutdown, lambda: self._enter(node, Stage.ASLEEP))

    def _enter(self, node: Node, stage: Stage) -> None:
        if stage is Stage.ASLEEP:
            self.on.add(self.now, -1)
        node.since = self.now
        self.mark(node, stage)
        self.needs_reconcile = True


class CpuDemand(NamedTuple):
    """The cores that some tasks request, and those that they would use on an idle machine."""

    request: float
    demand: float


def cores_per_request(cores: float, demands: Iterable[CpuDemand]) -> float:
    """Return the most that a task gets for each core it requests, or infinity if all are served."""
    ordered = sorted(demands, key=lambda each: each.demand / each.request)
    requested = sum(each.request for each in ordered)
    for each in ordered:
        # The margin keeps rounding from slowing the tasks of a machine that is exactly full.
        if each.demand / each.request * requested > cores + 1e-9:
            return cores / requested
        cores, requested = cores - each.demand, requested - each.request
    return math.inf


class Contention:
    """The speed of each running job. `on_change` hears of a job whose neighbours have changed."""

    def __init__(self, on_change: Callable[[Gang], None]) -> None:
        self._on_change = on_change
        self._demands: dict[Gang, float] = {}
        self._shares: dict[Node, float] = {}

    def set_demand(self, gang: Gang, demand: float) -> None:
        """Note the cores that each task would use. Call it again after a resize."""
        self._demands[gang] = demand
        self._share_out(gang)

    def release(self, gang: Gang) -> None:
        if self._demands.pop(gang, None) is not None:
            self._share_out(gang)

    def speed(self, gang: Gang) -> float:
        """Return the cores that each task uses. They keep step, so the busiest machine decides."""
        share = min(self._shares[node] for node in gang.places)
        return min(self._demands[gang], share * gang.size.cpu / MILLI)

    def _share_out(self, changed: Gang) -> None:
        affected: dict[Gang, int] = {}
        last, running, share = None, dict[Gang, int](), math.inf
        for node in changed.places:
            # The machines of a parallel job are mostly alike.
            if (alike := (node.size, *node.gangs.items())) != last:
                last = alike
                running = {g: tasks for g, tasks in node.gangs.items() if g in self._demands}
                demands = (
                    CpuDemand(tasks * gang.size.cpu / MILLI, tasks * self._demands[gang])
                    for gang, tasks in running.items()
                )
                share = cores_per_request(node.size.cpu / MILLI, demands)
            if share != self._shares.get(node):
                self._shares[node] = share
                affected |= running
        for gang in affected:
            if gang is not changed:
                self._on_change(gang)
