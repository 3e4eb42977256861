"""Builders for the planning of power, and a pool that follows the plans."""

from dataclasses import replace

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powerpool import PowerPoolSpec
from kubepace.api.selector import LabelRequirement
from kubepace.common.state_codec import StateCodec
from kubepace.powerpool.policy.autoscaler.fleet import AutoscalerInput, Machine, Stage
from kubepace.powerpool.policy.autoscaler.pending_pods import DemandState
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements, node_allows

NOW = 1_800_000_000
GPU = "nvidia.com/gpu"
CODEC = StateCodec(DemandState)


def spec(**fields):
    return PowerPoolSpec.model_validate({"nodes": [], **fields})


def where(key, operator, *values):
    """The choices of a pod with one test."""
    return (((LabelRequirement(key, operator, frozenset(values)),),),)


def needs(cpu=1, memory=0, gpu=0, **fields):
    amounts = {"cpu": round(cpu * 1000), "memory": memory, GPU: gpu, "pods": 1}
    return PodRequirements(tuple(sorted(each for each in amounts.items() if each[1])), **fields)


def pod(name="web", wants=None, created_at=NOW - 1, **fields):
    return Pod(f"uid-{name}", f"shop/{name}", wants or needs(), created_at, **fields)


def pods(count, wants=None, name="web", **fields):
    return tuple(pod(f"{name}-{index}", wants, **fields) for index in range(count))


def capacity(cpu=4, memory=16, gpu=0, labels=None, taints=()):
    return NodeCapacity(
        {"cpu": cpu * 1000, "memory": memory, GPU: gpu, "pods": 110}, labels or {}, taints
    )


def machine(name, stage=Stage.ASLEEP, of=None, **fields):
    defaults = {"capacity": of or capacity(), "may_stop": True, "since": NOW - 100}
    return Machine(name, stage, **defaults | fields)


def machines(count, stage=Stage.ASLEEP, of=None):
    return tuple(machine(f"n{index:02}", stage, of) for index in range(count))


def request(name="job", status=None, created_at=NOW - 1, namespace="shop", **fields):
    metadata = {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": created_at}
    asked = {"pool": "rack", "resources": {"cpu": 4}, **fields}
    return CapacityRequest.model_validate(
        {"metadata": metadata, "spec": asked, "status": status or {}}
    )


def plan(*pool, rules=None, now=NOW, **cluster):
    return plan_wakes(spec(**rules or {}), AutoscalerInput(pool, **cluster), DemandState(), now)[0]


class World:
    """Machines boot in 90 s and sleep after 120 s idle. `accepts` is the hidden rule."""

    def __init__(self, pool, pending=(), accepts=lambda pod, machine: True, **rules):
        self.machines = {each.name: each for each in pool}
        self.pending, self.accepts, self.spec = list(pending), accepts, spec(**rules)
        self.now, self.memory = NOW, DemandState()
        self.woken, self.broken = [], set()

    def change(self, name, **fields):
        self.machines[name] = replace(self.machines[name], **fields)

    def at(self, stage):
        return [name for name, each in self.machines.items() if each.stage is stage]

    def run(self, seconds, step=10):
        for _ in range(seconds // step):
            self._schedule()
            cluster = AutoscalerInput(tuple(self.machines.values()), pending=tuple(self.pending))
            self.plan, memory = plan_wakes(self.spec, cluster, self.memory, self.now)
            self.memory = CODEC.load(CODEC.dump(memory))
            self.woken += self.plan.wake
            self.now += step
            for name, each in self.machines.items():
                self.change(name, **self._next(each))
        return self

    def _schedule(self):
        for name in self.at(Stage.AWAKE):
            for each in list(self.pending):
                node = self.machines[name]
                if (
                    self.accepts(each, node)
                    and node_allows(each.requirements, name, node.capacity)
                    and node.free(()).fits(each.requirements)
                ):
                    self.change(name, pods=(*node.pods, each))
                    self.pending.remove(each)

    def _next(self, each):
        stage, age, now = each.stage, self.now - each.since, self.now
        is_needed = each.name in self.plan.needed
        if each.name in self.plan.wake:
            return {"stage": Stage.BOOTING, "since": now}
        if stage is Stage.BOOTING and age >= 90 and each.name in self.broken:
            return {"stage": Stage.ASLEEP, "since": now, "start_failures": each.start_failures + 1}
        if stage is Stage.BOOTING and age >= 90:
            return {"stage": Stage.AWAKE, "since": now, "up_since": now}
        if stage is Stage.LEAVING:
            return {"stage": Stage.AWAKE if is_needed else Stage.STOPPING, "since": now}
        if stage is Stage.STOPPING:
            return {"stage": Stage.ASLEEP, "since": now}
        if stage is Stage.AWAKE and each.may_stop and age >= 120 and not (each.work or is_needed):
            return {"stage": Stage.LEAVING}
        return {}
