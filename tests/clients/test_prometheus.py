"""Queries to a real Prometheus, and to servers that are not one."""

import sys
from contextlib import closing

import pytest

from kubepace.api.connections import Connection
from kubepace.clients.connections import Server
from kubepace.clients.prometheus import fill_in, query_one
from kubepace.clients.usage import PrometheusUsage
from kubepace.common.errors import TransientError
from kubepace.common.samples import Usage
from kubepace.deadlinejob.progress.replies import parse_fraction
from tests.support.loopback import Answer, serving
from tests.support.prometheus import prometheus


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Prometheus is installed for Linux only")
    with (
        prometheus(tmp_path_factory.mktemp("prometheus")) as settings,
        closing(Server("main", Connection(**settings))) as server,
    ):
        yield server


@pytest.fixture
def answering():
    with (
        serving(None) as web,
        closing(Server("main", Connection(type="prometheus", url=web.url))) as server,
    ):

        def server_that_answers(*answer):
            web.answer = lambda _: Answer(*answer)
            return server

        yield server_that_answers


@pytest.mark.parametrize(("promql", "share"), [("0.25", 0.25), ("vector(1e-9)", 1e-9)])
async def test_a_scalar_or_one_sample_is_progress(real, promql, share):
    assert parse_fraction((await query_one(real, promql)).encode(), None) == share


@pytest.mark.parametrize(
    ("promql", "cause"),
    [("absent_metric", "0 series"), ("up[1m]", "a matrix"), ('"a"', "a string"), ("(", "parse")],
)
async def test_any_other_result_has_a_cause(real, promql, cause):
    with pytest.raises(TransientError, match=cause):
        await query_one(real, promql)


async def test_a_name_stays_inside_its_string(real):
    promql = 'count(label_replace(vector(1), "a", "$pod", "", "$other"))'
    filled = fill_in(promql, pod='x"), vector(2\\')
    assert "$other" in filled
    assert await query_one(real, filled) == "1"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"<html>Log in</html>", 200, "check its url"),
        (b"[]", 200, "check its url"),
        ({"data": None}, 200, "check its url"),
        (b"[]", 400, "answered 400"),
        (b"", 401, "basicAuth"),
        ({"errorType": "timeout", "error": "query timed out"}, 503, "query timed out"),
    ],
)
async def test_a_reply_without_a_result_has_a_cause(answering, body, status, cause):
    with pytest.raises(TransientError, match=cause):
        await query_one(answering(body, status), "up")


async def test_the_newest_series_of_a_restarted_container_wins(answering):
    labels = {"pod": "job", "container": "main"}
    series = [
        {"metric": labels, "values": [[110, "1"], [120, "2"]]},
        {"metric": labels, "values": [[100, "50"]]},
        {"metric": labels | {"pod": "odd"}, "values": [[100, "NaN"]]},
    ]
    server = answering({"data": {"resultType": "matrix", "result": series}})
    assert await PrometheusUsage(server).fetch("batch") == {("batch", "job", "main"): Usage(120, 2)}
