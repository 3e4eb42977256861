"""MERGED: What the runtime needs from the controller of a kind.

The steps that the controllers of all kinds take in the same way.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from kubepace.api.base import Json, Kind
from kubepace.api.resource import Metadata, Reason
from kubepace.kube.decoding import NOT_READ
from kubepace.kube.events import EventRecorder
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.status_writer import StatusWriter


class Controller(Protocol):
    kind: Kind

    def collect_metrics(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        """The gauges that describe all resources of the kind."""

    async def reconcile(self, stored: CachedObject) -> float | None:
        """Observes, decides, acts and reports. Returns the seconds until the next look."""


T = TypeVar("T")

INVALID_SPEC = "InvalidSpec"


def invalid_spec(error: ValidationError) -> Reason:
    first = error.errors()[0]
    cause = first["input"] if first["input"] in NOT_READ else first["msg"]
    return Reason(INVALID_SPEC, f"{'.'.join(map(str, first['loc']))}: {cause}")


async def parse_or_stall(
    parse: Callable[[Json], T], stored: CachedObject, reporter: StatusWriter
) -> T | None:
    """None if the resource cannot be read, which its status then says."""
    try:
        return parse(stored.current())
    except ValidationError as error:
        await reporter.stall(stored, invalid_spec(error))
        return None


def warn_left_behind(events: EventRecorder, kind: Kind, stored: CachedObject, message: str) -> None:
    """For a deletion that goes ahead without its clean-up."""
    about = Metadata.model_validate(stored.body["metadata"])
    events.post(kind.name, about, Reason("LeftBehind", message), warning=True)
