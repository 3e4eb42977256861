"""What is known of an object that asks to be paced."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.resource import Condition, Decision

JOB, POD, CRON_JOB = "Job", "Pod", "CronJob"


@dataclass(frozen=True, slots=True)
class Ref:
    kind: str
    namespace: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Candidate:
    """A Job or a pod."""

    ref: Ref
    created_at: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    containers: tuple[str, ...]
    controller: Ref | None = None
    has_ended: bool = False
    is_best_effort: bool = False
    """Only a pod knows, since a LimitRange may add requests to a template."""
    always_restarts: bool = False
    misplaced: frozenset[str] = frozenset()
    """The annotations of a Job's pod template."""
    deadline_written_at: float | None = None


@dataclass(frozen=True, slots=True)
class CronJob:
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
    """Empty while they describe an earlier spec."""
    decisions: tuple[Decision, ...] = ()
    has_pods: bool = False
    has_resized: bool = False
    created_at: float | None = None
    steered_uid: str | None = None
    served_by: str | None = None
    """The Lease of the instance that paces it."""
    finished_at: float | None = None


@dataclass(frozen=True, slots=True)
class Snapshot:
    candidate: Candidate | None
    """None once it is gone."""
    adopter: Adopter | None = None
    cron_job: CronJob | None = None
    """Read only while the deadline is still to be worked out."""
    parent: Candidate | None = None
    """The Job that controls a pod."""
