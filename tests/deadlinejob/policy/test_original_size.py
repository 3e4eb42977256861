"""Kueue's cap, and when a finished DeadlineJob is deleted."""

import pytest

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.deadlinejob.policy.completion import deletion_due
from kubepace.deadlinejob.policy.original_size import erases_original
from kubepace.deadlinejob.policy.workload import RunState
from tests.support.snapshots import START, Life, run

KUEUE = {"is_under_kueue": True}


@pytest.mark.parametrize("later_start", ["pod/0", "pod/1"], ids=["same", "restarted"])
def test_under_kueue_a_shrunk_pod_grows_back_only_to_what_was_admitted(later_start):
    life = Life(work={"cpuSeconds": 100}, reserve=0)
    [shrink] = life.see(15, run(0.8, id="pod/0", used=(15, 12)), **KUEUE)
    assert shrink.cpu < 0.3
    life.edit(work={"cpuSeconds": 1500})
    [rise] = life.see(30, run(shrink.cpu, id=later_start, used=(30, 14)), **KUEUE)
    assert rise.cpu == 0.8
    assert life.reason("AtRisk") == "ManagedByKueue"
    assert "800m" in life.status.condition("AtRisk").message


def test_without_kueue_the_same_pod_grows_past_its_request():
    [rise] = Life(work={"cpuSeconds": 1500}).see(15, run(0.8, used=(15, 12)))
    assert rise.cpu > 0.8


def test_what_was_admitted_outranks_cpu_min():
    assert Life(cpu={"min": "1", "max": "2"}).see(15, run(0.5, used=(15, 7)), **KUEUE) == ()


@pytest.mark.parametrize(("cpu", "work"), [(0.1, 1000), (2.0, 100)], ids=["small", "large"])
def test_a_pod_at_its_written_size_is_resized_at_the_first_look(cpu, work):
    life = Life(podRef={"name": "pod"}, work={"cpuSeconds": work})
    [resize] = life.see(1, run(cpu))
    assert erases_original(resize, {})
    assert not erases_original(resize, life.status.to_json())


def test_a_pod_that_is_met_later_in_its_life_is_not_shrunk_unmeasured():
    assert Life(podRef={"name": "pod"}, work={"cpuSeconds": 100}).see(40, run(2.0)) == ()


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
