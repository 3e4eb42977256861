"""What the chart renders for the planner: the webhook, the safeguard and their rights."""

import pytest

from kubepace.api.selector import matches_labels, requirements_of
from kubepace.deadlinejob.admission.server import PATH
from tests.install.rendered import named, rights
from tests.install.test_chart import settings
from tests.support.helm import NAMESPACE, render

LIST_NODES, LIST_PODS = ((None, "", kind, "list", None) for kind in ("nodes", "pods"))
WEBHOOK, CONFIGURATION = "MutatingWebhookConfiguration", f"zz.kubepace.{NAMESPACE}"


@pytest.fixture(scope="module")
def plain():
    return render(None, "--api-versions=batch/v1/Job")


def safeguard(rendered):
    cron_job = named(rendered, "CronJob", "kubepace-safeguard")
    return cron_job["spec"]["jobTemplate"]["spec"]["template"]


def test_the_webhook_fails_open_and_sees_only_new_pods(plain):
    [webhook] = named(plain, WEBHOOK, CONFIGURATION)["webhooks"]
    [rule], service = webhook["rules"], webhook["clientConfig"].pop("service")
    assert (webhook["failurePolicy"], webhook["timeoutSeconds"]) == ("Ignore", 2)
    assert (rule["resources"], rule["operations"], service["path"]) == (["pods"], ["CREATE"], PATH)
    assert named(plain, "Service", service["name"])["spec"]["ports"][0]["port"] == service["port"]
    loaded = settings(plain).planner.webhook
    assert loaded.configuration == CONFIGURATION
    # What the operator writes is in no manifest.
    assert webhook["clientConfig"] == {}
    assert "data" not in named(plain, "Secret", loaded.secret)
    assert {LIST_NODES, LIST_PODS} <= rights(plain)


def test_the_safeguard_and_the_uninstall_never_reach_the_webhook(plain):
    [webhook] = named(plain, WEBHOOK, CONFIGURATION)["webhooks"]
    selector = requirements_of(webhook["objectSelector"])
    assert matches_labels(selector, {})
    for pod in (safeguard(plain), named(plain, "Job", "kubepace-restore")["spec"]["template"]):
        assert not matches_labels(selector, pod["metadata"]["labels"])


def test_named_namespaces_are_not_left_to_read_the_cluster_unless_that_is_asked_for():
    values = {"namespaces": ["a", "1"], "extraEnv": [{"name": "KUBEPACE_WORKERS", "value": "0"}]}
    rendered = render(values)
    [container] = safeguard(rendered)["spec"]["containers"]
    assert container["args"][:4] == ["release", "--overdue", "--namespace=a", "--namespace=1"]
    assert "env" not in container
    assert not {LIST_NODES, LIST_PODS} & rights(rendered)
    assert WEBHOOK not in {each["kind"] for each in rendered}
    assert "mutatingwebhookconfigurations" not in {right[2] for right in rights(rendered)}

    planning = render(values | {"planner": {"readCluster": True}})
    [webhook] = named(planning, WEBHOOK, CONFIGURATION)["webhooks"]
    assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == ["a", "1"]
    assert {LIST_NODES, LIST_PODS} <= rights(planning)


def test_roles_of_ones_own_may_allow_planning_so_the_webhook_stays():
    assert named(render({"namespaces": ["a"], "rbac": {"create": False}}), WEBHOOK, CONFIGURATION)


def test_with_the_planner_off_none_of_it_is_there():
    rendered = render({"planner": {"enabled": False}})
    assert not {WEBHOOK, "CronJob", "Secret"} & {each["kind"] for each in rendered}
    assert (settings(rendered).planner.enabled, settings(rendered).planner.webhook) == (False, None)
    assert LIST_NODES not in rights(rendered)


def test_two_releases_share_no_object(plain):
    def names(rendered):
        return {
            (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]) for o in rendered
        }

    second = {"crds": {"enabled": False}}
    assert not names(plain) & names(render(second, namespace="other"))
    longest = render(second, release="a" * 53)
    assert not names(plain) & names(longest)
    assert [len(o["metadata"]["name"]) for o in longest if o["kind"] == "CronJob"] == [52]
