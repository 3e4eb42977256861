"""A Mesos master and its agents."""

import asyncio
import json
import time

import pytest

from kubepace.clients import mesos as module
from kubepace.clients.mesos import MesosClient
from kubepace.common.errors import TransientError
from kubepace.common.samples import Usage
from tests.support.loopback import Answer, dead_address, serving
from tests.support.mesos import burn_command, mesos_site

FIGURES = {"cpus_user_time_secs": 1.5, "cpus_system_time_secs": 2, "timestamp": 100.0}


def executors(**figures):
    found = [{"executor_id": name, "statistics": each} for name, each in figures.items()]
    return Answer(json.dumps(found).encode())


def listing(inactive=(), **addresses):
    slaves = [
        {"id": name, "pid": f"slave(1)@{address}", "active": name not in inactive}
        for name, address in addresses.items()
    ]
    return lambda _: Answer({"slaves": slaves})


@pytest.fixture
def agent(web):
    with serving(lambda _: executors(task=FIGURES)) as agent:
        web.answer = listing(a=agent.address)
        yield agent


@pytest.fixture
def mesos(connect, web):
    return MesosClient(connect(web.url, type="mesos"))


@pytest.mark.parametrize("dcos", [False, True])
async def test_a_real_process_is_read_through_a_standby(connect, password, dcos):
    login = {"passwordFile": password}
    login = (
        {"dcos": login | {"uid": "user"}} if dcos else {"basicAuth": login | {"username": "user"}}
    )
    with mesos_site(agents=2, dcos=dcos) as site:
        app = {"id": "/app", "cmd": burn_command(60), "cpus": 0.2, "mem": 32}
        marathon = connect(site.marathon.url, **login)
        assert (await marathon.call("POST", "/v2/apps", json=app)).status == 201
        mesos = MesosClient(connect(site.standby.url, type="mesos", **login))
        async with asyncio.timeout(30):
            found = {}
            while not any(usage.cpu_seconds for usage in found.values()):
                found = await mesos.statistics(None)
        [task] = site.tasks("app")
        assert list(found) == list(await mesos.statistics(task.agent.id)) == [task.id]
        assert await mesos.task_state(task.id) == "TASK_RUNNING"
        assert await mesos.task_state("unknown") is None
        assert sum(call.method == "GET" for call in site.standby.requests) == 1


async def test_user_and_system_time_are_added_and_stamped(mesos, agent):
    unstamped = {"cpus_user_time_secs": 0, "cpus_system_time_secs": 1}
    agent.answer = lambda _: executors(task=FIGURES, old=unstamped, starting={"timestamp": 1.0})
    before, found = time.time(), await mesos.statistics("a")
    assert found.pop("old").at >= before
    assert found == {"task": Usage(100.0, 3.5)}


async def test_an_agent_is_spared(mesos, web, agent):
    asked_at = []
    agent.answer = lambda _: asked_at.append(time.monotonic()) or executors()
    for _ in range(2):
        await asyncio.gather(*(mesos.statistics(which) for which in ("a", None, "a")))
    first, second = asked_at
    assert second - first >= module.AGENT_PAUSE
    assert len(web.requests) == 1


async def test_dead_agents_are_skipped_and_rest_nobody_else(connect, web, agent):
    with dead_address(listening=True) as hung, dead_address(listening=False) as gone:
        web.answer = listing(["off"], hung=hung, gone=gone, a=agent.address, off=web.address)
        server = connect(web.url, type="mesos", timeout=0.5)
        mesos = MesosClient(server)
        assert list(await mesos.statistics(None)) == ["task"]
        assert [request.path for request in web.requests] == ["/slaves"]
        assert (await server.call("GET", "/slaves")).status == 200
        with pytest.raises(TransientError, match=f"{gone} cannot be reached"):
            await mesos.statistics("gone")


async def test_a_new_agent_is_found_and_known_ones_outlast_an_election(
    mesos, web, agent, monkeypatch
):
    for name in ("RELIST_SECONDS", "AGENT_PAUSE"):
        monkeypatch.setattr(module, name, 0)
    with pytest.raises(TransientError, match="lists no agent b"):
        await mesos.statistics("b")
    web.answer = listing(b=agent.address)
    assert "task" in await mesos.statistics("b")
    monkeypatch.setattr(module, "AGENT_LIST_SECONDS", 0)
    web.answer = lambda _: Answer(status=503)
    assert "task" in await mesos.statistics("b")
    with pytest.raises(TransientError, match="no leader"):
        await mesos.statistics("c")


@pytest.mark.parametrize(
    "answer",
    [
        Answer(b""),
        Answer({}),
        Answer(b"[null]"),
        Answer(b"[]", 401),
        executors(task={}),
        *(executors(task=FIGURES | {"cpus_user_time_secs": bad}) for bad in (None, "1", -1, True)),
        executors(task=FIGURES | {"timestamp": float("nan")}),
    ],
)
@pytest.mark.parametrize("which", ["a", None])
async def test_malformed_statistics_are_never_zero(mesos, agent, answer, which):
    agent.answer = lambda _: answer
    with pytest.raises(TransientError, match=r"malformed|not JSON|answered 401"):
        await mesos.statistics(which)


@pytest.mark.parametrize(
    "body", [b"", b"[]", {}, {"slaves": [{"id": "a"}], "tasks": [{"id": "t"}]}]
)
async def test_a_malformed_list_is_not_an_empty_one(mesos, web, body):
    web.answer = lambda _: Answer(body)
    for question in (lambda: mesos.statistics(None), lambda: mesos.task_state("t")):
        with pytest.raises(TransientError, match=r"malformed|not JSON"):
            await question()


async def test_a_master_that_ignores_the_filter_misleads_nobody(mesos, web):
    tasks = [{"id": "t10", "state": "TASK_FINISHED"}, {"id": "t1", "state": "TASK_RUNNING"}]
    web.answer = lambda _: Answer({"tasks": tasks})
    assert [await mesos.task_state(name) for name in ("t1", "t")] == ["TASK_RUNNING", None]
    assert web.requests[0].target == "/tasks?task_id=t1"


@pytest.mark.parametrize(
    ("location", "cause", "calls"),
    [("//{}", "agree on no leader", 1 + module.MAX_REDIRECTS), ("ftp://{}", "malformed", 1)],
)
async def test_redirects_are_bounded(mesos, web, location, cause, calls):
    web.answer = lambda _: Answer(status=307, headers={"Location": location.format(web.address)})
    with pytest.raises(TransientError, match=cause):
        await mesos.task_state("t")
    assert len(web.requests) == calls
