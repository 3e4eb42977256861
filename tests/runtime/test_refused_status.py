"""A status that cannot be written never leaves a resource `Ready` in silence."""

from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.resource import NOT_WRITTEN, Reason, Status, condition_of
from kubepace.kube.client import ApiError
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.status_writer import MAX_STATUS_BYTES, StatusWriter

META = {"name": "a", "namespace": "b", "uid": "1", "generation": 1, "resourceVersion": "7"}
META |= {"creationTimestamp": "2026-01-01T00:00:00Z"}


async def write(refusal, size=0, is_refused=lambda status: "memory" in status):
    async def patch(_, changes, __):
        if refusal and is_refused(changes[-1]["value"]):
            raise refusal
        return {"metadata": META, "status": changes[-1]["value"]}

    ready, events = Status(), Mock()
    ready.set_ready(Reason("Steady", ""), 0)
    stored = CachedObject({"metadata": META, "status": ready.to_json()}, Mock())
    reporter = StatusWriter(
        Mock(patch=AsyncMock(side_effect=patch)), events, Mock(), "", LOAD_SCALER, dict
    )
    new = ready.to_json() | {"memory": {"notes": "x" * size}}
    for _ in range(2):
        with pytest.raises(ApiError):
            await reporter.write(stored, new)
    assert stored.pending_status is not None
    return condition_of(stored.body["status"], "Ready"), stored.pending_status == new, events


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
