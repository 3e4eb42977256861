"""Marathon apps, through a real API server.

With no estimate and no progress the desired CPU is `cpu.max`, so editing that asks for a resize.
"""

import json
import time

import pytest

from kubepace.api.units import format_time
from tests.support.frameworks import (
    annotate,
    changes,
    connected_space,
    marathon_app,
    states,
    wait_released,
)
from tests.support.loopback import Answer
from tests.support.mesos import burn_command
from tests.support.monasca.stack import measurement
from tests.support.space import condition, seconds


@pytest.fixture(scope="module")
def space(open_space, tmp_path_factory):
    with connected_space(open_space, tmp_path_factory.mktemp("marathon"), agent_cpus=8) as space:
        yield space


def submit(space, name, app=None, cpu="100m", spec=None, **marathon):
    """Without a definition, it first adds `app` to Marathon."""
    if "definition" not in marathon:
        space.site.marathon.add(marathon_app(name, **app or {}))
        marathon["id"] = f"/{name}"
    usual = {"connection": "marathon", "restartTime": "2s", "usage": {"connection": "mesos"}}
    space.submit(name, cpu={"max": cpu}, marathon=usual | marathon, **spec or {})


def wait_held(space, name, cpu):
    return space.wait_status(name, lambda status: status.get("cpu") == cpu, f"{cpu} CPU")


def patches(space, name):
    found = [each for each in changes(space.site.marathon, f"/{name}") if each.method == "PATCH"]
    assert not any("force" in each.target for each in found)
    return [each.body if isinstance(each.body, dict) else json.loads(each.body) for each in found]


def test_a_finished_task_ends_the_job_and_is_not_run_again(space):
    submit(space, "once", definition=marathon_app("once", "sleep 3", backoffSeconds=3))
    assert wait_released(space, "once")["phase"] == "Succeeded"
    assert space.site.marathon.app("once")["instances"] == 0
    assert states(space.site.tasks("once")) == ["FINISHED"]


def test_a_task_that_finished_while_the_operator_was_away_is_found_in_mesos(space):
    submit(space, "away", app={"command": "sleep 6", "backoffSeconds": 60}, onFinish="Delete")
    wait_held(space, "away", "100m")
    space.operator.kill()
    space.wait("away", lambda: space.site.tasks("away")[0].ended_at, "its task's end")
    space.operator.start()
    assert wait_released(space, "away")["phase"] == "Succeeded"
    space.wait("away", lambda: space.site.marathon.app("away") is None, "its app's deletion")


def test_a_resize_patches_cpus_alone_and_cpu_time_adds_up_across_tasks(space, tmp_path):
    command = burn_command(3, tmp_path / "checkpoint")
    submit(
        space,
        "resized",
        app={"command": command, "taskKillGracePeriodSeconds": 10},
        checkpoints=True,
    )
    space.wait(
        "resized",
        lambda: any(task.cpu_seconds > 0.5 for task in space.site.tasks("resized")),
        "some work",
    )
    space.edit("resized", cpu={"max": "300m"})
    status = wait_released(space, "resized")
    assert patches(space, "resized") == [{"cpus": 0.3}, {"instances": 0}]
    assert states(space.site.tasks("resized"))[:2] == ["KILLED", "FINISHED"]
    assert status["resizes"] == 1
    assert status["cpuSecondsUsed"] == pytest.approx(3, rel=0.25)


def test_an_app_that_would_lose_its_work_is_left_alone_and_never_ends_by_its_estimate(space):
    spec = {"work": {"cpuSeconds": 0.2}, "deadline": "1h"}
    submit(
        space, "fragile", app={"command": burn_command(600), "cpus": 0.15}, cpu="160m", spec=spec
    )
    status = space.wait_status("fragile", lambda status: status.get("cpuSecondsUsed", 0) > 1)
    assert (status["phase"], patches(space, "fragile")) == ("Running", [])

    annotate(space, "fragile", finished_at=format_time(time.time()))
    assert wait_released(space, "fragile")["phase"] == "Succeeded"
    assert space.site.marathon.app("fragile")["instances"] == 0


def test_a_locked_app_is_resized_once_it_is_free(space):
    submit(space, "locked", checkpoints=True)
    wait_held(space, "locked", "100m")
    with space.site.marathon.lock("locked"):
        space.edit("locked", cpu={"max": "300m"})
        space.wait_status("locked", lambda status: status["observedGeneration"] == 2)
        assert (space.status("locked")["resizes"], len(space.site.tasks("locked"))) == (0, 1)
    assert wait_held(space, "locked", "300m")["resizes"] == 1


def test_a_task_that_exits_cleanly_when_it_is_replaced_has_not_finished(space):
    space.site.pool.killed_as_before_1_5.add("wrapped")
    command = "trap true TERM; sleep 600 & wait $!; echo saved"
    submit(space, "wrapped", app={"command": command}, checkpoints=True)
    wait_held(space, "wrapped", "100m")
    space.edit("wrapped", cpu={"max": "300m"})
    assert wait_held(space, "wrapped", "300m")["phase"] == "Running"
    assert states(space.site.tasks("wrapped")) == ["FINISHED", "RUNNING"]


def test_a_first_size_that_fits_no_agent_is_brought_down(space):
    submit(
        space,
        "vast",
        definition=marathon_app("vast"),
        cpu="9",
        deploymentTimeout="2s",
        checkpoints=True,
    )
    wait_held(space, "vast", "4500m")
    space.delete("deadlinejobs", "vast")
    space.wait("vast", lambda: space.site.tasks("vast")[0].ended_at, "its room to be free")


def test_a_refused_resize_is_not_booked(space):
    def refuse(request, real):
        is_ours = request.method == "PATCH" and request.path.endswith("/refused")
        return Answer({"message": "Object is not valid"}, 422) if is_ours else real()

    space.site.marathon.intercept = refuse
    submit(space, "refused", cpu="300m", checkpoints=True)
    assert "not valid" in space.wait_condition("refused", "Stalled", "ResizeRefused")["message"]
    status = space.status("refused")
    assert (status["cpu"], status["resizes"]) == ("100m", 0)


def test_a_deployment_that_never_ends_is_rolled_back_and_a_smaller_size_is_tried(space):
    lost = []

    def lose_the_first_reply(request, real):
        answer = real()
        if request.method == "PATCH" and request.path.endswith("/greedy") and not lost:
            lost.append(answer)
            return Answer(b"Bad Gateway", 502)
        return answer

    space.site.marathon.intercept = lose_the_first_reply
    submit(
        space,
        "greedy",
        cpu="9",
        checkpoints=True,
        deploymentTimeout="3s",
        spec={"deadline": "100s"},
    )
    status = wait_held(space, "greedy", "4550m")
    assert status["resizes"] == 1
    assert [task.cpus for task in space.site.tasks("greedy")] == [0.1, 4.55]
    assert any("did not end in 3s" in each["message"] for each in status["decisions"])


def test_a_deadline_counts_from_the_start_that_the_app_announces(space):
    submit(space, "announced", spec={"deadline": "1h"})
    started = int(time.time()) - 600
    annotate(space, "announced", started_at=format_time(started))
    space.wait_status(
        "announced",
        lambda status: seconds(status.get("deadlineAt", format_time(0))) == started + 3600,
    )


def test_on_miss_stop_suspends_the_app(space):
    submit(space, "overdue", spec={"deadline": "4s", "onMiss": "Stop"})
    assert condition(wait_released(space, "overdue"), "DeadlineMet")["reason"] == "Stopped"
    assert space.site.marathon.app("overdue")["instances"] == 0


def test_deleting_the_resource_removes_only_an_app_that_it_created(space):
    submit(space, "ours", definition=marathon_app("ours"))
    submit(space, "theirs")
    for name in ("ours", "theirs"):
        wait_held(space, name, "100m")
        space.delete("deadlinejobs", name)
        space.wait(name, lambda name=name: not space.find("deadlinejobs", name), "its deletion")
    space.wait("ours", lambda: space.site.marathon.app("ours") is None, "its app's deletion")
    assert not changes(space.site.marathon, "theirs")


def test_an_app_of_several_instances_is_refused(space):
    submit(space, "many", app={"instances": 2}, cpu="300m", checkpoints=True)
    space.wait_condition("many", "Stalled", "NotOneInstance")
    assert not changes(space.site.marathon, "many")


@pytest.mark.e2e
def test_progress_from_monasca_ends_an_app_and_serves_a_pod_too(open_space, monasca, tmp_path):
    granted = {"monasca": monasca.connection | {"period": 1, "grants": [{"namespace": "*"}]}}
    source = {
        "connection": "monasca",
        "metric": "rows",
        "dimensions": {"job": "$job"},
        "total": 200,
    }
    spec = {"progress": {"monasca": source}, "deadline": "40s"}
    with connected_space(open_space, tmp_path, lambda site: granted) as space:
        monasca.store([measurement("rows", time.time() - 60, 200, job="counted")])
        command = f"until test -e {tmp_path}/exit; do sleep 1; done; exit 1"
        submit(space, "counted", app={"command": command, "backoffSeconds": 300}, spec=spec)
        space.submit("pod", **spec)
        job = space.wait_status("pod", lambda status: status.get("phase") == "Running")["workload"][
            "name"
        ]
        assert (
            "no measurement"
            in space.wait_status(
                "counted", lambda status: "Monasca" in status.get("progressNote", "")
            )["progressNote"]
        )

        monasca.post([measurement("rows", time.time(), 50, job=each) for each in ("counted", job)])
        for name in ("counted", "pod"):
            space.wait_status(name, lambda status: status.get("progress") == 0.25)
        (tmp_path / "exit").touch()
        space.wait_status("counted", lambda status: status["runs"][0]["id"].endswith("/next"))
        monasca.post([measurement("rows", time.time(), 200, job="counted")])
        assert wait_released(space, "counted")["phase"] == "Succeeded"
        assert space.site.marathon.app("counted")["instances"] == 0
