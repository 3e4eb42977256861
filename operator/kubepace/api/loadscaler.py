"""The LoadScaler kind: what a user asks for, and the status that the operator keeps."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from kubepace.api.base import Column, Json, Kind, Model, Name, exactly_one, rule, rules
from kubepace.api.deadlinejob.spec import MARATHON_ID, MesosUsage
from kubepace.api.resource import Metadata, Retry, Spec, Status
from kubepace.api.units import Duration, Time

MAX_REPLICAS = 10_000
Count = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
# A pod may use many times its request.
Percent = Annotated[int, Field(ge=1, le=10_000)]
KindName = Annotated[str, Field(max_length=63, pattern="^[A-Z][A-Za-z0-9]*$")]
TROUBLES = ("Contested", "NoMetrics", "ScaleFailed", "AtMaximum")
"""The conditions that are true while something is wrong."""


class StepMode(StrEnum):
    """How many replicas one step adds or removes."""

    ONE = "One"
    PROPORTIONAL = "Proportional"


class TargetReference(Model):
    """A workload with a `/scale` subresource."""

    api_version: Annotated[
        str, Field(max_length=317, pattern="^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*$")
    ] = "apps/v1"
    """The target's group and version."""
    kind: KindName
    """`Deployment`, `StatefulSet`, `ReplicaSet`, or another that the operator is set to scale."""
    name: Name
    """The target's name, in the LoadScaler's namespace."""
    container: Name | None = None
    """The one container of each pod to measure. By default all are measured together."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class MarathonApp(Model):
    """A Marathon app, and the source of its tasks' use."""

    connection: Name
    """A connection of type `marathon`."""
    id: Annotated[str, Field(max_length=255, pattern=MARATHON_ID)]
    """The app's id."""
    usage: MesosUsage
    """Where the CPU and memory use of its tasks is read from."""

    @property
    def name(self) -> str:
        return self.id.removeprefix("/")


class Bounds(Model):
    """The range of the replica count."""

    model_config = ConfigDict(
        json_schema_extra=rules(rule("self.min <= self.max", "min must not be above max", "min"))
    )

    min: Count = 1
    """The fewest replicas to scale to."""
    max: Count
    """The most replicas to scale to."""


class Direction(Model):
    """The fields that `scaleUp` and `scaleDown` share."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "has(self.cpuPercent) || has(self.memoryPercent) || !self.enabled",
                "set cpuPercent or memoryPercent, or switch it off with enabled: false",
            )
        )
    )

    enabled: bool = True
    """False switches this direction off."""
    cpu_percent: Percent | None = None
    """The threshold for CPU, as a percentage of requests. Without it, CPU is ignored."""
    memory_percent: Percent | None = None
    """The threshold for memory, as a percentage of requests. Without it, memory is ignored."""
    after: Duration
    max_step: Count | None = None


class ScaleUp(Direction):
    """The rule for adding replicas."""

    after: Duration = 60.0
    """How long CPU or memory must stay above its threshold."""
    max_step: Count | None = None
    """The most that a `Proportional` step adds. The default is 4, or the count if that is more."""
    saturated_cpu_percent: Percent | None = None
    """The use at which a CPU limit hides the demand, so a `Proportional` step adds `maxStep`."""


class ScaleDown(Direction):
    """The rule for removing replicas."""

    after: Duration = 120.0
    """How long CPU and memory must both stay under their thresholds."""
    max_step: Count | None = None
    """The most that a `Proportional` step removes. The default is half of the replicas."""
    look_back: Duration | None = None
    """Enough replicas are kept that no load within this time would be above `scaleUp`."""


def _down_is_below_up(field: str) -> Json:
    up, down = f"self.scaleUp.{field}", f"self.scaleDown.{field}"
    return rule(
        f"!self.scaleUp.enabled || !self.scaleDown.enabled || !has({up}) || !has({down})"
        f" || {down} < {up}",
        f"scaleDown.{field} must be below scaleUp.{field} (by default 5 and 75)",
        f"scaleDown.{field}",
    )


def _target_is_inside(direction: str, comparison: str, side: str) -> Json:
    threshold = f"self.{direction}.cpuPercent"
    return rule(
        f"!has(self.targetCpuPercent) || !self.{direction}.enabled || !has({threshold})"
        f" || self.targetCpuPercent {comparison} {threshold}",
        f"targetCpuPercent must not be {side} {direction}.cpuPercent",
        "targetCpuPercent",
    )


class LoadScalerSpec(Spec):
    """What a user asks of a LoadScaler."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            exactly_one("target", "marathon"),
            _down_is_below_up("cpuPercent"),
            _down_is_below_up("memoryPercent"),
            _target_is_inside("scaleUp", "<=", "above"),
            _target_is_inside("scaleDown", ">=", "below"),
        )
    )

    target: TargetReference | None = None
    """A workload of this namespace that has a `/scale` subresource."""
    marathon: MarathonApp | None = None
    """A Marathon app."""
    replicas: Bounds
    """The bounds of the count."""
    scale_up: ScaleUp = ScaleUp(cpu_percent=75, memory_percent=75)
    """When replicas are added."""
    scale_down: ScaleDown = ScaleDown(cpu_percent=5, memory_percent=5)
    """When replicas are removed."""
    step: StepMode = StepMode.ONE
    """`One` adds or removes one replica at a time; `Proportional` as many as the load calls for."""
    target_cpu_percent: Percent | None = None
    """The CPU use that a `Proportional` step sizes for. The default is between the thresholds."""
    yield_for: Duration = 3600.0
    """How long the operator leaves the count alone after somebody else has replaced its own."""

    @property
    def directions(self) -> list[Direction]:
        """Those that are switched on."""
        return [each for each in (self.scale_up, self.scale_down) if each.enabled]

    @property
    def uses_cpu(self) -> bool:
        return any(each.cpu_percent for each in self.directions)

    @property
    def uses_memory(self) -> bool:
        return any(each.memory_percent for each in self.directions)

    @property
    def target_name(self) -> str:
        if self.marathon:
            return f"{self.marathon.connection}:/{self.marathon.name}"
        return f"{self.target.kind}/{self.target.name}" if self.target else ""


class Change(Model):
    """A change of the replica count by the operator."""

    previous: int
    """The count before the change."""
    replicas: int
    """The count after the change."""
    at: Time
    """When the change was ordered or, once it has been made, when that was known."""
    reason: str
    """The cause, as one token."""
    message: str
    """The cause, in plain words."""


class Overruled(Model):
    """A change by somebody else that replaced a count of the operator's."""

    writer: str
    """Who changed the count."""
    replicas: int
    """The count that they set."""
    at: Time
    """When that was seen."""
    times: int
    """How many of the operator's counts in a row were replaced within `yieldFor`."""
    generation: int
    """The generation of the spec at the time. A later one ends the wait."""


class LoadScalerStatus(Status):
    """What the operator reports of a LoadScaler, and must remember across a restart."""

    target: str | None = None
    """The target, for `kubectl get`."""
    target_uid: str | None = None
    """Which object the rest of this status is about."""
    replicas: int | None = None
    """The count that the target asks for."""
    ready_replicas: int | None = None
    """How many replicas are ready. Only those are measured."""
    measured_replicas: int | None = None
    """How many ready replicas have a current sample."""
    cpu_percent: int | None = None
    """The CPU use of the measured replicas, as a percentage of their requests."""
    memory_percent: int | None = None
    """The memory use of the measured replicas, as a percentage of their requests."""
    high_since: Time | None = None
    """When the load rose above `scaleUp`, by the samples' own times."""
    low_since: Time | None = None
    """When the load fell under `scaleDown`."""
    blind_since: Time | None = None
    """Since when a ready replica has had no current sample."""
    blocked_since: Time | None = None
    """Since when a change has been due that the target is too busy to take."""
    recommended_replicas: int | None = None
    """The count that would be set, while the LoadScaler is suspended, contested or recommends."""
    order: Change | None = None
    """A change that has been ordered and is not yet confirmed."""
    last_change: Change | None = None
    """The last change that the operator made, while that count stands."""
    overruled: Overruled | None = None
    """The last time that somebody else replaced a count of the operator's."""
    retry: Retry | None = None
    """The last failure to change the count, until a change succeeds or is not needed."""
    memory: Json = {}
    """The operator's working notes on how long the load has been high or low."""


class LoadScaler(Model):
    """Adds replicas to a workload under sustained load, and removes the idlest once it ends."""

    metadata: Metadata
    spec: LoadScalerSpec
    """The target, the bounds of its count, and the rule for each direction."""
    status: LoadScalerStatus = LoadScalerStatus()
    """What the operator has measured and set."""


LOAD_SCALER = Kind(
    model=LoadScaler,
    plural="loadscalers",
    short_name="lsc",
    columns=(
        Column("Target", ".status.target"),
        Column("Min", ".spec.replicas.min", type="integer"),
        Column("Max", ".spec.replicas.max", type="integer"),
        Column("Replicas", ".status.replicas", type="integer"),
        Column("CPU%", ".status.cpuPercent", type="integer"),
        Column("Memory%", ".status.memoryPercent", type="integer"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Recommended", ".status.recommendedReplicas", type="integer", wide=True),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
