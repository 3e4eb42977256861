"""A job that its framework stops showing is given two minutes to come back."""

from kubepace.adapters.frameworks.missing import wait_for_missing
from kubepace.policy.deadlinejob.workload import State, Workload


def test_it_is_lost_two_minutes_after_it_was_first_missed():
    since, seen = None, []
    for at in (1000, 1119, 1120):
        waiting = Workload(state=State.ABSENT)
        since, workload = wait_for_missing(since, at, meanwhile=waiting, why_lost="deleted")
        seen.append(workload)
    assert seen == [waiting, waiting, Workload(state=State.LOST, ended_at=1120, message="deleted")]
