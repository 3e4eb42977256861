"""Which late jobs `onMiss: Stop` stops."""

import pytest

from kubepace.api.names import ADOPTED_UID_LABEL
from kubepace.api.resource import Reason
from kubepace.deadlinejob.policy.workload import CpuBounds, RunState, Stop
from tests.support.snapshots import Life, run


def test_stop_spares_a_job_whose_last_pod_has_succeeded():
    done = run(state=RunState.SUCCEEDED, end=999)
    assert Life(onMiss="Stop").see(1001, done, succeeded=1) == ()
    assert len(Life(onMiss="Stop").see(1100, done, succeeded=1)) == 1
    assert [type(each).__name__ for each in Life(onMiss="Stop").see(1001, run())] == ["Stop"]


def test_stop_starts_nothing_after_the_deadline():
    life = Life(onMiss="Stop")
    assert life.see(1001, state=RunState.ABSENT, ref=None) == ()
    assert (life.status.phase, life.reason("DeadlineMet")) == ("Failed", "Stopped")


@pytest.mark.parametrize("is_adopted", [True, False])
def test_an_adopted_job_that_cannot_be_paced_is_not_stopped(is_adopted):
    life = Life(deadline="1000s", onMiss="Stop", jobRef={"name": "theirs"})
    life.job.metadata.labels = {ADOPTED_UID_LABEL: "uid"} if is_adopted else {}
    fixed = CpuBounds(why_fixed=Reason("BestEffortPod", "It can never be resized"))
    actions = life.see(1100, run(0.0, bounds=fixed, state=RunState.FAILED, end=900))
    assert any(isinstance(each, Stop) for each in actions) != is_adopted


@pytest.mark.parametrize("spec", [{"suspend": True}, {"mode": "Recommend"}])
def test_a_job_that_may_not_act_is_not_stopped(spec):
    assert Life(onMiss="Stop", **spec).see(1001, run()) == ()
