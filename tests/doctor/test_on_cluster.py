"""Each check passes and fails on a real cluster. A proxy stands in for an old one."""

import json
import shlex
import sys

import pytest
import yaml

from kubepace.api.crds import crd_files
from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.resource import Reason, Status
from kubepace.doctor import command, planner, reconciliation
from kubepace.sandbox import BUSYBOX_IMAGE
from kubepace.sandbox.pki import Authority
from tests.support.api_proxy import api_proxy, api_server, write_kubeconfig
from tests.support.fixtures import install_crds
from tests.support.gated import gated_pod
from tests.support.helm import render
from tests.support.loopback import Answer, dead_address, serving
from tests.support.service import Service
from tests.support.space import Space

pytestmark = pytest.mark.e2e

HOME = "doctor-system"
CRD = "loadscalers.kubepace.io"
LOGIN = {"username": "u", "passwordSecret": {"name": "login", "key": "password"}}


@pytest.fixture
def run(cluster, api, doctor, tmp_path):
    def ran(*arguments, kubeconfig=cluster.kubeconfig, settings=None):
        if settings is not None:
            (tmp_path / "settings").write_text(json.dumps(settings))
            arguments = (*arguments, "--config", tmp_path / "settings")
        return doctor("--kubeconfig", kubeconfig, *arguments, env=cluster.operator_env)

    return ran


@pytest.fixture
def as_account(cluster, api, tmp_path):
    def kubeconfig(namespace, name):
        token = cluster.kubectl("-n", namespace, "create", "token", name).stdout.strip()
        host, ca = api.settings.host, api.settings.ssl_ca_cert
        return write_kubeconfig(tmp_path / f"as-{name}", host, ca, token, namespace)

    return kubeconfig


@pytest.fixture(scope="module")
def marathon(cluster):
    with serving(lambda _: Answer(b"[]")) as server:
        yield server


@pytest.fixture(scope="module")
def chart(cluster, api, marathon):
    """The chart's objects, with pods that only sleep. Yields the settings file's text."""
    values = {
        "namespaces": [HOME],
        "replicas": 1,
        "connections": {"apps": {"type": "marathon", "url": marathon.url, "basicAuth": LOGIN}},
        "secrets": {"login": {"password": "open-sesame-0815"}},
        "extraEnv": [{"name": "KUBEPACE_ADOPTION__ENABLED", "value": "false"}],
        "adoption": {"enabled": False},
        "planner": {"enabled": False},
    }
    values |= {part: {"enabled": False} for part in ("crds", "admission", "userRoles")}
    objects = render(values, namespace=HOME)
    [deployment] = [each for each in objects if each["kind"] == "Deployment"]
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        del container[probe]
    container |= {"image": BUSYBOX_IMAGE, "command": ["sh", "-c", "sleep 600"], "resources": {}}
    [config] = [each for each in objects if each["kind"] == "ConfigMap"]
    text, manifests = config["data"]["config.yaml"], yaml.safe_dump_all(objects)
    cluster.kubectl("create", "namespace", HOME)
    cluster.kubectl("apply", "-f", "-", input=manifests)
    cluster.kubectl("-n", HOME, "rollout", "status", "deploy/kubepace")
    yield text
    cluster.kubectl("delete", "--wait=false", "--ignore-not-found", "-f", "-", input=manifests)
    cluster.kubectl("delete", "--wait=false", "namespace", HOME)


def test_a_healthy_cluster_passes_and_is_not_changed(run, api, tmp_path):
    with api_proxy(api, tmp_path) as proxy:
        run("--local", kubeconfig=proxy.env["KUBECONFIG"])
    writes = {each.path.rpartition("/")[2] for each in proxy.requests if each.method != "GET"}
    assert writes == {"selfsubjectaccessreviews"}
    passed = ("api-server", "version", "resize", "settings", "crds", "rights", "kubelets")
    passed += ("pacing", "resources", "instances", "planner", "overdue-pods", "kinds")
    assert run("-l", "a=b").results == dict.fromkeys(passed, "passed") | {"leader": "failed"}


def test_resources_that_are_unserved_unreadable_or_out_of_date(run, cluster, api, monkeypatch):
    space = Space(api)
    try:
        space.submit("job", suspend=True)
        run("--local", "-n", space.name).expect("resources", "passed")
        monkeypatch.setattr(reconciliation, "UNSERVED_SECONDS", -5)
        run("--local", "-n", space.name).expect("resources", "failed", "no status", "/job")
        for reason, result in (("InvalidSpec", "warning"), ("StatusNotWritten", "failed")):
            status = Status(observed_generation=1)
            status.set_stalled(Reason(reason, ""), 0)
            patch = json.dumps({"status": status.to_json()})
            job = ("-n", space.name, "deadlinejob/job", "--subresource=status")
            cluster.kubectl("patch", *job, "--type=merge", "-p", patch)
            run("--local", "-n", space.name).expect("resources", result, f"{space.name}/job")
        pod = {"kind": "Pod", "namespace": space.name, "name": "odd"}
        event = {"involvedObject": pod, "reason": "Unreadable", "source": {"component": "kubepace"}}
        space.create("events", "odd", **event)
        run("--local", "-n", space.name).expect("resources", "failed", f"Pod {space.name}/odd")
    finally:
        space.remove()


def test_a_pod_that_is_gated_past_its_time(run, api, monkeypatch):
    monkeypatch.setattr(planner, "LATE_SECONDS", 0)
    space = Space(api)
    try:
        gated_pod(space, "waiting", due_in=3600)
        run("--local", "-n", space.name).expect("overdue-pods", "passed", "of 1")
        gated_pod(space, "late", due_in=-60)
        report = run("--local", "-n", space.name)
        report.expect("overdue-pods", "failed", f"{space.name}/late", "release --overdue")
    finally:
        space.remove()


def test_a_webhook_without_its_configuration(run):
    settings = {"planner": {"webhook": {"configuration": "absent", "secret": "absent"}}}
    run(settings=settings).expect("webhook", "failed", "absent is missing", "helm upgrade")


def test_an_old_cluster(run, api, tmp_path):
    served = api_server(api).get("/api/v1")
    served["resources"] = [each for each in served["resources"] if each["name"] != "pods/resize"]
    answers = {"/api/v1": Answer(served), "/version": Answer({"gitVersion": "v1.32.9-eks-1"})}
    with api_proxy(api, tmp_path, lambda request: answers.get(request.path)) as proxy:
        report = run("--local", kubeconfig=proxy.env["KUBECONFIG"])
    report.expect("version", "failed", "v1.32.9", "1.33")
    report.expect("resize", "failed", "InPlacePodVerticalScaling")


def test_crds_that_are_old_missing_or_not_established(run, cluster):
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspend"
    rival = yaml.safe_load(crd_files()[f"{CRD}.yaml"])
    rival["metadata"]["name"] = "rivals.kubepace.io"
    rival["spec"]["names"] = {"plural": "rivals", "kind": "LoadScaler"}
    try:
        patch = json.dumps([{"op": "remove", "path": field}])
        cluster.kubectl("patch", "crd", CRD, "--type=json", "-p", patch)
        run("--local").expect("crds", "failed", "older than this release", "spec.suspend")
        cluster.kubectl("delete", "crd", CRD)
        run("--local").expect("crds", "failed", "missing: loadscalers", "kubepace crds |")
        cluster.kubectl("create", "-f", "-", input=json.dumps(rival))
        cluster.kubectl("apply", "-f", "-", input=crd_files()[f"{CRD}.yaml"])
        run("--local").expect("crds", "failed", "loadscalers is not established")
    finally:
        cluster.kubectl("delete", "--ignore-not-found", "crd", "rivals.kubepace.io", CRD)
        install_crds(cluster)


def test_a_user_without_rights_is_told_what_is_unknown(run, as_account, api, tmp_path):
    report = run(kubeconfig=as_account("default", "default"))
    report.expect("rights", "failed", "deadlinejobs.kubepace.io", "examples/rbac.yaml")
    report.expect("planner", "warning", "all pods and nodes", "planner.readCluster")
    for name in ("deployment", "crds", "leader", "kubelets", "overdue-pods"):
        report.expect(name, "unchecked")
    expired = write_kubeconfig(tmp_path / "old", api.settings.host, api.settings.ssl_ca_cert, "x")
    run(kubeconfig=expired).expect("api-server", "failed", "expired")


def test_sources_of_cpu_time_that_fail(doctor, cluster, api, tmp_path):
    with dead_address(listening=False) as address:
        env = {"KUBEPACE_KUBELET__ENDPOINTS": json.dumps(dict.fromkeys(cluster.nodes, address))}
        flags = ("--kubeconfig", cluster.kubeconfig, "--local")
        doctor(*flags, env=env).expect("kubelets", "failed", "0 of 1", "did not answer")
        report = doctor(*flags, env=env | {"KUBEPACE_USAGE__SOURCE": "metrics-server"})
    report.expect("kubelets", "warning", "BandwidthPools")
    report.expect("metrics-server", "failed", "not installed")


def test_a_machine_that_was_just_switched_off_is_not_tried(run, cluster):
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "asleep"},
        "spec": {"taints": [{"key": POWER_OFF_TAINT, "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    cluster.kubectl("create", "-f", "-", input=json.dumps(node))
    try:
        run("--local").expect("kubelets", "passed", "1 of 1")
    finally:
        cluster.kubectl("delete", "node", "asleep")


def test_a_metrics_server_that_answers(run, api, tmp_path):
    def stand_in(request):
        return Answer({"items": []}) if "metrics.k8s.io" in request.path else None

    with api_proxy(api, tmp_path, stand_in) as proxy:
        settings = {"usage": {"source": "metrics-server"}}
        run(kubeconfig=proxy.env["KUBECONFIG"], settings=settings).expect(
            "metrics-server", "passed"
        )


def test_a_lease_that_is_stale_or_has_no_namespace(run, api, tmp_path, monkeypatch):
    monkeypatch.setattr(reconciliation, "ACTING_SECONDS", 1)
    spec = {"holderIdentity": "gone", "renewTime": "2999-01-01T00:00:00.000000Z"}
    api.call("POST", "leases", "default", json={"metadata": {"name": "stale"}, "spec": spec})
    run(settings={"leaderElection": {"name": "stale"}}).expect("leader", "failed", "gone has stop")
    with api_proxy(api, tmp_path) as proxy:
        lost = write_kubeconfig(tmp_path / "lost", proxy.url, namespace="lost")
        run("--local", kubeconfig=lost).expect("leader", "failed", "create namespace lost")


def test_an_installed_operator_from_outside_and_from_its_pod(
    run, doctor, chart, cluster, api, as_account, marathon, tmp_path, monkeypatch
):
    run("-n", HOME).expect("leader", "failed", f"nobody holds Lease {HOME}/kubepace", "logs")
    config, account = tmp_path / "config.yaml", as_account(HOME, "kubepace")
    config.write_text(chart)
    words = [sys.executable, "-m", "kubepace", "run", "--config", config, "--kubeconfig", account]
    operator = Service(words, cluster.env | cluster.operator_env, tmp_path / "log")
    try:
        operator.start()
        outside = run("-n", HOME)
        assert set(outside.results.values()) == {"passed"}, outside.text
        outside.expect("rights", "passed", f"ServiceAccount {HOME}/kubepace")
        outside.expect("kubelets", "passed", "from here")
        outside.expect("connection/apps", "passed", "from here")
        assert marathon.requests[-1].headers["Authorization"].startswith("Basic ")
        assert "open-sesame" not in outside.text
        assert "deployment" not in run("-n", "default").checks

        # What the printed command meets in the pod: its account's files, and no kubeconfig.
        exec_, _, inside = outside.body["notes"][0].partition("from there: ")[2].partition(" -- ")
        kubectl = shlex.split(exec_)[1:]
        *_, path = shlex.split(inside)
        assert inside == f"kubepace doctor --config {command.CHART_CONFIG}"
        assert cluster.kubectl(*kubectl, "--", "cat", path).stdout == chart
        for name in ("token", "ca.crt", "namespace"):
            file = f"/var/run/secrets/kubernetes.io/serviceaccount/{name}"
            (tmp_path / name).write_text(cluster.kubectl(*kubectl, "--", "cat", file).stdout)
        monkeypatch.setattr("kubepace.kube.kubeconfig.SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setattr(command, "CHART_CONFIG", config)
        host, _, port = api.settings.host.removeprefix("https://").rpartition(":")
        env = {"KUBECONFIG": None, "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        within = doctor(env=cluster.operator_env | env)
        assert {n for n, result in within.results.items() if result != "passed"} == {"crds"}
        within.expect("crds", "unchecked", "are served")
    finally:
        operator.stop()


def test_from_outside_only_a_kubelets_certificate_is_sure_to_fail_for_the_pod_too(
    doctor, chart, cluster, tmp_path
):
    def with_kubelets_at(address):
        env = {"KUBEPACE_KUBELET__ENDPOINTS": json.dumps(dict.fromkeys(cluster.nodes, address))}
        return doctor("--kubeconfig", cluster.kubeconfig, "-n", HOME, env=env)

    with dead_address(listening=False) as address:
        with_kubelets_at(address).expect("kubelets", "unchecked", "exec deploy/kubepace")
    own_making = Authority(tmp_path / "ca").issue("kubelet", names=cluster.nodes)
    with serving(lambda _: Answer(), own_making) as kubelet:
        with_kubelets_at(kubelet.address).expect("kubelets", "failed", "serverTLSBootstrap")
        skip = "KUBEPACE_KUBELET__INSECURE_SKIP_TLS_VERIFY=true"
        cluster.kubectl("-n", HOME, "set", "env", "deploy/kubepace", skip)
        with_kubelets_at(kubelet.address).expect("kubelets", "unchecked", "not trusted")
    assert kubelet.requests == []


def test_an_installed_operator_that_is_broken(run, chart, cluster):
    def kubectl(*arguments):
        cluster.kubectl("-n", HOME, *arguments)

    kubectl("delete", "rolebinding", f"kubepace:{HOME}")
    kubectl("delete", "secret", "login")
    kubectl("scale", "deploy/kubepace", "--replicas=0")
    report = run("-n", HOME)
    report.expect("deployment", "failed", "--replicas=1")
    report.expect("rights", "failed", f"deadlinejobs.kubepace.io in {HOME}", "helm upgrade")
    report.expect(
        "connection/apps", "failed", f"Secret {HOME}/login cannot be read: it does not exist"
    )
    kubectl("set", "env", "deploy/kubepace", "KUBEPACE_WORKERS=0")
    run("-n", HOME).expect("settings", "failed", "workers")
