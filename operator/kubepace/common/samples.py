"""Samples of a container's usage and of a job's progress. Times are seconds since the epoch.

Each poll makes samples of all containers, so those are Structs, which are quicker to make.
"""

from dataclasses import dataclass

from msgspec import Struct


class MemoryPeak(Struct, frozen=True, gc=False):
    """The largest working set in a container's samples so far, in bytes."""

    size: float
    since: float
    """The start of the time in which no sample was missing."""
    until: float


class Usage(Struct, frozen=True, gc=False):
    """A sample of a container's cumulative CPU time."""

    at: float
    cpu_seconds: float
    stalled_seconds: float | None = None
    """The cumulative time in which some task was runnable but got no CPU, where that is known."""
    memory: MemoryPeak | None = None


@dataclass(frozen=True, slots=True)
class Progress:
    """A report of the share of a run that is done, from 0 to 1."""

    at: float
    fraction: float


@dataclass(frozen=True, slots=True)
class Rate:
    """A sample of the cores in use, from a source that has no counter, such as metrics-server."""

    at: float
    cores: float
    window: float = 60.0
    """The seconds before `at` over which it was averaged."""
    memory: MemoryPeak | None = None
