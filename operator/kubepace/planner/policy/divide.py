"""The division of one node's CPU among its paced pods, in one step.

On a node with idle CPU, a pod runs at full speed whatever it requests, so each follows its own
pacing. On a busy node, requests decide both speed and whether the scheduler adds more pods. There
the CPU is handed out in rounds, each in order of least slack:

1. Every pod gets its floor.
2. Every pod keeps what it has and still uses. So CPU is taken from a pod only for another's floor,
   and first from the pod with the most slack.
3. Every pod gets what it uses.
4. The rest goes to the pods whose work is unknown, and to those that a PowerPool hurries.

A namespace never gives up CPU for another: what its pods hold and still use stays with them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kubepace.api.pod_resources import CPU
from kubepace.planner.policy.nodes import NodeLoad, PacedPod
from kubepace.planner.policy.parameters import PARAMETERS

Sizes = dict[PacedPod, float]


def is_busy(load: NodeLoad, *, was_busy: bool) -> bool:
    """Tell whether the node's CPU must be divided. A pod that is alone has nobody to share with."""
    if len(load.paced) < 2:
        return False
    low, high = PARAMETERS.busy_share
    # It is a share of the whole node, or a large neighbour would keep any two pods from shrinking.
    whole = load.node.capacity.allocatable.get(CPU, 0) / 1000
    is_crowded = load.use > (low if was_busy else high) * whole
    return is_crowded or max(load.use, load.desired) > load.cores


def divide(load: NodeLoad, now: float) -> Sizes:
    """Return the request of each paced pod on the node, in cores."""

    def urgency(pod: PacedPod) -> tuple[bool, float, str]:
        # A pod that is late whatever it gets must not take what would save another.
        start_by = pod.demand.due - pod.seconds
        return start_by < now and pod.demand.seconds is not None, start_by, pod.uid

    pods = sorted(load.paced, key=urgency)
    wanted = {pod: _wanted(pod, yields=pod.seen.namespace in load.yielding) for pod in pods}
    floors = {pod: pod.demand.floor for pod in pods}
    kept = {pod: 0.0 if pod.is_new else min(pod.demand.request, wanted[pod]) for pod in pods}
    rest = {
        pod: pod.demand.desired for pod in pods if pod.demand.takes_leftover and not load.yielding
    }
    # A new pod was given this node because its floor fits.
    sizes = {pod: floors[pod] if pod.is_new else min(floors[pod], kept[pod]) for pod in pods}
    _hand_out(sizes, (floors, kept, wanted, rest), kept, load.cores)
    # Rounding down keeps the sum within the node.
    return {pod: int(_unless_slight(pod, size) * 1000 + 1e-6) / 1000 for pod, size in sizes.items()}


def _wanted(pod: PacedPod, *, yields: bool) -> float:
    if yields:
        return min(pod.wanted, pod.demand.desired)
    is_near = pod.wanted <= pod.demand.request <= pod.wanted * PARAMETERS.tolerance
    return pod.demand.request if is_near and not pod.is_new else pod.wanted


def _hand_out(
    sizes: Sizes, rounds: Sequence[Sizes], kept: Mapping[PacedPod, float], cores: float
) -> None:
    """Raise `sizes` to each round's targets in turn, for as long as there is CPU."""
    own: defaultdict[str, float] = defaultdict(float)
    for pod, size in sizes.items():
        own[pod.seen.namespace] += max(kept[pod] - size, 0.0)
    left = max(cores - sum(sizes.values()), 0.0)
    claimed = sum(own.values())
    for targets in rounds:
        for pod, target in targets.items():
            namespace = pod.seen.namespace
            more = min(target - sizes[pod], left, max(left - claimed, 0.0) + own[namespace])
            if more > 0:
                from_own = min(more, own[namespace])
                own[namespace] -= from_own
                sizes[pod], left, claimed = sizes[pod] + more, left - more, claimed - from_own


def _unless_slight(pod: PacedPod, size: float) -> float:
    """Return the present request in place of a raise that is neither needed nor worth a resize."""
    request = pod.demand.request
    is_slight = pod.demand.floor <= request < size < request * PARAMETERS.tolerance
    return request if is_slight and not pod.is_new else size
