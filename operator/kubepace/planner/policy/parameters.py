"""The tuned numbers of the planner. Check a change with `benchmarks/judge_cluster.py`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PlannerParameters:
    """The tuned numbers, grouped by the module that is their main user."""

    # nodes.py
    longest_pinned: float = 86400.0
    """How long our eviction marks may keep a node before it gets no more pods."""
    autoscaler_patience: float = 1800.0
    """A node that has been empty for this long is taken to stay on. Autoscalers wait 10 minutes."""
    unknown_seconds: float = 600.0
    """A pod of unknown length is expected to run as long again as it has, and at least this."""

    # plan.py
    room_seconds: tuple[float, float] = (60.0, 600.0)
    """How long room is kept for a pod that cannot be scheduled, and when it is made again. A pod
    that does not take it waits for something else too."""

    # capacity.py
    capacity_headroom: float = 1.2
    """The capacity that is kept, over the least that would do if no more work arrived."""

    # placement.py
    release_lead: float = 10.0
    """How long before its latest start a pod gets its node, so that room can be made there."""
    binding_seconds: float = 30.0
    """How long a pod that was steered to a node is counted there before it is bound."""
    most_overload: float = 1.5
    """A pod with `start: Now` joins a node only if the pods then want at most this many times its
    CPU. This bounds how much longer they take."""
    idle_share: float = 0.5
    """A held pod joins a node only if this share of the CPU that it will use is idle there."""
    overload_weight: float = 0.3
    """The share of the work that a node has no idle CPU for which is taken to keep it on longer.
    The rest is done when its other pods end."""
    tie_weight: float = 0.05
    """What a wholly idle node costs in a comparison, as a share of the pod's run time."""
    candidates: int = 20
    """How many nodes are compared for a pod, which bounds the time for a plan."""
    candidate_rounds: int = 10
    """How many such sets are tried before a pod counts as fitting nowhere."""
    sampled_above: int = 100
    """Above this many nodes, kube-scheduler scores only some, so a pod gets fallbacks."""

    # divide.py
    busy_share: tuple[float, float] = (0.4, 0.5)
    """A node's CPU is divided once its pods use the second share, and until below the first."""
    use_headroom: float = 1.1
    """A pod on a busy node requests this many times its use, so that a rise in its use shows."""
    tolerance: float = 1.2
    """A request that is within this factor of the wanted one is not worth a resize."""


PARAMETERS = PlannerParameters()
