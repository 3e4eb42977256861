"""What the page and the terminal say of jobs that have failed, are late, or were only watched."""

import html
import re

import pytest

from kubepace.api.units import format_time
from kubepace.status.summary import Health, as_of, summarize, trouble_first
from kubepace.status.web.pages import Query, render
from kubepace.status.web.snapshot import Index, Snapshot
from tests.status.terminal import test_views as terminal
from tests.status.workloads import page_with_a_run
from tests.support.page import NOW, at, condition, everything, job, job_at_risk

JOB_PAGE = "/job/{namespace}/{name}"
RERUN = f"find the cause, and run it again before {at(60)}"


def failed(name, ended=-1, due=60):
    why = [condition("Stalled", "True", "JobFailed", "It exited with 1")]
    why.append(condition("DeadlineMet", "False", "JobFailed", "It exited with 1"))
    end = {"phase": "Failed", "finishedAt": at(ended), "advice": {"message": RERUN}}
    return job(name, due=due, conditions=why, **end)


def overdue(name, due):
    return job(name, due=due, conditions=[condition("DeadlineMet", "False", "Missed")])


def late(name, ended):
    why = [condition("DeadlineMet", "False", "Late", "Finished 5m after the deadline")]
    return job(name, due=ended - 5, phase="Succeeded", finishedAt=at(ended), conditions=why)


def rendered(shown, route="/", name=None, status=200, **query):
    snapshot = shown if isinstance(shown, Snapshot) else Snapshot(bodies={"DeadlineJob": shown})
    names = {"namespace": "batch", "name": name} if name else {}
    code, page = render(route, names, Query(query), Index(snapshot, NOW, None), NOW)
    assert code == status
    return page


def text(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def in_terminal(body, kind="DeadlineJob"):
    return terminal.words(terminal.detailed(body | {"kind": kind}))


def ids(page, prefix):
    return re.findall(rf'id="{prefix}-batch-(\w+)-\d"', page)


def test_a_failure_is_trouble_until_its_deadline_passes():
    jobs = [job("fine"), failed("crash")]
    page = rendered(jobs)
    assert 'class="headline bad"' in page
    assert "1 job has failed, with time left to run it again" in text(page)
    assert ids(page, "risk") == ["crash"]
    assert re.search(
        "Find the cause, .* It exited with 1 .* Left to run it again (59m|1h)", text(page)
    )
    assert "What to change find the cause" in in_terminal(jobs[1])

    snapshot = Snapshot(bodies={"DeadlineJob": jobs[1:]})
    later = Index(snapshot, NOW + 3601, Index(snapshot, NOW, None))
    assert (later.troubles, later.headline()[0]) == ([], "warn")
    summary = summarize("DeadlineJob", jobs[1])
    healths = [as_of(summary, NOW + each).health for each in (3590, 3601)]
    assert healths == [Health.TROUBLE, Health.WARNING]


@pytest.mark.parametrize(("left", "tone"), [(600, "bad"), (-600, "warn")])
def test_so_is_a_failed_run_of_a_workflow(left, tone):
    [history] = page_with_a_run(int(NOW)).workflows
    history.status.runs = [next(run for run in history.status.runs if run.run == "monday")]
    history.status.runs[0].deadline_at = NOW + left
    page = rendered(Snapshot(bodies={}, workflows=[history]))
    assert f'class="headline {tone}"' in page
    assert ("Left to run it again 10m" in text(page)) == (left > 0)


def test_a_job_that_can_be_saved_comes_before_those_that_are_overdue():
    spent = job("spent", due=5, conditions=[condition("AtRisk", "True", "ReserveSpent")])
    jobs = [*(overdue(f"old{n}", -9 * n) for n in (3, 1, 2)), spent, job_at_risk("savable")]
    page = rendered([*jobs, job("fine")])
    assert ids(page, "risk") == ["savable", "spent", "old1"]
    assert "2 more in trouble" in page
    listed = sorted((summarize("DeadlineJob", each) for each in jobs), key=trouble_first)
    assert [each.name for each in listed] == ["savable", "spent", "old1", "old2", "old3"]
    assert ids(page, "job") == [*(each.name for each in listed), "fine"]


def test_late_or_failed_has_running_jobs_too_and_the_newest_first():
    ended = [late("a", -30), failed("b", -20), late("c", -10), failed("d", -40, due=-35)]
    jobs = [*ended, overdue("e", -2), job_at_risk("f"), job("g")]
    page = rendered(jobs, "/status/jobs", show="missed")
    assert ids(page, "job") == ["e", "c", "b", "a", "d"]
    assert "At risk 1 On course 1 Late or failed 5" in text(page)
    assert "batch/ c Late" in text(page)
    assert "Succeeded" not in page
    assert "DeadlineJob c in batch: Late" in in_terminal(ended[2])
    listed = sorted((as_of(summarize("DeadlineJob", e), NOW) for e in ended), key=trouble_first)
    assert [each.name for each in listed] == ["b", "c", "a", "d"]


def test_the_counts_of_the_filters_follow_the_search():
    jobs = [job("etl1"), job("web"), late("etl2", -5), late("mail", -5), job_at_risk("other")]
    page = text(rendered(jobs, "/status/jobs", q="etl", show="at-risk"))
    assert "All 2 At risk 0 On course 1 Late or failed 1" in page
    assert "All 1 Used 1 Search" in text(rendered(everything(), "/status/hosts", q="node1"))


def test_a_budget_is_set_against_one_period():
    snapshot = everything()
    [pool] = snapshot.bodies["BandwidthPool"]
    pool["spec"] |= {"budget": 60, "groups": [{"name": "mappers", "hosts": ["a"]}]}
    pool["status"]["cost"] = "150"
    pool["status"]["groups"][0]["price"] = "7"
    for shown in (
        text(rendered(snapshot, "/status/bandwidth")),
        in_terminal(pool, "BandwidthPool"),
    ):
        assert "Each period 28 of a budget of 60" in shown
        assert "Bill so far 150" in shown


def test_nothing_is_called_missing_while_the_cache_loads():
    loading = Snapshot(bodies={}, is_loading=True)
    assert "Not found" not in rendered(loading, JOB_PAGE, "backup", status=503)
    assert "There is no DeadlineJob" not in rendered(loading, "/status/jobs")
    assert "Not found" in rendered(Snapshot(bodies={}), JOB_PAGE, "backup", status=404)


def test_a_card_has_one_time_zone_and_one_notation_of_cpu():
    due = format_time(terminal.NOW + 1800)
    advice = {"message": f"move the deadline to {due}", "deadline": due}
    body = job_at_risk("a", f"Not done by {due} or 2026-13-45T00:00:00Z", cpu="120m", advice=advice)
    body["spec"]["timeZone"] = "Asia/Tokyo"
    page = rendered([body], JOB_PAGE, "a")
    # The script shows each of these elements in the reader's zone.
    assert due not in re.sub("<time .*?</time>", "", page)
    assert page.count(f'<time datetime="{due}"') == 5
    assert "or 2026-13-45T00:00:00Z" in page
    shown = in_terminal(body)
    assert (due in shown, "UTC" in shown, shown.count("15:15:00 JST")) == (False, False, 3)
    assert '"deadline":"2026-12-26T15:15:00+09:00"' in shown
    for each in (text(page), shown):
        assert ("CPU 120m" in each, "0.12" in each) == (True, False)


def test_a_finished_job_that_was_only_watched_says_what_it_would_have_saved():
    gain = {
        "summary": "60% less CPU, 50% more memory if paced",
        "coreHours": {"held": 2.5, "asWritten": 2.5, "ifPaced": 1.0},
        "memoryGibHours": {"held": 1.0, "asWritten": 1.0, "ifPaced": 1.5},
    }
    body = job("a", phase="Succeeded", finishedAt=at(-1), recommendedCpu="0", gain=gain)
    for shown in (text(rendered([body], JOB_PAGE, "a")), in_terminal(body)):
        assert "Would have saved 1.5 core-hours and -0.5 GiB-hours" in shown
        assert gain["summary"] in shown
        assert "recommended" not in shown.lower()
