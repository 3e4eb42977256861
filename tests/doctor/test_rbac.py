"""The doctor asks for exactly the rights that the chart grants."""

from itertools import product

import pytest

from kubepace.common.configuration import parse_settings
from kubepace.doctor.rbac import required_permissions
from kubepace.kube.access import Permission
from tests.support.helm import NAMESPACE, render

LOGIN = {"username": "u", "passwordSecret": {"name": "login", "key": "password"}}
PROMETHEUS = {"type": "prometheus", "url": "http://prometheus.example", "basicAuth": LOGIN}
POWER = {"enabled": True, "secretNames": []}
CLUES = {"enabled": True, "pool": "rack", "tokenSecret": {"name": "t", "key": "t"}}
VALUES = {
    "default": {},
    "namespaces": {"namespaces": ["a", "b"], "usage": {"source": "metrics-server"}},
    "least": {
        "adoption": {"enabled": False},
        "scalableKinds": [],
        "planner": {"enabled": False},
        "leaderElection": {"enabled": False},
        "replicas": 1,
        "usage": {"source": "prometheus", "connection": "p"},
        "connections": {"p": PROMETHEUS},
    },
    "power": {"power": POWER},
    "kinds": {"pools": {"enabled": True}, "scalers": {"enabled": True}},
    "policies": {"namespaces": ["a"], "adoption": {"policies": True}},
    "listeners": {
        "power": POWER,
        "clues": CLUES | {"settings": {"namespace": "hpc"}},
        "supervisor": {"enabled": True, "settings": {"namespace": "jobs", "tokenFile": "/t"}},
        "scalableKinds": [{"group": "", "kind": "ReplicationController", "resource": "rcs"}],
    },
}


def granted_and_needed(values):
    objects = render(values)
    roles = {
        (each["metadata"].get("namespace", ""), each["metadata"]["name"]): each["rules"]
        for each in objects
        if each["kind"].endswith("Role")
    }
    granted = set()
    for binding in (each for each in objects if each["kind"].endswith("RoleBinding")):
        if binding["subjects"][0]["name"] == "kubepace":
            namespace = binding["metadata"].get("namespace", "")
            for rule in roles[namespace, binding["roleRef"]["name"]]:
                parts = rule["verbs"], rule["apiGroups"], rule["resources"], [namespace]
                names = rule.get("resourceNames", [""])
                granted |= {Permission(*each) for each in product(*parts, names)}
    [text] = [each["data"]["config.yaml"] for each in objects if each["kind"] == "ConfigMap"]
    return granted, required_permissions(parse_settings(text, {}, {}), NAMESPACE)


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_the_needed_rights_are_the_charts(values):
    granted, needs = granted_and_needed(values)
    required = {right for right, purpose in needs.items() if not purpose}
    required |= {right for right in needs if right.group == "metrics.k8s.io"}
    features = {"an uninstall", "warnings of unserved resources", "node-hours"}
    features |= set() if "namespaces" in values else {"the planner"}
    required |= {right for right, purpose in needs.items() if purpose in features}
    # Which Secrets the BMCs use is not in the settings.
    assert granted - {Permission("get", "", "secrets", NAMESPACE)} == required


def test_the_optional_rights_are_those_that_the_charts_values_add():
    options = {"power": POWER | {"drain": True}, "pools": {"annotatePods": True}}
    granted, needs = granted_and_needed(VALUES["least"] | options)
    assert granted == needs.keys()
    assert len(set(filter(None, needs.values()))) == 4
