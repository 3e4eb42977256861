"""Whatever goes wrong is a TransientError that quotes no reply."""

import subprocess
import sys

import pytest

from kubepace.common.errors import TransientError
from tests.support.loopback import Answer, dead_address
from tests.support.monasca.relay import relay_to


def _samples(*rows):
    return Answer({"links": [], "elements": [{"dimensions": {}, "measurements": list(rows)}]})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer({"title": "quoted text"}, 422), "answered 422$"),
        (Answer(b"", 409), "answered 409$"),
        (Answer(b"<html>", 503), "answered 503$"),
        (Answer(b"", 307, {"Location": "/elsewhere"}), "answered 307$"),
        (Answer(b""), "malformed"),
        (Answer(b"<html>"), "malformed"),
        (Answer(b"[]"), "malformed"),
        (Answer({}), "malformed"),
        (Answer({"links": [], "elements": None}), "malformed"),
        (_samples(["yesterday", 1, {}]), "malformed"),
        (_samples(["2026-01-01T00:00:00.000Z", None, {}]), "malformed"),
    ],
)
async def test_one_bad_answer_holds_up_no_other_query(monasca, monasca_client_of, answer, message):
    with relay_to(monasca) as relay:
        relay.fault = lambda request: answer if "name=unlucky" in request.target else None
        monasca_client = monasca_client_of(relay.connection)
        with pytest.raises(TransientError, match=message):
            await monasca_client.latest("unlucky", {}, 1)
        assert len(relay.requests) == 1
        assert await monasca_client.latest("started", {}, 1)


@pytest.mark.parametrize(("listening", "message"), [(True, "timed out"), (False, "be reached")])
async def test_a_dead_server_is_given_up_on_and_not_retried(
    monasca, monasca_client_of, listening, message
):
    with dead_address(listening=listening) as address:
        monasca_client = monasca_client_of(
            monasca.connection | {"url": f"http://{address}", "timeout": 1}
        )
        with pytest.raises(TransientError, match=f"connection metrics .*{message}"):
            await monasca_client.cpu_time({"name": "job"}, 1000, None)


async def test_without_the_extra_the_error_says_what_to_install(monasca_client, monkeypatch):
    monkeypatch.delitem(sys.modules, "kubepace.clients.monasca_library", raising=False)
    monkeypatch.setitem(sys.modules, "monascaclient.client", None)
    with pytest.raises(TransientError, match=r"pip install 'kubepace\[monasca\]'"):
        await monasca_client.latest("started", {}, 1)


def test_the_extra_is_not_imported_before_it_is_used():
    program = "import sys, kubepace.clients.monasca; sys.exit('keystoneauth1' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0
