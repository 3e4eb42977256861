"""The fields of pods, Jobs and nodes that a trace is made from, checked as they are read."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from kubepace.api.units import parse_amount

MIB = 2**20
_LARGEST_AMOUNT = 2**63
_LATEST_TIME = 2**37

Stamp = Annotated[datetime, Meta(tz=True)] | None
Amounts = dict[str, str | int | float]
Count = Annotated[int, Meta(ge=0, le=2**31)]


def seconds(stamp: Stamp) -> float | None:
    # A container that never started is reported with the start of the epoch.
    return stamp.timestamp() if stamp and 0 < stamp.timestamp() < _LATEST_TIME else None


def amount(amounts: Amounts, name: str) -> float | None:
    if name not in amounts:
        return None
    if not 0 <= (value := parse_amount(amounts[name])) <= _LARGEST_AMOUNT:
        raise ValueError(f"the amount of {name} is out of range")
    return float(value)


class Part(Struct, rename="camel", frozen=True):
    pass


class Owner(Part, frozen=True):
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Metadata(Part, frozen=True):
    name: str
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Stamp = None
    deletion_timestamp: Stamp = None
    deletion_grace_period_seconds: Count | None = None
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()

    @property
    def key(self) -> str:
        return self.uid or f"{self.namespace}/{self.name}/{self.creation_timestamp}"

    @property
    def version(self) -> int:
        return int(self.resource_version) if self.resource_version.isdecimal() else 0

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Condition(Part, frozen=True):
    type: str
    status: str
    last_transition_time: Stamp = None


class Conditioned(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)

    def holds(self, kind: str) -> bool:
        return (found := self.condition(kind)) is not None and found.status == "True"


class Resources(Part, frozen=True):
    requests: Amounts = {}
    limits: Amounts = {}


class Container(Part, frozen=True):
    name: str
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    resources: Resources = field(default_factory=Resources)
    overhead: Amounts = {}
    node_name: str | None = None
    restart_policy: str = "Always"


class Span(Part, frozen=True):
    started_at: Stamp = None
    finished_at: Stamp = None


class ContainerState(Part, frozen=True):
    running: Span | None = None
    terminated: Span | None = None


class ContainerStatus(Part, frozen=True):
    name: str
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: Count = 0
    resources: Resources | None = None

    @property
    def spans(self) -> list[Span]:
        """The starts that it tells of, oldest first."""
        told = self.last_state.terminated, self.state.running, self.state.terminated
        return [span for span in told if span]


class PodStatus(Conditioned, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    start_time: Stamp = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        return self.init_container_statuses + self.container_statuses


class Pod(Part, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()


class Template(Part, frozen=True):
    spec: PodSpec


class JobSpec(Part, frozen=True):
    template: Template
    parallelism: Count = 1


class JobStatus(Conditioned, frozen=True):
    start_time: Stamp = None
    completion_time: Stamp = None
    active: Count = 0
    succeeded: Count = 0
    failed: Count = 0


class Job(Part, frozen=True):
    metadata: Metadata
    spec: JobSpec
    status: JobStatus = JobStatus()


class NodeStatus(Conditioned, frozen=True):
    allocatable: Amounts = {}


class Taint(Part, frozen=True):
    key: str = ""
    effect: str = ""


class NodeSpec(Part, frozen=True):
    taints: tuple[Taint, ...] | None = None


class Node(Part, frozen=True):
    metadata: Metadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


KINDS: dict[str, type[Pod | Job | Node]] = {"Pod": Pod, "Job": Job, "Node": Node}
