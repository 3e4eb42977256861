"""The savings on the page, and how often their reports are read."""

import asyncio
import re

import pytest

from kubepace.common.errors import TransientError
from kubepace.common.listener import HttpError
from kubepace.status.savings.window import day_of
from kubepace.status.web import reports
from kubepace.status.web.pages import Query, render
from kubepace.status.web.snapshot import Index
from tests.support.page import NOW, everything
from tests.support.savings_reports import a_month, listing


def page(stored, route="/reports/", **query):
    report = asyncio.run(reports.ReportCache().read(listing(stored), query, NOW))
    _, html = render(route, {}, Query(query), Index(everything(), NOW, None), NOW, report)
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_a_past_window_applies_to_every_figure():
    text = page(a_month(NOW), since="12d", until=str(day_of(NOW - 10 * 86400)))
    facts = (
        "(2 days in UTC)",
        "0.80* USD saved",
        "-48.0* GiB-hours A loss",
        "8 of 10 Deadlines met",
        "100.0 node-hours used By the whole cluster, observed for 24.0 of 48.0 hours (50%)",
        "an estimated 120.0 node-hours. The estimate is",
        "would have saved 0.50 USD",
        "network 20.00 80.00 60.00",
        "rack 12.0 1.0",
        "keep no state from this window",
    )
    assert [each for each in facts if each not in text] == []
    assert "Median wait" not in text


@pytest.mark.parametrize("route", ["/", "/reports/"])
def test_no_data_is_not_shown_as_zero(route):
    text = page([], route)
    assert ("No run" in text, "USD" in text, "core-hours" in text) == (True, False, False)


@pytest.mark.parametrize("query", [{"since": "soon"}, {"namespace": "../pods"}])
def test_a_bad_query_is_refused(query):
    with pytest.raises(HttpError, match="is not a"):
        page([], **query)


def test_readers_share_one_list_and_only_a_few_windows_are_kept():
    cache, lists = reports.ReportCache(), []

    def lister(window, namespace):
        lists.append(window.days)
        return listing([])(window, namespace)

    async def browse():
        await asyncio.gather(*(cache.read(lister, {"since": "1d"}, NOW) for _ in range(5)))
        for days in (*range(2, reports.MAX_WINDOWS_KEPT + 2), 1):
            await cache.read(lister, {"since": f"{days}d"}, NOW)

    asyncio.run(browse())
    assert lists == [*range(1, reports.MAX_WINDOWS_KEPT + 2), 1]


def test_a_list_that_breaks_off_leaves_the_last_whole_sums_and_says_why(monkeypatch):
    monkeypatch.setattr(reports, "MIN_AGE_SECONDS", 0)
    monkeypatch.setattr(reports, "AGE_FACTOR", 0)
    monkeypatch.setattr(reports, "PATIENCE_SECONDS", 60)
    cache = reports.ReportCache()

    async def broken(*_):
        yield a_month(NOW)[-1:]
        raise TransientError("no answer")

    async def browse():
        await cache.read(listing(a_month(NOW)), {}, NOW)
        return await cache.read(broken, {}, NOW + 5)

    report = asyncio.run(browse())
    assert (report.savings.total.runs, report.summed_at, report.problem) == (35, NOW, "no answer")
