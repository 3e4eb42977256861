"""Slow actions run beside the reconciles of their resource, and end with it."""

import asyncio

from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject


async def test_the_end_of_a_task_requeues_its_resource_and_frees_its_key():
    woken, index = asyncio.Event(), BackgroundTaskIndex()
    cached = CachedObject({"metadata": {"uid": "u"}}, woken.set)
    index.of(cached).start("quick", asyncio.sleep(0, "done"))
    index.of(cached).start("slow", asyncio.sleep(3600))
    await asyncio.wait_for(woken.wait(), 30)
    assert (index.of(cached).collect(), index.of(cached).running) == (["done"], {"slow"})
    cached.subscriber.close()


async def test_tasks_are_cancelled_when_their_resource_is_dropped():
    index, cached = BackgroundTaskIndex(), CachedObject({"metadata": {"uid": "u"}}, lambda: None)
    answer = asyncio.get_running_loop().create_future()

    async def call():
        await answer

    index.of(cached).start("slow", call())
    await asyncio.sleep(0)
    cached.subscriber.close()
    assert answer.cancelled()
    assert not index.of(cached).running
