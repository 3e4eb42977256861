"""What is learnt of each step from the times of earlier runs alone."""

from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.workflowhistory import FAILED
from tests.deadlinejob.workflow.runs import CHAIN, Workflow


def test_a_tail_has_the_later_steps_and_the_gaps_between_them():
    workflow = Workflow([*CHAIN, ("publish", 2320, 2330)])
    assert workflow.tails == {"extract": 2230, "transform": 1920, "load": 1810, "publish": 0}
    assert workflow.status.run_seconds == 2330


def test_a_paced_run_teaches_the_times_that_it_would_have_taken():
    paced = ("extract", 0, 500, 100), ("transform", 510, 2010, 300), ("load", 2020, 2520, 100)
    assert Workflow(paced).status.steps == Workflow(CHAIN).status.steps


def test_a_fan_out_counts_as_its_longest_pod():
    maps = [("map", 110, end) for end in (200, 300, 400)]
    workflow = Workflow([("split", 0, 100), *maps, ("merge", 410, 460)])
    assert workflow.tails == {"split": 360, "map": 60, "merge": 0}
    assert (workflow.step("map").seconds, workflow.step("map").pods) == (290, 3)


def test_the_early_waves_of_a_fan_out_leave_time_for_the_later_ones():
    waves = [("map", start, start + 100) for start in (0, 100, 200, 300) for _ in range(2)]
    assert Workflow(waves).step("map").tails == [300, 200, 100, 0]


def test_samples_that_overtake_each_other_still_show_which_step_follows():
    pods = ("align", 0, 100), ("align", 0, 900), ("call", 100, 400), ("call", 900, 1200)
    assert Workflow(pods).step("align").usual_tail == 300


def test_a_false_dependency_goes_once_a_later_run_disproves_it():
    first, second = [*CHAIN, ("lint", 0, 50)], [*CHAIN, ("lint", 0, 600, 50)]
    assert not Workflow(first).step("lint").is_critical
    assert (Workflow(first).tails["lint"], Workflow(first, second).tails["lint"]) == (420, 0)


def test_steps_that_queue_for_one_slot_leave_time_for_each_other_in_any_order():
    workflow = Workflow([("a", 0, 100), ("b", 100, 400)], [("b", 0, 300), ("a", 300, 400)])
    assert workflow.tails == {"a": 300, "b": 100}


def test_a_branch_that_is_usually_skipped_still_fits():
    workflow = Workflow([*CHAIN, ("weekly", 530, 1530)], CHAIN, CHAIN)
    assert (workflow.tails["load"], workflow.step("load").usual_tail) == (1010, 0)
    assert (workflow.step("weekly").is_optional, workflow.status.run_seconds) == (True, 1530)


def test_a_failed_attempt_and_the_wait_for_its_retry_are_not_learnt():
    retried = CHAIN[0], ("transform", 110, 200, FAILED), ("transform", 500, 800), ("load", 810, 910)
    assert Workflow(retried).tails == Workflow(CHAIN).tails


def test_a_step_that_is_run_again_by_hand_hours_later_is_not_learnt():
    assert Workflow([*CHAIN, ("load", 30000, 30100)]).tails == Workflow(CHAIN).tails


@given(st.lists(st.tuples(st.integers(5, 500), st.sets(st.integers(0, 7))), min_size=1, max_size=8))
def test_no_tail_is_shorter_than_the_true_one(graph):
    pods, tails = [], [0] * len(graph)
    for number, (seconds, parents) in enumerate(graph):
        start = max((pods[each][2] for each in parents if each < number), default=0)
        pods.append((f"step-{number}", start, start + seconds))
    for number, (seconds, parents) in reversed(list(enumerate(graph))):
        for each in (each for each in parents if each < number):
            tails[each] = max(tails[each], seconds + tails[number])
    learnt = Workflow(pods).tails
    assert all(learnt[name] >= tail for (name, _, _), tail in zip(pods, tails, strict=True))
