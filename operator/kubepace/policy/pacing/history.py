"""What earlier jobs with the same key have left to learn from."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class PastRun:
    """A typical run of one job that succeeded. What was not measured is None."""

    cpu_seconds: float
    size: float | None = None
    """The user's hint of how large its input was."""
    most_cores: float | None = None
    """The most that it was seen to use."""
    had_spare_cores: bool = False
    """It then held clearly more, so `most_cores` is all that the program can use."""
    start_seconds: float | None = None
    """From being asked for until its container ran."""
    curve: tuple[tuple[float, float], ...] = ()
    """Reported progress, and the share of the whole CPU time that was used by then. Both rise."""
    wall_seconds: float | None = None
    wait_seconds: float | None = None
    """The part of `wall_seconds` in which it was not runnable."""
    waits: tuple[tuple[float, float], ...] = ()
    """Pairs of the share of its work that was done, and the share of its waiting at that point."""


@dataclass(frozen=True, slots=True)
class History:
    runs: tuple[PastRun, ...] = ()
    """Oldest first."""
    size: float | None = None
    """The hint for the job that is being paced."""
    was_late_after_shrink: bool = False
    """The last job missed its deadline or failed, and pacing had slowed it."""
    is_kept: bool = False
    """The job has a key, so later ones will learn from this one."""
