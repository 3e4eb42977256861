"""The Chronos stand-in is as awkward as Chronos."""

import pytest

from tests.support.mesos.probing import call, reach, soon

both_versions = pytest.mark.parametrize("site", [2, 3], indirect=True)
LATER = "2090-01-01T00:00:00.000Z"


def job(command="true", **fields):
    return {"name": "job", "command": command, "schedule": f"R/{LATER}/PT1H"} | fields


def ask(site, method, path, body=None):
    prefix = "/scheduler" if site.chronos.version == 2 else "/v1/scheduler"
    return call(site.chronos, method, prefix + path, body)


@both_versions
def test_each_version_has_its_own_paths_and_refusals(site):
    site.chronos.add(job())
    new = site.chronos.version == 3
    assert call(site.chronos, "GET", "/scheduler/jobs").ok != new
    assert call(site.chronos, "GET", "/v1/scheduler/jobs").ok == new
    assert ask(site, "GET", "/job/job").ok == ask(site, "GET", "/jobs/summary").ok == new
    assert ask(site, "PUT", "/iso8601", job()).ok != new
    assert ask(site, "POST", "/iso8601", job(name="a b#")).ok != new
    for method, path in (("PUT", "/job/no"), ("DELETE", "/job/no"), ("DELETE", "/task/kill/no")):
        refused = ask(site, method, path)
        assert (refused.status_code, '"message"' in refused.text) == (400, new)
    for bad in ({"schedule": "hourly"}, {"name": "a/b"}, {"name": "n", "uris": [1], "fetch": [1]}):
        assert ask(site, "POST", "/iso8601", job(**bad)).status_code == 400


def test_a_search_can_leave_the_exact_name_off_the_page(site):
    for name in ["job1", *(f"JOB1{n}" for n in range(10))]:
        site.chronos.add(job(name=name))
    page = [found["name"] for found in ask(site, "GET", "/jobs/search?name=job1").json()]
    assert len(page) == 10
    assert "job1" not in page
    assert ask(site, "GET", "/jobs/search?name=job1&offset=10").json()[0]["name"] == "job1"


def test_a_post_replaces_everything_and_reads_strings_as_numbers(site):
    site.chronos.add(job(successCount=4, lastSuccess=LATER, owner="someone"))
    assert ask(site, "POST", "/iso8601", job(cpus="0.5", qos={})).status_code == 204
    stored = site.chronos.job("job")
    assert (stored["successCount"], stored["lastSuccess"], stored["owner"]) == (0, "", "")
    assert stored["cpus"] == 0.5
    assert "qos" not in stored


def test_a_new_job_is_unknown_for_a_moment_on_3(site):
    with site.pool.lock:  # No offer round can come between.
        site.chronos.scheduler.store(job())
        assert site.chronos.job("job") is None
    soon(lambda: ask(site, "GET", "/job/job").ok, "the job to appear")


@both_versions
def test_an_empty_start_is_due_on_every_post(site):
    for runs in (1, 2):
        assert ask(site, "POST", "/iso8601", job(schedule="R//PT1H")).ok
        reach(site, "job", *["FINISHED"] * runs)


@both_versions
def test_a_schedule_fires_until_it_is_used_up_and_then_disables_the_job(site):
    site.chronos.add(job(schedule="R2//PT1S"))
    soon(lambda: site.chronos.job("job")["disabled"], "the last run")
    assert site.chronos.job("job")["schedule"].startswith("R0/")
    assert ask(site, "PUT", "/job/job").status_code == 204
    site.send_offers()
    assert len(site.tasks("job")) == site.chronos.job("job")["successCount"] == 2


@pytest.mark.parametrize(("site", "repeats"), [(2, "R0"), (3, "R")], indirect=["site"])
def test_r0_by_hand_becomes_unlimited_on_3(site, repeats):
    site.chronos.add(job(schedule=f"R0/{LATER}/PT1H"))
    ask(site, "PUT", "/job/job")
    reach(site, "job", "FINISHED")
    assert site.chronos.job("job")["schedule"] == f"{repeats}/{LATER}/PT1H"


@both_versions
def test_a_run_asked_for_too_early_is_discarded_and_a_kill_moves_no_counter(site):
    site.chronos.add(job("sleep 60"))
    ask(site, "PUT", "/job/job")
    reach(site, "job", "RUNNING")
    assert ask(site, "GET", "/graph/csv").text.endswith("running\n")
    assert ask(site, "PUT", "/job/job").status_code == 204
    soon(lambda: site.chronos.discarded == ["job"], "the run to be discarded")
    ask(site, "DELETE", "/task/kill/job")
    reach(site, "job", "KILLED")
    assert ask(site, "GET", "/graph/csv").text == "node,job,fresh,idle\n"


def test_errors_count_after_the_last_retry_and_then_get_no_retries(site):
    site.chronos.add(job("false", retries=1))
    for errors, tasks in ((1, 2), (2, 3)):
        ask(site, "PUT", "/job/job")
        soon(lambda n=errors: site.chronos.job("job")["errorCount"] == n, "the error")
        assert len(site.tasks("job")) == tasks
    assert [task.id.split(":")[2] for task in site.tasks("job")] == ["0", "1", "0"]
    assert ask(site, "GET", "/jobs/summary").json()["jobs"][0]["status"] == "failure"


def test_a_run_that_fits_nowhere_waits_and_reads_its_cpus_at_launch(site, tmp_path):
    command = f"echo $CHRONOS_JOB_NAME $CHRONOS_RESOURCE_CPU $mesos_task_id > {tmp_path}/env"
    site.chronos.add(job(command, cpus=3))
    ask(site, "PUT", "/job/job")
    site.send_offers()
    assert ask(site, "GET", "/jobs/summary").json()["jobs"][0]["state"] == "queued"
    ask(site, "POST", "/iso8601", job(command, cpus=1.5))
    (task,) = reach(site, "job", "FINISHED")
    assert (tmp_path / "env").read_text() == f"job 1.5 {task.id}\n"
