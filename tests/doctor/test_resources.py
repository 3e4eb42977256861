"""The doctor finds a status that has stopped following its spec, though nothing says why."""

import time
from unittest.mock import Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.doctor.check import Result
from kubepace.doctor.resources import check_resources


def written(seconds_ago, **more):
    return {"time": format_time(time.time() - seconds_ago), **more}


@pytest.mark.parametrize(
    ("generation", "writes", "result"),
    [
        (2, [written(600), written(1, subresource="status")], Result.FAILED),
        (2, [], Result.FAILED),
        (2, [{"time": None}], Result.FAILED),
        (2, [written(600), written(5)], Result.PASSED),
        (1, [written(600)], Result.PASSED),
    ],
)
async def test_a_status_must_follow_an_edit(generation, writes, result):
    meta = {"name": "a", "namespace": "b", "creationTimestamp": written(900)["time"]}
    meta |= {"generation": generation, "managedFields": writes}

    async def pages(path, _query):
        job = {"metadata": meta, "status": {"observedGeneration": 1}}
        yield {"items": [job] if path.endswith("/deadlinejobs") else []}

    check = await check_resources(Mock(pages=pages), Mock(settings=Settings()))
    assert check.result == result
    assert ("DeadlineJob b/a" in check.message) == (result == Result.FAILED)
