"""Two teams get their own alerts, from two real replicas through Prometheus and Alertmanager.

The rules are the shipped ones, and the route is the manual's.
"""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests
import yaml

from tests.monitoring.shipped import RULES_FILE
from tests.support.alertmanager import alertmanager
from tests.support.loopback import dead_address
from tests.support.manifests import capped, job_spec, shell, sleeper
from tests.support.manual import ROOT, blocks
from tests.support.operator import Operator
from tests.support.prometheus import PASSWORD, USERNAME, prometheus
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

SMALL = {"min": "10m", "max": "50m"}
CRASH = job_spec(shell("exit 3", resources={"requests": {"cpu": "10m"}}), backoffLimit=0)
BUSY = job_spec(shell("yes > /dev/null", resources=capped("50m")))
WORKFLOW = 'Nightly "ETL" {{ 1 }} \\ %s'
BILLING = {
    ("KubepaceJobsAtRisk", "deadlinejob/ledger"),
    ("KubepaceJobFailed", f"workflow/{WORKFLOW}"),
    ("KubepaceRunAtRisk", f"workflow/{WORKFLOW}"),
    ("KubepaceDeadlineMissed", "deadlinejob/stopped"),
}
VIDEO = {("KubepaceJobFailed", "cronjob/encode")}


def route_of_the_manual(billing, video):
    [text] = [text for _, text in blocks(ROOT / "docs" / "monitoring.md", "yaml")]
    text = text.replace('"billing"', f'"{billing.name}"').replace('"video"', f'"{video.name}"')
    return yaml.safe_load(text)["route"] | {"group_wait": "1s", "group_interval": "2s"}


@pytest.fixture
def site(cluster, api, tmp_path_factory):
    with ExitStack() as cleanup:
        billing, video, replicas = Space(api), Space(api), {}
        cleanup.callback(billing.remove)
        cleanup.callback(video.remove)
        for _ in range(2):
            with dead_address(listening=False) as address:
                settings = {"monitoring": {"port": int(address.partition(":")[2])}}
            scope, folder = ("-n", billing.name, "-n", video.name), tmp_path_factory.mktemp("run")
            replicas[address] = Operator(cluster, folder, *scope, settings=settings)
            cleanup.callback(replicas[address].start().stop)
        folder = tmp_path_factory.mktemp("monitoring")
        router = cleanup.enter_context(alertmanager(folder, route_of_the_manual(billing, video)))
        sections = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [str(RULES_FILE)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [router.address]}]}]},
        }
        # A ServiceMonitor sets this label, which wins over an exported one.
        targets = {"targets": list(replicas), "labels": {"namespace": "kubepace-system"}}
        scrape = {"job_name": "kubepace", "static_configs": [targets]}
        server = cleanup.enter_context(prometheus(folder, scrape, sections=sections))
        session = cleanup.enter_context(requests.Session())
        session.trust_env, session.auth = False, (USERNAME, PASSWORD)

        def query(expression):
            url = f"{server['url']}/api/v1/query"
            reply = session.get(url, params={"query": expression}, timeout=30)
            return [each["metric"] for each in reply.json()["data"]["result"]]

        yield SimpleNamespace(
            billing=billing, video=video, replicas=replicas, query=query, received=router.received
        )


def run_failing_cron_job(space):
    opt_in = {
        "labels": {"kubepace.io/paced": "true"},
        "annotations": {"kubepace.io/deadline": "1h"},
    }
    template = {"metadata": opt_in, "spec": CRASH}
    spec = {"schedule": "* * * * *", "jobTemplate": template}
    space.create("cronjobs", "encode", spec=spec)


def about(alerts):
    return {(each["labels"]["alertname"], each["labels"]["workload"]) for each in alerts}


def test_each_team_gets_its_own_alerts_with_the_cause_and_the_advice(site):
    billing, video, received = site.billing, site.video, site.received

    def wait_for_alerts(team, wanted):
        def explain():
            return f"{received(team)}\n{site.query('kubepace_trouble_seconds')}"

        wait_for(lambda: about(received(team)) >= wanted, f"the alerts of {team}", 300, explain)

    def description(team, name):
        alerts = [each for each in received(team) if each["labels"]["alertname"] == name]
        return alerts[-1]["annotations"]["description"]

    step = {"name": WORKFLOW, "run": "7", "step": "load"}
    billing.submit("ledger", cpu=SMALL, job=BUSY, work={"cpuSeconds": 600})
    billing.submit("load", cpu=SMALL, job=CRASH, workflow=step, deadline="30s")
    billing.submit("stopped", cpu=SMALL, deadline="2s", onMiss="Stop", deleteAfter="1s")
    video.submit("fine", cpu=SMALL, job=job_spec(sleeper(0)))
    run_failing_cron_job(video)
    wait_for_alerts("video", VIDEO)
    wait_for_alerts("billing", {("KubepaceDeadlineMissed", "deadlinejob/stopped")})
    [leader] = site.query("kubepace_leader == 1")
    site.replicas[leader["instance"]].kill()
    wait_for_alerts("billing", BILLING)

    for team, space, wanted in (("billing", billing, BILLING), ("video", video, VIDEO)):
        assert about(received(team)) == wanted
        assert {each["labels"]["namespace"] for each in received(team)} == {space.name}
        assert {each["status"] for each in received(team)} == {"firing"}
    assert received("platform") == []
    failed = r"Cause: JobFailed: Job encode-\d+ failed: BackoffLimitExceeded.*\nAdvice: \w.*"
    assert re.fullmatch(failed, description("video", "KubepaceJobFailed"))
    assert "Step load has failed" in description("billing", "KubepaceRunAtRisk")
    advice = r"Advice: raise spec.cpu.max.* A maximum of [\d.]+ CPU is enough now.* finish by 2"
    assert re.search(advice, description("billing", "KubepaceJobsAtRisk"))
    # Its forecast changes all the time, but its advice at most once, when a leader sees the nodes.
    series = site.query('max_over_time(kubepace_trouble_seconds{name="ledger"}[1h])')
    assert {each["instance"] for each in series} == set(site.replicas)
    assert len(series) <= 2 * len(site.replicas)
    assert site.query('{name="fine"}') == []
