"""A time series that is replayed against a BandwidthPool or LoadScaler manifest."""

import json
from pathlib import Path

import pytest
import yaml

from kubepace.simulate.bandwidth.simulation import read_traffic
from kubepace.simulate.load.utilisation import read_utilisation
from kubepace.simulate.manifest import read_manifest, simulate_manifest
from kubepace.simulate.series import SeriesOptions
from kubepace.trace.input_files import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
TIERS = [{"rate": "100M", "price": 7}, {"rate": "10M", "price": 1}, {"rate": "50M", "price": 4}]
BASES = {
    "BandwidthPool": {"tiers": TIERS, "groups": [{"name": "all", "hosts": ["a.example"]}]},
    "LoadScaler": {"target": {"kind": "Deployment", "name": "shop"}, "replicas": {"max": 8}},
}


def resource(kind, **spec):
    return {"kind": kind, "metadata": {"name": "test"}, "spec": BASES[kind] | spec}


def pool(**spec):
    return resource("BandwidthPool", **spec)


def scaler(**spec):
    return resource("LoadScaler", **spec)


@pytest.fixture
def run(tmp_path):
    """Each value lasts ten minutes."""

    def run(manifest, heading, values, **options):
        documents = manifest if isinstance(manifest, list) else [manifest]
        (tmp_path / "m.yaml").write_text(yaml.safe_dump_all(documents))
        rows = "".join(f"{600 * index},{value}\n" for index, value in enumerate(values))
        (tmp_path / "d.csv").write_text(f"time [s],{heading}\n{rows}")
        paths = str(tmp_path / "d.csv"), str(tmp_path / "m.yaml")
        report = simulate_manifest(*paths, SeriesOptions(**options))
        return {row.key: row.values for row in report.comparisons[0].rows}

    return run


def test_steady_traffic_pays_one_period_at_the_top_and_the_rest_at_its_own_tier(run):
    rows = run(pool(), "rx_mbps", [2, 2], workers=3)
    assert list(rows) == ["as_ran", "original", "kubepace", "hindsight"]
    assert (rows["as_ran"]["cost"], rows["hindsight"]["cost"]) == (3 * 20 * 7, 3 * 20)
    # The step down lands 2 s early, so that one more period begins.
    assert rows["kubepace"]["cost"] == 3 * (7 + 20)
    assert rows["kubepace"]["unserved_percent"] == 0


def test_the_period_and_the_first_tier_are_the_manifests(run):
    rows = run(pool(billingPeriod="7m", initialRate="10M"), "rx_mbps", [2, 2])
    assert [rows[key]["cost"] for key in ("as_ran", "kubepace", "hindsight")] == [21, 3, 3]


def test_a_budget_caps_the_tier_and_the_loss_is_shown(run):
    rows = run(pool(budget=8), "rx_mbps", [80, 80], workers=2)
    assert (rows["kubepace"]["cost"], rows["kubepace"]["unserved_percent"]) == (160, 37.5)
    assert rows["as_ran"]["unserved_percent"] == 0


def test_a_gap_in_traffic_lowers_no_tier_and_is_not_scored(run):
    rows = run(pool(), "rx_mbps", [80, "", "", 80])
    assert {(row["cost"], row["changes"], row["unserved_percent"]) for row in rows.values()} == {
        (140, 0, 0)
    }


def test_a_gap_in_utilisation_removes_no_replica_and_is_not_scored(run):
    rows = run(scaler(), "cpu %", [60, "", "", 60], replicas=3)
    assert (rows["kubepace"]["replica_hours"], rows["kubepace"]["changes"]) == (1, 0)
    assert rows["as_ran"]["replica_hours"] == 1
    assert rows["hindsight"]["replica_hours"] == pytest.approx(2 / 3)


def test_thresholds_and_bounds_are_the_manifests(run):
    assert run(scaler(), "cpu %", [10, 10], replicas=6)["kubepace"]["changes"] == 0
    eager = scaler(scaleDown={"cpuPercent": 40}, replicas={"min": 4, "max": 8})
    assert run(eager, "cpu %", [10, 10], replicas=6)["kubepace"]["changes"] == 2
    assert run(scaler(), "cpu %", [300, 300], replicas=4)["kubepace"]["peak_replicas"] == 8


def test_a_threshold_above_the_request_can_be_passed(run):
    rows = run(scaler(scaleUp={"cpuPercent": 150}), "cpu %", [200, 200], replicas=3)
    assert rows["kubepace"]["peak_replicas"] == 4


def test_memory_counts_only_if_its_column_is_named(run):
    data = "cpu %,mem %", ["20,90", "20,90"]
    assert run(scaler(), *data, replicas=4)["kubepace"]["peak_replicas"] == 4
    assert run(scaler(), *data, replicas=4, memory_column="mem")["kubepace"]["peak_replicas"] == 5
    with pytest.raises(InputError, match="--memory-column"):
        run(scaler(scaleUp={"memoryPercent": 80}), *data)


def test_the_target_in_the_manifest_gives_the_count_and_the_request(run):
    container = {"name": "main", "resources": {"requests": {"cpu": "500m"}}}
    spec = {"replicas": 6, "template": {"spec": {"containers": [container]}}}
    target = {"kind": "Deployment", "metadata": {"name": "shop"}, "spec": spec}
    rows = run([target, scaler()], "cpu", ["1500m", "1500m"])
    assert (rows["as_ran"]["peak_replicas"], rows["hindsight"]["peak_replicas"]) == (6, 3)
    with pytest.raises(InputError, match="request of a replica"):
        run(scaler(), "cpu", ["1500m", "1500m"])


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (pool(tiers=[*TIERS, {"rate": "0.1G", "price": 9}]), "same rate"),
        (pool(tiers=[{"rate": "50m", "price": 1}]), "tiers.0.rate"),
        (pool(tiers=[{"rate": [1], "price": 1}]), "not a plain value"),
        (pool(tiers=[{"rate": "50M", "price": -1}]), "tiers.0.price"),
        (pool(initialRate="20M"), "initialRate"),
        (pool(billingPeriod=60), "billingPeriod: must be a duration"),
        (pool(billing_period="1h"), "billing_period: there is no such field"),
        (scaler(replicas={"min": 3, "max": 2}), "min must not be above max"),
        (scaler(scaleUp={"cpuPercnt": 50}), "scaleUp.cpuPercnt: there is no such field"),
        (scaler(scaleUp={"after": "1m"}), "set cpuPercent"),
        (scaler(scaleDown={"cpuPercent": 80}), "must be below"),
        (scaler(targetCpuPercent=90), "must not be above"),
        ([pool(), scaler()], "'BandwidthPool/test' and 'LoadScaler/test'"),
        ({"kind": "Job"}, "holds 'Job/unnamed'"),
    ],
)
def test_a_manifest_that_would_spoil_the_result_is_refused(run, manifest, complaint):
    with pytest.raises(InputError, match=rf"m\.yaml: .*{complaint}"):
        run(manifest, "rx_mbps", [1, 1])


def test_a_list_from_kubectl_is_a_manifest(tmp_path):
    listing = {"kind": "List", "items": [pool(budget=9) | {"status": {"cost": "1"}}]}
    (tmp_path / "m.json").write_text(json.dumps(listing, indent="\t"), encoding="utf-16")
    assert read_manifest(str(tmp_path / "m.json")).spec.budget == 9


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"replicas": 10**6}, "--replicas"), ({"step": 101 * 86_400}, "limit is 100")],
)
def test_limits(run, options, complaint):
    with pytest.raises(InputError, match=complaint):
        run(scaler(), "cpu %", [1, 1], **options)


@pytest.mark.parametrize("example", ["bandwidthpool.yaml", "loadscaler.yaml"])
def test_with_no_file_a_generated_day_is_replayed_and_named(example):
    shares = []
    report = simulate_manifest(None, str(EXAMPLES / example), SeriesOptions(), shares.append)
    assert "generated" in report.subject
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert all(len(steps) <= 301 for steps in report.timelines[0].lines.values())
    costs = {row.key: next(iter(row.values.values())) for row in report.comparisons[0].rows}
    assert costs["hindsight"] < costs["kubepace"] < costs["as_ran"]


def test_bitbrains_files_need_no_flag(shared):
    path = str(shared / "data" / "network" / "rnd-2013-7-vm50.csv")
    for series in (read_traffic(path, SeriesOptions()), read_utilisation(path, SeriesOptions())):
        assert len(series.demands) == 4032
        assert series.seconds == pytest.approx(14 * 86_400, rel=0.01)
