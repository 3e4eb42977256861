"""The command driver, with programs and web hooks."""

import asyncio
import json
import threading

import pytest

from kubepace.clients.transport import THREADS
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers.rack import machine_with
from tests.support.loopback import Answer, serving
from tests.support.waiting import until


def through(name="node2", **more):
    return machine_with(name, command={"connection": "pdu", **more})


def script(rack, text, *arguments):
    rack.connect(pdu={"type": "command", "command": ["sh", "-c", text, "sh", *arguments]})


async def test_a_program_gets_arguments_and_json_and_is_not_polled_unasked(rack, tmp_path):
    script(rack, f'(echo "$@"; cat) >> {tmp_path}/calls', "{action}", "{node}@{address}", "{pool}")
    seen = await rack.reading(through())
    assert (seen.is_on, seen.error) == (None, None)

    await rack.switch(through(address="10.0.0.9"), Operation.SOFT_OFF)
    arguments, body = (tmp_path / "calls").read_text().splitlines()
    assert arguments == "soft node2@10.0.0.9 rack"
    where = {"pool": "rack", "node": "node2", "address": "10.0.0.9"}
    assert json.loads(body) == {"event": "power", "action": "soft"} | where


@pytest.mark.parametrize(
    ("text", "cause"),
    [("echo maybe", "neither on nor off"), ("echo off; echo no route >&2; exit 1", "no route")],
)
async def test_a_status_that_fails_is_not_off_and_nothing_follows_it(rack, text, cause):
    script(rack, text)
    seen = await rack.reading(through(reportsPower=True))
    assert (seen.is_on, seen.error.reason) == (None, "CommandFailed")
    with pytest.raises(NotSentError, match=cause):
        await rack.switch(through(reportsPower=True), Operation.SOFT_OFF)


async def test_a_command_that_fails_may_have_been_done(rack):
    script(rack, "echo connection closed >&2; exit 255")
    with pytest.raises(TransientError, match="exited with 255: connection closed") as caught:
        await rack.switch(through(), Operation.SOFT_OFF)
    assert caught.type is TransientError


async def test_an_unknown_connection_is_a_terminal_error(rack):
    assert (await rack.error(through())).reason == "NoSuchConnection"
    with pytest.raises(TerminalError, match="no connection 'pdu'"):
        await rack.switch(through(), Operation.ON)


async def test_a_web_hook_that_hangs_for_some_machines_serves_the_others(rack):
    def answer(request):
        if json.loads(request.body)["node"] != "node2":
            gate.wait()
        return Answer(b"Chassis Power is off\n")

    gate = threading.Event()
    with serving(answer) as server:
        rack.connect(pdu={"type": "webhook", "url": server.url, "timeout": 60})
        calls = [rack.switch(through(f"dead{each}"), Operation.ON) for each in range(THREADS)]
        hanging = asyncio.gather(*calls)
        try:
            await until(lambda: len(server.requests) == THREADS)
            await rack.switch(through(reportsPower=True), Operation.ON)
            assert not hanging.done()
        finally:
            gate.set()
        await hanging
    assert [json.loads(each.body)["action"] for each in server.requests[-2:]] == ["status", "on"]


async def test_the_pre_send_check_can_call_a_web_hook_off(rack):
    async def check():
        raise LookupError

    with serving(lambda _: Answer()) as server:
        rack.connect(pdu={"type": "webhook", "url": server.url})
        with pytest.raises(LookupError):
            await rack.switch(through(), Operation.SOFT_OFF, check)
        assert server.requests == []
