"""How Argo CD's script judges a LoadScaler, by its conditions."""

import pytest

from kubepace.api.loadscaler import TROUBLES
from tests.gitops.argo import argo_health

WORKING = {"Ready": ("True", "Scaling")}


def scaler(conditions, generation=1):
    calm = dict.fromkeys(("Stalled", *TROUBLES), ("False", "Fine"))
    listed = [
        {"type": kind, "status": truth, "reason": reason, "message": "why"}
        for kind, (truth, reason) in (calm | conditions).items()
    ]
    status = {"observedGeneration": 1, "conditions": listed}
    return {"kind": "LoadScaler", "metadata": {"generation": generation}, "status": status}


@pytest.mark.parametrize(
    ("conditions", "verdict", "reason"),
    [
        (WORKING, "Healthy", "Scaling"),
        ({"Ready": ("True", "Suspended")}, "Healthy", "Suspended"),
        (WORKING | {"AtMaximum": ("True", "Full")}, "Healthy", "Full"),
        (WORKING | {"NoMetrics": ("True", "Silent")}, "Healthy", "Silent"),
        (WORKING | {"ScaleFailed": ("True", "Refused")}, "Degraded", "Refused"),
        ({"Ready": ("False", "Unobserved")}, "Progressing", "Unobserved"),
        ({"Ready": ("False", "Contested"), "Contested": ("True", "Rival")}, "Degraded", "Rival"),
        ({"Ready": ("True", "Recommending"), "Contested": ("True", "Rival")}, "Healthy", "Rival"),
        (
            {"Ready": ("False", "NoRequests"), "Stalled": ("True", "NoRequests")},
            *("Degraded", "NoRequests"),
        ),
    ],
)
def test_only_what_keeps_it_from_scaling_holds_up_a_sync(conditions, verdict, reason):
    assert argo_health(scaler(conditions)) == (verdict, f"{reason}: why")


def test_argo_cd_waits_until_the_operator_has_seen_the_spec():
    edited = scaler(WORKING, generation=2)
    for unseen in (edited, edited | {"status": None}):
        assert argo_health(unseen) == ("Progressing", "Waiting for the operator")
