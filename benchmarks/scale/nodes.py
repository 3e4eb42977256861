"""Where the stand-in kubelets listen, on the sandbox's own loopback."""

PODS_PER_NODE = 100
POLL_SECONDS = 5.0
"""The operator's default `usage.period`."""
SAMPLE_SECONDS = (10.0, 18.0)
"""How often a real kubelet's counter moves."""

CONTROL_PORT = 20000


def node_of(index: int) -> str:
    return f"node{index // PODS_PER_NODE + 1}"


def ports(pods: int) -> dict[str, int]:
    firsts = range(0, pods, PODS_PER_NODE)
    return {node_of(first): CONTROL_PORT + number for number, first in enumerate(firsts, start=1)}
