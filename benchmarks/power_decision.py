"""How the time for one decision of a PowerPool grows with the cluster.

python -m benchmarks.power_decision
"""

import random
import statistics
import time

from kubepace.api.powernode import PowerNode, PowerNodeStatus, State
from kubepace.api.powerpool import Command, Drain, MachineSpec, PowerPool, PowerPoolSpec
from kubepace.api.resource import Metadata
from kubepace.api.selector import LabelRequirement
from kubepace.powerpool.policy.decide import decide
from kubepace.powerpool.policy.snapshot import ClusterView, NodeView, PowerReading, Snapshot
from kubepace.scheduling.fit import (
    NodeCapacity,
    Pod,
    PodRequirements,
    PodRole,
    Toleration,
)

NOW = 1_800_000_000.0
GIB = 2**30
ZONES = "abc"
HOST = "kubernetes.io/hostname"
ROUNDS = 9
DAEMON = PodRequirements(
    (("cpu", 100), ("memory", GIB // 8), ("pods", 1)), tolerations=(Toleration(),)
)


def build(nodes: int) -> tuple[PowerPool, Snapshot]:
    """With 30 pods and one pending pod for each node. Three nodes in ten are asleep."""
    dice = random.Random(nodes)
    names = [f"node{number}" for number in range(nodes)]
    shapes = {name: _shape(dice, name) for name in names}
    asleep = set(dice.sample(names, nodes * 3 // 10))
    awake = [name for name in names if name not in asleep]
    pods = {
        name: [Pod(f"d-{name}", f"system/{name}", DAEMON, role=PodRole.DAEMON)] for name in names
    }
    running = [_needs(dice, 2, None) for _ in range(nodes)]
    # The running machines are about nine tenths full, or the pending pods would be on them.
    weights = [shapes[name].allocatable["cpu"] for name in awake]
    for number, name in enumerate(dice.choices(awake, weights, k=29 * nodes)):
        pods[name].append(Pod(f"r{number}", f"batch/r{number}", dice.choice(running)))
    # Five pods to a workload, and one workload in ten tied to one node by its volume.
    waiting = [
        _needs(dice, 16, dice.choice(names) if number % 10 == 0 else None)
        for number in range(nodes // 5)
    ]
    cluster = ClusterView(
        nodes={name: NodeView(shapes[name], name not in asleep) for name in names},
        pods={name: tuple(each) for name, each in pods.items()},
        pending=tuple(
            Pod(f"p{number}", f"batch/p{number}", waiting[number // 5], created_at=NOW - 5)
            for number in range(nodes)
        ),
        daemons=(DAEMON,),
    )
    machines = [MachineSpec(name=name, command=Command(connection="bmc")) for name in names]
    spec = PowerPoolSpec(nodes=machines, max_booting=nodes, min_on=nodes // 10, drain=Drain())
    snapshot = Snapshot(
        cluster=cluster,
        power_nodes={name: _record(name, name in asleep) for name in names},
        readings={name: PowerReading(NOW - 1, name not in asleep) for name in names},
    )
    return PowerPool(metadata=_metadata("rack"), spec=spec), snapshot


def _metadata(name: str) -> Metadata:
    return Metadata(name=name, uid=name, creation_timestamp=NOW - 86400)


def _record(name: str, is_asleep: bool) -> PowerNode:
    state = State.OFF if is_asleep else State.USED
    status = PowerNodeStatus(pool="rack", state=state, since=NOW - 3600, stopped_by_pool=is_asleep)
    return PowerNode(metadata=_metadata(name), status=status)


def _shape(dice: random.Random, name: str) -> NodeCapacity:
    cores = dice.choice((32, 48, 64))
    offered = {"cpu": 1000 * cores, "memory": 4 * GIB * cores - dice.randrange(2**20), "pods": 110}
    gpus = {"nvidia.com/gpu": 4} if dice.random() < 0.1 else {}
    return NodeCapacity(offered | gpus, {HOST: name, "zone": dice.choice(ZONES)})


def _needs(dice: random.Random, most_cores: int, host: str | None) -> PodRequirements:
    cpu = 50 * dice.randint(1, 20 * most_cores)
    requests = {"cpu": cpu, "memory": cpu * dice.randint(1, 4) * 2**20, "pods": 1}
    if most_cores > 2 and dice.random() < 0.05:
        requests["nvidia.com/gpu"] = 1
    zone = LabelRequirement("zone", "In", frozenset(dice.sample(ZONES, 2)))
    test = LabelRequirement(HOST, "In", frozenset([host])) if host else zone
    return PodRequirements(tuple(sorted(requests.items())), (((test,),),))


def main() -> None:
    cases = {nodes: build(nodes) for nodes in (100, 1000)}
    seconds: dict[int, list[float]] = {nodes: [] for nodes in cases}
    woken = {}
    # In turns, so that a busy spell of the machine slows both sizes.
    for _ in range(ROUNDS):
        for nodes, (pool, snapshot) in cases.items():
            began = time.process_time()
            result = decide(pool, snapshot, NOW)
            seconds[nodes].append(time.process_time() - began)
            woken[nodes] = sum(each.action is not None for each in result.machines.values())
    small, large = medians = [statistics.median(each) for each in seconds.values()]
    for nodes, median in zip(cases, medians, strict=True):
        size = f"{nodes:,} nodes, {30 * nodes:,} pods and {nodes:,} pending"
        print(f"{size}: {median:.3f} CPU-seconds, {woken[nodes]} machines woken")
    print(f"Ratio: {large / small:.1f}")


if __name__ == "__main__":
    main()
