"""The shaper against the real kernel, judged by what tc and ip show."""

import asyncio
from dataclasses import replace

import pytest

from kubepace.bandwidthpool.agent.main import run_clean_up
from kubepace.bandwidthpool.agent.netlink import KernelError, Netlink
from kubepace.bandwidthpool.agent.policy import plan, traffic_control
from kubepace.bandwidthpool.agent.policy.plan import ClusterView
from tests.bandwidthpool.agent.node import rates, sh, view, worker
from tests.support.agent import qdiscs_here

EXCEPTED = ("10.9.0.0/16", "10.8.1.1/24", "fd00:9::/32")


def settings(node):
    """All that shapes the pod `web`, without the counters and numbers that a repair changes."""
    ifb = node.ifb("web")
    shown = sh(
        *(f"tc {what} show dev {dev}" for what in ("class", "filter") for dev in ("web", ifb)),
        "tc filter show dev web ingress",
    )
    lines = [line for line in shown.splitlines() if line.split()[:1] in (["class"], ["match"])]
    queues = [line for line in sh("tc qdisc show").splitlines() if "tbf" in line]
    is_up = ifb in sh("ip link show up")
    return sorted(lines + queues), qdiscs_here(), f"Redirect to device {ifb}" in shown, is_up


@pytest.mark.parametrize("wiring", ["bridged", "routed"])
@pytest.mark.parametrize("addresses", [["10.1.0.2"], ["fd00:1::2"], ["fd00:1::2", "10.1.0.2"]])
def test_a_silent_pod_is_found_and_its_neighbour_left_alone(node, wiring, addresses):
    pod = getattr(node, wiring)("web", *addresses)
    other = replace(getattr(node, wiring)("other", "10.1.0.3"), labels={})
    reports = node.shape(view([pod, other]))
    assert {name: report.rate for name, report in reports.items()} == {"web": 20_000_000}
    assert rates("web") == rates(node.ifb("web")) == ["20Mbit"] * 2
    assert not rates("other")


def test_a_pod_is_found_though_its_address_is_remembered_for_an_earlier_one(node):
    sh("ip neighbour add 10.1.0.2 dev pods lladdr 02:00:00:00:00:99 nud reachable")
    assert node.shape(view([node.bridged("web", "10.1.0.2")]))["web"].rate


@pytest.mark.parametrize(
    ("rate", "shown"), [("10k", "10Kbit"), ("10001", "10Kbit"), ("40G", "40Gbit"), ("1T", "1Tbit")]
)
def test_a_rate_changes_in_place(node, caplog, rate, shown):
    pod = node.routed("web", "10.2.0.2")
    node.shape(view([pod]))
    caplog.set_level("DEBUG", "kubepace")
    assert node.shape(view([pod], rate))["web"].rate
    assert rates("web") == rates(node.ifb("web")) == [shown] * 2
    assert "SetClass" in caplog.text
    assert "Delete" not in caplog.text


def test_exceptions_come_and_go(node):
    pod = node.routed("web", "10.2.0.2")
    for excepted in (EXCEPTED, ("10.9.0.0/16", "0.0.0.0/0", "::/0"), (), EXCEPTED[:1]):
        assert node.shape(view([pod], excepted=excepted))["web"].rate
        for device in ("web", node.ifb("web")):
            assert sh(f"tc filter show dev {device}").count("flowid") == len(excepted)


@pytest.mark.parametrize("knows", ["the order", "only the kernel"])
@pytest.mark.parametrize(
    "drift",
    [
        "tc qdisc delete dev web root",
        "tc qdisc delete dev web ingress",
        "tc qdisc delete dev IFB root",
        "tc qdisc replace dev IFB root handle 1: pfifo",
        "tc qdisc replace dev web parent 6b70:1 handle 7: pfifo",
        "tc qdisc change dev web parent 6b70:1 tbf rate 1mbit burst 9000 limit 9000",
        "tc class change dev web classid 6b70:1 htb rate 20mbit ceil 1gbit",
        "tc class delete dev IFB classid 6b70:1",
        "tc class add dev web parent 6b70:1 classid 6b70:2 htb rate 1gbit",
        "tc filter delete dev IFB priority 6",
        "tc filter delete dev web ingress",
        "tc filter add dev web parent 6b70: priority 1 u32 match u32 0 0 flowid 6b70:",
        "ip link set IFB down",
        "ip link delete IFB",
    ],
)
def test_drift_is_repaired(node, drift, knows):
    seen = view([node.routed("web", "10.2.0.2")], excepted=EXCEPTED)
    node.shape(seen)
    before = settings(node)
    sh(drift.replace("IFB", node.ifb("web")))
    assert settings_or_none(node) != before
    if knows == "only the kernel":
        node.restart_agent()
    node.shape(seen if knows == "the order" else None)
    assert settings(node) == before


def settings_or_none(node):
    return settings(node) if node.ifb("web") in sh("ip link") else None


def test_a_restart_changes_nothing_though_the_bridge_has_forgotten_the_pod(node, caplog):
    seen = view([node.bridged("web", "10.1.0.2")], excepted=EXCEPTED)
    node.shape(seen)
    with node.pods["web"].entered():
        sh("ip address flush dev eth0")
    sh("ip neighbour flush all", "ip link set web type bridge_slave fdb_flush")
    node.restart_agent()
    caplog.set_level("DEBUG", "kubepace")
    assert node.shape(seen)["web"].rate
    assert not caplog.messages


def test_an_unreadable_pool_keeps_its_limits_across_a_restart(node):
    pod = node.routed("web", "10.2.0.2")
    node.shape(view([pod], excepted=EXCEPTED))
    before = settings(node)
    node.restart_agent()
    report = node.shape(ClusterView([pod], [], frozenset(["uid-pool"])))["web"]
    assert (report.rate, report.group, settings(node)) == (20_000_000, "workers", before)


@pytest.mark.parametrize(
    ("commands", "name"),
    [
        (["tc qdisc add dev web root handle 1: tbf rate 1mbit burst 9000 limit 9000"], "tbf 1:"),
        (["tc qdisc add dev web root handle 1: htb"], "htb 1:"),
        (["tc qdisc add dev web clsact"], "clsact ffff:"),
        (["tc qdisc add dev web ingress", "ip link add bwp1 type ifb"], "ingress ffff:"),
    ],
)
def test_a_foreign_qdisc_is_reported_and_never_removed(node, commands, name):
    pod = node.routed("web", "10.2.0.2")
    sh(*commands)
    before = qdiscs_here()
    report = node.shape(view([pod]))["web"]
    assert (report.rate, report.reason) == (None, "ForeignQdisc")
    assert name in report.message
    node.shape(view([]))
    asyncio.run(run_clean_up())
    assert qdiscs_here() == before


def test_a_foreign_filter_keeps_the_ingress_qdisc(node):
    seen = view([node.routed("web", "10.2.0.2")])
    node.shape(seen)
    sh("tc filter add dev web ingress priority 1 u32 match u32 0 0 flowid 1:1")
    assert node.shape(seen)["web"].reason == "ForeignQdisc"
    assert qdiscs_here() == ["ingress ffff: on web"]
    assert sh("tc filter show dev web ingress").count("flowid") == 1


def test_an_uplink_is_never_shaped(node, monkeypatch):
    monkeypatch.setattr(plan, "SEARCH_SECONDS", 0.3)
    node.routed("uplink", "10.5.0.2")
    sh("ip address add 10.5.0.1/24 dev uplink", "ip route add default via 10.5.0.2")
    node.bridged("trunk", "10.1.0.2")
    sh("bridge fdb add 02:00:00:00:00:77 dev trunk master dynamic")
    addresses = ("10.5.0.2", "10.5.0.3", "10.6.0.1", "10.1.0.2", "10.1.0.9", "fd00:7::1")
    reports = node.shape(view([worker(each, each) for each in addresses]))
    assert [report.reason for report in reports.values()] == ["NoInterface"] * len(addresses)
    assert not qdiscs_here()


def test_nothing_is_removed_before_the_lists_and_everything_after(node):
    node.shape(view([node.routed("web", "10.2.0.2"), node.routed("gone", "10.2.0.3")]))
    sh("ip link delete gone")
    before = qdiscs_here()
    node.restart_agent()
    node.shape(None)
    assert qdiscs_here() == before
    node.shape(view([]))
    assert not qdiscs_here()


def test_one_direction_alone_is_not_reported_as_shaped(node, monkeypatch):
    real = Netlink.apply

    async def without_mirred(netlink, change):
        if isinstance(change, traffic_control.AddRedirect) and change.device == "web":
            raise KernelError(2, "no such action")
        await real(netlink, change)

    monkeypatch.setattr(Netlink, "apply", without_mirred)
    reports = node.shape(view([node.routed("web", "10.2.0.2"), node.routed("job", "10.2.0.3")]))
    assert (reports["web"].rate, reports["web"].reason) == (None, "ShapingFailed")
    assert "no such action" in reports["web"].message
    assert reports["job"].rate
