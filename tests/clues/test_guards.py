"""What the listener refuses, and how it holds waiting calls, over real sockets."""

import asyncio
import gzip
import xmlrpc.client
from contextlib import AsyncExitStack
from types import SimpleNamespace
from unittest.mock import AsyncMock

import aiohttp
import pytest
from pydantic import ValidationError

from kubepace.api.powernode import OnceAction
from kubepace.api.settings import CluesSettings, Settings
from kubepace.clues import DeclinedError, capacity_requests, machines
from kubepace.clues.capacity_requests import RequestStore
from kubepace.clues.machines import Machines
from kubepace.clues.server import Methods, routes
from kubepace.common import listener
from kubepace.common.errors import TransientError
from kubepace.kube.client import KubeClient
from tests.support.supervisor import free_port
from tests.support.waiting import until

XML = {"Content-Type": "text/xml"}
VERSION = xmlrpc.client.dumps((), "version").encode()
LOGIN = "<methodCall><methodName>login</methodName><params><param>{}</param></params></methodCall>"
ENTITY = '<!DOCTYPE m [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]>' + LOGIN.format(
    "<value>&b;</value>"
)


@pytest.fixture
async def server(caplog):
    requests = AsyncMock(RequestStore)
    waiters = capacity_requests.RequestWaiters(requests.is_pending)
    methods = Methods(AsyncMock(Machines), requests, waiters, 1)
    settings = CluesSettings(pool="rack", port=free_port())
    async with AsyncExitStack() as cleanup:
        url = await cleanup.enter_async_context(listener.listening(settings, routes(methods, None)))

        async def post(body, headers=XML, path="/RPC2"):
            async with aiohttp.request("POST", url + path, data=body, headers=headers) as reply:
                return reply.status, await reply.text()

        async def call(method, *arguments):
            status, text = await post(xmlrpc.client.dumps(arguments, method))
            assert status == 200, text
            return xmlrpc.client.loads(text)[0][0]

        yield SimpleNamespace(
            post=post, call=call, methods=methods, requests=requests, waiters=waiters
        )
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "10.0.0.1", "head.example"])
def test_off_loopback_a_token_is_required(address):
    with pytest.raises(ValidationError, match="tokenFile is required"):
        CluesSettings(pool="rack", address=address)
    assert CluesSettings(pool="rack", address=address, token_file="tokens").port == 8000


def test_it_needs_power():
    with pytest.raises(ValidationError, match="clues needs PowerPools"):
        Settings.model_validate({"clues": {"pool": "rack"}, "namespaces": ["batch"]})


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        *((ENTITY.encode(each), 400, "DOCTYPE") for each in ("utf-8", "utf-16", "utf-16-be")),
        (f'<?xml version="1.0" encoding="cp1252"?>{ENTITY}', 400, "DOCTYPE"),
        (f'<?xml version="1.0" encoding="utf-7"?>{ENTITY}', 400, "not an XML-RPC call"),
        (f'<?xml version="1.0" encoding="none"?>{ENTITY}', 400, "not an XML-RPC call"),
        ('<!DOCTYPE m SYSTEM "absent.dtd">' + LOGIN, 400, "DOCTYPE"),
        (LOGIN.format("<value>&b;</value>"), 400, "undefined entity"),
        (LOGIN.format("<value><array><data>" * 500), 400, "nested at most 16"),
        (LOGIN.format("<value><int>secret</int></value>"), 400, "not an XML-RPC call\n"),
        (LOGIN.format("<value><bigdecimal>x</bigdecimal></value>"), 400, "not an XML-RPC call"),
        (LOGIN.format("<value><struct><value/></struct></value>"), 400, "not an XML-RPC call"),
        ("<methodCall><params/></methodCall>", 400, "names no method"),
        ("", 400, "not an XML-RPC call"),
        (LOGIN.format("a" * 16384), 413, "at most 16384 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
async def test_a_bad_body_is_refused(server, body, status, cause):
    answer = await server.post(body)
    assert (answer[0], cause in answer[1]) == (status, True), answer


async def test_a_compressed_body_is_never_unpacked(server):
    bomb = gzip.compress(b" " * 10**7)
    assert (await server.post(bomb, XML | {"Content-Encoding": "gzip"}))[0] == 415


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "text/plain"}, 415),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
async def test_a_web_page_cannot_call(server, headers, status):
    assert (await server.post(VERSION, XML | headers, "/"))[0] == status


@pytest.mark.parametrize("call", [("__init__",), ("poweron", ""), ("login",), ("version", 1)])
async def test_an_unknown_method_or_a_wrong_count_is_a_fault(server, call):
    with pytest.raises(xmlrpc.client.Fault):
        await server.call(*call)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("request_create", "two", 0, 1), "cpu must be a number"),
        (("request_create", float("nan"), 0, 1), "cpu must be a number"),
        (("request_create", -1, 0, 1), "cpu must be from 0"),
        (("request_create", 1, 1e300, 1), "memory must be under"),
        (("request_create", 1, 0, 0), "tasks must be from 1"),
        (("request_create", 1, 0, 1.5), "tasks must be a whole number"),
        (("request_create", 1, 0, 1, 1, ["a"]), "expression must be a string"),
        (("request_wait", 1, {}), "timeout must be a number"),
        (("request_pending", 1e300), "id must be a whole number"),
        (("enable_node", "n1", "False"), "enable must be a boolean"),
        (("poweroff", 1), "node must be a string"),
    ],
)
async def test_a_bad_argument_is_named(server, call, cause):
    ok, text = await server.call(call[0], "", *call[1:])
    assert (ok, cause in text) == (False, True), text


async def test_what_is_written_is_escaped(server):
    server.methods.machines.order.side_effect = DeclinedError("<b> & \x1b é")
    assert await server.call("poweroff", "", "n1") == [False, "<b> & \ufffd é"]


async def test_an_order_that_gets_no_answer_stands_unless_it_is_replaced(monkeypatch):
    monkeypatch.setattr(machines, "ANSWER_SECONDS", 0.05)
    monkeypatch.setattr(machines, "POLL_SECONDS", 0.01)
    kube = AsyncMock(KubeClient)
    metadata = {"name": "n1", "uid": "u", "creationTimestamp": 0}
    kube.find.return_value = machine = {"metadata": metadata, "status": {"pool": "rack"}}
    kube.patch.side_effect = lambda _, patch: machine.update(patch)
    assert await Machines(kube, "rack").order("n1", OnceAction.POWER_OFF) is False
    assert machine["spec"]["once"]["action"] == "PowerOff"
    kube.patch.side_effect = lambda *_: machine.update(spec={"once": {"action": "PowerOn"}})
    with pytest.raises(DeclinedError, match="a later order"):
        await Machines(kube, "rack").order("n1", OnceAction.POWER_OFF)


async def test_a_wait_outlasts_the_limit_on_work_and_blocks_nobody(server, monkeypatch):
    monkeypatch.setattr(listener, "WORK_SECONDS", 0.5)
    server.requests.is_pending.side_effect = [True] * 7 + [False]
    wait = asyncio.create_task(server.call("request_wait", "", 1, -1))
    await until(lambda: server.requests.is_pending.called)
    assert await server.call("login", "") == [True, ""]
    assert not wait.done()
    assert await wait == [True, True]


async def test_waiters_are_bounded_and_leave_with_their_client(server, monkeypatch):
    monkeypatch.setattr(capacity_requests, "MAX_WAITERS", 1)
    server.requests.is_pending.return_value = True
    first = asyncio.create_task(server.call("request_wait", "", 1, 0))
    await until(lambda: server.requests.is_pending.called)
    full = "the limit of 1 waiting calls is reached"
    assert await server.call("request_wait", "", 2, 0) == [False, full]
    assert await server.call("request_wait", "", 2, 3600) == [True, False]
    first.cancel()
    await until(lambda: server.waiters._waiters == 0)


async def test_an_outage_does_not_pass_for_an_answer(server):
    server.requests.is_pending.side_effect = TransientError("the API server did not answer")
    assert await server.call("request_wait", "", 1, 0.1) == [True, False]
    assert await server.call("request_pending", "", 1) == [False, "the API server did not answer"]


async def test_waiters_are_answered_when_the_operator_stops(server):
    server.requests.is_pending.return_value = True
    waits = asyncio.gather(*(server.call("request_wait", "", 1, each) for each in (-1, 3600)))
    server.waiters.close()
    assert await waits == [[False, "the operator is stopping; wait again"], [True, False]]
