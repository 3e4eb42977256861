"""Which statuses are written at once, and what happens when a write is refused."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.resource import NOT_WRITTEN, Reason, Status, condition_of
from kubepace.deadlinejob.controller import significant_fields
from kubepace.kube.client import ApiError
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.status_writer import (
    AT_ONCE,
    BURST_SECONDS,
    MAX_STATUS_BYTES,
    ControllerContext,
    StatusRateLimiter,
    StatusWriter,
)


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


META = {"name": "a", "namespace": "b", "uid": "1", "generation": 1, "resourceVersion": "7"}
META |= {"creationTimestamp": "2026-01-01T00:00:00Z"}


async def write(refusal, size=0, is_refused=lambda status: "memory" in status):
    async def patch(_, changes, __):
        if refusal and is_refused(changes[-1]["value"]):
            raise refusal
        return {"metadata": META, "status": changes[-1]["value"]}

    ready, events = Status(), Mock()
    ready.set_ready(Reason("Steady", ""), 0)
    cached = CachedObject({"metadata": META, "status": ready.to_json()}, Mock())
    status_writer = StatusWriter(
        ControllerContext(Mock(patch=AsyncMock(side_effect=patch)), events, Mock()), LOAD_SCALER
    )
    new = ready.to_json() | {"memory": {"notes": "x" * size}}
    for _ in range(2):
        with pytest.raises(ApiError):
            await status_writer.write(cached, new)
    assert cached.pending_status is not None
    return condition_of(cached.body["status"], "Ready"), cached.pending_status == new, events


@pytest.mark.parametrize(
    ("refusal", "size"),
    [
        (None, MAX_STATUS_BYTES),
        (ApiError(500, "etcdserver: request is too large"), 0),
        (ApiError(422, "status.memory: Invalid value"), 0),
    ],
)
async def test_it_stalls_once_and_keeps_what_it_knows(refusal, size):
    ready, is_kept, events = await write(refusal, size)
    assert (ready["status"], ready["reason"], is_kept) == ("False", NOT_WRITTEN, True)
    assert [call.args[2].reason for call in events.post.call_args_list] == [NOT_WRITTEN]


async def test_where_nothing_can_be_written_an_event_says_so():
    _, is_kept, events = await write(ApiError(403, "denied"), is_refused=lambda _: True)
    assert (events.post_once.call_args.args[1].reason, is_kept) == (NOT_WRITTEN, True)


async def test_a_passing_fault_stalls_nothing():
    ready, _, events = await write(ApiError(500, "etcdserver: leader changed"))
    assert (ready["status"], events.method_calls) == ("True", [])
