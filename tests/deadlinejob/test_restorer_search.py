"""The search for pods to restore waits for the cache of DeadlineJobs, but not for ever."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.deadlinejob import restorer
from kubepace.kube.client import ApiError


@pytest.mark.parametrize(
    "answer",
    [{"return_value": False}, {"side_effect": ApiError(403, "no Role")}],
    ids=["constant deletions", "a refused namespace"],
)
async def test_many_pods_are_found_though_the_cache_is_never_known_to_be_full(answer, monkeypatch):
    pods = [SimpleNamespace(key=str(index)) for index in range(restorer.FEW_PODS + 1)]

    async def annotated_pods(*_):
        for pod in pods:
            yield pod

    monkeypatch.setattr(restorer, "annotated_pods", annotated_pods)
    monkeypatch.setattr(restorer, "SEARCH_RETRY_SECONDS", 0)
    searching = restorer.Restorer.__new__(restorer.Restorer)
    searching._kube = Mock()
    searching._manager = Mock(bodies=lambda _: [], has_caught_up=AsyncMock(**answer))
    assert await asyncio.wait_for(searching._unclaimed_pods(""), 30) == pods
