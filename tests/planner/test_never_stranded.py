"""`kubepace run` releases real gated pods on time, whatever fails."""

import sys
import time
from contextlib import ExitStack

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from kubepace.api.names import RELEASE_BY_ANNOTATION, RELEASED_AT_ANNOTATION
from kubepace.api.units import format_time
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.sandbox import throwaway_cluster
from tests.e2e.faults.scenarios.leaders import start_pair
from tests.e2e.faults.stage import Stage
from tests.support.adoption import post, wait_told
from tests.support.fixtures import install_crds
from tests.support.gated import (
    cause_of,
    gated_pod,
    gates_of,
    only,
    release,
    wait_held,
    wait_released,
)
from tests.support.loopback import Answer, dead_address
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.service import Service
from tests.support.space import seconds
from tests.support.waiting import wait_for

PATIENT = {"deadline": "8h", "start": "Planned", "work": {"cpuSeconds": 600}}
# On kind, the control plane's pods keep the node on, so no pod is held.
NEEDS_EMPTY_NODE = pytest.mark.sandbox
FAILING_PLANNER = """
import sys
from pathlib import Path
from kubepace.cli import main
from kubepace.planner import controller

def plan(*arguments, real=controller.plan, switch=Path(sys.argv.pop(1))):
    return 1 / 0 if switch.exists() else real(*arguments)

controller.plan = plan
main()
"""


@pytest.fixture
def stage(cluster, api, tmp_path):
    with ExitStack() as cleanup:
        yield Stage(cluster, api, tmp_path, cleanup)


def hold(space, name, due_in=None, labels=None, **spec):
    """Returns a pod that its DeadlineJob holds, for hours or for `due_in` seconds."""
    gated_pod(space, name, cpu="500m")
    start_by = due_in and format_time(time.time() + due_in)
    body = deadline_job(name, podRef={"name": name}, startBy=start_by, **PATIENT | spec)
    body["metadata"]["labels"] = labels
    post(space, "deadlinejobs", body)
    return wait_held(space, name)


def time_of(pod, annotation):
    return seconds(pod["metadata"]["annotations"][annotation])


def assert_released_at_its_time(space, held):
    released = wait_released(space, held["metadata"]["name"])
    late = time_of(released, RELEASED_AT_ANNOTATION) - time_of(held, RELEASE_BY_ANNOTATION)
    # The planner itself releases a pod a few seconds ahead of its time.
    assert -PARAMETERS.release_lead <= late < 15
    return released


def stop(operator):
    """Waits longer than `operator.stop`, since a last leader first waits for a standby."""
    operator.process.terminate()
    assert operator.process.wait(120) == 0, operator.log


def monitoring():
    with dead_address(listening=False) as address:
        return {"port": int(address.partition(":")[2])}


def metric(listener, name, **labels):
    with requests.Session() as session:
        session.trust_env = False
        page = session.get(f"http://127.0.0.1:{listener['port']}/metrics", timeout=30).text
    samples = (each for family in text_string_to_metric_families(page) for each in family.samples)
    return next(each.value for each in samples if (each.name, each.labels) == (name, labels))


def test_with_the_planner_off_a_pod_with_no_deadline_job_is_released_and_told_why(stage):
    space, listener = stage.space, monitoring()
    stage.operator(planner={"enabled": False}, monitoring=listener)

    overdue = gated_pod(space, "overdue", 0)

    assert cause_of(wait_released(space, "overdue")) == "Overdue"
    assert "kubepace.io/paced" in wait_told(space, overdue, "Overdue")["message"]
    wait_for(lambda: metric(listener, "kubepace_pod_releases_total", cause="Overdue"), "its count")
    assert metric(listener, "kubepace_planning") == 0
    assert metric(listener, "kubepace_next_release_timestamp_seconds") == float("inf")


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_a_held_pod_goes_with_its_deadline_job_and_another_instances_stays(stage):
    space, listener = stage.space, monitoring()
    ours = stage.operator(selector="part=a", monitoring=listener)
    theirs = stage.operator(selector="part=b")
    pods = {name: hold(space, name, labels={"part": name[0]}) for name in ("a1", "a2", "b1")}
    wait_for(lambda: metric(listener, "kubepace_gated_pods", state="held") == 3, "three holds")
    first = min(time_of(pod, RELEASE_BY_ANNOTATION) for pod in pods.values())
    assert metric(listener, "kubepace_next_release_timestamp_seconds") == first
    assert metric(listener, "kubepace_planning") == 1

    space.delete("deadlinejobs", "a1")
    assert cause_of(wait_released(space, "a1")) == "NoDeadlineJob"
    assert "has been deleted" in wait_told(space, pods["a1"], "NoDeadlineJob")["message"]

    stop(ours)
    assert cause_of(space.find("pods", "a2")) == "OperatorStopped"
    assert release(stage.cluster.env | only(space), "--jobs", "-lpart=a")[0] == 0
    assert gates_of(space.find("pods", "b1"))
    stop(theirs)
    assert cause_of(space.find("pods", "b1")) == "OperatorStopped"


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_a_standby_keeps_the_holds_and_the_last_replica_to_stop_releases_them(stage):
    space = stage.space
    leader, standby = start_pair(stage)
    space.submit("own", job=job_spec(sleeper(resources={"requests": {"cpu": "400m"}})), **PATIENT)
    [pod] = space.wait("own", lambda: space.pods("own"), "its pod")
    name = pod["metadata"]["name"]
    wait_held(space, name)

    stop(leader)
    assert gates_of(space.find("pods", name)), leader.log
    stop(standby)

    released = space.find("pods", name)
    assert (gates_of(released), cause_of(released)) == ([], "OperatorStopped"), standby.log
    assert released["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "400m"
    assert wait_told(space, pod, "OperatorStopped")
    job = pod["metadata"]["ownerReferences"][0]["name"]
    assert f"Job {space.name}/{job} has the gate" in standby.log
    assert "Traceback" not in leader.log + standby.log


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_the_standby_releases_on_time_after_the_leader_is_killed(stage):
    space = stage.space
    leader, _ = start_pair(stage)
    held, unowned = hold(space, "held", 35), gated_pod(space, "unowned", 35)

    leader.kill()

    assert_released_at_its_time(space, held)
    assert cause_of(assert_released_at_its_time(space, unowned)) == "Overdue"


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_a_held_pod_is_released_on_time_while_every_plan_fails(stage, tmp_path):
    space, switch = stage.space, tmp_path / "fail"
    command = [sys.executable, "-c", FAILING_PLANNER, switch, "run", "-n", space.name]
    env = stage.cluster.env | stage.cluster.operator_env
    space.operator = Service(command, env, tmp_path / "log")
    stage.cleanup.callback(space.operator.stop)
    space.operator.start()
    held = hold(space, "held", 25)

    switch.touch()

    assert_released_at_its_time(space, held)
    assert "A plan failed" in space.operator.log


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_while_jobs_are_released_no_pod_is_held(stage):
    space = stage.space
    stage.operator()
    hold(space, "before")
    assert release(stage.cluster.env | only(space), "--jobs")[0] == 0
    assert not gates_of(space.find("pods", "before"))

    unowned = gated_pod(space, "unowned", 3600)
    gated_pod(space, "after", 3600)
    space.submit("after", podRef={"name": "after"}, **PATIENT)

    wait_released(space, "after")
    wait_released(space, "unowned")
    assert "resume --jobs" in wait_told(space, unowned, "NoDeadlineJob")["message"]


@pytest.mark.e2e
@NEEDS_EMPTY_NODE
def test_a_leader_that_is_refused_says_so_and_counts_the_safeguards_release(stage):
    def refuse(request):
        is_refused = request.method == "PATCH" and request.path.endswith("/pods/stuck")
        return Answer({"message": "denied by a policy"}, 403) if is_refused else None

    space, listener = stage.space, monitoring()
    stage.operator(stage.proxy(refuse).env, monitoring=listener)
    stuck = gated_pod(space, "stuck", 0)
    assert "denied by a policy" in wait_told(space, stuck, "GateRefused")["message"]
    assert metric(listener, "kubepace_gated_pods", state="overdue") == 1

    assert release(stage.cluster.env, "--overdue", "-n", space.name)[0] == 0

    wait_told(space, stuck, "Safeguard")
    assert metric(listener, "kubepace_pod_releases_total", cause="Safeguard") == 1
    assert metric(listener, "kubepace_gated_pods", state="overdue") == 0


@pytest.mark.e2e
@pytest.mark.sandbox
def test_pods_are_released_when_the_api_server_is_back_after_their_latest_start(tmp_path):
    with throwaway_cluster() as cluster, cluster.network(), ExitStack() as cleanup:
        stage = Stage(cluster, install_crds(cluster), tmp_path, cleanup)
        space, operator = stage.space, stage.operator()
        hold(space, "later")
        held = hold(space, "held", 25)
        due = time_of(gated_pod(space, "unowned", 25), RELEASE_BY_ANNOTATION)

        cluster.stop_api_server()
        assert time.time() < time_of(held, RELEASE_BY_ANNOTATION)
        time.sleep(due + 2 - time.time())
        cluster.start_api_server()

        for name in ("held", "unowned"):
            assert time_of(wait_released(space, name), RELEASED_AT_ANNOTATION) > due
        assert gates_of(space.find("pods", "later"))
        stop(operator)
        assert "Traceback" not in operator.log
