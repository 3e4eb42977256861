"""What a job makes of the records of earlier ones."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kubepace.deadlinejob.history.policy.learning import needs_history
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.policy.goals import goals_for
from kubepace.deadlinejob.policy.workload import RunState, Workload
from tests.support.histories import record
from tests.support.snapshots import START, Life, run

KEY = {"historyKey": "nightly"}
ABSENT = {"state": RunState.ABSENT, "ref": None}


def first_size(life, history_snapshot, **shape):
    return [
        action.cpu for action in life.see(0, history_snapshot=history_snapshot, **ABSENT | shape)
    ]


def told(*records, work=None, **shape):
    life = Life(work=KEY | (work or {}))
    first_size(life, HistorySnapshot(records), **shape)
    workload = Workload(state=RunState.ABSENT, **shape)
    [run_goal] = goals_for(life.job.spec, life.status, workload, [], START + 1000, START)
    return run_goal.goal.history


def test_the_first_job_goes_at_the_maximum_and_the_next_does_not():
    first, second = Life(work=KEY), Life(work=KEY)
    assert first_size(first, HistorySnapshot()) == [2.0]
    assert 0.2 <= first_size(second, HistorySnapshot((record(200),)))[0] < 1
    assert [life.status.history.learnt_from for life in (first, second)] == [0, 1]
    assert [life.status.decisions[0].reason for life in (first, second)] == [
        "NoHistory",
        "HistoryRead",
    ]


def test_nothing_starts_while_the_first_list_is_awaited():
    life = Life(work=KEY)
    assert first_size(life, HistorySnapshot(is_waiting=True)) == []
    assert needs_history(life.job)


def test_a_history_that_cannot_be_read_is_taken_once_it_can():
    life = Life(work=KEY)
    assert first_size(life, HistorySnapshot(error="forbidden")) == [2.0]
    assert life.status.holds("HistoryUnavailable")
    assert (life.status.history.learnt_from, needs_history(life.job)) == (None, True)
    life.see(15, run(2.0, used=(15, 30)), history_snapshot=HistorySnapshot((record(200),)))
    assert not life.status.holds("HistoryUnavailable")
    assert (life.status.history.learnt_from, needs_history(life.job)) == (1, False)


def test_a_job_that_is_held_back_goes_on_reading_and_an_edited_key_is_read_anew():
    life = Life(work=KEY, suspend=True)
    first_size(life, HistorySnapshot())
    assert needs_history(life.job)
    life.edit(suspend=False)
    assert first_size(life, HistorySnapshot((record(200),)))[0] < 1
    assert not needs_history(life.job)
    life.edit(work={"historyKey": "weekly"})
    assert needs_history(life.job)
    life.see(1, run(), history_snapshot=HistorySnapshot())
    assert (life.status.history.name, life.status.history.records) == ("weekly", [])
    life.edit(work={})
    life.see(2, run())
    assert life.status.history is None


def test_runs_come_oldest_first_and_never_include_the_jobs_own():
    history = told(record(9, ago=1, uid="0123456789"), record(30, ago=2), record(20, ago=3))
    assert [each.cpu_seconds for each in history.runs] == [20, 30]


@pytest.mark.parametrize(("completions", "work"), [(2, 200), (4, 100), (8, 100)])
def test_with_other_completions_and_no_hint_the_dearer_reading_is_taken(completions, work):
    [past] = told(record(100, completions=4), completions=completions).runs
    assert past.cpu_seconds == work


def test_with_hints_a_run_is_scaled_by_its_share_of_the_input():
    history = told(record(100, completions=4, size=400), work={"size": 400}, completions=8)
    assert (history.runs[0].cpu_seconds, history.runs[0].size, history.size) == (100, 100, 50)


def test_an_empty_input_is_a_hint_like_any_other():
    history = told(record(3, completions=8, size=0), work={"size": 0}, completions=4)
    assert (history.runs[0].cpu_seconds, history.runs[0].size, history.size) == (3, 0, 0)


def test_one_idle_job_does_not_put_the_next_at_risk():
    idle = record(2, ago=1, most_cores=0.02, had_spare_cores=True)
    busy = [record(200, ago=ago, most_cores=2) for ago in range(2, 10)]
    life = Life(work=KEY)
    assert first_size(life, HistorySnapshot((idle, *busy)))[0] < 1
    assert not life.status.holds("AtRisk")


def test_jobs_of_the_present_shape_displace_those_of_an_earlier_one():
    history = told(record(50, ago=1, completions=8), record(100, completions=4), completions=8)
    assert [each.cpu_seconds for each in history.runs] == [50]


@pytest.mark.parametrize(("parallelism", "work"), [(10, 300), (1, 120)])
def test_the_heaviest_pod_counts_as_far_as_no_others_even_it_out(parallelism, work):
    uneven = record(100, heaviest_cpu_seconds=300, completions=10)
    assert told(uneven, completions=10, parallelism=parallelism).runs[0].cpu_seconds == work


def test_an_edited_curve_is_made_to_rise():
    curve = [[0.2, 0.1], [0.1, 0.3], [0.5, 0.1], [0.6, 0.5], [0.6, 0.7]]
    assert told(record(curve=curve)).runs[0].curve == ((0.2, 0.1), (0.6, 0.5))


WORK = st.sampled_from([0.001, 1e12]) | st.floats(0.001, 1e12)
SIZE = st.none() | st.sampled_from([0, 5e-324, 1e18]) | st.floats(0, 1e18)
RECORDS = st.builds(
    record,
    WORK,
    heaviest_cpu_seconds=st.none() | WORK,
    completions=st.sampled_from([1, 3, 2**31]),
    size=SIZE,
    most_cores=st.none() | st.floats(0.001, 4096),
    had_spare_cores=st.booleans(),
    start_seconds=st.none() | st.floats(0, 1e7),
    curve=st.lists(st.lists(st.floats(0, 1), min_size=2, max_size=2), max_size=10),
)


@example([record(0.001, size=5e-324)], 1e18, "Predictive")
@given(st.lists(RECORDS, max_size=20), SIZE, st.sampled_from(["Predictive", "Step"]))
def test_any_history_that_the_schema_admits_gives_a_size_within_bounds(records, size, policy):
    life = Life(work=KEY | {"size": size}, policy={"type": policy})
    [cpu] = first_size(life, HistorySnapshot(tuple(records)))
    resizes = [life.see(at, run(cpu, used=(at, cpu * at))) for at in (15, 30)]
    assert all(0.1 <= each <= 2 for each in (cpu, *(one.cpu for some in resizes for one in some)))
