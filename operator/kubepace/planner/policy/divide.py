"""The division of one node's CPU among its paced pods, in one step.

On a node with idle CPU, a pod runs at full speed whatever it requests, so each follows its own
pacing. On a busy node, requests decide both speed and whether the scheduler adds more pods. There
every pod gets its floor, and the rest goes to those with the least slack, up to what they use.
What is left after that goes to the pods that a PowerPool hurries.

A namespace never gives up CPU for another: what its pods hold and still want stays with them.
"""

from collections import defaultdict
from collections.abc import Sequence

from kubepace.planner.policy.nodes import NodeLoad, PacedPod
from kubepace.planner.policy.parameters import PARAMETERS


def is_busy(load: NodeLoad, *, was_busy: bool) -> bool:
    """Tell whether the node's CPU must be divided. A pod that is alone has nobody to share with."""
    low, high = PARAMETERS.busy_share
    is_short = load.use > (low if was_busy else high) * load.cores or load.desired > load.cores
    return len(load.paced) > 1 and is_short


def divide(load: NodeLoad, now: float) -> dict[PacedPod, float]:
    """Return the request of each paced pod on the node, in cores."""

    def urgency(pod: PacedPod) -> tuple[bool, float, str]:
        # A pod that is late whatever it gets must not take what would save another.
        start_by = pod.demand.due - pod.seconds
        return start_by < now and pod.demand.seconds is not None, start_by, pod.uid

    pods = sorted(load.paced, key=urgency)
    wanted = {
        pod: min(pod.wanted, pod.demand.desired) if load.yields else pod.wanted for pod in pods
    }
    sizes = _fill(pods, wanted, load.cores)
    left = 0.0 if load.yields else load.cores - sum(sizes.values())
    for pod in (each for each in pods if each.demand.is_hurried):
        more = max(int(min(pod.demand.desired - sizes[pod], left) * 1000 + 1e-6) / 1000, 0.0)
        sizes[pod], left = round(sizes[pod] + more, 3), left - more
    kept = {pod: _settled(pod, size) for pod, size in sizes.items()}
    return kept if sum(kept.values()) <= load.cores + 1e-6 else sizes


def _fill(
    pods: Sequence[PacedPod], wanted: dict[PacedPod, float], cores: float
) -> dict[PacedPod, float]:
    held: defaultdict[str, float] = defaultdict(float)
    asked: defaultdict[str, float] = defaultdict(float)
    sizes = {}
    for pod in pods:
        demand, namespace = pod.demand, pod.seen.namespace
        # A new pod was given this node because its floor fits.
        sizes[pod] = demand.floor if pod.is_new else min(demand.request, demand.floor)
        held[namespace] += (0.0 if pod.is_new else demand.request) - sizes[pod]
        asked[namespace] += wanted[pod] - sizes[pod]
    own = {namespace: max(min(held[namespace], asked[namespace]), 0.0) for namespace in held}
    free = max(cores - sum(sizes.values()) - sum(own.values()), 0.0)
    left = max(cores - sum(sizes.values()), 0.0)
    for targets in ({pod: pod.demand.floor for pod in pods}, wanted):
        for pod in pods:
            namespace = pod.seen.namespace
            more = max(min(targets[pod] - sizes[pod], own[namespace] + free, left), 0.0)
            from_own = min(more, own[namespace])
            own[namespace] -= from_own
            free, left = free - (more - from_own), left - more
            sizes[pod] += more
    # Rounding down keeps the sum within the node.
    return {pod: int(size * 1000 + 1e-6) / 1000 for pod, size in sizes.items()}


def _settled(pod: PacedPod, size: float) -> float:
    """Return the pod's present request if that is near enough, so that it is not resized."""
    request, tolerance = pod.demand.request, PARAMETERS.tolerance
    is_near = max(pod.demand.floor, size / tolerance) <= request <= size * tolerance
    return request if is_near and not pod.is_new else size
