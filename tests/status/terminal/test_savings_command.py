"""`kubepace savings` against the real API server."""

import csv
import json
import time

import pytest

from tests.status.terminal.objects import resource, store
from tests.status.terminal.test_workloads import cron_job
from tests.status.workloads import entry
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.savings_reports import a_month

pytestmark = pytest.mark.e2e
NOW = int(time.time())


@pytest.fixture
def savings(run, cluster, scene, tmp_path, monkeypatch):
    stored = a_month(time.time(), batch=scene.name, shop="default")
    path = tmp_path / "reports.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": stored}))
    cluster.kubectl("create", "-f", str(path))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    yield lambda *words: run("savings", *words)
    cluster.kubectl("delete", "--wait=false", "-f", str(path))


def test_a_tenant_sees_their_own_namespace_in_every_format(savings, account):
    tenant = f"--kubeconfig={account('accountant', 'savingsreports')}"
    ran = savings(tenant)
    text = " ".join(ran.out.split())
    assert (ran.code, ran.err) == (0, "")
    assert "cronjob/backup 21 14 7 70.0 -28.0 3.50 USD" in text
    assert "cronjob/index 7 7 0 7.0* -140.0* -0.70* USD" in text
    assert "workflow/etl" not in text
    for since, days in (("9d", 9), ("400d", 30)):
        total = json.loads(savings(tenant, "--since", since, "-o", "json").out)["total"]
        assert total["runs"] == 4 * days
    rows = csv.DictReader(savings(tenant, "-o", "csv").out.splitlines())
    assert sum(float(row["saved_money"] or 0) for row in rows) == pytest.approx(2.8)

    refused = savings(tenant, "-A")
    assert (refused.code, refused.out) == (1, "")
    assert "list savingsreports.kubepace.io in all namespaces is missing" in refused.err


def test_a_cron_job_shows_its_money_and_whether_it_is_still_paced(savings, status, scene, cluster):
    store(scene, resource("WorkHistory", "backup", {"key": "backup"}, records=[entry(NOW, 1)]))
    cron_job(scene, "backup")

    def shown():
        return " ".join(status("cj/backup", "-n", scene.name).out.split())

    assert "Last 30 days 15.00 USD saved, 60 of 90 runs on time" in shown()
    label = ("-n", scene.name, "label", "--overwrite", "cronjob/backup")
    cluster.kubectl(*label, "kubepace.io/paced=true")
    assert ": Paced" in shown()
    cluster.kubectl(*label, "kubepace.io/paced=false")
    assert "NotPaced ! OptedOut" in shown()


def test_all_namespaces_an_empty_window_and_a_missing_crd(savings, api, tmp_path):
    text = " ".join(savings("-A").out.split())
    assert "Requests freed, by namespace" in text
    assert "default workflow/etl 7 56.0 0.0 1.75 USD" in text

    empty = savings("--until", "2020-01-31")
    assert (empty.code, empty.out) == (0, "")
    assert "Nothing was recorded in the namespace default for 2020-01-25 to" in empty.err

    (tmp_path / "proxy").mkdir()
    with api_proxy(api, tmp_path / "proxy", lambda _: Answer({}, 404)) as proxy:
        missing = savings(f"--kubeconfig={proxy.env['KUBECONFIG']}")
    assert (missing.code, "the CRD is not installed" in missing.err) == (1, True)
