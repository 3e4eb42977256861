"""The writes and the sweep that the two kinds of history share."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.deadlinejob.history import store
from kubepace.kube.client import ApiError

CONFLICT = ApiError(409, "it has changed")


async def test_a_write_is_repeated_after_a_conflict_but_not_for_ever():
    writer = store.SerialWriter()
    assert await writer.write("etl/a", AsyncMock(side_effect=[CONFLICT, "done"])) == "done"
    with pytest.raises(ApiError):
        await writer.write("etl/a", always := AsyncMock(side_effect=CONFLICT))
    assert always.await_count == store.TRIES


async def test_a_write_that_hangs_ends_in_time_and_frees_its_history(monkeypatch):
    writer = store.SerialWriter()
    monkeypatch.setattr(store, "WRITE_SECONDS", 0.01)
    with pytest.raises(TransientError, match="did not answer"):
        await writer.write("etl/a", asyncio.Event().wait)
    assert await writer.write("etl/a", AsyncMock(return_value="done")) == "done"


async def test_a_namespace_that_fails_does_not_keep_the_others_from_being_swept():
    sweep = AsyncMock(side_effect=[TransientError("forbidden"), KeyError, asyncio.CancelledError])
    settings = Settings(namespaces=["a", "b", "c"])
    with pytest.raises(asyncio.CancelledError):
        await store.keep_sweeping("WorkHistories", sweep, settings, AsyncMock())
    assert [call.args for call in sweep.await_args_list] == [("a",), ("b",), ("c",)]
