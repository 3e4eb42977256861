"""The BandwidthPool kind."""

from kubepace.api.bandwidthpool.spec import BandwidthPoolSpec
from kubepace.api.bandwidthpool.status import BandwidthPoolStatus
from kubepace.api.base import Model
from kubepace.api.kind import Column, Kind
from kubepace.api.resource import Metadata


class BandwidthPool(Model):
    """Groups of workers, each held to the cheapest bandwidth tier that carries its traffic."""

    metadata: Metadata
    spec: BandwidthPoolSpec
    """The price list, the groups, and how their rates are enforced."""
    status: BandwidthPoolStatus = BandwidthPoolStatus()
    """What the operator has seen, bought and billed."""


BANDWIDTH_POOL = Kind(
    model=BandwidthPool,
    plural="bandwidthpools",
    short_name="bwp",
    columns=(
        Column("Strategy", ".spec.strategy"),
        Column("Tiers", ".status.summary"),
        Column("Enforced", '.status.conditions[?(@.type=="Enforced")].status'),
        Column("Cost", ".status.cost"),
        Column("At top tier", ".status.topTierCost"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", '.status.conditions[?(@.type=="Enforced")].message', wide=True),
    ),
)
