"""How often a workload runs, and how much time its runs have to spare.

A run is due as under a PacingPolicy with no deadline: at its owner's deadline, or else when the
next run begins. It must also end within half of any timeout.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median

from kubepace.api.deadline import resolve_deadline
from kubepace.deadlinejob.adoption.policy.deadline import next_scheduled_time, zone_of
from kubepace.deadlinejob.adoption.policy.snapshot import CronJob
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.scan.model import MONTH, Recurring, Run

_HOUR, _DAY, _YEAR = 3600, 86_400, 365 * 86_400
# A year of 365 days with no change of zone, over which schedules are counted.
_NEW_YEAR = 1_735_689_600


@dataclass(frozen=True, slots=True)
class Timing:
    """The medians of the last runs, in seconds. None means that the runs do not tell."""

    runs_a_month: float | None = None
    run_seconds: float | None = None
    slack: float | None = None
    """The time from a run's end to the next run."""
    allowed: float | None = None
    """The time from a run's beginning to when it must have ended."""
    period: float | None = None

    @property
    def stretch(self) -> float:
        """How many times as long as it took a run may take."""
        return max((self.allowed or 0.0) / max(self.run_seconds or 0.0, 1.0), 1.0)


def timing_of(found: Recurring, until: float, covered: float) -> Timing:
    """Return the timing, from runs that were looked for in `covered` seconds up to `until`."""
    runs, cron_job = found.runs[-PARAMETERS.runs_considered :], found.cron_job
    if not runs:
        return Timing(runs_a_month(cron_job) if cron_job else None)
    seconds = median(run.ended - run.began for run in runs)
    rate: float | None
    if cron_job:
        rate = runs_a_month(cron_job)
        nexts = [(run, next_scheduled_time(cron_job, run.began)) for run in runs]
    else:
        rate = _observed_rate(found, until, covered)
        nexts = [(run, following.began) for run, following in pairwise(runs)]
    pairs = [(run, at) for run, at in nexts if at]
    if not pairs:
        return Timing(rate, seconds)
    allowed = median(_allowed(found, run, at - run.began) for run, at in pairs)
    slack = median(at - run.ended for run, at in pairs)
    return Timing(rate, seconds, slack, allowed, median(at - run.began for run, at in pairs))


def _observed_rate(found: Recurring, until: float, covered: float) -> float | None:
    count, first, last = len(found.runs), found.runs[0].began, found.runs[-1].began
    # A few hours cannot tell a burst from work that goes on all month.
    if last <= first or max(covered, until - first, last - first) < _DAY:
        return None
    # The quiet time before and after the runs counts, or a burst would seem to last all month.
    # One usual gap before the first run is no sign of quiet.
    gap = (last - first) / (count - 1)
    return MONTH * count / max(covered - gap, until - first, gap * count)


def _allowed(found: Recurring, run: Run, until_next: float) -> float:
    cron_job, allowed = found.cron_job, []
    for spec in (each.spec for each in found.templates if "deadline" in each.spec):
        zone = spec.get("timeZone") or zone_of(cron_job)
        due = resolve_deadline(spec["deadline"], zone, created=run.began, since=run.began)
        allowed.append(due - run.began)
    overlap = cron_job.concurrency_policy if cron_job else "Allow"
    if not allowed or overlap != "Allow":
        allowed.append(until_next * (PARAMETERS.timer_share if overlap == "Replace" else 1))
    allowed += [PARAMETERS.timer_share * each.timeout for each in found.templates if each.timeout]
    return min(allowed)


def runs_a_month(cron_job: CronJob) -> float:
    """Count a schedule's runs in a mean month."""
    words = cron_job.schedule.split()
    if len(words) >= 5:
        # The fields are counted apart, since a year may hold half a million runs.
        minute, hour, *days = words[-5:]
        a_day = _count(f"{minute} * * * *", _HOUR) * _count(f"0 {hour} * * *", _DAY)
        return a_day * _count(" ".join(["0", "0", *days]), _YEAR) / 12
    if "@every" in words:
        every = CronJob(" ".join(words[words.index("@every") :]))
        return MONTH / (next_scheduled_time(every, 0) or MONTH)
    return MONTH / _HOUR if words[-1] == "@hourly" else _count(words[-1], _YEAR) / 12


@cache
def _count(schedule: str, seconds: int) -> int:
    count, at = 0, next_scheduled_time(CronJob(schedule), _NEW_YEAR - 1)
    while at is not None and at < _NEW_YEAR + seconds:
        count, at = count + 1, next_scheduled_time(CronJob(schedule), at)
    return count
