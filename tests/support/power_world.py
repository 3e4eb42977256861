"""Machines, kubelets and a scheduler on virtual time, around the real decision of a PowerPool."""

from dataclasses import dataclass, field, replace

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powernode import PowerNode, PowerNodeSpec, PowerNodeStatus
from kubepace.api.powerpool import HookEvent, PowerPool, PowerPoolSpec, PowerPoolStatus
from kubepace.api.resource import Metadata
from kubepace.planner.policy.model import HeldPod
from kubepace.plugins import Identity
from kubepace.powerpool.policy import capacityrequest
from kubepace.powerpool.policy.decide import decide
from kubepace.powerpool.policy.snapshot import (
    NO_NODE,
    ActionStatus,
    ClusterView,
    Evict,
    Heartbeat,
    NodeView,
    Outcome,
    OwnTaints,
    PowerReading,
    Prepare,
    Snapshot,
    Start,
    Stop,
    needs_heartbeat,
)
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements, PodRole

START, TICK = 1_800_000_000.0, 2
BOOT, SHUTDOWN, READY_LAG, RENEWAL = 30, 10, 50, 10
RELEASE_LEAD = 5
ALL_HOOKS = {event.value: "chat" for event in HookEvent}
CAPACITY = NodeCapacity({"cpu": 4000, "pods": 100}, {"rack": "a"})


def pod(name, cpu=1000, **more):
    return Pod(name, f"ns/{name}", PodRequirements((("cpu", cpu), ("pods", 1))), **more)


def meta(name, **more):
    return Metadata(**{"name": name, "uid": name, "creation_timestamp": START} | more)


@dataclass
class Box:
    is_on: bool = True
    boot: float = BOOT
    up_at: float = 0.0
    down_at: float | None = None
    alive_at: float = START
    view: NodeView | None = NodeView(CAPACITY, is_ready=True)
    pods: list = field(default_factory=list)
    commands: list = field(default_factory=list)
    ignores: set = field(default_factory=set)
    fails_with: ActionStatus | None = None
    bmc_error: object = None
    bmc_says: bool | None = None
    answered_at: float | None = None
    has_bmc: bool = True
    identity: Identity = Identity()
    unmarked: object = None
    lost: list = field(default_factory=list)
    """The pods that were on it when it was told to stop."""

    @property
    def work(self):
        return [each for each in self.pods if each.role is PodRole.WORK]


class World:
    def __init__(self, count=2, **spec):
        self.now, self.boxes = START, {f"n{i}": Box() for i in range(1, count + 1)}
        nodes = [{"name": name, "command": {"connection": "bmc"}} for name in self.boxes]
        self.spec = {"nodes": nodes, "idleAfter": "1m"} | spec
        self.meta, self.status = meta("rack"), PowerPoolStatus()
        self.records, self.requests, self.pending, self.calls = {}, {}, [], []
        self.other_pools, self.stale_reason, self.veto, self.spec_error = (), None, None, None
        self.is_slow = False
        """Then no action ends."""
        self.hooks_hang, self._running_hooks = False, {}
        self.held, self.releases_held, self.demands = [], True, {}
        self.steered = self.paced = frozenset()
        self.result, self._under_way, self._outcomes, self._followed = None, {}, [], {}

    def __getitem__(self, name):
        return self.records[name].status

    def reasons(self, name):
        return [each.reason for each in self[name].decisions]

    def hooks(self, name):
        return [str(call.event) for call in self.calls if call.details.get("node") == name]

    def order(self, name, **spec):
        record = self.records[name]
        record.spec = PowerNodeSpec.model_validate(record.spec.to_json() | spec)
        record.metadata.generation += 1

    def change_node(self, name, **fields):
        self.boxes[name].view = replace(self.boxes[name].view, **fields)

    def request(self, name, **spec):
        metadata = meta(name, namespace="ns", creation_timestamp=self.now)
        self.requests[name] = CapacityRequest(metadata=metadata, spec={"pool": "rack"} | spec)
        return self.requests[name]

    def hold(self, pod, seconds):
        """The pod reaches the scheduler just before the latest start, which this returns."""
        self.held.append(HeldPod(pod, self.now + seconds))
        return self.now + seconds

    def crash(self, *, after_sending=False):
        """Only what was stored is left."""
        if after_sending:
            self._act()
        self._under_way, self._outcomes, self._followed, self.result = {}, [], {}, None
        self._running_hooks = {}

    def stall(self, seconds):
        """The actions under way end now, and nothing is stored for that long."""
        self._act()
        self.now += seconds

    def run(self, seconds):
        for _ in range(int(seconds // TICK)):
            self.tick()
        return self

    def until(self, name, state, step=None, limit=1000):
        began = self.now
        while name not in self.records or (self[name].state, step and self[name].step) != (
            state,
            step,
        ):
            assert self.now < began + limit, self[name]
            self.tick()
        return self.now - began

    def tick(self):
        self.now += TICK
        if not self.is_slow:
            self._act()
        for box in self.boxes.values():
            self._live(box)
        self._schedule()
        self._reconcile()

    def _live(self, box):
        if box.down_at is not None and self.now >= box.down_at:
            box.is_on, box.down_at = False, None
        if box.is_on and self.now >= max(box.up_at, box.alive_at + RENEWAL):
            box.alive_at = self.now
        if box.view:
            box.view = replace(box.view, is_ready=self.now < box.alive_at + READY_LAG)

    def _schedule(self):
        for held in list(self.held) if self.releases_held else ():
            if self.now >= held.latest_start - RELEASE_LEAD:
                self.held.remove(held)
                self.pending.append(replace(held.pod, created_at=self.now))
        for waiting in list(self.pending):
            for box in self.boxes.values():
                view = box.view
                taken = sum(
                    dict(each.requirements.requests)["cpu"] for each in [*box.pods, waiting]
                )
                is_open = (
                    view and view.is_ready and not (view.own_taints.power_off or view.is_cordoned)
                )
                if is_open and taken <= view.capacity.allocatable["cpu"]:
                    box.pods.append(waiting)
                    self.pending.remove(waiting)
                    break

    def _reconcile(self):
        spec = PowerPoolSpec.model_validate(self.spec)
        pool = PowerPool(metadata=self.meta, spec=spec, status=self.status)
        self.result = result = decide(pool, self._snapshot(), self.now)
        self.status, self._outcomes = PowerPoolStatus(**result.status.to_json()), []
        hooks = {name: each.hook for name, each in result.machines.items()} | {NO_NODE: result.hook}
        self._running_hooks = {n: hook for n, hook in hooks.items() if hook} | self._running_hooks
        for name, machine in result.machines.items():
            record = self.records.setdefault(name, PowerNode(metadata=meta(name)))
            record.status = PowerNodeStatus(**machine.status.to_json())
            if machine.set_taints:
                self.change_node(
                    name,
                    own_taints=machine.set_taints.taints,
                )
            if machine.action:
                self._under_way[name] = machine.action
            if machine.is_gone:
                del self.records[name]
        for name in result.orphaned_nodes:
            self.change_node(name, own_taints=OwnTaints())
        for name, request in self.requests.items():
            seen = capacityrequest.Snapshot(result.answers.get(name), True)
            request.status = capacityrequest.decide(request, seen, self.now).status

    def _snapshot(self):
        boxes = self.boxes
        cluster = ClusterView(
            nodes={name: box.view for name, box in boxes.items() if box.view},
            pods={name: tuple(box.pods) for name, box in boxes.items()},
            pending=tuple(self.pending),
            stale_reason=self.stale_reason,
        )
        # Nothing has been read yet at the first reconcile of a process.
        readings = {name: self._read(box) for name, box in boxes.items() if self.result}
        self._followed = {
            name: self._followed.get(name, self.now)
            for name, reading in readings.items()
            if name in self.records and needs_heartbeat(self[name], boxes[name].view, reading)
        }
        return Snapshot(
            cluster=cluster,
            power_nodes=self.records,
            readings=readings,
            heartbeats={n: self._hear(boxes[n], since) for n, since in self._followed.items()},
            requests=tuple(self.requests.values()),
            other_pools=self.other_pools,
            paced=self.paced,
            held=tuple(self.held),
            demands=self.demands,
            steered=self.steered,
            busy=frozenset(self._under_way),
            outcomes=tuple(self._outcomes),
            answered=frozenset(self.result.answers if self.result else ()),
            spec_error=self.spec_error,
        )

    def _read(self, box):
        if box.bmc_error:
            return PowerReading(error=box.bmc_error)
        is_on = box.is_on if box.bmc_says is None else box.bmc_says
        at, is_on = box.answered_at or self.now, is_on if box.has_bmc else None
        return PowerReading(at, is_on, None, box.identity, box.unmarked)

    def _hear(self, box, since):
        alive_after = box.alive_at - TICK if box.alive_at > since else None
        return Heartbeat(alive_after, self.now - max(since, box.alive_at))

    def _act(self):
        for name, action in self._under_way.items():
            ended = self._perform(self.boxes[name], action)
            self._outcomes.append(Outcome(name, action, *ended, self.now))
        self._under_way = {}
        if not self.hooks_hang:
            self._outcomes += [Outcome(name, run) for name, run in self._running_hooks.items()]
            self.calls += [run.hook for run in self._running_hooks.values()]
            self._running_hooks = {}

    def _perform(self, box, action):
        asks = isinstance(action, Prepare | Evict) or getattr(action, "is_hard", False)
        if asks and self.veto:
            return ActionStatus.CALLED_OFF, self.veto
        if isinstance(action, Evict):
            self.pending += box.work
            box.pods = [each for each in box.pods if each.role is not PodRole.WORK]
        elif isinstance(action, Stop) and (box.work or not box.view.own_taints.power_off):
            return ActionStatus.CALLED_OFF, "the check before the stop has found something"
        elif isinstance(action, Start | Stop):
            if box.fails_with is not ActionStatus.NOT_SENT:
                self._switch(box, action)
            if box.fails_with:
                return box.fails_with, "the command failed"
        return ActionStatus.DONE, ""

    def _switch(self, box, action):
        command = "on" if isinstance(action, Start) else "off" if action.is_hard else "soft"
        box.commands.append(command)
        if command in box.ignores or box.is_on == (command == "on"):
            return
        if command == "on":
            box.is_on, box.up_at = True, self.now + box.boot
        else:
            box.lost += box.work
            box.down_at = box.down_at or self.now + SHUTDOWN * (command == "soft")
