"""The steps by which the agent changes the kernel. Devices go by name, as some are yet to come."""

from dataclasses import dataclass

from kubepace.policy.shaping.kernel import Bucket, Filter, Queue


@dataclass(frozen=True, slots=True)
class Step:
    device: str


@dataclass(frozen=True, slots=True)
class AddIfb(Step):
    pass


@dataclass(frozen=True, slots=True)
class RaiseIfb(Step):
    alias: str


@dataclass(frozen=True, slots=True)
class DeleteIfb(Step):
    pass


@dataclass(frozen=True, slots=True)
class AddRoot(Step):
    pass


@dataclass(frozen=True, slots=True)
class AddIngress(Step):
    pass


@dataclass(frozen=True, slots=True)
class DeleteQdisc(Step):
    parent: int
    handle: int


@dataclass(frozen=True, slots=True)
class SetClass(Step):
    bucket: Bucket


@dataclass(frozen=True, slots=True)
class SetQueue(Step):
    queue: Queue


@dataclass(frozen=True, slots=True)
class AddException(Step):
    filter: Filter


@dataclass(frozen=True, slots=True)
class AddRedirect(Step):
    ifb: str


@dataclass(frozen=True, slots=True)
class DeleteFilter(Step):
    parent: int
    filter: Filter
    """With the handle 0, all of its priority."""
