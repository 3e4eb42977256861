import asyncio

import pytest

from kubepace.reconcile.queue import WorkQueue
from tests.support.waiting import until


async def drain(queue):
    return [await queue.take() for _ in range(len(queue))]


async def assert_nothing_to_take(queue):
    taking = asyncio.ensure_future(queue.take())
    for _ in range(5):
        await asyncio.sleep(0)
    assert not taking.done()
    taking.cancel()


@pytest.fixture
async def delays(monkeypatch):
    """The delays that the queue asks for, with the callback of each."""
    asked, loop = [], asyncio.get_running_loop()
    call_later = loop.call_later

    def record(delay, callback, *arguments):
        asked.append((delay, lambda: callback(*arguments)))
        return call_later(3600, callback, *arguments)

    monkeypatch.setattr(loop, "call_later", record)
    return asked


async def test_an_urgent_wake_overtakes_routine_work():
    queue = WorkQueue()
    queue.wake("running")
    queue.wake("gated", urgent=True)
    assert await drain(queue) == ["gated", "running"]


async def test_the_event_loop_runs_between_any_two_keys():
    async def work():
        while True:
            order.append(key := await queue.take())
            loop.call_soon(order.append, "other work")
            queue.done(key, None)

    queue, order, loop = WorkQueue(), [], asyncio.get_running_loop()
    for key in "abc":
        queue.add(key)
    workers = [asyncio.create_task(work()) for _ in range(2)]
    await until(lambda: len(order) == 6)
    for worker in workers:
        worker.cancel()
    assert order[::2] == list("abc")


async def test_a_key_is_held_once_and_urgent_ones_go_first():
    queue = WorkQueue()
    for key in "abca":
        queue.add(key)
    queue.add("new", urgent=True)
    queue.add("c", urgent=True)
    assert await drain(queue) == ["new", "c", "a", "b"]
    await assert_nothing_to_take(queue)


async def test_a_key_added_while_it_is_out_comes_back_only_when_done():
    queue = WorkQueue()
    queue.add("a")
    await queue.take()
    queue.add("a")
    await assert_nothing_to_take(queue)
    queue.done("a", None)
    assert await queue.take() == "a"


async def test_a_planned_look_is_never_late_and_is_spread(delays):
    queue = WorkQueue()
    for key in range(20):
        queue.add(key)
        queue.done(await queue.take(), 60)
    assert all(54 <= delay <= 60 for delay, _ in delays)
    assert len({delay for delay, _ in delays}) > 1
    delays[3][1]()
    assert await queue.take() == 3


async def test_failures_back_off_up_to_a_bound_and_success_resets_that(delays):
    queue = WorkQueue()
    queue.add("a")
    for _ in range(12):
        queue.failed(await queue.take())
        queue.wake("a")
        assert len(queue) == 0
        delays[-1][1]()
    queue.done(await queue.take(), 0)
    queue.failed(await queue.take())
    first, *_, longest, after_success = (delay for delay, _ in delays)
    assert max(first, after_success) <= 0.2
    assert 7.5 <= longest <= 15


async def test_closing_waits_for_keys_that_are_out_and_hands_out_no_more():
    queue = WorkQueue()
    queue.add("a")
    queue.add("b")
    await queue.take()
    closing = asyncio.ensure_future(queue.close())
    await asyncio.sleep(0)
    await assert_nothing_to_take(queue)
    assert not closing.done()
    queue.done("a", None)
    await closing


async def test_namespaces_take_turns_however_urgent_one_of_them_is():
    queue = WorkQueue(lambda key: key[0])
    for key in ("a1", "a2", "a3"):
        queue.add(key, urgent=True)
    queue.add("b1")
    queue.add("c1")
    assert await drain(queue) == ["a1", "b1", "c1", "a2", "a3"]


async def test_a_slow_namespace_leaves_workers_to_the_others():
    queue = WorkQueue(lambda key: key[0], workers=4)
    for key in ("a1", "a2", "a3", "a4"):
        queue.add(key)
    assert [await queue.take() for _ in range(3)] == ["a1", "a2", "a3"]
    await assert_nothing_to_take(queue)
    queue.add("b1")
    assert await queue.take() == "b1"
    queue.done("a2", None)
    assert await queue.take() == "a4"


async def test_a_retry_waits_as_long_as_the_server_asks(delays):
    queue = WorkQueue()
    queue.add("a")
    queue.failed(await queue.take(), at_least=30)
    assert [delay for delay, _ in delays] == [30]


@pytest.mark.parametrize(
    ("end", "delay", "first"),
    [("done", 0.5, "gated"), ("failed", 0.0, "gated"), ("done", 15.0, "running")],
)
async def test_a_short_requeue_of_an_urgent_key_overtakes_routine_work(delays, end, delay, first):
    queue = WorkQueue()
    queue.add("gated")
    getattr(queue, end)(await queue.take(), delay, urgent=True)
    queue.add("running")
    [(_, when_due)] = delays
    when_due()
    assert await queue.take() == first
