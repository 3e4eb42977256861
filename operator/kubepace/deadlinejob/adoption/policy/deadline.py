"""The instant that a workload's deadline means, and the next run of its CronJob.

A duration counts from creation. A clock time is the first one after a CronJob's scheduled time,
however late the run starts. A run that is started by hand takes the last scheduled run's. With no
deadline, a run is due when the next is scheduled, and one by hand has as long as a scheduled one.

Both times are worked out once, and pinned in an annotation of the DeadlineJob. They hold until
the deadline is edited, whatever becomes of the CronJob or the clock. The value is `DUE from TEXT`,
to which a CronJob's run adds `; no next run`, `; next run at TIME` or `; replaced at TIME`.
"""

import re
from dataclasses import dataclass
from datetime import datetime

from cronsim import CronSim, CronSimError

from kubepace.api.deadline import resolve_deadline, zone_named
from kubepace.api.deadlinejob.spec import NextRun
from kubepace.api.names import DUE_ANNOTATION
from kubepace.api.units import format_time, parse_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, PREFIX
from kubepace.deadlinejob.adoption.policy.snapshot import CRON_JOB, Adopter, Candidate, CronJob, Ref

SCHEDULED_ANNOTATION = "batch.kubernetes.io/cronjob-scheduled-timestamp"
SCHEDULED_JOB = re.compile("(.+)-([23][0-9]{7})")
"""The name of a scheduled Job, which is its CronJob's and its minute since the epoch."""
BY_HAND_ANNOTATION = "cronjob.kubernetes.io/instantiate"
# A job that starts this soon after its clock time is late for today's, not early for tomorrow's.
RECENTLY_PASSED = 3 * 3600
HALF_A_DAY = 12 * 3600
NO_DEADLINE = "NoDeadline"
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_ZONE = re.compile(r"\s*(?:CRON_)?TZ=(\S*)\s+")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_NO_NEXT_RUN, _NEXT_RUN, _REPLACED = "no next run", "next run", "replaced"


@dataclass(frozen=True, slots=True)
class Pin:
    """The pinned times of a DeadlineJob."""

    due: float
    next_run: NextRun | None = None
    is_outdated: bool = False
    """Whether an earlier version wrote it for a CronJob's run, and may have cut `due` short."""


def read_pin(candidate: Candidate, adopter: Adopter | None) -> Pin | None:
    """Return the stored pin, unless the deadline has been edited since."""
    text = adopter.annotations.get(DUE_ANNOTATION, "") if adopter else ""
    deadline, _, following = text.partition("; ")
    due, _, written = deadline.partition(" from ")
    if written != _as_written(candidate):
        return None
    effect, _, at = following.partition(" at ")
    try:
        next_run = NextRun(at=parse_time(at), replaces=effect == _REPLACED) if at else None
        return Pin(parse_time(due), next_run, bool(cron_job_of(candidate)) and not following)
    except ValueError:
        return None


def current_pin(
    text: str, zone: str | None, candidate: Candidate, stored: Pin | None, cron_job: CronJob | None
) -> Pin:
    """Return the stored pin while it holds, or else a new one for the deadline `text`, if any."""
    if stored and not (stored.is_outdated and cron_job):
        return stored
    if text:
        since = _clock_counts_from(candidate, cron_job)
        zone = zone or zone_of(cron_job)
        due = resolve_deadline(text, zone, created=candidate.created_at, since=since)
    else:
        due = _default_deadline(candidate, cron_job)
    # An upgrade must not bring a running job's deadline forward.
    return Pin(max(due, stored.due if stored else 0.0), _next_run_of(candidate, cron_job))


def _default_deadline(candidate: Candidate, cron_job: CronJob | None) -> float:
    advice = f"add the annotation {DEADLINE}, such as 45m or 06:00"
    if cron_job is None:
        raise TerminalError(NO_DEADLINE, advice)
    scheduled, created = scheduled_at(candidate), candidate.created_at
    following = next_scheduled_time(cron_job, scheduled or created)
    if following is None or cron_job.is_suspended:
        cause = "is suspended" if cron_job.is_suspended else "has no next run"
        raise TerminalError(NO_DEADLINE, f"the CronJob {cause}, so {advice}")
    if scheduled:
        return following
    return created + following - (last_scheduled_time(cron_job, created) or created)


def pin_annotation(pin: Pin, candidate: Candidate) -> dict[str, str]:
    text = f"{format_time(pin.due)} from {_as_written(candidate)}"
    if run := pin.next_run:
        text += f"; {_REPLACED if run.replaces else _NEXT_RUN} at {format_time(run.at)}"
    elif cron_job_of(candidate):
        text += f"; {_NO_NEXT_RUN}"
    return {DUE_ANNOTATION: text}


def _as_written(candidate: Candidate) -> str:
    text = candidate.annotations.get(DEADLINE, "the schedule")
    return " ".join(f"{text} {candidate.annotations.get(f'{PREFIX}time-zone', '')}".split())


def cron_job_of(candidate: Candidate) -> Ref | None:
    owner = candidate.controller
    return owner if owner and owner.kind == CRON_JOB else None


def scheduled_at(candidate: Candidate) -> float | None:
    """Return the time that a CronJob scheduled this run for, unless it was started otherwise."""
    owner = cron_job_of(candidate)
    if owner is None or BY_HAND_ANNOTATION in candidate.annotations:
        return None
    try:
        return parse_time(candidate.annotations.get(SCHEDULED_ANNOTATION, ""))
    except ValueError:
        named = SCHEDULED_JOB.fullmatch(candidate.ref.name)
        return int(named[2]) * 60 if named and named[1] == owner.name else None


def _next_run_of(candidate: Candidate, cron_job: CronJob | None) -> NextRun | None:
    """Return the CronJob's next run, if it must not overlap this one."""
    if cron_job is None or cron_job.is_suspended or cron_job.concurrency_policy == "Allow":
        return None
    # Kubernetes neither waits for a run that was started by hand nor replaces it. So only
    # ending in time keeps such a run from overlapping the next.
    scheduled = scheduled_at(candidate)
    at = next_scheduled_time(cron_job, scheduled or candidate.created_at)
    replaces = scheduled is not None and cron_job.concurrency_policy == "Replace"
    return None if at is None else NextRun(at=at, replaces=replaces)


def start_by(
    candidate: Candidate, adopter: Adopter | None, cron_job: CronJob | None, due: float
) -> str:
    """Return the time until which a CronJob's run may be held: that of the next run."""
    if adopter and (stored := adopter.spec.get("startBy")):
        return str(stored)
    since = scheduled_at(candidate) or candidate.created_at
    # A schedule that cannot be read is no reason to wait.
    return format_time((next_scheduled_time(cron_job, since) or due) if cron_job else since)


def never_had_a_chance(candidate: Candidate, text: str, due: float, adopted_at: float) -> bool:
    """Tell whether a job was late from the outset, and so is spared by `on-miss: Stop`."""
    # A run that its schedule started late is stopped all the same.
    if scheduled_at(candidate) is not None:
        return candidate.created_at < due <= adopted_at
    # Whoever writes a clock time that has just passed may have meant tomorrow's.
    is_clock_time = re.fullmatch("[0-9:]+", text) is not None
    known_at = _written_at(candidate) if is_clock_time else candidate.created_at
    return due <= max(adopted_at, known_at)


def _clock_counts_from(candidate: Candidate, cron_job: CronJob | None) -> float:
    """Return the instant after which the first occurrence of a clock time is the deadline."""
    if scheduled := scheduled_at(candidate):
        return scheduled
    recently = _written_at(candidate) - RECENTLY_PASSED
    if cron_job is None:
        # A rerun with no schedule to go by means the nearer of two clock times.
        is_rerun = cron_job_of(candidate) or BY_HAND_ANNOTATION in candidate.annotations
        return _written_at(candidate) - HALF_A_DAY if is_rerun else recently
    # A run by hand stands in for the last scheduled one, but a suspended CronJob may have had none.
    last = last_scheduled_time(cron_job, candidate.created_at)
    if last is None:
        return recently
    return min(last, recently) if cron_job.is_suspended else last


def _written_at(candidate: Candidate) -> float:
    return max(candidate.created_at, candidate.deadline_written_at or 0.0)


def zone_of(cron_job: CronJob | None) -> str | None:
    if cron_job is None:
        return None
    written = _ZONE.match(cron_job.schedule)
    return written[1] if written else cron_job.time_zone


def next_scheduled_time(cron_job: CronJob, after: float) -> float | None:
    """Return the first run after that time, or None for a schedule such as 31 February."""
    if period := _period(cron_job):
        return after - (after - cron_job.last_run) % period + period
    return _search(cron_job, int(after), backwards=False)


def last_scheduled_time(cron_job: CronJob, until: float) -> float | None:
    if period := _period(cron_job):
        return until - (until - cron_job.last_run) % period
    return _search(cron_job, int(until) + 1, backwards=True)


def _text(cron_job: CronJob) -> str:
    return _ZONE.sub("", cron_job.schedule).strip()


def _period(cron_job: CronJob) -> int | None:
    if not (text := _text(cron_job)).startswith("@every "):
        return None
    parts = re.findall(r"([0-9]*\.?[0-9]+)\.?(h|m(?!s)|s)", text)
    return max(1, int(sum(float(amount) * _SECONDS[unit] for amount, unit in parts)))


def _search(cron_job: CronJob, start: int, *, backwards: bool) -> float | None:
    text = _text(cron_job)
    written = zip(_MACROS.get(text, text).lower().split(), _RANGES, strict=True)
    fields = [_field(each, *bounds) for each, bounds in written]
    moment = datetime.fromtimestamp(start, zone_named(zone_of(cron_job)))
    try:
        # With seconds, it skips and repeats the hour of a clock change, as Kubernetes does.
        found = next(CronSim(" ".join(["0", *fields]), moment, backwards), None)
    except CronSimError:
        return None
    return found.timestamp() if found else None


def _field(text: str, first: int, last: int) -> str:
    """Translate a field from Kubernetes' dialect of cron to Debian's, which cronsim reads.

    It begins with a star only if it is one, since that makes both kinds of day have to match.
    """
    terms = []
    for term in filter(None, text.replace("sat", "6").split(",")):
        span, _, step = term.partition("/")
        low, _, high = span.partition("-")
        if low in ("*", "?"):
            if int(step or 1) == 1:
                return "*"
            low, high = str(first), str(last)
        high = high or (str(last) if step else low)
        terms.append(low if low == high else f"{low}-{high}/{step or 1}")
    return ",".join(terms)
