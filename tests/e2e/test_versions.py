"""The chart paces a job on the oldest Kubernetes that it supports, and on containerd 2."""

import os
from contextlib import contextmanager

import pytest

from kubepace.api.names import RELEASED_AT_ANNOTATION
from kubepace.sandbox import ClusterUnavailableError, throwaway_cluster
from kubepace.sandbox.tools import VERSION_VARIABLE
from tests.e2e.faults.scenarios import jobs
from tests.install.test_in_cluster import ACCOUNT, Site
from tests.support.debian import unpacked
from tests.support.helm import NAMESPACE
from tests.support.image import operator_archive
from tests.support.manifests import pod_spec, sleeper
from tests.support.waiting import wait_for
from tests.support.webhook import gates_a_pod

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

# So that every admission policy is installed.
EVERY_KIND = {kind: {"enabled": True} for kind in ("pools", "scalers", "power")}


@contextmanager
def installed():
    with throwaway_cluster() as cluster:
        cluster.load_image(operator_archive())
        cluster.load_python_image()
        cluster.kubectl("create", "namespace", NAMESPACE)
        with cluster.network():
            site = Site(cluster)
            site.helm(4, "install", EVERY_KIND | {"replicas": 1})
            yield site


def node_info(site):
    [node] = site.api.call("GET", "nodes")["items"]
    return node["status"]["nodeInfo"]


def assert_paces_a_job(site):
    """The planner releases its pod, which ends in time only if it is raised in place."""
    space = site.space()
    wait_for(lambda: gates_a_pod(space), "the webhook", 120, lambda: site.log, every=1)
    pod = jobs.start_paced(space)
    assert RELEASED_AT_ANNOTATION in pod["metadata"]["annotations"]
    assert "nodeAffinity" in pod["spec"]["affinity"]
    jobs.hurry(space)
    jobs.wait_raised(space)
    jobs.assert_on_time_in(space, pod)
    assert space.status(jobs.NAME)["cpuSecondsUsed"] > jobs.WORK / 2
    site.assert_well(replicas=1)


def assert_the_admission_policies_hold(site):
    space = site.space()
    space.create("pods", "theirs", spec=pod_spec(sleeper()))
    change = ("set", "image", "pod/theirs", "main=other", "--namespace", space.name, ACCOUNT)
    assert "ValidatingAdmissionPolicy" in site.kubectl(*change, check=False).stderr


def test_a_job_is_paced_on_kubernetes_1_33(monkeypatch):
    monkeypatch.setenv(VERSION_VARIABLE, "1.33")
    with installed() as site:
        assert '"gitVersion": "v1.33.' in site.kubectl("get", "--raw=/version").stdout
        assert node_info(site)["kubeletVersion"].startswith("v1.33.")
        assert_the_admission_policies_hold(site)
        assert_paces_a_job(site)


def test_a_job_is_paced_on_containerd_2(monkeypatch):
    programs = unpacked("containerd-2", "containerd", suite="forky") / "usr/bin"
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    with installed() as site:
        assert node_info(site)["containerRuntimeVersion"].startswith("containerd://2.")
        assert_paces_a_job(site)


def test_a_malformed_version_is_refused(monkeypatch):
    monkeypatch.setenv(VERSION_VARIABLE, "v1.33.2")
    with pytest.raises(ClusterUnavailableError, match="a minor version"), throwaway_cluster():
        pass
