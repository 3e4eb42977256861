"""`memory: Learn`: the request that is learnt, when it is set, and when it is given back."""

from dataclasses import replace

import pytest

from kubepace.api.deadlinejob.status import Refusal, Size
from kubepace.api.names import WRITTEN_MEMORY_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.workhistory import MemoryShortage
from kubepace.common.samples import MemoryPeak, Usage
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.policy.action_results import after_refusal
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.pod_changes import (
    MemoryView,
    PodGoal,
    PodView,
    is_restored,
    next_pod_change,
    size_annotations,
)
from kubepace.deadlinejob.policy.workload import (
    Gate,
    LowerMemory,
    MemoryBounds,
    Obstacle,
    Readings,
    ReleasePod,
    RunState,
    UpdatePod,
    Workload,
)
from kubepace.planner.policy.model import Order, PlannerView
from tests.support.histories import record
from tests.support.snapshots import START, Life, run

MIB = 2**20
WRITTEN, LEARNT = 4096 * MIB, 1278 * MIB
CPU = Size(cpu=1)
LEARN = {"memory": "Learn", "work": {"historyKey": "nightly"}, "jobRef": {"name": "theirs"}}
LOWERED = MemoryView(LEARNT, LEARNT, WRITTEN)


def peaks(*sizes, **more):
    """The records of hourly jobs with those peaks in MiB, which are given oldest first."""
    return tuple(
        record(ago=3600 * age, peak_memory=size and size * MIB, **more)
        for age, size in enumerate(reversed(sizes), 1)
    )


STEADY = peaks(900, 1000, 950)


def view(memory):
    pod = PodView(name="pod", container="main", requested=CPU, allocated=CPU, annotations={})
    if memory.written is None:
        return replace(pod, memory=memory)
    annotations = size_annotations(pod, CPU) | {WRITTEN_MEMORY_ANNOTATION: str(memory.written)}
    return replace(pod, memory=memory, annotations=annotations, recorded=CPU)


def gated(name="pod", **more):
    pod = view(MemoryView(WRITTEN, WRITTEN))
    return run(name=name, state=RunState.WAITING, placed_at=None, gate=Gate(), view=pod, **more)


def lowered(at=15, peak=100, **more):
    usage = Usage(START + at, at, memory=MemoryPeak(peak * MIB, START, START + at))
    fields = {"view": view(LOWERED), "memory": WRITTEN, "memory_saved": LOWERED.saved}
    return run(original=CPU, readings=Readings(usage=usage), **fields | more)


def decided(life, *runs, records=STEADY, at=0, order=1.0, **more):
    orders = {each.id: Order(order, Reason("Steered", "")) for each in runs}
    planner = PlannerView(orders=orders, ordered_at=dict.fromkeys(orders, START))
    more |= {"history_snapshot": HistorySnapshot(records), "notes": {"container": "main"}}
    workload = Workload(runs=runs, **{"state": RunState.RUNNING} | more)
    result = decide(life.job, workload, START + at, planner=planner)
    life.store(result.status)
    return result


def requests(result):
    assert isinstance(result.actions[-1], ReleasePod)
    return [each.request // MIB for each in result.actions if isinstance(each, LowerMemory)]


def given_back(result):
    updates = [each for each in result.actions if isinstance(each, UpdatePod)]
    return [each.run.id for each in updates if next_pod_change(each.run.view, each.goal).memory]


def test_it_is_lowered_just_before_the_release_and_said_once():
    life = Life(**LEARN)
    assert requests(decided(life, gated())) == [1278]
    assert requests(decided(life, lowered(), gated("next"), at=15)) == [1278]
    assert (life.status.memory.request, life.status.memory.written) == ("1278Mi", "4Gi")
    [said] = [each.message for each in life.status.decisions if "Memory" in each.reason]
    assert (
        said
        == "Its pods request 1278Mi of memory, not 4Gi: 3 earlier jobs suggest a peak of 1000Mi"
    )


def test_a_held_pod_keeps_its_request_and_the_planner_is_told_of_the_saving():
    result = decided(Life(**LEARN, start="Planned", deadline="8h"), gated(), order=None)
    assert not any(isinstance(each, LowerMemory | ReleasePod) for each in result.actions)
    assert result.planning.demands["pod"].memory_saved == WRITTEN - LEARNT


def test_it_is_off_by_default():
    result = decided(Life(work=LEARN["work"]), gated())
    assert (requests(result), result.status.memory) == ([], None)


@pytest.mark.parametrize(
    ("spec", "pod", "workload", "cause"),
    [
        ({"work": {}}, {}, {}, "historyKey"),
        ({}, {}, {"records": peaks(900, None, None, 950)}, "3 earlier jobs, and has 2"),
        ({}, {}, {"records": peaks(900, 3500, 950)}, "nothing of 4Gi to spare"),
        ({}, {}, {"is_under_kueue": True}, "Kueue"),
        ({}, {"memory_bounds": MemoryBounds(why_fixed="it is Guaranteed")}, {}, "Guaranteed"),
        ({"mode": "Recommend"}, {}, {}, "could request 1278Mi"),
        ({"suspend": True}, {}, {}, "could request 1278Mi"),
    ],
)
def test_where_it_does_not_apply_it_says_why(spec, pod, workload, cause):
    result = decided(Life(**LEARN | spec), gated(**pod), **workload)
    assert requests(result) == []
    assert cause in result.status.memory.message
    assert not any(each.memory_saved for each in result.planning.demands.values())


@pytest.mark.parametrize(
    ("records", "size", "expected"),
    [
        (peaks(600, 800, 1000), None, [1508]),
        (peaks(900, 1000, 950, size=10), 5, [1278]),
        (peaks(900, 1000, 950, size=10), 20, [2428]),
        (peaks(900, 1000, 950, size=10), 1e18, []),
        (peaks(900, 1000, 950, size=0), 1, []),
        (peaks(900, 1000, 950, completions=2), None, [2428]),
    ],
    ids=["growth", "smaller", "larger", "huge", "after empty ones", "fewer pods"],
)
def test_it_leaves_room_for_more_than_is_on_record(records, size, expected):
    life = Life(**LEARN | {"work": LEARN["work"] | {"size": size}})
    assert requests(decided(life, gated(), records=records)) == expected


def test_it_keeps_to_the_lowest_request_that_is_allowed():
    assert requests(decided(Life(**LEARN), gated(memory_bounds=MemoryBounds(2000 * MIB)))) == [2000]


def test_after_a_refusal_the_planner_counts_on_no_saving():
    life = Life(**LEARN)
    action = decided(life, gated()).actions[-2]
    life.store(after_refusal(life.status, action, Obstacle("ResizeRefused", "denied"), START))
    result = decided(life, gated())
    assert (requests(result), result.planning.demands["pod"].memory_saved) == ([], 0)
    assert life.status.memory.message.endswith("denied")


def test_a_refused_restore_does_not_keep_another_pod_at_its_gate():
    life = Life(**LEARN)
    decided(life, gated())
    life.status.pod_refusal = Refusal(reason="RestoreRefused", message="", retry_at=START + 15)
    assert requests(decided(life, gated())) == [1278]


def test_after_a_kill_the_retry_and_the_other_pods_have_the_written_request():
    life, other = Life(**LEARN), lowered(name="other")
    assert given_back(decided(life, lowered(), other, at=15)) == []
    killed = lowered(state=RunState.FAILED, end=20, shortage="was evicted")
    result = decided(life, killed, other, gated("retry"), at=21)
    assert (requests(result), given_back(result)) == ([], ["other"])
    owed = life.status.history.owed_shortage
    assert (owed.message, owed.peak_memory) == ("Pod pod was evicted", LEARNT)
    assert requests(decided(life, gated("after the pod is gone"), at=60)) == []


def test_a_failure_whose_pod_is_gone_counts_as_a_shortage():
    life = Life(**LEARN)
    decided(life, lowered(), at=15)
    decided(life, state=RunState.FAILED, ended_at=START + 20, at=20)
    assert "unknown cause" in life.status.history.owed_shortage.message


@pytest.mark.parametrize(("hours_ago", "expected"), [(0.5, []), (2.5, []), (3.5, [1598])])
def test_three_later_jobs_lift_a_shortage_but_not_back_to_what_failed(hours_ago, expected):
    shortage = MemoryShortage(job="j", at=START - 3600 * hours_ago, message="m", peak_memory=LEARNT)
    result = decided(
        Life(**LEARN), gated(), records=peaks(900, 900, 1000, 950), recorded_shortage=shortage
    )
    assert requests(result) == expected


def test_only_the_pod_that_outgrows_its_request_gets_the_written_one():
    result = decided(Life(**LEARN), lowered(peak=1400), lowered(name="other"), at=15)
    assert (given_back(result), result.status.memory.reason) == (["pod"], "MemoryOutgrown")


@pytest.mark.parametrize("edit", [{"suspend": True}, {"mode": "Recommend"}, {"memory": "Keep"}])
def test_an_edit_gives_it_back(edit):
    assert given_back(decided(Life(**LEARN | edit), lowered(), at=15)) == ["pod"]


def test_a_restore_asks_for_cpu_first_and_keeps_the_record_until_both_are_granted():
    goal, pod, small = PodGoal(CPU, restore=True), view(LOWERED), Size(cpu=0.1)
    change = next_pod_change(replace(pod, requested=small, allocated=small), goal)
    assert (change.size, change.memory) == (CPU, None)
    assert next_pod_change(replace(pod, allocated=small), goal) is None
    assert next_pod_change(pod, goal).memory == WRITTEN
    asked = view(MemoryView(WRITTEN, LEARNT, WRITTEN))
    assert (next_pod_change(asked, goal), is_restored(asked, CPU)) == (None, False)
    granted = view(MemoryView(WRITTEN, WRITTEN, WRITTEN))
    assert next_pod_change(granted, goal).annotations == dict.fromkeys(granted.annotations)


def test_the_gain_is_against_the_written_request_and_counts_only_while_it_was_lower():
    life = Life(**LEARN)
    decided(life, lowered(at=900), at=900)
    restored = lowered(at=3600, view=view(MemoryView(WRITTEN, WRITTEN)), memory_saved=0)
    hours = decided(life, restored, at=3600).status.gain.memory_gib_hours
    assert (hours.as_written, hours.held) == pytest.approx((4, 3 + 1278 / 1024 / 4))
