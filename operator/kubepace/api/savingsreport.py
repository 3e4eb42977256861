"""The SavingsReport kind, which keeps one week of a namespace's daily totals."""

from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.resource import Metadata
from kubepace.api.units import Time

KEPT_DAYS = 400
MAX_WORKLOADS = 400
"""Of one day. The smallest beyond that are added up under `OTHER_WORKLOADS`."""
OTHER_WORKLOADS = "other"
MAX_WORKLOAD_NAME = 300
WITHOUT_KUBEPACE_METHOD = (
    "The estimate is the node-hours used, plus the average nodes that the jobs' requests would have"
    " filled unpaced, less those that they did fill, each by CPU or memory, whichever needs more."
    " A day that was observed in part counts that part of its jobs."
)

Date = Annotated[str, Field(pattern="^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]


class Saving(Model):
    """The requests that some runs held, beside those that they would have held without pacing."""

    runs: int = 0
    """How many runs these figures are of."""
    core_hours: float = 0.0
    """The CPU that they held."""
    core_hours_unpaced: float = 0.0
    """The CPU that they would have held."""
    gib_hours: float = 0.0
    """The memory that they held."""
    gib_hours_unpaced: float = 0.0
    """The memory that they would have held."""
    money: float = 0.0
    """The difference, at the prices of that day. A loss is negative."""
    estimated_runs: int = 0
    """Those of the runs whose baseline is only estimated."""


class WorkloadTotals(Model):
    """The runs of one workload that ended on one day."""

    workload: Annotated[str, Field(max_length=MAX_WORKLOAD_NAME)]
    """`cronjob/NAME`, `workflow/NAME`, `job/NAME`, `pod/NAME`, `deadlinejob/NAME` or `other`."""
    runs: int = 0
    """How many DeadlineJobs ended."""
    deadlines_met: int = 0
    """Those that succeeded on time."""
    failed: int = 0
    """Those that failed or were stopped. They count their losses, but no saving."""
    saved: Saving | None = None
    """What the paced runs freed."""
    forecast: Saving | None = None
    """What the successful runs under `Recommend` would have freed under `Enforce`."""


class BandwidthTotals(Model):
    """What one BandwidthPool paid on one day, in the unit of its own prices."""

    pool: str
    """The name of the pool."""
    cost: float = 0.0
    """What it paid."""
    top_tier_cost: float = 0.0
    """What the top tier would have cost."""


class PowerTotals(Model):
    """What one PowerPool saved on one day."""

    pool: str
    """The name of the pool."""
    hours_off: float = 0.0
    """The hours for which it had machines switched off."""
    kwh_saved: float | None = None
    """The energy that they would have used. Absent if the pool does not say what they draw."""


class NodeHours(Model):
    """The nodes of the whole cluster on one day. Nodes are what is billed."""

    used: float = 0.0
    """The node-hours that were counted."""
    hours_observed: float = 0.0
    """For how much of the day the operator counted them."""
    core_hours: float = 0.0
    """The CPU that those nodes offered to pods."""
    gib_hours: float = 0.0
    """The memory that they offered."""
    without_kubepace: float | None = None
    """An estimate of the node-hours in that time without kubepace."""


class Day(Model):
    """The totals of one day in UTC."""

    date: Date
    """The day."""
    workloads: Annotated[list[WorkloadTotals], Field(max_length=MAX_WORKLOADS + 1)] = []
    """The totals of each workload."""
    bandwidth: list[BandwidthTotals] = []
    """The totals of each BandwidthPool."""
    power: list[PowerTotals] = []
    """The totals of each PowerPool. Only the reports in the operator's own namespace have them."""
    nodes: NodeHours | None = None
    """The cluster's node-hours. Only the reports in the operator's own namespace have them."""


class SavingsReportSpec(Model):
    """The week that a SavingsReport covers."""

    week_of: Date
    """Its Monday."""


class SavingsReportStatus(Model):
    """The totals of a week."""

    currency: Annotated[str, Field(max_length=16)] = ""
    """The unit of `money`."""
    runs: int = 0
    """How many runs ended in the week."""
    money: float = 0.0
    """What the requests that they freed are worth."""
    days: Annotated[list[Day], Field(max_length=7)] = []
    """The days on which there was something to count, oldest first."""
    counted: str | None = None
    """The operator's notes on which jobs it has counted, so that it counts none twice."""
    pruned_until: Time | None = None
    """Deleted jobs that ended by this time may have been dropped from `counted`."""
    closed_until: Time | None = None
    """No more jobs that ended by this time are counted, since `counted` was full."""
    counters: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = {}
    """The operator's notes on each pool's running totals, as they were last counted."""
    nodes_until: Time | None = None
    """The time up to which the nodes are counted."""


class SavingsReport(Model):
    """One week of a namespace's daily totals. The operator writes it, and keeps it for 400 days."""

    metadata: Metadata
    spec: SavingsReportSpec
    """The week that it covers."""
    status: SavingsReportStatus = SavingsReportStatus()
    """The totals."""


SAVINGS_REPORT = Kind(
    model=SavingsReport,
    plural="savingsreports",
    short_name="savings",
    has_status_subresource=False,
    selectable=(".spec.weekOf",),
    columns=(
        Column("Week of", ".spec.weekOf"),
        Column("Runs", ".status.runs", type="integer"),
        Column("Saved", ".status.money", type="number"),
        Column("Currency", ".status.currency"),
    ),
)
