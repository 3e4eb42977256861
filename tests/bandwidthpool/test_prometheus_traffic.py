"""The traffic of hosts, from a real Prometheus and from replies that a test writes."""

import sys
import time
from contextlib import ExitStack, closing
from itertools import count

import pytest

from kubepace.api.bandwidthpool import MAX_HOSTS, HostMetrics
from kubepace.api.connections import Connection
from kubepace.bandwidthpool.policy.tiering.model import Load
from kubepace.bandwidthpool.traffic import HostTraffic, Traffic
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Poller, Subscriber
from tests.support.loopback import Answer, serving
from tests.support.prometheus import prometheus
from tests.support.waiting import eventually

NAMES = ("node_network_receive_bytes_total", "node_network_transmit_bytes_total")
MANY = [f"many-{n}.example" for n in range(MAX_HOSTS)]
# What each scrape adds to the counters of received and sent bytes, by instance and device.
STEPS = {
    "a.example:9100": {"lo": (9000, 9000), "eth0": (100, 300), "eth1": (200, 50)},
    "aXexample:9100": {"eth0": (7000, 0)},
    "a.example.org": {"eth0": (400, 0)},
    "[fd00::1]:9100": {"eth0": (500, 0)},
    "idle:9100": {"eth0": (0, 0)},
    "reset:9100": {"eth0": (-1, 5), "docker0": (0, 0)},
    "nan:9100": {"eth0": (5, float("nan")), "docker0": (0, 0)},
    "one-way:9100": {"eth0": (5,), "docker0": (0, 0)},
    **{f"{host}:9100": {"eth0": (n, 0)} for n, host in enumerate(MANY)},
}


def exposition(scrape):
    return "".join(
        f'{name}{{instance="{instance}",node="n-{instance[:4]}",device="{device}"}}'
        f" {10**6 + step * scrape}\n"
        for instance, devices in STEPS.items()
        for device, steps in devices.items()
        for name, step in zip(NAMES, steps, strict=False)
    ).encode()


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Prometheus is installed for Linux only")
    scrapes, text = count(), {"Content-Type": "text/plain; version=0.0.4"}
    with serving(lambda _: Answer(exposition(next(scrapes)), headers=text)) as exporter:
        job = {"job_name": "node", "honor_labels": True, "scrape_interval": "2s"}
        job["static_configs"] = [{"targets": [exporter.address]}]
        with prometheus(tmp_path_factory.mktemp("prometheus"), job) as settings:
            yield settings


class Pool:
    def __init__(self, settings):
        usual = {"type": "prometheus", "period": 0.2, "grants": [{"namespace": "team"}]}
        self.connections = Connections({"main": Connection(**usual | settings)})
        self.wakes = []
        self.subscriber = Subscriber(lambda: self.wakes.append(True))
        self._traffic = HostTraffic(Poller(), self.connections)

    def read(self, hosts, now=None, namespace="team", **metrics):
        metrics = HostMetrics(connection="main", **metrics)
        traffic = self._traffic.read(self.subscriber, namespace, metrics, hosts, now or time.time())
        self.subscriber.drop_unread()
        return traffic

    async def until(self, is_ready, *arguments, **options):
        async def read():
            return self.read(*arguments, **options)

        return await eventually(read, is_ready, every=0.05)

    async def bytes_per_scrape(self, hosts, **metrics):
        traffic = await self.until(lambda each: each.loads or each.error, hosts, **metrics)
        assert traffic.error is None
        return {h: round(x.rate * (x.at - x.since) / 8) for h, x in traffic.loads.items()}

    def close(self):
        self.subscriber.close()
        self.connections.close()


@pytest.fixture
async def pool_on(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as cleanup:
        yield lambda **settings: cleanup.enter_context(closing(Pool(settings)))


def matrix(**devices):
    """Of the host `a`. Each device has the same samples in both directions."""
    series = [
        {"metric": {"__name__": name, "instance": "a", "device": device}, "values": values}
        for device, values in devices.items()
        for name in NAMES
    ]
    return Answer({"data": {"resultType": "matrix", "result": series}})


async def test_a_load_is_the_busier_direction_of_the_busiest_device(real, pool_on):
    hosts = ["a.example", "a.example.org", "fd00::1", "aXexample:9100", "idle"]
    loads = await pool_on(**real).bytes_per_scrape(hosts)
    assert loads == dict(zip(hosts, [300, 400, 500, 7000, 0], strict=True))


async def test_an_unusable_sample_is_no_load_and_not_zero(real, pool_on):
    hosts = ["a.example", "reset", "nan", "one-way", "silent", "example", "a.example:1"]
    assert await pool_on(**real).bytes_per_scrape(hosts) == {"a.example": 300}


async def test_the_device_and_the_label_can_be_named(real, pool_on):
    pool = pool_on(**real)
    assert await pool.bytes_per_scrape(["a.example", "idle"], device="eth1") == {"a.example": 200}
    assert await pool.bytes_per_scrape(["n-aXex"], host_label="node") == {"n-aXex": 7000}


async def test_a_thousand_hosts_are_read(real, pool_on):
    assert await pool_on(**real).bytes_per_scrape(MANY) == {h: n for n, h in enumerate(MANY)}


async def test_a_thousand_hosts_take_ten_calls(pool_on):
    with serving(lambda _: matrix(eth0=[[10, "0"], [20, "10"]])) as web:
        hosts = [*MANY[1:], "a"]
        await pool_on(url=web.url, period=3600).until(lambda each: each.loads, hosts, now=20)
    assert len(web.requests) == 10


async def test_devices_that_come_and_go_do_not_hide_a_host(pool_on):
    uplink = [[10, "0"], [25, "0"], [40.5, "155"]]
    answer = matrix(eth0=uplink, gone=[[10, "0"], [25, "9999"]], new=[[40.5, "9999"]])
    with serving(lambda _: answer) as web:
        traffic = await pool_on(url=web.url).until(lambda each: each.loads, ["a"], now=41)
    assert traffic == Traffic({"a": Load(25, 40.5, 80)})


async def test_a_failing_source_keeps_its_loads_until_they_are_stale(pool_on):
    with serving(lambda _: matrix(eth0=[[1000, "0"], [1010, "10"]])) as web:
        pool = pool_on(url=web.url)
        assert pool.read(["a"], now=1010) == Traffic({})
        pool.subscriber.is_resting = True
        await pool.until(lambda each: each.loads, ["a"], now=1010)
        web.answer = lambda _: Answer(status=502)
        traffic = await pool.until(lambda each: each.error, ["a"], now=1130)
        assert traffic == Traffic({"a": Load(1000, 1010, 8)}, "connection main answered 502")
        assert pool.read(["a"], now=1131) == pool.read(["a"], now=800) == Traffic({}, traffic.error)
        assert not pool.wakes


async def test_it_needs_a_grant_and_a_source_of_metrics(pool_on):
    with pytest.raises(TerminalError, match="no connection 'main' that namespace other may use"):
        pool_on(url="http://127.0.0.1:1").read(["a"], namespace="other")
    with pytest.raises(TerminalError, match="command, not prometheus or monasca"):
        pool_on(type="command", command=["true"]).read(["a"])
