"""Turns the kubelet's byte counters into loads. Its summaries are written out here."""

import asyncio
import json

import pytest

from kubepace.api.units import format_time
from kubepace.bandwidthpool.policy.tiering.model import Load
from kubepace.bandwidthpool.traffic import PodTraffic
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Poller, Subscriber

T = 1_800_000_000


def counters(second, received, sent):
    return {"time": format_time(T + second), "rxBytes": received, "txBytes": sent}


def on_other_interface(second, received, sent):
    interface = {"name": "net1", "rxBytes": received, "txBytes": sent}
    return {"time": format_time(T + second), "interfaces": [interface]}


class Kubelets:
    """Answers each poll with the next of its networks, and then fails."""

    def __init__(self, networks):
        self._networks, self.has_failed = list(networks), asyncio.Event()

    async def summary(self, node, decoder, *, only_cpu_and_memory):
        if not self._networks:
            self.has_failed.set()
            raise TransientError("the kubelet did not answer")
        network = None if only_cpu_and_memory else self._networks.pop(0)
        pod = {"podRef": {"name": "p", "namespace": "n", "uid": "u"}, "network": network}
        return decoder.decode(json.dumps({"pods": [pod]}))


async def traffic_after(networks, now):
    kubelets, subscriber = Kubelets(networks), Subscriber(lambda: None)
    pods = PodTraffic(Poller(), kubelets, period=0.001)
    pods.read(subscriber, {"u": "node"}, now)
    await asyncio.wait_for(kubelets.has_failed.wait(), 30)
    try:
        return pods.read(subscriber, {"u": "node"}, now)
    finally:
        subscriber.close()


@pytest.mark.parametrize(
    ("networks", "rate"),
    [
        ([counters(0, 0, 0), counters(10, 1000, 50)], 800),
        ([counters(0, 0, 0), counters(10, 50, 1000)], 800),
        ([counters(0, 7, 7), counters(10, 7, 7)], 0),
        ([counters(0, 0, 0), counters(10, 1000, 0), counters(10, 1000, 0), None], 800),
        ([on_other_interface(0, 0, 0), on_other_interface(10, 0, 1000)], 800),
        ([counters(10, 1000, 1000)], None),
        ([counters(0, 5000, 0), counters(10, 10, 10)], None),
        ([{"time": format_time(T)}, {"time": format_time(T + 10)}], None),
    ],
    ids=["in", "out", "idle", "repeated", "not eth0", "one sample", "reset", "no counters"],
)
async def test_the_load_is_the_larger_direction_and_never_a_guess(networks, rate):
    traffic = await traffic_after(networks, T + 15)
    assert traffic.loads == ({} if rate is None else {"u": Load(T, T + 10, rate)})


async def test_an_old_load_is_dropped_and_the_failure_is_named():
    traffic = await traffic_after([counters(0, 0, 0), counters(10, 1, 1)], T + 100)
    assert (traffic.loads, traffic.error) == ({}, "the kubelet did not answer")
