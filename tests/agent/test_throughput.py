"""Real TCP through the limits."""

import pytest

from kubepace.api.amounts import parse_rate
from tests.agent.node import view
from tests.support.iperf import measure

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize(
    ("rate", "address", "seconds"),
    [
        ("200k", "10.1.0.2", 8),
        ("1M", "10.1.0.2", 4),
        ("20M", "fd00:1::2", 2),
        ("400M", "10.1.0.2", 2),
    ],
)
def test_tcp_reaches_the_rate_both_ways(node, rate, address, seconds):
    node.shape(view([node.bridged("web", address)], rate))
    node.serve("web")
    for direction in ("in", "out"):
        share = measure(address, direction, seconds) / parse_rate(rate)
        print(rate, direction, share)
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
