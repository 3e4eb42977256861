"""What DeadlineJobs and pools say to each other lasts only as long as they say it."""

from unittest.mock import Mock

from kubepace.common.subscriptions import Subscriber
from kubepace.reconcile.paced_pods import PacedPodIndex


def resource():
    return Subscriber(Mock())


def pace(pacers, job, **pods):
    hurried = pacers.pace(job, pods)
    job.drop_unread()
    return hurried


def hurry(pacers, pool, *nodes):
    pacers.hurry(pool, frozenset(nodes))
    pool.drop_unread()


def test_pods_are_forgotten_when_their_job_stops_pacing_them_or_goes():
    pacers, first, second = PacedPodIndex(), resource(), resource()
    pace(pacers, first, a="n1", b="n2")
    pace(pacers, second, c="n1")
    assert pacers.paced() == {"a", "b", "c"}
    pace(pacers, first, b="n2")
    assert pacers.paced() == {"b", "c"}
    pace(pacers, first)
    second.close()
    assert pacers.paced() == frozenset()


def test_only_a_change_on_its_own_node_wakes_a_job_even_a_resting_one():
    pacers, pool, here, there = PacedPodIndex(), resource(), resource(), resource()
    pace(pacers, here, a="n1")
    pace(pacers, there, b="n2")
    here.is_resting = True
    hurry(pacers, pool, "n1")
    hurry(pacers, pool, "n1")
    assert (here.wake.call_count, pace(pacers, here, a="n1")) == (1, {"n1"})
    hurry(pacers, pool)
    assert (here.wake.call_count, pace(pacers, here, a="n1")) == (2, frozenset())
    there.wake.assert_not_called()


def test_a_pool_that_closes_or_keeps_quiet_withdraws_its_own_nodes():
    pacers, job, closing, quiet = PacedPodIndex(), resource(), resource(), resource()
    hurry(pacers, closing, "n1")
    hurry(pacers, quiet, "n2")
    assert pace(pacers, job, a="n1", b="n2") == {"n1", "n2"}
    closing.close()
    assert pace(pacers, job, a="n1", b="n2") == {"n2"}
    quiet.drop_unread()
    assert pace(pacers, job, a="n1", b="n2") == frozenset()
    assert job.wake.call_count == 2
