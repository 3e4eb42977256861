"""The sandbox's other shapes, and the faults that it can stage."""

import json
import subprocess
import sys

import pytest

from kubepace.sandbox import BUSYBOX_IMAGE, ClusterError, throwaway_cluster
from tests.sandbox.leftovers import leftovers_of

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]


def start_pod(cluster, name, node, image, *command):
    placement = json.dumps({"spec": {"nodeName": node}})
    cluster.kubectl("run", name, f"--image={image}", f"--overrides={placement}", "--", *command)
    cluster.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")
    return cluster.kubectl("get", f"pod/{name}", "--output=jsonpath={.status.podIP}").stdout


def test_a_node_can_be_cut_and_powered_on_again():
    with throwaway_cluster(nodes=2) as cluster:
        assert cluster.nodes == ["node1", "node2"]
        start_pod(cluster, "client", "node1", BUSYBOX_IMAGE, "sleep", "inf")

        cluster.power_off("node2")
        assert not cluster.is_powered("node2")
        cluster.kubectl("wait", "node/node2", "--for=condition=Ready=Unknown", "--timeout=120s")
        image = cluster.load_python_image()  # while the node is off
        cluster.power_on("node2")
        cluster.wait_for_node("node2")

        address = start_pod(cluster, "server", "node2", image, "python3", "-m", "http.server")
        fetch = f"until wget -qO- http://{address}:8000; do sleep 0.5; done"
        page = cluster.kubectl("exec", "client", "--", "sh", "-c", fetch, timeout=30).stdout
        assert "Directory listing" in page
        with pytest.raises(ClusterError, match="there is no node 'node3'"):
            cluster.power_off("node3")
    assert leftovers_of(cluster.folder) == []


def test_the_api_server_can_be_stopped_and_keeps_its_data_with_no_nodes_at_all():
    with throwaway_cluster(nodes=0) as cluster:
        assert cluster.kubectl("get", "nodes", "--output=name").stdout == ""
        cluster.kubectl("create", "configmap", "kept")
        cluster.stop_api_server()
        with pytest.raises(ClusterError, match="refused"):
            cluster.kubectl("get", "configmap/kept")
        cluster.start_api_server()
        assert "kept" in cluster.kubectl("get", "configmap/kept").stdout


def test_a_command_runs_beside_a_sandbox_of_its_own_while_another_is_up():
    with throwaway_cluster(nodes=0) as other, other.network():
        script = "kubectl get nodes --output=name; exit 7"
        command = [sys.executable, "-m", "kubepace.sandbox", "--", "sh", "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert (result.returncode, result.stdout) == (7, "node/node1\n")
        assert other.kubectl("get", "nodes", "--output=name").stdout == ""
