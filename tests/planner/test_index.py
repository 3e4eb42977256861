"""A plan wakes each job that has something to do about it, since jobs rest for minutes."""

import time
from dataclasses import replace
from unittest.mock import Mock

import pytest

from kubepace.common.subscriptions import Subscriber
from kubepace.planner.index import HEARD_ALL_SECONDS, PlanIndex
from kubepace.planner.policy.model import Demand, Order, Plan, State
from kubepace.planner.policy.plan import NEEDS_NODE, SHARING

DEMAND = Demand(request=1, floor=0.2, desired=1, use=1, most=1, seconds=60, due=0)


def ordered(demand, order):
    index, job = PlanIndex(), Subscriber(Mock())
    index.why_off = None
    index.post(job, {"pod": demand}, urgent=False)
    index.publish(Plan({"pod": order}, [], State()), {}, time.time())
    job.wake.reset_mock()
    return index, job


@pytest.mark.parametrize("lacks_room", [True, False])
def test_the_end_of_the_wait_for_a_new_node_wakes_a_job_whose_pod_fits_nowhere(lacks_room):
    demand = replace(DEMAND, lacks_room=lacks_room)
    index, job = ordered(demand, Order(1, NEEDS_NODE, releases=True))
    index.publish(Plan({}, [], State()), {}, time.time())
    assert job.wake.called == lacks_room


def test_the_end_of_a_takeover_wakes_a_job_that_has_put_off_its_shrink():
    shrink = Order(0.5, SHARING)
    (index, job), wakes = ordered(DEMAND, shrink), []
    for later in (0, HEARD_ALL_SECONDS + 1, HEARD_ALL_SECONDS + 2):
        index.publish(Plan({"pod": shrink}, [], State()), {}, time.time() + later)
        wakes.append(job.wake.call_count)
    assert wakes == [0, 1, 1]
