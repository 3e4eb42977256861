"""What a deleted workload says of the deadline, and when a finished DeadlineJob is deleted."""

import pytest

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.deadlinejob.policy.completion import deletion_due
from kubepace.deadlinejob.policy.workload import RunState
from tests.support.snapshots import START, Life, run


@pytest.mark.parametrize(
    ("last_seen", "is_still_there", "met"),
    [(900, False, "Unknown"), (900, True, "False"), (1050, False, "False")],
)
def test_a_deletion_does_not_hide_a_miss(last_seen, is_still_there, met):
    life = Life(deadline="1000s")
    life.see(last_seen, run(1.0, used=(last_seen, 800)))
    life.see(1100, *[run(1.0)] * is_still_there, state=RunState.LOST, ended_at=START + 1100)
    assert life.status.condition("DeadlineMet").status == met


def finished(status=None, **spec):
    life = Life(**spec)
    life.see(50, state=RunState.SUCCEEDED, ended_at=START + 40)
    body = life.job.to_json()
    return DeadlineJob.model_validate(body | {"status": body["status"] | (status or {})})


def test_deletion_is_counted_from_the_end():
    assert deletion_due(finished(deleteAfter="1m")) == START + 100
    assert deletion_due(finished(deleteAfter="0s")) == START + 40


def test_a_job_is_kept_without_delete_after_or_while_it_runs_or_is_suspended():
    assert deletion_due(finished()) is None
    assert deletion_due(Life(deleteAfter="0s").job) is None
    assert deletion_due(finished(deleteAfter="0s", suspend=True)) is None


REF = {"name": "a", "uid": "a"}
RECORD = {"uid": "a", "job": "a", "finishedAt": "2027-01-01T00:00:00Z", "cpuSeconds": 1}


@pytest.mark.parametrize(
    "left",
    [{"toRelease": REF}, {"toUndo": REF}, {"history": {"key": "k", "name": "k", "owed": RECORD}}],
    ids=lambda left: next(iter(left)),
)
def test_a_job_is_kept_while_it_has_something_left_to_do(left):
    assert deletion_due(finished(left, deleteAfter="0s")) is None
