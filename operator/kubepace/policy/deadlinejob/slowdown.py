"""The time that a job has lost to holding less CPU than was written, and the blame for a miss."""

from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.units import format_duration
from kubepace.policy.deadlinejob.notes import Notes
from kubepace.policy.pacing import Memory
from kubepace.policy.pacing.model import Activity

PACING_NOTES = Notes(Memory)
# Samples are too coarse to tell a smaller loss from none.
LEAST_NOTICED = 5.0
# The last seconds of a run are never sampled, and lost time is measured from below.
ALLOWANCE = 1.1


def activity_of(record: RunStatus) -> Activity | None:
    """How the run has spent its time, as of the last decision."""
    return PACING_NOTES.load(record.pacing).activity


def seconds_slowed(status: DeadlineJobStatus) -> float:
    """The time lost by the runs that have ended, and by the worst off of the others."""
    activities = filter(None, map(activity_of, status.runs))
    running = max((each.seconds_slowed for each in activities), default=0.0)
    return (status.ledger.seconds_slowed or 0.0) + running


def blame(status: DeadlineJobStatus, seconds_late: float) -> str | None:
    """A sentence that owns up, if the job would not be that late as written."""
    slowed = seconds_slowed(status)
    if slowed < LEAST_NOTICED or seconds_late > ALLOWANCE * slowed + LEAST_NOTICED:
        return None
    return f"Holding less CPU than it asked for has cost it about {format_duration(slowed)}"
