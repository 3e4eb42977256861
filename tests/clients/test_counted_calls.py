"""Calls that go through no shared client are counted too."""

from collections import Counter
from contextlib import closing, suppress
from unittest.mock import AsyncMock

import pytest
from prometheus_client import REGISTRY
from yarl import URL

from kubepace.api.connections import Connection
from kubepace.api.deadlinejob.spec import HttpProgress
from kubepace.clients.connections import Server
from kubepace.common.errors import TransientError
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from tests.support.loopback import Answer, serving


async def ask_pod(url):
    pod, http = {"spec": {}, "status": {"podIP": url.host}}, HttpProgress(port=url.port)
    readings = PodReadings(None, None, AsyncMock(), None, 5)
    try:
        await readings._ask_pod(pod, http, None)
    finally:
        await readings.close()


async def read_stream(url):
    with closing(Server("main", Connection(type="marathon", url=str(url)))) as server:
        async for _ in server.lines("/v2/events"):
            pass


def counts(system):
    name = "kubepace_outside_calls_total"
    return Counter(
        {
            result: REGISTRY.get_sample_value(name, {"system": system, "result": result}) or 0
            for result in ("ok", "refused", "failed")
        }
    )


@pytest.mark.parametrize(("system", "call"), [("pod", ask_pod), ("marathon", read_stream)])
@pytest.mark.parametrize(("status", "result"), [(200, "ok"), (404, "refused"), (503, "failed")])
async def test_a_call_counts_once_by_its_answer(monkeypatch, system, call, status, result):
    monkeypatch.setenv("no_proxy", "*")
    before = counts(system)
    with serving(lambda _: Answer(b"0.5", status=status)) as web, suppress(TransientError):
        await call(URL(web.url))
    assert counts(system) - before == {result: 1}
