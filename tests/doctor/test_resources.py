"""The doctor finds a status that has stopped following its spec, though nothing says why."""

import time
from unittest.mock import Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.doctor.reconciliation import check_resources
from kubepace.doctor.report import Result


def written(seconds_ago, subresource=None):
    at = None if seconds_ago is None else format_time(time.time() - seconds_ago)
    return {"time": at} | ({"subresource": subresource} if subresource else {})


@pytest.mark.parametrize(
    ("generation", "writes", "result"),
    [
        (2, [(600,), (1, "status")], Result.FAILED),
        (2, [], Result.FAILED),
        (2, [(None,)], Result.FAILED),
        (2, [(600,), (5,)], Result.PASSED),
        (1, [(600,)], Result.PASSED),
    ],
)
async def test_a_status_must_follow_an_edit(generation, writes, result):
    meta = {"name": "a", "namespace": "b", "creationTimestamp": written(900)["time"]}
    meta |= {"generation": generation, "managedFields": [written(*write) for write in writes]}

    async def pages(path, _query):
        job = {"metadata": meta, "status": {"observedGeneration": 1}}
        yield {"items": [job] if path.endswith("/deadlinejobs") else []}

    check = await check_resources(Mock(pages=pages), Mock(settings=Settings()))
    assert check.result == result
    assert ("DeadlineJob b/a" in check.message) == (result == Result.FAILED)
