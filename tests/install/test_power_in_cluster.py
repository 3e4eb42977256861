"""The real image, under the chart's rights and policies, stops a node that an uninstall wakes."""

import sys
from contextlib import ExitStack

import pytest

from kubepace.api.names import POWER_OFF_TAINT
from kubepace.sandbox import throwaway_cluster
from kubepace.sandbox.commands import run
from kubepace.sandbox.network import CONTROL_PLANE_ADDRESS
from tests.install.test_in_cluster import Site
from tests.support.bmc import ipmi_sim
from tests.support.helm import NAMESPACE, helm
from tests.support.image import operator_archive
from tests.support.rack import HOSTNAME, Chassis, manifest
from tests.support.space import condition
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]


def test_an_idle_node_goes_off_and_an_uninstall_brings_it_back():
    archive = operator_archive()
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(nodes=2))
        cleanup.enter_context(cluster.network())
        cluster.load_image(archive)
        site, (head, worker) = Site(cluster), cluster.nodes
        chassis = Chassis(cluster, worker)
        bmc = cleanup.enter_context(ipmi_sim(chassis, CONTROL_PLANE_ADDRESS))

        def get(plural, name):
            return site.api.call("GET", plural, name=name)

        def wait(probe, what):
            def explain():
                return site.kubectl("get", "powerpools,powernodes", "-oyaml").stdout + site.log

            wait_for(probe, what, 150, explain)

        def taints():
            return [each["key"] for each in get("nodes", worker)["spec"].get("taints", ())]

        def states():
            machines = site.api.call("GET", "powernodes")["items"]
            return {each["metadata"]["name"]: each["status"].get("state") for each in machines}

        without_crds = run(sys.executable, "-m", "kubepace", "release", env=cluster.env)
        assert without_crds.stdout == "There are no PowerPools.\n"
        site.kubectl("create", "namespace", NAMESPACE)
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        site.kubectl("label", "namespace", NAMESPACE, restricted)
        values = {"replicas": 1, "nodeSelector": {HOSTNAME: head}, "secrets": {"bmc": bmc.secret}}
        site.helm(4, "install", values | {"power": {"enabled": True, "secretNames": ["bmc"]}})
        machine = {"name": worker, "ipmi": {"address": bmc.address, "secretName": "bmc"}}
        spec = {"nodes": [machine], "idleAfter": "2s", "timeouts": {"settle": "2s"}}
        site.api.call("POST", "powerpools", json=manifest("PowerPool", "rack", spec))
        wait(lambda: states() == {worker: "Off"}, "the node to be stopped")
        assert (chassis.is_on, chassis.commands) == (False, ["soft"])
        assert POWER_OFF_TAINT in taints()
        site.assert_well(replicas=1)

        site.helm(4, "uninstall")
        assert (chassis.is_on, chassis.commands) == (True, ["soft", "on"])
        site.assert_gone()
        cluster.wait_for_node(worker)
        wait(lambda: not taints(), "every taint to go")
        pool = get("powerpools", "rack")
        assert condition(pool["status"], "Released")["reason"] == "Released"
        assert "finalizers" not in pool["metadata"]

        # A new install leaves the pool released until that is undone. It names no Secret, so it
        # goes by the label.
        site.helm(4, "install", values | {"power": {"enabled": True, "releaseTimeoutSeconds": 2}})
        site.kubectl("label", "--namespace", NAMESPACE, "secret", "bmc", "kubepace.io/bmc=true")
        inside = ("exec", "--namespace", NAMESPACE, "deployment/kubepace", "--")
        wait(lambda: states() == {worker: "Idle"}, "the node to be seen up")
        assert condition(get("powerpools", "rack")["status"], "Released")["status"] == "True"
        assert "rack manages" in site.kubectl(*inside, "kubepace", "resume").stdout
        wait(lambda: states() == {worker: "Off"}, "the node to be stopped again")
        site.assert_well(replicas=1)

        # An uninstall that cannot wake it removes nothing.
        chassis.ignores.add("on")
        uninstall = (helm(), "uninstall", "kubepace", "--namespace", NAMESPACE)
        assert run(*uninstall, env=cluster.env, timeout=200, check=False).returncode == 1
        log = site.kubectl("logs", "--namespace", NAMESPACE, "job/kubepace-release").stdout
        assert f"rack is not released after 2s (not up: {worker})" in log
        assert site.api.request("GET", "deployments", NAMESPACE, "kubepace").ok
        run(*uninstall, "--no-hooks", env=cluster.env, timeout=200)
        assert site.api.request("GET", "deployments", NAMESPACE, "kubepace").status_code == 404
