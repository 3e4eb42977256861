"""What a LoadScaler sees of its target, and what it can do to it. Times are epoch seconds."""

from dataclasses import dataclass

TARGET_NOT_FOUND = "TargetNotFound"


@dataclass(frozen=True, slots=True)
class Amounts:
    """An amount of CPU and of memory. None means unknown, which is never the same as zero."""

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
    """A replica that is ready, and is not being removed."""

    name: str
    allocation: Amounts
    sample: Sample | None = None
    """Its newest sample, however old, if there is one from after it became ready."""
    deletion_cost: int | None = None
    """The cost that its owner has set, if any. The lowest goes first, however busy."""


@dataclass(frozen=True, slots=True)
class Fleet:
    """The replicas of a target."""

    count: int
    """How many the target asks for, ready or not."""
    replicas: tuple[Replica, ...]
    stale_after: float
    """The age at which a sample counts as missing."""
    expendable: int = 0
    """How many can be removed before a ready one goes."""


@dataclass(frozen=True, slots=True)
class TargetView:
    """A target as it was last read, whichever system runs it."""

    uid: str
    """The target's identity, which changes if it is deleted and created again."""
    fleet: Fleet
    read_at: float
    """When the read that gave the count began."""
    chooses_replica: bool
    """Whether the operator can say which replica goes."""
    writer: str | None = None
    """Who else last set the count, where that is recorded."""
    autoscalers: tuple[str, ...] = ()
    """Other autoscalers with the same target, such as `HorizontalPodAutoscaler web`."""
    metrics_error: str | None = None
    busy_with: str | None = None
    """Why the count cannot be changed just now, such as a deployment that holds its lock."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that one reconcile has observed. `is_acting` is true while a rescale is under way."""

    target: TargetView
    older_scaler: str | None = None
    """The name, for a message, of an older LoadScaler with the same target."""
    is_acting: bool = False


@dataclass(frozen=True, slots=True)
class Rescale:
    """A change of the count, to be made only if the target still has `uid` and `previous`."""

    uid: str
    previous: int
    count: int
    remove: tuple[str, ...] = ()
    """The ready replicas to remove after the expendable ones, if the operator can choose."""
