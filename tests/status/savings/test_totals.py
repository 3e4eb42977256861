"""The window, the sums and the exports of savings."""

import csv
import io
from datetime import date

import pytest

from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError
from kubepace.status.savings import text
from kubepace.status.savings.export import as_csv, as_document
from kubepace.status.savings.totals import Savings
from kubepace.status.savings.window import parse_window
from tests.support.savings_reports import a_month, freed, reports, workload

NOW = parse_time("2027-01-13T18:00:00Z")


def summed(stored, since="7d", until=None, **limits):
    savings = Savings(parse_window(since, until, NOW), **limits)
    savings.add(stored)
    return savings


def document(*arguments, **limits):
    return as_document(summed(*arguments, **limits), None, NOW)


def csv_rows(stored):
    return list(csv.DictReader(io.StringIO(as_csv(summed(stored), NOW))))


@pytest.mark.parametrize(
    ("since", "until", "first", "last"),
    [
        (None, None, 7, 13),
        ("1d", None, 13, 13),
        ("1w", None, 7, 13),
        ("24h", None, 12, 13),
        ("90m", None, 13, 13),
        ("12d", "7d", 2, 6),
        (None, "2027-01-10", 4, 10),
        ("2027-01-05T00:30:00+02:00", "2027-01-31", 4, 31),
    ],
)
def test_a_window_is_whole_days_in_utc(since, until, first, last):
    window = parse_window(since, until, NOW)
    assert (window.first, window.last) == (date(2027, 1, first), date(2027, 1, last))


@pytest.mark.parametrize(
    "since", ["7", "-1d", "2027-02-30", "0001-01-01", "99999w", "9" * 30 + "h"]
)
def test_a_bad_window_names_its_flag(since):
    with pytest.raises(TerminalError, match=r"--since: .* is not a duration such as 7d"):
        parse_window(since, None, NOW, "--")


def test_a_window_cannot_end_before_it_starts():
    with pytest.raises(TerminalError, match="start on 2027-01-14, after its end on 2027-01-13"):
        parse_window("2027-01-14", None, NOW)


@pytest.mark.parametrize("ago", range(7))
@pytest.mark.parametrize("days", [1, 2, 7, 8, 20])
def test_every_figure_covers_exactly_the_days_of_the_window(days, ago):
    found = document(a_month(NOW), f"{days + ago}d", f"{ago}d")
    total = found["total"]
    assert (total["runs"], total["deadlinesMet"], total["failed"]) == (5 * days, 4 * days, days)
    assert total["saved"]["coreHoursFreed"] == 11 * days
    assert total["saved"]["gibHoursFreed"] == -24 * days
    assert total["saved"]["money"] == {"USD": pytest.approx(0.4 * days)}
    assert total["forecast"]["money"] == {"USD": 0.25 * days}
    assert found["bandwidth"][0]["saved"] == 30 * days
    assert found["power"] == [{"pool": "rack", "hoursOff": 6 * days, "kwhSaved": 0.5 * days}]
    assert found["nodes"]["used"] == 50 * days
    assert found["nodes"]["hoursInWindow"] == 24 * days - (0 if ago else 6)


def test_what_was_not_measured_is_null():
    assert [document([])[key] for key in ("total", "nodes", "workloads")] == [None, None, []]
    day = {"workloads": [workload("job/a", 1, 0, 1)], "power": [{"pool": "rack", "hoursOff": 1}]}
    found = document(reports("a", NOW, {0: day}))
    assert (found["total"]["saved"], found["power"][0]["kwhSaved"]) == (None, None)
    assert csv_rows(reports("a", NOW, {0: day}))[0]["saved_money"] == ""


def test_currencies_are_not_added():
    day = {"workloads": [workload("cronjob/a", saved=freed((1, 2), (1, 1), 3))]}
    stored = [*reports("a", NOW, {0: day}), *reports("a", NOW, {5: day, 6: day}, "EUR")]
    assert text.money(summed(stored).total.saved) == "6.00 EUR, 3.00 USD"
    assert [(r["saved_money"], r["currency"]) for r in csv_rows(stored)] == [
        ("6", "EUR"),
        ("3", "USD"),
    ]


def test_nodes_count_once_and_an_estimate_is_set_against_its_own_days():
    longer = {0: {"nodes": {"used": 30, "hoursObserved": 10, "withoutKubepace": 40}}}
    shorter = {back: {"nodes": {"used": 6, "hoursObserved": 2}} for back in (0, 1)}
    nodes = summed([*reports("a", NOW, longer), *reports("b", NOW, shorter)]).nodes(NOW)
    assert text.observed(nodes) == "12.0 of 162.0 hours (7%)"
    assert nodes.used == 36
    assert "40.0 node-hours, against 30.0 used on" in text.without_kubepace(nodes)


def test_a_bound_on_the_rows_changes_no_total_and_no_named_row():
    def day(back):
        saved = freed((1, 2), (1, 1), 1)
        names = ("cronjob/a", *(f"job/{back}-{n}" for n in range(50)))
        return {"workloads": [workload(name, saved=saved) for name in names]}

    stored = reports("a", NOW, {back: day(back) for back in range(7)})
    bounded = document(stored, max_workloads=10)
    runs = {row["workload"]: row["runs"] for row in bounded["workloads"]}
    assert (len(runs), runs["cronjob/a"], sum(runs.values())) == (11, 7, 357)
    assert bounded["total"] == document(stored)["total"]


def test_a_report_that_cannot_be_read_is_named_and_hides_no_other():
    broken = reports("odd", NOW, {0: {"workloads": "many"}})
    found = document([*broken, *a_month(NOW)])
    assert (found["unreadable"], found["total"]["runs"]) == (["odd/week-2027-01-11"], 35)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((e, f"'{e}") for e in ("=1+1", "+a", "-a", "@a", "1e5", "2027-01-05", "007", "true")),
        *((each, each) for each in ("team-1", "marketing", 'a,"b"', "cronjob/1e5")),
        ("mar-1", "'mar-1"),
        ("\t=1", "' =1"),
        ("workflow/a;=1", "workflow/a;'=1"),
    ],
)
def test_in_csv_names_stay_text_and_losses_stay_numbers(name, cell):
    day = {"workloads": [workload(name, saved=freed((20, 10), (1, 1), -0.00002))]}
    (row,) = csv_rows(reports(name, NOW, {0: day}))
    assert (row["namespace"], row["name"]) == (cell, cell)
    assert (row["saved_money"], row["saved_core_hours_freed"]) == ("-0.00002", "-10")


@pytest.mark.parametrize(
    ("amount", "shown"), [(-0.00042, "-0.00042"), (-1e-15, "0.00"), (1234.567, "1,234.57")]
)
def test_a_small_loss_does_not_read_as_zero(amount, shown):
    assert text.figure(amount, 2) == shown
