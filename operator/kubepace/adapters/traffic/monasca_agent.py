"""Reads the traffic of hosts from the rates that their monasca-agent reports."""

import time
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from kubepace.adapters.connections import Server
from kubepace.adapters.monasca import monasca_for
from kubepace.adapters.monasca.counters import SAME_ROUND, SeriesKey
from kubepace.adapters.monasca.names import CHARACTERS_PER_QUERY, Dimensions
from kubepace.adapters.traffic.devices import LOOPBACK, Device, busiest
from kubepace.adapters.traffic.reading import Round
from kubepace.api.bandwidthpool.spec import HostMetrics
from kubepace.policy.tiering.model import Load

RECEIVED = "net.in_bytes_sec"
SENT = "net.out_bytes_sec"
MAX_BATCHES = 10


class MonascaAgent:
    def __init__(self, server: Server, metrics: HostMetrics) -> None:
        self._monasca, self._device = monasca_for(server), metrics.device
        self._label = metrics.host_label or "hostname"
        self._sample_period = server.settings.sample_period
        self.stale_after = 4 * self._sample_period

    async def fetch(self, hosts: Sequence[str]) -> dict[str, Load]:
        since = time.time() - self.stale_after - self._sample_period
        devices: defaultdict[SeriesKey, Device] = defaultdict(Device)
        for dimensions in self._filters(hosts):
            for key, points in (await self._monasca.history(RECEIVED, dimensions, since)).items():
                devices[key].received = points
            for key, points in (await self._monasca.history(SENT, dimensions, since)).items():
                devices[key].sent = points
        by_host: dict[str, list[Device]] = {host: [] for host in hosts}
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
            if (load := busiest(its_devices, _measure, spread=SAME_ROUND, lag=lag))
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
        if len(batches) > MAX_BATCHES:
            # Reading every host of the project then takes fewer calls.
            return [device]
        return [{**device, self._label: tuple(batch)} for batch in batches]


def _measure(old: Round, new: Round) -> Load | None:
    """The agent has already divided by the time. A counter that was reset gives a negative rate."""
    if min(new.received, new.sent) < 0:
        return None
    return Load(old.at, new.at, 8 * max(new.received, new.sent))
