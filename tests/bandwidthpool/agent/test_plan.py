"""Who is under an order, and what is reported, with no kernel."""

from dataclasses import replace
from ipaddress import ip_network

import pytest

from kubepace.api.bandwidthreport import PodReport
from kubepace.bandwidthpool.agent.policy.kernel import Device, Kernel, Route
from kubepace.bandwidthpool.agent.policy.plan import (
    SEARCH_SECONDS,
    ShapingState,
    keeping_since,
    plan,
    pod_reports,
)
from tests.bandwidthpool.agent.node import view, worker

POD = worker("web", "10.2.0.2")
VETH = Device(7, "veth7", "veth", leaves_namespace=True)
KERNEL = Kernel({7: VETH}, (Route(ip_network("10.2.0.2"), 7),))


@pytest.mark.parametrize(
    ("seen", "is_shaped"),
    [
        (view([POD]), True),
        (view([POD], suspend=True), True),
        (view([POD], mode="Recommend"), True),
        (view([POD], rate=None), False),
        (view([POD], enforcement={"type": "Annotations"}), False),
        (view([replace(POD, namespace="other")]), False),
        (view([replace(POD, is_on_host_network=True)]), False),
        (view([POD, worker("twin", "10.2.0.2", labels={})]), False),
    ],
)
def test_who_is_shaped(seen, is_shaped):
    assert bool(plan(KERNEL, seen, ShapingState(), 0).updates) == is_shaped


@pytest.mark.parametrize("device", [replace(VETH, kind=""), replace(VETH, leaves_namespace=False)])
def test_only_a_veth_into_another_namespace_is_shaped(device):
    assert not plan(replace(KERNEL, devices={7: device}), view([POD]), ShapingState(), 0).updates


def test_a_missing_veth_has_no_reason_at_first():
    state, reasons = ShapingState(), []
    for now in (100, 99 + SEARCH_SECONDS, 100 + SEARCH_SECONDS):
        planned = plan(Kernel({}), view([POD]), state, now)
        state = planned.state
        reasons += [(each.rate, each.reason) for each in pod_reports(planned, {}, now)]
    assert reasons == [(None, None), (None, None), (None, "NoInterface")]


@pytest.mark.parametrize(
    ("change", "since"),
    [({}, 1), ({"rate": 20}, 2), ({"group": "b"}, 2), ({"pool_uid": "b"}, 2), ({"uid": "b"}, 2)],
)
def test_since_is_kept_only_for_the_same_limit(change, since):
    old = PodReport(uid="a", namespace="a", name="a", pool_uid="a", group="a", rate=10, since=1)
    [new] = keeping_since([old.model_copy(update=change | {"since": 2})], [old])
    assert new.since == since
