import asyncio

from kubepace.deadlinejob.controller import significant_fields
from kubepace.reconcile.status_writer import AT_ONCE, BURST_SECONDS, StatusRateLimiter


async def test_refreshes_beyond_the_budget_are_dropped():
    now, written = 0.0, []
    budget = StatusRateLimiter(4, clock=lambda: now)

    async def write():
        written.append(now)

    for step in range(1001):
        now = step / 100
        await budget.spend(write)
    assert len(written) == 4 * (10 + BURST_SECONDS) + 1


def test_a_status_as_the_api_server_returns_it_has_the_same_essence():
    written = {"ledger": {"estimate": 600.0, "cpuSecondsEnded": 0.0}, "cpuSecondsUsed": 7.5}
    returned = {"cpuSecondsUsed": 2, "ledger": {"cpuSecondsEnded": 0, "estimate": 600}}
    assert significant_fields(written) == significant_fields(returned)
    assert significant_fields(written | {"cpu": "2"}) != significant_fields(returned)


async def test_a_slow_server_holds_only_a_few_workers():
    budget, answered = StatusRateLimiter(1000), asyncio.Event()
    workers = [asyncio.create_task(budget.spend(answered.wait)) for _ in range(20)]
    await asyncio.sleep(0)
    assert sum(not worker.done() for worker in workers) == AT_ONCE
    answered.set()
    await asyncio.gather(*workers)
