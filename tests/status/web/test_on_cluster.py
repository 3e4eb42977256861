"""The page of a real operator and of its standby, over real jobs, machines and pods."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

from tests.support.api_proxy import api_proxy
from tests.support.browser import chromium
from tests.support.loopback import Answer
from tests.support.manifests import capped, job_spec, shell
from tests.support.operator import Operator
from tests.support.page import PATHS, free_port
from tests.support.rack import open_rack
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

LEADER, CLUES, STANDBY = (f"http://127.0.0.1:{port}" for port in (8090, 8000, 8091))
LINE = "<img src=x onerror=alert(1)> 1%"

expect.set_options(timeout=60_000)


def test_leader_standby_and_clues_port_show_the_cluster(tmp_path):
    (tmp_path / "token").write_text("t0ken")
    settings = {"statusPage": {}, "clues": {"pool": "rack", "tokenFile": str(tmp_path / "token")}}
    with open_rack(tmp_path, nodes=2, settings=settings) as rack, chromium() as browser:
        rack.create_pool(idleAfter="2s", watts={"idle": 120, "standby": 8})
        rack.space.submit(
            "tight",
            work={"cpuSeconds": 9000},
            progress={"log": {}},
            job=job_spec(shell(f"echo '{LINE}'; sleep 3600"), pod={"nodeName": "node1"}),
        )
        rack.start_pod("homeless", only_on="nowhere")
        rack.request("booking", resources={"cpu": "4000"})
        page = browser.new_page()
        page.goto(LEADER)
        expect(page.locator("h1")).to_have_text("1 job is at risk of ending late")
        page.get_by_role("link", name="tight").first.click()
        expect(page.locator("#progress")).to_contain_text(LINE)

        assert requests.get(f"{CLUES}/status/hosts", timeout=20).status_code == 401
        page.goto(f"{CLUES}/host/node2?secret=t0ken")
        expect(page.locator("h1")).to_have_text("node2 Off")
        expect(page.locator("#machine .legend")).to_contain_text("Stopping for")
        for path in PATHS:
            reply = page.goto(CLUES + path)
            assert reply.status == (
                404 if path.endswith(("settlement", "archive", "node3")) else 200
            )

        _check_a_standby(rack, page, tmp_path / "standby")


def _check_a_standby(rack, page, folder):
    folder.mkdir()
    outage = []
    with api_proxy(rack.api, folder, lambda _: next(iter(outage), None)) as proxy:
        settings = {"statusPage": {"port": 8091}}
        standby = Operator(rack.cluster, folder, settings=settings, env=proxy.env)
        try:
            standby.start()
            page.goto(f"{STANDBY}/status/hosts")
            expect(page.locator("footer")).to_contain_text("This replica is on standby")
            expect(page.locator("#machines")).to_contain_text("node2")
            expect(page.locator("#pods")).to_contain_text("homeless")
            expect(page.get_by_role("alert")).to_have_count(0)
            page.get_by_role("link", name="Requests", exact=True).click()
            expect(page.locator("#requests")).to_contain_text("booking")

            outage.append(Answer({}, 503))
            expect(page.get_by_role("alert")).to_contain_text("cannot reach the API server")
            outage.clear()
            expect(page.get_by_role("alert")).to_have_count(0)
        finally:
            standby.stop()
    assert "Traceback" not in standby.log, standby.log


def test_real_trouble_is_shown_as_it_is_and_through_a_restart(open_space):
    port = free_port()
    with open_space({"statusPage": {"port": port}}) as space, chromium() as browser:
        url, page = f"http://127.0.0.1:{port}", browser.new_page(timezone_id="Europe/Berlin")
        busy = job_spec(shell("timeout 45 yes > /dev/null; true", resources=capped("120m")))
        space.submit("watched", mode="Recommend", cpu={"max": "120m"}, job=busy)
        space.submit("crash", job=job_spec(shell("false"), backoffLimit=0))
        endless = job_spec(shell("yes > /dev/null", resources=capped("120m")))
        space.submit("huge", cpu={"max": "120m"}, work={"cpuSeconds": 3600 * 1000}, job=endless)
        nowhere = job_spec(shell("true"), pod={"nodeSelector": {"zone": "nowhere"}})
        space.submit("stuck", work={"cpuSeconds": 100}, job=nowhere)

        def advice(name):
            return space.wait_status(name, lambda each: "advice" in each, "advice", 180)["advice"]

        def job_page(name):
            page.goto(f"{url}/job/{space.name}/{name}/")
            return " ".join(page.inner_text("main").split())

        # No node has a thousand cores.
        assert "cpuMax" not in (too_large := advice("huge"))
        assert re.search("no safe remedy, since (its|no) node has", too_large["message"])
        assert "run it again" in advice("crash")["message"]
        assert "fix what keeps its pod" in advice("stuck")["message"]
        page.goto(f"{url}/status")
        expect(page.locator("h1")).to_contain_text("1 job has failed, and 2 jobs are at risk")
        assert "Forecast \N{EN DASH}" in job_page("stuck")
        assert not re.search(r"\dZ|UTC|0\.12\b", job_page("huge"))
        space.wait_finished("watched", 180)
        assert re.search(r"Would have saved -?[\d.]+ core-hours", job_page("watched"))

        answers = []

        def is_found():
            with suppress(requests.ConnectionError):
                answers.append(requests.get(f"{url}/job/{space.name}/crash", timeout=30))
            return answers and answers[-1].ok

        space.operator.kill()
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(space.operator.start)
            wait_for(is_found, "the job's page", 120)
            starting.result()
        assert {each.status_code for each in answers} <= {200, 503}
