"""The plan that both views draw, from the statuses of jobs."""

import math

import pytest

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.status.intervals import Interval
from kubepace.status.job_progress import JobProgress
from kubepace.status.plan import Plan
from kubepace.status.summary import Health, as_of, summarize
from tests.support.page import NOW as EXACT_NOW
from tests.support.page import at, condition, held_job, job, on

NOW = int(EXACT_NOW)


def summary_of(body):
    return as_of(summarize("DeadlineJob", body), NOW)


def plan_of(*bodies):
    return Plan(map(summary_of, bodies), NOW)


def minutes(moment):
    return (moment - NOW) / 60


def running(name, finish, *nodes):
    return job(name, due=6000, predictedFinish=finish and at(finish), nodes=list(nodes))


def test_a_node_is_counted_once_from_its_first_job_to_its_last():
    plan = plan_of(
        running("a", 30, on("one", -60)),
        running("b", 50, on("two", -40, -20), on("one", -10)),
        running("c", 10, on("two", -5), on("three", -5)),
    )
    steps = [(minutes(step.at), step.nodes) for step in plan.steps]
    assert steps == [(-60, 1), (-40, 2), (-20, 1), (-5, 3), (10, 1), (50, 0)]
    assert plan.peaks(Interval(NOW - 4800, NOW + 4800), 8) == [0, 1, 2, 3, 3, 1, 1, 0]
    assert plan.headline() == "3 paced jobs run on 3 nodes"


@pytest.mark.parametrize(("finish", "free_in"), [(None, math.inf), (-5, math.inf), (-0.5, 1)])
def test_a_node_is_never_called_free_for_want_of_a_forecast(finish, free_in):
    plan = plan_of(running("a", finish, on("one", -60)))
    assert (plan.lanes[0].free_at - NOW, len(plan.in_use)) == (free_in, 1)


def test_a_job_that_has_ended_is_on_no_node_and_is_not_held():
    ended = held_job("a", phase="Failed", finishedAt=at(-3), nodes=[on("a-free", -9)])
    plan = plan_of(ended, running("b", 5, on("busy", -1)))
    lanes = [(lane.node, minutes(lane.free_at)) for lane in plan.lanes]
    assert (lanes, plan.held) == ([("busy", 5), ("a-free", -3)], [])


def test_held_jobs_come_by_latest_start_and_add_no_node():
    plan = plan_of(held_job("a", 90), held_job("b", 20))
    assert ([each.name for each, _ in plan.held], plan.steps) == (["b", "a"], [])
    assert plan.headline() == "No paced job is on a node, and 2 jobs wait by plan"


def test_the_window_is_not_stretched_by_the_distant_past_or_one_distant_start():
    old = running("a", 40, on("old", -900, -800), on("one", -600))
    plan = plan_of(old, held_job("b", 1200, 1400), held_job("c", 100))
    window = plan.window()
    assert minutes(window.start) == -60
    assert 100 <= minutes(window.end) < 110
    assert [lane.node for lane in plan.lanes_in(window)] == ["one"]
    assert minutes(plan.window(86400).end) > 1200
    assert len(plan.lanes_in(plan.window(86400))) == 2


def test_a_status_that_cannot_be_read_hides_no_other():
    plan = plan_of(running("odd", 5, {"name": "one"}), running("plain", 5, on("two", -1)))
    assert [lane.node for lane in plan.lanes] == ["two"]


def test_a_held_job_is_fine_until_its_latest_start_has_passed():
    waiting, stranded = summary_of(held_job("a", 5)), summary_of(held_job("a", -2))
    assert (waiting.state, waiting.health) == ("Held", Health.FINE)
    assert waiting.details == f"waits by plan, starts by {at(5)}"
    assert (stranded.state, stranded.health) == ("OutOfDate", Health.TROUBLE)
    assert stranded.trouble.message.startswith("Its latest start has passed")


def test_a_job_that_runs_while_some_pods_are_held_is_running():
    hold = held_job("a")["status"]["hold"] | {"pods": 3}
    summary = summary_of(job("a", hold=hold, conditions=[condition("Ready", "True", "Steering")]))
    assert summary.state == "Running"
    assert summary.details.endswith("early, 3 pods wait by plan")


def test_a_job_is_not_behind_its_plan_for_having_been_held():
    body = held_job("a", due=30)
    body["metadata"]["generation"] = 1
    assert JobProgress(DeadlineJob.model_validate(body), NOW).planned is None
    body["status"] |= {"hold": None, "timeline": [[NOW - 600, 1]]}
    assert JobProgress(DeadlineJob.model_validate(body), NOW).planned == 0.25
