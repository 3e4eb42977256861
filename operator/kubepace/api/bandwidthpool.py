"""The BandwidthPool kind: what a user asks for, and the status that the operator keeps."""

from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from kubepace.api.base import (
    Column,
    ConnectionName,
    Host,
    Json,
    Kind,
    Model,
    exactly_one,
    list_map,
    rule,
    rules,
)
from kubepace.api.names import PHASE_LABEL
from kubepace.api.resource import Metadata, Retry, Spec, Status
from kubepace.api.selector import LabelKey, LabelSelector
from kubepace.api.units import (
    NOT_A_PRICE,
    NOT_A_RATE,
    Duration,
    Money,
    Price,
    Rate,
    Time,
    cel_is_price,
    cel_is_rate,
    cel_let,
    cel_quantity,
)

MAX_TIERS = 32
MAX_GROUPS = 32
MAX_HOSTS = 1000
MAX_EXCEPTIONS = 32
_AS_SET: Json = {"x-kubernetes-list-type": "set"}
_TOO_SHORT = "billingPeriod must be at least 1s"
GroupName = Annotated[str, Field(max_length=63, pattern="^[A-Za-z0-9]([-A-Za-z0-9_.]*)$")]
DimensionName = Annotated[str, Field(max_length=63, pattern="^[A-Za-z_][A-Za-z0-9_]*$")]
Hosts = Annotated[list[Host], Field(min_length=1, max_length=MAX_HOSTS, json_schema_extra=_AS_SET)]
Device = Annotated[str, Field(max_length=15, pattern="^[-A-Za-z0-9_.@]+$")]
Cidr = Annotated[
    str,
    Field(
        max_length=43,
        json_schema_extra=rules(rule("isCIDR(self)", "must be a network such as 10.96.0.0/12")),
    ),
]
_RATES_ARE_VALID = f"self.tiers.all(t, {cel_is_rate('t.rate')})"
TROUBLES = ("BudgetCapped", "Contested", "NoMetrics", "HookFailed")
"""The conditions that are true while something is wrong."""


class Strategy(StrEnum):
    """What a group buys when it is saturated."""

    COST = "Cost"
    PERFORMANCE = "Performance"


class Enforcer(StrEnum):
    """How workers are held to their rate."""

    AGENT = "Agent"
    ANNOTATIONS = "Annotations"
    COMMAND = "Command"


class TierSpec(Model):
    """One entry of the price list."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(cel_is_rate("self.rate"), NOT_A_RATE, "rate"),
            rule(cel_is_price("self.price"), NOT_A_PRICE, "price"),
        )
    )

    rate: Rate
    """The rate in bits a second, for each worker and in each direction."""
    price: Price
    """What one worker costs for one billing period."""


class Group(Model):
    """A set of workers that hold one tier together."""

    model_config = ConfigDict(json_schema_extra=rules(exactly_one("selector", "hosts")))

    name: GroupName
    """The group's name, under which its purchases are kept."""
    selector: LabelSelector | None = None
    """The pods of the pool's namespace that are the group's workers."""
    hosts: Hosts | None = None
    """The machines outside the cluster that are the group's workers, by name or address."""


class HostMetrics(Model):
    """The source of the traffic of machines outside the cluster."""

    connection: ConnectionName
    """A connection of type `prometheus` (node_exporter's counters) or `monasca`."""
    host_label: DimensionName | None = None
    """The label or dimension that names the host. The default is `instance` or `hostname`."""
    device: Device | None = None
    """The interface to measure. By default it is each host's busiest, other than loopback."""


class Enforcement(Model):
    """The way in which rates are applied."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "!has(self.type) || self.type != 'Command' || has(self.connection)",
                "type Command needs a connection",
                "connection",
            ),
            rule(
                "self.type == 'Agent' || !has(self.exceptCIDRs) || size(self.exceptCIDRs) == 0",
                "only type Agent can leave networks unshaped",
                "exceptCIDRs",
            ),
            rule("self.type == 'Annotations' || !has(self.cni)", "cni is for Annotations", "cni"),
        )
    )

    type: Enforcer = Enforcer.AGENT
    """How pods are held to their rate."""
    except_cidrs: Annotated[list[Cidr], Field(alias="exceptCIDRs", max_length=MAX_EXCEPTIONS)] = []
    """With type `Agent`, the networks to and from which traffic stays unshaped."""
    cni: Literal["Cilium", "Calico"] | None = None
    """With type `Annotations`, the network plug-in. Without it, no pod counts as confirmed."""
    connection: ConnectionName | None = None
    """A connection of type `command` or `webhook` that sets a group's rate. It serves every
    group under `Command`, and groups of `hosts` under any type."""


class Hook(Model):
    """A program or web hook that is told the workers' rates."""

    connection: ConnectionName
    """A connection of type `command` or `webhook`."""
    format: Literal["Json", "Lines"] = "Json"
    """The format of the message. `Lines` is one `address:Nmbit` for each worker."""


def _whole_seconds(period: float) -> float:
    if period < 1:
        raise ValueError(_TOO_SHORT)
    return round(period)


def _same_rate(one: str, other: str) -> str:
    test = f"{cel_quantity('x')}.compareTo({cel_quantity('y')}) == 0"
    return cel_let("x", one, cel_let("y", other, test))


class BandwidthPoolSpec(Spec):
    """What a user asks of a BandwidthPool."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                f"!{_RATES_ARE_VALID} || self.tiers.all(a,"
                f" self.tiers.exists_one(b, {_same_rate('a.rate', 'b.rate')}))",
                "two tiers have the same rate",
                "tiers",
            ),
            rule(
                f"!has(self.initialRate) || !{_RATES_ARE_VALID} ||"
                f" ({cel_is_rate('self.initialRate')}"
                f" && self.tiers.exists(t, {_same_rate('t.rate', 'self.initialRate')}))",
                "initialRate must be the rate of one of the tiers",
                "initialRate",
            ),
            rule(
                "!self.billingPeriod.matches('^(0+([.]0+)?[dhms])*(0+[.][0-9]+s)?"
                "(0*[0-9]{1,3}([.][0-9]+)?ms)?$')",
                _TOO_SHORT,
                "billingPeriod",
            ),
            rule(f"!has(self.budget) || {cel_is_price('self.budget')}", NOT_A_PRICE, "budget"),
        )
    )

    tiers: Annotated[list[TierSpec], Field(min_length=1, max_length=MAX_TIERS)]
    """The price list, in any order."""
    billing_period: Annotated[Duration, AfterValidator(_whole_seconds)] = 60.0
    """The time that a price pays for. Each change of tier starts a new period."""
    strategy: Strategy = Strategy.COST
    """When a group is saturated, `Performance` buys the top tier at once, and `Cost` buys a
    higher one only if the remaining work is cheaper there."""
    initial_rate: Rate | None = None
    """The rate of the tier at which a group starts. The default is the top tier."""
    budget: Price | None = None
    """The most that one period may cost, over all groups and workers."""
    quorum_percent: Annotated[int, Field(ge=1, le=100)] = 51
    """The percentage of a group's workers whose load must call for a move."""
    phase_label: LabelKey = PHASE_LABEL
    """The label that names a pod's phase. A pod without it has its Job as its phase."""
    groups: Annotated[
        list[Group], Field(min_length=1, max_length=MAX_GROUPS, json_schema_extra=list_map("name"))
    ]
    """The sets of workers. Each holds one tier at a time."""
    metrics: HostMetrics | None = None
    """Where the traffic of `hosts` is read."""
    enforcement: Enforcement = Enforcement()
    """How the rates are applied."""
    on_change: Hook | None = None
    """The hook for a change of tier. It is skipped if all groups were equal before and after."""
    on_start: Hook | None = None
    """The hook that is called once the first tiers are bought."""
    on_end: Hook | None = None
    """The hook that is called when a pool that has started is deleted."""

    @property
    def top_tier(self) -> TierSpec:
        return max(self.tiers, key=lambda tier: tier.rate)

    def enforcer_of(self, group: str) -> Enforcer:
        has_hosts = any(each.hosts for each in self.groups if each.name == group)
        return Enforcer.COMMAND if has_hosts else self.enforcement.type


class Meter(Model):
    """The billing periods of one tier."""

    paid_from: Time
    """When the newest period that is on the bill began."""
    paid_until: Time
    """When that period ends."""
    period_seconds: int
    """The length of the next period."""
    renewal: Money | None = None
    """What the next period will cost. Absent if there is no worker to pay for."""


class Scheduled(Model):
    """A move that waits for the end of the paid period."""

    rate: Rate
    """The tier that the group will move to."""
    at: Time
    """When the move is checked again and ordered."""


class Shadow(Model):
    """A purchase that is only simulated, for a recommendation."""

    rate: Rate
    """The tier that the group would hold."""
    since: Time
    """When that tier would have been bought."""


class Commanded(Model):
    """The last successful call of `enforcement.connection` for a group."""

    rate: Rate
    """The rate that was last set."""
    at: Time
    """When that call succeeded."""
    workers: int
    """How many workers the call named."""
    joined_by: Time | None = None
    """When the newest of those pods started."""
    connection: str
    """Which connection was called."""
    digest: str
    """A hash of those workers. It is empty once a later call may have set another rate."""


class GroupStatus(Model):
    """The tier, load and cost of one group."""

    name: str
    """The group's name."""
    rate: Rate | None = None
    """The tier that is paid for. Absent until one has been enforced."""
    price: Money | None = None
    """That tier's price."""
    purchased_at: Time | None = None
    """When that tier took effect."""
    scheduled: Scheduled | None = None
    """A move that waits for the end of the paid period."""
    workers: int = 0
    """How many workers the group has."""
    confirmed: int = 0
    """How many workers are confirmed at `desiredRate`."""
    saturated: int = 0
    """How many workers use 90% of the tier or more."""
    load: Rate | None = None
    """The median load of the workers that have a sample."""
    phase: str | None = None
    """The phase that most of its workers are in."""
    cost: Money = Decimal(0)
    """The group's share of the pool's `cost`."""
    desired_rate: Rate | None = None
    """The tier that has been ordered, and that agents enforce."""
    ordered_at: Time | None = None
    """When `desiredRate` was ordered."""
    recommended_rate: Rate | None = None
    """The tier that would be ordered, while the pool is suspended or only recommends."""
    cause: str | None = None
    """The reason that the policy last gave, as one token."""
    blind_since: Time | None = None
    """Since when too few workers have had a current sample for a quorum."""
    meter: Meter | None = None
    """The billing periods of the tier that is paid for."""
    top_meter: Meter | None = None
    """The billing periods of the top tier, had it never been left, for `topTierCost`."""
    shadow: Shadow | None = None
    """The simulated purchase behind `recommendedRate`, while no tier has been bought."""
    commanded: Commanded | None = None
    """What `enforcement.connection` last confirmed."""
    retry: Retry | None = None
    """The last failure of `enforcement.connection`, or of annotating the group's pods."""
    memory: Json = {}
    """The operator's working notes on the group's loads and phases."""


class BandwidthPoolStatus(Status):
    """What the operator reports of a BandwidthPool, and must remember across a restart."""

    groups: Annotated[list[GroupStatus], Field(max_length=MAX_GROUPS)] = []
    """One entry for each group, oldest first."""
    summary: str | None = None
    """Each group's tier, for `kubectl get`."""
    cost: Money = Decimal(0)
    """The bill so far, removed groups included."""
    top_tier_cost: Money = Decimal(0)
    """What the same workers would have cost at the top tier throughout."""
    started_at: Time | None = None
    """When the first tiers were bought and announced."""
    announced: dict[str, Rate] = {}
    """Each group's rate when the hooks were last called, or needed no call."""
    hook_retry: Retry | None = None
    """The last failure of a hook, until the call succeeds."""
    annotates: bool = False
    """Whether pods may carry this pool's annotations, which are removed when it is deleted."""
    release_retry: Retry | None = None
    """The last failure to remove annotations from pods that have left the pool."""

    def group(self, name: str) -> GroupStatus | None:
        return next((each for each in self.groups if each.name == name), None)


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
