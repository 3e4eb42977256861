"""The snapshot that adoption decides from: a workload, its DeadlineJob, and its namespace."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Size
from kubepace.api.pacingpolicy import PacingPolicySpec
from kubepace.api.resource import Condition, Decision, Reason
from kubepace.api.selector import LabelRequirement

JOB, POD, CRON_JOB = "Job", "Pod", "CronJob"


@dataclass(frozen=True, slots=True)
class Ref:
    """A reference to an object."""

    kind: str
    namespace: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Metadata:
    """The labels of an object or a template, and those of its annotations that adoption reads."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


NO_METADATA = Metadata()


@dataclass(frozen=True, slots=True)
class Cpu:
    """A CPU request and limit in millicores, where zero is none."""

    request: int = 0
    limit: int = 0


@dataclass(frozen=True, slots=True)
class Candidate:
    """A Job, a pod or a CronJob's job template, which may be opted in."""

    ref: Ref
    created_at: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    containers: Mapping[str, Cpu]
    """The CPU that each was written with. The one that is paced by default comes first."""
    controller: Ref | None = None
    template: Metadata = NO_METADATA
    """That of a Job's pod template."""
    has_ended: bool = False
    running_since: float | None = None
    is_best_effort: bool = False
    """It is left unset for a Job, whose DeadlineJob judges each pod as it was admitted."""
    always_restarts: bool = False
    added_later: frozenset[str] = frozenset()
    """The annotations that were put on a Job apart from its manifest, as by `kubectl annotate`."""
    labelled_at: float | None = None
    """When it was given the label, if that was done apart from its manifest."""
    deadline_written_at: float | None = None


@dataclass(frozen=True, slots=True)
class CronJob:
    """The CronJob that owns a candidate."""

    schedule: str
    time_zone: str | None = None
    is_suspended: bool = False
    last_run: float = 0.0
    """Its last scheduled time, or else its creation."""
    concurrency_policy: str = "Allow"
    metadata: Metadata = NO_METADATA
    job_template: Candidate | None = None
    """A run like those that it starts. Both its `ref` and its `controller` are the CronJob."""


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
    """Those that the workload's owner is told of."""
    has_pods: bool = False
    has_resized: bool = False
    original: Size | None = None
    """What a bare pod asked for before it was paced."""
    created_at: float | None = None
    deadline_at: str | None = None
    workload_uid: str | None = None
    served_by: str | None = None
    """The Lease of the instance that paces it."""
    finished_at: float | None = None
    has_ended_well: bool = False
    """Whether it has met its deadline, and has nothing left to record, release or undo."""


@dataclass(frozen=True, slots=True)
class Policy:
    """One generation of a PacingPolicy."""

    name: str
    uid: str
    generation: int
    spec: PacingPolicySpec = field(compare=False)
    namespace_selector: tuple[LabelRequirement, ...] = field(compare=False)
    selector: tuple[LabelRequirement, ...] = field(compare=False)
    annotations: Mapping[str, str] = field(compare=False)
    """Its defaults, under the full names of their annotations."""
    error: Reason | None = field(compare=False)
    """Why it is stalled. It keeps its place in the order, so that no other takes over."""


@dataclass(frozen=True, slots=True)
class LimitDefaults:
    """What a namespace's LimitRanges give a container that lacks it."""

    cpu: Cpu = Cpu()
    has_any: bool = False
    """Whether they give any resource at all, so that no pod is BestEffort."""


@dataclass(frozen=True, slots=True)
class Namespace:
    """What bears on all the workloads of a namespace. A part that is not known is None."""

    policies: tuple[Policy, ...] | None = ()
    """Those that select the namespace, in their order of precedence."""
    limit_defaults: LimitDefaults | None = LimitDefaults()


@dataclass(frozen=True, slots=True)
class LastRun:
    """The newest record of a WorkHistory."""

    seconds: float
    finished_at: float


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that one reconcile has observed."""

    candidate: Candidate | None
    """It is None once the object is gone."""
    adopter: Adopter | None = None
    cron_job: CronJob | None = None
    """It is None for a CronJob's run, too, if the CronJob cannot be read."""
    parent: Candidate | None = None
    """The Job that controls a pod."""
    namespace: Namespace = Namespace()
    last_run: LastRun | None = None
    """It is read only where a policy may select the candidate, as is the next field."""
    named_by: str | None = None
    """An unfinished DeadlineJob that somebody has written for the candidate."""
