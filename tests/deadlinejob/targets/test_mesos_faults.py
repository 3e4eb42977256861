"""Every kind of call fails in every way, and no job is forgotten or run twice."""

import itertools
import threading
from collections import Counter

import pytest

from tests.support.faults import FAULTS, TIMEOUT
from tests.support.frameworks import (
    chronos_job,
    connected_space,
    connection,
    marathon_app,
    states,
    wait_released,
)
from tests.support.loopback import dead_address
from tests.support.space import condition


class Saboteur:
    """Each fault has connections of its own, whose URLs end in its name."""

    def __init__(self):
        self.calls, self.failed, self._lock = Counter(), set(), threading.Lock()

    def __call__(self, request, real):
        _, fault, rest = request.target.split("/", 2)
        if fault not in FAULTS:
            return real()
        request.target = f"/{rest}"
        if request.path.endswith("/events"):
            return real()
        call = f"{request.method} {request.path}" + " instances" * (b'"instances"' in request.body)
        with self._lock:
            self.calls[fault, call] += 1
            count = self.calls[fault, call]
        # Reads go on failing now and then, so that those made just before a change fail too.
        if count == 1 or (request.method == "GET" and count % 9 == 0):
            self.failed.add((fault, call))
            return FAULTS[fault](real)
        return real()


@pytest.fixture(scope="module")
def space(open_space, tmp_path_factory):
    folder, saboteur = tmp_path_factory.mktemp("faults"), Saboteur()

    def faulty(site):
        servers = {"chronos": site.chronos, "marathon": site.marathon, "mesos": site.master}
        found = {"dead": connection("chronos", site.chronos, folder, url=f"http://{silent}")}
        for (kind, server), fault in itertools.product(servers.items(), FAULTS):
            server.intercept = saboteur
            url = f"{server.url}/{fault}"
            found[f"{kind}-{fault}"] = connection(kind, server, folder, url=url, timeout=TIMEOUT)
        return found

    with (
        dead_address(listening=True) as silent,
        connected_space(open_space, folder, faulty, agent_cpus=32) as space,
    ):
        space.saboteur, space.folder = saboteur, folder
        space.submit("dead", chronos={"connection": "dead", "name": "any"})
        for fault in FAULTS:
            runs, app = f"runs-{fault}", f"app-{fault}"
            space.site.chronos.add(chronos_job(runs))
            target = {"connection": f"chronos-{fault}", "name": runs, "onFinish": "Delete"}
            cpu = {"min": "200m", "max": "200m"}
            space.submit(runs, cpu=cpu, work={"iterations": 2}, chronos=target)
            command = f"until test -e {folder}/{app}; do sleep 1; done"
            target = {
                "connection": f"marathon-{fault}",
                "definition": marathon_app(app, command, backoffSeconds=60),
                "checkpoints": True,
                "restartTime": "2s",
                "usage": {"connection": f"mesos-{fault}"},
            }
            space.submit(app, deadline="5m", cpu={"max": "100m"}, marathon=target)
        yield space


@pytest.fixture(scope="module")
def apps(space):
    """Takes every app through a resize to its end."""
    names = [f"app-{fault}" for fault in FAULTS]
    for name in names:
        space.wait_status(name, lambda status: status.get("cpu") == "100m", timeout=120)
        space.edit(name, cpu={"max": "300m"})
    for name in names:
        space.wait_status(name, lambda status: status.get("cpu") == "300m", timeout=120)
        (space.folder / name).touch()


def methods_that_failed(space, fault, part):
    return {
        call.split()[0] for each, call in space.saboteur.failed if each == fault and part in call
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_a_marathon_app_is_created_resized_and_ended_once(space, apps, fault):
    name = f"app-{fault}"
    status = wait_released(space, name, timeout=120)
    tasks = space.site.tasks(name)
    assert (status["phase"], status["resizes"]) == ("Succeeded", 1)
    assert [(task.cpus, state) for task, state in zip(tasks, states(tasks), strict=True)] == [
        (0.1, "KILLED"),
        (0.3, "FINISHED"),
    ]
    assert space.site.marathon.app(name)["instances"] == 0
    assert methods_that_failed(space, fault, "/v2/apps") == {"GET", "POST", "PATCH"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_chronos_job_makes_exactly_its_runs(space, fault):
    name = f"runs-{fault}"
    status = wait_released(space, name, timeout=120)
    tasks = space.site.tasks(name)
    assert (status["phase"], status["iterationsDone"]) == ("Succeeded", 2)
    assert (states(tasks), [task.cpus for task in tasks]) == (["FINISHED"] * 2, [0.2] * 2)
    assert space.site.chronos.job(name) is None
    assert methods_that_failed(space, fault, "/scheduler") == {"GET", "POST", "PUT", "DELETE"}


def test_a_dead_server_is_named_and_its_job_is_kept(space):
    assert "timed out" in space.wait_condition("dead", "AtRisk", "TargetUnreachable")["message"]
    status = space.status("dead")
    assert "finishedAt" not in status
    assert condition(status, "Ready")["status"] == "False"
