"""Fixtures for tests of connections."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kubepace.adapters.connections import Server, back_off, vault
from kubepace.api.connections import Connection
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
    for module in (back_off, vault):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def password(tmp_path):
    path = tmp_path / "password"
    path.write_text("secret\n")
    return path
