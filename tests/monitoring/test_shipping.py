"""The chart ships the rules and the dashboard."""

import json
import re

from tests.monitoring.shipped import DASHBOARD, RULES
from tests.support.helm import NAMESPACE, render


def shipped(values):
    return [
        each
        for each in render(values)
        if each["kind"] == "PrometheusRule" or each["metadata"]["name"].endswith("-dashboard")
    ]


def test_neither_is_there_by_default():
    assert shipped({}) == []


def test_the_dashboard_arrives_unchanged():
    [config_map] = shipped({"dashboard": {"enabled": True}})
    assert json.loads(config_map["data"]["kubepace.json"]) == DASHBOARD
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_the_rules_arrive_unchanged():
    [rule] = shipped({"alerts": {"enabled": True, "labels": {"release": "stack"}}})
    assert rule["spec"] == RULES
    assert rule["metadata"]["labels"]["release"] == "stack"


def test_with_a_service_monitor_the_rules_watch_only_their_release():
    [rule] = shipped({"alerts": {"enabled": True}, "serviceMonitor": {"enabled": True}})
    text = " ".join(each["expr"] for group in rule["spec"]["groups"] for each in group["rules"])
    narrowed = re.findall(rf'kubepace_\w+{{namespace="{NAMESPACE}",job="kubepace"', text)
    assert len(narrowed) == text.count("kubepace_") > 0
