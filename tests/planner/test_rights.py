"""The planner is on only while it has its rights and the operator may act."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.planner import controller
from kubepace.planner.index import PlanIndex
from tests.support.waiting import until


def planner_with(kube, **settings):
    index = PlanIndex(180.0, has_webhook=False)
    return controller.PlannerController(kube, Mock(), index, Settings(**settings)), index


@pytest.mark.parametrize(
    ("settings", "is_allowed", "why_off"),
    [
        ({}, True, None),
        ({}, False, controller.NO_RIGHTS),
        ({"mode": "Recommend"}, True, controller.RECOMMENDS),
        ({"planner": {"enabled": False}}, True, controller.DISABLED),
    ],
)
async def test_it_says_why_it_is_off(settings, is_allowed, why_off):
    kube = Mock(create=AsyncMock(return_value={"status": {"allowed": is_allowed}}))
    planner, index = planner_with(kube, **settings)
    await planner.check_rights()
    assert index.why_off == why_off


async def test_a_first_check_that_fails_is_repeated_soon(monkeypatch):
    monkeypatch.setattr(controller, "PERIOD", 0.01)
    monkeypatch.setattr(controller, "RIGHTS_PERIOD", 3600)
    kube = Mock(create=AsyncMock(side_effect=TransientError("the API server is away")))
    planner, index = planner_with(kube)
    await planner.check_rights()
    assert index.why_off is not None

    kube.create = AsyncMock(return_value={"status": {"allowed": True}})
    following = asyncio.create_task(planner.follow_rights())
    try:
        await until(lambda: index.why_off is None)
    finally:
        following.cancel()
