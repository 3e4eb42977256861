"""A throwaway real Kubernetes cluster, for the demo and the tests.

Start with `launch.throwaway_cluster`. It uses `kind` where a Docker engine answers, and otherwise
the sandbox proper (`native`), which runs Kubernetes's own programs in private Linux namespaces.
"""

from kubepace.sandbox.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE, Cluster
from kubepace.sandbox.commands import ClusterError, ClusterUnavailableError
from kubepace.sandbox.kind import KindCluster
from kubepace.sandbox.launch import chosen_backend, throwaway_cluster
from kubepace.sandbox.native import Sandbox
from kubepace.sandbox.network import host_network

__all__ = [
    "BUSYBOX_IMAGE",
    "PYTHON_IMAGE",
    "Cluster",
    "ClusterError",
    "ClusterUnavailableError",
    "KindCluster",
    "Sandbox",
    "chosen_backend",
    "host_network",
    "throwaway_cluster",
]
