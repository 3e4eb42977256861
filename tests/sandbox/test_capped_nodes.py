"""A node with `node_cpu` offers that much CPU, and its pods together get no more."""

import json

import pytest

from kubepace.sandbox import BUSYBOX_IMAGE, ClusterUnavailableError, kind, throwaway_cluster
from kubepace.sandbox.cluster import reserved_cpu

CAP = 0.3
# Once told to, it spins for ten seconds. It prints when, and its CPU time in ticks of 10 ms.
SPIN = """
used() { awk '{print $14 + $15}' /proc/1/stat; }
until [ -e /tmp/go ]; do sleep 0.2; done
before=$(used); read -r began _ </proc/uptime; now=$began
while [ "${now%.*}" -lt $((${began%.*} + 10)) ]; do read -r now _ </proc/uptime; done
echo "$began $now $(($(used) - before))"
"""


@pytest.mark.e2e
@pytest.mark.cluster
def test_two_pods_with_no_limit_share_what_the_node_offers():
    names = ("one", "two")
    with throwaway_cluster(node_cpu=CAP) as cluster:
        offered = "--output=jsonpath={.status.allocatable.cpu}"
        assert cluster.kubectl("get", "node", *cluster.nodes, offered).stdout == "300m"
        for name in names:
            command = ("--", "sh", "-c", SPIN)
            cluster.kubectl("run", name, f"--image={BUSYBOX_IMAGE}", "--restart=Never", *command)
        cluster.kubectl("wait", "pods", *names, "--for=condition=Ready", "--timeout=120s")
        for name in names:
            cluster.kubectl("exec", name, "--", "touch", "/tmp/go")
        done = "--for=jsonpath={.status.phase}=Succeeded"
        cluster.kubectl("wait", "pods", *names, done, "--timeout=120s")
        logs = [map(float, cluster.kubectl("logs", name).stdout.split()) for name in names]
    starts, ends, hundredths = zip(*logs, strict=True)
    cores = sum(hundredths) / 100 / (max(ends) - min(starts))
    assert 0.5 * CAP < cores < 1.05 * CAP


def test_on_kind_only_the_workers_reserve_the_rest_of_the_machine():
    control_plane, *workers = kind.cluster_config(2, reserved_cpu(8, 0.4))["nodes"]
    assert "kubeadmConfigPatches" not in control_plane
    patches = [json.loads(patch) for each in workers for patch in each["kubeadmConfigPatches"]]
    flags = [patch["nodeRegistration"]["kubeletExtraArgs"] for patch in patches]
    assert flags == 2 * [{"system-reserved": "cpu=7600m"}]


def test_a_node_cannot_be_larger_than_the_machine():
    with pytest.raises(ClusterUnavailableError, match="3 cores on a machine that has 2"):
        reserved_cpu(2, 3)


def test_a_node_cannot_have_no_cpu():
    with pytest.raises(ValueError, match="at least"), throwaway_cluster(node_cpu=0):
        pass
