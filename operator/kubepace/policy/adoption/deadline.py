"""Works out the instant that a candidate's deadline means, and when its CronJob runs next."""

import re

from kubepace.api.deadline import resolve_deadline
from kubepace.api.deadlinejob.spec import NextRun
from kubepace.api.units import parse_time
from kubepace.policy.adoption.schedule import last_run, next_run, zone_of
from kubepace.policy.adoption.snapshot import CRON_JOB, Candidate, CronJob, Ref

SCHEDULED_ANNOTATION = "batch.kubernetes.io/cronjob-scheduled-timestamp"
BY_HAND_ANNOTATION = "cronjob.kubernetes.io/instantiate"
# A job that starts this soon after its clock time is late for today's, not early for tomorrow's.
RECENTLY_PASSED = 3 * 3600
HALF_A_DAY = 12 * 3600


def cron_job_of(candidate: Candidate) -> Ref | None:
    owner = candidate.controller
    return owner if owner and owner.kind == CRON_JOB else None


def scheduled_at(candidate: Candidate) -> float | None:
    """The time that a CronJob scheduled this run for. None if it was started in any other way."""
    owner = cron_job_of(candidate)
    if owner is None or BY_HAND_ANNOTATION in candidate.annotations:
        return None
    try:
        return parse_time(candidate.annotations.get(SCHEDULED_ANNOTATION, ""))
    except ValueError:
        # The controller names a Job after its minute since the epoch.
        named = re.fullmatch(re.escape(owner.name) + "-([23][0-9]{7})", candidate.ref.name)
        return int(named[1]) * 60 if named else None


def due_at(text: str, zone: str | None, candidate: Candidate, cron_job: CronJob | None) -> float:
    """The instant that the written deadline means. No later run of a CronJob shortens it."""
    zone = zone or (zone_of(cron_job) if cron_job else None)
    since = _clock_counts_from(candidate, cron_job)
    return resolve_deadline(text, zone, created=candidate.created_at, since=since)


def next_run_of(candidate: Candidate, cron_job: CronJob | None) -> NextRun | None:
    """The CronJob's next run, if it must not overlap this one."""
    if cron_job is None or cron_job.is_suspended or cron_job.concurrency_policy == "Allow":
        return None
    # Kubernetes neither waits for a run that was started by hand nor replaces it. So only
    # ending in time keeps such a run from overlapping the next.
    scheduled = scheduled_at(candidate)
    at = next_run(cron_job, scheduled or candidate.created_at)
    replaces = scheduled is not None and cron_job.concurrency_policy == "Replace"
    return None if at is None else NextRun(at=at, replaces=replaces)


def never_had_a_chance(candidate: Candidate, text: str, due: float, adopted_at: float) -> bool:
    """Whether it was late from the outset, and so is not stopped. A late scheduled run is."""
    if scheduled_at(candidate) is not None:
        return False
    # Whoever writes a clock time that has just passed may have meant tomorrow's.
    is_clock_time = re.fullmatch("[0-9:]+", text) is not None
    known_at = _written_at(candidate) if is_clock_time else candidate.created_at
    return due <= max(adopted_at, known_at)


def _clock_counts_from(candidate: Candidate, cron_job: CronJob | None) -> float:
    """The instant after which the first occurrence of a clock time is the deadline."""
    if scheduled := scheduled_at(candidate):
        return scheduled
    recently = _written_at(candidate) - RECENTLY_PASSED
    if cron_job is None:
        # A rerun with no schedule to go by means the nearer of two clock times.
        return _written_at(candidate) - HALF_A_DAY if _is_by_hand(candidate) else recently
    # A run by hand stands in for the last scheduled one, but a suspended CronJob may have had none.
    last = last_run(cron_job, candidate.created_at)
    if last is None:
        return recently
    return min(last, recently) if cron_job.is_suspended else last


def _written_at(candidate: Candidate) -> float:
    return max(candidate.created_at, candidate.deadline_written_at or 0.0)


def _is_by_hand(candidate: Candidate) -> bool:
    is_a_run = cron_job_of(candidate) is not None or BY_HAND_ANNOTATION in candidate.annotations
    return is_a_run and scheduled_at(candidate) is None
