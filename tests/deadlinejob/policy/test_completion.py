"""What a deletion says of the deadline, and which late jobs are stopped."""

import pytest

from kubepace.api.names import ADOPTED_UID_LABEL
from kubepace.api.resource import Reason
from kubepace.deadlinejob.policy.workload import CpuBounds, RunState, Stop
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


@pytest.mark.parametrize("is_adopted", [True, False])
def test_an_adopted_job_that_cannot_be_paced_is_not_stopped(is_adopted):
    life = Life(deadline="1000s", onMiss="Stop", jobRef={"name": "theirs"})
    life.job.metadata.labels = {ADOPTED_UID_LABEL: "uid"} if is_adopted else {}
    fixed = CpuBounds(why_fixed=Reason("BestEffortPod", "It can never be resized"))
    actions = life.see(1100, run(0.0, bounds=fixed, state=RunState.FAILED, end=900))
    assert any(isinstance(each, Stop) for each in actions) != is_adopted
