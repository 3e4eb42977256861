"""The page in a real browser."""

import re
from urllib.parse import quote

import pytest
import requests
from playwright.sync_api import expect

from tests.status.workloads import page_with_a_run
from tests.support.browser import chromium
from tests.support.loopback import Answer, serving
from tests.support.page import NOW, PATHS, everything, free_port, job, job_at_risk, on, serving_page

MARKUP = "\"'></title></svg><img src=x onerror=alert(1)><script>alert(2)</script>&amp;"
PHONE = {"width": 320, "height": 640}

expect.set_options(timeout=12_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may break the content security policy."""
    faults = []
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("dialog", lambda dialog: faults.append(dialog))
        opened.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield opened
    assert faults == []


def renamed(suffix):
    """The paths of `everything`, when each name has this suffix."""
    return [
        re.sub("(?<=settlement|...archive|.....node3)$", quote(suffix, safe=""), each)
        for each in PATHS
    ]


def test_markup_in_names_and_log_lines_stays_text_through_an_update(page, source, url):
    source.snapshot = everything(lambda name: name + MARKUP, said=MARKUP)
    page.goto(url)
    expect(page.locator(".advice")).to_have_text(MARKUP)
    page.get_by_role("link", name=f"backup{MARKUP}").click()
    expect(page.locator("samp")).to_have_text(MARKUP)

    source.show_jobs([job(f"backup{MARKUP}", progressLine="\x1b[2J\u202e{{7*7}}" + MARKUP)])
    expect(page.locator("samp")).to_have_text("\\x1b[2J\\u202e{{7*7}}" + MARKUP)
    assert page.title().startswith(f"backup{MARKUP}")
    assert page.locator("main img, body script").count() == 0


def test_a_bar_of_the_plan_is_past_up_to_now_and_leads_to_its_job(page, source, url):
    source.show_jobs([job("a", due=66, nodes=[on("one", -20)])])
    page.goto(f"{url}/status/plan")
    past, whole, now = (
        page.locator(f"#node-one {part}").evaluate("shape => shape.getBoundingClientRect()")
        for part in (".was", ".will", "line.present")
    )
    assert past["right"] == pytest.approx(now["x"], abs=2)
    assert past["width"] / whole["width"] == pytest.approx(20 / 80, abs=0.01)
    page.locator("#node-one .will").click()
    expect(page.locator("h1")).to_contain_text("batch/a")


@pytest.mark.e2e
def test_markup_stays_text_on_every_page(page, source, url):
    source.snapshot = everything(lambda name: name + MARKUP, said=MARKUP)
    for path in renamed(MARKUP):
        assert page.goto(url + path).status == 200
        assert MARKUP in page.inner_text("main"), path
        assert page.locator("main img, body script, [onerror]").count() == 0, path
    page.goto(f"{url}/status/jobs?q={quote(MARKUP)}&show={quote(MARKUP)}")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
    assert page.locator("main img, body script, [onerror]").count() == 0


@pytest.mark.e2e
def test_an_update_keeps_scroll_focus_selection_and_typing(page, source, url):
    jobs = [job(f"job-{n:02}") for n in range(45)]
    source.show_jobs(jobs)
    page.goto(f"{url}/status/jobs")
    page.get_by_role("searchbox").fill("half typed")
    link = page.get_by_role("link", name="job-30")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0

    source.show_jobs([*jobs[:2], job("job-02", due=70), *jobs[3:44], job_at_risk("job-44")])
    expect(page.locator("tbody th").first).to_have_text("batch/job-44")
    assert abs(page.evaluate("scrollY") - scrolled) < 10
    expect(link).to_be_focused()

    source.show_jobs([*jobs[:30], job_at_risk("job-30"), *jobs[31:]])
    expect(page.locator(".jobs tbody th")).to_have_text(
        [f"batch/job-{n:02}" for n in (30, *range(30), *range(31, 45))]
    )
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "batch/job-30"
    expect(page.get_by_role("searchbox")).to_have_value("half typed")


@pytest.mark.e2e
def test_selected_text_is_updated_and_a_command_stays_selected_whole(page, source, url):
    def advised(deadline):
        advice = {"message": f"move the deadline to {deadline}", "deadline": deadline}
        return [job_at_risk("a", advice=advice)]

    source.show_jobs([job("a")])
    page.goto(url)
    page.locator("h1").click(click_count=3)
    source.show_jobs(advised("2040-01-02T00:00:00Z"))
    expect(page.locator("h1")).to_have_text("1 job is at risk of ending late")
    expect(page.locator(".advice")).to_have_text("Move the deadline to Jan 2, 2040, 05:30:00")

    command = page.locator("code.command")
    command.click()
    source.show_jobs(advised("2040-01-02T01:00:00Z"))
    expect(command).to_contain_text("2040-01-02T06:30:00+05:30")
    assert page.evaluate("getSelection().toString()").strip() == command.inner_text()

    source.show_jobs([job_at_risk("a")])
    expect(command).to_contain_text("2600m")
    assert page.evaluate("getSelection().toString()").strip() == command.inner_text()


@pytest.mark.e2e
def test_a_job_appears_by_itself_once_the_cache_has_loaded(page, source, url):
    source.change(bodies={}, is_loading=True)
    page.goto(f"{url}/job/batch/a/")
    expect(page.locator("h1")).to_have_text("Loading")
    source.change(bodies={"DeadlineJob": [job("a")]}, is_loading=False)
    expect(page.locator("h1")).to_contain_text("batch/a")


@pytest.mark.e2e
def test_it_says_when_the_operator_is_away_and_recovers(page, source):
    port = free_port()
    with serving_page(source, port) as url:
        page.goto(f"{url}/status/replicas")
        page.get_by_text("Last decisions").click()
    expect(page.get_by_role("alert")).to_contain_text("The operator cannot be reached")
    source.change(is_standby=True)
    with serving_page(source, port):
        expect(page.locator("footer")).to_contain_text("This replica is on standby")
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.locator("details ol")).to_be_visible()


@pytest.mark.e2e
def test_it_follows_the_readers_colours_and_time_zone(page, source, url):
    def brightness(part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    source.show_jobs([job("a", deadlineAt="2040-01-02T00:00:00Z")])
    page.goto(url)
    expect(page.locator("[data-label=Deadline]")).to_have_text("Jan 2, 2040, 05:30:00")
    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 200 > 60 > brightness("backgroundColor")


@pytest.mark.e2e
@pytest.mark.parametrize("size", [PHONE, {"width": 900, "height": 700}])
def test_nothing_scrolls_sideways_even_with_long_names(page, source, url, size):
    source.snapshot = everything(lambda name: name + "x" * 240, said="y" * 1000)
    page.set_viewport_size(size)
    for path in renamed("x" * 240):
        assert page.goto(url + path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path


@pytest.mark.e2e
def test_ten_thousand_jobs_are_paged_and_searched_by_keyboard(page, source, url):
    source.show_jobs([job(f"job-{n:05}") for n in range(10_000)])
    page.goto(f"{url}/status/jobs")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_in_viewport()
    page.get_by_role("link", name="Next").press("Enter")
    expect(page.locator(".pager")).to_contain_text("51 to 100 of 10,000")
    page.get_by_role("link", name="Last").press("Enter")
    expect(page.locator(".jobs tbody th").last).to_have_text("batch/job-09999")
    page.get_by_role("searchbox").fill("04711")
    page.keyboard.press("Enter")
    expect(page.locator(".jobs tbody th")).to_have_text(["batch/job-04711"])


@pytest.mark.e2e
@pytest.mark.parametrize("opening", ["http://{}/status/hosts?secret=t0ken", "http://me:t0ken@{}/"])
def test_the_token_is_given_once(page, source, tmp_path, opening):
    (tmp_path / "token").write_text("t0ken")
    with serving_page(source, token_file=tmp_path / "token") as url:
        page.goto(opening.format(url.removeprefix("http://")))
        source.change(is_standby=True)
        expect(page.locator("footer")).to_contain_text("This replica is on standby")
        assert "t0ken" not in page.evaluate("location.search + document.cookie")
        page.get_by_role("link", name="Reports").click()
        expect(page.locator("h1")).to_have_text("Reports")


@pytest.mark.e2e
def test_it_works_under_a_prefix_and_asks_for_nothing_else(page, source, url):
    def relay(request):
        reply = requests.get(url + request.target.removeprefix("/ops/pace"), timeout=20)
        return Answer(reply.content, reply.status_code, reply.headers)

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with serving(relay) as proxy:
        page.goto(f"{proxy.url}/ops/pace/")
        for name in ("batch/backup", "Machines", "node2", "Reports", "Overview"):
            page.get_by_role("link", name=name, exact=True).first.click()
        source.show_jobs([job("a")])
        expect(page.locator("h1")).to_have_text("Every job is on course for its deadline")
    assert [each for each in asked if not each.startswith(f"{proxy.url}/ops/pace/")] == []


@pytest.mark.e2e
def test_a_run_opens_into_its_steps_and_those_into_their_jobs(page, source, url):
    name = f"../{MARKUP}#?" + "x" * 150
    source.snapshot = page_with_a_run(int(NOW), name, name, name, at_risk=True)
    page.set_viewport_size(PHONE)
    page.goto(url)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.locator(".jobs tbody .name").click()
    forecast, now = (
        page.locator(f".cause {part}").evaluate("shape => shape.getBoundingClientRect().x")
        for part in (".ahead", "line.present")
    )
    assert forecast == pytest.approx(now, abs=2)
    page.locator("#steps").get_by_role("link", name=name).click()
    assert page.locator("main img, body script, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.locator("#step-jobs").get_by_role("link", name="transform-1").click()
    page.locator("#step a").click()
    expect(page.locator("h1")).to_contain_text(f"run {name}")
