"""The translation of a resource manager's machines and work into the nodes and pods of a pool.

A drain by kubepace becomes the power-off taint, and one by anybody else a cordon. Each task of
waiting work becomes a pending pod, or a held pod if it has a start time.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from kubepace.api.pod_resources import CPU, POD_SLOTS
from kubepace.api.resource import Reason
from kubepace.api.selector import LabelRequirement
from kubepace.planner.policy.model import HeldPod
from kubepace.plugins import BatchNode, WaitingWork
from kubepace.powerpool.cluster.nodes import OWN_NODE
from kubepace.powerpool.policy.snapshot import ClusterView, Heartbeat, NodeView, OwnTaints
from kubepace.scheduling.fit import HOSTNAME, NODE_NAME, NodeCapacity, Pod, PodRequirements, Term

# A task takes one slot, or all of them if it shares its machine with nothing.
_SLOTS = 10_000
# The queue moves up as machines take work, so tasks beyond this many alike are only counted later.
_MOST_ALIKE = 2000
# A job starts only if all its tasks have room, so one job is counted up to a far higher bound.
_MOST_TASKS = 100_000
# A machine that is up has yet to be resumed, and its manager then takes a while to use it.
_START_MARGIN = 30.0
_USABLE_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_NOTHING = PodRequirements(((POD_SLOTS, 1),))


@dataclass(frozen=True, slots=True)
class ManagerView:
    """One reading of a resource manager."""

    nodes: Mapping[str, BatchNode]
    """The machines by their names in a pool."""
    cluster: ClusterView
    held: Sequence[HeldPod]
    """The work that has a start time."""

    def heartbeat(self, node: str) -> Heartbeat:
        alive_at = self.nodes[node].alive_at if node in self.nodes else None
        return Heartbeat(alive_at, math.inf if alive_at is None else 0.0)


def pool_name(name: str) -> str:
    """Returns a machine's name in a pool, which must also do for a PowerNode."""
    return name.lower().replace("_", "-")


def by_pool_name(machines: Iterable[BatchNode]) -> dict[str, BatchNode]:
    """Leaves out a machine whose name is ambiguous or unsafe in a command, so it is not stopped."""
    usable = [each for each in machines if _USABLE_NAME.fullmatch(each.name)]
    counts = Counter(pool_name(each.name) for each in usable)
    return {pool_name(each.name): each for each in usable if counts[pool_name(each.name)] == 1}


def translate(
    nodes: Mapping[str, BatchNode], waiting: Iterable[WaitingWork], own_node: str | None
) -> ManagerView:
    pending, timed = [], []
    alike = Counter[object]()
    for work in waiting:
        needs = _requirements(work)
        # Jobs that are too large to run must not use up the count of smaller ones.
        key = needs, work.tasks, work.one_per_node, work.starts_at is None
        copies = min(work.copies, math.ceil((_MOST_ALIKE - alike[key]) / work.tasks))
        pods = list(_tasks(work, needs, copies))
        alike[key] += len(pods)
        if work.starts_at is None:
            pending += pods
        else:
            timed += [
                HeldPod(pod, work.starts_at, lasts=True, margin=_START_MARGIN) for pod in pods
            ]
    cluster = ClusterView(
        nodes={name: _node_view(name, node, own_node) for name, node in nodes.items()},
        pods={name: _running(node) for name, node in nodes.items() if node.jobs},
        pending=tuple(pending),
    )
    return ManagerView(nodes, cluster, timed)


def _amounts(resources: Mapping[str, float], slots: int) -> dict[str, int]:
    scaled = {name: size * (1000 if name == CPU else 1) for name, size in resources.items()}
    return {name: round(size) for name, size in scaled.items() if size >= 1} | {POD_SLOTS: slots}


def _node_view(name: str, node: BatchNode, own_node: str | None) -> NodeView:
    protection = Reason("Protected", node.stays_on) if node.stays_on else None
    if node.out_of_service:
        protection = Reason("Cordoned", f"it is out of service: {node.out_of_service}")
    return NodeView(
        capacity=NodeCapacity(_amounts(node.resources, _SLOTS), {HOSTNAME: name, **node.labels}),
        is_ready=node.alive_at is not None,
        own_taints=OwnTaints(power_off=node.is_drained),
        is_cordoned=bool(node.out_of_service or (node.refusal and not node.is_drained)),
        protection=OWN_NODE if name == own_node else protection,
        is_taintable=not node.out_of_service,
        must_boot_tainted=True,
    )


def _running(node: BatchNode) -> tuple[Pod, ...]:
    """The manager tells only what the jobs hold together, so the first stands for all of that."""
    used = PodRequirements(tuple(sorted(_amounts(node.used, 1).items())))
    return tuple(
        Pod(
            uid=f"{node.name}/{job}",
            name=job,
            requirements=_NOTHING if index else used,
            eviction_blocker="a batch job cannot be moved",
            kind="job",
        )
        for index, job in enumerate(node.jobs)
    )


def _requirements(work: WaitingWork) -> PodRequirements:
    amounts = _amounts(work.resources, _SLOTS if work.is_exclusive else 1)
    selectors = () if work.nodes is None else ((_one_of(frozenset(work.nodes)),),)
    return PodRequirements(tuple(sorted(amounts.items())), selectors)


@lru_cache(maxsize=256)
def _one_of(nodes: frozenset[str]) -> Term:
    return (LabelRequirement(NODE_NAME, "In", frozenset(map(pool_name, nodes))),)


def _tasks(work: WaitingWork, needs: PodRequirements, copies: int) -> Iterator[Pod]:
    gang = min(work.tasks, _MOST_TASKS)
    for copy in range(copies):
        job = f"{work.kind} {work.name}#{copy}"
        if work.one_per_node and gang > 1:
            needs = replace(needs, exclusive=frozenset([job]))
        for task in range(gang):
            yield Pod(
                f"{job}.{task}", work.name, needs, work.waiting_since, kind=work.kind, gang=gang
            )
