"""How Argo CD's scripts judge the pools that the real operator serves, and reports."""

import pytest

from kubepace.api.bandwidthreport import BandwidthReportStatus, PodReport
from tests.gitops.argo import argo_health
from tests.support.pools import Pool, group, start_pod

ANNOTATED = {"enforcement": {"type": "Annotations", "cni": "Cilium"}}
WITH_A_POD = ("enforced", "no-agent", "capped", "recommending")

# A spec, the condition that it comes to, and what Argo CD should then show.
CASES = {
    "enforced": (ANNOTATED, ("Enforced", "Unknown", "Annotated"), "Healthy"),
    "empty": ({}, ("Enforced", "Unknown", "NoWorkers"), "Healthy"),
    "recommending": ({"mode": "Recommend"}, ("Ready", "True"), "Healthy"),
    "capped": (ANNOTATED | {"budget": 10}, ("BudgetCapped", "True"), "Healthy"),
    "younger": (
        ANNOTATED | {"groups": [group("enforced")]},
        *(("Contested", "True"), "Degraded"),
    ),
    "no-agent": ({}, ("Enforced", "False"), "Degraded"),
    "stalled": (
        {"groups": [{"name": "far", "hosts": ["far.example"]}]},
        *(("Stalled", "True"), "Degraded"),
    ),
}


@pytest.fixture(scope="module")
def pools(module_space):
    for name in WITH_A_POD:
        start_pod(module_space, name, name)
    created = {name: Pool(module_space, name, **case[0]) for name, case in CASES.items()}
    yield created
    for pool in created.values():
        pool.delete()


@pytest.mark.parametrize("name", CASES)
def test_trouble_is_degraded_but_a_reached_budget_is_not(pools, name):
    _, awaited, expected = CASES[name]
    pools[name].wait_condition(*awaited)
    assert argo_health(pools[name].find()) == expected


def test_a_pool_with_no_workers_is_ready_for_flux_and_helm_too(pools):
    pools["empty"].wait_condition("Ready")
    pools["empty"].wait_condition("Stalled", "False")


def test_argo_cd_waits_until_the_operator_has_seen_the_spec(module_space, pools):
    pools["empty"].wait_condition("Ready")
    edited = module_space.try_edit("empty", "bandwidthpools", quorumPercent=60).json()
    for unseen in (edited, edited | {"status": None}):
        assert argo_health(unseen) == "Progressing"


def entry(**more):
    return PodReport(uid="1", namespace="batch", name="web", pool_uid="2", group="web", **more)


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([], "Healthy"),
        ([entry(rate=10**6)], "Healthy"),
        (
            [entry(rate=10**6), entry(reason="ForeignQdisc", message="it has an htb")],
            "Degraded",
        ),
    ],
)
def test_a_report_is_degraded_by_a_pod_that_cannot_be_shaped(pods, expected):
    shaped = sum(bool(pod.rate) for pod in pods)
    status = BandwidthReportStatus(heartbeat_at=0, shaped=shaped, pods=pods).to_json()
    assert argo_health({"kind": "BandwidthReport", "status": status}) == expected
