"""The listener's guards, and the replies of the routes, over real sockets."""

import asyncio
import sys
from contextlib import AsyncExitStack, ExitStack, suppress
from unittest.mock import AsyncMock

import aiohttp
import pytest

from kubepace.api.settings import SupervisorSettings
from kubepace.common import bounded_connections
from kubepace.common.bounded_connections import client_of
from kubepace.common.errors import TerminalError
from kubepace.common.listener import RateLimiter, listening
from kubepace.supervisor.server import routes
from kubepace.supervisor.store import Store
from tests.support.supervisor import free_port

POSTS = ["initTask", "updateTask", "initMarathonApp", "endMarathonApp"]
JSON = {"Content-Type": "application/json"}
STARTED = '{"uuid": "abc", "started_at": "1700000000"}'


@pytest.fixture
def store():
    return AsyncMock(Store)


@pytest.fixture
async def listen(store, caplog):
    async with AsyncExitStack() as cleanup:

        async def started(**settings):
            settings = SupervisorSettings.model_validate({"port": free_port()} | settings)
            return await cleanup.enter_async_context(listening(settings, routes(store)))

        yield started
    assert not [record for record in caplog.get_records("call") if record.exc_info]


async def ask(url, route="", data=None, headers=None):
    async with aiohttp.request(
        "GET" if data is None else "POST", f"{url}/{route}", data=data, headers=headers
    ) as reply:
        assert reply.content_type == "text/plain"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        reply.said = (reply.status, await reply.text())
        return reply


async def connect(url):
    return await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))


async def until_closed(reader, writer):
    answer = b""
    with suppress(ConnectionError):
        answer = await asyncio.wait_for(reader.read(), 30)
    writer.close()
    return answer


async def test_the_replies_are_the_supervisors(listen, store):
    url = await listen()
    assert (await ask(url)).said == (200, "Welcome\n")
    for route in POSTS:
        assert (await ask(url, route, "<b>é</b>")).said == (200, "Text Message: <b>é</b>")
    assert not store.method_calls
    charset = {"Content-Type": "Application/JSON; charset=UTF-8"}
    reply = await ask(url, "initMarathonApp", STARTED.replace(" ", "\n"), charset)
    assert reply.said == (200, f"JSON Message: {STARTED}\n")
    assert store.app_reported.await_args.args[0].started_at == 1_700_000_000


async def test_the_launchers_url_may_end_in_a_slash(listen, store):
    assert (await ask(f"{await listen()}/", "initMarathonApp", STARTED, JSON)).status == 200
    store.app_reported.assert_awaited_once()


@pytest.mark.parametrize("route", POSTS)
async def test_an_unsupported_type_really_is_415_and_a_bad_body_400(listen, store, route, caplog):
    url = await listen()
    for headers in ({"Content-Type": "text/html"}, JSON | {"Content-Encoding": "gzip"}):
        status, text = (await ask(url, route, STARTED, headers)).said
        assert (status, text.partition(":")[0]) == (415, "415 Unsupported Media Type")
    status, text = (await ask(url, route, '{"framework": "chronos"}', JSON)).said
    assert (status, text.split(";")[0]) == (400, "400 Bad Request: uuid: is missing")
    assert f"POST /{route} from 127.0.0.1: 400 Bad Request: uuid: is missing" in caplog.text
    assert (await ask(url, route)).status == 405
    assert not store.method_calls


async def test_a_large_body_is_refused_with_or_without_a_length(listen):
    async def chunks():
        for _ in range(10):
            yield b" " * 100

    url = await listen(maxBodyBytes=256)
    for body in (b" " * 257, chunks()):
        status, text = (await ask(url, "initTask", body, JSON)).said
        assert (status, text.endswith("at most 256 bytes\n")) == (413, True)


async def test_a_client_over_its_rate_is_told_when_to_return(listen):
    url = await listen(burst=2, requestsPerSecond=0.001)
    replies = [await ask(url) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert 0 < int(replies[2].headers["Retry-After"]) <= 1000


def test_each_client_has_its_own_rate_and_only_so_many_are_remembered():
    rate = RateLimiter(per_second=0.5, burst=1, max_clients=2)
    calls = [("a", 0), ("a", 1), ("b", 1), ("a", 2), ("a", 2), ("c", 2), ("b", 2)]
    assert [rate.take(*each) for each in calls] == [0, 1, 0, 0, 2, 0, 0]
    assert client_of("2001:db8::1") == client_of("2001:db8::2") != client_of("2001:db8:1::1")
    assert client_of("::ffff:192.0.2.1") == client_of("192.0.2.1") != client_of("192.0.2.2")


async def test_callbacks_can_be_closed_to_those_without_the_token(listen, tmp_path, caplog):
    (file := tmp_path / "token").write_text("first-4711\n")
    url = await listen(tokenFile=file)

    async def as_user(userinfo):
        return (await ask(url.replace("//", f"//{userinfo}@"))).status

    for header in ("", "Bearer", "Bearer first-471", "Basic !", "Basic é", "Token first-4711"):
        assert (await ask(url, "initTask", "", {"Authorization": header})).status == 401
    assert (await ask(url, headers={"Authorization": "Bearer first-4711"})).status == 200
    assert [await as_user(each) for each in ("any:first-4711", "first-4711")] == [200, 200]
    file.write_text("second-4711\r\n\r\nfirst-4711\r\n")
    assert [await as_user(each) for each in ("first-4711", "second-4711")] == [200, 200]
    file.write_text("second-4711")
    assert await as_user("first-4711") == 401
    file.write_text("\n")
    assert (await ask(url)).status == 503
    assert "-4711" not in caplog.text


async def test_callbacks_can_be_closed_to_other_networks(listen):
    closed = await listen(allowedNetworks=["192.0.2.0/24", "2001:db8::/32"])
    assert (await ask(closed, headers={"X-Forwarded-For": "192.0.2.1"})).status == 403
    assert (await ask(await listen(allowedNetworks=["127.0.0.1"]))).status == 200


@pytest.mark.parametrize(
    "sent",
    [b"", b"POST /init", b"POST /initTask HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"],
)
async def test_a_slow_client_is_dropped(listen, sent):
    reader, writer = await connect(await listen(timeout=0.1))
    writer.write(sent)
    assert await until_closed(reader, writer) == b""


async def test_a_slow_cluster_does_not_count_against_the_client(listen, store):
    async def slowly(_):
        await asyncio.sleep(1.2)

    store.app_reported.side_effect = slowly
    assert (await ask(await listen(timeout=1), "initMarathonApp", STARTED, JSON)).status == 200


async def test_a_malformed_request_is_400_and_is_not_quoted_in_the_log(listen, caplog):
    reader, writer = await connect(await listen())
    writer.write(b"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: secret-4711\x00\r\n\r\n")
    assert b" 400 " in await until_closed(reader, writer)
    assert "secret-4711" not in caplog.text


async def test_one_client_holds_only_so_many_connections(listen, monkeypatch):
    monkeypatch.setattr(bounded_connections, "MAX_PER_CLIENT", 1)
    url = await listen(timeout=600)
    reader, writer = await connect(url)
    idle, (reader, writer) = (reader, writer), await connect(url)
    assert await until_closed(*idle) == b""
    writer.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
    assert (await until_closed(reader, writer)).endswith(b"Welcome\n")
    assert (await ask(url)).status == 200


@pytest.mark.parametrize("clients", [1, 4, 16])
@pytest.mark.parametrize("sent", [b"", b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"])
async def test_idle_connections_keep_nobody_out_and_end_no_request(
    listen, store, monkeypatch, clients, sent
):
    if clients > 1 and sys.platform != "linux":
        pytest.skip("only Linux has more than one address on its loopback")
    monkeypatch.setattr(bounded_connections, "MAX_CONNECTIONS", 16)
    monkeypatch.setattr(bounded_connections, "MAX_PER_CLIENT", 4)
    url, began, may_end = await listen(timeout=600), asyncio.Event(), asyncio.Event()

    async def slowly(*_):
        began.set()
        await may_end.wait()

    store.app_reported.side_effect = slowly
    under_way = asyncio.create_task(ask(url, "initMarathonApp", STARTED, JSON))
    await began.wait()
    with ExitStack() as idle:
        for number in range(32):
            source, port = (f"127.0.0.{1 + number % clients}", 0), int(url.rpartition(":")[2])
            _, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=source)
            idle.callback(writer.close)
            writer.write(sent)
        assert (await ask(url)).status == 200
        may_end.set()
        assert (await under_way).status == 200


async def test_a_port_in_use_and_a_missing_token_file_stop_the_start(listen, tmp_path):
    await listen(port=(port := free_port()))
    with pytest.raises(TerminalError, match=f"127.0.0.1:{port}: Address already in use"):
        await listen(port=port)
    with pytest.raises(TerminalError, match=r"Cannot read .*absent"):
        await listen(tokenFile=tmp_path / "absent")
