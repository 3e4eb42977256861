"""What a scan reads: recurring workloads, and their past pods.

Times are seconds since the epoch, CPU is in cores and memory is in bytes. None means unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.deadlinejob.adoption.policy.engines import EngineStep
from kubepace.deadlinejob.adoption.policy.snapshot import CronJob

GIB = 2**30
MONTH = 730 * 3600
"""A twelfth of a year, as clouds bill it."""
GUARANTEED = Reason(
    "GuaranteedPod",
    "its pods are Guaranteed, so their request cannot fall without their limit; write a request"
    " below the limit, or add the annotation kubepace.io/cpu-limit: Follow",
)
NO_REQUEST = Reason("NoCpuRequest", "it requests no CPU, so there is no request to lower")


class Requests(NamedTuple):
    """What a pod reserves."""

    cpu: float
    memory: float
    sidecar_cpu: float = 0.0
    """The part of `cpu` that belongs to containers which are not paced."""
    init_cpu: float = 0.0
    """What its init containers request, below which a shrink frees nothing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PastPod:
    """A batch pod that has ended."""

    namespace: str
    name: str
    started: float
    ended: float
    requests: Requests
    has_failed: bool = False
    cpu_seconds: float | None = None
    peak_memory: float | None = None
    job: str | None = None
    step: EngineStep | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    refusal: Reason | None = None
    """Why the operator would not shrink it."""

    @property
    def seconds(self) -> float:
        return self.ended - self.started


@dataclass(frozen=True, slots=True)
class History:
    """The pods that one source knows, up to the time `until`."""

    source: str
    pods: tuple[PastPod, ...]
    until: float
    notes: tuple[str, ...] = ()
    sampled_since: float | None = None
    """A time at which the source had samples of any pod, batch or not."""

    @property
    def seconds(self) -> float:
        """How long it is known to cover. A pod with no samples may be far older than the rest."""
        starts = [pod.started for pod in self.pods if pod.cpu_seconds is not None]
        return self.until - min([self.sampled_since or self.until, *starts])


@dataclass(frozen=True, slots=True, kw_only=True)
class Template:
    """A CronJob's pod template or a workflow's live pod, as the operator would judge it."""

    labels: Mapping[str, str]
    """The labels that a PacingPolicy's selector sees."""
    requests: Requests
    spec: Json
    """The fields of a DeadlineJob that its annotations set."""
    timeout: float | None = None
    refusal: Reason | None = None
    step: EngineStep | None = None


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a workload. It began when it was scheduled, or else with its first pod."""

    began: float
    pods: tuple[PastPod, ...]

    @property
    def ended(self) -> float:
        return max(pod.ended for pod in self.pods)


@dataclass(frozen=True, slots=True, kw_only=True)
class Recurring:
    """A CronJob or a workflow, with its runs in order."""

    namespace: str
    name: str
    cron_job: CronJob | None = None
    templates: tuple[Template, ...] = ()
    """A CronJob has one, and a workflow has one for each live pod."""
    runs: tuple[Run, ...] = ()

    @property
    def workload(self) -> str:
        return f"{'cronjob' if self.cron_job else 'workflow'}/{self.name}"

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.workload}"
