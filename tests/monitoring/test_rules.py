"""A real Prometheus loads the rules, and scrapes one made-up operator for each trouble."""

import json
import subprocess
import time
from contextlib import suppress

import pytest
import requests
import yaml

from kubepace.sandbox import tools
from tests.monitoring.shipped import ALERTS, RULES_FILE, documented
from tests.support.loopback import Answer, dead_address, serving
from tests.support.prometheus import PACKAGE
from tests.support.waiting import wait_for

ERRORS = 'kubepace_reconcile_seconds_count{kind="DeadlineJob",result="error"}'
FAILED_CALLS = 'kubepace_outside_calls_total{system="kubelet",result="failed"}'
OVERDUE = 'kubepace_gated_pods{state="overdue"}'
NEXT_RELEASE = "kubepace_next_release_timestamp_seconds"
BY_SAFEGUARD = 'kubepace_pod_releases_total{cause="Safeguard"}'
UNSERVED = 'kubepace_unserved_resources{kind="LoadScaler"}'
OMITTED = 'kubepace_troubles_omitted{resource_namespace="team"}'
# The kind and the condition behind an alert, and the seconds after which it fires.
OF_RESOURCES = {
    "KubepaceDeadlineMissed": ("DeadlineJob", "Missed", 0),
    "KubepaceJobFailed": ("DeadlineJob", "Failed", 0),
    "KubepaceJobsAtRisk": ("DeadlineJob", "AtRisk", 120),
    "KubepaceJobsStalled": ("DeadlineJob", "Stalled", 600),
    "KubepaceRunAtRisk": ("WorkflowHistory", "AtRisk", 120),
    "KubepacePoolsNotEnforced": ("BandwidthPool", "NotEnforced", 300),
    "KubepacePoolsStalled": ("BandwidthPool", "Stalled", 600),
    "KubepacePoolsTroubled": ("BandwidthPool", "HookFailed", 600),
    "KubepacePoolsCapped": ("BandwidthPool", "BudgetCapped", 3600),
    "KubepaceScalersStalled": ("LoadScaler", "Stalled", 600),
    "KubepaceScalersTroubled": ("LoadScaler", "ScaleFailed", 600),
    "KubepaceScalersAtMaximum": ("LoadScaler", "AtMaximum", 900),
    "KubepaceMachinesInError": ("PowerPool", "MachinesInError", 300),
    "KubepacePowerDriverFailing": ("PowerPool", "DriverFailing", 600),
    "KubepacePowerPoolsBlind": ("PowerPool", "Blind", 300),
    "KubepacePowerPoolsStalled": ("PowerPool", "Stalled", 600),
    "KubepacePowerPoolsTroubled": ("PowerPool", "Contested", 1800),
}
ODD_TEXT = 'a "} or {{ 1 }} \\ %s'


def trouble(kind, condition, **labels):
    namespace = "" if kind == "PowerPool" else "team"
    labels = {"kind": kind, "condition": condition, "resource_namespace": namespace} | labels
    labels = {"name": "it", "run": ODD_TEXT, "reason": "Why", "cause": ODD_TEXT} | labels
    if kind not in ("DeadlineJob", "WorkflowHistory"):
        del labels["run"]
    pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
    return f'kubepace_trouble_seconds{{{pairs},workload="cronjob/it",advice="mend it"}}'


# A gauge's value, or a counter's growth in a second.
HEALTHY = {
    "kubepace_leader": 1,
    'kubepace_leader{replica="standby"}': 0,
    'kubepace_gated_pods{state="held"}': 4,
    OVERDUE: 0,
    NEXT_RELEASE: "+Inf",
    f'{NEXT_RELEASE}{{replica="standby"}}': 0,
    'kubepace_pod_releases_total{cause="DeadlineJob"}': 1,
    BY_SAFEGUARD: 0,
    UNSERVED: 0,
    OMITTED: 0,
    **{trouble(*what, name="brief"): wait - 1 for *what, wait in OF_RESOURCES.values() if wait},
    "kubepace_queue_oldest_seconds": 2,
    'kubepace_reconcile_seconds_count{kind="DeadlineJob",result="ok"}': 100,
    ERRORS: 2,
    'kubepace_outside_calls_total{system="kubelet",result="ok"}': 100,
    'kubepace_outside_calls_total{system="kubelet",result="refused"}': 100,
    FAILED_CALLS: 2,
    'kubepace_outside_calls_total{system="pod",result="failed"}': 100,
}
TROUBLES = {
    # An earlier leader's series is still in the rule's range, with an earlier cause.
    **{
        alert: {trouble(*what): wait + 1, trouble(*what, pod="earlier", cause="old"): wait}
        for alert, (*what, wait) in OF_RESOURCES.items()
    },
    "KubepaceTroublesOmitted": {OMITTED: 3},
    "KubepacePodsOverdue": {OVERDUE: 1},
    "KubepaceSafeguardActed": {BY_SAFEGUARD: 1},
    "KubepaceNoLeader": {"kubepace_leader": 0},
    "KubepaceResourcesUnserved": {UNSERVED: 1},
    "KubepaceQueueSlow": {"kubepace_queue_oldest_seconds": 45},
    "KubepaceReconcilesFailing": {ERRORS: 20},
    "KubepaceCallsFailing": {FAILED_CALLS: 100},
}


def made_up_metrics(request):
    age, series = time.monotonic(), HEALTHY | TROUBLES.get(request.path[1:], {})
    lines = [
        f"{name} {value * age if '_total' in name or '_count' in name else value}\n"
        for name, value in series.items()
    ]
    return Answer("".join(lines).encode(), headers={"Content-Type": "text/plain"})


def scrapes_of(server, names):
    targets = [{"targets": [server.address], "labels": {"namespace": "kubepace-system"}}]
    return [{"job_name": n, "metrics_path": f"/{n}", "static_configs": targets} for n in names]


@pytest.fixture
def active_alerts(tmp_path):
    """Starts Prometheus with these scrapes. Alerts still inside their `for` count as active."""
    with dead_address(listening=False) as address:
        flag, log = f"--web.listen-address={address}", tmp_path / "log"
    processes = []

    def ask():
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env = False
            reply = session.get(f"http://{address}/api/v1/alerts", timeout=10)
            return reply.json()["data"]["alerts"] if reply.ok else []
        return []

    def start(scrapes, expected, once=lambda: True):
        periods = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": periods, "rule_files": [str(RULES_FILE)], "scrape_configs": scrapes}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        program = tools.install(PACKAGE) / "bin" / "prometheus"
        with log.open("w") as out:
            processes.append(subprocess.Popen([program, flag], cwd=tmp_path, stderr=out))

        def settled():
            assert processes[0].poll() is None, log.read_text()
            alerts = ask() if once() else []
            return alerts if {each["labels"]["alertname"] for each in alerts} == expected else None

        return wait_for(settled, f"the alerts {expected}", 120, explain=lambda: str(ask()))

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_each_trouble_raises_its_alert_and_no_other(active_alerts):
    with serving(made_up_metrics) as server:
        scrapes = scrapes_of(server, ("healthy", *TROUBLES))
        alerts = active_alerts(scrapes, expected=set(ALERTS) - {"KubepaceDown"})
    raised = [(each["labels"]["job"], each["labels"]["alertname"]) for each in alerts]
    assert sorted(raised) == sorted((name, name) for name in TROUBLES)
    assert "error expanding" not in str(alerts)
    by_name = {each["labels"]["alertname"]: each for each in alerts}
    assert by_name["KubepaceTroublesOmitted"]["labels"]["namespace"] == "team"
    for name, (kind, *_) in OF_RESOURCES.items():
        labels, description = by_name[name]["labels"], by_name[name]["annotations"]["description"]
        assert labels["namespace"] == ("kubepace-system" if kind == "PowerPool" else "team")
        assert (labels["name"], labels["workload"]) == ("it", "cronjob/it")
        assert description == f"Cause: Why: {ODD_TEXT}.\nAdvice: mend it."


def test_with_nothing_to_scrape_it_is_down(active_alerts):
    [alert] = active_alerts([], expected={"KubepaceDown"})
    assert alert["labels"]["severity"] == "critical"


@pytest.mark.e2e
def test_with_every_replica_down_a_pod_is_overdue_by_the_last_leaders_word(active_alerts):
    past, future = time.time() - 60, time.time() + 3600
    # What successive scrapes find, after which the operator is gone. The rule looks every 15 s.
    reports = {
        "stranded": [future] * 16 + [past] * 16,
        "not-yet-due": [future] * 32,
        "released-before": [past] * 16 + ["+Inf"] * 16,
    }
    failures = dict.fromkeys(reports, 0)

    def dying(request):
        if left := reports[name := request.path[1:]]:
            page = f"{NEXT_RELEASE} {left.pop(0)}\n"
            return Answer(page.encode(), headers={"Content-Type": "text/plain"})
        failures[name] += 1
        return Answer(b"", 503)

    with serving(dying) as server:
        alerts = active_alerts(
            scrapes_of(server, reports),
            expected={"KubepaceDown", "KubepacePodsOverdue"},
            once=lambda: min(failures.values()) > 1,
        )
    assert [each["labels"]["job"] for each in alerts if "job" in each["labels"]] == ["stranded"]


def test_every_alert_is_documented_with_its_severity():
    severities = {name: cells[0] for name, cells in documented("monitoring.md", "Kubepace").items()}
    assert severities == {name: rule["labels"]["severity"] for name, rule in ALERTS.items()}
