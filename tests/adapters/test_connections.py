"""Named connections, against servers on loopback."""

import asyncio
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kubepace.adapters.connections import THREADS, Connections, Server, back_off
from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.api.connections import Connection
from kubepace.sandbox.pki import Authority
from tests.support.loopback import Answer, dead_address, serving


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as cleanup:

        def connected(url, **settings):
            server = Server("main", Connection(type="prometheus", url=url, **settings))
            cleanup.callback(server.close)
            return server

        yield connected


@pytest.fixture
def web():
    with serving(lambda _: Answer(b"hello")) as server:
        yield server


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
    with pytest.raises(OutsideError, match=r"cannot log in: .* text") as failure:
        await connect(web.url, bearer_token_file=tmp_path / "token").call("GET", "/")
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("setting", ["bearer_token_file", "ca_file"])
async def test_a_missing_file_is_named(connect, web, tmp_path, setting):
    with pytest.raises(OutsideError, match=r"cannot read .*absent"):
        await connect(web.url, **{setting: tmp_path / "absent"}).call("GET", "/")


async def test_a_certificate_needs_its_ca(connect, tmp_path):
    authority = Authority(tmp_path / "pki")
    with serving(lambda _: Answer(), authority.issue("web", addresses=["127.0.0.1"])) as web:
        with pytest.raises(OutsideError, match="set its caFile"):
            await connect(web.url).call("GET", "/")
        trusting = connect(web.url, ca_file=authority.own.certificate)
        assert (await trusting.call("GET", "/")).status == 200


async def test_a_redirect_is_not_followed(connect, web):
    web.answer = lambda _: Answer(status=302, headers={"Location": "/elsewhere"})
    assert (await connect(web.url).call("GET", "/")).status == 302
    assert len(web.requests) == 1


async def test_an_endless_reply_is_cut_off(connect, web):
    web.answer = lambda _: Answer(iter(lambda: bytes(2**20), None))
    with pytest.raises(OutsideError, match="more than 32 MiB"):
        await connect(web.url).call("GET", "/")


@pytest.mark.parametrize(
    ("listening", "cause"), [(True, "timed out"), (False, "cannot be reached")]
)
async def test_a_dead_server_is_named(connect, listening, cause):
    with dead_address(listening=listening) as address, pytest.raises(OutsideError, match=cause):
        await connect(f"http://{address}", timeout=0.2).call("GET", "/")


async def test_a_dead_server_is_tried_ever_more_seldom_until_it_recovers(connect, web, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(back_off, "time", clock)
    server, web.answer, tried_at = connect(web.url), hang_up, []
    for now in range(100):
        with pytest.raises(OutsideError, match="connection main cannot be reached"):
            await server.call("GET", "/")
        if len(web.requests) > len(tried_at):
            tried_at.append(now)
    assert tried_at == [0, 1, 3, 7, 15, 31, 61, 91]
    now, web.answer = 121, lambda _: Answer(b"back")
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


def test_a_tenant_cannot_tell_another_tenants_connection_from_none():
    theirs = Connection(type="prometheus", url="http://a.example", grants=[{"namespace": "a"}])
    known, refusals = Connections({"main": theirs}), set()
    assert known.for_tenant("main", "prometheus", "a").name == "main"
    for each in (known, Connections({})):
        with pytest.raises(MistakeError) as refusal:
            each.for_tenant("main", "prometheus", "b")
        refusals.add(refusal.value.finding)
        each.close()
    assert len(refusals) == 1
