"""The traffic of hosts, as monasca-agent reports it to the real Monasca."""

import asyncio
import time
from contextlib import closing

import pytest
from prometheus_client import REGISTRY

from kubepace.api.bandwidthpool import MAX_HOSTS, HostMetrics
from kubepace.bandwidthpool.policy.tiering.model import Load
from kubepace.bandwidthpool.traffic import HostTraffic
from kubepace.common.subscriptions import Poller, Subscriber
from tests.support.monasca import measurement


@pytest.fixture
def now():
    return int(time.time())


@pytest.fixture
def read(monasca, monasca_connections, now):
    traffic = HostTraffic(Poller(), monasca_connections(main=monasca.connection))

    async def first_answer(hosts, **choices):
        metrics, polled = HostMetrics(connection="main", **choices), asyncio.Event()
        with closing(Subscriber(polled.set)) as subscriber:
            traffic.read(subscriber, "team", metrics, hosts, now)
            await asyncio.wait_for(polled.wait(), 60)
            return traffic.read(subscriber, "team", metrics, hosts, now)

    return first_answer


def calls():
    labels = {"system": "monasca", "result": "ok"}
    return REGISTRY.get_sample_value("kubepace_outside_calls_total", labels) or 0


def rounds(host, device, last, *rates, **dimensions):
    """Each rate is (in, out), or (in,). They are 30 s apart, and the last is at `last`."""
    dimensions |= {"hostname": host, "device": device}
    return [
        measurement(metric, last - 30 * age + delay, value, **dimensions)
        for age, pair in enumerate(reversed(rates))
        for (metric, delay), value in zip(
            [("net.in_bytes_sec", 0), ("net.out_bytes_sec", -0.002)], pair, strict=False
        )
    ]


async def test_a_load_is_the_busier_direction_of_the_busiest_device(monasca, read, name, now):
    other = f"fd00::{name}"
    monasca.store(
        rounds(name, "lo", now, (900, 900), (900, 900))
        + rounds(name, "eth0", now, (500, 500), (10, 30))
        + rounds(name, "eth1", now, (1, 1), (20, 5), node=f"n-{name}")
        + rounds(other, "eth0", now - 7, (1, 1), (0, 0))
    )
    loads = (await read([name, other])).loads
    assert loads == {name: Load(now - 30, now, 240), other: Load(now - 37, now - 7, 0)}
    assert (await read([name], device="eth1")).loads[name].rate == 160
    assert (await read([f"n-{name}"], host_label="node")).loads[f"n-{name}"].rate == 160


async def test_an_unusable_sample_is_no_load_and_not_zero(monasca, read, name, now):
    uplinks = {
        "half-stored": (now, (1, 1), (5, 6), (7,)),
        "reset": (now, (1, 1), (-5, 1)),
        "one-way": (now, (5,), (5,)),
        "stale": (now - 121, (1, 1), (1, 1)),
    }
    monasca.store(
        [
            sample
            for case, (last, *rates) in uplinks.items()
            for sample in rounds(f"{name}-{case}", "eth0", last, *rates)
            + rounds(f"{name}-{case}", "docker0", last, (0, 0), (0, 0))
        ]
    )
    traffic = await read([f"{name}-{case}" for case in (*uplinks, "silent")])
    assert traffic.error is None
    assert traffic.loads == {f"{name}-half-stored": Load(now - 60, now - 30, 48)}


@pytest.mark.parametrize("padding", [0, 200], ids=["named in the query", "too long for that"])
async def test_a_thousand_hosts_take_few_calls(monasca, read, name, now, padding):
    *hosts, stranger = [f"{name}-{'x' * padding}{n}" for n in range(MAX_HOSTS + 1)]
    # Only some of them report, since storing is slow.
    reporting = {host: n for n, host in enumerate(hosts) if n % 111 == 0}
    sent = reporting | {stranger: 1}
    monasca.store(
        [s for host, n in sent.items() for s in rounds(host, "eth0", now, (0, 0), (n, 0))]
    )
    before = calls()
    traffic = await read(hosts)
    assert 2 <= calls() - before <= 20
    assert traffic.error is None
    assert traffic.loads == {host: Load(now - 30, now, 8 * n) for host, n in reporting.items()}


async def test_a_dimension_that_monasca_cannot_have_is_named(read):
    assert "'_host' must not begin with _" in (await read(["a"], host_label="_host")).error
