"""Reads the traffic of hosts from a Prometheus that scrapes their node_exporter."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kubepace.adapters.connections import Server
from kubepace.adapters.prometheus import fill_in, query
from kubepace.adapters.traffic.devices import LOOPBACK, Device, busiest
from kubepace.adapters.traffic.reading import Round, load_between
from kubepace.api.bandwidthpool.spec import HostMetrics
from kubepace.policy.tiering.model import Load

HOSTS_PER_QUERY = 100
_RECEIVED = "node_network_receive_bytes_total"
_SENT = "node_network_transmit_bytes_total"
# A range keeps each sample's own time. This one holds two scrapes at Prometheus's default of 1m.
_QUERY = '{__name__=~"$names",$label=~"$hosts",device$is"$device"}[150s]'
_ADDRESS = re.compile(r"\[(.+)\](?::[0-9]+)?|([^:]+):[0-9]+")


class NodeExporter:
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
            "names": f"{_RECEIVED}|{_SENT}",
            "label": self._label,
            "hosts": rf"\[?(?:{any_host})\]?(?::[0-9]+)?",
            "is": "=" if self._device else "!=",
            "device": self._device or LOOPBACK,
        }
        return fill_in(_QUERY, **parts)

    def _targets(self, matrix: Any) -> Iterator[tuple[str, Load]]:
        """Each target by itself, since only its own series are scraped at the same instant."""
        targets: dict[tuple[str, frozenset[Any]], dict[str, Device]] = defaultdict(dict)
        for series in matrix:
            labels = series["metric"]
            address, name = labels[self._label], labels.pop("__name__")
            device_name = labels.pop("device", "")
            devices = targets[address, frozenset(labels.items())]
            device = devices.setdefault(device_name, Device())
            points = [(float(at), float(value)) for at, value in series.get("values", ())[-2:]]
            if name == _RECEIVED:
                device.received = points
            else:
                device.sent = points
        for (address, _), devices in targets.items():
            if load := busiest(devices.values(), _measure):
                yield address, load


def _names(address: str) -> set[str]:
    """With its port and without."""
    parts = _ADDRESS.fullmatch(address)
    return {address, parts[1] or parts[2]} if parts else {address}


def _measure(old: Round, new: Round) -> Load | None:
    load = load_between(old, new)
    return load if load and math.isfinite(load.rate) else None
