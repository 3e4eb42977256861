"""Starting, editing, stopping and finishing."""

import json
import time

import pytest

from tests.support.manifests import job_spec, shell, sleeper
from tests.support.space import condition, held_cpu, seconds

SMALL = {"max": "50m", "min": "10m"}


@pytest.fixture
def space(module_space):
    return module_space


def test_a_job_runs_and_its_outcome_is_shown(cluster, space):
    created = space.submit("plain", deadline="10m", job=job_spec(sleeper(2)))
    cluster.kubectl("wait", "-n", space.name, "--for=condition=DeadlineMet", "deadlinejob/plain")
    status = space.status("plain")
    assert status["phase"] == "Succeeded"
    assert seconds(status["deadlineAt"]) == seconds(created["metadata"]["creationTimestamp"]) + 600
    assert status["finishedAt"] == space.jobs("plain")[0]["status"]["completionTime"]
    assert (
        0.5
        <= status["cpuSecondsHeld"]
        <= 0.5 * (seconds(status["finishedAt"]) - seconds(status["startedAt"]))
    )
    assert [decision["reason"] for decision in status["decisions"]] == [
        "Started",
        "Steered",
        "OnTime",
    ]
    header, row = cluster.kubectl(
        "get", "-n", space.name, "deadlinejobs", "plain"
    ).stdout.splitlines()
    assert header.split()[:7] == [
        "NAME",
        "PHASE",
        "CPU",
        "PROGRESS",
        "PREDICTED",
        "FINISH",
        "DEADLINE",
    ]
    assert row.split()[:5] == ["plain", "Succeeded", "500m", "100%", status["deadlineAt"]]


def test_a_finished_job_never_runs_again(space):
    space.submit("final", job=job_spec(sleeper(1), ttlSecondsAfterFinished=0))
    space.wait_finished("final")
    space.wait("final", lambda: not space.jobs("final"), "its Job to be cleaned up")
    before = space.wait_status("final", lambda status: "toRelease" not in status)
    space.operator.kill()
    space.operator.start()
    space.edit("final", job={"backoffLimit": 3}, work={"iterations": 2})
    assert "never runs again" in space.wait_condition("final", "EditIgnored")["message"]
    after = space.status("final")
    assert (after["phase"], after["finishedAt"]) == ("Succeeded", before["finishedAt"])
    assert after["observedGeneration"] == 2
    assert space.jobs("final") == []


def test_a_job_that_ends_while_the_operator_is_away_is_not_lost_to_its_ttl(space):
    space.submit("away", job=job_spec(sleeper(4), ttlSecondsAfterFinished=0))
    space.wait_status("away", lambda status: "nodes" in status)
    space.operator.kill()
    space.wait("away", lambda: "completionTime" in space.jobs("away")[0]["status"], "its Job's end")
    space.operator.start()
    assert space.wait_finished("away")["phase"] == "Succeeded"


def test_a_deleted_job_is_not_started_again(space):
    space.submit("deleted", cpu=SMALL)
    name = space.wait_status("deleted", lambda status: "workload" in status)["workload"]["name"]
    space.delete("jobs", name)
    status = space.wait_finished("deleted")
    assert (status["phase"], condition(status, "Stalled")["reason"]) == ("Failed", "JobDeleted")
    assert space.jobs("deleted") == []


def test_a_failed_job_is_failed(space):
    space.submit("failing", job=job_spec(shell("exit 1"), backoffLimit=0))
    status = space.wait_finished("failing")
    assert status["phase"] == "Failed"
    assert "BackoffLimitExceeded" in condition(status, "Stalled")["message"]
    assert condition(status, "DeadlineMet")["status"] == "False"


def test_deleting_a_deadline_job_takes_its_job_along(space):
    space.submit("doomed", cpu=SMALL)
    space.wait_cpu("doomed")
    space.delete("deadlinejobs", "doomed")
    # The garbage collector needs up to 30 s to learn of a new kind.
    space.wait("doomed", lambda: not space.pods("doomed"), "its pod to go", timeout=90)


def test_iterations_run_in_turn_and_an_edit_reaches_only_later_ones(space):
    space.submit("thrice", work={"iterations": 3}, job=job_spec(sleeper(4)))
    space.wait_cpu("thrice")
    space.edit("thrice", job=job_spec(sleeper(1)))
    assert "runs on unchanged" in space.wait_condition("thrice", "EditIgnored")["message"]
    status = space.wait_finished("thrice")
    jobs = space.jobs("thrice")
    scripts = [job["spec"]["template"]["spec"]["containers"][0]["command"][2] for job in jobs]
    assert scripts == ["sleep 4", "sleep 1", "sleep 1"]
    for earlier, later in zip(jobs, jobs[1:], strict=False):  # noqa: RUF007
        assert earlier["status"]["completionTime"] <= later["metadata"]["creationTimestamp"]
    assert (status["phase"], status["iterationsDone"]) == ("Succeeded", 3)
    assert condition(status, "EditIgnored")["status"] == "False"


def test_an_indexed_job_counts_its_completions(space):
    job = job_spec(sleeper(2), completions=4, parallelism=2, completionMode="Indexed")
    space.submit("indexed.job", cpu=SMALL, job=job)
    space.wait_status("indexed.job", lambda status: status.get("progress") == 0.5)
    status = space.wait_finished("indexed.job")
    assert (status["phase"], len(status["ledger"]["pastRuns"])) == ("Succeeded", 4)


def test_the_target_cannot_change_once_started(space):
    space.submit("fixed", cpu=SMALL)
    space.wait_status("fixed", lambda status: "startedAt" in status)
    refusal = space.try_edit("fixed", job=None, jobRef={"name": "other"})
    assert "the target cannot change" in refusal.json()["message"]


def test_the_jobs_own_deadline_counts_when_it_is_earlier(space):
    job = job_spec(sleeper(), activeDeadlineSeconds=600)
    space.submit(
        "own", deadline="5h", work={"cpuSeconds": 18}, cpu={"max": 1, "min": "1m"}, job=job
    )
    pod = space.wait_cpu("own")
    due = seconds(space.jobs("own")[0]["status"]["startTime"]) + 600
    space.wait_status("own", lambda status: seconds(status["deadlineAt"]) == due)
    # Its work and a retry fit in half of that time.
    assert held_cpu(pod) >= 2 * 18 / 300


def test_on_miss_continue_runs_on_at_the_maximum(space):
    spec = {"work": {"cpuSeconds": 0.01}, "cpu": {"max": "300m", "min": "50m"}}
    container = sleeper(10, resources={"requests": {"cpu": "50m"}})
    space.submit("late", deadline="1h", job=job_spec(container), **spec)
    space.wait_cpu("late", 0.05)
    space.edit("late", deadline="1s")
    space.wait_condition("late", "DeadlineMet", "Missed", truth="False")
    space.wait_cpu("late", 0.3)
    status = space.wait_finished("late")
    assert (status["phase"], condition(status, "DeadlineMet")["reason"]) == ("Succeeded", "Late")
    assert condition(status, "Ready")["status"] == "True"


@pytest.mark.parametrize("name", ["own-job", "their-job"])
def test_on_miss_stop_ends_the_job(space, name):
    target = {}
    if name != "own-job":
        container = sleeper(resources={"requests": {"cpu": "50m"}})
        space.create("jobs", name, spec=job_spec(container))
        target = {"jobRef": {"name": name}}
    space.submit(name, deadline="5s", onMiss="Stop", cpu=SMALL, **target)
    status = space.wait_finished(name)
    assert (status["phase"], condition(status, "DeadlineMet")["reason"]) == ("Failed", "Stopped")
    assert status["finishedAt"] >= status["deadlineAt"]
    assert condition(status, "Stalled")["status"] == "False"
    job = status["workload"]["name"]
    space.wait(name, lambda: not space.pods(job, label="job-name"), "its pod to be ended")
    assert space.find("jobs", job)["spec"]["activeDeadlineSeconds"] == 1


def test_a_job_with_its_own_deadline_is_stopped_only_by_a_field_known_to_be_free(cluster, space):
    container = sleeper(resources={"requests": {"cpu": "50m"}})
    spec = job_spec(container, activeDeadlineSeconds=3600, suspend=False)
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}
    for verb in ("apply", "create"):
        text = json.dumps(job | {"metadata": {"name": verb}})
        cluster.kubectl(verb, "-n", space.name, "-f", "-", input=text)
        space.submit(verb, deadline="5s", onMiss="Stop", cpu=SMALL, jobRef={"name": verb})
    assert condition(space.wait_finished("apply"), "DeadlineMet")["reason"] == "Stopped"
    space.wait("apply", lambda: not space.pods("apply", label="job-name"), "its pod to be ended")
    space.wait_condition("create", "Stalled", "CannotStop")
    for name, parallelism in (("apply", 0), ("create", 1)):
        left = space.find("jobs", name)["spec"]
        fields = left["activeDeadlineSeconds"], left["suspend"], left["parallelism"]
        assert fields == (3600, False, parallelism)


def test_a_suspended_job_is_not_started_until_it_is_resumed(space):
    space.submit("paused", suspend=True, job=job_spec(sleeper(1)))
    space.wait_condition("paused", "Ready", "Suspended")
    assert space.jobs("paused") == []
    space.edit("paused", suspend=False)
    assert space.wait_finished("paused")["phase"] == "Succeeded"


def test_recommend_mode_changes_nothing(space):
    container = sleeper(resources={"requests": {"cpu": "20m"}})
    space.submit("advice", mode="Recommend", deadline="3s", onMiss="Stop", job=job_spec(container))
    space.wait_condition("advice", "DeadlineMet", "Missed", truth="False")
    status = space.wait_status("advice", lambda status: status["phase"] == "Running")
    assert (status["cpu"], status["recommendedCpu"], status["resizes"]) == ("20m", "500m", 0)
    [running] = space.pods("advice")[0]["spec"]["containers"]
    assert running["resources"] == container["resources"]
    assert "env" not in running


def test_a_clock_time_is_pinned_in_its_zone(space):
    space.submit("clock", deadline="06:00", timeZone="Asia/Kolkata", suspend=True)
    due = space.wait_status("clock", lambda status: "deadlineAt" in status)["deadlineAt"]
    assert due.endswith("T00:30:00Z")
    assert -60 < seconds(due) - time.time() <= 86400
