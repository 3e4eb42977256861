"""How Argo CD's scripts judge each kind, by its conditions."""

import pytest
import yaml

from kubepace.api.crds import crd_files
from tests.gitops.argo import KEY, SCRIPTS, argo_health, argo_verdict

READY, WAITING = {"Ready": "True", "Stalled": "False"}, {"Ready": "False", "Stalled": "False"}
STALLED = {"Ready": "False", "Stalled": "True"}

# By kind, the conditions that degrade a ready resource when true, and those that do not.
TROUBLES = {
    "DeadlineJob": (["AtRisk"], ["EditIgnored"]),
    "PacingPolicy": ([], []),
    "BandwidthPool": (["Contested", "NoMetrics", "HookFailed"], ["BudgetCapped"]),
    "LoadScaler": (["NoMetrics", "ScaleFailed"], ["AtMaximum", "Contested"]),
    "PowerPool": (["Contested", "Blind", "MachinesFailing", "DriverFailing"], []),
    "PowerNode": (["Contested", "DriverFailing", "OrderRefused", "TaintFailed"], []),
    "CapacityRequest": ([], []),
}


def resource(kind, conditions, generation=1, reason=None):
    listed = [
        {"type": name, "status": truth, "reason": reason or f"Of{name}", "message": str(conditions)}
        for name, truth in conditions.items()
    ]
    status = {"observedGeneration": 1, "conditions": listed}
    return {"kind": kind, "metadata": {"generation": generation}, "status": status}


def test_every_kind_has_a_script():
    kinds = [yaml.safe_load(text)["spec"]["names"]["kind"] for text in crd_files().values()]
    assert set(SCRIPTS) == {KEY.format(kind) for kind in kinds}


@pytest.mark.parametrize("kind", TROUBLES)
def test_each_health_has_one_message_so_that_none_goes_stale(kind):
    troubles, harmless = TROUBLES[kind]
    calm = READY | dict.fromkeys(troubles, "False")
    edited = resource(kind, STALLED, generation=2)
    resources = {
        "Healthy": [resource(kind, calm), resource(kind, calm | dict.fromkeys(harmless, "True"))],
        "Progressing": [resource(kind, WAITING), edited, edited | {"status": None}],
        "Degraded": [resource(kind, STALLED)]
        + [resource(kind, calm | {name: "True"}) for name in troubles],
    }
    for expected, alike in resources.items():
        assert [health for health, _ in set(map(argo_verdict, alike))] == [expected]


@pytest.mark.parametrize(
    ("kind", "trouble"), [("DeadlineJob", "AtRisk"), ("LoadScaler", "Contested")]
)
def test_trouble_before_it_is_ready_lets_no_sync_wait_for_ever(kind, trouble):
    assert argo_health(resource(kind, WAITING | {trouble: "True"})) == "Degraded"


def test_a_spent_reserve_is_no_trouble_until_the_deadline_is_missed():
    spent = READY | {"AtRisk": "True"}
    assert argo_health(resource("DeadlineJob", spent, reason="ReserveSpent")) == "Healthy"
    missed = spent | {"DeadlineMet": "False"}
    assert argo_health(resource("DeadlineJob", missed, reason="ReserveSpent")) == "Degraded"
