"""The workflow and the real deadline of a recorded pod or Job, from its labels and annotations."""

from contextlib import suppress
from datetime import datetime

from kubepace.api.deadline import resolve_deadline
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, FIELDS, PREFIX, parse_name
from kubepace.deadlinejob.adoption.policy.deadline import RECENTLY_PASSED, SCHEDULED_ANNOTATION
from kubepace.deadlinejob.adoption.policy.engines import recognise
from kubepace.trace.kubernetes.objects import Metadata, seconds

_WORKFLOW, _ZONE, _SCOPE = (
    f"{PREFIX}{each}" for each in ("workflow", "time-zone", "deadline-scope")
)


def workflow_of(meta: Metadata) -> str | None:
    engine = recognise(meta.labels, meta.annotations)
    return meta.annotations.get(_WORKFLOW) or (engine.workflow if engine else None)


def due_of(meta: Metadata) -> float | None:
    """Return the instant of its own deadline. That of a whole run says too little of one pod."""
    given, created = meta.annotations, seconds(meta.creation_timestamp)
    scope = parse_name(given.get(_SCOPE, "")) or ("run" if _WORKFLOW in given else "step")
    if DEADLINE not in given or created is None or scope == "run":
        return None
    # The operator paces no job whose annotations it cannot read, so such a job has no deadline.
    with suppress(ValueError):
        text = str(FIELDS[DEADLINE][1](given[DEADLINE]))
        zone = str(FIELDS[_ZONE][1](given[_ZONE])) if given.get(_ZONE) else None
        since, offset = created - RECENTLY_PASSED, 0.0
        if SCHEDULED_ANNOTATION in given:
            scheduled = datetime.fromisoformat(given[SCHEDULED_ANNOTATION])
            since = scheduled.timestamp()
            # A trace has no CronJobs, but this time is written in the CronJob's zone.
            if (
                zone is None
                and text.replace(":", "").isdecimal()
                and (gap := scheduled.utcoffset())
            ):
                offset = gap.total_seconds()
        return resolve_deadline(text, zone, created=created, since=since + offset) - offset
    return None
