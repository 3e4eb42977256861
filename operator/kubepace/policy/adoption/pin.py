"""The annotation in which a DeadlineJob keeps the times that were worked out for it.

They hold until the deadline is edited, whatever becomes of the CronJob or the clock. The value is
`DUE from WRITTEN`. A CronJob's run adds `; no next run`, `; next run at TIME` or
`; replaced at TIME`.
"""

from dataclasses import dataclass

from kubepace.api.deadlinejob.spec import NextRun
from kubepace.api.names import DUE_ANNOTATION
from kubepace.api.units import format_time, parse_time
from kubepace.policy.adoption.annotations import DEADLINE, PREFIX
from kubepace.policy.adoption.deadline import cron_job_of, due_at, next_run_of
from kubepace.policy.adoption.snapshot import Adopter, Candidate, CronJob

_NO_NEXT_RUN, _NEXT_RUN, _REPLACED = "no next run", "next run", "replaced"


@dataclass(frozen=True, slots=True)
class Pin:
    due: float
    next_run: NextRun | None = None
    is_outdated: bool = False
    """An earlier release wrote it for a CronJob's run, and may have cut `due` short."""


def read_pin(candidate: Candidate, adopter: Adopter | None) -> Pin | None:
    """None if there is none, or the deadline has been edited since."""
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
    text: str,
    zone: str | None,
    candidate: Candidate,
    adopter: Adopter | None,
    cron_job: CronJob | None,
) -> Pin:
    """The stored pin while it holds, or else a new one for the deadline `text`."""
    stored = read_pin(candidate, adopter)
    if stored and not (stored.is_outdated and cron_job):
        return stored
    # An upgrade must not bring a running job's deadline forward.
    due = max(due_at(text, zone, candidate, cron_job), stored.due if stored else 0.0)
    return Pin(due, next_run_of(candidate, cron_job))


def pin_annotation(pin: Pin, candidate: Candidate) -> dict[str, str]:
    text = f"{format_time(pin.due)} from {_as_written(candidate)}"
    if run := pin.next_run:
        text += f"; {_REPLACED if run.replaces else _NEXT_RUN} at {format_time(run.at)}"
    elif cron_job_of(candidate):
        text += f"; {_NO_NEXT_RUN}"
    return {DUE_ANNOTATION: text}


def _as_written(candidate: Candidate) -> str:
    parts = (candidate.annotations.get(key, "") for key in (DEADLINE, f"{PREFIX}time-zone"))
    return " ".join(" ".join(parts).split())
