"""The API server or a node is away."""

import time

import pytest
import requests

from tests.e2e.faults.scenarios import jobs
from tests.support.space import condition, held_cpu, seconds

# The cluster's network is this scenario's alone, so any port is free.
PORT = 9464
OUTAGE_SECONDS = 60


def probe(path):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{PORT}{path}", timeout=10)


def leadership():
    lines = probe("/metrics").text.splitlines()
    [value] = [line.split()[-1] for line in lines if line.startswith("kubepace_leader")]
    return float(value)


def api_server_down(stage):
    space, operator = stage.space, stage.operator(monitoring={"port": PORT})
    pod = jobs.start_paced(space)
    jobs.submit_sleeper(space, "brief", 30)
    space.wait_cpu("brief")
    assert leadership() == 1

    stage.cluster.stop_api_server()
    back_at = time.time() + OUTAGE_SECONDS
    try:
        while time.time() < back_at:
            assert probe("/healthz").status_code == 200, operator.log
            time.sleep(2)
        assert leadership() == 0
        with pytest.raises(requests.ConnectionError):
            space.items("pods")
    finally:
        stage.cluster.start_api_server()
    jobs.hurry(space, 90)

    jobs.assert_on_time_in(space, pod)
    jobs.assert_ran_once(space, "brief")
    [brief] = space.pods("brief")[0]["status"]["containerStatuses"]
    assert seconds(brief["state"]["terminated"]["finishedAt"]) < back_at
    assert operator.process.poll() is None
    assert leadership() == 1


def node_cut(stage):
    space, cluster = stage.space, stage.cluster
    stage.operator()
    impatient = [
        {"key": f"node.kubernetes.io/{taint}", "effect": "NoExecute", "tolerationSeconds": 1}
        for taint in ("unreachable", "not-ready")
    ]
    # With a grace period, the lost pod lingers as Running beside its replacement.
    lost = jobs.start_paced(space, {"tolerations": impatient, "terminationGracePeriodSeconds": 5})
    node = lost["spec"]["nodeName"]

    cluster.power_off(node)
    jobs.hurry(space, 170)
    space.wait_condition(jobs.NAME, "AtRisk", timeout=90)

    def replacement_is_raised():
        others = [pod for pod in space.pods(jobs.NAME) if pod["spec"].get("nodeName") != node]
        return any((held_cpu(pod) or 0) > jobs.LEAST for pod in others)

    space.wait(jobs.NAME, replacement_is_raised, "a raised replacement", timeout=130)
    ready = condition(stage.api.call("GET", "nodes", name=node)["status"], "Ready")
    assert ready["status"] == "Unknown"
    # Kubernetes completes no Job while one of its pods is still terminating.
    cluster.power_on(node)

    assert jobs.assert_on_time_in_a_replacement(space, lost)["spec"]["nodeName"] != node
