"""Text from resources and logs stays text in URLs and log lines."""

import json
import subprocess
import sys
from urllib.parse import unquote

import pytest
from pydantic import ValidationError

from kubepace.api.connections import Connection
from kubepace.api.deadlinejob.spec import HttpProgress, MarathonSpec
from kubepace.clients.chronos import ChronosClient
from kubepace.clients.connections import Server
from kubepace.kube.client import PODS
from tests.support.loopback import Answer, serving

AWKWARD = ["a/../b", "a?force=true", "a#b c", "a%2Fb", "a\r\nX-Forged: 1"]
FORGED = "a\nFORGED\r\x1b[2J\x85\u2028\u202e %s"


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_is_one_segment_of_a_kubernetes_path(name):
    segment = PODS.path("batch", name).removeprefix("/api/v1/namespaces/batch/pods/")
    assert not set(segment) & set("/?# \r\n")
    assert unquote(segment) == name


@pytest.mark.parametrize("name", AWKWARD)
async def test_a_name_is_one_segment_of_a_chronos_path(monkeypatch, name):
    monkeypatch.setenv("no_proxy", "*")
    with serving(lambda _: Answer(status=204)) as web:
        server = Server("main", Connection(type="chronos", url=web.url), None)
        try:
            await ChronosClient(server).start(name)
        finally:
            server.close()
    [request] = web.requests
    assert request.path == request.target
    assert [unquote(each) for each in request.path.split("/")[3:]] == ["job", name]
    assert "X-Forged" not in request.headers


@pytest.mark.parametrize("name", [*AWKWARD, "a\n"])
def test_a_marathon_id_that_is_no_plain_path_is_refused(name):
    with pytest.raises(ValidationError, match="pattern"):
        MarathonSpec(connection="main", id=name)


@pytest.mark.parametrize("path", ["@other.example/", "0/", "/a b", "/a\r\nHost: b", "/a\n"])
def test_a_progress_path_cannot_change_the_address_or_add_a_header(path):
    with pytest.raises(ValidationError, match="pattern"):
        HttpProgress(port=80, path=path)


def logged(log_format):
    """In a process of its own, since configuring logs replaces the handlers of this one."""
    program = (
        "import logging\n"
        "from kubepace.api.settings import LogSettings\n"
        "from kubepace.app.logs import configure_logs\n"
        f"configure_logs(LogSettings(format={log_format!r}))\n"
        f"logging.getLogger('kubepace').warning('%s', {FORGED!r})"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    line = done.stderr.decode().removesuffix("\n")
    assert line.isprintable()
    return line


def test_a_text_log_shows_control_characters():
    assert logged("text").endswith(repr(FORGED)[1:-1])


def test_a_json_log_keeps_the_message_in_its_field():
    assert json.loads(logged("json"))["message"] == FORGED
