"""The CapacityRequest kind, which books room in a PowerPool before its pods exist."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from kubepace.api.base import Column, Kind, Model, Name, rule, rules
from kubepace.api.pod_resources import PodToleration, Quantities
from kubepace.api.powerpool import MAX_MACHINES
from kubepace.api.resource import Metadata, Spec, Status
from kubepace.api.selector import LabelSelector
from kubepace.api.units import Duration, Time

MAX_TASKS = 100_000

Tasks = Annotated[int, Field(ge=1, le=MAX_TASKS)]


class Phase(StrEnum):
    """How far a request has got."""

    PENDING = "Pending"
    ATTENDED = "Attended"
    BLOCKED = "Blocked"
    SERVED = "Served"
    NOT_SERVED = "NotServed"


_FIXED = ("pool", "count", "resources", "maxPerNode", "selector", "nodeNames", "tolerations")


class CapacityRequestSpec(Spec):
    """The room that a request asks for, and its time limits."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            *(
                rule(
                    f"has(self.{name}) == has(oldSelf.{name})"
                    f" && (!has(self.{name}) || self.{name} == oldSelf.{name})",
                    "cannot be changed, since the request has its place in the queue",
                    name,
                )
                for name in _FIXED
            )
        )
    )

    pool: Name
    """The name of the PowerPool to book room in."""
    count: Tasks = 1
    """How many tasks it books room for."""
    resources: Quantities = {}
    """What each task needs, as a pod would request it."""
    max_per_node: Tasks | None = None
    """The most tasks on one machine."""
    selector: LabelSelector | None = None
    """The labels that the nodes must have."""
    node_names: Annotated[list[Name], Field(max_length=MAX_MACHINES)] | None = None
    """If present, only these nodes are booked."""
    tolerations: Annotated[list[PodToleration], Field(max_length=32)] = []
    """The taints that the tasks tolerate."""
    expires_after: Duration = 1800.0
    """If it is not served this long after its creation, it becomes `NotServed`."""
    hold_for: Duration = 120.0
    """How long the machines stay booked once it is served."""
    delete_after: Duration | None = None
    """If present, the request is deleted this long after `status.endsAt`."""


class Booking(Model):
    """The room that is booked on one machine."""

    node: str
    """The name of the machine."""
    tasks: int
    """How many tasks it has room for."""


class CapacityRequestStatus(Status):
    """What the pool has answered."""

    phase: Phase = Phase.PENDING
    """The phase. `Attended` waits for machines to start, and `Blocked` for room or its turn."""
    ticket: int | None = None
    """A number that orders it among the requests that were created in the same second."""
    bookings: Annotated[list[Booking], Field(max_length=MAX_MACHINES)] = []
    """The machines that are booked for it."""
    served_at: Time | None = None
    """When all the booked machines were up."""
    ends_at: Time | None = None
    """When the booking ends, or the request became `NotServed`."""


class CapacityRequest(Model):
    """Books room on the machines of a PowerPool, and wakes them, before the pods exist."""

    metadata: Metadata
    spec: CapacityRequestSpec
    """The room that is needed, and for how long."""
    status: CapacityRequestStatus = CapacityRequestStatus()
    """Whether the room is booked, and where."""


CAPACITY_REQUEST = Kind(
    model=CapacityRequest,
    plural="capacityrequests",
    short_name="capreq",
    columns=(
        Column("Pool", ".spec.pool"),
        Column("Count", ".spec.count", type="integer"),
        Column("Phase", ".status.phase"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
