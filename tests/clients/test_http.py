"""Calls through a connection, against servers on loopback."""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from kubepace.clients import transport
from kubepace.clients.transport import THREADS
from kubepace.common.errors import NotSentError, TransientError
from kubepace.sandbox.pki import Authority
from tests.support.loopback import Answer, dead_address, serving


def hang_up(_):
    raise ConnectionResetError


async def test_a_token_is_read_afresh_for_every_call(connect, web, tmp_path):
    server = connect(f"{web.url}/prefix/", bearer_token_file=tmp_path / "token")
    for content in ("one\n", "\ufefftwo\r\n"):
        (tmp_path / "token").write_text(content)
        assert (await server.call("GET", "/path")).body == b"hello"
    sent = [(request.path, request.headers["Authorization"]) for request in web.requests]
    assert sent == [("/prefix/path", "Bearer one"), ("/prefix/path", "Bearer two")]


@pytest.mark.parametrize("content", [b"secret\nmore", b"secret\xff", "secret€".encode()])
async def test_a_malformed_token_is_not_quoted(connect, web, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(TransientError, match=r"cannot log in: .* text") as failure:
        await connect(web.url, bearer_token_file=tmp_path / "token").call("GET", "/")
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("setting", ["bearer_token_file", "ca_file"])
async def test_a_missing_file_is_named(connect, web, tmp_path, setting):
    with pytest.raises(TransientError, match=r"cannot read .*absent"):
        await connect(web.url, **{setting: tmp_path / "absent"}).call("GET", "/")


async def test_a_certificate_needs_its_ca(connect, tmp_path):
    authority = Authority(tmp_path / "pki")
    with serving(lambda _: Answer(), authority.issue("web", addresses=["127.0.0.1"])) as web:
        with pytest.raises(TransientError, match="set its caFile"):
            await connect(web.url).call("GET", "/")
        trusting = connect(web.url, ca_file=authority.own.certificate)
        assert (await trusting.call("GET", "/")).status == 200


async def test_a_redirect_is_not_followed(connect, web):
    web.answer = lambda _: Answer(status=302, headers={"Location": "/elsewhere"})
    assert (await connect(web.url).call("GET", "/")).status == 302
    assert len(web.requests) == 1


async def test_an_endless_reply_is_cut_off(connect, web):
    server = connect(web.url)
    web.answer = lambda _: Answer(iter(lambda: bytes(2**20), None))
    with pytest.raises(TransientError, match="more than 32 MiB"):
        await server.call("GET", "/")
    web.answer = lambda _: Answer(b"small")
    assert (await server.call("GET", "/")).body == b"small"


@pytest.mark.parametrize(
    ("listening", "cause"), [(True, "timed out"), (False, "cannot be reached")]
)
async def test_a_dead_server_is_named(connect, listening, cause):
    with dead_address(listening=listening) as address, pytest.raises(TransientError, match=cause):
        await connect(f"http://{address}", timeout=0.2).call("GET", "/")


async def test_a_dead_server_is_tried_ever_more_seldom_until_it_recovers(connect, web, clock):
    server, web.answer, tried_at = connect(web.url), hang_up, []
    for now in range(100):
        clock.now = now
        with pytest.raises(TransientError, match="connection main cannot be reached"):
            await server.call("GET", "/")
        if len(web.requests) > len(tried_at):
            tried_at.append(now)
    assert tried_at == [0, 1, 3, 7, 15, 31, 61, 91]
    clock.now, web.answer = 121, lambda _: Answer(b"back")
    assert (await server.call("GET", "/")).body == b"back"


async def test_a_server_that_hangs_delays_no_other(connect, web):
    released = threading.Event()
    with serving(lambda _: released.wait(60) and Answer()) as slow:
        stuck = connect(slow.url, timeout=60)
        calls = [asyncio.create_task(stuck.call("GET", "/")) for _ in range(10 * THREADS)]
        await asyncio.sleep(0)
        assert (await connect(web.url).call("GET", "/")).body == b"hello"
        assert not any(call.done() for call in calls)
        assert len(slow.requests) <= THREADS
        released.set()
        await asyncio.gather(*calls)


@contextmanager
def trickling(*replies):
    """Gives these replies on one connection, and lets the last go on byte by byte for good."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            for reply in replies:
                client.recv(2**16)
                client.sendall(reply)
            while True:
                time.sleep(0.02)
                client.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.join(10)
        assert not thread.is_alive(), "the client never hung up"


@pytest.mark.parametrize("earlier_calls", [0, 1])
@pytest.mark.parametrize("start", [b"X-Slow: ", b"\r\n", b"Content-Length: 99999\r\n\r\n"])
async def test_a_server_that_trickles_times_out(connect, start, earlier_calls):
    ok = b"HTTP/1.1 200 OK\r\n"
    with trickling(*[ok + b"Content-Length: 0\r\n\r\n"] * earlier_calls, ok + start) as url:
        server = connect(url, timeout=0.3)
        for _ in range(earlier_calls):
            assert (await server.call("GET", "/")).status == 200
        with pytest.raises(TransientError, match="timed out"):
            await server.call("GET", "/")


async def test_a_library_that_uses_the_session_is_cut_off_too(connect):
    with trickling(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n") as url:
        server = connect(url, timeout=0.1)
        with pytest.raises(TransientError, match="timed out"):
            await server.run(lambda: server.session.get(url, timeout=60))


async def test_only_a_request_that_never_left_is_called_not_sent(connect, web):
    with dead_address(listening=False) as address, pytest.raises(NotSentError):
        await connect(f"http://{address}").call("POST", "/")
    server, web.answer = connect(web.url), hang_up
    with pytest.raises(TransientError) as failure:
        await server.call("POST", "/")
    assert not isinstance(failure.value, NotSentError)
    with pytest.raises(NotSentError):
        await server.call("POST", "/")
    assert len(web.requests) == 1


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_an_error_reply_is_returned_and_rests_nothing(connect, web, status):
    server, web.answer = connect(web.url), lambda _: Answer(b"", status, {"Retry-After": "900"})
    for _ in range(2):
        reply = await server.call("GET", "/")
        assert (reply.status, reply.headers["retry-after"]) == (status, "900")


async def test_options_go_out_beside_the_login(connect, web, password):
    server = connect(web.url, bearer_token_file=password)
    await server.call("PUT", "/a", headers={"X-Own": "1"}, params={"b": "c"}, json={"cpus": 1})
    [request] = web.requests
    assert (request.target, json.loads(request.body)) == ("/a?b=c", {"cpus": 1})
    assert (request.headers["X-Own"], request.headers["Authorization"]) == ("1", "Bearer secret")


async def test_a_full_backlog_refuses_and_a_cancelled_call_is_never_sent(connect, web, monkeypatch):
    monkeypatch.setattr(transport, "BACKLOG", 1)
    server, released = connect(web.url), threading.Event()
    started, busy = threading.Semaphore(0), []
    for _ in range(THREADS):
        busy.append(asyncio.create_task(server.run(lambda: started.release() or released.wait(60))))
        assert await asyncio.to_thread(started.acquire, timeout=10)
    waiting = asyncio.create_task(server.call("PUT", "/cancelled"))
    await asyncio.sleep(0)
    with pytest.raises(NotSentError, match="too many calls"):
        await server.call("PUT", "/refused")
    waiting.cancel()
    await asyncio.wait([waiting])
    released.set()
    await asyncio.gather(*busy, server.call("PUT", "/sent"))
    assert [request.path for request in web.requests] == ["/sent"]


async def test_functions_that_never_return_hold_no_caller(connect, web):
    server, released = connect(web.url, timeout=0.05), threading.Event()
    runs = [server.run(lambda: released.wait(60)) for _ in range(THREADS + 1)]
    failures = await asyncio.gather(*runs, return_exceptions=True)
    released.set()
    assert [type(failure) for failure in failures] == [TransientError] * THREADS + [NotSentError]


@pytest.mark.parametrize("error", [ConnectionResetError(), TransientError("away")])
async def test_a_failed_function_starts_the_back_off(connect, web, clock, error):
    def fail():
        raise error

    server = connect(web.url)
    with pytest.raises(ZeroDivisionError):
        await server.run(lambda: 1 / 0)
    with pytest.raises(TransientError) as failure:
        await server.run(fail)
    assert not isinstance(failure.value, NotSentError)
    with pytest.raises(NotSentError):
        await server.run(lambda: 7)
    clock.now += 1
    assert await server.run(lambda: 7) == 7
