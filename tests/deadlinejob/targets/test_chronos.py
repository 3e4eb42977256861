"""Chronos jobs, through a real API server. The jobs of a class run side by side."""

import itertools
import time

import pytest

from kubepace.api.units import format_time
from tests.support.frameworks import (
    annotate,
    changes,
    chronos_job,
    connected_space,
    states,
    wait_released,
)
from tests.support.space import condition

CPU = {"min": "20m", "max": "200m"}


def submit(space, name, runs=2, job=None, spec=None, **chronos):
    """Without a definition, it first adds `job` to Chronos."""
    if "definition" not in chronos:
        if job is not False:
            space.site.chronos.add(chronos_job(name, **job or {}))
        chronos["name"] = name
    target = {"connection": "chronos"} | chronos
    space.submit(
        name.lower().replace("_", "-"),
        cpu=CPU,
        work={"iterations": runs},
        chronos=target,
        **spec or {},
    )


def assert_in_turn(tasks):
    assert all(earlier.ended_at <= later.started_at for earlier, later in itertools.pairwise(tasks))


@pytest.fixture(scope="module", params=[2, 3], ids=["chronos-2", "chronos-3"])
def space(request, open_space, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chronos")
    with connected_space(open_space, folder, chronos_version=request.param, agent_cpus=16) as space:
        for number in range(10, 22):
            space.site.chronos.add(chronos_job(f"job1{number}"))
        submit(space, "job1", runs=3, job={"description": "theirs", "retries": 1})
        defined = chronos_job("Defined_Job")
        del defined["schedule"]
        submit(space, "Defined_Job", definition=defined, onFinish="Delete")
        submit(space, "disabled", onFinish="Disable")
        submit(space, "scheduled", runs=4, job={"schedule": "R//PT2S"}, onFinish="Disable")
        flaky = f"test -e {folder}/ran || {{ touch {folder}/ran; exit 1; }}"
        submit(space, "flaky", job={"command": flaky, "retries": 0})
        retried = f"test -e {folder}/tried || {{ touch {folder}/tried; exit 1; }}"
        submit(space, "retried", runs=1, job={"command": retried, "retries": 2})
        submit(space, "broken", job={"command": "exit 1", "retries": 0}, maxFailures=1)
        submit(space, "exhausted", runs=3, job={"schedule": "R0/2100-01-01T00:00:00Z/PT1H"})
        submit(
            space,
            "stopped",
            job={"command": "sleep 600"},
            spec={"deadline": "8s", "onMiss": "Stop"},
        )
        submit(space, "advice", spec={"mode": "Recommend"}, onFinish="Delete")
        space.site.chronos.add(chronos_job("vast"))
        vast = {"connection": "chronos", "name": "vast"}
        space.submit("vast", cpu={"min": 9, "max": 20}, work={"iterations": 2}, chronos=vast)
        space.site.chronos.add(chronos_job("taken"))
        submit(space, "taken", definition=chronos_job("taken", "echo mine"), onFinish="Delete")
        yield space


def test_runs_are_made_in_turn_and_other_fields_and_counters_are_kept(space):
    """Its name is the start of twelve others, which would crowd it out of a search."""
    status = wait_released(space, "job1")
    tasks, job = space.site.tasks("job1"), space.site.chronos.job("job1")
    assert (status["phase"], status["iterationsDone"]) == ("Succeeded", 3)
    assert states(tasks) == ["FINISHED"] * 3
    assert_in_turn(tasks)
    assert tasks[0].cpus == 0.2
    assert tasks[-1].cpus < 0.2
    assert status["resizes"] >= 2
    assert (job["successCount"], job["description"], job["retries"]) == (3, "theirs", 1)
    assert job["schedule"].startswith("R/2")
    assert not changes(space.site.chronos, "job110")


def test_a_defined_job_gets_no_runs_from_a_schedule_and_its_last_run_is_not_killed(space):
    assert wait_released(space, "defined-job")["phase"] == "Succeeded"
    assert states(space.site.tasks("Defined_Job")) == ["FINISHED"] * 2
    assert space.site.chronos.job("Defined_Job") is None


def test_on_finish_disable(space):
    wait_released(space, "disabled")
    job = space.site.chronos.job("disabled")
    assert (job["disabled"], job["successCount"]) == (True, 2)


def test_runs_from_the_jobs_own_schedule_count(space):
    assert wait_released(space, "scheduled")["iterationsDone"] == 4
    tasks = space.site.tasks("scheduled")
    starts = [each for each in changes(space.site.chronos, "scheduled") if each.method == "PUT"]
    assert len(starts) < 4 <= len(tasks)
    # The schedule goes on until the operator has seen the fourth run end, however long that takes.
    assert space.site.chronos.job("scheduled")["disabled"]
    assert_in_turn(tasks)


def test_a_failed_run_is_not_counted_and_is_made_again(space):
    assert wait_released(space, "flaky")["phase"] == "Succeeded"
    assert states(space.site.tasks("flaky")) == ["FAILED", "FINISHED", "FINISHED"]


def test_chronos_own_retry_is_waited_for(space):
    wait_released(space, "retried")
    assert states(space.site.tasks("retried")) == ["FAILED", "FINISHED"]
    assert sum(each.method == "PUT" for each in changes(space.site.chronos, "retried")) == 1


def test_a_job_that_keeps_failing_has_failed(space):
    status = wait_released(space, "broken")
    assert (status["phase"], status["iterationsDone"]) == ("Failed", 0)
    assert states(space.site.tasks("broken")) == ["FAILED"] * 2


def test_an_exhausted_schedule_is_never_launched(space):
    space.wait_condition("exhausted", "Stalled", "ScheduleExhausted")
    assert not changes(space.site.chronos, "exhausted")


def test_on_miss_stop_kills_the_run(space):
    assert condition(wait_released(space, "stopped"), "DeadlineMet")["reason"] == "Stopped"
    space.wait("stopped", lambda: states(space.site.tasks("stopped")) == ["KILLED"], "the kill")


def test_recommend_mode_changes_nothing(space):
    space.wait_status("advice", lambda status: status.get("recommendedCpu") == "200m")
    space.delete("deadlinejobs", "advice")
    space.wait("advice", lambda: not space.find("deadlinejobs", "advice"), "its deletion")
    assert not changes(space.site.chronos, "advice")


def test_a_definition_never_replaces_somebody_elses_job(space):
    space.wait_condition("taken", "Stalled", "NameTaken")
    space.delete("deadlinejobs", "taken")
    space.wait("taken", lambda: not space.find("deadlinejobs", "taken"), "its deletion")
    assert not changes(space.site.chronos, "taken")


def test_a_run_that_fits_no_offer_is_brought_down_and_the_next_is_not_as_big(space):
    assert wait_released(space, "vast")["phase"] == "Succeeded"
    first, second = space.site.tasks("vast")
    assert second.cpus <= first.cpus == 10


def test_a_killed_task_and_repeated_callbacks_count_for_nothing(space):
    submit(space, "killed", runs=1, job={"command": "sleep 4", "retries": 0})
    [task] = space.wait("killed", lambda: space.site.tasks("killed"), "its task")
    for ago in (3, 2):
        annotate(
            space, "killed", last_run=f"{format_time(time.time() - ago)}/{format_time(time.time())}"
        )
    space.site.kill(task)
    assert wait_released(space, "killed")["iterationsDone"] == 1
    assert states(space.site.tasks("killed")) == ["KILLED", "FINISHED"]


def test_deleting_the_resource_removes_the_job_that_it_created(space):
    submit(space, "abandoned", definition=chronos_job("abandoned", "sleep 600"))
    space.wait_status("abandoned", lambda status: status.get("phase") == "Running")
    space.submit("second", chronos={"connection": "chronos", "name": "abandoned"})
    space.wait_condition("second", "Stalled", "AlreadySteered")
    space.delete("deadlinejobs", "abandoned")
    space.wait("abandoned", lambda: not space.find("deadlinejobs", "abandoned"), "its deletion")
    assert space.site.chronos.job("abandoned") is None


def test_a_job_as_the_supervisors_launcher_submits_it_makes_no_run_too_many(space):
    """Its schedule is endless and due at once, so its first run starts before it is paced."""
    space.site.chronos.add(chronos_job("launched", schedule="R//PT5M"))
    space.wait("launched", lambda: space.site.tasks("launched"), "its first run")
    submit(space, "launched", runs=3, job=False, countEarlierRuns=True, onFinish="Delete")
    assert wait_released(space, "launched")["phase"] == "Succeeded"
    assert states(space.site.tasks("launched")) == ["FINISHED"] * 3
