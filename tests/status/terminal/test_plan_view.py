"""What `--plan` draws, and how a held job reads in the other views, with no cluster."""

import pytest
from rich.cells import cell_len

from kubepace.status.plan import Plan
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.listing import Listing
from kubepace.status.terminal.plan_view import PlanView, plan_document
from tests.status.terminal.objects import HOSTILE, held_job, job, job_on
from tests.status.terminal.test_views import NOW, cached, detailed, drawn, listed, words

BODIES = [
    job_on("one", "encode", NOW),
    job_on("two", "scrape", NOW, since=-900, predictedFinish=None),
    held_job("backup", NOW),
]


def plan_of(bodies):
    return Plan((cached(body).summary for body in bodies), NOW)


def planned(bodies, output=None, **screen):
    return drawn(
        lambda on: PlanView(plan_of(bodies), on, Arguments(output=output)).lines(), **screen
    )


def test_the_past_the_forecast_and_the_unknown_differ_without_colour():
    assert planned(BODIES, is_ascii=True).splitlines()[:15] == [
        "2 paced jobs run on 2 nodes, and 1 job waits by plan.",
        "",
        "Nodes in use",
        "    2            ##########|=================",
        "    1  ####################|=================",
        "       05:15:00           now        06:11:00",
        "",
        "NODE                                           FREE       JOBS NOW",
        "one    ####################|=================  ~06:10:00  encode",
        "two              ##########|?????????????????  unknown    scrape",
        "",
        "Held: No node has room",
        "NAME    PODS  STARTS BY  IN   DEADLINE",
        "backup  1     06:00:00   15m  06:15:00",
        "",
    ]


@pytest.mark.parametrize("width", [50, 80, 132])
def test_a_large_plan_fits_the_terminal_and_is_whole_only_when_wide(width):
    bodies = [job_on(f"{'long-' * 12}{n % 30:02}", f"job-{n}", NOW) for n in range(200)]
    bodies += [held_job(f"wait-{n}", NOW) for n in range(25)]
    text = planned(bodies, width=width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert ("and 10 more" in text, "and 5 more" in text, "long-19" in text) == (True,) * 3
    whole = planned(bodies, "wide", width=width).replace(",", " ").split()
    assert {body["metadata"]["name"] for body in bodies} <= set(whole)


def test_what_others_wrote_stays_text():
    text = planned([job_on(HOSTILE, "a", NOW), held_job("b", NOW, why=HOSTILE)], "wide", width=200)
    assert text.count(r"[bold red]x[/] \x1b[2J") == 2
    assert text.replace("\n", "").isprintable()


def test_the_document_tells_the_past_from_the_forecast():
    plan = plan_document(plan_of(BODIES))
    steps = [(each["from"][11:16], each["nodes"], each["forecast"]) for each in plan["nodesInUse"]]
    assert steps == [("05:15", 1, False), ("05:30", 2, False), ("06:10", 1, True)]
    assert [node["expectedFree"] for node in plan["nodes"]] == ["2026-12-26T06:10:00Z", None]
    assert plan["held"][0]["latestStart"] == "2026-12-26T06:00:00Z"


def test_a_held_job_reads_as_waiting_and_has_no_forecast_or_lag():
    assert "waits by plan, starts by 2026-12-26T06:00:00Z" in words(listed(BODIES))
    text = words(detailed(BODIES[2]))
    assert text.startswith("DeadlineJob backup in batch: Held No node has room Submitted")
    assert "Held 1 pod, at most until 06:00:00 UTC, in 15m" in text
    assert [each for each in ("!", "Forecast", "even pace") if each in text] == []


def test_a_jobs_details_list_its_nodes():
    assert "Nodes NAME FROM UNTIL one 05:15:00 still there" in words(detailed(BODIES[0]))


def test_a_listing_mentions_the_plan_only_if_there_is_one():
    def footer(bodies):
        summaries = [cached(body).summary for body in bodies]
        return drawn(
            lambda on: Listing(on, Arguments()).footer(summaries, summaries, NOW, is_current=True)
        )

    assert "and 1 job waits by plan. Add --plan" in footer(BODIES)
    assert footer([job("a", NOW)]) == "\n1 fine\n"


@pytest.mark.parametrize(
    ("given", "cause"),
    [("encode", "takes no name"), ("powernodes", "or kind"), ("-oname", "has no -o name")],
)
def test_what_does_not_go_with_the_plan_is_refused(run, given, cause):
    ran = run("status", "--plan", given)
    assert (ran.code, cause in ran.err) == (1, True)
