"""What the chart renders for the node agent. No cluster is needed."""

import pytest

from tests.install.rendered import named, rights
from tests.support.helm import NAMESPACE, render

AGENT = "kubepace-agent"
PULL = [{"name": "pull"}]


def with_agent(values=None, **agent):
    return render((values or {}) | {"agent": {"enabled": True} | agent})


def pod(rendered):
    return named(rendered, "DaemonSet", AGENT)["spec"]["template"]


def arguments(rendered):
    return pod(rendered)["spec"]["containers"][0]["args"]


@pytest.fixture(scope="module")
def beside():
    """In the operator's namespace."""
    routes = {"enabled": True, "tokenSecret": {"name": "callers", "key": "tokens"}}
    optional = {"supervisor": routes, "networkPolicy": {"enabled": True}}
    labels = {"app.kubernetes.io/component": "operator"}
    return with_agent(optional | {"imagePullSecrets": PULL}, podLabels=labels)


@pytest.fixture(scope="module")
def apart():
    values = {"namespaces": ["batch", "123"], "imagePullSecrets": PULL}
    return with_agent(values, namespace="shapers", imagePullSecrets=[{"name": "other"}])


def test_it_has_the_network_of_the_host_and_nothing_else_of_it(beside):
    spec = pod(beside)["spec"]
    assert {key for key in spec if key.startswith(("host", "volumes"))} == {"hostNetwork"}
    assert spec["containers"][0]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
    }


def test_no_selector_of_the_operator_matches_it(beside):
    selectors = [each["spec"]["selector"] for each in beside if each["kind"] == "Service"]
    selectors += [
        named(beside, "Deployment")["spec"]["selector"]["matchLabels"],
        named(beside, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        named(beside, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
    ]
    labels = pod(beside)["metadata"]["labels"].items()
    assert [each for each in selectors if each.items() <= labels] == []
    assert named(beside, "DaemonSet", AGENT)["spec"]["selector"]["matchLabels"].items() <= labels


def test_only_a_namespace_of_its_own_is_made_privileged(beside, apart):
    labels = named(apart, "Namespace", "shapers")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "privileged"
    for kind in ("DaemonSet", "ServiceAccount"):
        assert named(apart, kind, AGENT)["metadata"]["namespace"] == "shapers"
        assert named(beside, kind, AGENT)["metadata"]["namespace"] == NAMESPACE
    existing = with_agent(namespace="kube-system", createNamespace=False)
    assert "Namespace" not in {each["kind"] for each in beside + existing}


def test_it_pulls_with_the_secrets_of_the_operator_unless_it_has_its_own(beside, apart):
    assert pod(beside)["spec"]["imagePullSecrets"] == PULL
    assert pod(apart)["spec"]["imagePullSecrets"] == [{"name": "other"}]


def test_it_watches_the_served_namespaces_and_writes_only_reports(apart):
    assert arguments(apart)[-2:] == ["--namespace=batch", "--namespace=123"]
    watched = {
        (namespace, resource, verb)
        for namespace in ("batch", "123")
        for resource in ("bandwidthpools", "pods")
        for verb in ("list", "watch")
    }
    reports = {(None, "bandwidthreports", verb) for verb in ("get", "create", "patch")}
    granted = {(right[0], *right[2:4]) for right in rights(apart, AGENT)}
    assert granted == watched | reports | {(None, "nodes", "get")}


def test_one_release_can_run_it_for_all(beside):
    shared = with_agent({"namespaces": ["batch"]}, allNamespaces=True)
    assert (arguments(shared), rights(shared, AGENT)) == (arguments(beside), rights(beside, AGENT))
    assert {right[0] for right in rights(shared, AGENT)} == {None}
