"""Fixtures for tests of commands and web hooks."""

from contextlib import ExitStack, closing

import pytest

from kubepace.adapters.callouts import Callouts
from kubepace.adapters.connections import Connections
from kubepace.api.connections import Connection
from kubepace.policy.bandwidthpool.messages import GroupRate, Message


@pytest.fixture
def callouts(monkeypatch, tmp_path):
    """Makes Callouts with the connection `main`, and any `others`. Programs run in `tmp_path`."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as cleanup:

        def made(others=None, **main):
            kind = "command" if "command" in main else "webhook"
            usual = {"type": kind, "timeout": 60, "grants": [{"namespace": "team", "prefix": ""}]}
            every = {"main": main, **(others or {})}
            settings = {name: Connection(**usual | each) for name, each in every.items()}
            return Callouts(cleanup.enter_context(closing(Connections(settings))))

        yield made


@pytest.fixture
def message():
    group = GroupRate("farm", 100_000_000, ("render-1", "render-2"), are_hosts=True)
    return Message("SetRate", "team", "render", (group,))
