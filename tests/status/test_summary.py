"""What the status views say of a resource, and in which order."""

import pytest

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.deadlinejob.policy.workload import RunState
from kubepace.status.job_progress import JobProgress
from kubepace.status.kinds import SUMMARIES
from kubepace.status.summary import SHOWN_KINDS, Health, as_of, summarize, trouble_first
from tests.support.snapshots import START, Life, run

META = {"name": "one", "creationTimestamp": "2027-01-15T08:00:00Z"}


def job(work, ended_at=None, **spec):
    life = Life(work={"cpuSeconds": work}, **spec)
    for at in (15, 30, 45):
        life.see(at, run(2, used=(at, 2 * at)))
    if ended_at:
        last = run(2, end=ended_at, state=RunState.SUCCEEDED)
        life.see(ended_at, last, state=RunState.SUCCEEDED, ended_at=START + ended_at)
    return life.job.to_json()


def ready(reason, holds="True"):
    return {"type": "Ready", "status": holds, "reason": reason, "message": "why"}


def test_every_kind_has_a_summary():
    assert SUMMARIES.keys() == {kind.name for kind in SHOWN_KINDS}


def test_trouble_comes_first_then_the_nearest_deadline_and_what_has_ended_last():
    jobs = [job(100, 50), job(100, deadline="2h"), job(100), job(100, 2000), job(9000)]
    summaries = sorted((summarize("DeadlineJob", each) for each in jobs), key=trouble_first)
    assert [(e.state, e.trouble and e.trouble.reason, e.due_at) for e in summaries] == [
        ("AtRisk", "CpuMaxTooLow", START + 1000),
        ("Late", "Late", None),
        ("Running", None, START + 1000),
        ("Running", None, START + 7200),
        ("Succeeded", None, None),
    ]
    assert summaries[0].details.endswith(" late")


@pytest.mark.parametrize(
    ("kind", "status", "health"),
    [
        ("DeadlineJob", {"observedGeneration": -1}, Health.WARNING),
        ("LoadScaler", {}, Health.WARNING),
        ("LoadScaler", {"conditions": [ready("Unobserved", "False")]}, Health.TROUBLE),
        ("PowerNode", {"state": "OffError", "conditions": [ready("X", "False")]}, Health.TROUBLE),
        ("PowerNode", {"state": "Off", "conditions": [ready("Idle")]}, Health.FINE),
        ("PacingPolicy", {"conditions": [ready("CannotObserve", "False")]}, Health.TROUBLE),
        ("PowerPool", {"conditions": [{"type": "Blind"}]}, Health.WARNING),
    ],
)
def test_what_is_unknown_or_odd_is_never_called_fine(kind, status, health):
    summary = summarize(kind, {"metadata": META, "spec": {}, "status": status})
    assert summary.health is health
    assert (summary.trouble is None) == (health is Health.FINE)


@pytest.mark.parametrize(
    ("body", "at", "state"),
    [
        (job(100), 1030, "Running"),
        (job(100), 1100, "OutOfDate"),
        (job(9000), 1100, "AtRisk"),
        (job(100, 50), 1100, "Succeeded"),
    ],
)
def test_a_status_that_has_outlived_its_deadline_is_out_of_date(body, at, state):
    assert as_of(summarize("DeadlineJob", body), START + at).state == state


def test_a_jobs_progress_reaches_the_present_and_plans_for_the_margin():
    progress = JobProgress(DeadlineJob.model_validate(job(9000, margin="200s")), START + 400)
    assert (progress.points[-1].at, progress.points[-1].cpu) == (START + 400, 2)
    assert (progress.planned, progress.is_estimated) == (0.5, True)
    assert progress.advice.cpu_max > 9


def test_a_step_is_planned_to_end_within_its_share_of_the_run():
    body = job(9000)
    share = {"history": "etl", "reason": "SharingSlack", "message": "", "finishBy": START + 500}
    body["status"]["step"] = share
    assert JobProgress(DeadlineJob.model_validate(body), START + 400).planned == 0.8


def test_a_policy_shows_the_mode_that_the_operator_serves_it_in():
    status = {"observedGeneration": 1, "paced": 3, "conditions": [ready("Recommending")]}
    body = {"metadata": META, "spec": {"mode": "Enforce"}, "status": status}
    summary = summarize("PacingPolicy", body)
    assert (summary.state, "3 watched" in summary.details) == ("Recommend", True)
