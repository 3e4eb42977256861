"""The chart serves only pacing by default, and no upgrade drops a kind in silence."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
import requests
import yaml

from kubepace.api.names import FINALIZER
from kubepace.sandbox.commands import run
from tests.e2e.test_upgrade import RELEASE
from tests.install.rendered import named, rights
from tests.support.adoption import wait_told
from tests.support.api_proxy import write_kubeconfig
from tests.support.helm import CHART, ROOT, helm, objects, render
from tests.support.loopback import dead_address
from tests.support.operator import Operator
from tests.support.pools import bandwidth_pool
from tests.support.rack import MERGE, manifest
from tests.support.scalers import load_scaler
from tests.support.space import Space
from tests.support.waiting import wait_for

ROLLOUTS = [{"group": "argoproj.io", "kind": "Rollout", "resource": "rollouts"}]
# No pod is started, and nothing is installed that would touch the other tests of the cluster.
INERT = {"replicas": 0} | {part: {"enabled": False} for part in ("crds", "admission", "userRoles")}
NO_PLANNER = {"planner": {"enabled": False}}


def settings_in(rendered):
    return yaml.safe_load(named(rendered, "ConfigMap", "kubepace-config")["data"]["config.yaml"])


def served(settings):
    return {kind for kind in ("pools", "scalers", "power") if settings[kind]["enabled"]}


def test_by_default_the_other_kinds_can_only_be_listed():
    granted = rights(render())
    assert not {"apps", "autoscaling"} & {right[1] for right in granted}
    others = ("bandwidth", "loadscalers", "power", "capacity")
    assert {right[3] for right in granted if right[2].startswith(others)} == {"list"}


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({}, set()),
        ({"pools": {"enabled": True}}, {"pools"}),
        ({"scalers": {"enabled": True}}, {"scalers"}),
        ({"power": {"enabled": True}}, {"power"}),
        ({"pools": {"annotatePods": True}, "scalableKinds": []}, {"pools", "scalers"}),
        ({"pools": {"readKubelets": True}}, {"pools"}),
        ({"agent": {"enabled": True}}, {"pools"}),
        ({"agent": {"enabled": True}, "pools": {"enabled": False}}, set()),
    ],
)
def test_each_kind_is_one_value_and_its_other_values_imply_it(values, kinds):
    assert served(settings_in(render(values))) == kinds


def test_the_manifests_serve_pools_and_scalers():
    shipped = objects((ROOT / "manifests" / "install.yaml").read_text())
    assert served(settings_in(shipped)) == {"pools", "scalers"}


class Release:
    def __init__(self, cluster, space):
        self.cluster, self.space = cluster, space

    def helm(self, *words, values=None, major=4):
        command = (helm(major), *words, f"--namespace={self.space.name}")
        text = json.dumps(INERT | (values or {}))
        return run(*command, input=text, env=self.cluster.env, timeout=200, check=False)

    def try_upgrade(self, values, major=4):
        words = ("upgrade", "--install", "kubepace", CHART, "--reset-values", "--values=-")
        return self.helm(*words, values=NO_PLANNER | values, major=major)

    def upgrade(self, values, major=4):
        """Returns the operator's new settings."""
        done = self.try_upgrade(values, major)
        assert done.returncode == 0, done.stderr
        self.notes = done.stdout
        config = self.space.find("configmaps", "kubepace-config")
        return yaml.safe_load(config["data"]["config.yaml"])


@pytest.fixture
def release(cluster, api):
    release = Release(cluster, Space(api))
    yield release
    release.helm("uninstall", "kubepace", "--no-hooks")
    release.space.remove()


@pytest.mark.e2e
@pytest.mark.parametrize("major", [3, 4])
def test_an_upgrade_from_the_last_release_keeps_only_the_kinds_in_use(release, major, tmp_path):
    space, scope = release.space, {"namespaces": [release.space.name]}
    run("git", "-C", ROOT, "archive", f"--output={tmp_path}/old.tar", RELEASE, "charts")
    run("tar", "-x", "-C", tmp_path, "-f", tmp_path / "old.tar")
    words = ("install", "kubepace", tmp_path / "charts" / "kubepace", "--values=-")
    older = release.helm(*words, values=scope | {"scalableKinds": ROLLOUTS}, major=major)
    assert older.returncode == 0, older.stderr
    space.api.call("POST", "loadscalers", space.name, json=load_scaler("web"))

    kept = release.upgrade(scope, major)
    assert (served(kept), kept["scalableKinds"]) == ({"scalers"}, ROLLOUTS)
    assert f"{space.name}/web is one" in release.notes

    space.api.call("POST", "bandwidthpools", space.name, json=bandwidth_pool("late"))
    assert served(release.upgrade(scope, major)) == {"scalers"}, "a tenant switches nothing on"
    assert served(release.upgrade(scope | {"scalers": {"enabled": False}}, major)) == set()
    assert f"{space.name}/web is no longer served" in release.notes


@pytest.mark.e2e
def test_power_goes_off_only_once_its_pools_are_released(release):
    api, name = release.space.api, release.space.name
    release.upgrade({"power": {"enabled": True}})
    pool = manifest("PowerPool", name, {"nodes": []})
    pool["metadata"]["finalizers"] = [FINALIZER]
    api.call("POST", "powerpools", json=pool)
    try:
        refused = release.try_upgrade({})
        assert refused.returncode == 1
        assert f"PowerPool {name} still manages machines" in refused.stderr
    finally:
        released = {"metadata": {"finalizers": None}}
        api.call("PATCH", "powerpools", name=name, json=released, headers=MERGE)
    try:
        assert "power" not in served(release.upgrade({}))
    finally:
        api.call("DELETE", "powerpools", name=name)


@pytest.mark.e2e
def test_with_the_default_rights_it_paces_and_warns_of_what_it_does_not_serve(release, tmp_path):
    cluster, space, api = release.cluster, release.space, release.space.api
    values = {"selector": f"test={space.name}", "adoption": {"enabled": True}}
    settings, labels = release.upgrade(values), {"test": space.name}
    left = []
    with ExitStack() as cleanup:
        for plural, namespace, body in [
            ("loadscalers", space.name, load_scaler("web")),
            ("bandwidthpools", space.name, bandwidth_pool("web")),
            ("powerpools", None, manifest("PowerPool", space.name, {"nodes": []})),
        ]:
            body["metadata"]["labels"] = labels
            left.append(api.call("POST", plural, namespace, json=body))
        cleanup.callback(api.call, "DELETE", "powerpools", name=space.name)
        with dead_address(listening=False) as metrics, dead_address(listening=False) as page:
            settings["monitoring"] = {"port": int(metrics.partition(":")[2])}
            settings["statusPage"] = {"port": int(page.partition(":")[2])}
        token = cluster.kubectl("create", "token", "-n", space.name, "kubepace").stdout.strip()
        server = api.settings.host, api.settings.ssl_ca_cert
        env = {"KUBECONFIG": write_kubeconfig(tmp_path / "kubeconfig", *server, token, space.name)}
        space.operator = Operator(cluster, tmp_path, settings=settings, env=env)
        cleanup.callback(space.operator.start().stop)
        session = cleanup.enter_context(requests.Session())
        session.trust_env = False

        def command(*words):
            words = (sys.executable, "-m", "kubepace", *words, "--config", tmp_path / "config.yaml")
            options = {"capture_output": True, "text": True, "timeout": 120}
            return subprocess.run(words, env=cluster.env | env, **options)

        job = manifest("DeadlineJob", "nap", {"deadline": "1h", "cpu": {"max": "50m"}})
        job["metadata"]["labels"], job["spec"]["podRef"] = labels, {"name": "absent"}
        api.call("POST", "deadlinejobs", space.name, json=job)
        space.wait_status("nap", lambda status: "servedBy" in status)

        def counted():
            text = session.get(f"http://{metrics}/metrics", timeout=30).text
            kinds = (each["kind"] for each in left)
            return all(f'kubepace_unserved_resources{{kind="{k}"}} 1.0' in text for k in kinds)

        wait_for(counted, "the metric", 120, lambda: space.operator.log)
        assert (
            "set scalers.enabled to true" in wait_told(space, left[0], "KindNotServed")["message"]
        )
        assert f"PowerPool {space.name}: KindNotServed" in space.operator.log
        assert "nap" in session.get(f"http://{page}/", timeout=30).text

        report = json.loads(command("doctor", "--output=json").stdout)
        checks = {check["name"]: check for check in report["checks"]}
        assert (checks["rights"]["result"], checks["kinds"]["result"]) == ("passed", "failed")
        assert "pools.enabled and scalers.enabled and power.enabled" in checks["kinds"]["fix"]
        for flags in (["--overdue"], ["--jobs", "--uninstall"]):
            done = command("release", *flags)
            assert done.returncode == 0, done.stdout + done.stderr
    assert "forbidden" not in space.operator.log.lower(), space.operator.log
    assert "Traceback" not in space.operator.log, space.operator.log
