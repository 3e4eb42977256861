"""The snapshot that adoption decides from: a labelled object, its DeadlineJob and its owner."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.resource import Condition, Decision

JOB, POD, CRON_JOB = "Job", "Pod", "CronJob"


@dataclass(frozen=True, slots=True)
class Ref:
    """A reference to an object."""

    kind: str
    namespace: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Candidate:
    """A Job or a pod that may ask to be paced."""

    ref: Ref
    created_at: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    containers: tuple[str, ...]
    controller: Ref | None = None
    has_ended: bool = False
    is_best_effort: bool = False
    """It is known only of a pod, since a LimitRange may add requests to a template."""
    always_restarts: bool = False
    misplaced: frozenset[str] = frozenset()
    """The names of the annotations on a Job's pod template, where they have no effect."""
    deadline_written_at: float | None = None


@dataclass(frozen=True, slots=True)
class CronJob:
    """The schedule of the CronJob that owns a candidate."""

    schedule: str
    time_zone: str | None = None
    is_suspended: bool = False
    last_run: float = 0.0
    """Its last scheduled time, or else its creation."""
    concurrency_policy: str = "Allow"


@dataclass(frozen=True, slots=True)
class Adopter:
    """The DeadlineJob that was made for a candidate."""

    name: str
    uid: str
    target: Ref
    spec: Json
    generation: int = 1
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    """They are left out while they describe an earlier spec."""
    decisions: tuple[Decision, ...] = ()
    has_pods: bool = False
    has_resized: bool = False
    created_at: float | None = None
    workload_uid: str | None = None
    served_by: str | None = None
    """The Lease of the instance that paces it."""
    finished_at: float | None = None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that one reconcile has observed."""

    candidate: Candidate | None
    """It is None once the object is gone."""
    adopter: Adopter | None = None
    cron_job: CronJob | None = None
    """It is read only while the deadline is still to be worked out."""
    parent: Candidate | None = None
    """The Job that controls a pod."""
