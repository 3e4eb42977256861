"""A job's gain, which its DeadlineJob reports and its WorkHistory keeps."""

from pydantic import Field

from kubepace.api.base import Model


class ResourceHours(Model):
    """A request multiplied by the hours for which it was held."""

    held: float = 0.0
    """What its pods have really reserved."""
    as_written: float = 0.0
    """What they would have reserved for the same work without pacing. For a job that failed or
    was stopped, it is never above `held`."""
    if_paced: float | None = None
    """At the end of a job in `Recommend` mode, an estimate of what they would have held under
    `Enforce`."""


class Gain(Model):
    """What a job has held, beside what it would have held without pacing."""

    summary: str | None = None
    """The difference from `asWritten` in words, such as `75% less CPU, same memory`."""
    core_hours: ResourceHours = Field(default_factory=ResourceHours)
    """The whole pod's CPU request, multiplied by the time for which it has a node."""
    memory_gib_hours: ResourceHours | None = None
    """The same for the whole pod's memory request. Absent if it has none."""
    is_estimated: bool | None = None
    """`asWritten` rests on assumptions, and not on what this run or earlier ones have shown."""
