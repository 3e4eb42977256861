"""The webhook's listener over real TLS, with caches that are slow or answer nothing."""

import asyncio
import ssl
import time
from unittest.mock import AsyncMock, Mock

import aiohttp
import pytest
from aiohttp import web

from kubepace.api.names import JOBS_RELEASED_ANNOTATION
from kubepace.api.settings import Settings, WebhookSettings
from kubepace.common.listener import listening
from kubepace.deadlinejob.admission import server
from kubepace.deadlinejob.admission.certificates import issue, server_context
from kubepace.deadlinejob.admission.registration import remove_webhook
from kubepace.kube.client import ApiError
from kubepace.planner.controller import NO_RIGHTS
from kubepace.planner.index import PlanIndex
from kubepace.reconcile.lease import ReleaseSwitch
from tests.support.adoption import paced_pod
from tests.support.supervisor import free_port

UNCHANGED = {"uid": "7", "allowed": True}


class Served:
    def __init__(self):
        self.informers = Mock(look_up=AsyncMock(return_value=[]), stale_reason=lambda _: None)
        self.informers.peek.return_value = []
        self.plans, self.switch, self.handshakes = PlanIndex(), ReleaseSwitch(), 0
        self.plans.why_off, self.certificate = None, issue("127.0.0.1", time.time(), 600)

    def tls(self):
        self.handshakes += 1
        return self.certificate and server_context(self.certificate)

    async def review(self, **changes):
        request = {"uid": "7", "operation": "CREATE", "namespace": "team"}
        request["object"] = paced_pod("a") | {"kind": "Pod"}
        async with self.session.post(self.url, json={"request": request | changes}) as reply:
            return (await reply.json())["response"]


@pytest.fixture
async def served(caplog):
    served, settings = Served(), WebhookSettings(port=free_port(), configuration="a", secret="a")
    parts = served.informers, served.plans, served.switch, Settings(namespaces=["team"])
    routes = [web.post(server.PATH, server.Webhook(*parts, "a/lease").review)]
    trusting = ssl.create_default_context(cadata=served.certificate.pem.decode())
    async with (
        listening(settings, routes, served.tls) as url,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trusting)) as served.session,
    ):
        served.url, served.port = url + server.PATH, settings.port
        yield served
    assert not [record for record in caplog.get_records("call") if record.exc_info]


async def test_one_connection_serves_many_reviews(served):
    for _ in range(3):
        assert (await served.review())["patchType"] == "JSONPatch"
    assert served.handshakes == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"namespace": "other"},
        {"operation": "UPDATE"},
        {"object": None},
        {"object": {"kind": "Pod"}},
    ],
)
async def test_what_is_not_ours_or_cannot_be_read_is_admitted_unchanged(served, changes):
    assert await served.review(**changes) == UNCHANGED


async def test_nothing_is_gated_without_rights_or_after_a_release(served):
    served.plans.why_off = NO_RIGHTS
    assert await served.review() == UNCHANGED
    served.plans.why_off = None
    served.switch.update({"metadata": {"annotations": {JOBS_RELEASED_ANNOTATION: "true"}}}, 0)
    assert await served.review() == UNCHANGED


async def test_a_cache_that_is_stale_or_slow_admits_the_pod_unchanged(served, monkeypatch, caplog):
    async def never(*_):
        await asyncio.Event().wait()

    served.informers.stale_reason = lambda _: "cannot watch deadlinejobs"
    assert await served.review() == UNCHANGED
    monkeypatch.setattr(server, "DECISION_SECONDS", 0.01)
    served.informers.look_up = never
    assert await served.review() == UNCHANGED
    assert [each.rpartition(": ")[2] for each in caplog.messages] == [
        "cannot watch deadlinejobs",
        "timed out",
    ]


async def test_other_callers_do_it_no_harm(served):
    reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    await asyncio.gather(reader.read(), return_exceptions=True)
    writer.close()
    async with served.session.post(served.url, data="[") as reply:
        assert reply.status == 400
    assert "patch" in await served.review()


async def test_a_refusal_to_remove_it_does_not_stop_an_uninstall():
    settings = Settings(planner={"webhook": {"configuration": "zz", "secret": "a"}})
    kube = Mock(find=AsyncMock(side_effect=ApiError(403, "no such right")))
    assert "zz is left for the installer" in await remove_webhook(kube, settings)
    kube.find.side_effect = ApiError(503, "away")
    with pytest.raises(ApiError):
        await remove_webhook(kube, settings)


async def test_with_no_certificate_it_hangs_up_at_once(served):
    served.certificate = None
    with pytest.raises(aiohttp.ClientConnectionError):
        await served.review()
