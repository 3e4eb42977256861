"""Jobs learn from earlier ones, on a real cluster."""

import threading
import time
from contextlib import ExitStack

import pytest

from kubepace.api.units import parse_cpu
from kubepace.api.workhistory import history_name
from tests.e2e.faults.stage import Stage
from tests.gitops.argo import argo_health
from tests.support.frameworks import chronos_job, connected_space, marathon_app, wait_released
from tests.support.histories import record, work_history
from tests.support.loopback import Answer
from tests.support.manifests import capped, job_spec, sleeper, worker
from tests.support.mesos import burn_command
from tests.support.space import condition
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

KEY = "Reports/Nightly run"
WORK = 20


def records(space, key=KEY):
    found = space.find("workhistories", history_name(key))
    return found["status"]["records"] if found else []


def test_the_second_job_of_a_key_starts_below_the_maximum(cluster, space, python_image):
    held = {}

    def run(name):
        job = job_spec(worker(WORK, resources=capped("100m")))
        spec = {"deadline": "80s", "reserve": 0, "cpu": {"max": "600m"}, "progress": {"log": {}}}
        space.submit(name, job=job, work={"historyKey": KEY}, **spec)
        status = space.wait_finished(name, timeout=120)
        assert condition(status, "DeadlineMet")["status"] == "True", space.explain(name)
        [container] = space.jobs(name)[0]["spec"]["template"]["spec"]["containers"]
        held[name] = status["cpuSecondsHeld"]
        space.delete("deadlinejobs", name)
        return parse_cpu(container["resources"]["requests"]["cpu"]), status["history"]["learntFrom"]

    assert run("first") == (0.6, 0)
    size, learnt_from = run("second")
    assert (size < 0.5, learnt_from) == (True, 1)
    assert [each["job"] for each in records(space)] == ["second", "first"]
    for each in records(space):
        # Its unsampled last seconds may count at all that it held, and a second more.
        assert 0.9 * WORK < each["cpuSeconds"] < held[each["job"]] + 1, (each["job"], each, held)
    assert len(records(space)[0]["curve"]) >= 2
    table = cluster.kubectl("get", "workhistories", "-n", space.name).stdout
    assert table.splitlines()[1].split()[1:4] == [*KEY.split(), "2"]
    history = space.find("workhistories", history_name(KEY))
    assert argo_health(history) == "Healthy"


def test_an_operator_that_dies_between_the_record_and_the_status_records_once(
    cluster, api, tmp_path
):
    killed = threading.Event()

    def kill_at_the_end(request):
        is_the_end = request.path.endswith("/job/status") and b'"Succeeded"' in request.body
        if not is_the_end or killed.is_set():
            return None
        space.operator.kill()
        killed.set()
        return Answer(status=503)

    with ExitStack() as cleanup:
        stage = Stage(cluster, api, tmp_path, cleanup)
        stage.operator(stage.proxy(kill_at_the_end).env)
        space = stage.space
        space.submit("job", job=job_spec(sleeper(28)), work={"historyKey": KEY})
        space.wait("job", killed.is_set, "its end")
        assert "finishedAt" not in space.status("job")
        assert records(space), space.explain("job")
        [written] = records(space)
        space.operator.start()
        assert "owed" not in space.wait_finished("job")["history"]
        assert records(space) == [written]


def test_only_a_history_that_no_job_uses_expires(open_space):
    with open_space({"history": {"expireAfter": "3s"}, "selector": "!elsewhere"}) as space:

        def remember(key):
            body = work_history(key, record(now=time.time(), ago=0))
            space.api.call("POST", "workhistories", space.name, json=body)

        space.submit("running", work={"historyKey": "in-use"})
        spec = space.find("deadlinejobs", "running")["spec"] | {"work": {"historyKey": "theirs"}}
        theirs = {"name": "theirs", "labels": {"elsewhere": "true"}}
        head = {"apiVersion": "kubepace.io/v1alpha1", "kind": "DeadlineJob"}
        space.create("deadlinejobs", "theirs", metadata=theirs, spec=spec, **head)
        for key in ("in-use", "theirs", "unused"):
            remember(key)
        wait_for(lambda: not records(space, "unused"), "the unused history to expire")
        assert records(space, "in-use")
        space.delete("deadlinejobs", "running")
        wait_for(lambda: not records(space, "in-use"), "the history of a deleted job to expire")
        assert records(space, "theirs")


def test_jobs_on_mesos_are_recorded_where_their_cpu_time_is_known(open_space, tmp_path):
    measured, command = {"usage": {"connection": "mesos"}}, burn_command(3)
    chronos, marathon = {"connection": "chronos"}, {"connection": "marathon"}
    targets = {
        "runs": {"chronos": chronos | measured | {"definition": chronos_job("runs", command)}},
        "app": {"marathon": marathon | measured | {"definition": marathon_app("app", command)}},
        "blind": {"chronos": chronos | {"definition": chronos_job("blind")}},
    }
    with connected_space(open_space, tmp_path) as space:
        for name, target in targets.items():
            space.submit(name, cpu={"max": "300m"}, work={"historyKey": name}, **target)
        assert {wait_released(space, name)["phase"] for name in targets} == {"Succeeded"}
        for name in ("runs", "app"):
            assert [2.8 < each["cpuSeconds"] < 5 for each in records(space, name)] == [True]
        assert records(space, "blind") == []
