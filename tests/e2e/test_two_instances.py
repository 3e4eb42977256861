"""Two operators whose scopes overlap, with their Leases in different namespaces."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from kubepace.api.names import ADOPTED_UID_LABEL, INSTANCE_LABEL, SCOPE_ANNOTATION
from tests.support.api_proxy import write_kubeconfig
from tests.support.helm import render
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.service import Service
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e


@pytest.fixture
def world(cluster, api, tmp_path):
    """Two namespaces, and the ways to start an operator in the first or with a person's rights."""
    with ExitStack() as cleanup:
        home, other = Space(api), Space(api)
        cleanup.callback(home.remove)
        cleanup.callback(other.remove)

        def start(name, *flags):
            command = [sys.executable, "-m", "kubepace", "run", *flags]
            service = Service(command, cluster.env | cluster.operator_env, tmp_path / name)
            cleanup.callback(service.stop)
            return service.start()

        def install():
            values = {part: {"enabled": False} for part in ("crds", "admission", "userRoles")}
            values |= {kind: {"enabled": True} for kind in ("pools", "scalers")}
            objects = render(values | {"namespaces": [home.name]}, namespace=home.name)
            kinds = ("ServiceAccount", "Role", "RoleBinding")
            roles = yaml.safe_dump_all(each for each in objects if each["kind"] in kinds)
            cluster.kubectl("apply", "-f", "-", input=roles)
            token = cluster.kubectl("-n", home.name, "create", "token", "kubepace").stdout.strip()
            host, ca = api.settings.host, api.settings.ssl_ca_cert
            account = write_kubeconfig(tmp_path / "account", host, ca, token, home.name)
            (tmp_path / "config").write_text(
                "{leaderElection: {name: kubepace}, adoption: {deleteAfter: 1h}}"
            )
            flags = ("--kubeconfig", account, "--config", tmp_path / "config", "-n", home.name)
            return start("installed", *flags)

        yield home, other, start, install


def submit(space):
    job = deadline_job("job", suspend=True)
    job["metadata"]["labels"] = {"pair": "yes"}
    space.api.call("POST", "deadlinejobs", space.name, json=job)


def wait_served(space, by, **more):
    def mark():
        found = space.status("job").get("servedBy", {})
        return found.get("lease", "").startswith(f"{by}/") and more.items() <= found.items()

    wait_for(mark, f"{by} to serve it", explain=lambda: str(space.status("job")))


def state(service):
    return [line for line in service.log.splitlines() if ", as " in line][-1:] or [""]


def test_a_laptop_stands_by_beside_an_installed_operator_but_not_for_a_tenants_lease(world):
    home, _, start, install = world
    forged = json.dumps({"lease": f"{home.name}/forged", "account": f"{home.name}/default"})
    about = {"labels": {INSTANCE_LABEL: "true"}, "annotations": {SCOPE_ANNOTATION: forged}}
    home.create("leases", "", metadata=about | {"name": "forged"}, spec={"holderIdentity": "x"})
    laptop = start("laptop", "-n", home.name)
    wait_for(lambda: "Leading" in state(laptop)[0], "it to lead")
    assert "Standing by" not in laptop.log
    installed = install()
    wait_for(lambda: "Standing by" in state(laptop)[0], "it to give way")
    submit(home)
    wait_served(home, home.name)
    installed.stop()
    wait_served(home, "default")


def test_a_wider_instance_leaves_alone_only_what_the_installed_one_serves(world, cluster):
    home, other, start, install = world
    laptop = start("laptop", "-l", "pair=yes")
    for space in (home, other):
        submit(space)
        wait_served(space, "default")
    installed = install()
    wait_served(home, home.name, answered=True)
    for space, by in ((home, home.name), (other, "default")):
        space.edit("job", deadline="2h")
        space.wait_status("job", lambda status: status["observedGeneration"] == 2)
        assert space.status("job")["servedBy"]["lease"].startswith(f"{by}/")
    labelled = {"kubepace.io/paced": "true", "pair": "yes"}
    asked = {"kubepace.io/deadline": "1h", "kubepace.io/cpu-max": "100m"}
    meta = {"name": "labelled", "labels": labelled, "annotations": asked}
    pod = sleeper(resources={"requests": {"cpu": "50m"}})
    home.create("jobs", "", metadata=meta, spec=job_spec(pod) | {"suspend": True})

    def settled():
        for each in home.items("deadlinejobs", labelSelector=ADOPTED_UID_LABEL):
            if each.get("status", {}).get("servedBy", {}).get("answered"):
                return each
        return None

    assert wait_for(settled, "its adoption")["metadata"]["generation"] < 10
    assert f"the operator with Lease {home.name}/kubepace serves them" in laptop.log
    assert "Traceback" not in laptop.log + installed.log

    command = [sys.executable, "-m", "kubepace", "doctor", "-l", "pair=yes", "-o", "json"]
    said = subprocess.run(command, env=cluster.env, capture_output=True, check=False).stdout
    results = {check["name"]: check["result"] for check in json.loads(said)["checks"]}
    assert (results["instances"], results["resources"]) == ("warning", "warning")
