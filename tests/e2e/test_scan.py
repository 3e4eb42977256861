"""A scan of a real cluster with no CRDs, with history from a real Prometheus."""

import json
import subprocess
import sys
import time
from itertools import chain

import pytest

from benchmarks.scan_speed import DAY, HOUR, Periodic, backfill
from kubepace.api.prices import Prices
from kubepace.sandbox import throwaway_cluster
from tests.support.api import Api
from tests.support.api_proxy import api_proxy
from tests.support.debian import unpacked
from tests.support.fixtures import install_crds
from tests.support.prometheus import prometheus

pytestmark = [pytest.mark.e2e, pytest.mark.cluster]

SCRAPE = 60
CRON_JOBS = [
    Periodic("default", name, *figures, labels={"app": name})
    for name, *figures in (
        ("report", 24, HOUR, 4, 1.0),
        ("export", 6, 1800, 4, 0.5),
        ("encode", 24, HOUR, 2, 1.95),
        ("overlap", 1, 4000, 1, 0.2),
    )
]
NEW = Periodic("default", "new", 24, HOUR, 1, 0.1)


def workflows(since, until):
    """An Argo CronWorkflow, known only by its owner, and a DAG whose pods are deleted at once."""
    argo, airflow = (Periodic("default", name, 12, HOUR, 4, 2.0) for name in ("train", "sales"))
    for at in argo.starts(since, until):
        yield from argo.pod_samples(f"t-{at}", f'"Workflow",owner_name="train-{at}"', at, SCRAPE)
        labels = f'label_dag_id="sales",label_task_id="load",label_run_id="r{at}"'
        yield f'kube_pod_labels{{namespace="default",pod="s-{at}",{labels}}} 1 {at + SCRAPE}\n'
        samples = airflow.pod_samples(f"s-{at}", '""', at, SCRAPE)
        yield from (line for line in samples if int(line.split()[-1]) < at + HOUR)


def test_a_scan_ranks_the_workloads_writes_nothing_and_its_policy_selects_the_good(tmp_path):
    now = int(time.time())
    since = now - 3 * DAY
    samples = (line for each in CRON_JOBS for line in each.samples(since, now, SCRAPE))
    # conda-forge's Prometheus comes without promtool.
    promtool = unpacked("promtool", "prometheus") / "usr/bin/promtool"
    backfill(promtool, tmp_path, chain(samples, workflows(since, now - HOUR)))
    with throwaway_cluster(0) as cluster, cluster.network(), prometheus(tmp_path) as server:
        for each in (*CRON_JOBS, NEW):
            cluster.kubectl("create", "-f", "-", input=json.dumps(each.manifest()))
        with api_proxy(Api(cluster.kubeconfig), tmp_path) as proxy:

            def scan(*flags):
                command = [sys.executable, "-m", "kubepace", "scan", *flags]
                options = {"env": cluster.env | proxy.env, "cwd": tmp_path, "timeout": 300}
                return subprocess.run(command, capture_output=True, text=True, **options)

            history = ["--prometheus", server["url"], "--since=4d", "-n", "default"]
            login = server["basicAuth"]
            user = f"--prometheus-user={login['username']}"
            files = "--json", "--policy=policy.yaml", "--report=scan.html"
            done = scan(*history, user, "--prometheus-password-file", login["passwordFile"], *files)
            refused, bare = scan(*history), scan()
        assert done.returncode == 0, done.stderr
        install_crds(cluster)
        applied = cluster.kubectl("apply", "-f", tmp_path / "policy.yaml", "-o", "json")

    assert {request.method for request in proxy.requests} == {"GET"}
    assert "answered 401; check --prometheus-user" in refused.stderr
    assert "default/cronjob/report" in bare.stdout
    assert "cannot be known" in bare.stdout

    result = json.loads(done.stdout)
    rows = {each["workload"].partition("/")[2]: each for each in result["workloads"]}
    assert [(name, each["verdict"]) for name, each in rows.items()] == [
        ("export", "worth it"),
        *((name, "worth it") for name in rows if name in ("train", "sales")),
        ("report", "worth it"),
        ("encode", "little to gain"),
        ("new", "unknown"),
        ("overlap", "unsuitable"),
    ]
    idle_core_hours_a_day = {"export": 7, "train": 4, "sales": 4, "report": 3}
    for name, hours in idle_core_hours_a_day.items():
        expected = Prices().of(hours * 365 / 12, 0)
        assert rows[name]["monthly_saving"] == pytest.approx(expected, rel=0.08), name
    for each in CRON_JOBS:
        row = rows[each.name]
        assert row["cpu_used"] == pytest.approx(each.use, rel=0.03)
        assert (row["cpu_request"], row["peak_memory_bytes"]) == (pytest.approx(each.cpu), 2**30)
        assert row["slack_seconds"] == each.hours * HOUR - each.seconds - 5
    replayed = result["replay"]["rows"]
    assert replayed["kubepace"]["core_hours"] < replayed["as_ran"]["core_hours"]

    specs = [each["spec"] for each in json.loads(applied.stdout)["items"]]
    assert {spec["mode"] for spec in specs} == {"Recommend"}
    tests = [test for spec in specs for test in spec["selector"]["matchExpressions"]]
    selected = {test["key"]: test["values"] for test in tests}
    assert selected == {"app": ["export", "report"], "dag_id": ["sales"]}
    assert any("workflow/train is left out" in note for note in result["notes"])
