import asyncio
import time
from types import SimpleNamespace

from kubepace.runtime.monitoring import STUCK_SECONDS, trouble
from kubepace.runtime.queue import WorkQueue


def much_later(monkeypatch):
    later = time.monotonic() + STUCK_SECONDS + 1
    monkeypatch.setattr("kubepace.runtime.queue.time", SimpleNamespace(monotonic=lambda: later))


async def test_a_reconcile_that_never_ends_is_trouble(monkeypatch):
    loop = SimpleNamespace(queue=WorkQueue())
    loop.queue.add("job")
    await loop.queue.take()
    assert trouble(loop, []) is None
    much_later(monkeypatch)
    assert trouble(loop, []) == "a reconcile is stuck"


async def test_work_that_fails_or_waits_for_a_lease_is_not(monkeypatch):
    loop = SimpleNamespace(queue=WorkQueue())
    loop.queue.add("failing")
    loop.queue.failed(await loop.queue.take())
    loop.queue.add("waiting")
    much_later(monkeypatch)
    assert trouble(loop, []) is None


async def test_a_task_that_has_died_is_trouble():
    async def die():
        raise KeyError

    task = asyncio.create_task(die())
    await asyncio.wait([task])
    assert "KeyError" in trouble(SimpleNamespace(queue=WorkQueue()), [task])
