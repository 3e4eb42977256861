"""A tenant gains no right through a PacingPolicy or a workflow, and reaches no other namespace.

The operator runs under the chart's account and admission policies. The tenant has the stock role
`edit` in one namespace, and a neighbour has the other.
"""

from contextlib import ExitStack

import pytest
import yaml

from tests.security.users import access, assert_answer, refusal
from tests.support.adoption import (
    MERGE,
    SMALL,
    adopters,
    ours,
    paced_pod,
    post,
    wait_adopter,
)
from tests.support.api_proxy import write_kubeconfig
from tests.support.helm import objects, template
from tests.support.loopback import Answer, serving
from tests.support.manifests import pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.rack import manifest
from tests.support.space import Space, seconds
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

PARTS = ("configuration", "rbac", "admission", "admission-adoption", "admission-pods", "user-roles")
REFUSALS = ("AdoptionRefused", "BadAnnotation")
QUERY = {"progress": "prometheus", "progress-query": "rows", "progress-total": "10"}


class Site:
    def __init__(self, api, prometheus):
        self.api, self.prometheus, self.own, self.other = api, prometheus, Space(api), Space(api)

    def send(self, method, plural, space, name=None, body=None):
        headers = {"Impersonate-User": "edit"} | (MERGE if method == "PATCH" else {})
        return self.api.request(method, plural, space.name, name, json=body, headers=headers)

    def start(self, name, labels=None, annotations=None):
        """The tenant starts a pod that has no label of kubepace's."""
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        body = {"metadata": metadata, "spec": pod_spec(sleeper(resources=SMALL))}
        reply = self.send("POST", "pods", self.own, body=body)
        assert_answer(reply, None)
        return reply.json()

    def add_policy(self, name, defaults):
        spec = {
            "mode": "Enforce",
            "minDuration": "1s",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.own.name}},
            "selector": {"matchLabels": {"case": name}},
            "defaults": {"deadline": "1h"} | defaults,
        }
        body = manifest("PacingPolicy", f"{self.own.name}-{name}", spec)
        body["metadata"]["labels"] = {"test": self.own.name}
        self.api.call("POST", "pacingpolicies", json=body)

    def why_skipped(self, policy, pod):
        name, example = f"{self.own.name}-{policy}", f"/pod/{pod['metadata']['name']}"

        def probe():
            status = self.api.call("GET", "pacingpolicies", name=name).get("status", {})
            skips = (each for each in status.get("skips", ()) if each["example"].endswith(example))
            return next((s["message"] for s in skips if s["reason"] in REFUSALS), None)

        def explain():
            return yaml.safe_dump(self.api.call("GET", "pacingpolicies", name=name))

        return wait_for(probe, f"{example} to be refused", 60, explain)


@pytest.fixture(scope="module")
def site(cluster, api, tmp_path_factory):
    with ExitStack() as cleanup:
        site = Site(api, cleanup.enter_context(serving(lambda _: Answer({}))))
        own, other, folder = site.own, site.other, tmp_path_factory.mktemp("tenants")
        server = {"type": "prometheus", "url": site.prometheus.url}
        values = {
            "namespaces": [own.name, other.name],
            "planner": {"enabled": False},
            "admission": {"maxCpu": "100m"},
            "adoption": {"policies": True, "connections": ["theirs"]},
            "connections": {
                "theirs": server | {"grants": [{"namespace": other.name}]},
                "unlisted": server | {"grants": [{"namespace": "*"}]},
            },
        }
        only = [f"--show-only=templates/{name}.yaml" for name in PARTS]
        text = template(values, *only, release="kubepace-tenants", namespace=other.name)
        cleanup.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", "-", input=text)
        cleanup.callback(cluster.kubectl, "delete", "pacingpolicies", f"--selector=test={own.name}")
        for space in (own, other):
            cleanup.callback(space.remove)
        cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(access(own.name, {})))
        cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
        wait_for(
            lambda: site.send("GET", "workflowhistories", own).ok, "the roles to be aggregated"
        )

        [config] = [each for each in objects(text) if each["kind"] == "ConfigMap"]
        settings = yaml.safe_load(config["data"]["config.yaml"]) | {"monitoring": None}
        token = cluster.kubectl("create", "token", "-n", other.name, "kubepace-tenants").stdout
        host = api.settings.host, api.settings.ssl_ca_cert
        kubeconfig = write_kubeconfig(folder / "kubeconfig", *host, token.strip(), other.name)
        operator = Operator(cluster, folder, settings=settings, env={"KUBECONFIG": kubeconfig})
        own.operator = other.operator = operator
        cleanup.callback(operator.start().stop)
        yield site
    assert "Traceback" not in operator.log, operator.log


def test_neither_an_annotation_nor_a_default_lifts_the_ceiling(site):
    site.add_policy("modest", {})
    site.add_policy("lavish", {"cpu-max": "2"})
    fair = site.start("fair", {"case": "modest"})
    greedy = site.start("greedy", {"case": "modest"}, ours(cpu_max="2"))
    lucky = site.start("lucky", {"case": "lavish"})

    assert wait_adopter(site.own, fair)["spec"]["cpu"]["max"] == "10m"
    for policy, pod in {"modest": greedy, "lavish": lucky}.items():
        assert "at most 100m" in site.why_skipped(policy, pod)
        assert adopters(site.own, pod) == []


def test_neither_opens_a_connection_that_the_namespace_lacks(site):
    site.add_policy("querying", QUERY | {"progress-connection": "theirs"})
    by_default = site.start("by-default", {"case": "querying"})
    by_name = site.start("by-name", {"case": "querying"}, ours(progress_connection="unlisted"))

    assert "adoption.connections" in site.why_skipped("querying", by_name)
    name = wait_adopter(site.own, by_default)["metadata"]["name"]
    site.own.wait_condition(name, "Stalled", "ConnectionNotGranted")
    assert site.prometheus.requests == []


def test_the_same_workflow_and_run_in_another_namespace_are_another_run(site):
    def step(name, deadline):
        return paced_pod(
            name, deadline=deadline, workflow="nightly", workflow_run="1", workflow_step=name
        )

    def run_in(space, *steps):
        def probe():
            runs = [r for h in space.items("workflowhistories") for r in h["status"]["runs"]]
            names = [sorted(each["name"] for each in run.get("steps", ())) for run in runs]
            return names == [sorted(steps)] and runs[0].get("deadlineAt") and runs[0]

        return space.wait(steps[0], probe, f"a run with the steps {steps}", 120)

    first = post(site.other, "pods", step("extract", "5h"))
    before = run_in(site.other, "extract")
    assert_answer(site.send("POST", "pods", site.own, body=step("intruder", "1s")), None)
    mine = run_in(site.own, "intruder")
    assert seconds(mine["deadlineAt"]) - seconds(mine["startedAt"]) == 1

    [history] = (each["metadata"]["name"] for each in site.own.items("workflowhistories"))
    assert site.other.find("workflowhistories", history)
    forged = {"status": {"runs": []}}
    for space in (site.own, site.other):
        assert "cannot patch" in refusal(
            site.send("PATCH", "workflowhistories", space, history, forged)
        )
    assert_answer(site.send("DELETE", "workflowhistories", site.other, history), "cannot delete")
    assert_answer(site.send("DELETE", "workflowhistories", site.own, history), None)

    second = post(site.other, "pods", step("load", "5h"))
    after = run_in(site.other, "extract", "load")
    assert [after.get(key) for key in ("startedAt", "deadlineAt", "risk")] == [
        before["startedAt"],
        before["deadlineAt"],
        None,
    ]
    assert seconds(after["deadlineAt"]) - seconds(after["startedAt"]) == 5 * 3600
    for pod in (first, second):
        name = wait_adopter(site.other, pod)["metadata"]["name"]
        site.other.wait_status(name, lambda status: status.get("deadlineAt") == after["deadlineAt"])
