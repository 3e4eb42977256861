"""How many nodes the held pods need, so that their work does not pile up into a later spike.

For each resource, the need is the highest rate of work that is due by any time: the work of all
pods that must end by then, over the time until then. The nodes that stay on longest are kept until
they cover that need with headroom. Held pods may fill those, and the other nodes run empty.

Pods that can share no node, such as those of two node pools, are counted apart.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kubepace.api.pod_resources import CPU, POD_SLOTS
from kubepace.planner.policy.nodes import NodeLoad, PacedPod
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.scheduling.fit import DEFAULT_POD_SLOTS, Mask, members

Amounts = dict[str, float]


@dataclass(slots=True, eq=False)
class Group:
    """Waiting pods that compete for the same nodes."""

    nodes: Mask
    held: list[PacedPod] = field(default_factory=list)
    pending: list[PacedPod] = field(default_factory=list)
    """The pods that have been released to ask for a new node."""


@dataclass(frozen=True, slots=True)
class Capacity:
    """The nodes that a group keeps on, and how many it needs beyond those that are on their way."""

    kept: Mask
    missing: int
    node_size: Mapping[str, float]

    def share_of_node(self, pod: PacedPod) -> float:
        return _in_nodes(pod.amounts, self.node_size)


def group_pods(
    held: Iterable[tuple[PacedPod, Mask]], pending: Iterable[tuple[PacedPod, Mask]]
) -> list[Group]:
    """Join the pods whose nodes overlap. Each pod is given with the nodes that allow it."""
    by_nodes: dict[Mask, Group] = {}
    for pod, nodes in held:
        by_nodes.setdefault(nodes, Group(nodes)).held.append(pod)
    for pod, nodes in pending:
        by_nodes.setdefault(nodes, Group(nodes)).pending.append(pod)
    groups: list[Group] = []
    for group in by_nodes.values():
        for other in [each for each in groups if each.nodes & group.nodes]:
            groups.remove(other)
            other.nodes |= group.nodes
            other.held += group.held
            other.pending += group.pending
            group = other
        groups.append(group)
    return [group for group in groups if group.held]


def needed_capacity(
    group: Group, loads: Sequence[NodeLoad], usual_size: Mapping[str, int], now: float
) -> Capacity:
    """`loads` are in the order in which nodes are best kept."""
    nodes = list(members(group.nodes))
    running = [pod for index in nodes for pod in loads[index].paced]
    need = _highest_rates([*running, *group.pending, *group.held], now)
    size = _node_size(group, loads[nodes[0]].node.capacity.allocatable if nodes else usual_size)
    kept = 0
    for index in nodes:
        offered = _offered(loads[index])
        if all(amount <= offered.get(name, size[name]) / 2 for name, amount in need.items()):
            return Capacity(kept, 0, size)
        kept |= 1 << index
        need = {name: amount - offered.get(name, 0.0) for name, amount in need.items()}
    coming = math.ceil(_in_nodes(_total(group.pending), size))
    return Capacity(kept, max(round(_in_nodes(need, size)) - coming, 0), size)


def _highest_rates(pods: Sequence[PacedPod], now: float) -> Amounts:
    def end_of(pod: PacedPod) -> float:
        start = pod.demand.latest_start
        return pod.demand.due if start is None else start + pod.seconds

    work: defaultdict[str, float] = defaultdict(float)
    rates: defaultdict[str, float] = defaultdict(float)
    longest = 1.0
    for pod in sorted(pods, key=end_of):
        seconds = max(end_of(pod) - now, longest := max(longest, pod.seconds))
        for name, amount in pod.amounts.items():
            work[name] += amount * pod.seconds
            if work[name] > rates[name] * seconds:
                rates[name] = work[name] / seconds
    return {name: rate * PARAMETERS.capacity_headroom for name, rate in rates.items()}


def _total(pods: Iterable[PacedPod]) -> Amounts:
    total: defaultdict[str, float] = defaultdict(float)
    for pod in pods:
        for name, amount in pod.amounts.items():
            total[name] += amount
    return total


def _offered(load: NodeLoad) -> Amounts:
    """Return what a node has for paced pods, whether they hold it or not."""
    offered: Amounts = dict(load.free.amounts)
    for name, amount in _total(load.paced).items():
        offered[name] = offered.get(name, 0.0) + amount
    offered[CPU] = (load.cores + sum(pod.demand.other_cpu for pod in load.paced)) * 1000
    return offered


def _node_size(group: Group, known: Mapping[str, int]) -> defaultdict[str, float]:
    """Guess the size of a new node: that of a known one, and no smaller than any of the pods."""
    size = defaultdict[str, float](float, {POD_SLOTS: DEFAULT_POD_SLOTS, **known})
    for pod in (*group.held, *group.pending):
        for name, amount in pod.amounts.items():
            size[name] = max(size[name], amount)
    return size


def _in_nodes(amounts: Mapping[str, float], size: Mapping[str, float]) -> float:
    return max((amount / size[name] for name, amount in amounts.items() if size[name]), default=0.0)
