"""The traffic of machines outside the cluster."""

from collections.abc import Sequence

from kubepace.adapters.connections import Connections
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.topics import Subscriber
from kubepace.adapters.traffic.monasca_agent import MonascaAgent
from kubepace.adapters.traffic.node_exporter import NodeExporter
from kubepace.adapters.traffic.reading import Traffic
from kubepace.api.bandwidthpool.spec import HostMetrics
from kubepace.policy.tiering.model import Load

_SOURCES: dict[str, type[NodeExporter | MonascaAgent]] = {
    "prometheus": NodeExporter,
    "monasca": MonascaAgent,
}


class HostTraffic:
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
        """Answers at once, from the last poll. Raises MistakeError."""
        server = self._connections.for_tenant(metrics.connection, tuple(_SOURCES), namespace)
        source = _SOURCES[server.settings.type](server, metrics)
        wanted = tuple(sorted(set(hosts)))
        key = (HostTraffic, server.name, metrics.host_label, metrics.device, wanted)
        feed: Feed[dict[str, Load]] = self._poller.follow(
            subscriber, key, lambda _: source.fetch(wanted), server.settings.period
        )
        # A pool looks again on its own timer.
        subscriber.filter(feed.topic, lambda: False)
        current = {
            host: load
            for host, load in (feed.value or {}).items()
            # A sample from the far future, by a wrong clock, would otherwise stay current.
            if abs(now - load.at) <= source.stale_after
        }
        return Traffic(current, feed.error)
