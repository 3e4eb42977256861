"""The snapshot that admission decides from: a new pod, its Job, and their DeadlineJobs."""

from collections.abc import Mapping
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import CpuSpec
from kubepace.api.resource import Spec
from kubepace.deadlinejob.adoption.policy.snapshot import Snapshot


class Pacing(Spec):
    """The fields of a DeadlineJob's spec that bear on admission."""

    cpu: CpuSpec
    container: str | None = None


@dataclass(frozen=True, slots=True)
class Target:
    """What a DeadlineJob would name to pace a pod: the pod's Job, or a bare pod itself."""

    uid: str
    """It is empty for a pod, which gets its UID only after admission."""
    container: str
    """The container that is paced unless another is named."""
    adoption: Snapshot | None = None
    """What adoption would decide about it from."""
    owner_uid: str | None = None
    """The DeadlineJob that created this Job."""
    is_under_kueue: bool = False


@dataclass(frozen=True, slots=True)
class Pacer:
    """A DeadlineJob that owns the target, or that names it."""

    uid: str
    spec: Json
    """Only the fields of `Pacing`, which are parsed when a pod needs them."""
    labels: Mapping[str, str]
    rank: tuple[bool, str, str]
    """Of several, the lowest paces: one that has started, or else the oldest."""
    target_uid: str | None = None
    served_by: str | None = None
    stalled_for: str | None = None
    is_over: bool = False


@dataclass(frozen=True, slots=True)
class Sizes:
    """The CPU of a new pod's paced container, in millicores, and what it may be changed to."""

    index: int
    name: str
    qos: str
    request: int
    limit: int
    lowest: int = 1
    """The lowest request that LimitRanges allow beside the present limit."""
    is_resizable: bool = True
    """Whether it could be resized in place, given a request."""
    needs_limit: bool = False
    """Whether a LimitRange or a quota requires a CPU limit."""
    must_stay_best_effort: bool = False
    """Whether a request would bring the pod under a quota that does not count it now."""
