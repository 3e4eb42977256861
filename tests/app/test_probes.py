import asyncio
import time
from types import SimpleNamespace

import aiohttp
from aiohttp.test_utils import unused_port
from prometheus_client import CollectorRegistry

from kubepace.api.settings import MonitoringSettings
from kubepace.app.probes import STUCK_SECONDS, liveness_failure, serve_probes_and_metrics
from kubepace.reconcile.queue import WorkQueue


def much_later(monkeypatch):
    later = time.monotonic() + STUCK_SECONDS + 1
    monkeypatch.setattr("kubepace.reconcile.queue.time", SimpleNamespace(monotonic=lambda: later))


async def test_a_reconcile_that_never_ends_is_trouble(monkeypatch):
    manager = SimpleNamespace(queue=WorkQueue())
    manager.queue.add("job")
    await manager.queue.take()
    assert liveness_failure(manager, []) is None
    much_later(monkeypatch)
    assert liveness_failure(manager, []) == "a reconcile is stuck"


async def test_the_probe_fails_while_there_is_trouble(monkeypatch):
    monkeypatch.setattr("kubepace.app.probes.REGISTRY", CollectorRegistry())
    manager, port = SimpleNamespace(queue=WorkQueue(), on_evicted=[]), unused_port()
    manager.queue.add("job")
    await manager.queue.take()

    async def probe():
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as response:
            return response.status

    standby = SimpleNamespace(is_leading=lambda: False)
    async with serve_probes_and_metrics(MonitoringSettings(port=port), manager, standby, [], list):
        assert await probe() == 200
        much_later(monkeypatch)
        assert await probe() == 500


async def test_work_that_fails_or_waits_for_a_lease_is_not(monkeypatch):
    manager = SimpleNamespace(queue=WorkQueue())
    manager.queue.add("failing")
    manager.queue.failed(await manager.queue.take())
    manager.queue.add("waiting")
    much_later(monkeypatch)
    assert liveness_failure(manager, []) is None


async def test_a_task_that_has_died_is_trouble():
    async def die():
        raise KeyError

    task = asyncio.create_task(die())
    await asyncio.wait([task])
    assert "KeyError" in liveness_failure(SimpleNamespace(queue=WorkQueue()), [task])
