"""Argo CD's real controller installs the chart and the examples, and shows trouble.

The tests share one Git repository and the examples' two Applications, `kubepace` and `jobs`.
"""

import shutil

import pytest
import yaml

from kubepace.sandbox import BUSYBOX_IMAGE, throwaway_cluster
from kubepace.sandbox.commands import run
from tests.gitops.argo import argo_verdict
from tests.install.test_in_cluster import IMAGE, Site
from tests.support.adoption import paced_job
from tests.support.argo_cd import argo_cd, argocd, state
from tests.support.helm import NAMESPACE, ROOT, objects
from tests.support.image import operator_archive
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.pools import bandwidth_pool
from tests.support.space import condition
from tests.support.waiting import wait_for
from tests.support.webhook import WEBHOOKS, gates_a_pod

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

JOBS = "examples/gitops/jobs"
SMALL = {"max": "20m"}


@pytest.fixture(scope="module")
def synced(tmp_path_factory):
    with throwaway_cluster() as cluster:
        cluster.load_image(operator_archive())
        with argo_cd(cluster, tmp_path_factory.mktemp("argo")) as argo:
            for folder in ("charts", "crds", JOBS):
                shutil.copytree(ROOT / folder, argo.repository / folder, symlinks=True)
            report = argo.repository / JOBS / "report.yaml"
            job = yaml.safe_load(report.read_text())
            [container] = job["spec"]["job"]["template"]["spec"]["containers"]
            container.update(image=BUSYBOX_IMAGE, command=["sleep", "20"])
            report.write_text(yaml.safe_dump(job))
            argo.commit()

            chart, jobs = objects((ROOT / "examples/gitops/argocd/applications.yaml").read_text())
            kinds = {kind: {"enabled": True} for kind in ("pools", "scalers", "power")}
            chart["spec"]["source"]["helm"]["valuesObject"] |= IMAGE | kinds | {"replicas": 1}
            with cluster.network():
                for application in (chart, jobs):
                    argo.create(application)
                for name in ("kubepace", "jobs"):
                    argo.settle(name)
            yield argo


@pytest.fixture
def argo(synced):
    with synced.cluster.network():
        yield synced


def last_sync(argo, name):
    """When the last sync began, of an Application in which a fresh look finds no difference."""
    status = argo.refresh(name)
    assert status["sync"]["status"] == "Synced", argo.explain(name)
    return status["operationState"]["startedAt"]


def shown(status):
    """The health of each resource that has one, by name."""
    return {each["name"]: each["health"] for each in status["resources"] if "health" in each}


def wait_shown(argo, expected):
    def matches(status):
        found = {name: health["status"] for name, health in shown(status).items()}
        return status["sync"]["status"] == "Synced" and expected.items() <= found.items()

    return argo.wait("jobs", matches, expected)


def push(argo, *manifests):
    """Makes these the manifests beside the example's job, and returns the sync."""
    folder = argo.repository / JOBS
    (folder / "more.yaml").write_text(yaml.safe_dump_all(manifests))
    (folder / "kustomization.yaml").write_text("resources: [report.yaml, more.yaml]")
    sync = argo.push("jobs")
    assert sync["phase"] == "Succeeded", sync
    return sync


def in_wave(wave):
    metadata = {"name": f"wave-{wave}", "annotations": {"argocd.argoproj.io/sync-wave": str(wave)}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def ours(kind, name, **spec):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def live(argo, plural, name):
    return argo.api.call("GET", plural, "default", name)


def test_nothing_fights_over_what_the_operator_writes(argo):
    site = Site(argo.cluster)
    space = site.space()
    wait_for(lambda: gates_a_pod(space), "the webhook", 120, lambda: site.log, every=1)

    def certificates():
        secret = argo.api.call("GET", "secrets", NAMESPACE, "kubepace-webhook")
        [webhook] = argo.api.call("GET", WEBHOOKS, name=f"zz.kubepace.{NAMESPACE}")["webhooks"]
        return secret["data"], webhook["clientConfig"]["caBundle"]

    def finished():
        status = live(argo, "deadlinejobs", "report-1")["status"]
        return condition(status, "DeadlineMet").get("reason") == "OnTime" and status

    syncs = {name: last_sync(argo, name) for name in ("kubepace", "jobs")}
    issued, ended = certificates(), wait_for(finished, "the example's job", 180, lambda: site.log)
    for name, began in syncs.items():
        assert last_sync(argo, name) == began, "Argo CD has found something to heal"
        assert argo.sync(name, "ServerSideApply=true")["phase"] == "Succeeded"
        argo.settle(name)
    assert (certificates(), finished()) == (issued, ended)
    assert gates_a_pod(space)
    site.assert_well(replicas=1)


def test_a_job_at_risk_or_late_is_degraded_and_later_commits_and_waves_sync(argo):
    unplaced = job_spec(sleeper(1), pod={"nodeSelector": {"pool": "batch"}})
    troubled = [
        deadline_job("at-risk", cpu=SMALL, job=unplaced, work={"cpuSeconds": 1000}),
        deadline_job("missed", cpu=SMALL, deadline="1s"),
    ]
    push(argo, *troubled, in_wave(1))
    assert live(argo, "configmaps", "wave-1")
    status = wait_shown(argo, {"at-risk": "Degraded", "missed": "Degraded"})
    assert state(status) == ("Synced", "Degraded")

    later = push(argo, *troubled, deadline_job("next", cpu=SMALL), in_wave(1), in_wave(2))
    assert "retryCount" not in later
    assert live(argo, "configmaps", "wave-2")
    # It is the example's sync option that lets them pass.
    assert argo.sync("jobs", "ServerSideApply=true")["phase"] == "Failed"

    # With no commit and no refresh, Argo CD follows the job that now gets a node.
    argo.cluster.kubectl("label", "nodes", "--all", "pool=batch")
    status = wait_shown(argo, {"at-risk": "Healthy", "missed": "Degraded", "next": "Healthy"})
    for name, health in shown(status).items():
        now = argo_verdict(live(argo, "deadlinejobs", name))
        assert (health["status"], health["message"]) == now

    troubled[1]["metadata"]["annotations"] = {"argocd.argoproj.io/ignore-healthcheck": "true"}
    push(argo, troubled[1], in_wave(3))
    assert live(argo, "configmaps", "wave-3")
    argo.wait("jobs", lambda status: state(status) == ("Synced", "Healthy"), "its health")


def test_every_kind_that_belongs_in_git_shows_its_health_and_holds_up_no_wave(argo):
    machine = {"name": "absent", "command": {"connection": "absent", "address": "outlet-1"}}
    target = {"kind": "Deployment", "name": "absent"}
    healthy = [
        ours("PacingPolicy", "policy", mode="Enforce"),
        bandwidth_pool("pool"),
        {"apiVersion": "batch/v1", "kind": "Job"} | paced_job("labelled", job_spec(sleeper(5))),
    ]
    degraded = [
        ours("PacingPolicy", "bad-defaults", defaults={"deadline": "soon"}),
        bandwidth_pool("no-source", groups=[{"name": "far", "hosts": ["far.example"]}]),
        ours("LoadScaler", "no-target", target=target, replicas={"max": 2}),
        ours("PowerPool", "no-connection", nodes=[machine]),
        ours("CapacityRequest", "no-pool", pool="absent", count=1, resources={"cpu": "1"}),
    ]
    push(argo, *healthy, *degraded, in_wave(4))
    assert live(argo, "configmaps", "wave-4")
    expected = {each["metadata"]["name"]: "Healthy" for each in healthy}
    expected |= {each["metadata"]["name"]: "Degraded" for each in degraded}
    wait_shown(argo, expected)
    assert argo.refresh("jobs")["sync"]["status"] == "Synced"


@pytest.mark.parametrize(
    ("kind", "status", "health"),
    [
        ("PowerNode", {"conditions": [{"type": "Ready", "status": "True"}]}, "Healthy"),
        ("PowerNode", {"conditions": [{"type": "DriverFailing", "status": "True"}]}, "Degraded"),
        ("BandwidthReport", {"pods": [{"reason": "ForeignQdisc"}]}, "Degraded"),
        ("WorkHistory", {}, "Healthy"),
        ("WorkflowHistory", {}, "Healthy"),
        ("SavingsReport", {}, "Healthy"),
    ],
)
def test_its_interpreter_judges_the_kinds_that_kubepace_makes(argo, tmp_path, kind, status, health):
    settings, resource = tmp_path / "argocd-cm.yaml", tmp_path / "resource.yaml"
    settings.write_text(yaml.safe_dump(argo.api.call("GET", "configmaps", "argocd", "argocd-cm")))
    resource.write_text(yaml.safe_dump(ours(kind, "made") | {"status": status}))
    command = ("admin", "settings", "resource-overrides", "health", resource)
    judged = run(argocd(), *command, "--argocd-cm-path", settings, env=argo.cluster.env)
    assert f"STATUS: {health}" in judged.stdout
