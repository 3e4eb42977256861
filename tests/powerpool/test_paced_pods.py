"""What DeadlineJobs and pools say to each other lasts only as long as they say it."""

from unittest.mock import Mock

from kubepace.common.subscriptions import Subscriber
from kubepace.reconcile.paced_pods import PacedPodIndex


def resource():
    return Subscriber(Mock())


def pace(index, job, **pods):
    run_at_max = index.pace(job, pods)
    job.drop_unread()
    return run_at_max


def run_at_max(index, pool, *nodes):
    index.run_at_max(pool, frozenset(nodes))
    pool.drop_unread()


def test_pods_are_forgotten_when_their_job_stops_pacing_them_or_goes():
    index, first, second = PacedPodIndex(), resource(), resource()
    pace(index, first, a="n1", b="n2")
    pace(index, second, c="n1")
    assert index.paced() == {"a", "b", "c"}
    pace(index, first, b="n2")
    assert index.paced() == {"b", "c"}
    pace(index, first)
    second.close()
    assert index.paced() == frozenset()


def test_only_a_change_on_its_own_node_wakes_a_job_even_a_resting_one():
    index, pool, here, there = PacedPodIndex(), resource(), resource(), resource()
    pace(index, here, a="n1")
    pace(index, there, b="n2")
    here.is_resting = True
    run_at_max(index, pool, "n1")
    run_at_max(index, pool, "n1")
    assert (here.wake.call_count, pace(index, here, a="n1")) == (1, {"n1"})
    run_at_max(index, pool)
    assert (here.wake.call_count, pace(index, here, a="n1")) == (2, frozenset())
    there.wake.assert_not_called()


def test_a_pool_that_closes_or_keeps_quiet_withdraws_its_own_nodes():
    index, job, closing, quiet = PacedPodIndex(), resource(), resource(), resource()
    run_at_max(index, closing, "n1")
    run_at_max(index, quiet, "n2")
    assert pace(index, job, a="n1", b="n2") == {"n1", "n2"}
    closing.close()
    assert pace(index, job, a="n1", b="n2") == {"n2"}
    quiet.drop_unread()
    assert pace(index, job, a="n1", b="n2") == frozenset()
    assert job.wake.call_count == 2
