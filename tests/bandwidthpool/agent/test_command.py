"""`kubepace agent`, without a cluster."""

import asyncio
import json
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
from typer.testing import CliRunner

from kubepace.bandwidthpool.agent import main
from kubepace.bandwidthpool.agent.main import serving_health
from kubepace.cli import app
from kubepace.sandbox.commands import run
from tests.bandwidthpool.agent.node import view
from tests.support.agent import qdiscs_here

AGENT = (sys.executable, "-m", "kubepace", "agent")


@pytest.mark.parametrize("flags", [[], ["--node", "a,b=c"], ["--node", "a", "-n", ""]])
def test_a_missing_or_impossible_name_is_refused(flags):
    assert CliRunner().invoke(app, ["agent", *flags], env={"KUBEPACE_NODE": None}).exit_code == 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the agent says that it needs Linux")
def test_the_missing_extra_is_named():
    program = "import sys; sys.modules['pyroute2'] = None; from kubepace.cli import main; main()"
    result = run(sys.executable, "-c", program, "agent", "--node=a", check=False)
    assert result.returncode == 1
    assert "kubepace[agent]" in result.stderr


def test_the_missing_capability_is_named(node):
    without = ("setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin")
    result = run(*without, *AGENT, "--node=a", "--log-format=json", check=False)
    assert result.returncode == 1
    assert "NET_ADMIN" in json.loads(result.stderr)["message"]


def test_clean_up_needs_no_cluster(node):
    node.shape(view([node.routed("web", "10.2.0.2")]))
    assert qdiscs_here()
    run(*AGENT, "--clean-up")
    assert not qdiscs_here()


def test_health_fails_once_the_loop_is_stuck(node, monkeypatch):
    def status():
        with closing(HTTPConnection("127.0.0.1", 8081, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status

    async def probe_twice():
        async with serving_health(8081, main.AgentLoop(None, "node1", [], wakes=False).is_healthy):
            first = await asyncio.to_thread(status)
            monkeypatch.setattr(main, "STUCK_SECONDS", 0)
            return first, await asyncio.to_thread(status)

    assert asyncio.run(probe_twice()) == (200, 503)
