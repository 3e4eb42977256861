"""The parts of pods, Jobs and nodes that a trace is made from, which msgspec checks on reading."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from kubepace.api.pod_resources import sum_containers
from kubepace.api.selector import matches_labels, parse_selector
from kubepace.api.units import parse_amount
from kubepace.trace.input_files import InputError

MIB = 2**20
_LARGEST_AMOUNT = 2**63
_LATEST_TIME = 2**37

Stamp = Annotated[datetime, Meta(tz=True)] | None
Amounts = dict[str, str | int | float]
Count = Annotated[int, Meta(ge=0, le=2**31)]
PodSize = tuple[float, float, float | None]
"""The cores and MiB that a pod requests, and its CPU limit."""


def seconds(stamp: Stamp) -> float | None:
    # A container that never started is reported with the start of the epoch.
    return stamp.timestamp() if stamp and 0 < stamp.timestamp() < _LATEST_TIME else None


def amount(amounts: Amounts, name: str) -> float | None:
    if name not in amounts:
        return None
    if not 0 <= (value := parse_amount(amounts[name])) <= _LARGEST_AMOUNT:
        raise ValueError(f"the amount of {name} is out of range")
    return float(value)


class _Part(Struct, rename="camel", frozen=True):
    """The base of all these types, whose fields are in camel case in JSON."""


class _Owner(_Part, frozen=True):
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Metadata(_Part, frozen=True):
    """The metadata of any object."""

    name: str
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Stamp = None
    deletion_timestamp: Stamp = None
    deletion_grace_period_seconds: Count | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[_Owner, ...] = ()

    @property
    def key(self) -> str:
        return self.uid or f"{self.namespace}/{self.name}/{self.creation_timestamp}"

    @property
    def version(self) -> int:
        return int(self.resource_version) if self.resource_version.isdecimal() else 0

    @property
    def controller(self) -> _Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class _Condition(_Part, frozen=True):
    type: str
    status: str
    last_transition_time: Stamp = None


class _Conditioned(_Part, frozen=True):
    conditions: tuple[_Condition, ...] = ()

    def condition(self, kind: str) -> _Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)

    def is_true(self, kind: str) -> bool:
        return (found := self.condition(kind)) is not None and found.status == "True"


class Resources(_Part, frozen=True):
    """The requests and limits of a container or a pod."""

    requests: Amounts = {}
    limits: Amounts = {}


class _Container(_Part, frozen=True):
    name: str
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""


class _PodSpec(_Part, frozen=True):
    containers: tuple[_Container, ...]
    init_containers: tuple[_Container, ...] = ()
    resources: Resources = field(default_factory=Resources)
    overhead: Amounts = {}
    node_name: str | None = None
    restart_policy: str = "Always"


class _Span(_Part, frozen=True):
    started_at: Stamp = None
    finished_at: Stamp = None


class _ContainerState(_Part, frozen=True):
    running: _Span | None = None
    terminated: _Span | None = None


class ContainerStatus(_Part, frozen=True):
    """The status of one container."""

    name: str
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()
    restart_count: Count = 0
    resources: Resources | None = None

    @property
    def spans(self) -> list[_Span]:
        """The last one or two starts of the container, oldest first."""
        known = self.last_state.terminated, self.state.running, self.state.terminated
        return [span for span in known if span]


class _PodStatus(_Conditioned, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    start_time: Stamp = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        return self.init_container_statuses + self.container_statuses


class Pod(_Part, frozen=True):
    """A pod."""

    metadata: Metadata
    spec: _PodSpec
    status: _PodStatus = _PodStatus()

    @property
    def allocated(self) -> dict[str, Resources]:
        """The resources that each container has. While a resize waits, the spec differs."""
        desired = {c.name: c.resources for c in self.spec.init_containers + self.spec.containers}
        actual = {c.name: c.resources for c in self.status.containers if c.resources}
        return desired | {name: each for name, each in actual.items() if each.requests}


class _Template(_Part, frozen=True):
    spec: _PodSpec


class _JobSpec(_Part, frozen=True):
    template: _Template
    parallelism: Count = 1


class _JobStatus(_Conditioned, frozen=True):
    start_time: Stamp = None
    completion_time: Stamp = None
    active: Count = 0
    succeeded: Count = 0
    failed: Count = 0


class Job(_Part, frozen=True):
    """A Job."""

    metadata: Metadata
    spec: _JobSpec
    status: _JobStatus = _JobStatus()


class _NodeStatus(_Conditioned, frozen=True):
    allocatable: Amounts = {}


class _Taint(_Part, frozen=True):
    key: str = ""
    effect: str = ""


class _NodeSpec(_Part, frozen=True):
    taints: tuple[_Taint, ...] | None = None


class Node(_Part, frozen=True):
    """A node."""

    metadata: Metadata
    spec: _NodeSpec = field(default_factory=_NodeSpec)
    status: _NodeStatus = field(default_factory=_NodeStatus)


KINDS: dict[str, type[Pod | Job | Node]] = {"Pod": Pod, "Job": Job, "Node": Node}


class Selection:
    """The filter of `--namespace` and `--selector`, which chooses as the API server would."""

    def __init__(self, namespaces: Sequence[str] = (), selector: str | None = None) -> None:
        for name in namespaces:
            if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
                raise InputError(f"--namespace: {name!r} is not the name of a namespace")
        self.namespaces, self.selector = tuple(dict.fromkeys(namespaces)), (selector or "").strip()
        try:
            self._requirements = parse_selector(self.selector)
        except ValueError as error:
            raise InputError(f"--selector: {error}") from None

    def matches(self, meta: Metadata) -> bool:
        is_inside = not self.namespaces or meta.namespace in self.namespaces
        return is_inside and matches_labels(self._requirements, meta.labels)


def request_of(resources: Resources, name: str) -> float:
    # In a template, requests have not been filled in from the limits yet.
    return amount(resources.limits | resources.requests, name) or 0.0


def pod_size(spec: _PodSpec, allocated: Mapping[str, Resources]) -> PodSize:
    """Add up a pod as the scheduler does. `allocated` overrides the spec of each container."""
    main = [allocated.get(each.name, each.resources) for each in spec.containers]
    init = [
        (allocated.get(each.name, each.resources), each.restart_policy == "Always")
        for each in spec.init_containers
    ]

    def request(name: str) -> float:
        first = ((request_of(each, name), is_sidecar) for each, is_sidecar in init)
        summed = max(sum_containers((request_of(each, name) for each in main), first))
        overhead = amount(spec.overhead, name) or 0.0
        return (amount(spec.resources.requests, name) or summed) + overhead

    # A pod has no limit if any container that runs beside the others has none.
    limits = [amount(each.limits, "cpu") for each in main + [x for x, stays in init if stays]]
    limit = round(sum(filter(None, limits)), 3) if limits and all(limits) else None
    limit = amount(spec.resources.limits, "cpu") or limit
    return round(request("cpu"), 3), round(request("memory") / MIB, 3), limit
