"""`status.servedBy` costs no writes, and does not outlast that instance."""

import time
from unittest.mock import AsyncMock, Mock

from kubepace.api.loadscaler import LOAD_SCALER, LoadScaler
from kubepace.api.resource import Reason, ServedBy, Status
from kubepace.loadscaler.policy.decide import decide_stalled
from kubepace.loadscaler.policy.snapshot import TARGET_NOT_FOUND
from kubepace.reconcile import instances
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.ownership import Scope
from kubepace.reconcile.status_writer import REFRESH_SECONDS, ControllerContext, StatusWriter

META = {"name": "a", "namespace": "b", "uid": "1", "generation": 1, "resourceVersion": "7"}
HELD = {"spec": {"leaseDurationSeconds": 15, "holderIdentity": "elsewhere"}}
GIVEN_UP = {"spec": {"leaseDurationSeconds": 15}}


def marked(mark):
    return CachedObject({"metadata": META, "status": Status(served_by=mark).to_json()}, Mock())


async def test_a_scaler_whose_target_stays_missing_is_not_written_again():
    body = {"metadata": META | {"creationTimestamp": "2026-01-01T00:00:00Z"}}
    body["spec"] = {
        "marathon": {
            "connection": "marathon",
            "id": "/shop/storefront",
            "usage": {"connection": "mesos"},
        },
        "replicas": {"min": 2, "max": 10},
    }

    def decided():
        scaler = LoadScaler.model_validate(body)
        return decide_stalled(scaler, Reason(TARGET_NOT_FOUND, ""), 0).status

    body["status"] = decided().to_json() | {"servedBy": ServedBy(lease="ns/own").to_json()}
    cached, rate_limiter = CachedObject(body, Mock()), AsyncMock()
    status_writer = StatusWriter(ControllerContext(AsyncMock(), Mock(), rate_limiter), LOAD_SCALER)
    await status_writer.write_if_due(cached, decided(), time.time() + REFRESH_SECONDS)
    assert (cached.pending_status, rate_limiter.spend.call_count) == (None, 0)


async def test_an_instance_that_answered_and_then_exited_is_succeeded_at_once(monkeypatch):
    old = ServedBy(lease="ns/old", namespaced=True, asked_at=int(time.time()), answered=True)
    inner, kube = AsyncMock(), Mock(find=AsyncMock(return_value=HELD))
    new = instances.ExclusiveController(
        inner, Scope(lease="ns/new"), ControllerContext(kube, Mock(), AsyncMock())
    )
    waits = [await new.reconcile(marked(old)) for _ in range(3)]
    assert waits == [instances.RECHECK_SECONDS] * 3
    assert (kube.find.call_count, inner.reconcile.call_count) == (1, 0)

    kube.find.return_value, later = GIVEN_UP, time.monotonic() + instances.RECHECK_SECONDS
    monkeypatch.setattr(instances, "time", Mock(time=time.time, monotonic=lambda: later))
    resources = [marked(old), marked(old)]
    for each in resources:
        await new.reconcile(each)
    assert [each.served_by["lease"] for each in resources] == ["ns/new"] * 2
    assert inner.reconcile.call_count == 2
