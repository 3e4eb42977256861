"""What successive polls of a node's Lease show."""

import pytest

from kubepace.powerpool.cluster.nodes import LeaseSample
from kubepace.powerpool.policy.snapshot import Heartbeat


def after(*polls):
    """Each poll is its start and the renewTime that it found, and takes half a second."""
    last = None
    for began, renewal in polls:
        last = LeaseSample(renewal, began, began + 0.5).following(last)
    return last


def test_one_sight_of_a_lease_proves_nothing():
    assert after((100, "2999-01-01T00:00:00Z")).heartbeat(101) == Heartbeat()


def test_any_change_is_life_since_the_poll_before_it_began():
    sample = after((100, "2026"), (102.5, "2026"), (105, "1999"))
    assert sample.heartbeat(106) == Heartbeat(102.5, 0)


@pytest.mark.parametrize("renewal", ["a", None])
def test_a_lease_that_stays_the_same_or_goes_is_silent(renewal):
    sample = after((100, "a"), (102.5, renewal), (105, renewal))
    assert sample.heartbeat(106) == Heartbeat(None, 4)


def test_time_without_polls_is_no_silence():
    sample = after((100, "a"), (102.5, "b"), (105, "b"), (160, "b"), (162.5, "b"))
    assert sample.heartbeat(164) == Heartbeat(100, 4)
    assert sample.heartbeat(200) == Heartbeat(100, 0)
