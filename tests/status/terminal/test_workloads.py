"""The views of a workflow and of a CronJob, against a real API server."""

import json
import shlex
import time

import pytest

from kubepace.api.units import format_time
from kubepace.cli import kubectl
from tests.status.terminal.objects import resource, store
from tests.status.terminal.test_views import words
from tests.status.workloads import RISK, cron_run, entry, gain, step_job, workflow
from tests.support.manifests import job_spec, sleeper
from tests.support.waiting import wait_for

NAME, RUN = "Team A/etl,x=\\1", "-manual__2027-01-05T00:00:00+00:00"


def cron_job(space, name):
    spec = {"schedule": "0 2 * * *", "suspend": True, "jobTemplate": {"spec": job_spec(sleeper())}}
    return space.create("cronjobs", name, spec=spec)


@pytest.fixture(scope="module")
def team(scene):
    now = int(time.time())
    history, jobs = workflow(now, NAME, RUN, at_risk=True)
    watched = entry(now, 3, mode="Recommend", gain=gain(4.0, ifPaced=2.0))
    entries = {"records": [entry(now, 1), watched], "lastFailure": entry(now, 2, "Failed")}
    others = [
        resource("WorkHistory", "own-key", {"key": "own-key"}, **entries),
        cron_run("backup-1", now),
        cron_run("other-1", now, "other"),
        step_job("stranger", now, "load", workflow="other"),
    ]
    for body in (history, *jobs, *others):
        store(scene, body)
    cron_job(scene, "backup")
    return "-n", scene.name


def test_a_run_is_one_row_unless_jobs_or_resources_are_asked_for(status, team):
    text = status(*team).out
    assert (text.count(RISK), "transform-0" in text) == (1, False)
    assert "workflowhistory/nightly" not in text
    assert "deadlinejob/stranger" in text
    assert "transform-0" in status("dj", *team).out
    assert "transform-0" in status("-o", "name", *team).out


def test_a_workflow_shows_its_newest_run_and_the_command_for_another(status, team):
    text = status(f"workflow/{NAME}", *team).out
    assert f"run {RUN}: AtRisk" in words(text)
    command = shlex.split(text.splitlines()[-1].partition(" status ")[2])
    text = status(*command).out
    assert "run yesterday: Late" in words(text)
    assert RISK in words(status(*shlex.split(text.splitlines()[-1].partition(" status ")[2])).out)

    document = json.loads(status("wf", NAME, "-o", "json", *team).out)
    assert [each["run"] for each in document["runs"]] == [RUN, "yesterday", "monday"]
    assert document["steps"][2]["deadlineJobs"] == ["transform-0", "transform-1"]
    ran = status("wf", NAME, "--run=tuesday", *team)
    assert (ran.code, "no run 'tuesday'. Its newest are" in ran.err) == (1, True)
    assert "No Workflow named none was found" in status("wf/none", *team).err


def test_a_tenant_who_may_read_only_jobs_still_sees_those(run, account, team):
    flags = ("status", "--kubeconfig", account("tenant", "deadlinejobs"))
    ran = wait_for(lambda: (ran := run(*flags, "wf", NAME)).code == 0 and ran, "the role")
    assert ("deadlinejob/transform-0" in ran.out, "stranger" in ran.out) == (True, False)
    assert "Cannot read workflowhistories: you may not" in ran.err
    ran = run(*flags, "cj/backup")
    assert ran.out.splitlines()[0].endswith(": Paced")
    assert "Cannot read workhistories: you may not" in ran.err


@pytest.mark.parametrize("typed", ["cj/backup", "CronJob backup", "cronjobs.batch/backup"])
def test_a_cron_job_shows_its_runs_its_rate_and_its_saving(status, team, typed):
    text = words(status(*typed.split(), *team).out)
    assert "On time 67%, 2 of the last 3 runs, 1 failed" in text
    assert "Saved 3 of 4 core-hours (75%), in 1 run Would have saved 2 of 4" in text
    assert text.count("Running") == 1


def test_a_cron_job_as_json_and_in_completion(run, status, team):
    document = json.loads(status("cj/backup", "-o", "json", *team).out)
    assert document["saved"]["coreHours"] == {"saved": 3, "asWritten": 4}
    assert [each["result"] for each in document["runs"]] == [
        "Running",
        "OnTime",
        "Failed",
        "OnTime",
    ]
    assert run(*team, "cj/ba", program=kubectl.complete).out.split() == ["cj/backup", ":4"]


def test_a_cron_job_that_is_not_paced_says_why_if_an_event_does(status, scene, team):
    made = cron_job(scene, "report")
    assert "No run of it has been paced" in words(status("cj/report", *team).out)
    about = {"kind": "CronJob", "namespace": scene.name, "name": "report"}
    scene.create(
        "events",
        "why",
        involvedObject=about | {"uid": made["metadata"]["uid"]},
        source={"component": "kubepace"},
        lastTimestamp=format_time(time.time()),
        type="Warning",
        reason="BestEffortPod",
        message="Not paced: Give it a CPU request",
    )
    text = words(status("cj/report", *team).out)
    assert "NotPaced ! BestEffortPod: Not paced: Give it a CPU request" in text
    assert status("cj/other", *team).out.splitlines()[0].endswith(": Deleted")
    ran = status("cj/none", *team)
    assert (ran.code, "No CronJob named none was found" in ran.err) == (1, True)
