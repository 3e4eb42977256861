"""What a pool and the planner tell each other through the PlanIndex."""

from unittest.mock import Mock

import pytest

from kubepace.api.resource import Reason
from kubepace.common.subscriptions import Subscriber
from kubepace.planner.index import PlanIndex
from kubepace.planner.policy.model import Order, Plan

WHY = Reason("Steered", "It has room")
PLAN = Plan(
    {
        "first": Order(1.0, WHY, ("n1", "n2"), releases=True),
        "second": Order(1.0, WHY, ("n3",), releases=True),
        "running": Order(1.0, WHY),
    }
)


@pytest.fixture
def index():
    index = PlanIndex()
    index.why_off = None
    return index


def waiting(index):
    index.publish(PLAN, {}, 0)
    return {uid for uid, each in index.read(Subscriber(Mock())).orders.items() if each.awaits_room}


def test_a_pod_waits_until_the_pool_has_taken_the_idle_taint_off_its_node(index):
    pool = Subscriber(Mock())
    index.post_idle_taints(pool, frozenset({"n1", "n2"}))

    assert waiting(index) == {"first"}
    assert index.steered == {"n1", "n3"}
    assert (pool.wake.call_count, index.is_urgent.is_set()) == (1, False)

    index.post_idle_taints(pool, frozenset({"n2"}))
    assert index.is_urgent.is_set()
    assert (waiting(index), pool.wake.call_count) == (set(), 1)


def test_no_pod_waits_for_a_pool_that_has_gone(index):
    pool = Subscriber(Mock())
    index.post_idle_taints(pool, frozenset({"n1"}))
    pool.close()
    assert waiting(index) == set()


def test_a_planner_that_fails_keeps_no_machine_on(index):
    index.publish(PLAN, {}, 0)
    index.mark_failing()
    assert not index.steered
