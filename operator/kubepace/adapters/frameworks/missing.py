"""Decides when a job that its framework no longer shows is lost."""

from kubepace.policy.deadlinejob.workload import State, Workload

# A framework that is changing its leader may know of no jobs for a while.
MISSING_SECONDS = 120.0


def wait_for_missing(
    since: float | None, seen_at: float, *, meanwhile: Workload, why_lost: str
) -> tuple[float, Workload]:
    """Since when the job has been missing, and what to report of it."""
    since = since or seen_at
    if seen_at - since < MISSING_SECONDS:
        return since, meanwhile
    return since, Workload(state=State.LOST, ended_at=seen_at, message=why_lost)
