"""MERGED: The fields of pods, Jobs and nodes that a trace is made from, checked as they are read.

What a pod asks of its node, as the scheduler adds it up.

Chooses pods and Jobs from saved output, as the API server would.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from kubepace.api.units import parse_amount
from kubepace.trace.input_files import InputError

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


def request_of(resources: Resources, name: str) -> float:
    # In a template, requests have not been filled in from the limits yet.
    return amount(resources.limits | resources.requests, name) or 0.0


def granted(pod: Pod) -> dict[str, Resources]:
    """By container. While a resize waits, the spec is only a wish."""
    written = {c.name: c.resources for c in pod.spec.init_containers + pod.spec.containers}
    return written | {
        each.name: each.resources
        for each in pod.status.containers
        if each.resources and each.resources.requests
    }


def cores(spec: PodSpec, actual: Mapping[str, Resources]) -> float:
    return round(_total(spec, actual, "cpu"), 3)


def mebibytes(spec: PodSpec, actual: Mapping[str, Resources]) -> float:
    return round(_total(spec, actual, "memory") / MIB, 3)


def cpu_limit(spec: PodSpec, actual: Mapping[str, Resources]) -> float | None:
    """A pod has none if any container that runs beside the others has none."""
    if whole := amount(spec.resources.limits, "cpu"):
        return whole
    lasting = (*spec.containers, *filter(_is_sidecar, spec.init_containers))
    limits = [amount(actual.get(each.name, each.resources).limits, "cpu") for each in lasting]
    return round(sum(filter(None, limits)), 3) if limits and all(limits) else None


def _total(spec: PodSpec, actual: Mapping[str, Resources], name: str) -> float:
    def of(container: Container) -> float:
        return request_of(actual.get(container.name, container.resources), name)

    sidecars = peak = 0.0
    for container in spec.init_containers:
        if _is_sidecar(container):
            sidecars += of(container)
        else:
            peak = max(peak, sidecars + of(container))
    summed = max(peak, sidecars + sum(map(of, spec.containers)))
    return (amount(spec.resources.requests, name) or summed) + (amount(spec.overhead, name) or 0.0)


def _is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


_KEY = r"[\w./-]+"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(!=|==|=)\s*([\w.-]*)")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([\w.,\s-]*)\)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")

# The key, the values that it may have (None for any), and whether a match is wanted.
Test = tuple[str, frozenset[str] | None, bool]


class Selection:
    def __init__(self, namespaces: Sequence[str] = (), selector: str | None = None) -> None:
        for name in namespaces:
            if not _NAMESPACE.fullmatch(name):
                raise InputError(f"--namespace: {name!r} is not the name of a namespace")
        self.namespaces = tuple(dict.fromkeys(namespaces))
        self.selector = (selector or "").strip()
        terms = _COMMA_OUTSIDE_BRACKETS.split(self.selector) if self.selector else ()
        self._tests = [_parse(term.strip()) for term in terms]

    @property
    def is_narrow(self) -> bool:
        return bool(self.namespaces or self.selector)

    def takes(self, meta: Metadata) -> bool:
        if self.namespaces and meta.namespace not in self.namespaces:
            return False
        return all(
            (key in meta.labels and (values is None or meta.labels[key] in values)) == wanted
            for key, values, wanted in self._tests
        )


def _parse(term: str) -> Test:
    if match := _PRESENCE.fullmatch(term):
        return match[2], None, not match[1]
    if match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = frozenset(value.strip() for value in match[3].split(","))
        return match[1], values, match[2] not in ("!=", "notin")
    raise InputError(f"--selector: {term!r} is not a test such as app=etl or tier in (a,b)")
