"""MERGED: What is seen of a LoadScaler's target, and what can be done to it.

What the scaling rule is given, and what it answers. Times are seconds since the epoch.
"""

from dataclasses import dataclass

from kubepace.api.resource import Reason


@dataclass(frozen=True, slots=True)
class Amounts:
    """None where it is not known, which is never the same as zero."""

    cores: float | None = None
    memory_bytes: float | None = None


@dataclass(frozen=True, slots=True)
class Sample:
    """A replica's mean CPU use from `since` to `at`, and its memory at `at`, by its own clock."""

    since: float
    at: float
    used: Amounts


@dataclass(frozen=True, slots=True)
class Replica:
    """One that is ready, and is not being removed."""

    name: str
    allocation: Amounts
    sample: Sample | None = None
    """The newest, however old. None until there is one from after the replica became ready."""
    keep_rank: int = 0
    """The deletion cost that its owner gave it. The lowest goes first, however busy."""


@dataclass(frozen=True, slots=True)
class Fleet:
    count: int
    """What the target asks for, ready or not."""
    replicas: tuple[Replica, ...]
    stale_after: float
    """The age at which a sample no longer says anything."""
    expendable: int = 0
    """How many can be removed before a ready one goes."""


@dataclass(frozen=True, slots=True)
class Load:
    """Over the replicas that have a current sample of all that the rule looks at."""

    measured: int
    cpu_percent: float | None
    memory_percent: float | None


@dataclass(frozen=True, slots=True)
class Proposal:
    count: int
    """The fleet's own, unless it is to change now."""
    why: Reason
    load: Load
    high_since: float | None = None
    low_since: float | None = None
    is_capped: bool = False
    """The load has called for more, and the count is at its maximum."""


TARGET_NOT_FOUND = "TargetNotFound"


@dataclass(frozen=True, slots=True)
class TargetView:
    uid: str
    """Differs for a target that was made anew, where that can be told."""
    fleet: Fleet
    read_at: float
    """When the read that gave the count began."""
    chooses_replica: bool
    """Whether the operator can say which replica goes."""
    ranked_by_owner: frozenset[str] = frozenset()
    """The replicas whose deletion cost their owner has set, so that the operator cannot."""
    writer: str | None = None
    """Who else last set the count, where that is recorded."""
    autoscalers: tuple[str, ...] = ()
    """Those of other kinds with the same target, such as `HorizontalPodAutoscaler web`."""
    metrics_error: str | None = None
    busy_with: str | None = None
    """Why the count cannot be changed just now, such as a deployment that holds its lock."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    target: TargetView
    older_scaler: str | None = None
    """The LoadScaler that has the same target and comes first, in plain words."""
    is_acting: bool = False


@dataclass(frozen=True, slots=True)
class Rescale:
    """Made only if the target is still `uid` and still asks for `previous`."""

    uid: str
    previous: int
    count: int
    remove: tuple[str, ...] = ()
    """The ready replicas to lose, after the expendable ones. Empty where there is no choice."""
