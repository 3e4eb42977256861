"""What is drawn, with no cluster."""

import io
import shlex

import pytest
import yaml
from rich.cells import cell_len
from rich.console import Console

from kubepace.api.units import parse_time
from kubepace.status.summary import SHOWN_KINDS, summarize
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.details import details
from kubepace.status.terminal.documents import as_document
from kubepace.status.terminal.listing import Listing
from kubepace.status.terminal.reader import CachedResource
from kubepace.status.terminal.screen import Screen
from tests.status.terminal.objects import HOSTILE, as_stored, every_kind, holds, job, job_at_risk

NOW = int(parse_time("2026-12-26T05:45:00Z"))
BODIES = {body["metadata"]["name"]: body for body in every_kind(NOW)}


def cached(body):
    body = as_stored(body)
    return CachedResource(summarize(body["kind"], body), "1", body)


def drawn(lines, width=80, is_ascii=False):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    screen = Screen(console, is_terminal=True, is_ascii=is_ascii)
    screen.write(lines(screen))
    return console.file.getvalue()


def detailed(body, arguments=None, **screen):
    return drawn(
        lambda on: details([cached(body)], [], on, arguments or Arguments(), NOW), **screen
    )


def listed(bodies, arguments=None, **screen):
    summaries = [cached(body).summary for body in bodies]
    return drawn(lambda on: Listing(on, arguments or Arguments()).table(summaries, NOW), **screen)


def words(text):
    return " ".join(text.split())


def commands(text):
    return [shlex.split(line) for line in text.splitlines() if line.lstrip().startswith("kubectl")]


def test_a_job_at_risk_leads_with_what_to_change():
    text = words(detailed(BODIES["encode"]))
    parts = [
        "DeadlineJob encode in batch: AtRisk ! NeedsMoreCpu: At cpu.max it needs 39m more",
        "What to change Raise cpu.max to 2.6, or move the deadline to 06:25",
        "Deadline 06:15:00 UTC, in 30m Forecast 06:24:00 UTC, 9m after the deadline",
        f"Done {'█' * 12}{'░' * 28} 31% Plan {'█' * 20}{'░' * 20} 50%",
        "05:35:00 AtMaximum",
        "05:25:00 Behind 500m to 1200m",
    ]
    assert [part for part in parts if part in text] == parts
    assert sorted(parts, key=text.index) == parts


def test_the_chart_shows_the_cpu_of_each_third():
    lines = detailed(BODIES["encode"]).splitlines()
    start = lines.index("CPU allocated") + 1
    assert [line.rstrip() for line in lines[start : start + 4]] == [
        "  2 ┤" + " " * 40 + "█" * 20,
        "    │" + " " * 20 + "▃" * 20 + "█" * 20,
        "    │" + " " * 20 + "█" * 40,
        "  0 ┤" + "█" * 60,
    ]
    assert lines[start + 4].split() == ["05:15:00", "05:45:00"]


def test_the_operators_mode_overrules_that_of_a_job():
    overruled = [holds("ModeOverridden", "True", "OperatorRecommends")]
    assert "in Recommend mode" in detailed(job("a", NOW, conditions=overruled))
    assert "in Recommend mode" not in detailed(job("a", NOW))


def test_times_are_in_the_zone_of_the_job():
    assert "07:15:00 CET" in detailed(job("a", NOW, {"timeZone": "Europe/Berlin"}))
    assert "06:15:00 UTC" in detailed(job("a", NOW, {"timeZone": "Nowhere"}))


def test_advice_that_has_outlived_the_risk_is_not_shown():
    assert "What to change" not in detailed(job_at_risk("a", NOW, conditions=[]))


def test_unknown_progress_is_not_drawn_as_none_done():
    text = words(detailed(job("a", NOW, progress=None, progressSummary=None)))
    assert "Done unknown" in text


@pytest.mark.parametrize(("status", "shown"), [({"progressGuess": 0.4}, "40%"), ({}, "25%")])
def test_an_estimate_comes_from_its_number_or_else_from_the_timeline(status, shown):
    body = job("a", NOW, progress=None, progressSummary="~40%", **status)
    assert f"{shown}, estimated from CPU time" in words(detailed(body))


@pytest.mark.parametrize(("field", "kind"), [("jobRef", "job"), ("podRef", "pod")])
def test_the_advice_for_a_labelled_object_changes_its_annotations(field, kind):
    body = job_at_risk("etl-1a2b3c4d", NOW, {field: {"name": "etl"}})
    assert {command[1] for command in commands(detailed(body))} == {"patch"}
    body["metadata"]["labels"] = {"kubepace.io/adopted-uid": "1a2b3c4d"}
    context = "it's $(mine); a b"
    head = ["kubectl", "annotate", kind, "etl", "-n", "batch", f"--context={context}"]
    assert commands(detailed(body, Arguments(context=context))) == [
        [*head, "--overwrite", "kubepace.io/cpu-max=2600m"],
        [*head, "--overwrite", "kubepace.io/deadline=2026-12-26T06:25:00Z"],
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("archive", "Ended 05:44:00 UTC, 31m before the deadline"),
        ("nightly", "05:44:00 1,290.5 - - archive"),
        ("etl", "load 4 10m 1m30s"),
        ("scene-batch", "Matched 300 Paced or watched 298 Skipped 2"),
        ("scene-batch", "2 Hook shop/job/migrate: It is a hook"),
        ("web", "Bill so far 12, against 40 at the top tier"),
        ("web", "servers 50M 31.2M 2/3"),
        ("scene-b", "n/web-1 servers 50M"),
        (
            "shop",
            "Replicas 3 desired, 0 ready, 1 to 5 allowed Load CPU 61% Scales up above CPU 75% or",
        ),
        ("scene-rack", "Saved 30.0 hours off, 3.4 kWh"),
        ("scene-a", "Allocatable cpu 8, memory 16.0Gi"),
        ("scene-a", "05:35:00 PoweringOn 5m 04:35:00 Off 1h"),
        ("render", "Reserved MACHINE TASKS scene-a 4"),
    ],
)
def test_each_kind_has_its_own_figures(name, expected):
    assert expected in words(detailed(BODIES[name]))


def test_every_kind_is_shown_before_it_has_a_status():
    assert {body["kind"] for body in BODIES.values()} == {kind.name for kind in SHOWN_KINDS}
    for body in BODIES.values():
        if body["kind"] != "BandwidthReport":
            text = detailed({key: value for key, value in body.items() if key != "status"})
            assert "NotSeen" in text
            assert "cannot read" not in text
            assert "None" not in text


def test_a_status_from_a_later_release_still_shows_its_trouble():
    text = detailed(job_at_risk("a", NOW, pace="Sideways"))
    assert "NeedsMoreCpu" in text
    assert "-o yaml shows everything" in text


@pytest.mark.parametrize("width", [50, 80, 132])
def test_only_commands_are_wider_than_the_terminal(width):
    bodies = [*BODIES.values(), job("a", NOW, progressLine="進捗" * 90 + " x" * 90)]
    text = "".join(detailed(body, width=width) for body in bodies) + listed(bodies, width=width)
    wide = [line for line in text.splitlines() if cell_len(line) > width]
    assert [line for line in wide if not line.startswith("    kubectl ")] == []


def test_ascii_is_enough():
    text = detailed(BODIES["backup"], is_ascii=True)
    assert text.isascii()
    assert f"{'#' * 24}{'.' * 16}  60%" in text


def test_what_others_wrote_stays_text():
    body = job_at_risk("a", NOW, conditions=[holds("AtRisk", "True", "R", HOSTILE)])
    for text in (detailed(body), listed([body]), listed([body], Arguments(output="wide"))):
        assert r"[bold red]x[/] \x1b[2J\x1b]0;title\x07 \u202e café" in text
        assert text.replace("\n", "").isprintable()
    for form in ("json", "yaml"):
        text = as_document([cached(body)], form, is_single=True)
        assert text.replace("\n", "").isprintable()
        assert yaml.safe_load(text) == as_stored(body)


@pytest.mark.parametrize("text", ["1e3", "12e45678", "y", "N", "On", "0o17", "089", "16:00"])
def test_yaml_quotes_what_kubectl_would_not_take_for_text(text):
    body = job("a", NOW, progressLine=text)
    assert f"progressLine: '{text}'" in as_document([cached(body)], "yaml", is_single=True)
