"""A real Prometheus scrapes a real operator with one job in each state, two pools and a scaler.

Power needs every namespace, so its metrics come from a second operator with a selector.
"""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.monitoring.shipped import ALERTS, DASHBOARD, documented
from tests.support.loopback import dead_address
from tests.support.manifests import job_spec, sleeper
from tests.support.operator import Operator
from tests.support.pools import Pool, start_pod
from tests.support.prometheus import PASSWORD, USERNAME, prometheus
from tests.support.rack import MERGE, manifest
from tests.support.waiting import wait_for

SMALL = {"min": "10m", "max": "50m"}
JOBS = {
    "job-on-time": {"job": job_spec(sleeper(0))},
    "job-missed": {"deadline": "2s", "onMiss": "Stop"},
    "job-at-risk": {"work": {"cpuSeconds": 100_000}},
    "job-stalled": {"jobRef": {"name": "job-that-is-absent"}},
}
SCALER = {
    "apiVersion": "kubepace.io/v1alpha1",
    "kind": "LoadScaler",
    "spec": {"target": {"kind": "Deployment", "name": "scaler-target"}, "replicas": {"max": 2}},
}
OF_POWER = "kubepace_(power|capacity|trouble_|unserved).*"
# A job that only sleeps is not advised to take more CPU.
UNSURE = "kubepace_advised_cpu_cores"
VARIABLES = {"$job": "kubepace", "$__rate_interval": "1m", "$__range": "1h"}
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def power_address(cluster, api, tmp_path_factory):
    """Of an operator whose one PowerPool is stalled."""
    with dead_address(listening=False) as address:
        settings = {"monitoring": {"port": int(address.partition(":")[2])}}
    # Only a kind that is switched off has a series of unserved resources.
    settings["scalers"] = {"enabled": False}
    pool = manifest("PowerPool", "pool-of-nowhere", {"nodes": [], "timeZone": "No/Where"})
    pool["metadata"]["labels"] = {"test": "scraped"}
    folder, name = tmp_path_factory.mktemp("power"), pool["metadata"]["name"]
    operator = Operator(cluster, folder, "--selector=test=scraped", settings=settings)
    with ExitStack() as cleanup:
        api.call("POST", "powerpools", json=pool)
        cleanup.callback(api.call, "DELETE", "powerpools", name=name)
        free = {"metadata": {"finalizers": None}}
        cleanup.callback(api.call, "PATCH", "powerpools", name=name, json=free, headers=MERGE)
        cleanup.callback(operator.stop)
        operator.start()
        yield address


@pytest.fixture(scope="module")
def scraped(open_space, power_address, tmp_path_factory):
    with dead_address(listening=False) as address:
        settings = {"monitoring": {"port": int(address.partition(":")[2])}}
    targets = [{"targets": [address]}]
    scrape = {"job_name": "kubepace", "scrape_interval": "1s", "static_configs": targets}
    of_power = scrape | {
        "job_name": "power",
        "static_configs": [{"targets": [power_address], "labels": {"job": "kubepace"}}],
        "metric_relabel_configs": [
            {"source_labels": ["__name__"], "regex": OF_POWER, "action": "keep"}
        ],
    }
    with (
        prometheus(tmp_path_factory.mktemp("prometheus"), scrape, of_power) as server,
        open_space(settings) as space,
        requests.Session() as session,
    ):
        session.trust_env = False

        def query(expression):
            url, login = f"{server['url']}/api/v1/query", (USERNAME, PASSWORD)
            reply = session.get(url, params={"query": expression}, auth=login, timeout=10)
            assert reply.ok, reply.text
            return reply.json()["data"]["result"]

        # `increase` must have seen the counters at zero.
        wait_for(lambda: query("kubepace_leader == 1"), "a scrape of the leader")
        for name, spec in JOBS.items():
            space.submit(name, cpu=SMALL, **spec)
        space.create("loadscalers", "scaler-stalled", **SCALER)
        start_pod(space, "worker", "pool-without-agent")
        unenforced = Pool(space, "pool-without-agent")
        stalled = Pool(space, "pool-stalled", groups=[{"name": "far", "hosts": ["far.example"]}])
        unenforced.wait_condition("Enforced", "False", "NoAgent")
        stalled.wait_condition("Stalled")
        space.wait_condition("job-on-time", "DeadlineMet", "OnTime")
        space.wait_finished("job-missed")
        space.wait_status("job-at-risk", lambda status: status["phase"] == "Running")
        space.wait_condition("job-at-risk", "AtRisk")
        space.wait_condition("job-stalled", "Stalled", "JobNotFound")
        wait_for(lambda: query("kubepace_loadscalers_stalled == 1"), "the scaler to stall")
        wait_for(lambda: query("kubepace_powerpools_stalled == 1"), "the PowerPool to stall")
        [[settled_at, _]] = [each["value"] for each in query("min(up)")]
        wait_for(lambda: query(f"min(timestamp(up)) > {settled_at + 2}"), "two more scrapes")
        replies = [
            session.get(f"http://{at}/metrics", timeout=10) for at in (power_address, address)
        ]
        page = "".join(reply.text for reply in replies)
        yield SimpleNamespace(query=query, page=page, namespace=space.name)


@pytest.mark.parametrize("title", QUERIES)
def test_every_query_of_the_dashboard_has_data(scraped, title):
    found = scraped.query(re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], QUERIES[title]))
    assert found
    assert "NaN" not in [each["value"][1] for each in found]


def test_the_alerts_about_resources_match_and_those_about_the_operator_do_not(scraped):
    waits_and_memory = re.compile(r">= \d+$|max_over_time|\[2m]")
    at_once = {name: waits_and_memory.sub("", rule["expr"]) for name, rule in ALERTS.items()}
    matching = {name for name, expression in at_once.items() if scraped.query(expression)}
    assert matching == {
        "KubepaceDeadlineMissed",
        "KubepaceJobsAtRisk",
        "KubepaceJobsStalled",
        "KubepacePoolsNotEnforced",
        "KubepacePoolsStalled",
        "KubepacePowerPoolsStalled",
        "KubepaceScalersStalled",
    }


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("sum(kubepace_deadlinejobs)", 4),
        ('kubepace_deadlinejobs{phase="Running",pace="Behind"}', 1),
        # The first samples show that it only sleeps, which changes the reason.
        ('kubepace_deadlinejobs_at_risk{reason=~"CpuMaxTooLow|CannotUseMoreCpu"}', 1),
        ("kubepace_deadlinejobs_stalled", 1),
        ('kubepace_deadlines_total{result="met"}', 1),
        ('kubepace_deadlines_total{result="missed"}', 1),
        ("sum(kubepace_bandwidthpools)", 2),
        ('kubepace_bandwidthpools{enforced="False"}', 1),
        ("kubepace_bandwidthpools_stalled", 1),
        ('kubepace_bandwidth_workers{state="unconfirmed"}', 1),
        ("kubepace_bandwidth_cost_total", 0),
        ("kubepace_loadscalers", 1),
        ("kubepace_powerpools", 1),
        ("sum(kubepace_scaling_steps_total)", 0),
    ],
)
def test_each_resource_is_counted_once(scraped, expression, count):
    assert [float(each["value"][1]) for each in scraped.query(expression)] == [count]


def test_the_manual_lists_every_metric_with_its_type_and_labels(scraped):
    exported = {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            {label for sample in family.samples for label in sample.labels} - {"le"},
        )
        for family in text_string_to_metric_families(scraped.page)
        if family.samples and not family.name.startswith(("process_", "python_", UNSURE))
    }
    assert exported == {
        name: (kind, set(re.findall(r"\w+", labels)))
        for name, (kind, labels, *_) in documented("metrics.md", "kubepace_").items()
        if name != UNSURE
    }


def test_the_rules_use_only_metrics_that_exist(scraped):
    used = {name for rule in ALERTS.values() for name in re.findall(r"kubepace_\w+", rule["expr"])}
    assert {name for name in used if not scraped.query(name)} == set()


def test_only_the_resources_in_trouble_are_named(scraped):
    named = {each["metric"]["name"] for each in scraped.query('{name!=""}')}
    pools = {"pool-without-agent", "pool-stalled", "pool-of-nowhere"}
    assert named == JOBS.keys() - {"job-on-time"} | pools | {"scaler-stalled"}
    assert "job-on-time" not in scraped.page
