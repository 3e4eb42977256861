"""What the operator's account may change on its webhook, and which pods reach it."""

import pytest
import yaml

from tests.security.users import assert_answer, refusal, rendered
from tests.support.helm import NAMESPACE, objects
from tests.support.loopback import dead_address
from tests.support.manifests import pod_spec, sleeper
from tests.support.space import Space
from tests.support.waiting import wait_for
from tests.support.webhook import WEBHOOKS

RELEASE = "kubepace-hooked"
OPERATOR, NAME = f"system:serviceaccount:{NAMESPACE}:{RELEASE}", f"zz.{RELEASE}.{NAMESPACE}"
ONLY = "nothing of a webhook but its caBundle"
ELSEWHERE = {"url": "https://127.0.0.1:1/"}
SECOND = {"name": "b.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}


@pytest.fixture(scope="module")
def patch(cluster, api):
    def patched(path, value, user=OPERATOR):
        headers = {"Impersonate-User": user, "Content-Type": "application/json-patch+json"}
        change = [{"op": "add", "path": path, "value": value}]
        options = {"json": change, "headers": headers, "params": {"dryRun": "All"}}
        return api.request("PATCH", WEBHOOKS, name=NAME, **options)

    values = {"namespaces": ["unused"], "planner": {"readCluster": True}}
    parts = rendered(RELEASE, "admission-webhook", "webhook", "rbac", **values)
    text = "\n---\n".join(each for each in parts.split("\n---\n") if "\n  namespace: " not in each)
    cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
    try:
        wait_for(lambda: ONLY in refusal(patched("/webhooks/0/timeoutSeconds", 9)), "the policy")
        yield patched
    finally:
        cluster.kubectl("delete", "--wait=false", "-f", "-", input=text)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("/webhooks/0/clientConfig/caBundle", "AAAA", None),
        ("/webhooks/0/clientConfig", ELSEWHERE, ONLY),
        ("/webhooks/0/clientConfig/service/name", "other", ONLY),
        ("/webhooks/0/rules/0/resources/-", "secrets", ONLY),
        ("/webhooks/0/namespaceSelector", {}, ONLY),
        ("/webhooks/0/matchConditions", [], ONLY),
        ("/webhooks/0/failurePolicy", "Fail", ONLY),
        ("/webhooks/-", SECOND | {"clientConfig": ELSEWHERE}, ONLY),
        ("/webhooks", [], ONLY),
        ("/metadata/finalizers", ["example.com/hold"], ONLY),
    ],
)
def test_it_writes_only_the_certificates(patch, path, value, cause):
    assert_answer(patch(path, value), cause)


def test_with_policies_only_the_batch_pods_of_engines_reach_it_unlabelled(cluster, api):
    space = Space(api)
    values = {"namespaces": [space.name], "planner": {"readCluster": True}}
    text = rendered("kubepace-engines", "webhook", adoption={"policies": True}, **values)
    [configuration] = [each for each in objects(text) if "webhooks" in each]

    def reaches(label, **spec):
        body = {"metadata": {"name": "a", "labels": {label: "a"}}}
        body["spec"] = pod_spec(sleeper(), **spec)
        reply = api.request("POST", "pods", space.name, json=body, params={"dryRun": "All"})
        assert reply.ok or "failed calling webhook" in reply.text, reply.text
        return not reply.ok

    # A webhook that fails closed and never answers refuses exactly the pods that are sent to it.
    with dead_address(listening=False) as address:
        closed = {"failurePolicy": "Fail", "clientConfig": {"url": f"https://{address}/"}}
        configuration["webhooks"][0] |= closed
        cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump(configuration))
        try:
            wait_for(lambda: reaches("dag_id"), "the webhook")
            engines = "workflows.argoproj.io/workflow", "tekton.dev/taskRun", "nextflow.io/runName"
            assert all(map(reaches, engines))
            assert not reaches("app")
            assert not reaches("dag_id", restartPolicy="Always")
        finally:
            api.call("DELETE", WEBHOOKS, name=configuration["metadata"]["name"])
            space.remove()
