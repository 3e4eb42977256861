"""The BandwidthReport kind, by which a node's agent answers the operator."""

from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.resource import MAX_MESSAGE, Metadata
from kubepace.api.units import Rate, Time

HEARTBEAT_SECONDS = 30.0
SILENT_AFTER_SECONDS = 3 * HEARTBEAT_SECONDS
MAX_PODS = 2000


class PodReport(Model):
    """The limit of one pod, as read back from the kernel."""

    uid: str
    """The pod's UID."""
    namespace: str
    """The pod's namespace."""
    name: str
    """The pod's name."""
    pool_uid: str
    """The UID of the BandwidthPool that the pod belongs to."""
    group: str
    """The pod's group in that pool."""
    rate: Rate | None = None
    """The pod's limit, in both directions. It is absent if the pod is not shaped."""
    since: Time | None = None
    """When that limit took effect."""
    reason: Annotated[str, Field(pattern="^[A-Za-z]{1,64}$")] | None = None
    """Why the pod is not at the rate that was ordered, as one token."""
    message: Annotated[str, Field(max_length=MAX_MESSAGE)] | None = None
    """Why the pod is not at that rate, in plain words."""


class BandwidthReportStatus(Model):
    """What a node's agent found at its last check."""

    heartbeat_at: Time
    """When the agent last checked the kernel. It writes at least every 30 s."""
    shaped: int = 0
    """How many of `pods` are shaped."""
    can_wake: bool = False
    """Whether the agent watches PowerNodes, and so can send their Wake-on-LAN packets."""
    pods: Annotated[list[PodReport], Field(max_length=MAX_PODS)] = []
    """The node's pods that belong to a pool."""


class BandwidthReport(Model):
    """What the agent of the node with this name has enforced. Only that agent writes it."""

    metadata: Metadata
    status: BandwidthReportStatus
    """What the agent found at its last check."""


BANDWIDTH_REPORT = Kind(
    model=BandwidthReport,
    plural="bandwidthreports",
    short_name="bwr",
    is_namespaced=False,
    has_status_subresource=False,
    columns=(
        Column("Shaped", ".status.shaped", type="integer"),
        Column("Heartbeat", ".status.heartbeatAt", type="date"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
    ),
)
