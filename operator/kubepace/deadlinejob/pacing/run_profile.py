"""How fast earlier runs worked, and for how long and where they waited."""

from dataclasses import dataclass

from kubepace.deadlinejob.pacing.model import History, PastRun

# The longest wait among this many last runs is expected again.
RECENT_RUNS = 3
# Runs differ in their work, so a wait within this share of the work may have begun already.
POSITION_TOLERANCE = 0.15


@dataclass(frozen=True, slots=True)
class Waits:
    """The time for which one run is expected not to be runnable."""

    seconds: float
    positions: tuple[tuple[float, float], ...] = ()
    """Pairs of the share of the work done, and the share of `seconds` that falls there."""

    def left(self, share_done: float, waited: float) -> float:
        """A long wait at the start does not excuse the one at the end."""
        ahead = sum(part for at, part in self.positions if at > share_done + POSITION_TOLERANCE)
        return max(self.seconds - waited, self.seconds * ahead)


def best_speed(history: History) -> float | None:
    """The most cores that an earlier run used on average while it was runnable.

    A paced run may have been held back, so the fastest one is nearest to the truth. Once only
    slowed runs are on record, this is low, and the next run goes fast enough to measure it anew.
    """
    return max(map(_speed, _timed(history)), default=None)


def expected_waits(history: History, work: float) -> Waits | None:
    """For a run of that much work. None if no earlier run's waiting was measured."""
    if not (timed := _timed(history)):
        return None

    def scaled(run: PastRun) -> float:
        # A load phase grows with the input, but a wait for a lock does not shrink with it.
        return (run.wait_seconds or 0.0) * min(max(work / run.cpu_seconds, 1.0), 2.0)

    # Short waits hide in a run that bursts above its request, so the fastest run has a say too.
    longest = max([*timed[-RECENT_RUNS:], max(timed, key=_speed)], key=scaled)
    return Waits(scaled(longest), longest.waits)


def _timed(history: History) -> list[PastRun]:
    return [
        run
        for run in history.runs
        if run.cpu_seconds > 0 and run.wall_seconds and run.wait_seconds is not None
    ]


def _speed(run: PastRun) -> float:
    return run.cpu_seconds / max((run.wall_seconds or 0.0) - (run.wait_seconds or 0.0), 1.0)
