"""The PowerPool kind."""

from kubepace.api.base import Model
from kubepace.api.kind import Column, Kind
from kubepace.api.powerpool.spec import PowerPoolSpec
from kubepace.api.powerpool.status import PowerPoolStatus
from kubepace.api.resource import Metadata


class PowerPool(Model):
    """Switches idle machines off, and on again when work needs them."""

    metadata: Metadata
    spec: PowerPoolSpec
    """The machines, and when they are to be on."""
    status: PowerPoolStatus = PowerPoolStatus()
    """How many are in each state, and what has been saved."""


POWER_POOL = Kind(
    model=PowerPool,
    plural="powerpools",
    short_name="pwp",
    is_namespaced=False,
    columns=(
        Column("Machines", ".status.machines", type="integer"),
        Column("Used", ".status.states.used", type="integer"),
        Column("Idle", ".status.states.idle", type="integer"),
        Column("Off", ".status.states.off", type="integer"),
        Column("kWh", ".status.kwhSaved", type="number"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Problem", ".status.problem"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
