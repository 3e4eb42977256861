"""What is measured about one run. Times are seconds since the epoch."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """The run's cumulative CPU time, stamped with the time at which it was sampled."""

    at: float
    cpu_seconds: float
    stalled_seconds: float | None = None
    """The cumulative time in which some task was runnable but got no CPU, where that is known."""


@dataclass(frozen=True, slots=True)
class Progress:
    """The share of the run that was done, 0 to 1, stamped with the time of the report."""

    at: float
    fraction: float


@dataclass(frozen=True, slots=True)
class Rate:
    """The cores in use up to a time, from a source that has no counter."""

    at: float
    cores: float
    window: float = 60.0
    """The seconds before `at` that it speaks for."""
