"""One line about a resource of any kind, from its plain JSON, since there may be 10,000."""

from dataclasses import dataclass, replace
from enum import IntEnum

from kubepace.api.alarms import alarms
from kubepace.api.base import Json
from kubepace.api.resource import Finding
from kubepace.api.units import parse_time
from kubepace.overview.summaries import SUMMARIES, condition

# The first of these that holds is the one to act on. Any other comes after them.
_URGENCY = {"Stalled": 0, "AtRisk": 1, "DeadlineMet": 2}
# These are worth knowing, and put nothing in danger.
_MILD = ("EditIgnored", "HistoryUnavailable")
_MACHINE_ERRORS = ("OnError", "OffError")
# An operator reports a missed deadline at once. This allows for its queue, and for other clocks.
LAPSE_SECONDS = 60.0
OUT_OF_DATE = "OutOfDate"


class Standing(IntEnum):
    """In the order of a listing."""

    TROUBLE = 0
    """Somebody should act now."""
    WARNING = 1
    """It ended badly, is not looked after, or has a fault that can wait."""
    FINE = 2
    DONE = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    kind: str
    namespace: str
    name: str
    uid: str
    created_at: float
    state: str
    """One token."""
    standing: Standing
    trouble: Finding | None
    """Set for TROUBLE and WARNING."""
    summary: str
    """Its main figures, in a few words."""
    due_at: float | None = None
    """The deadline of a job that has not ended."""


def trouble_first(entry: Entry) -> tuple[int, float, str, str, str]:
    """Then the nearest deadline; of what has ended, the newest."""
    has_ended = entry.standing is Standing.DONE
    when = -entry.created_at if has_ended else entry.due_at or float("inf")
    return entry.standing, when, entry.kind, entry.namespace, entry.name


def entry_of(kind: str, body: Json) -> Entry:
    meta, status = body["metadata"], body.get("status") or {}
    trouble: Finding | None
    try:
        state, summary, has_ended = SUMMARIES[kind](body.get("spec") or {}, status)
        standing, trouble = _judge(status, has_ended)
        deadline = None if has_ended else status.get("deadlineAt")
        due_at = parse_time(deadline) if deadline else None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # One odd resource must not hide the others.
        state, summary, standing, due_at = "Unknown", "", Standing.WARNING, None
        trouble = Finding("Unreadable", f"Its status is not understood: {error!r}")
    return Entry(
        kind=kind,
        namespace=meta.get("namespace", ""),
        name=meta["name"],
        uid=meta.get("uid", ""),
        created_at=parse_time(meta["creationTimestamp"]),
        state=state,
        standing=standing,
        trouble=trouble,
        summary=summary,
        due_at=due_at,
    )


def as_of(entry: Entry, now: float) -> Entry:
    """The same entry, unless the clock shows that nobody keeps its status up to date."""
    # Trouble has its own cause, which may be why the operator cannot tell how the job went.
    if entry.standing is Standing.TROUBLE or not entry.due_at or now < entry.due_at + LAPSE_SECONDS:
        return entry
    why = "Its deadline has passed, and no operator has said how it went. Run `kubepace doctor`"
    trouble = Finding(OUT_OF_DATE, why)
    return replace(entry, state=OUT_OF_DATE, standing=Standing.TROUBLE, trouble=trouble, summary="")


def _judge(status: Json, has_ended: bool) -> tuple[Standing, Finding | None]:
    found = sorted(
        alarms(status), key=lambda c: (c["type"] in _MILD, _URGENCY.get(c["type"], len(_URGENCY)))
    )
    if found and not (has_ended and found[0]["type"] in _MILD):
        is_mild = has_ended or found[0]["type"] in _MILD
        return Standing.WARNING if is_mild else Standing.TROUBLE, _finding(found[0])
    ready = condition(status, "Ready")
    if ready and status.get("state") in _MACHINE_ERRORS:
        return Standing.TROUBLE, _finding(ready)
    if ready and ready["reason"] == "Unobserved":
        return Standing.TROUBLE, _finding(ready)
    if ready and status.get("state") == "Unknown":
        return Standing.WARNING, _finding(ready)
    if status.get("observedGeneration") == -1 or not status:
        return Standing.WARNING, Finding("NotSeen", "No operator has looked at it yet")
    return Standing.DONE if has_ended else Standing.FINE, None


def _finding(found: Json) -> Finding:
    return Finding(found["reason"], found.get("message", ""))
