"""A job that its framework stops showing is given two minutes to come back."""

from kubepace.deadlinejob.policy.workload import RunState, Workload
from kubepace.deadlinejob.targets.mesos import wait_for_missing


def test_it_is_lost_two_minutes_after_it_was_first_missed():
    since, seen = None, []
    for at in (1000, 1119, 1120):
        waiting = Workload(state=RunState.ABSENT)
        since, workload = wait_for_missing(since, at, meanwhile=waiting, why_lost="deleted")
        seen.append(workload)
    assert seen == [
        waiting,
        waiting,
        Workload(state=RunState.LOST, ended_at=1120, message="deleted"),
    ]
