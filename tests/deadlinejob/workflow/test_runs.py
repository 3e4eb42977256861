"""A run's record, its end, its forecast and its warnings."""

import msgspec

from kubepace.api.resource import Reason
from kubepace.api.workflowhistory import FAILED, MAX_ENDED_RUNS, MAX_JOBS, MAX_RUNS
from tests.deadlinejob.workflow.runs import CHAIN, Workflow


def seen(**options):
    workflow = Workflow(CHAIN, **options).start()
    workflow.events.clear()
    return workflow


def test_a_run_ends_soon_after_its_last_known_step_but_not_in_a_gap():
    workflow = seen()
    assert workflow.see(500, *CHAIN[:2]).phase == "Running"
    run = workflow.see(560, *CHAIN)
    assert (run.phase, run.finished_at) == ("Succeeded", workflow.origin + 520)
    assert [each.reason for each in workflow.events] == ["RunOnTime"]


def test_a_first_run_is_seen_once_it_is_idle_and_another_starts():
    workflow = Workflow().start(at=0)
    assert workflow.see(600, *CHAIN).phase == "Running"
    workflow.start(at=700).see(1, ("extract", 0))
    assert workflow.status.learnt_from == 1


def test_a_run_that_gains_a_step_after_its_end_is_unlearnt_until_that_ends():
    workflow = Workflow(CHAIN)
    assert workflow.see(5000, *CHAIN, ("publish", 4990)).phase == "Running"
    assert (workflow.status.learnt_from, workflow.status.run_seconds) == (0, None)


def test_ended_jobs_keep_their_entries_once_deleted_and_a_vanished_one_is_no_success():
    workflow = seen()
    workflow.see(200, CHAIN[0], ("transform", 110))
    run = workflow.see(300)
    assert [step.phase for step in run.steps] == ["Succeeded", "Unknown"]
    assert workflow.see(9000).phase == "Unknown"
    assert workflow.status.learnt_from == 1


def test_a_failed_step_is_waited_for_and_then_fails_the_run():
    workflow, pods = seen(), (CHAIN[0], ("transform", 110, 200, FAILED))
    assert workflow.see(500, *pods).phase == "Running"
    assert workflow.see(1200, *pods).phase == "Failed"
    assert workflow.events == [
        Reason("RunFailed", f"Run {workflow.name} has stopped, since step transform failed")
    ]


def test_a_queued_sibling_is_not_taken_for_the_retry_of_a_failed_pod():
    workflow = Workflow([("map", 0, 60, FAILED), ("map", 0, 70), ("map", 72, 170)])
    assert (workflow.status.runs[0].phase, workflow.status.learnt_from) == ("Unknown", 0)


def test_a_failed_step_is_named_while_another_still_runs():
    run = seen(allowed=700).see(200, ("extract", 0, 60, FAILED), ("lint", 0))
    assert run.risk.message.startswith("Step extract has failed")


def test_an_earlier_step_that_is_met_late_moves_the_runs_start():
    workflow = Workflow().start(at=0)
    workflow.see(20, ("b", 0, 10))
    run = workflow.see(20, workflow.report(7, "a", -500))
    assert (run.started_at, run.steps[0].attempts[0].start) == (workflow.origin - 500, 500)


def test_the_oldest_wide_runs_make_room_for_one_that_has_just_failed():
    wide = [("map", 0, 10)] * MAX_JOBS
    workflow = Workflow(*[wide] * 4, [("map", 0, 10, FAILED)] * MAX_JOBS)
    assert [run.phase for run in workflow.status.runs] == ["Failed"] + ["Succeeded"] * 3


def test_the_forecast_adds_the_tail_to_the_running_step():
    workflow = seen()
    step = workflow.report(1, "transform", 110, predicted_finish=workflow.origin + 900)
    assert workflow.see(200, CHAIN[0], step).predicted_finish == workflow.origin + 1010


def test_a_step_at_risk_puts_its_run_at_risk_by_name():
    workflow = seen()
    step = workflow.report(1, "transform", 110, risk=Reason("NodeFull", "Its node is full"))
    risk = workflow.see(200, CHAIN[0], step).risk
    assert (risk.step, risk.job) == ("transform", "transform-1")
    assert workflow.events[0].message.endswith("may be late. Step transform: Its node is full")


def test_a_step_that_does_not_start_is_named_before_the_deadline():
    workflow = seen(allowed=700)
    assert workflow.see(280, CHAIN[0]).risk is None
    run = workflow.see(300, CHAIN[0])
    assert run.risk.message.startswith("Step transform has not started")


def test_a_branch_that_is_often_skipped_raises_no_alarm():
    workflow = Workflow([*CHAIN, ("weekly", 530, 1530)], CHAIN, CHAIN, allowed=900).start()
    run = workflow.see(800, *CHAIN)
    assert (run.phase, run.risk) == ("Running", None)


def test_overlapping_runs_keep_their_own_steps_and_deadlines():
    workflow = Workflow().start(at=0)
    first = workflow.report(0, "extract", 0)
    workflow.start(at=50).see(10, first, workflow.report(1, "extract", 0))
    runs = workflow.status.runs
    assert [[job.id for job in run.steps[0].attempts] for run in runs] == [[1], [0]]
    assert runs[0].deadline_at - runs[1].deadline_at == 50


def test_failures_do_not_push_out_the_runs_that_are_learnt_from():
    workflow = Workflow(CHAIN, *[[("extract", 0, 10, FAILED)]] * 30)
    assert (len(workflow.status.runs), workflow.status.learnt_from) == (MAX_ENDED_RUNS, 1)


def test_only_so_many_runs_may_be_under_way():
    workflow = Workflow()
    for at in range(MAX_RUNS + 1):
        workflow.start(at)
    assert len(workflow.status.runs) == MAX_RUNS
    assert workflow.name not in {run.run for run in workflow.status.runs}


def test_a_run_beyond_the_limit_is_not_learnt_and_many_wide_ones_fit_in_an_object():
    assert Workflow([("map", 0, 10)] * (MAX_JOBS + 1)).status.learnt_from == 0
    workflow, reports = Workflow(), []
    for at in range(6):
        workflow.start(at)
        reports += [workflow.report(2**31 + n, "map", 10**5) for n in range(MAX_JOBS)]
    workflow.see(10**5, *reports)
    assert len(workflow.status.runs) == 6
    assert len(msgspec.json.encode(workflow.status.to_json())) < 2**20
