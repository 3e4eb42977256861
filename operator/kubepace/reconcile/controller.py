"""The base controller, which takes the steps of a reconcile for every kind.

A reconcile finalizes a deleted resource. It parses any other, observes and decides, checks that the
resource has not changed meanwhile, and then acts and writes the status. A kind's controller
supplies `observe_and_decide` and `act`, and `finalize` if it has something to undo.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from kubepace.api.base import Json, Kind, Model
from kubepace.api.resource import Metadata, Reason, Status
from kubepace.common.errors import TerminalError
from kubepace.kube.objects import NOT_READ
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.operator_mode import with_mode, with_mode_reported
from kubepace.reconcile.status_writer import ControllerContext, StatusWriter

ResourceT = TypeVar("ResourceT", bound=Model)
ResultT = TypeVar("ResultT")

INVALID_SPEC = "InvalidSpec"
# A missing right or Secret can be fixed without any change to the resource.
STALLED_REQUEUE_SECONDS = 15.0


class Reconciler(Protocol):
    """What the manager needs from the controller of a kind."""

    kind: Kind
    status_writer: StatusWriter

    def collect_metrics(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        """Returns the gauges that describe all resources of the kind."""

    async def reconcile(self, cached: CachedObject) -> float | None:
        """Reconciles one resource, and returns the seconds after which to requeue it."""


class Controller(ABC, Generic[ResourceT, ResultT]):
    """The base class of every kind's controller."""

    kind: Kind
    model: type[ResourceT]
    decides_on_deleted = False
    """Whether a deleted resource takes the usual steps, in place of `finalize`."""

    def __init__(self, context: ControllerContext) -> None:
        self.context = context
        self.status_writer = StatusWriter(
            context, self.kind, self.significant_fields, self.on_status_written
        )

    async def reconcile(self, cached: CachedObject) -> float | None:
        if cached.is_deleted and not self.decides_on_deleted:
            await self.finalize(cached)
            return None
        try:
            resource = self.parse(cached.current())
        except ValidationError as error:
            await self.status_writer.stall(cached, invalid_spec(error))
            return None
        decided_from = cached.body
        try:
            result = await self.observe_and_decide(resource, cached)
        except TerminalError as error:
            await self.status_writer.stall(cached, error.why)
            return STALLED_REQUEUE_SECONDS
        if cached.differs_from(decided_from):
            return 0.0
        return await self.act(resource, result, cached)

    def parse(self, body: Json) -> ResourceT:
        return self.model.model_validate(with_mode(body, self.context.mode))

    @abstractmethod
    async def observe_and_decide(self, resource: ResourceT, cached: CachedObject, /) -> ResultT:
        """Takes a snapshot of the outside world, and returns what the kind's policy makes of it."""

    @abstractmethod
    async def act(
        self, resource: ResourceT, result: ResultT, cached: CachedObject, /
    ) -> float | None:
        """Writes the result's status and starts its actions. Returns when to requeue."""

    async def finalize(self, cached: CachedObject) -> None:
        """Undoes what a deleted resource has changed, and stops its watches and polls."""
        cached.subscriber.close()

    def significant_fields(self, status: Json, /) -> object:
        """Returns the part of a status whose change is written at once."""
        return status | {"conditions": None}

    def on_status_written(self, old: Json, new: Json, /) -> None:
        """Lets a kind count what a stored status has changed."""

    async def write_status(self, cached: CachedObject, status: Status, *, acting: bool) -> None:
        """Writes a status, at once if actions follow, so that none follows from a stale view."""
        status = with_mode_reported(status, cached.body["status"], self.context.mode, time.time())
        if acting:
            await self.status_writer.write(cached, status.to_json())
        else:
            await self.status_writer.write_if_due(cached, status, time.time())

    def warn_left_behind(self, cached: CachedObject, message: str) -> None:
        """Posts the Event of a deletion that goes ahead without its clean-up."""
        about = Metadata.model_validate(cached.body["metadata"])
        self.context.events.post(self.kind.name, about, Reason("LeftBehind", message), warning=True)


def invalid_spec(error: ValidationError) -> Reason:
    """Returns the reason that names the first field which could not be parsed."""
    first = error.errors()[0]
    cause = first["input"] if first["input"] in NOT_READ else first["msg"]
    return Reason(INVALID_SPEC, f"{'.'.join(map(str, first['loc']))}: {cause}")
