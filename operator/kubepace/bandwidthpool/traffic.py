"""Reads each worker's network load: pods' from the kubelets, hosts' from Prometheus or Monasca.

A load is the larger of what a worker sent and received between two readings, in bits a second. A
host's load is that of its busiest device, loopback aside, unless `metrics.device` names one. All
sources are polled in the background, and a sample that is too old counts as missing.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.json import Decoder

from kubepace.api.bandwidthpool import HostMetrics
from kubepace.bandwidthpool.policy.tiering.model import Load
from kubepace.clients.connections import Connections, Server
from kubepace.clients.monasca import CHARACTERS_PER_QUERY, SAME_ROUND, Dimensions, monasca_for
from kubepace.clients.prometheus import fill_in, query
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.kube.kubelet import KubeletClient
from kubepace.kube.kubelet_summary import PodReference, SampleTime

# A kubelet samples every 10 to 18 s, so this is two samples missed.
KUBELET_STALE_SECONDS = 50.0
LOOPBACK = "lo"
HOSTS_PER_QUERY = 100
_EXPORTER_RECEIVED = "node_network_receive_bytes_total"
_EXPORTER_SENT = "node_network_transmit_bytes_total"
# A range keeps each sample's own time. This one holds two scrapes at Prometheus's default of 1m.
_QUERY = '{__name__=~"$names",$label=~"$hosts",device$is"$device"}[150s]'
_ADDRESS = re.compile(r"\[(.+)\](?::[0-9]+)?|([^:]+):[0-9]+")
_MONASCA_RECEIVED = "net.in_bytes_sec"
_MONASCA_SENT = "net.out_bytes_sec"
MAX_MONASCA_QUERIES = 10


@dataclass(frozen=True, slots=True)
class Traffic:
    """The newest loads of some workers, and the error of a source that is failing."""

    loads: Mapping[str, Load]
    """The loads by pod UID or host name. A worker with no current sample is left out."""
    error: str | None = None


@dataclass(frozen=True, slots=True)
class _Reading:
    """Both directions of one device at one time."""

    at: float
    received: float
    sent: float


_PodReadings = Mapping[str, tuple[_Reading, Load | None]]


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
    """The polls of the kubelets' summaries, one for each node."""

    def __init__(self, poller: Poller, kubelets: KubeletClient, period: float) -> None:
        self._poller, self._kubelets, self._period = poller, kubelets, period

    def read(self, subscriber: Subscriber, nodes: Mapping[str, str], now: float) -> Traffic:
        """Answer from the last polls. `nodes` has each pod's node, by its UID."""
        feeds = {}
        for node in sorted(set(nodes.values())):
            fetch = partial(self._fetch, node)
            feeds[node] = self._poller.follow(subscriber, ("traffic", node), fetch, self._period)
            # A pool is reconciled every few seconds anyway, and may span hundreds of nodes.
            subscriber.filter(feeds[node].topic, lambda: False)
        loads = {}
        for uid, node in nodes.items():
            _, load = (feeds[node].value or {}).get(uid, (None, None))
            if load and abs(now - load.at) <= KUBELET_STALE_SECONDS:
                loads[uid] = load
        return Traffic(loads, next((feed.error for feed in feeds.values() if feed.error), None))

    async def _fetch(self, node: str, last: _PodReadings | None) -> _PodReadings:
        summary = await self._kubelets.summary(node, _DECODER, only_cpu_and_memory=False)
        readings = {}
        for pod in summary.pods or ():
            uid, new = pod.pod_ref.uid, _counters(pod.network)
            old = (last or {}).get(uid)
            if old and (new is None or new.at == old[0].at):
                readings[uid] = old
            elif new:
                readings[uid] = new, _load_from_counters(old[0], new) if old else None
        return readings


def _counters(network: _Network | None) -> _Reading | None:
    if network is None or network.time is None:
        return None
    # The kubelet fills in the first only where the interface is named eth0.
    parts = (network,) if network.rx_bytes is not None else network.interfaces or ()
    whole = [(p.rx_bytes, p.tx_bytes) for p in parts if None not in (p.rx_bytes, p.tx_bytes)]
    if not whole:
        return None
    return _Reading(network.time.timestamp(), *map(sum, zip(*whole, strict=True)))


def _load_from_counters(old: _Reading, new: _Reading) -> Load | None:
    """Work out a load from counters of bytes. One that fell was reset, and gives none."""
    received, sent = new.received - old.received, new.sent - old.sent
    if new.at <= old.at or not (received >= 0 and sent >= 0):
        return None
    rate = 8 * max(received, sent) / (new.at - old.at)
    return Load(old.at, new.at, rate) if math.isfinite(rate) else None


class HostTraffic:
    """The polls of the traffic of machines outside the cluster."""

    def __init__(self, poller: Poller, connections: Connections) -> None:
        self._poller, self._connections = poller, connections

    def read(
        self,
        subscriber: Subscriber,
        namespace: str,
        metrics: HostMetrics,
        hosts: Sequence[str],
        now: float,
    ) -> Traffic:
        """Answer from the last poll. A connection that is not granted is a `TerminalError`."""
        server = self._connections.for_tenant(
            metrics.connection, ("prometheus", "monasca"), namespace
        )
        kind = _MonascaAgent if server.settings.type == "monasca" else _NodeExporter
        source = kind(server, metrics)
        wanted = tuple(sorted(set(hosts)))
        key = (HostTraffic, server.name, metrics.host_label, metrics.device, wanted)
        feed: Feed[dict[str, Load]] = self._poller.follow(
            subscriber, key, lambda _: source.fetch(wanted), server.settings.period
        )
        # A pool is reconciled on its own timer.
        subscriber.filter(feed.topic, lambda: False)
        current = {
            host: load
            for host, load in (feed.value or {}).items()
            # A sample from the far future, by a wrong clock, would otherwise stay current.
            if abs(now - load.at) <= source.stale_after
        }
        return Traffic(current, feed.error)


_Points = Sequence[tuple[float, float]]
"""A series of times and values, oldest first."""


@dataclass(slots=True)
class _Device:
    received: _Points = ()
    sent: _Points = ()

    @property
    def last_seen(self) -> float:
        return max(points[-1][0] for points in (self.received, self.sent) if points)

    @property
    def is_new(self) -> bool:
        return max(len(self.received), len(self.sent)) < 2

    def last_two_readings(self, spread: float) -> list[_Reading]:
        """Pair samples of the two directions that are at most `spread` apart, oldest first."""
        rounds: list[_Reading] = []
        received, sent = list(self.received), list(self.sent)
        while received and sent and len(rounds) < 2:
            lead = received[-1][0] - sent[-1][0]
            if abs(lead) <= spread:
                rounds.insert(0, _Reading(*received.pop(), sent.pop()[1]))
            else:
                (received if lead > 0 else sent).pop()
        return rounds


def _busiest(
    devices: Iterable[_Device],
    measure: Callable[[_Reading, _Reading], Load | None],
    *,
    spread: float = 0.0,
    lag: float = 0.0,
) -> Load | None:
    """Find a host's load. A device whose series trail by more than `lag` counts as gone."""
    seen = [device for device in devices if device.received or device.sent]
    alive_since = max((device.last_seen for device in seen), default=0.0) - lag
    loads = []
    for device in seen:
        # Devices come and go with the host's containers.
        if device.is_new or device.last_seen < alive_since:
            continue
        rounds = device.last_two_readings(spread)
        load = measure(*rounds) if len(rounds) == 2 else None
        if load is None or load.at < alive_since:
            # It may be the busy one, and an idle neighbour must not speak for it.
            return None
        loads.append(load)
    return max(loads, key=lambda load: load.rate, default=None)


class _NodeExporter:
    stale_after = 120.0

    def __init__(self, server: Server, metrics: HostMetrics) -> None:
        self._server, self._device = server, metrics.device
        self._label = metrics.host_label or "instance"

    async def fetch(self, hosts: Sequence[str]) -> dict[str, Load]:
        loads: dict[str, Load] = {}
        for first in range(0, len(hosts), HOSTS_PER_QUERY):
            batch = hosts[first : first + HOSTS_PER_QUERY]
            _, matrix = await query(self._server, self._query(batch))
            # A host may be scraped twice, or have changed its labels. The newest load wins.
            for address, load in sorted(self._targets(matrix), key=lambda each: each[1].at):
                loads |= dict.fromkeys(_names(address).intersection(batch), load)
        return loads

    def _query(self, hosts: Sequence[str]) -> str:
        any_host = "|".join(map(re.escape, hosts))
        parts = {
            "names": f"{_EXPORTER_RECEIVED}|{_EXPORTER_SENT}",
            "label": self._label,
            "hosts": rf"\[?(?:{any_host})\]?(?::[0-9]+)?",
            "is": "=" if self._device else "!=",
            "device": self._device or LOOPBACK,
        }
        return fill_in(_QUERY, **parts)

    def _targets(self, matrix: Any) -> Iterator[tuple[str, Load]]:
        """Measure each target by itself, since only its own series are scraped at one instant."""
        targets: dict[tuple[str, frozenset[Any]], dict[str, _Device]] = defaultdict(dict)
        for series in matrix:
            labels = series["metric"]
            address, name = labels[self._label], labels.pop("__name__")
            device_name = labels.pop("device", "")
            devices = targets[address, frozenset(labels.items())]
            device = devices.setdefault(device_name, _Device())
            points = [(float(at), float(value)) for at, value in series.get("values", ())[-2:]]
            if name == _EXPORTER_RECEIVED:
                device.received = points
            else:
                device.sent = points
        for (address, _), devices in targets.items():
            if load := _busiest(devices.values(), _load_from_counters):
                yield address, load


def _names(address: str) -> set[str]:
    """Return a scrape address with its port and without."""
    parts = _ADDRESS.fullmatch(address)
    return {address, parts[1] or parts[2]} if parts else {address}


class _MonascaAgent:
    def __init__(self, server: Server, metrics: HostMetrics) -> None:
        self._monasca, self._device = monasca_for(server), metrics.device
        self._label = metrics.host_label or "hostname"
        self._sample_period = server.settings.sample_period
        self.stale_after = 4 * self._sample_period

    async def fetch(self, hosts: Sequence[str]) -> dict[str, Load]:
        since = time.time() - self.stale_after - self._sample_period
        devices = {}
        for dimensions in self._filters(hosts):
            received = await self._monasca.history(_MONASCA_RECEIVED, dimensions, since)
            sent = await self._monasca.history(_MONASCA_SENT, dimensions, since)
            for key in {**received, **sent}:
                devices[key] = _Device(received.get(key, ()), sent.get(key, ()))
        by_host: dict[str, list[_Device]] = {host: [] for host in hosts}
        for key, device in devices.items():
            named = dict(key)
            host = named.get(self._label, "")
            if host in by_host and (self._device or named.get("device") != LOOPBACK):
                by_host[host].append(device)
        # The samples of a round are not stored all at once, so a series may be one round behind.
        lag = 1.5 * self._sample_period
        return {
            host: load
            for host, its_devices in by_host.items()
            if (load := _busiest(its_devices, _load_from_rates, spread=SAME_ROUND, lag=lag))
        }

    def _filters(self, hosts: Sequence[str]) -> list[Dimensions]:
        device = {"device": self._device} if self._device else {}
        batches: list[list[str]] = []
        room = 0
        for host in hosts:
            length = len(quote(f"{host}|"))
            if length > room:
                batches.append([])
                room = CHARACTERS_PER_QUERY
            batches[-1].append(host)
            room -= length
        if len(batches) > MAX_MONASCA_QUERIES:
            # Reading every host of the project then takes fewer calls.
            return [device]
        return [{**device, self._label: tuple(batch)} for batch in batches]


def _load_from_rates(old: _Reading, new: _Reading) -> Load | None:
    """Work out a load from monasca-agent's rates, which are negative after a reset."""
    if min(new.received, new.sent) < 0:
        return None
    return Load(old.at, new.at, 8 * max(new.received, new.sent))
