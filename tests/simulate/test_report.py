"""A report as tables, as JSON and as a page."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from kubepace.simulate.report import (
    Assumption,
    Axis,
    Comparison,
    Measure,
    Row,
    SimulationReport,
    Timeline,
    print_report,
    report_json,
    report_page,
)

MARKUP = '"><script>alert(1)</script>[bold]\x1b[2J\udcff'


def report(words="plain"):
    measures = [Measure("hours", f"Hours {words}"), Measure("memory", "Memory")]
    rows = [
        Row("as_ran", "As it ran", {"hours": 2000.0, "memory": None}),
        Row("kubepace", words, {"hours": 1500.0, "memory": None}),
    ]
    return SimulationReport(
        kind="jobs",
        subject=words,
        findings=[words],
        comparisons=[Comparison("pacing", words, measures, rows, charted=["hours", "memory"])],
        assumptions=[Assumption("slack", 2.0, f"Slack is 2, {words}.", "--slack")],
        notes=[words],
        timelines=[Timeline(words, words, {words: [(0, 1.0), (60, 2.0), (600, None)]})],
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, sorted(name for name, _ in attrs)))

    def handle_data(self, data):
        self.words.append(data)


def test_the_table_shows_what_is_unknown_as_a_dash_and_ends_with_the_assumptions(capsys):
    print_report(report())
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Hours", "plain", "2,000.0", "1,500.0"] in rows
    assert ["Memory", "-", "-"] in rows
    assert ["-", "Slack", "is", "2,", "plain.", "(--slack)"] in rows


def test_markup_and_escape_codes_stay_text_in_a_terminal(capsys):
    print_report(report(MARKUP))
    printed = capsys.readouterr().out
    assert r"[bold]\x1b[2J" in printed
    assert "\x1b" not in printed


def test_json_has_every_measure_of_every_row():
    document = json.loads(report_json(report()))
    ours = document["comparisons"]["pacing"]["rows"]["kubepace"]
    assert ours == {"label": "plain", "hours": 1500, "memory": None}
    assert document["assumptions"]["slack"]["value"] == 2


def test_markup_changes_nothing_but_the_words_of_the_page():
    plain, marked = Page(report_page(report())), Page(report_page(report(MARKUP)))
    assert marked.tags == plain.tags
    assert any("<script>alert(1)</script>" in words for words in marked.words)


def test_the_page_stands_alone_and_draws_only_what_is_known():
    text = report_page(report())
    page = Page(text)
    assert not {"src", "href"} & {name for _, names in page.tags for name in names}
    assert "url(" not in text
    assert [tag for tag, _ in page.tags].count("svg") == 2
    assert "-25%" in page.words


def test_a_gap_is_not_drawn_as_zero():
    [timeline] = report().timelines
    gapped = replace(timeline, lines={"a": [(0, 1.0), (10, None), (20, 1.0), (30, None)]})
    [path] = re.findall(
        r'<path d="([^"]*)" class="line', report_page(replace(report(), timelines=[gapped]))
    )
    assert re.findall("[A-Z]", path) == ["M", "H", "M", "H"]


@pytest.mark.parametrize("values", [[], [0], [0.003], [7, 1e9], [-4, 3], [-2]])
def test_an_axis_covers_its_values_with_few_ticks(values):
    axis = Axis(values, 0, 100)
    assert 2 <= len(axis.ticks) <= 9
    assert all(0 <= axis.at(value) <= 100 for value in values)


def test_a_negative_bar_reaches_left_from_the_zero_of_the_others():
    wait = Measure("wait", "Wait")
    rows = [Row("a", "A", {"wait": -10.0}), Row("b", "B", {"wait": 20.0})]
    chart = report_page(
        replace(report(), comparisons=[Comparison("c", "C", [wait], rows, ("wait",))])
    )
    bars = re.findall(r'<rect [^>]*width="([\d.]+)"[^>]* x="([\d.]+)"', chart)
    assert bars == [("100.0", "0.0"), ("200.0", "100.0")]
