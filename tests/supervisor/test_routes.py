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
def site(cluster, api, tmp_path_factory):
    """Two replicas, started with the Supervisor's flags. `second` reaches the API by a proxy.

    Only `first` steers, and its kubeconfig makes the namespace its own.
    """
    space, folder = Space(api), tmp_path_factory.mktemp("supervisor")
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = space.name
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    site = SimpleNamespace(space=space, intercept=lambda request: None)
    with (
        dead_address(listening=False) as address,
        api_proxy(api, folder, lambda request: site.intercept(request)) as proxy,
    ):
        nobody = f"http://{address}"
        flags = credential_flags(folder, nobody, nobody, (nobody, nobody))

        def replica(served, **options):
            port, own_folder = free_port(), tmp_path_factory.mktemp("replica")
            arguments = ("-n", served, "-p", str(port), *flags)
            operator = Operator(cluster, own_folder, *arguments, **options)
            operator.url = f"http://127.0.0.1:{port}"
            return operator

        site.first = replica(space.name, env={"KUBECONFIG": str(folder / "kubeconfig")})
        settings = {"supervisor": {"namespace": space.name}}
        site.second = replica("elsewhere", env=proxy.env, settings=settings)
        replicas = (site.first, site.second)
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Operator.start, replicas))
            yield site
        finally:
            codes = [each.stop() for each in replicas if each.process]
            space.remove()
    assert codes == [0, 0]
    for each in replicas:
        assert "Traceback" not in each.log, each.log
        assert "open-sesame" not in each.log


@pytest.fixture
def intercept(site, monkeypatch):
    return lambda answer: monkeypatch.setattr(site, "intercept", answer)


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


def stored(site, task):
    selector = f"{SUPERVISOR_UUID_LABEL}={task['uuid']}"
    [job] = site.space.items("deadlinejobs", labelSelector=selector)
    return job


def annotations(site, task):
    return stored(site, task)["metadata"].get("annotations", {})


def waiting(site):
    return (site.space.find("configmaps", EARLY) or {}).get("data", {})


def set_status(site, task, **status):
    name, headers = stored(site, task)["metadata"]["name"], {"Content-Type": MERGE_PATCH}
    arguments = ("deadlinejobs", site.space.name, f"{name}/status")
    site.space.api.call("PATCH", *arguments, json={"status": status}, headers=headers)


def test_a_replica_says_so_if_it_does_not_serve_the_namespace(site):
    assert f"does not serve namespace {site.space.name}" in site.second.log
    assert "does not serve" not in site.first.log


def test_init_task_is_idempotent_at_any_replica_and_after_the_end(site):
    task = chronos_task("_Nightly run #" + "9" * 200)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: send(each, "initTask", task), [site.first, site.second] * 2))
    before = stored(site, task)
    assert before["spec"]["chronos"]["name"] == task["name"]
    assert before["spec"]["chronos"]["publish"] == {"connection": "monasca"}
    assert "finishedAt" not in before.get("status", {})

    set_status(site, task, phase="Succeeded", finishedAt=at(0))
    send(site.second, "initTask", task | {"iterations": 9})
    after = stored(site, task)
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert after["status"]["phase"] == "Succeeded"
    assert call(site.first.url, "initTask", task | {"name": "another"}).status_code == 409


def test_a_new_launch_takes_over_and_the_old_one_no_longer_touches_the_job(site):
    old, new, other = chronos_task("again"), chronos_task("again"), chronos_task("again2")
    for task in (old, other):
        send(site.first, "initTask", task)
    set_status(site, old, phase="Running", toUndo={"name": "again", "uid": "again"})
    send(site.second, "initTask", new)
    send(site.first, "initTask", old)

    status = stored(site, old)["status"]
    assert (status["phase"], condition(status, "Ready")["reason"]) == ("Failed", "Replaced")
    assert "toUndo" not in status
    assert not any("finishedAt" in stored(site, each).get("status", {}) for each in (new, other))


def test_a_repeated_or_older_callback_changes_nothing_and_none_counts_a_run(site):
    send(site.first, "initTask", task := chronos_task("repeated"))
    for replica, start, end in [(site.first, 10, 20), (site.second, 10, 20), (site.second, 1, 5)]:
        send(replica, *ran(task, start, end))
        assert annotations(site, task)[LAST_RUN_ANNOTATION] == f"{at(10)}/{at(20)}"
    send(site.second, *ran(task, 25, 30))
    assert annotations(site, task)[LAST_RUN_ANNOTATION] == f"{at(25)}/{at(30)}"
    assert not stored(site, task).get("status", {}).get("iterationsDone")


def test_an_app_that_marathon_runs_again_keeps_its_first_start_and_end(site):
    send(site.first, "initTask", task := marathon_task("team/rerun"))
    for callback in (started(task, 1), ended(task, 20), started(task, 25), ended(task, 45)):
        send(site.second, *callback)
    assert annotations(site, task) == {STARTED_ANNOTATION: at(1), FINISHED_ANNOTATION: at(20)}


def test_a_callback_for_an_unknown_uuid_is_answered_and_reported(site):
    send(site.first, "initTask", task := chronos_task("known"))
    strangers = chronos_task("known"), chronos_task("unheard-of"), marathon_task()
    send(site.first, *ran(strangers[0], 1, 2))
    send(site.first, *ran(strangers[1], 1, 2))
    send(site.first, *ended(strangers[2], 2))
    assert all(f"unknown uuid {each['uuid']}" in site.first.log for each in strangers)
    assert not annotations(site, task)
    name = stored(site, task)["metadata"]["name"]
    wait_for(lambda: "UnknownCallback" in [e["reason"] for e in site.space.events(name)], "Event")


def test_callbacks_that_beat_init_task_outlive_a_kill(site):
    task = marathon_task("early")
    for callback in (started(task, 1), started(task, 5), ended(task, 20)):
        send(site.first, *callback)
    site.first.kill()
    send(site.first.start(), "initTask", task)
    assert annotations(site, task) == {STARTED_ANNOTATION: at(1), FINISHED_ANNOTATION: at(20)}
    assert task["uuid"] not in waiting(site)


@pytest.mark.parametrize("held", ["deadlinejobs", "configmaps"])
def test_a_start_that_races_with_init_task_is_not_dropped(site, intercept, held):
    """Each call in turn has found nothing of the other, which comes and goes before it writes."""
    task = marathon_task(f"race-{held}")
    calls = [("initTask", task), started(task, 1)]
    slow, quick = calls if held == "deadlinejobs" else reversed(calls)
    overtaken = threading.Event()

    def overtake(request):
        if request.method != "GET" and held in request.path and not overtaken.is_set():
            overtaken.set()
            send(site.first, *quick)

    intercept(overtake)
    send(site.second, *slow)
    assert overtaken.is_set()
    assert annotations(site, task) == {STARTED_ANNOTATION: at(1)}
    assert task["uuid"] not in waiting(site)


def test_many_launches_at_once_lose_no_start(site):
    tasks = [marathon_task(f"crowd-{number}") for number in range(12)]
    calls = [each for task in tasks for each in (started(task, 1), ("initTask", task))]
    replicas = [site.first, site.second, site.second, site.first] * 6
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda replica, each: send(replica, *each), replicas, calls))
    assert [annotations(site, task) for task in tasks] == [{STARTED_ANNOTATION: at(1)}] * 12


def test_a_start_that_a_killed_replica_left_behind_is_delivered(site, intercept):
    task = marathon_task("left-behind")

    def overtake_and_kill(request):
        if request.method == "POST" and "deadlinejobs" in request.path:
            send(site.first, *started(task, 1))
            site.second.kill()

    intercept(overtake_and_kill)
    with pytest.raises(OSError, match="Connection aborted"):
        call(site.second.url, "initTask", task)
    site.second.start()
    wait_for(lambda: task["uuid"] not in waiting(site), "the delivery")
    assert annotations(site, task) == {STARTED_ANNOTATION: at(1)}


@pytest.mark.parametrize("failing", [("GET", "POST", "PATCH"), ("POST", "PATCH")])
def test_nothing_is_acknowledged_while_the_api_server_is_away(site, intercept, failing):
    known, new = marathon_task("outage"), chronos_task("outage")
    send(site.second, "initTask", known)
    calls = [("initTask", new), started(known, 1), started(marathon_task(), 1)]

    intercept(lambda request: Answer(status=500) if request.method in failing else None)
    for each in calls:
        reply = call(site.second.url, *each)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")

    intercept(lambda request: None)
    for each in calls:
        send(site.second, *each)
    assert annotations(site, known) == {STARTED_ANNOTATION: at(1)}
