"""The Supervisor's metrics, as computed from a DeadlineJob."""

import pytest

from kubepace.api.names import SUPERVISOR_UUID_LABEL
from kubepace.deadlinejob.monasca_metrics import dimensions_of, figures_of
from tests.support.monasca.jobs import published_job


def app(start=1000, **status):
    pinned = {"written": "1h", "at": 2000, "countedFrom": start}
    work = {"cpuSeconds": 400}
    return published_job(
        "marathon", "/team/app", work=work, deadlineAt=2000, pinnedDeadline=pinned, **status
    )


def test_the_uuid_is_the_launchers_if_there_is_one():
    own = {"jobname": "team/app", "framework": "marathon"}
    assert dimensions_of(app()) == own | {"uuid": "0a1b2c3d000040008000123456789abc"}
    launched = published_job("chronos", "a", metadata={"labels": {SUPERVISOR_UUID_LABEL: "f00"}})
    assert dimensions_of(launched) == {"jobname": "a", "framework": "chronos", "uuid": "f00"}


def test_a_chronos_job_reports_its_prediction_and_in_the_end_its_finish():
    status = {"work": {"iterations": 4}, "deadlineAt": 2000, "predictedFinish": 1900, "cpu": "500m"}
    ledger = {"lastRunSeconds": 80}
    running = published_job("chronos", "a", iterationsDone=1, ledger=ledger, **status)
    assert figures_of(running, 1000) == {
        "remaining_iterations": 3,
        "prediction_vs_deadline": -100,
        "current_cpu": 0.5,
        "last_job_duration": 80,
    }
    ended = published_job("chronos", "a", phase="Succeeded", finishedAt=2030, **status)
    assert figures_of(ended, 3000)["prediction_vs_deadline"] == 30


def test_a_marathon_app_reports_its_cpu_time_against_an_even_pace():
    assert figures_of(app(cpu="1", cpuSecondsUsed=80), 1250) == {
        "current_cpu": 1,
        "current_cputime_accumulated": 80,
        "desired_cputime_accumulated": 100,
        "marathon_ratio_progress": 0.8,
        "marathon_cputime_current_vs_desired": 20,
    }


@pytest.mark.parametrize(
    ("job", "now", "due"),
    [
        (app(), 900, 0),
        (app(), 5000, 400),
        (app(2000), 2000, 400),
        (app(finishedAt=1500), 1900, 200),
    ],
)
def test_the_cpu_time_due_stays_within_the_estimate_and_stops_at_the_end(job, now, due):
    assert figures_of(job, now)["desired_cputime_accumulated"] == due


def test_missing_figures_are_left_out_and_not_sent_as_zero():
    assert figures_of(published_job("chronos", "a"), 1000) == {"remaining_iterations": 1}
    assert figures_of(app(), 1250) == {"desired_cputime_accumulated": 100}
    assert figures_of(app(None, cpuSecondsUsed=5), 1250) == {"current_cputime_accumulated": 5}


def test_a_zero_target_is_not_divided_by():
    assert "marathon_ratio_progress" not in figures_of(app(cpuSecondsUsed=5), 1000)
