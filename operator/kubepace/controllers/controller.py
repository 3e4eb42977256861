"""What the runtime needs from the controller of a kind."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from prometheus_client.metrics_core import Metric

from kubepace.api.base import Json
from kubepace.api.kind import Kind
from kubepace.controllers.stored import Stored


class Controller(Protocol):
    kind: Kind

    def census(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        """The gauges that describe all resources of the kind."""

    async def reconcile(self, stored: Stored) -> float | None:
        """Observes, decides, acts and reports. Returns the seconds until the next look."""
