"""Real TCP through the limits."""

import json
import time

import pytest

from kubepace.api.units import parse_rate
from tests.bandwidthpool.agent.node import sh, view
from tests.support.iperf import measure, traffic

pytestmark = [pytest.mark.e2e, pytest.mark.alone]


@pytest.mark.parametrize(
    ("rate", "address", "seconds"),
    [
        ("200k", "10.1.0.2", 8),
        ("1M", "10.1.0.2", 10),
        ("20M", "fd00:1::2", 2),
        ("400M", "10.1.0.2", 2),
    ],
)
def test_tcp_reaches_the_rate_both_ways(node, rate, address, seconds):
    node.shape(view([node.bridged("web", address)], rate))
    node.serve("web")
    for direction in ("in", "out"):
        share = measure(address, direction, seconds) / parse_rate(rate)
        print(f"{rate} {direction}: {share:.1%}")
        assert 0.9 <= share <= 1.05, direction


@pytest.mark.parametrize(
    ("address", "free", "held"),
    [("10.1.0.2", "10.1.0.254", "10.1.0.1"), ("fd00:1::2", "fd00:1::fe", "fd00:1::1")],
)
def test_only_the_excepted_networks_go_unshaped(node, address, free, held):
    pod = node.bridged("web", "10.1.0.2", "fd00:1::2")
    node.shape(view([pod], "10M", ["10.1.0.200/25", "fd00:1::f1/121"]))
    node.serve("web")
    for direction in ("in", "out"):
        assert measure(address, direction, 1, source=free) > 100e6
        assert measure(address, direction, 1, source=held) < 11e6


def test_live_changes_let_nothing_slip_through(node):
    def received():
        return json.loads(sh("ip -json -stats link show pods"))[0]["stats64"]["rx"]["bytes"]

    pod = node.bridged("web", "10.1.0.2")
    node.shape(view([pod], "10M"))
    node.serve("web")
    with traffic("10.1.0.2", "out"):
        began, before = time.monotonic(), received()
        for turn in range(40):
            node.shape(view([pod], f"{9 + turn % 2}M", [f"10.9.{turn}.0/24"]))
            time.sleep(0.05)
        assert 7e6 < 8 * (received() - before) / (time.monotonic() - began) < 10.5e6
