"""The role, the setting and the policy all follow the value `scalableKinds`."""

import json

import pytest
import yaml

from kubepace.api.settings import BUILT_IN_KINDS, Settings
from tests.install.rendered import named, rights
from tests.support.helm import NAMESPACE, render

APPS = [kind.model_dump() for kind in BUILT_IN_KINDS]
OTHERS = [
    {"group": "argoproj.io", "kind": "Rollout", "resource": "rollouts"},
    {"group": "", "kind": "ReplicationController", "resource": "replicationcontrollers"},
]


@pytest.fixture(scope="module")
def without():
    return render({"scalableKinds": []})


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({}, []),
        ({"scalers": {"enabled": True}}, APPS),
        ({"scalers": {"enabled": False}, "scalableKinds": OTHERS}, []),
        ({"scalableKinds": OTHERS}, OTHERS),
        ({"scalableKinds": OTHERS, "namespaces": ["shop"]}, OTHERS),
        ({"extraSettings": {"scalableKinds": OTHERS}}, OTHERS),
        ({"scalableKinds": []}, []),
        ({"extraSettings": {"scalableKinds": []}}, []),
    ],
)
def test_all_three_follow_the_list(without, values, kinds):
    rendered, [where] = render(values), values.get("namespaces", [None])
    text = named(rendered, "ConfigMap", "kubepace-config")["data"]["config.yaml"]
    loaded = Settings.model_validate(yaml.safe_load(text))
    assert [kind.model_dump() for kind in loaded.scalable_kinds] == kinds

    policy = named(rendered, "ValidatingAdmissionPolicy", f"loadscalers.kubepace.{NAMESPACE}")
    listed = json.loads(policy["spec"]["variables"][0]["expression"])
    assert listed == {f"{each['group']}/{each['kind']}": each["resource"] for each in kinds}

    expected = {
        (where, each["group"], each["resource"] + part, verb)
        for each in kinds
        for part, verb in [("", "get"), ("/scale", "get"), ("/scale", "patch")]
    }
    if kinds:
        expected |= {
            (where, "autoscaling", "horizontalpodautoscalers", v) for v in ("list", "watch")
        }
    anyway = {right[1:] for right in rights(without)}
    assert {right[:4] for right in rights(rendered) if right[1:] not in anyway} == expected


def test_with_no_kinds_it_still_serves_scalers_for_marathon(without):
    assert {right[2:4] for right in rights(without) if "loadscalers" in right[2]} == {
        *(("loadscalers", verb) for verb in ("get", "list", "watch")),
        ("loadscalers/status", "patch"),
    }
