"""How Argo CD's script judges a PacingPolicy, by the status that the operator gives it."""

import pytest

from kubepace.api.pacingpolicy import PacingPolicyStatus
from kubepace.api.settings import Settings
from kubepace.deadlinejob.adoption.policy.pacing_policies import next_status, read_policy
from tests.gitops.argo import argo_health
from tests.support.space import condition


def policy(spec, trouble=None):
    metadata = {"name": "nightly", "uid": "1", "generation": 1}
    body = {"kind": "PacingPolicy", "metadata": metadata, "spec": spec}
    status = next_status(read_policy(body), PacingPolicyStatus(), [], trouble, Settings(), 0)
    return body | {"status": status.to_json()}


@pytest.mark.parametrize(
    ("spec", "trouble", "verdict", "reason"),
    [
        ({}, None, "Healthy", "Recommending"),
        ({"mode": "Enforce"}, None, "Healthy", "Enforcing"),
        ({"suspend": True}, None, "Healthy", "Suspended"),
        ({}, "cannot list Jobs", "Progressing", "CannotObserve"),
        ({"defaults": {"deadline": "soon"}}, None, "Degraded", "BadDefaults"),
    ],
)
def test_only_a_policy_that_cannot_work_holds_up_a_sync(spec, trouble, verdict, reason):
    body = policy(spec, trouble)
    assert (argo_health(body), condition(body["status"], "Ready")["reason"]) == (verdict, reason)


def test_argo_cd_waits_until_the_operator_has_seen_the_spec():
    edited = policy({})
    edited["metadata"]["generation"] = 2
    assert argo_health(edited) == argo_health(edited | {"status": None}) == "Progressing"
