"""A pool's hooks and its check, with real programs."""

import asyncio
import json
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from kubepace.api.connections import Connection
from kubepace.api.powerpool import HookEvent
from kubepace.api.resource import Metadata
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError
from kubepace.powerpool.hooks import BACKGROUND, HookRunner
from tests.support.loopback import Answer, serving
from tests.support.waiting import until

POOL = Metadata(name="rack", uid="1", creation_timestamp=0)
GATE = "until [ -e open ]; do sleep 0.02; done"


@pytest.fixture
def warned():
    return []


@pytest.fixture
async def hooks_with(monkeypatch, tmp_path, warned):
    """Programs run in `tmp_path`."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)

    def post(kind, about, what, *, warning):
        assert (kind, about, warning) == ("PowerPool", POOL, True)
        warned.append(what)

    async with AsyncExitStack() as cleanup:

        def made(**settings):
            connections = Connections({name: Connection(**each) for name, each in settings.items()})
            cleanup.callback(connections.close)
            return HookRunner(connections, CommandRunner(connections), SimpleNamespace(post=post))

        yield made


@pytest.fixture
def calls(tmp_path):
    (path := tmp_path / "calls").touch()
    return lambda: path.read_text().splitlines()


def script(text, *arguments, timeout=180):
    return {"type": "command", "command": ["sh", "-c", text, "sh", *arguments], "timeout": timeout}


def about(node, event=HookEvent.IDLE, **details):
    return event, {"node": node, **details}


async def test_a_hook_can_be_given_the_arguments_of_clues(hooks_with, calls):
    record = "printf '%s|' \"$@\" >> calls; echo >> calls"
    request = ("{id}", "{cpu}", "{memory}", "{tasks}", "{maxPerNode}", "{selector}")
    hooks = hooks_with(
        post=script(record, "{node}", "{ok}", "{failures}", "{print}", "{event}@{pool}"),
        request=script(record, *request),
    )
    await hooks.run(POOL, "post", *about("node2", HookEvent.POST_POWER_ON, ok="1"))
    details = {"id": "7", "cpu": "2", "memory": "4Gi", "tasks": "3", "maxPerNode": "1"}
    details["selector"] = "$(echo no); {pool} a=b"
    await hooks.run(POOL, "request", HookEvent.REQUEST, details)
    assert calls() == ["node2|1||{print}|postPowerOn@rack|", "7|2|4Gi|3|1|$(echo no); {pool} a=b|"]


async def test_a_web_hook_gets_json(hooks_with):
    with serving(lambda _: Answer()) as server:
        hooks = hooks_with(chat={"type": "webhook", "url": server.url})
        await hooks.run(POOL, "chat", *about("node2", HookEvent.OFF_ERROR, failures="3"))
    where = {"pool": "rack", "node": "node2", "address": "node2"}
    assert json.loads(server.requests[0].body) == {"event": "offError", "failures": "3"} | where


FAILURES = [
    ("refuses", "exited with 3: 2 jobs are running"),
    ("hangs", "timed out after 1 s"),
    ("absent", "no connection 'absent' of type command or webhook"),
    ("metrics", "no connection 'metrics' of type command or webhook"),
]


@pytest.mark.parametrize(("connection", "cause"), FAILURES)
async def test_a_failure_is_a_warning_for_a_hook_and_a_veto_for_a_check(
    hooks_with, warned, connection, cause
):
    hooks = hooks_with(
        refuses=script("echo 2 jobs are running; exit 3"),
        hangs=script(GATE, timeout=1),
        metrics={"type": "prometheus", "url": "http://metrics.invalid"},
    )
    await hooks.run(POOL, connection, *about("node2", HookEvent.PRE_POWER_OFF))
    [warning] = warned
    assert warning.message.startswith("The hook prePowerOff for node2 failed")
    assert cause in warning.message
    assert cause in await hooks.check("rack", connection, "node2")


async def test_a_check_that_succeeds_is_no_veto(hooks_with):
    hooks = hooks_with(slurm=script('[ "$*" = "check node2" ]', "{event}", "{node}"))
    hooks.verify("slurm")
    assert await hooks.check("rack", "slurm", "node2") is None
    assert await hooks.check("rack", "slurm", "node3") == "connection slurm exited with 1"
    with pytest.raises(TerminalError):
        hooks.verify("absent")


async def test_hanging_hooks_fill_only_their_own_queue(hooks_with, calls, warned):
    hooks = hooks_with(all=script(f'[ "$1" != idle ] || {{ echo >> calls; {GATE}; }}', "{event}"))
    waiting = asyncio.gather(
        *(hooks.run(POOL, "all", *about(f"node{each}"), BACKGROUND) for each in range(20))
    )
    await until(lambda: len(calls()) == BACKGROUND.at_once)

    assert await hooks.check("rack", "all", "node0") is None
    await hooks.run(POOL, "all", *about("node0", HookEvent.PRE_POWER_OFF))
    waiting.cancel()
    await asyncio.gather(waiting, return_exceptions=True)
    assert (len(calls()), warned) == (BACKGROUND.at_once, [])
