"""A workflow's runs as rows, and the timeline of one."""

import pytest
from rich.cells import cell_len

from kubepace.api.units import format_time
from kubepace.status.run_timeline import MAX_ROWS, RunTimeline
from kubepace.status.runs import Workflows, read_workflow
from kubepace.status.summary import Health, summarize
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.workflow_view import WorkflowView
from tests.status.terminal.objects import HOSTILE, holds, job
from tests.status.terminal.test_views import NOW, drawn, words
from tests.status.workloads import RISK, SHARE, step, step_job, stored, workflow


def folded(history, jobs, now=NOW):
    histories = [read_workflow(stored(history, NOW))] if history else []
    summaries = [summarize("DeadlineJob", stored(each, NOW - 600)) for each in jobs]
    return Workflows(histories, summaries, now)


def shown(history, jobs, arguments=None, **screen):
    runs = folded(history, jobs).runs

    arguments = arguments or Arguments()
    return drawn(lambda on: WorkflowView(runs, runs[0], on, arguments).lines(), **screen)


def test_a_run_is_one_row_and_a_retried_failure_is_no_trouble():
    history, jobs = workflow(NOW)
    own = step_job("own", NOW, "extract")
    own["spec"]["deadlineScope"] = "Step"
    *others, row = folded(history, [*jobs, own, job("plain", NOW)]).rows()
    assert [each.name for each in others] == ["own", "plain"]
    assert (row.name, row.state, row.health) == ("nightly", "Running", Health.FINE)
    assert row.details == (
        "run today: 2 of 4 steps done, 500m CPU, ends ~06:20 (25m early), due 06:45 UTC"
    )


def test_the_risk_of_a_run_names_its_step_once():
    [row] = folded(*workflow(NOW, at_risk=True)).rows()
    assert (row.state, row.trouble.message) == ("AtRisk", RISK)


def test_a_run_does_not_hide_a_stalled_job_or_a_dead_operator():
    history, jobs = workflow(NOW)
    stalled = [holds("Stalled", "True", "Forbidden", "No right")]
    [row] = folded(history, [*jobs, step_job("odd", NOW, "load", conditions=stalled)]).rows()
    assert (row.health, row.trouble.message) == (Health.TROUBLE, "Step load: No right")
    assert folded(history, jobs, NOW + 7200).rows()[0].state == "OutOfDate"
    assert folded(history, jobs[:2], NOW + 7200).rows()[0].health is Health.FINE


def test_a_failed_step_is_trouble_until_it_is_retried():
    history, jobs = workflow(NOW)
    history["status"]["runs"][0]["steps"][1] = step("check", "Failed", (10, 14, -2))
    [row] = folded(history, jobs).rows()
    assert (row.health, row.trouble.reason) == (Health.TROUBLE, "StepFailed")


def test_a_job_keeps_its_row_until_its_run_is_known_but_not_after_that_is_dropped():
    history, jobs = workflow(NOW)
    assert len(folded(None, jobs).rows()) == 4
    history["status"]["runs"][0] |= {"run": "later", "startedAt": format_time(NOW)}
    names = {row.name for row in folded(history, jobs).rows()}
    assert names == {"nightly", "transform-0", "transform-1"}


def test_the_newest_run_outlives_its_jobs_and_says_how_it_ended():
    history, _ = workflow(NOW)
    for expected in [("Late", "It missed its deadline"), ("Failed", "Step check failed")]:
        del history["status"]["runs"][0]
        [row] = folded(history, []).rows()
        assert (row.state, row.trouble.message, row.health) == (*expected, Health.WARNING)


def test_the_timeline_has_gaps_retries_fan_out_and_what_is_to_come():
    line = RunTimeline(folded(*workflow(NOW)).runs[0])
    assert [(each.name, each.state, each.describe()) for each in line.steps] == [
        ("extract", "Succeeded", ""),
        ("check", "Succeeded", "retried once"),
        ("transform", "Running", "4 jobs: 2 done, 2 running"),
        ("repair", "NotStarted", "not in every run"),
        ("load", "NotStarted", ""),
    ]
    start = NOW - 3600
    assert [[(at - start) / 60 for at in gap] for gap in line.gaps] == [[14, 19], [25, 30]]
    forecasts = [each.forecast for each in line.steps[2:]]
    assert forecasts == [(NOW, NOW + 1200), None, (NOW + 1500, NOW + 2100)]


def test_the_terminal_draws_each_step_in_its_place():
    text = shown(*workflow(NOW), is_ascii=True)
    lanes = {line.split()[0]: line[11:57] for line in text.splitlines()[8:] if line[:1].isalpha()}
    assert lanes["extract"] == "#### ..  ..                                  |"
    assert lanes["check"] == "    x..##..                                  |"
    assert lanes["transform"] == "     ..  ..############=======               |"
    assert f"transform-0 250m {SHARE}" in words(text)
    assert "workflow/nightly --run=yesterday -n batch" in text


@pytest.mark.parametrize("width", [50, 80, 132])
def test_names_stay_text_within_the_terminal(width):
    text = shown(*workflow(NOW, HOSTILE * 3, HOSTILE, "進捗" * 60 + HOSTILE), width=width)
    assert text.replace("\n", "").isprintable()
    wide = [line for line in text.splitlines() if cell_len(line) > width]
    assert [line for line in wide if not line.startswith("Another run: ")] == []


def test_five_thousand_jobs_take_few_bars_and_lines():
    history, jobs = workflow(NOW)
    wide = step("wide", "Succeeded", *((n // 100, n // 100 + 1) for n in range(4500)))
    many = [step(f"s{n}", "Succeeded", (1, 2)) for n in range(490)]
    history["status"]["runs"][0]["steps"] += [wide, *many]
    line = RunTimeline(folded(history, jobs).runs[0])
    assert line.steps[3].describe() == "4,500 jobs, up to 100 at once: 4,500 done"
    assert len(line.bars(line.steps[3])) == MAX_ROWS
    text = shown(history, jobs)
    assert ("456 more steps" in text, "\ntransform " in text) == (True, True)
    assert "\ns0 " in shown(history, jobs, Arguments(output="wide"))
