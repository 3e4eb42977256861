"""What the values `power` and `clues` render. No cluster is needed."""

import pytest

from kubepace.common.configuration import load_settings
from kubepace.sandbox import ClusterError
from tests.install.rendered import named, rights
from tests.install.test_chart import PEERS, POWER, pod, settings
from tests.support.helm import NAMESPACE, render

ON = {"power": {"enabled": True}}
AGENT = {"agent": {"enabled": True}}


@pytest.fixture(scope="module")
def off():
    return render(AGENT)


@pytest.fixture(scope="module")
def on():
    return render(ON | AGENT)


@pytest.fixture(scope="module")
def full():
    placed = {"tolerations": [{"key": "system"}], "nodeSelector": {"role": "head"}}
    policy = {"networkPolicy": {"enabled": True, "cluesFrom": PEERS}}
    power = {"power": POWER["power"] | {"secretNames": ["bmc"], "releaseTimeoutSeconds": 60}}
    return render(POWER | placed | policy | power)


def test_power_is_off_by_default_and_may_only_be_listed(off):
    assert not settings(off).serves_power
    assert {each[3] for each in rights(off) if each[2].startswith(("power", "cap"))} == {"list"}
    assert {right[3] for right in rights(off) if right[2] == "nodes"} == {"get", "list", "watch"}
    assert "Job" not in {each["kind"] for each in off}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (ON | {"namespaces": ["batch"]}, "cannot go with namespaces"),
        ({"extraSettings": ON, "namespaces": ["batch"]}, "cannot go with namespaces"),
        ({"power": {"enabled": None}}, "enabled"),
        ({"power": {"secretNames": ["*"]}}, "secretNames"),
        ({"power": {"releaseTimeoutSeconds": 0}}, "releaseTimeoutSeconds"),
        ({"clues": POWER["clues"]}, "needs power.enabled"),
        (ON | {"clues": POWER["clues"] | {"pool": ""}}, "must name a PowerPool"),
        (ON | {"clues": POWER["clues"] | {"tokenSecret": {}}}, "tokenSecret is required"),
        (ON | {"clues": POWER["clues"] | {"port": 8080}}, "must differ"),
    ],
)
def test_wrong_values_are_refused(values, cause):
    with pytest.raises(ClusterError, match=f"(?s)failed: .*{cause}"):
        render(values)


def test_the_operator_learns_its_own_node(on, tmp_path, monkeypatch):
    [variable] = pod(on)["spec"]["containers"][0]["env"]
    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
    monkeypatch.setenv(variable["name"], "head.example")
    file = tmp_path / "config.yaml"
    file.write_text(named(on, "ConfigMap", "kubepace-config")["data"]["config.yaml"])
    power = load_settings(file, {}).power
    assert (power.enabled, power.own_node) == (True, "head.example")


def test_evictions_orders_and_requests_each_need_their_value(on, full):
    assert {right for right in rights(full) - rights(on) if right[2] != "secrets"} == {
        (None, "", "pods/eviction", "create", None),
        (None, "kubepace.io", "powernodes", "patch", None),
        (NAMESPACE, "kubepace.io", "capacityrequests", "create", None),
    }


def test_secrets_are_read_only_in_its_own_namespace_and_can_be_named(on, full):
    for rendered, name in ((on, None), (full, "bmc")):
        granted = {r for r in rights(rendered) if r[2] == "secrets" and r[4] != "kubepace-webhook"}
        assert granted == {(NAMESPACE, "", "secrets", "get", name)}


def test_the_agent_only_gains_a_view_of_the_machines(off, on):
    gained = rights(on, "kubepace-agent") - rights(off, "kubepace-agent")
    assert {right[2:4] for right in gained} == {("powernodes", "list"), ("powernodes", "watch")}


def test_the_hook_is_bounded_and_runs_where_the_operator_does(full):
    job = named(full, "Job", "kubepace-release")
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"
    hook, operator = job["spec"]["template"], pod(full)
    [container] = hook["spec"]["containers"]
    assert (container["args"][-1], job["spec"]["activeDeadlineSeconds"]) == ("--timeout=60s", 180)
    for key in ("serviceAccountName", "securityContext", "tolerations", "nodeSelector"):
        assert hook["spec"][key] == operator["spec"][key]
    assert container["securityContext"] == operator["spec"]["containers"][0]["securityContext"]
    selector = named(full, "Service")["spec"]["selector"]
    assert not selector.items() <= hook["metadata"]["labels"].items()


def test_clues_has_its_service_token_and_policy(full):
    clues, spec = settings(full).clues, pod(full)["spec"]
    [container] = spec["containers"]
    assert {"name": "clues", "containerPort": clues.port} in container["ports"]
    [port] = named(full, "Service", "kubepace-clues")["spec"]["ports"]
    assert (port["port"], port["targetPort"], clues.pool) == (8000, "clues", "rack")
    mounts = {each["mountPath"]: each["name"] for each in container["volumeMounts"]}
    volumes = {each["name"]: each.get("secret") for each in spec["volumes"]}
    items = [{"key": "list", "path": clues.token_file.name}]
    assert volumes[mounts[str(clues.token_file.parent)]] == {"secretName": "lrms", "items": items}
    opened = {"ports": [{"protocol": "TCP", "port": "clues"}], "from": PEERS}
    assert opened in named(full, "NetworkPolicy")["spec"]["ingress"]
