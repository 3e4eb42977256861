"""Recording from a real API server and kubelet, with no operator."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api_proxy import api_proxy, kubelet, write_kubeconfig
from tests.support.loopback import Answer
from tests.support.manifests import capped, job_spec, pod_spec, shell, sleeper
from tests.support.metrics_server import metrics_server
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

ROLE = Path(__file__).parents[3] / "examples" / "trace-rbac.yaml"


@pytest.fixture(scope="module")
def busy(api):
    space = Space(api)
    spinning = shell("while :; do :; done", resources=capped("50m"))
    space.create("pods", "spins", spec=pod_spec(spinning, restartPolicy="Always"))
    space.create("jobs", "done", spec=job_spec(sleeper(2, resources=capped("100m", memory="32Mi"))))
    wait_for(lambda: space.find("jobs", "done")["status"].get("completionTime"), "the Job")
    yield space
    space.remove()


def trace(env, *arguments, **options):
    command = [sys.executable, "-m", "kubepace", "trace", "--kubernetes", "-o", "-", *arguments]
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, **options)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout), ran.stderr


def measured(space, env):
    def probe():
        found, summary = trace(env, "-n", space.name, "--for", "1s")
        return (found, summary) if found["incomplete_tasks"][0].get("cpu_seconds") else None

    return wait_for(probe, "a sample")


def test_it_only_reads_and_agrees_with_kubectl(cluster, api, busy, tmp_path):
    with api_proxy(api, tmp_path) as proxy:
        live, summary = measured(busy, cluster.env | proxy.env)
    assert {request.method for request in proxy.requests} == {"GET"}
    assert not any("kubepace.io" in request.path for request in proxy.requests)
    assert "read from the API server's node proxy\n" in summary
    [task], [service], [node] = live["tasks"], live["incomplete_tasks"], live["slaves"]
    assert (task["job_id"], task["cpus"], task["mem"]) == ("done", 0.1, 32)
    assert (service["kind"], service["slave_id"]) == ("service", node["slave_id"])

    printed = cluster.kubectl("get", "jobs,pods,nodes", "-A", "-o", "json").stdout
    saved, _ = trace(cluster.env, "-n", busy.name, "-", input=printed)
    del service["cpu_seconds"], live["time_recording_started"]
    assert saved == live


def test_the_example_role_is_enough(cluster, api, busy, tmp_path):
    cluster.kubectl("apply", "-f", str(ROLE))
    account = f"--serviceaccount={busy.name}:default"
    cluster.kubectl(
        "create", "clusterrolebinding", busy.name, "--clusterrole=kubepace-trace", account
    )
    token = cluster.kubectl("create", "token", "default", "-n", busy.name).stdout.strip()
    settings = api.settings
    kubeconfig = write_kubeconfig(tmp_path / "config", settings.host, settings.ssl_ca_cert, token)
    found, summary = measured(busy, cluster.env | cluster.operator_env | {"KUBECONFIG": kubeconfig})
    assert "read from the kubelets directly\n" in summary
    assert ("Cannot" in summary, "Breaks" in summary, len(found["slaves"])) == (False, False, 1)


def test_metrics_server_serves_where_no_kubelet_does(cluster, api, busy, tmp_path):
    metrics = metrics_server(kubelet(cluster, api))

    def no_nodes(request):
        return Answer(status=403) if request.path.startswith("/api/v1/nodes") else metrics(request)

    with api_proxy(api, tmp_path, no_nodes) as proxy:
        found, summary = measured(busy, cluster.env | proxy.env)
    assert ("read from metrics-server\n" in summary, found["slaves"]) == (True, [])
