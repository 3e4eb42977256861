"""What the page says and whom it admits, over HTTP."""

import html
import re

import pytest
import requests
from pydantic import ValidationError

from kubepace.api.settings import Settings
from tests.status.terminal.objects import policy
from tests.status.workloads import page_with_a_run, stored
from tests.support.page import (
    NOW,
    PATHS,
    at,
    condition,
    held_job,
    job,
    job_at_risk,
    on,
    serving_page,
)

TOKEN = "a long token"


@pytest.fixture
def guarded(source, tmp_path):
    (tmp_path / "tokens").write_text(f"older\n{TOKEN}\n")
    with serving_page(source, token_file=tmp_path / "tokens") as address:
        yield address


def text_of(address, status=200):
    reply = requests.get(address, timeout=20)
    assert reply.status_code == status, reply.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", reply.text)).split())


def status_of(address, method="GET", **how):
    return requests.request(method, address, timeout=20, **how).status_code


def test_it_is_off_until_configured_and_needs_a_token_off_loopback():
    assert Settings().status_page is None
    assert Settings.model_validate({"statusPage": {}}).status_page.port == 8090
    with pytest.raises(ValidationError, match="tokenFile is required"):
        Settings.model_validate({"statusPage": {"address": "0.0.0.0"}})


OVERDUE = [condition("DeadlineMet", "False", "Missed")]
NO_FORECAST = [condition("AtRisk", "Unknown", "NoForecast")]


@pytest.mark.parametrize(
    ("jobs", "headline"),
    [
        ([], "Nothing needs attention"),
        ([job("a"), job("b")], "Every job is on course for its deadline"),
        ([held_job("a")], "Every job is on course for its deadline 1 waiting by plan"),
        ([held_job("a", start=-5)], "1 job is late or at risk"),
        ([job("a"), job_at_risk("b")], "1 job is at risk of ending late"),
        ([job("a", due=-1, conditions=OVERDUE), job_at_risk("b")], "2 jobs are late or at risk"),
        ([job("a"), job("b", conditions=NO_FORECAST)], "1 job has no firm forecast, 1 on course"),
        ([job("a", predictedFinish=at(62))], "1 job has no firm forecast"),
        ([job("a", due=-5)], "1 job is late or at risk"),
        ([job("a", due=-5, conditions=OVERDUE)], "1 job is late 1 late or failed"),
        ([job("a") | {"status": {}}], "1 job has no firm forecast"),
        ([job("a", due=-1, phase="Failed", finishedAt=at(-2))], "and 1 ended late or failed"),
        ([job("a", phase="Failed", finishedAt=at(-1)), job_at_risk("b")], "has failed, and 1 job"),
    ],
)
def test_the_headline_says_whether_all_will_be_in_time(source, url, jobs, headline):
    source.show_jobs(jobs)
    assert headline in text_of(url)


def test_a_stale_snapshot_is_never_called_on_course(source, url):
    source.show_jobs([job("a")])
    source.change(stale_reason="the operator cannot reach the API server")
    text = text_of(url)
    assert "Cannot tell whether everything is on time" in text
    assert "This may be out of date: the operator cannot reach the API server" in text


def test_trouble_with_another_kind_is_at_the_top(source, url):
    source.show_jobs([job("a")])
    scaler = source.snapshot.bodies["LoadScaler"][0]
    scaler["status"]["conditions"] = [condition("AtMaximum", "True", "AtMaximum", "It needs 7")]
    text = text_of(url)
    assert "but something else needs attention" in text
    assert "It needs 7" in text


def test_advice_comes_with_the_command_that_applies_it(source, url):
    text = text_of(url)
    assert "Raise cpu.max to 2.6, or move the deadline to 06:25" in text
    assert "patch deadlinejob settlement" in text

    # An edit of its DeadlineJob would be put back.
    adopted = job_at_risk("job-report")
    adopted["metadata"]["labels"] = {"kubepace.io/adopted-uid": "1"}
    adopted["spec"] = {"deadline": "2h", "cpu": {"max": "2"}, "jobRef": {"name": "report"}}
    source.show_jobs([adopted])
    assert re.search("annotate job report .*kubepace.io/cpu-max=2", text_of(url))


@pytest.mark.parametrize(
    ("path", "facts"),
    [
        ("/", ["2.80* USD saved", "77.0* core-hours", "would have saved 1.75 USD"]),
        ("/status/jobs", ["settlement At risk 31% plan 50%", "25m late", "render-0"]),
        ("/job/batch/backup", ["52% copied", "Raised the CPU to 1.2"]),
        ("/", ["2 paced jobs run on 1 node, and 1 job waits by plan. It starts by"]),
        ("/status/jobs?show=held", ["Waiting by plan 1", "archive Held Waits by plan"]),
        ("/job/batch/archive", ["1 pod waits by plan, at most until", "Submitted"]),
        ("/job/batch/settlement", ["Node From Until node1", "Still there"]),
        ("/status/plan", ["1 node in use 2 at the peak", "in 1h 24m", "in 1h 29m", "has room"]),
        (
            "/status/bandwidth",
            ["mappers shuffle 100 Mbit/s 61 Mbit/s 4 10 Mbit/s", "Bill so far 120"],
        ),
        ("/status/replicas", ["3 of 3 1 to 5 allowed 58% \N{EN DASH}"]),
        ("/status/hosts", ["1 used 1 starting 1 off", "9.5 of 16 16 of 64 GiB", "render-0"]),
        ("/host/node2", ["Used for 1h Idle for 1h Stopping for 1h Off for 1h"]),
        ("/status/requests", ["render Attended", "node3", "0/3 nodes are available"]),
        ("/reports/", ["Stopping for 1h Off for 1h 25% 25% 25% 0", "210.00", "rack 42.0 3.5"]),
        ("/reports/?since=30d&namespace=shop", ["30 of 30", "workflow/etl 30 240.0 0.0 7.50"]),
    ],
)
def test_each_page_has_its_facts(url, path, facts):
    text = text_of(url + path)
    assert [each for each in facts if each not in text] == []


def test_resources_that_no_operator_has_seen_yet_are_shown(source, url):
    bodies = source.snapshot.bodies.items()
    source.change(bodies={kind: [b | {"status": {}} for b in each] for kind, each in bodies})
    assert {status_of(url + path) for path in PATHS} == {200}


def test_a_job_that_cannot_be_read_hides_no_other(source, url):
    source.show_jobs([job("odd") | {"spec": {"from": "a later release"}}, job("plain")])
    assert "odd" in text_of(f"{url}/job/batch/odd")
    assert "plain Running 52%" in text_of(f"{url}/status/jobs")


def test_it_pages_filters_and_searches(source, url):
    source.show_jobs([*(job(f"job-{n:03}") for n in range(120)), job_at_risk("z-last")])

    def names(query):
        return re.findall(r"batch/ (\S+)", text_of(f"{url}/status/jobs?{query}"))[:-1]

    assert names("")[:2] == ["z-last", "job-000"]
    assert names("page=3") == names("page=99") == [f"job-{n:03}" for n in range(99, 120)]
    assert names("show=at-risk") == ["z-last"]
    assert names("q=BATCH+b-11&show=on-course") == [f"job-{n}" for n in range(110, 120)]
    assert "Nothing matches" in text_of(f"{url}/status/jobs?q=other")


def test_the_plan_is_paged_and_searched_and_a_crowded_node_says_what_it_leaves_out(source, url):
    spread = [job(f"job-{n:02}", nodes=[on(f"node-{n:02}", -9)]) for n in range(30)]
    crowd = [job(f"crowd-{n}", nodes=[on("node-00", -9)]) for n in range(99)]
    source.show_jobs([*spread, *crowd, *(held_job(f"wait-{n:02}", 9 + n) for n in range(30))])

    def shown(query):
        text = text_of(f"{url}/status/plan?{query}")
        return re.findall(r"(?:node|wait)-\d+", text), text

    names, text = shown("")
    assert names == [f"{kind}-{n:02}" for kind in ("node", "wait") for n in range(25)]
    assert "The shading stands for 84 more jobs" in text
    assert shown("page=2&held=2")[0] == [
        f"{kind}-{n}" for kind in ("node", "wait") for n in range(25, 30)
    ]
    assert shown("q=JOB-07")[0] == shown("q=node-07")[0] == ["node-07"]
    assert "30 nodes in use" in shown("q=wait-03")[1]


def test_an_empty_plan_says_what_would_appear(source, url):
    source.show_jobs([])
    assert "Nodes appear here when a paced job" in text_of(f"{url}/status/plan")
    assert "paced job" not in text_of(url)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/status/jobs?page=two", 400, "page: must be a number"),
        (f"/status/jobs?q={'x' * 401}", 400, "at most 400 characters"),
        ("/host/node9", 404, "no machine node9"),
        ("/job/other/backup", 404, "no job other/backup"),
        ("/assets/server.py", 404, "no such route"),
    ],
)
def test_a_wrong_address_names_its_fault(url, path, status, cause):
    assert cause in text_of(url + path, status)


def test_a_trailing_slash_and_the_bare_status_lead_to_their_page(guarded):
    pages = {f"{path}/": path for path in PATHS if not path.endswith("/")}
    for given, page in (pages | {"/status": "/", "/status/": "/"}).items():
        reply = requests.get(f"{guarded}{given}?q=a%26b&secret=older", timeout=20)
        assert (reply.status_code, reply.url) == (200, f"{guarded}{page}?q=a%26b")
        assert reply.history[0].headers["Location"].startswith(".")


def test_it_only_reads(url):
    assert status_of(url, "HEAD") == 200
    assert {status_of(url, each) for each in ("POST", "PUT", "PATCH", "DELETE")} == {405}


def test_without_a_token_only_loopback_may_be_named(url):
    assert status_of(url, headers={"Host": "localhost:9999"}) == 200
    assert status_of(url, headers={"Host": "pages.example"}) == 403


def test_every_route_needs_the_token(guarded):
    assert {status_of(guarded + path) for path in (*PATHS, "/assets/page.js")} == {401}
    assert status_of(guarded, auth=("me", "wrong")) == 401
    assert status_of(guarded, params={"secret": "wr\u00f6ng"}) == 401
    assert status_of(guarded, auth=("me", TOKEN)) == 200
    assert status_of(guarded, headers={"Authorization": "Bearer older"}) == 200


def test_a_secret_leaves_no_trace_and_its_cookie_ends_with_it(guarded, tmp_path, caplog):
    caplog.set_level("DEBUG")
    visitor = requests.Session()
    reply = visitor.get(f"{guarded}/status/jobs?secret=older", timeout=20)
    assert visitor.get(f"{guarded}/status/jobs?secret=older&page=0", timeout=20).status_code == 400
    ours = [each.getMessage() for each in caplog.records if not each.name.startswith("urllib3")]
    assert ours
    assert "older" not in f"{reply.text} {reply.headers} {ours}".replace("placeholder", "")
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert visitor.get(guarded, timeout=20).status_code == 200

    (tmp_path / "tokens").write_text(TOKEN)
    assert visitor.get(guarded, timeout=20).status_code == 401


def test_a_run_counts_once_and_its_jobs_return_without_its_history(source, url):
    source.snapshot = page_with_a_run(int(NOW), at_risk=True)
    text = text_of(url)
    assert text.startswith("(1) Overview")
    assert "1 workflow run is at risk of ending late 1 at risk batch/ nightly" in text
    text = text_of(f"{url}/status/jobs?q=transform-1")
    assert "Workflow run today At risk in transform 2 of 4 steps 500m in 2 jobs" in text
    assert "Step transform of nightly, run today" in text_of(f"{url}/job/batch/transform-1")
    text = text_of(f"{url}/workflow/batch?name=nightly&run=monday")
    assert ("Step check failed" in text, "have been deleted" in text) == (True, True)
    assert "no run sunday" in text_of(f"{url}/workflow/batch?name=nightly&run=sunday", 404)
    assert status_of(f"{url}/workflow/other?name=nightly") == 404
    assert status_of(f"{url}/workflow/batch") == 404
    source.change(workflows=[])
    assert "2 jobs are at risk" in text_of(url)


def test_a_policy_shows_its_counts_and_reasons(source, url):
    source.change(bodies={"PacingPolicy": [stored(policy(), NOW)]})
    assert "scene-batch Recommend 300 298 2 2 Hook shop/job/migrate" in text_of(url)
