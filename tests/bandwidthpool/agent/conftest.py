import json
import os
import shutil

import pytest

from kubepace.bandwidthpool.agent.policy import plan
from kubepace.sandbox.commands import succeeds
from tests.bandwidthpool.agent.node import Node
from tests.bandwidthpool.agent.pools import Site
from tests.support.agent import Agent
from tests.support.iperf import load_iperf_image
from tests.support.space import Space

ONLY_NET_ADMIN = ("setpriv", "--bounding-set=-all,+net_admin", "--inh-caps=-all")
RIGHTS = [
    {"apiGroups": [group], "resources": [plural], "verbs": verbs}
    for group, plural, verbs in (
        ("", "pods", ["list", "watch"]),
        ("", "nodes", ["get"]),
        ("kubepace.io", "bandwidthpools", ["list", "watch"]),
        ("kubepace.io", "bandwidthreports", ["get", "create", "patch"]),
    )
]


@pytest.fixture
def node(monkeypatch):
    if os.geteuid() != 0 or not shutil.which("tc") or not succeeds("unshare", "--net", "true"):
        pytest.skip("needs root, tc and the right to make network namespaces")
    monkeypatch.setattr(plan, "SEARCH_SECONDS", 3.0)
    with Node() as made:
        yield made


@pytest.fixture
def site(cluster, api):
    load_iperf_image(cluster)
    made = Site(cluster, Space(api))
    yield made
    made.space.remove()
    made.kubectl("delete", "bwr", made.node, "--ignore-not-found")
    made.kubectl("delete", "clusterrole,clusterrolebinding", made.space.name, "--ignore-not-found")


@pytest.fixture
def agent(site, tmp_path):
    name = site.space.name
    kind = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    role = kind | {"metadata": {"name": name}, "rules": RIGHTS}
    site.kubectl("create", "-f", "-", input=json.dumps(role))
    account = f"--serviceaccount={name}:default"
    site.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", account)
    config = json.loads(site.kubectl("config", "view", "--flatten", "-o", "json").stdout)
    config["users"][0]["user"] = {
        "token": site.kubectl("create", "token", "default").stdout.strip()
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    flags = ("--kubeconfig", tmp_path / "kubeconfig", "-n", name)
    with Agent(site.cluster, tmp_path, site.node, *flags, prefix=ONLY_NET_ADMIN) as started:
        yield started
    assert "Traceback" not in started.log, started.log
