"""An agent writes the report of its own node and no other. The tokens are real."""

from types import SimpleNamespace

import pytest
import requests

from tests.security.users import assert_answer, refusal
from tests.support.helm import template
from tests.support.pools import start_pod
from tests.support.space import Space
from tests.support.waiting import wait_for

ACCOUNT, OTHER = "reporting-kubepace-agent", "another-node"
NOT_ITS_OWN = "only the report of the node that its token is bound to"


def report(node):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": "BandwidthReport"}
    return head | {"metadata": {"name": node}, "status": {"heartbeatAt": "2030-01-01T00:00:00Z"}}


@pytest.fixture(scope="module")
def agent(cluster, api):
    space, [node] = Space(api), cluster.nodes
    values = {"agent": {"enabled": True, "namespace": space.name}}
    only = [f"--show-only=templates/{name}.yaml" for name in ("agent-rbac", "admission-reports")]
    text = template(values, *only, release="reporting")

    def token(*binding):
        return cluster.kubectl("create", "token", ACCOUNT, "-n", space.name, *binding).stdout

    def send(bound_to, method, name=None, **options):
        url = f"{api.settings.host}/apis/kubepace.io/v1alpha1/bandwidthreports/{name or ''}"
        headers = {"Authorization": f"Bearer {tokens[bound_to].strip()}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        with requests.Session() as session:
            session.trust_env, session.verify = False, api.settings.ssl_ca_cert
            return session.request(method, url, headers=headers, timeout=30, **options)

    def create(bound_to, name):
        return send(bound_to, "POST", json=report(name), params={"dryRun": "All"})

    try:
        cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
        start_pod(space, "agent", "agent", serviceAccountName=ACCOUNT, nodeName=node)
        tokens = {
            "pod": token("--bound-object-kind=Pod", "--bound-object-name=agent"),
            "node": token("--bound-object-kind=Node", f"--bound-object-name={node}"),
            "nothing": token(),
        }
        wait_for(lambda: NOT_ITS_OWN in refusal(create("pod", OTHER)), "the policy")
        yield SimpleNamespace(node=node, send=send, create=create, manifests=text)
    finally:
        cluster.kubectl("delete", "--ignore-not-found", "-f", "-", input=text)
        space.remove()


@pytest.fixture
def reports(api, agent):
    """The administrator writes these, whom the policy leaves alone."""
    for node in (agent.node, OTHER):
        api.request("DELETE", "bandwidthreports", name=node)
        api.call("POST", "bandwidthreports", json=report(node))
    yield
    for node in (agent.node, OTHER):
        api.call("DELETE", "bandwidthreports", name=node)


@pytest.mark.parametrize(
    ("bound_to", "cause"), [("pod", None), ("node", None), ("nothing", NOT_ITS_OWN)]
)
def test_it_creates_only_its_own(api, agent, bound_to, cause):
    api.request("DELETE", "bandwidthreports", name=agent.node)
    assert_answer(agent.create(bound_to, agent.node), cause)
    assert_answer(agent.create(bound_to, OTHER), NOT_ITS_OWN)


@pytest.mark.usefixtures("reports")
def test_it_changes_only_its_own_and_deletes_none(agent):
    change = {"status": {"shaped": 1}}
    assert_answer(agent.send("pod", "PATCH", agent.node, json=change), None)
    assert_answer(agent.send("pod", "PATCH", OTHER, json=change), NOT_ITS_OWN)
    assert_answer(agent.send("pod", "DELETE", OTHER), "cannot delete")


def test_applying_the_policy_again_shows_no_diff(cluster, agent):
    diff = cluster.kubectl("diff", "--server-side", "-f", "-", input=agent.manifests, check=False)
    assert (diff.returncode, diff.stdout) == (0, "")
