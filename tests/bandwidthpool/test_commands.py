"""Machines outside the cluster: read from a real Prometheus, and limited by a real program."""

import json
import math
import time

import pytest

from tests.support.loopback import Answer, serving
from tests.support.pools import Pool, address_of, group, recorder, start_pod
from tests.support.prometheus import prometheus
from tests.support.space import seconds

PERIOD = 12
MBIT_A_SECOND = {"w1": 1, "w2": 2, "w3": 395}
COMMAND = {"type": "Command", "connection": "provider"}


def exporter(_):
    lines = [
        f'node_network_{way}_bytes_total{{instance="{host}:9100",device="eth0"}}'
        f" {time.time() * rate * 125_000}"
        for way in ("receive", "transmit")
        for host, rate in MBIT_A_SECOND.items()
    ]
    return Answer("\n".join([*lines, ""]).encode(), headers={"Content-Type": "text/plain"})


def calls(path, pool):
    every = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [call for call in every if call["arguments"][0] == pool]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def site(open_space, folder):
    with serving(exporter) as server:
        scrape = {
            "job_name": "node",
            "honor_labels": True,
            "static_configs": [{"targets": [server.address]}],
        }
        with prometheus(folder, scrape) as metrics:
            connections = {
                "metrics": metrics | {"period": 1, "grants": [{"namespace": "*"}]},
                "provider": recorder(
                    folder / "provider", "{pool}", "{group}", "{rate}", "{addresses}"
                ),
                "files": recorder(folder / "files", "{pool}", "{event}"),
            }
            with open_space({"connections": connections}) as space:
                yield space


def test_hosts_move_apart_and_the_bill_and_the_hooks_survive_a_kill(site, folder):
    hook = {"connection": "files", "format": "Lines"}
    pool = Pool(
        site,
        "hosts",
        billingPeriod=f"{PERIOD}s",
        groups=[{"name": "idle", "hosts": ["w1", "w2"]}, {"name": "busy", "hosts": ["w3"]}],
        metrics={"connection": "metrics"},
        enforcement=COMMAND,
        **dict.fromkeys(("onStart", "onChange", "onEnd"), hook),
    )
    began = seconds(pool.wait_group(rate="400M")["purchasedAt"])
    moved = seconds(pool.wait_group(rate="50M", timeout=120)["purchasedAt"])
    pool.wait(lambda: pool.status()["announced"]["idle"] == "50M", "the change to be announced")

    site.operator.kill()
    time.sleep(PERIOD + 1)
    restarted = time.time()
    site.operator.start()
    pool.wait(
        lambda: all(seconds(g["meter"]["paidUntil"]) > restarted for g in pool.status()["groups"]),
        "the bill to catch up",
    )
    status = pool.status()
    idle, busy = status["groups"]

    def periods(since, until):
        return math.ceil((until - since) / PERIOD)

    at_top = periods(began, moved) * 50 * 2
    at_bottom = periods(moved, seconds(idle["meter"]["paidUntil"])) * 10 * 2
    of_busy = periods(seconds(busy["purchasedAt"]), seconds(busy["meter"]["paidUntil"])) * 50
    assert at_bottom >= 2 * 10 * 2
    assert (idle["cost"], busy["rate"]) == (str(at_top + at_bottom), "400M")
    assert status["cost"] == str(at_top + at_bottom + of_busy)
    top = periods(began, seconds(idle["topMeter"]["paidUntil"])) * 50 * 2 + of_busy
    assert status["topTierCost"] == str(top)
    assert {"Purchased", "Announced"} <= {event["reason"] for event in pool.events()}

    pool.delete()
    assert sorted(call["arguments"][1:] for call in calls(folder / "provider", "hosts")) == [
        ["busy", "400000000", "w3"],
        ["idle", "400000000", "w1", "w2"],
        ["idle", "50000000", "w1", "w2"],
    ]
    apart = ["w1:50mbit", "w2:50mbit", "w3:400mbit"]
    assert [(c["arguments"][1], c["input"].split()) for c in calls(folder / "files", "hosts")] == [
        ("Start", ["w1:400mbit", "w2:400mbit", "w3:400mbit"]),
        ("Change", apart),
        ("End", apart),
    ]


def test_a_programs_exit_status_counts(site, folder):
    (folder / "provider.fail").touch()
    start_pod(site, "pod", "pods")
    pool = Pool(site, "pods", groups=[group("pods")], enforcement=COMMAND, billingPeriod="1h")
    try:
        failed = pool.wait_condition("Enforced", "False", "CommandFailed")
    finally:
        (folder / "provider.fail").unlink()
    assert "the provider says no" in failed["message"]
    assert pool.status()["cost"] == "0"
    pool.wait_condition("Enforced")
    assert pool.status()["cost"] == "50"
    [call] = calls(folder / "provider", "pods")
    assert call["arguments"][1:] == ["pods", "400000000", address_of(site, "pod")]


def test_a_host_outside_the_grant_is_never_passed_on(site, folder):
    groups = [{"name": "all", "hosts": ["w9", "database"]}]
    pool = Pool(
        site, "greedy", groups=groups, metrics={"connection": "metrics"}, enforcement=COMMAND
    )
    assert "database" in pool.wait_condition("Stalled")["message"]
    assert calls(folder / "provider", "greedy") == []
