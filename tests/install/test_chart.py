"""What the chart renders and refuses. No cluster is needed."""

import json
import re
from unittest.mock import Mock

import pytest
import yaml

from kubepace.api.deadlinejob.spec import SUPERVISOR_CPU_MAX
from kubepace.api.prices import Prices
from kubepace.api.settings import Settings
from kubepace.deadlinejob.release import read_ceilings
from kubepace.sandbox import ClusterError
from kubepace.sandbox.commands import run
from tests.install.rendered import named, rights
from tests.support.helm import CHART, NAMESPACE, ROOT, helm, objects, render

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
PEERS = [{"namespaceSelector": {"matchLabels": {"team": "watch"}}}]
CONNECTIONS = {
    "metrics": {
        "type": "prometheus",
        "url": "https://prometheus.example",
        "bearerTokenSecret": {"name": "metrics", "key": "token"},
    },
    "apps": {
        "type": "marathon",
        "url": "https://marathon.example",
        "dcos": {"uid": "kubepace", "passwordSecret": {"name": "dcos", "key": "password"}},
        "grants": [{"namespace": "batch", "prefix": "", "create": True}],
    },
    "provider": {"type": "command", "command": ["/opt/hooks/set-rate", "{rate}"]},
    "hook": {"type": "webhook", "url": "https://hook.example/rates?team=a"},
}
EVERYTHING = {
    "namespaces": ["batch", "123"],
    "selector": "shard in (a, b)",
    "planner": {"readCluster": True},
    "kubelet": {"ca": PEM, "addressType": "Hostname"},
    "connections": CONNECTIONS,
    "secrets": {"dcos": {"password": "{{ a: b }}"}},
    "supervisor": {
        "enabled": True,
        "tokenSecret": {"name": "callers", "key": "list"},
        "settings": {"namespace": "batch", "maxBodyBytes": 2**20},
        "service": {"type": "LoadBalancer"},
    },
    "agent": {"enabled": True, "namespace": "shapers"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "watch"}},
    "alerts": {"enabled": True},
    "dashboard": {"enabled": True},
    "networkPolicy": {"enabled": True, "monitoringFrom": PEERS, "egress": [{"to": PEERS}]},
    "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
    "tolerations": [{"operator": "Exists"}],
}
KINDS = {"pools": {"enabled": True}, "scalers": {"enabled": True}}
POWER = {
    "power": {"enabled": True, "drain": True},
    "clues": {"enabled": True, "pool": "rack", "tokenSecret": {"name": "lrms", "key": "list"}},
}


@pytest.fixture(scope="module")
def plain():
    return render()


@pytest.fixture(scope="module")
def full():
    return render(EVERYTHING)


def pod(rendered):
    return named(rendered, "Deployment")["spec"]["template"]


def settings(rendered):
    text = named(rendered, "ConfigMap", "kubepace-config")["data"]["config.yaml"]
    return Settings.model_validate(yaml.safe_load(text))


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize("values", [{}, EVERYTHING, POWER], ids=["none", "everything", "power"])
def test_helm_lint_passes(major, values, tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(values))
    options = ("--strict", "--kube-version=1.34.0", "--values", tmp_path / "values.json")
    assert "0 chart(s) failed" in run(helm(major), "lint", CHART, *options).stdout


def test_helm_3_renders_the_same(full):
    assert render(EVERYTHING, major=3) == full


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"replicas": -1}, "replicas"),
        ({"planner": None}, "--reset-then-reuse-values"),
        ({"image": {"pullPolicy": "Sometimes"}}, "pullPolicy"),
        ({"namespaces": ["*"]}, "namespaces"),
        ({"namespaces": ["a", "a"]}, "namespaces"),
        ({"usage": {"source": "guess"}}, "source"),
        ({"usage": {"source": "prometheus"}}, "usage.connection must name"),
        ({"kubelet": {"ca": "/a/path"}}, "kubelet"),
        ({"kubelet": {"ca": PEM, "caFile": "/ca"}}, "only one of"),
        ({"connections": {"a": {"url": "https://a.example"}}}, "type"),
        ({"connections": {"a": {"type": "command", "command": "set-rate 1"}}}, "command"),
        ({"agent": {"maxUnavailable": "0%"}}, "maxUnavailable"),
        ({"agent": {"enabled": True, "serviceAccount": {"name": "kubepace"}}}, "of its own"),
        ({"scalableKinds": [{"group": "apps", "kind": "Deployment"}]}, "resource"),
        ({"scalableKinds": [{"group": "*", "kind": "Any", "resource": "*"}]}, "scalableKinds"),
        ({"scalableKinds": "Deployment"}, "scalableKinds"),
        ({"mode": "Observe"}, "mode"),
        ({"admission": {"maxCpu": "lots"}}, "maxCpu"),
        ({"leaderElection": {"enabled": False}}, "replicas must be 1"),
        ({"planner": {"webhook": {"port": 8080}}}, "must differ"),
        ({"supervisor": {"enabled": True, "port": 8080}}, "must differ"),
        ({"supervisor": {"enabled": True}, "namespaces": ["batch"]}, "one of namespaces"),
        ({"supervisor": {"tokenSecret": {"name": "callers"}}}, "key"),
        ({"supervisor": {"enabled": True}}, "supervisor.settings.allowedNetworks="),
    ],
)
def test_wrong_values_are_refused(values, cause):
    with pytest.raises(ClusterError, match=f"(?s)failed: .*{cause}"):
        render(values)


def routes(**cpu):
    given = {"allowedNetworks": ["192.0.2.0/24"]} | ({"cpu": cpu} if cpu else {})
    return {"supervisor": {"enabled": True, "settings": given}}


@pytest.mark.parametrize(
    ("values", "enough", "too_low"),
    [
        (routes(), str(SUPERVISOR_CPU_MAX), str(SUPERVISOR_CPU_MAX - 0.001)),
        (routes(min=1), 2, 1),
        (routes(max=2.007), "2007m", "2006m"),
        (routes(max="500m"), "0.5", "499m"),
        ({"extraSettings": {"supervisor": {"cpu": {"max": 100}}}}, 100, 64),
    ],
)
def test_the_ceiling_must_admit_the_supervisors_jobs(values, enough, too_low):
    render(values | {"admission": {"maxCpu": enough}})
    with pytest.raises(ClusterError, match=rf"admission.maxCpu \({too_low}\) must be at least"):
        render(values | {"admission": {"maxCpu": too_low}})


@pytest.mark.parametrize("admission", [{"enabled": False}, {"maxCpu": None}])
def test_with_no_ceiling_the_supervisor_may_have_any_size(admission):
    assert settings(render(routes(max=100) | {"admission": admission})).supervisor.cpu.max == 100


def test_with_no_values_two_replicas_serve_every_namespace(plain):
    assert named(plain, "Deployment")["spec"]["replicas"] == 2
    assert named(plain, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    loaded = settings(plain)
    assert (loaded.namespaces, loaded.supervisor, loaded.leader_election.enabled) == (
        [],
        None,
        True,
    )
    optional = {"ServiceMonitor", "PrometheusRule", "NetworkPolicy", "DaemonSet"}
    assert not optional & {each["kind"] for each in plain}


def test_values_reach_the_operator(full):
    loaded = settings(full)
    assert (loaded.namespaces, set(loaded.connections)) == (["batch", "123"], set(CONNECTIONS))
    assert (loaded.supervisor.namespace, loaded.supervisor.max_body_bytes) == ("batch", 2**20)
    assert named(full, "ConfigMap", "kubepace-config")["data"][loaded.kubelet.ca_file.name] == PEM
    mounts = {each["mountPath"] for each in pod(full)["spec"]["containers"][0]["volumeMounts"]}
    assert {str(loaded.kubelet.ca_file.parent), str(loaded.supervisor.token_file.parent)} <= mounts


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        ({"tag": "7"}, "team/pace:7"),
        ({"tag": 12345678}, "team/pace:12345678"),
        ({"digest": "sha256:" + "0" * 64}, "team/pace@sha256:" + "0" * 64),
    ],
)
def test_the_image_is_named_as_usual(image, reference):
    values = {"image": {"repository": "team/pace", "pullPolicy": "Always"} | image}
    [container] = pod(render(values))["spec"]["containers"]
    assert (container["image"], container["imagePullPolicy"]) == (reference, "Always")


@pytest.mark.parametrize("values", [{"workers": 8}, {"extraSettings": {"workers": 8}}])
def test_a_change_of_settings_rolls_the_pods(plain, values):
    changed = render(values)
    assert settings(changed).workers == 8
    assert pod(changed)["metadata"]["annotations"] != pod(plain)["metadata"]["annotations"]


def test_the_prices_are_the_operators_defaults_or_text_as_from_helm_set(plain):
    assert settings(plain).prices == Prices()
    given = {"coreHour": "0.05", "currency": "EUR"}
    assert settings(render({"prices": given})).prices == Prices(core_hour=0.05, currency="EUR")


def test_without_an_election_two_pods_never_overlap_and_a_release_is_still_heard():
    alone = render({"leaderElection": {"enabled": False}, "replicas": 1})
    assert named(alone, "Deployment")["spec"]["strategy"] == {"type": "Recreate"}
    assert (NAMESPACE, "coordination.k8s.io", "leases", "get", "kubepace") in rights(alone)


def test_an_uninstall_restores_pods_within_a_time_limit_but_a_plain_template_does_not():
    def hooks(values, *args):
        return [each for each in render(values, *args) if each["kind"] == "Job"]

    live = "--api-versions=batch/v1/Job"
    [job] = hooks({"uninstall": {"timeoutSeconds": 30}}, live)
    args = job["spec"]["template"]["spec"]["containers"][0]["args"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"
    assert (args[:3], args[-1]) == (["release", "--jobs", "--uninstall"], "--timeout=30s")
    assert job["spec"]["activeDeadlineSeconds"] == 150
    [job] = hooks({"uninstall": {"restorePods": False}}, live)
    args = job["spec"]["template"]["spec"]["containers"][0]["args"]
    assert args[:3] == ["release", "--overdue", "--uninstall"]
    neither = {"uninstall": {"restorePods": False}, "planner": {"enabled": False}}
    assert hooks(neither, live) == hooks({}) == []


@pytest.mark.parametrize(
    ("values", "in_batch", "elsewhere"),
    [
        ({}, 64, 64),
        ({"admission": {"maxCpu": "1500m"}, "namespaces": ["batch"]}, 1.5, None),
        ({"admission": {"enabled": False}}, None, None),
    ],
)
async def test_the_operator_and_a_release_find_the_same_ceiling(values, in_batch, elsewhere):
    rendered = render(values)

    async def get(path, _):
        kind = "ValidatingAdmissionPolicy" + "Binding" * path.endswith("bindings")
        return {"items": [each for each in rendered if each["kind"] == kind]}

    found = await read_ceilings(Mock(get=get), None, has_settings=False)
    assert (found.of("batch"), found.of("shop")) == (in_batch, elsewhere)
    assert settings(rendered).max_cpu == in_batch


def test_selectors_and_ports_find_their_targets(full):
    labels = pod(full)["metadata"]["labels"].items()
    ports = {port["name"] for port in pod(full)["spec"]["containers"][0]["ports"]}
    for name in ("kubepace", "kubepace-supervisor", "kubepace-webhook"):
        service = named(full, "Service", name)["spec"]
        assert service["selector"].items() <= labels
        assert service["ports"][0]["targetPort"] in ports
    policy = named(full, "NetworkPolicy")["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= labels
    assert {rule["ports"][0]["port"] for rule in policy["ingress"]} == ports
    assert (policy["ingress"][0]["from"], policy["policyTypes"]) == (PEERS, ["Ingress", "Egress"])
    wanted = named(full, "ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    services = [each["metadata"] for each in full if each["kind"] == "Service"]
    assert [each["name"] for each in services if wanted <= each["labels"].items()] == ["kubepace"]


def test_crds_are_kept_and_can_be_left_out(plain):
    crds = [each for each in plain if each["kind"] == "CustomResourceDefinition"]
    assert {each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in crds} == {"keep"}
    files = [objects(file.read_text())[0] for file in sorted((ROOT / "crds").iterdir())]
    assert [each["spec"] for each in crds] == [each["spec"] for each in files]
    assert render({"crds": {"enabled": False}}) == [each for each in plain if each not in crds]


def test_no_right_is_wide(plain, full):
    for namespace, group, resource, verb, name in rights(plain) | rights(full):
        assert "*" not in f"{group}{resource}{verb}{name}"
        assert not re.search("/(proxy|exec|attach|portforward)$", resource)
        assert verb not in {"bind", "escalate", "impersonate"}
        if resource == "secrets":
            assert namespace == NAMESPACE
            assert verb == "get" or (verb, name) == ("patch", "kubepace-webhook")
        if group == "admissionregistration.k8s.io":
            assert name == f"zz.kubepace.{NAMESPACE}"


def test_only_the_secrets_of_the_webhook_and_of_connections_can_be_read(plain, full):
    own = {"kubepace-webhook"}
    assert {right[4] for right in rights(plain) if right[2] == "secrets"} == own
    assert {right[4] for right in rights(full) if right[2] == "secrets"} == own | {
        "metrics",
        "dcos",
    }


def test_named_namespaces_confine_the_rights():
    granted = rights(render(EVERYTHING | {"planner": {}}))
    everywhere = {right[2] for right in granted if right[0] is None}
    assert everywhere == {"nodes", "nodes/stats", "bandwidthreports"}
    assert {right[0] for right in granted if right[2] == "pods/resize"} == {"batch", "123"}


def test_without_adoption_only_the_supervisors_routes_create_deadline_jobs():
    routes = {"enabled": True, "settings": {"namespace": "batch", "tokenFile": "/tokens"}}
    values = {"namespaces": ["batch", "other"], "adoption": {"enabled": False}}
    granted = rights(render(values | {"supervisor": routes, "connections": CONNECTIONS}))
    assert {right[0] for right in granted if right[2:4] == ("deadlinejobs", "create")} == {"batch"}


@pytest.mark.parametrize(
    ("apis", "given", "user"),
    [
        ("apps/v1", {}, {"runAsUser": 65532, "runAsGroup": 65532}),
        ("security.openshift.io/v1", {}, {}),
        ("security.openshift.io/v1", {"runAsUser": 1000680000}, {"runAsUser": 1000680000}),
    ],
)
def test_openshift_is_left_to_assign_the_user(apis, given, user):
    values = {"podSecurityContext": given, "power": {"enabled": True}}
    rendered = render(values, f"--api-versions={apis}")
    pods = [each["spec"]["template"] for each in rendered if each["kind"] in ("Deployment", "Job")]
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert len(pods) > 1
    assert [pod["spec"]["securityContext"] for pod in pods] == [restricted | user] * len(pods)


@pytest.mark.parametrize(
    ("usage", "groups"),
    [
        ({"source": "metrics-server"}, {"metrics.k8s.io"}),
        ({"source": "prometheus", "connection": "metrics"}, set()),
    ],
)
def test_rights_follow_the_usage_source(usage, groups):
    rendered = render({"usage": usage, "connections": CONNECTIONS, "namespaces": ["batch"]})
    assert settings(rendered).usage.source == usage["source"]
    everywhere = {right[2] for right in rights(rendered) if right[0] is None and right[4] is None}
    assert everywhere == set()
    assert {right[1] for right in rights(rendered) if "metrics" in right[1]} == groups


@pytest.mark.parametrize(
    "values",
    [
        {"agent": {"enabled": True}},
        {"pools": {"readKubelets": True}},
        {"pools": {"annotatePods": True}},
    ],
)
def test_pools_of_pods_need_the_kubelets(values):
    rendered = render(values | {"usage": {"source": "metrics-server"}, "scalableKinds": []})
    granted = {right[2:4] for right in rights(rendered, "kubepace")}
    assert {("nodes", "get"), ("nodes/stats", "get")} <= granted


def test_the_example_grants_what_the_chart_does():
    """But for Secrets and Leases, whose names only the chart knows."""

    def loosely(granted):
        return {right[:4] if right[2] in {"secrets", "leases"} else right for right in granted}

    chart = render({"connections": CONNECTIONS} | routes() | POWER | KINDS)
    example = objects((ROOT / "examples" / "rbac.yaml").read_text())
    assert loosely(rights(example)) == loosely(rights(chart))
