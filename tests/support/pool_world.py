"""A pool's decisions on virtual time, with workers and an agent that a test steers."""

from dataclasses import dataclass, field

from kubepace.api.bandwidthpool import BandwidthPool, BandwidthPoolSpec
from kubepace.api.bandwidthreport import PodReport
from kubepace.bandwidthpool.policy.actions import Outcome, record_outcome
from kubepace.bandwidthpool.policy.decide import decide
from kubepace.bandwidthpool.policy.snapshot import (
    GroupView,
    NodeReport,
    Pod,
    Snapshot,
    Worker,
    task_key,
)
from kubepace.bandwidthpool.policy.tiering.model import Load
from tests.support.pools import bandwidth_pool, group

START = 1_800_000_000
M = 10**6
SAMPLE_SECONDS = 10


@dataclass
class Machine:
    group: str
    demand: float | None
    """Bits a second, or None for no samples."""
    joined_at: float
    obeys: bool = True
    refusal: str | None = None
    is_on_host_network: bool = False
    limit: int | None = None
    since: float | None = None
    carried: list = field(default_factory=list)


class World:
    def __init__(self, groups=("a",), **spec):
        manifest = bandwidth_pool("pool", groups=[group(name) for name in groups], **spec)
        manifest["metadata"] |= {"namespace": "ns", "uid": "u", "creationTimestamp": START}
        self.pool = BandwidthPool.model_validate(manifest)
        self.now = self._reconcile_at = self.heartbeat = START
        self.machines, self.calls, self.decisions = {}, [], []
        self.operator_is_up = self.agent_is_up = self.calls_succeed = True
        self.call_seconds, self._under_way = 0, []

    @property
    def status(self):
        return self.pool.status

    @property
    def group(self):
        return self.status.groups[0]

    def condition(self, kind):
        found = self.status.condition(kind)
        return found.status, found.reason

    def add(self, count, group="a", demand=1 * M, **traits):
        added = [Machine(group, demand, self.now, **traits) for _ in range(count)]
        for machine in added:
            self.machines[f"w{self.now - START}-{len(self.machines)}"] = machine
        self._reconcile_at = self.now
        return added

    def demand(self, rate, group="a"):
        for machine in self.machines.values():
            machine.demand = rate if machine.group == group else machine.demand

    def edit(self, **spec):
        self.pool.spec = BandwidthPoolSpec.model_validate(self.pool.spec.to_json() | spec)
        self.pool.metadata.generation += 1
        self._reconcile_at = self.now

    def run_until(self, second):
        """Each second the operator reconciles if it is due, and the agent obeys at once."""
        while self.now <= START + second:
            for _ in range(10):
                if self.operator_is_up and self._reconcile_at <= self.now:
                    self._reconcile()
                if self.agent_is_up:
                    self._obey()
            for machine in self.machines.values():
                machine.carried.append(min(machine.demand or 0, machine.limit or float("inf")))
            self.now += 1
        return self

    def _reconcile(self):
        for outcome in [each for each in self._under_way if each.at <= self.now]:
            self._under_way.remove(outcome)
            record_outcome(self.status, outcome)
        result = decide(self.pool, self._snapshot(), self.now)
        for action in result.actions:
            self.calls.append((self.now - START, action))
            failure = None if self.calls_succeed else "exit status 1"
            self._under_way.append(Outcome(action, self.now + self.call_seconds, failure))
        self.decisions += [d for d in result.status.decisions if d not in self.status.decisions]
        # Through JSON, as after a restart.
        self.pool.status = type(self.status).model_validate(result.status.to_json())
        self._reconcile_at = min(
            [self.now + result.requeue_after, *(each.at for each in self._under_way)]
        )

    def _obey(self):
        self.heartbeat = self.now
        for machine in self.machines.values():
            ordered = self.status.group(machine.group)
            rate = ordered and ordered.desired_rate
            if machine.obeys and not machine.refusal and machine.limit != rate:
                machine.limit, machine.since, self._reconcile_at = rate, self.now, self.now

    def _load(self, machine):
        late = len(machine.carried) % SAMPLE_SECONDS
        end = len(machine.carried) - late
        if machine.demand is None or not end:
            return None
        mean = sum(machine.carried[end - SAMPLE_SECONDS : end]) / SAMPLE_SECONDS
        return Load(self.now - late - SAMPLE_SECONDS, self.now - late, mean)

    def _snapshot(self):
        views = {
            each.name: GroupView(
                tuple(
                    Worker(
                        name,
                        self._load(m),
                        Pod(name, name, "1", "node", m.is_on_host_network),
                        m.joined_at,
                    )
                    for name, m in self.machines.items()
                    if m.group == each.name
                )
            )
            for each in self.pool.spec.groups
        }
        names = {"namespace": "ns", "pool_uid": "u"}
        pods = {
            name: PodReport(
                uid=name,
                name=name,
                group=m.group,
                rate=m.limit,
                since=m.since,
                reason=m.refusal,
                **names,
            )
            for name, m in self.machines.items()
        }
        busy = frozenset(task_key(each.action) for each in self._under_way)
        return Snapshot(views, {"node": NodeReport(self.heartbeat, pods)}, busy=busy)
