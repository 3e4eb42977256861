"""The original size of a pod, and Kueue's cap."""

import pytest

from kubepace.deadlinejob.policy.original_size import erases_original
from tests.support.snapshots import Life, run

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
def test_a_pod_at_its_original_size_is_resized_by_the_first_reconcile(cpu, work):
    life = Life(podRef={"name": "pod"}, work={"cpuSeconds": work})
    [resize] = life.see(1, run(cpu))
    assert erases_original(resize, {})
    assert not erases_original(resize, life.status.to_json())


def test_a_pod_that_is_met_later_in_its_life_is_not_shrunk_unmeasured():
    assert Life(podRef={"name": "pod"}, work={"cpuSeconds": 100}).see(40, run(2.0)) == ()
