"""Fixtures for tests of connections, commands and web hooks."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from kubepace.api.connections import Connection
from kubepace.clients import http
from kubepace.clients.connections import Connections, Server
from kubepace.clients.hooks import HookClient
from kubepace.common.hook_message import GroupRate, HookMessage
from kubepace.kube import secrets
from tests.support.loopback import Answer, serving


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as cleanup:

        def connected(url, kube=None, **settings):
            server = Server("main", Connection(**{"type": "marathon"} | settings, url=url), kube)
            cleanup.callback(server.close)
            return server

        yield connected


@pytest.fixture
def web():
    with serving(lambda _: Answer(b"hello")) as server:
        yield server


@pytest.fixture
def clock(monkeypatch):
    """The time by which back-offs and cached Secrets run out. Set its `now`."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    for module in (http, secrets):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def password(tmp_path):
    path = tmp_path / "password"
    path.write_text("secret\n")
    return path


@pytest.fixture
def hooks(monkeypatch, tmp_path):
    """Makes a HookClient with connection `main` and any `others`. Commands run in `tmp_path`."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as cleanup:

        def made(others=None, **main):
            kind = "command" if "command" in main else "webhook"
            usual = {"type": kind, "timeout": 60, "grants": [{"namespace": "team", "prefix": ""}]}
            every = {"main": main, **(others or {})}
            settings = {name: Connection(**usual | each) for name, each in every.items()}
            return HookClient(cleanup.enter_context(closing(Connections(settings))))

        yield made


@pytest.fixture
def message():
    group = GroupRate("farm", 100_000_000, ("render-1", "render-2"), are_hosts=True)
    return HookMessage("SetRate", "team", "render", (group,))
