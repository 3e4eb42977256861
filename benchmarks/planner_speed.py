"""How the time for one plan grows with the cluster: `python -m benchmarks.planner_speed`.

Each cluster has three node sizes in three zones, a DaemonSet, services, and a tainted GPU pool. For
each node there are ten running pods and two gated ones, of which a tenth must start now. Some have
selectors or spread their own Job. Most stay held where the nodes are nearly full.

The last column is the longest that the event loop went without
a turn while the plan was made in a thread, as the operator makes it.
"""

import asyncio
import gc
import random
import time
from statistics import median

from kubepace.api.selector import requirements_of
from kubepace.app.operator import COLLECT_AFTER_OBJECTS
from kubepace.planner.policy.model import Demand, NodeSnapshot, PodSnapshot, Snapshot, Stage, State
from kubepace.planner.policy.plan import plan
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements, PodRole, Taint, Toleration
from kubepace.scheduling.spread import Preferences, Spread

GIB, HOUR, GPU = 2**30, 3600.0, "nvidia.com/gpu"
SIZES, REPEATS = (100, 1000), 7
LOADS = {"nearly full": 0.97, "with room": 0.75}


def cluster(count: int, load: float) -> Snapshot:
    rng, nodes, demands = random.Random(1), [], {}
    pods: list[PodSnapshot] = []

    def add(node: str, use: float, *, wants_gpu: bool = False) -> None:
        name, app = f"pod-{len(pods)}", f"job-{rng.randrange(2 * count)}"
        requests = {"cpu": round(use * 1000), "memory": round(use * 2 * GIB), "pods": 1}
        in_zone = requirements_of({"matchLabels": {"zone": str(rng.randrange(3))}})
        asks = PodRequirements(
            tuple(sorted((requests | ({GPU: 1} if wants_gpu else {})).items())),
            ((in_zone,),) if rng.random() < 0.2 else (),
            (Toleration(GPU),) if wants_gpu else (),
        )
        spread = Spread("zone", requirements_of({"matchLabels": {"app": app}}), max_skew=2)
        preferences = Preferences(spreads=(spread,) if rng.random() < 0.1 else ())
        stage = Stage.RELEASED if node else Stage.GATED
        seen = Pod(name, name, asks), f"team-{rng.randrange(10)}", node, stage
        pods.append(PodSnapshot(*seen, labels=(("app", app),), preferences=preferences))
        seconds, slack = rng.uniform(0.1, 4) * HOUR, rng.uniform(0.5, 12) * HOUR
        floor = round(use * rng.uniform(0.2, 1), 3)
        demands[name] = Demand(
            request=use,
            floor=floor,
            desired=floor,
            use=use,
            most=use,
            seconds=seconds,
            due=seconds + slack,
            latest_start=slack if not node and rng.random() < 0.9 else None,
        )

    for index in range(count):
        name, cores, has_gpus = f"node-{index}", rng.choice((16, 32, 64)), index % 10 == 0
        offered = {"cpu": cores * 1000, "memory": cores * 4 * GIB} | ({GPU: 8} if has_gpus else {})
        taints = (Taint(GPU, "", "NoSchedule"),) if has_gpus else ()
        labels = {"kubernetes.io/hostname": name, "zone": str(index % 3)}
        nodes.append(NodeSnapshot(name, NodeCapacity(offered, labels, taints)))
        small = PodRequirements((("cpu", 200), ("pods", 1)))
        for role in (PodRole.DAEMON, PodRole.WORK)[: 1 + (index % 5 == 1)]:
            other = Pod(f"{role}-{index}", name, small, role=role)
            pods.append(PodSnapshot(other, "system", name, is_service=True))
        for _ in range(10):
            add(name, round(cores * rng.uniform(0.08, 0.12) * load, 3))
    for _ in range(2 * count):
        add("", round(rng.uniform(0.5, 8), 3), wants_gpu=rng.random() < 0.1)
    return Snapshot(nodes=nodes, pods=pods, demands=demands, node_start=180)


def cpu_seconds(snapshot: Snapshot) -> float:
    began = time.process_time()
    plan(snapshot, State(), 0.0)
    return time.process_time() - began


async def longest_stall(snapshot: Snapshot) -> float:
    planning, longest = asyncio.create_task(asyncio.to_thread(plan, snapshot, State(), 0.0)), 0.0
    while not planning.done():
        began = time.monotonic()
        await asyncio.sleep(0.001)
        longest = max(longest, time.monotonic() - began)
    return longest


def main() -> None:
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    print("| Nodes | Running | Gated | Released | CPU-seconds | Over the first | Loop stalled, s |")
    print("|---" * 7 + "|")
    for name, load in LOADS.items():
        snapshots = [cluster(count, load) for count in SIZES]
        rounds = [[cpu_seconds(each) for each in snapshots] for _ in range(REPEATS)]
        times = [median(column) for column in zip(*rounds, strict=True)]
        for count, snapshot, seconds in zip(SIZES, snapshots, times, strict=True):
            released = sum(order.releases for order in plan(snapshot, State(), 0.0).orders.values())
            sizes = f"{count:,}, {name} | {10 * count:,} | {2 * count:,} | {released:,}"
            stall = asyncio.run(longest_stall(snapshot))
            print(f"| {sizes} | {seconds:.3f} | {seconds / times[0]:.1f} | {stall:.3f} |")


if __name__ == "__main__":
    main()
