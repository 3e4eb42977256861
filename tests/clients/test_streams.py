"""Replies that go on for long."""

import asyncio
import queue
import socket
from contextlib import aclosing

import pytest

from kubepace.clients import http
from kubepace.clients.transport import THREADS
from kubepace.common.errors import NotSentError, TransientError
from tests.support.loopback import Answer, dead_address


@pytest.fixture
def feed(web):
    """What is put here is sent at once, until None."""
    chunks = queue.SimpleQueue()
    web.answer = lambda request: Answer(iter(chunks.get, None) if request.path == "/s" else b"ok")
    yield chunks
    for _ in web.requests:
        chunks.put(None)


async def test_each_line_comes_as_it_arrives(connect, web, feed):
    lines = connect(web.url).lines("/s", headers={"Accept": "text/event-stream"}, params={"a": 1})
    feed.put(b"event: one\r\n\r\ngr\xc3")
    assert [await anext(lines), await anext(lines)] == ["event: one", ""]
    feed.put(b"\xb6\xc3\x9fe\nlast")
    assert await anext(lines) == "größe"
    feed.put(None)
    assert [line async for line in lines] == ["last"]
    [request] = web.requests
    assert (request.target, request.headers["Accept"]) == ("/s?a=1", "text/event-stream")


@pytest.mark.parametrize("ending", ["close", "cancel"])
async def test_giving_up_closes_the_socket(connect, ending):
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0)
        lines = connect(f"http://127.0.0.1:{listener.getsockname()[1]}").lines("/s")
        first = asyncio.ensure_future(anext(lines))
        with (await loop.sock_accept(listener))[0] as client:
            await loop.sock_recv(client, 2**16)
            client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
            assert await first == "one"
            if ending == "close":
                await lines.aclose()
            else:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(lines), 0.01)
            assert await asyncio.wait_for(loop.sock_recv(client, 1), 10) == b""


async def test_streams_take_no_thread_from_calls(connect, web, feed):
    server = connect(web.url)
    readers = [asyncio.ensure_future(anext(server.lines("/s"))) for _ in range(THREADS + 1)]
    await asyncio.sleep(0.1)
    assert (await server.call("GET", "/")).body == b"ok"
    assert all(reader.cancel() for reader in readers)
    await asyncio.wait(readers)


async def test_silence_ends_a_stream_and_rests_no_call(connect, web, feed, monkeypatch):
    monkeypatch.setattr(http, "STREAM_SILENCE", 0.2)
    server = connect(web.url)
    with pytest.raises(TransientError, match=r"silent|timed out"):
        await anext(server.lines("/s"))
    assert (await server.call("GET", "/")).body == b"ok"


async def test_an_endless_line_ends_a_stream(connect, web):
    web.answer = lambda _: Answer(iter(lambda: b"x" * 2**16, None))
    with pytest.raises(TransientError, match="more than 1 MiB"):
        await anext(connect(web.url).lines("/s"))


async def test_a_slow_reader_holds_the_server_back(connect, web):
    sent = []
    web.answer = lambda _: Answer(sent.append(1) or b"x" * 2**16 + b"\n" for _ in range(2000))
    async with aclosing(connect(web.url).lines("/s")) as lines:
        await anext(lines)
        await asyncio.sleep(0.5)
        assert len(sent) < 1000


async def test_a_refused_stream_is_tried_once_more_with_new_credentials(connect, web, password):
    def refuse_and_rotate(_):
        password.write_text(f"token{len(web.requests)}")
        return Answer(b"no\n", 401)

    web.answer = refuse_and_rotate
    with pytest.raises(TransientError, match="answered 401"):
        await anext(connect(web.url, bearer_token_file=password).lines("/s"))
    sent = [request.headers["Authorization"] for request in web.requests]
    assert sent == ["Bearer secret", "Bearer token1"]


@pytest.mark.parametrize(("listening", "error"), [(True, TransientError), (False, NotSentError)])
async def test_a_dead_server_ends_a_stream(connect, listening, error):
    with dead_address(listening=listening) as address, pytest.raises(error):
        await anext(connect(f"http://{address}", timeout=0.3).lines("/s"))
