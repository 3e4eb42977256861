"""The Supervisor's routes store its calls in a real API server. No Mesos framework answers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from kubepace.api.names import (
    FINISHED_ANNOTATION,
    LAST_RUN_ANNOTATION,
    STARTED_ANNOTATION,
    SUPERVISOR_UUID_LABEL,
)
from kubepace.kube.client import MERGE_PATCH
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer, dead_address
from tests.support.operator import Operator
from tests.support.space import Space, condition
from tests.support.supervisor import call, chronos_task, credential_flags, free_port, marathon_task
from tests.support.waiting import wait_for

MINUTE = 1_700_000_040
EARLY = "kubepace-early-callbacks"


def at(second):
    return f"2023-11-14T22:14:{second:02}Z"


@pytest.fixture(scope="module")
def servers(cluster, api, tmp_path_factory):
    """Two replicas, started with the Supervisor's flags. `second` reaches the API by a proxy.

    Only `first` reconciles, and its kubeconfig makes the namespace its own.
    """
    space, folder = Space(api), tmp_path_factory.mktemp("supervisor")
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = space.name
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    servers = SimpleNamespace(space=space, intercept=lambda request: None)
    with (
        dead_address(listening=False) as address,
        api_proxy(api, folder, lambda request: servers.intercept(request)) as proxy,
    ):
        nobody = f"http://{address}"
        flags = credential_flags(folder, nobody, nobody, (nobody, nobody))

        def replica(served, **options):
            port, own_folder = free_port(), tmp_path_factory.mktemp("replica")
            arguments = ("-n", served, "-p", str(port), *flags)
            operator = Operator(cluster, own_folder, *arguments, **options)
            operator.url = f"http://127.0.0.1:{port}"
            return operator

        servers.first = replica(space.name, env={"KUBECONFIG": str(folder / "kubeconfig")})
        settings = {"supervisor": {"namespace": space.name}}
        servers.second = replica("elsewhere", env=proxy.env, settings=settings)
        replicas = (servers.first, servers.second)
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Operator.start, replicas))
            yield servers
        finally:
            codes = [each.stop() for each in replicas if each.process]
            space.remove()
    assert codes == [0, 0]
    for each in replicas:
        assert "Traceback" not in each.log, each.log
        assert "open-sesame" not in each.log


@pytest.fixture
def intercept(servers, monkeypatch):
    return lambda answer: monkeypatch.setattr(servers, "intercept", answer)


def send(replica, route, body):
    reply = call(replica.url, route, body)
    assert reply.status_code == 200, f"{reply.text}\n{replica.log}"


def started(task, second):
    return "initMarathonApp", {"uuid": task["uuid"], "started_at": str(MINUTE + second)}


def ended(task, second):
    return "endMarathonApp", {"uuid": task["uuid"], "finished_at": str(MINUTE + second)}


def ran(task, start, end):
    times = {"started_at": str(MINUTE + start), "finished_at": str(MINUTE + end)}
    return "updateTask", {"uuid": task["uuid"], "name": task["name"], "hostname": "agent1"} | times


def stored(servers, task):
    selector = f"{SUPERVISOR_UUID_LABEL}={task['uuid']}"
    [job] = servers.space.items("deadlinejobs", labelSelector=selector)
    return job


def annotations(servers, task):
    return stored(servers, task)["metadata"].get("annotations", {})


def waiting(servers):
    return (servers.space.find("configmaps", EARLY) or {}).get("data", {})


def set_status(servers, task, **status):
    name, headers = stored(servers, task)["metadata"]["name"], {"Content-Type": MERGE_PATCH}
    arguments = ("deadlinejobs", servers.space.name, f"{name}/status")
    servers.space.api.call("PATCH", *arguments, json={"status": status}, headers=headers)


def test_a_replica_says_so_if_it_does_not_serve_the_namespace(servers):
    assert f"does not serve namespace {servers.space.name}" in servers.second.log
    assert "does not serve" not in servers.first.log


def test_init_task_is_idempotent_at_any_replica_and_after_the_end(servers):
    task = chronos_task("_Nightly run #" + "9" * 200)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda each: send(each, "initTask", task), [servers.first, servers.second] * 2)
        )
    before = stored(servers, task)
    assert before["spec"]["chronos"]["name"] == task["name"]
    assert before["spec"]["chronos"]["publish"] == {"connection": "monasca"}
    assert "finishedAt" not in before.get("status", {})

    set_status(servers, task, phase="Succeeded", finishedAt=at(0))
    send(servers.second, "initTask", task | {"iterations": 9})
    after = stored(servers, task)
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert after["status"]["phase"] == "Succeeded"
    assert call(servers.first.url, "initTask", task | {"name": "another"}).status_code == 409


def test_a_new_launch_takes_over_and_the_old_one_no_longer_touches_the_job(servers):
    old, new, other = chronos_task("again"), chronos_task("again"), chronos_task("again2")
    for task in (old, other):
        send(servers.first, "initTask", task)
    set_status(servers, old, phase="Running", toUndo={"name": "again", "uid": "again"})
    send(servers.second, "initTask", new)
    send(servers.first, "initTask", old)

    status = stored(servers, old)["status"]
    assert (status["phase"], condition(status, "Ready")["reason"]) == ("Failed", "Replaced")
    assert "toUndo" not in status
    assert not any("finishedAt" in stored(servers, each).get("status", {}) for each in (new, other))


def test_a_repeated_or_older_callback_changes_nothing_and_none_counts_a_run(servers):
    send(servers.first, "initTask", task := chronos_task("repeated"))
    for replica, start, end in [
        (servers.first, 10, 20),
        (servers.second, 10, 20),
        (servers.second, 1, 5),
    ]:
        send(replica, *ran(task, start, end))
        assert annotations(servers, task)[LAST_RUN_ANNOTATION] == f"{at(10)}/{at(20)}"
    send(servers.second, *ran(task, 25, 30))
    assert annotations(servers, task)[LAST_RUN_ANNOTATION] == f"{at(25)}/{at(30)}"
    assert not stored(servers, task).get("status", {}).get("iterationsDone")


def test_an_app_that_marathon_runs_again_keeps_its_first_start_and_end(servers):
    send(servers.first, "initTask", task := marathon_task("team/rerun"))
    for callback in (started(task, 1), ended(task, 20), started(task, 25), ended(task, 45)):
        send(servers.second, *callback)
    assert annotations(servers, task) == {STARTED_ANNOTATION: at(1), FINISHED_ANNOTATION: at(20)}


def test_a_callback_for_an_unknown_uuid_is_answered_and_reported(servers):
    send(servers.first, "initTask", task := chronos_task("known"))
    strangers = chronos_task("known"), chronos_task("unheard-of"), marathon_task()
    send(servers.first, *ran(strangers[0], 1, 2))
    send(servers.first, *ran(strangers[1], 1, 2))
    send(servers.first, *ended(strangers[2], 2))
    assert all(f"unknown uuid {each['uuid']}" in servers.first.log for each in strangers)
    assert not annotations(servers, task)
    name = stored(servers, task)["metadata"]["name"]
    wait_for(
        lambda: "UnknownCallback" in [e["reason"] for e in servers.space.events(name)], "Event"
    )


def test_callbacks_that_beat_init_task_outlive_a_kill(servers):
    task = marathon_task("early")
    for callback in (started(task, 1), started(task, 5), ended(task, 20)):
        send(servers.first, *callback)
    servers.first.kill()
    send(servers.first.start(), "initTask", task)
    assert annotations(servers, task) == {STARTED_ANNOTATION: at(1), FINISHED_ANNOTATION: at(20)}
    assert task["uuid"] not in waiting(servers)


@pytest.mark.parametrize("held", ["deadlinejobs", "configmaps"])
def test_a_start_that_races_with_init_task_is_not_dropped(servers, intercept, held):
    """Each call in turn has found nothing of the other, which comes and goes before it writes."""
    task = marathon_task(f"race-{held}")
    calls = [("initTask", task), started(task, 1)]
    slow, quick = calls if held == "deadlinejobs" else reversed(calls)
    overtaken = threading.Event()

    def overtake(request):
        if request.method != "GET" and held in request.path and not overtaken.is_set():
            overtaken.set()
            send(servers.first, *quick)

    intercept(overtake)
    send(servers.second, *slow)
    assert overtaken.is_set()
    assert annotations(servers, task) == {STARTED_ANNOTATION: at(1)}
    assert task["uuid"] not in waiting(servers)


def test_many_launches_at_once_lose_no_start(servers):
    tasks = [marathon_task(f"crowd-{number}") for number in range(12)]
    calls = [each for task in tasks for each in (started(task, 1), ("initTask", task))]
    replicas = [servers.first, servers.second, servers.second, servers.first] * 6
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda replica, each: send(replica, *each), replicas, calls))
    assert [annotations(servers, task) for task in tasks] == [{STARTED_ANNOTATION: at(1)}] * 12


def test_a_start_that_a_killed_replica_left_behind_is_delivered(servers, intercept):
    task = marathon_task("left-behind")

    def overtake_and_kill(request):
        if request.method == "POST" and "deadlinejobs" in request.path:
            send(servers.first, *started(task, 1))
            servers.second.kill()

    intercept(overtake_and_kill)
    with pytest.raises(OSError, match="Connection aborted"):
        call(servers.second.url, "initTask", task)
    servers.second.start()
    wait_for(lambda: task["uuid"] not in waiting(servers), "the delivery")
    assert annotations(servers, task) == {STARTED_ANNOTATION: at(1)}


@pytest.mark.parametrize("failing", [("GET", "POST", "PATCH"), ("POST", "PATCH")])
def test_nothing_is_acknowledged_while_the_api_server_is_away(servers, intercept, failing):
    known, new = marathon_task("outage"), chronos_task("outage")
    send(servers.second, "initTask", known)
    calls = [("initTask", new), started(known, 1), started(marathon_task(), 1)]

    intercept(lambda request: Answer(status=500) if request.method in failing else None)
    for each in calls:
        reply = call(servers.second.url, *each)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")

    intercept(lambda request: None)
    for each in calls:
        send(servers.second, *each)
    assert annotations(servers, known) == {STARTED_ANNOTATION: at(1)}
