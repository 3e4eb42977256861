"""A registered resource manager is read afresh before each action, and its faults stop nothing."""

import asyncio
import time
from dataclasses import replace
from typing import ClassVar
from unittest.mock import Mock

import pytest

from kubepace.api.connections import Connection
from kubepace.api.powerpool import PowerPool
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.plugins import BatchNode, ManagerError
from kubepace.powerpool.actor import PowerActor
from kubepace.powerpool.entry_points import load_plugin
from kubepace.powerpool.managers.cluster import Managers
from kubepace.powerpool.policy.snapshot import ActionStatus, OwnTaints, SetTaints, Stop
from tests.support.power_world import meta

DRAINED = OwnTaints(power_off=True)


class Pbs:
    state: ClassVar[dict] = {}

    def __init__(self, run):
        self.state["run"] = run

    @classmethod
    def change(cls, **fields):
        cls.state["node"] = replace(cls.state["node"], **fields)

    async def machines(self):
        self.state["calls"].append("machines")
        await asyncio.sleep(0)
        if error := self.state.get("error"):
            raise error
        return [self.state["node"]]

    async def waiting_work(self):
        return []

    async def drain(self, node):
        self.state["calls"].append(f"drain {node}")
        self.change(is_drained=not self.state.get("ignores"))

    async def resume(self, node):
        self.state["calls"].append(f"resume {node}")
        self.change(is_drained=False, alive_at=None)


@pytest.fixture
def managers(tmp_path, monkeypatch):
    info = tmp_path / "pbs-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pbs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[kubepace.resource_managers]\npbs = {__name__}:Pbs\n")
    monkeypatch.syspath_prepend(tmp_path)
    node = BatchNode(name="N_1", resources={}, jobs=(), alive_at=time.time(), is_drained=False)
    monkeypatch.setattr(Pbs, "state", {"node": node, "calls": []})
    connections = Connections(
        {
            "pbs": Connection(type="plugin", plugin="pbs", command=["echo", "prefix"]),
            "sge": Connection(type="plugin", plugin="sge"),
            "chat": Connection(type="webhook", url="http://127.0.0.1:1"),
        }
    )
    yield Managers(connections, CommandRunner(connections), Poller(), None)
    connections.close()
    load_plugin.cache_clear()


@pytest.fixture
def cluster(managers):
    return managers.named("pbs")


async def test_a_machine_is_drained_and_resumed_once_under_the_managers_name(cluster):
    for taints in (DRAINED, DRAINED, OwnTaints(), OwnTaints()):
        await cluster.set_taints("n-1", taints)
    assert [each for each in Pbs.state["calls"] if " " in each] == ["drain N_1", "resume N_1"]
    assert (await cluster.read()).cluster.nodes["n-1"].is_ready, "it was silent only by the resume"
    await cluster.set_taints("n-1", DRAINED)
    assert (await cluster.read()).cluster.nodes["n-1"].is_ready, "a drain does not make it lost"


@pytest.mark.parametrize("taints", [DRAINED, OwnTaints()])
async def test_somebody_elses_drain_is_not_touched(cluster, taints):
    await cluster.read()
    Pbs.change(out_of_service="new disk", is_drained=not taints.power_off)
    await cluster.set_taints("n-1", taints)
    assert set(Pbs.state["calls"]) == {"machines"}


async def test_a_drain_that_has_no_effect_is_a_failure(cluster):
    Pbs.state["ignores"] = True
    with pytest.raises(TransientError, match="does not show n-1 as drained"):
        await cluster.set_taints("n-1", DRAINED)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({}, None),
        ({"jobs": ["7"]}, "job 7 is on it"),
        ({"is_drained": False}, "it is not drained"),
        ({"out_of_service": "new disk"}, "it is out of service: new disk"),
        ({"stays_on": "it is the head"}, "it is the head"),
        ({"refusal": "another switches it"}, "another switches it"),
        ({"name": "n2"}, "connection pbs no longer lists it"),
    ],
)
async def test_a_stop_rests_on_a_new_read(cluster, change, why):
    await cluster.set_taints("n-1", DRAINED)
    Pbs.change(**change)
    assert await cluster.why_not_stop("n-1") == why


async def test_callers_that_wait_together_share_a_read_that_began_after_they_asked(cluster):
    await asyncio.gather(*(cluster.why_not_stop("n-1") for _ in range(10)))
    assert Pbs.state["calls"] == ["machines"] * 2


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ManagerError("qstat is down"), "connection pbs: qstat is down"),
        (KeyError("secret"), "connection pbs failed (KeyError); see the log"),
    ],
)
async def test_a_failure_makes_the_view_stale_and_forgets_nothing(cluster, error, text):
    polled = asyncio.Event()
    subscriber = Subscriber(polled.set)
    await cluster.observe(subscriber)
    await polled.wait()
    Pbs.state["error"] = error
    with pytest.raises(TransientError):
        await cluster.why_not_stop("n-1")
    view = (await cluster.observe(subscriber)).cluster
    subscriber.close()
    assert (view.stale_reason, list(view.nodes)) == (text, ["n-1"])


async def test_a_program_runs_behind_the_prefix_and_gets_only_plain_words(cluster):
    await cluster.read()
    run = Pbs.state["run"]
    assert await run(["qstat", "-f=json"]) == b"prefix qstat -f=json\n"
    for word in ("a;b", "$(id)", "a b", "n[1-3]", ""):
        with pytest.raises(ManagerError, match="plain text"):
            await run(["qstat", word])


@pytest.mark.parametrize(
    ("name", "text"),
    [("sge", r"resource manager 'sge' \(installed: pbs\)"), ("chat", "slurm or command or plugin")],
)
def test_a_connection_that_is_no_manager_is_named(managers, name, text):
    with pytest.raises(TerminalError, match=text):
        managers.named(name)


async def test_no_stop_overtakes_a_resume_that_is_under_way(managers, monkeypatch):
    began, may_end = asyncio.Event(), asyncio.Event()

    async def resume(self, _node):
        began.set()
        await may_end.wait()
        self.change(is_drained=False)

    async def switch(_pool, _machine, _operation, pre_send_check, _identity):
        await pre_send_check()

    monkeypatch.setattr(Pbs, "resume", resume)
    Pbs.change(is_drained=True)
    nodes = [{"name": "n-1", "command": {"connection": "bmc"}}]
    pool = PowerPool(metadata=meta("rack"), spec={"nodes": nodes, "manager": {"connection": "pbs"}})
    actor, stop = PowerActor(None, managers, Mock(switch=switch), None), Stop(pool.spec.nodes[0])
    resuming = asyncio.create_task(actor.perform(pool, "n-1", SetTaints(), lambda: None))
    await began.wait()
    early = await actor.perform(pool, "n-1", stop, lambda: None)
    may_end.set()
    await resuming
    await actor.perform(pool, "n-1", SetTaints(DRAINED), lambda: None)
    late = await actor.perform(pool, "n-1", stop, lambda: None)
    assert (early.status, late.status) == (ActionStatus.CALLED_OFF, ActionStatus.DONE)
