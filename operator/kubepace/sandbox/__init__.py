"""A throwaway real cluster, for the demo and the tests."""

from kubepace.sandbox.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE, Cluster
from kubepace.sandbox.errors import ClusterError, ClusterUnavailableError
from kubepace.sandbox.kind import KindCluster
from kubepace.sandbox.launch import chosen_backend, throwaway_cluster
from kubepace.sandbox.namespaces import host_network
from kubepace.sandbox.native import Sandbox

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
