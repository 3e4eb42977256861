"""How one step's DeadlineJob is paced within its run."""

from dataclasses import replace

import pytest

from kubepace.api.deadlinejob.status import Size
from kubepace.api.workhistory import Record
from kubepace.deadlinejob.history.policy.records import HistorySnapshot
from kubepace.deadlinejob.pacing.demand import latest_start
from kubepace.deadlinejob.policy.goals import goals_for
from kubepace.deadlinejob.policy.workload import RunState, Workload
from kubepace.deadlinejob.workflow.policy.report import report_of
from kubepace.deadlinejob.workflow.policy.step import StepTimes, WorkflowSnapshot
from tests.deadlinejob.workflow.runs import CHAIN, Workflow
from tests.support.snapshots import START, Life, run

HOUR = 3600
EARLIER = Record(
    job="j", uid="u", finished_at=START - 9, cpu_seconds=300, wall_seconds=300, wait_seconds=0
)


def decided(workflow, step="transform", at=0, error=None, place=None, **spec):
    """Returns the life of a step of one core that starts `at` seconds after START."""
    place = {"name": "nightly", "run": workflow.name, "step": step} | (place or {})
    basics = {"deadline": "2h", "cpu": {"max": "1"}, "work": {"historyKey": "k"}}
    life = Life(workflow=place, jobRef={"name": "job-1"}, **basics | spec)
    pod = run(start=at, original=Size(cpu=1.0), capped=False)
    life.actions = life.see(
        at,
        pod,
        created_at=START + at,
        history_snapshot=HistorySnapshot((EARLIER,)),
        workflow=replace(WorkflowSnapshot.of(workflow.status), error=error),
    )
    workload = Workload(state=RunState.RUNNING)
    [goal] = goals_for(life.job.spec, life.status, workload, [pod], life.status.deadline_at, at)
    life.may_wait = latest_start(goal.goal, 0, START + at) > START + at
    life.sizes = [action.cpu for action in life.actions if hasattr(action, "cpu")]
    return life


def test_slack_is_shared_by_length_after_one_reserve_for_the_whole_run():
    first = StepTimes(seconds=100, tail=400, run_seconds=500)
    assert first.finish_by(0, 3000, reserve=1) == 500
    assert StepTimes(400, 0, 500).finish_by(500, 3000, reserve=1) == 2500
    assert first.finish_by(0, 1000, reserve=1) is None
    assert first._replace(is_critical=False).finish_by(0, 3000, reserve=1) == pytest.approx(1300)


def test_a_step_of_a_known_workflow_is_shrunk_and_may_be_held():
    life = decided(Workflow(CHAIN).start())
    assert (life.status.step.reason, life.may_wait) == ("SharingSlack", True)
    assert life.status.step.finish_by == pytest.approx(START + (2 * HOUR - 520) * 300 / 410, abs=1)
    assert life.sizes == [0.1]


@pytest.mark.parametrize(
    ("past", "options", "reason"),
    [
        ((), {}, "NewWorkflow"),
        ((), {"policy": {"type": "Step"}}, "NewWorkflow"),
        ((CHAIN,), {"step": "added"}, "NewStep"),
        ((CHAIN,), {"error": "forbidden"}, "WorkflowUnavailable"),
        ((CHAIN,), {"deadline": "15m"}, "NoSlack"),
    ],
)
def test_what_keeps_a_step_from_being_shrunk_or_held(past, options, reason):
    life = decided(Workflow(*past).start(), **options)
    assert (life.status.step.reason, life.sizes, life.may_wait) == (reason, [], False)
    assert reason in [each.reason for each in life.status.decisions]


def test_a_known_step_is_not_shrunk_in_a_run_that_has_gained_another():
    workflow = Workflow(CHAIN).start()
    workflow.see(10, ("added", 0))
    assert decided(workflow).status.step.reason == "NewStep"


def test_a_retry_after_the_clock_time_is_late_however_late_it_is():
    life = decided(Workflow().start(), at=5 * HOUR, deadline="09:00")  # START is at 08:00 UTC.
    assert (life.status.deadline_at, life.reason("DeadlineMet")) == (START + HOUR, "Missed")


def test_a_duration_counts_from_the_scheduled_time_or_else_the_runs_start():
    assert decided(Workflow().start(), at=500).status.deadline_at == START + 2 * HOUR
    workflow = Workflow().start()
    workflow.status.runs[0].scheduled_at = START - 600
    assert decided(workflow, at=500).status.deadline_at == START + 2 * HOUR - 600


def test_a_step_that_was_held_and_slowed_reports_the_time_that_it_would_have_taken():
    life = decided(Workflow(CHAIN).start())
    life.status.ledger.seconds_slowed = 1800
    life.see(2400, state=RunState.SUCCEEDED, ended_at=START + 2400, workflow=WorkflowSnapshot())
    assert report_of(life.job.to_json()).seconds == 600


def test_a_step_is_at_risk_when_it_leaves_too_little_for_its_tail():
    workflow = Workflow([("transform", 0, 300), ("load", 300, 3300)]).start()
    life = decided(workflow, at=500, deadline="1h")
    life.see(
        600,
        run(start=500, used=(600, 100)),
        created_at=START + 500,
        workflow=WorkflowSnapshot.of(workflow.status),
    )
    risk = report_of(life.job.to_json()).risk
    assert risk.message.startswith("Step transform must leave 50m for the rest of its run")
    assert life.status.advice.deadline >= START + 800 + 3000
