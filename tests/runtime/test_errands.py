"""Slow actions run beside the reconciles of their resource, and end with it."""

import asyncio

from kubepace.reconcile.background_tasks import BackgroundTaskIndex
from kubepace.reconcile.cached_object import CachedObject


async def test_the_end_of_an_errand_wakes_its_resource_and_frees_its_lane():
    woken, book = asyncio.Event(), BackgroundTaskIndex()
    stored = CachedObject({"metadata": {"uid": "u"}}, woken.set)
    book.of(stored).start("quick", asyncio.sleep(0, "done"))
    book.of(stored).start("slow", asyncio.sleep(3600))
    await asyncio.wait_for(woken.wait(), 30)
    assert (book.of(stored).collect(), book.of(stored).lanes) == (["done"], {"slow"})
    stored.subscriber.close()


async def test_errands_are_cancelled_when_their_resource_is_dropped():
    book, stored = BackgroundTaskIndex(), CachedObject({"metadata": {"uid": "u"}}, lambda: None)
    answer = asyncio.get_running_loop().create_future()

    async def call():
        await answer

    book.of(stored).start("slow", call())
    await asyncio.sleep(0)
    stored.subscriber.close()
    assert answer.cancelled()
    assert not book.of(stored).lanes
