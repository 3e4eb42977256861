"""`examples/mesos-manager.py` on the stand-ins: once as a program, and otherwise imported."""

import os
import runpy
import time
from urllib.error import HTTPError

import pytest

from kubepace.api.connections import Connection
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Poller
from kubepace.powerpool.managers.cluster import Managers
from kubepace.powerpool.policy.snapshot import OwnTaints
from tests.support.frameworks import marathon_app
from tests.support.mesos.managed import EXAMPLE, managed_site
from tests.support.mesos.service import reply, text
from tests.support.waiting import until

Mesos = runpy.run_path(str(EXAMPLE))["Mesos"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with managed_site(tmp_path_factory.mktemp("mesos"), agents=1) as opened:
        yield opened


@pytest.fixture
def agent(site):
    """The one agent, newly registered."""
    site.master.intercept = site.marathon.intercept = None
    site.hosts["agent1"].boot(new_id="first")
    return site.hosts["agent1"]


@pytest.fixture
def mesos(site, agent, tmp_path):
    return Mesos(site.standby.url, site.marathon.url, tmp_path, site.login)


def seen(mesos, *keys):
    [machine] = mesos.machines()
    return tuple(machine.get(key) for key in keys)


async def test_a_pool_sees_tasks_and_the_queue_and_its_drain_kills_nothing(tmp_path):
    with managed_site(tmp_path, agents=1) as site:
        connections = Connections({"mesos": Connection.model_validate(site.connection)})
        cluster = Managers(connections, CommandRunner(connections), Poller(), None).named("mesos")
        site.marathon.add(marathon_app("web", cpus=1.5, instances=3))
        [task] = await until(lambda: site.tasks("web"))

        await cluster.set_taints("agent1", OwnTaints(power_off=True))
        assert site.hosts["agent1"].is_deactivated
        assert (task.alive, task.killed) == (True, False)
        view = await cluster.read()
        node = view.nodes["agent1"]
        assert (node.is_drained, node.jobs, node.used["cpu"]) == (True, [task.id], 1.5)
        assert (node.resources["cpu"], node.resources["memory"]) == (2, 2**34)
        needs = [(pod.name, dict(pod.requirements.requests)["cpu"]) for pod in view.cluster.pending]
        assert needs == [("/web", 1500)] * 2

        site.standby.leader = None
        with pytest.raises(TransientError, match=r"exited with 1: .*503"):
            await cluster.why_not_stop("agent1")


def test_a_drain_outlasts_a_boot_and_only_a_registration_shows_life(mesos, agent):
    agent.registered_at -= 1000
    assert time.time() - 200 < seen(mesos, "aliveAt")[0] <= time.time() - 90
    mesos.drain("agent1")
    agent.is_connected = False
    assert seen(mesos, "isDrained", "aliveAt") == (True, agent.registered_at)
    agent.is_reachable = False
    assert seen(mesos, "name", "isDrained", "aliveAt") == ("agent1", True, None)
    assert seen(mesos, "resources")[0]["cpu"] == 2

    agent.boot()
    assert seen(mesos, "isDrained", "aliveAt") == (True, agent.reregistered_at)
    mesos.resume("agent1")
    assert agent.is_active
    agent.is_connected = False
    assert seen(mesos, "isDrained", "aliveAt") == (False, None)


def test_an_agent_that_is_resumed_while_off_boots_active(mesos, agent):
    mesos.drain("agent1")
    agent.is_reachable = False
    mesos.resume("agent1")
    assert mesos.machines() == []
    agent.boot()
    assert agent.is_active


@pytest.mark.parametrize("case", ["never ours", "new ID", "drained", "reactivated"])
def test_an_administrators_deactivation_is_left_alone(mesos, agent, case):
    if case != "never ours":
        mesos.drain("agent1")
    if case == "new ID":
        agent.boot(new_id="second")
    elif case == "drained":
        agent.drain_info = {"state": "DRAINED", "config": {"mark_gone": False}}
    elif case == "reactivated":
        agent.is_deactivated = False
        os.utime(mesos.marks / "agent1.json", (0, 0))
        assert seen(mesos, "isDrained", "outOfService") == (False, None)
    agent.is_deactivated = True

    assert seen(mesos, "isDrained", "outOfService") == (
        False,
        "an administrator has deactivated it",
    )
    with pytest.raises(SystemExit, match="administrator"):
        mesos.drain("agent1")
    mesos.resume("agent1")
    assert agent.is_deactivated


def test_a_call_that_fails_leaves_the_mark(site, mesos, agent):
    site.master.intercept = lambda call, answer: text("", 503) if call.body else answer()
    with pytest.raises(HTTPError):
        mesos.drain("agent1")
    assert seen(mesos, "isDrained") == (False,)
    agent.is_deactivated = True  # The call takes effect late.
    with pytest.raises(HTTPError):
        mesos.resume("agent1")
    assert seen(mesos, "isDrained") == (True,)


def test_an_agent_whose_tasks_are_unknown_does_not_look_empty(site, mesos, agent):
    mesos.drain("agent1")
    [listed] = site.master.agents()
    state = {"frameworks": [], "recovered_slaves": []}
    site.master.intercept = lambda *_: reply(state)

    state["slaves"] = [listed | {"used_resources": {"cpus": 1}}]
    assert "may not see" in seen(mesos, "jobs")[0][0]
    state |= {"slaves": [], "recovered_slaves": [{"id": agent.id, "hostname": "agent1"}]}
    assert "new master" in seen(mesos, "staysOn")[0]
    state["frameworks"] = [{"tasks": [], "unreachable_tasks": [{"id": "t", "slave_id": agent.id}]}]
    assert seen(mesos, "jobs") == (["t"],)


def test_only_what_could_start_now_is_waiting_work(site, mesos):
    def entry(name, *constraints, count=2, delay=0):
        return {
            "app": marathon_app(name, constraints=constraints),
            "count": count,
            "since": "1970-01-01T00:01:00.500Z",
            "delay": {"timeLeftSeconds": delay, "overdue": not delay},
        }

    containers = [{"resources": {"cpus": 1, "mem": 1}}, {"resources": {"cpus": 2, "gpus": 1}}]
    queue = [
        entry("failing", delay=30),
        entry("launched", count=0),
        entry("apart", ["hostname", "UNIQUE"], ["rack", "CLUSTER", "a"]),
        entry("pinned", ["hostname", "CLUSTER", "agent1"]),
        entry("together", ["hostname", "CLUSTER"]),
        entry("pod") | {"app": None, "pod": {"id": "/pod", "containers": containers}},
    ]
    site.marathon.intercept = lambda *_: reply({"queue": queue})
    work = mesos.waiting()
    assert [(each["name"], each["isExclusive"], each["nodes"]) for each in work] == [
        ("/apart", True, None),
        ("/pinned", False, ["agent1"]),
        ("/together", False, None),
        ("/pod", False, None),
    ]
    assert {(each["copies"], each["waitingSince"]) for each in work} == {(2, 60.5)}
    assert work[-1]["resources"] == {"cpu": 3, "memory": 2**20, "disk": 0, "gpu": 1}
