"""Reads the traffic of pods from the kubelets' summaries."""

from collections.abc import Mapping
from functools import partial

from msgspec import Struct
from msgspec.json import Decoder

from kubepace.adapters.kube.kubelets import Kubelets, PodReference, SampleTime
from kubepace.adapters.poller import Poller
from kubepace.adapters.topics import Subscriber
from kubepace.adapters.traffic.reading import Round, Traffic, load_between
from kubepace.policy.tiering.model import Load

# A kubelet samples every 10 to 18 s, so this is two samples missed.
STALE_SECONDS = 50.0

Readings = Mapping[str, tuple[Round, Load | None]]


class _Interface(Struct, rename="camel", gc=False):
    rx_bytes: int | None = None
    tx_bytes: int | None = None


class _Network(_Interface, rename="camel", gc=False):
    time: SampleTime = None
    interfaces: tuple[_Interface, ...] | None = None


class _Pod(Struct, rename="camel", gc=False):
    pod_ref: PodReference
    network: _Network | None = None


class _Summary(Struct, gc=False):
    pods: tuple[_Pod, ...] | None = None


_DECODER = Decoder(_Summary)


class PodTraffic:
    def __init__(self, poller: Poller, kubelets: Kubelets, period: float) -> None:
        self._poller, self._kubelets, self._period = poller, kubelets, period

    def read(self, subscriber: Subscriber, nodes: Mapping[str, str], now: float) -> Traffic:
        """`nodes` has each pod's node, by its UID."""
        feeds = {}
        for node in sorted(set(nodes.values())):
            fetch = partial(self._fetch, node)
            feeds[node] = self._poller.follow(subscriber, ("traffic", node), fetch, self._period)
            # A pool looks every few seconds anyway, and may span hundreds of nodes.
            subscriber.filter(feeds[node].topic, lambda: False)
        loads = {}
        for uid, node in nodes.items():
            _, load = (feeds[node].value or {}).get(uid, (None, None))
            if load and abs(now - load.at) <= STALE_SECONDS:
                loads[uid] = load
        return Traffic(loads, next((feed.error for feed in feeds.values() if feed.error), None))

    async def _fetch(self, node: str, last: Readings | None) -> Readings:
        summary = await self._kubelets.summary(node, _DECODER, only_cpu_and_memory=False)
        readings = {}
        for pod in summary.pods or ():
            uid, new = pod.pod_ref.uid, _counters(pod.network)
            old = (last or {}).get(uid)
            if old and (new is None or new.at == old[0].at):
                readings[uid] = old
            elif new:
                readings[uid] = new, load_between(old[0], new) if old else None
        return readings


def _counters(network: _Network | None) -> Round | None:
    if network is None or network.time is None:
        return None
    # The kubelet fills in the first only where the interface is named eth0.
    parts = (network,) if network.rx_bytes is not None else network.interfaces or ()
    whole = [
        (p.rx_bytes, p.tx_bytes) for p in parts if not (p.rx_bytes is None or p.tx_bytes is None)
    ]
    if not whole:
        return None
    return Round(network.time.timestamp(), *map(sum, zip(*whole, strict=True)))
