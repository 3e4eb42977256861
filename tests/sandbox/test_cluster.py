"""What the other tests and the operator rely on, on either kind of cluster."""

import base64
import http.client
import json
import socket
import ssl
from pathlib import Path

import pytest
import yaml

from kubepace.sandbox import BUSYBOX_IMAGE, ClusterError


@pytest.fixture
def own_namespace(cluster):
    created = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "sandbox-"}}
    made = cluster.kubectl("create", "--filename=-", "--output=name", input=json.dumps(created))
    name = made.stdout.strip().removeprefix("namespace/")
    cluster.kubectl("wait", "--for=create", "serviceaccount/default", "--namespace", name)
    yield name
    cluster.kubectl("delete", "namespace", name, "--wait=false")


def output_of_pod(cluster, namespace, image, *command):
    scope = f"--namespace={namespace}"
    cluster.kubectl("run", "once", scope, f"--image={image}", "--restart=Never", "--", *command)
    ended = "--for=jsonpath={.status.containerStatuses[0].state.terminated}"
    cluster.kubectl("wait", "pod/once", scope, ended, "--timeout=90s")
    return cluster.kubectl("logs", "once", scope).stdout


def kubelet_status(cluster, token):
    """Ask for stats as the operator does: TLS checked against the CA and the node's name."""
    node = cluster.nodes[0]
    endpoints = json.loads(cluster.operator_env.get("KUBEPACE_KUBELET__ENDPOINTS", "{}"))
    internal = '--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}'
    address = cluster.kubectl("get", "node", node, internal).stdout
    host, port = endpoints.get(node, f"{address}:10250").split(":")
    [entry] = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"]
    authority = base64.b64decode(entry["cluster"]["certificate-authority-data"]).decode()
    tls = ssl.create_default_context(cadata=authority)
    connection = http.client.HTTPConnection(host, timeout=20)
    connection.sock = tls.wrap_socket(
        socket.create_connection((host, int(port)), timeout=20), server_hostname=node
    )
    try:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", "/stats/summary?only_cpu_and_memory=true", headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_pod_runs_and_its_log_can_be_read(cluster, own_namespace):
    assert output_of_pod(cluster, own_namespace, BUSYBOX_IMAGE, "expr", "6", "*", "7") == "42\n"


def test_a_python_pod_has_tqdm_and_reaches_the_api_server_with_its_token(cluster, own_namespace):
    program = """
import os, ssl, tqdm, urllib.request
account = "/var/run/secrets/kubernetes.io/serviceaccount"
request = urllib.request.Request(
    f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/api",
    headers={"Authorization": "Bearer " + open(f"{account}/token").read()},
)
tls = ssl.create_default_context(cafile=f"{account}/ca.crt")
print(urllib.request.urlopen(request, context=tls, timeout=20).status)
"""
    image = cluster.load_python_image()
    assert output_of_pod(cluster, own_namespace, image, "python3", "-c", program) == "200\n"


def test_the_kubelet_gives_stats_only_to_those_whom_rbac_allows(cluster, own_namespace):
    scope = f"--namespace={own_namespace}"
    cluster.kubectl("create", "serviceaccount", "reader", scope)
    cluster.kubectl("create", "clusterrole", own_namespace, "--verb=get", "--resource=nodes/stats")
    grant = (f"--clusterrole={own_namespace}", f"--serviceaccount={own_namespace}:reader")
    cluster.kubectl("create", "clusterrolebinding", own_namespace, *grant)

    def token_of(account):
        return cluster.kubectl("create", "token", account, scope).stdout.strip()

    assert kubelet_status(cluster, token=None) == 401
    assert kubelet_status(cluster, token_of("default")) == 403
    assert kubelet_status(cluster, token_of("reader")) == 200


def test_a_failing_kubectl_says_why(cluster):
    with pytest.raises(ClusterError, match='"absent" not found'):
        cluster.kubectl("get", "pod", "absent")
    assert cluster.kubectl("get", "pod", "absent", check=False).returncode == 1


@pytest.mark.sandbox
def test_the_sandbox_has_no_route_out_but_a_test_can_step_outside(cluster):
    def devices():
        return {name for _, name in socket.if_nameindex()}

    with Path("/proc/thread-self/net/route").open() as table:
        destinations = {line.split()[1] for line in table}
    assert "00000000" not in destinations
    assert devices() == {"lo", "switch", "port1"}
    with cluster.host_network():
        assert "switch" not in devices()
    assert "switch" in devices()


def test_a_test_without_the_cluster_is_outside_its_network():
    assert "switch" not in {name for _, name in socket.if_nameindex()}
