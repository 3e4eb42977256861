"""The one-line summary of any resource, with its health and its place in a listing.

Summaries are made from plain JSON, since parsing 10,000 resources into models would be slow.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

from kubepace.api.alarms import alarms
from kubepace.api.base import Json
from kubepace.api.crds import KINDS
from kubepace.api.resource import Reason, condition_of, effective_mode
from kubepace.api.savingsreport import SAVINGS_REPORT
from kubepace.api.units import parse_cpu, parse_time, time_in
from kubepace.status.kinds import FAILED, OVERDUE, SUMMARIES, time_to_rerun

SHOWN_KINDS = tuple(kind for kind in KINDS if kind is not SAVINGS_REPORT)
"""The kinds that have a summary. SavingsReports have `kubepace savings` instead."""
OUT_OF_DATE = "OutOfDate"
# An operator reports a missed deadline at once. This allows for its queue, and for clock skew.
OUT_OF_DATE_SECONDS = 60.0
# Of several bad conditions, the first of these is shown. Any other comes after them.
_URGENCY = {"Stalled": 0, "AtRisk": 1, "DeadlineMet": 2}
# These conditions are worth knowing, but put nothing in danger.
_MILD = ("EditIgnored", "HistoryUnavailable")
_TIME = re.compile(r"\b(2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\b", re.ASCII)


class Health(IntEnum):
    """How urgently a resource needs a person, in the order of a listing."""

    TROUBLE = 0
    """Somebody should act now. That includes a job that has failed, until its deadline."""
    WARNING = 1
    """The resource ended badly, has no status yet, or has a fault that can wait."""
    FINE = 2
    DONE = 3


class Wait(NamedTuple):
    """A job's `status.hold`."""

    reason: str
    message: str
    latest_start: float
    pods: int


class NodeTime(NamedTuple):
    """One of a job's `status.nodes`. `until` is None while it has a pod there."""

    node: str
    since: float
    until: float | None


class RunKey(NamedTuple):
    """The names of a workflow and of one of its runs."""

    workflow: str
    run: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """One row of a listing."""

    kind: str
    namespace: str
    name: str
    uid: str
    created_at: float
    state: str
    health: Health
    trouble: Reason | None
    """What is wrong, if the health is TROUBLE or WARNING."""
    details: str
    due_at: float | None
    """The deadline of a job that has not ended, or has failed and could be run again in time."""
    ended_at: float | None = None
    is_past_due: bool = False
    """Whether it has not ended, and its deadline has passed."""
    has_advice: bool = False
    hold: Wait | None = None
    run: RunKey | None = None
    """The run that it is, or whose deadline it shares as the step `step`."""
    step: str = ""
    # No row shows the rest, so a change of them alone is no change of the row.
    nodes: tuple[NodeTime, ...] = field(default=(), compare=False)
    finish: float | None = field(default=None, compare=False)
    """The predicted finish of a job that has not ended."""
    cpu: float = field(default=0.0, compare=False)
    """The cores of a step that has not ended, and in `share` the reason for its share of time."""
    share: str = field(default="", compare=False)
    is_watched: bool = field(default=False, compare=False)
    """Whether it is a step in `Recommend` mode."""


def summarize(kind: str, body: Json) -> Summary:
    meta, status = body["metadata"], body.get("status") or {}
    try:
        state, details, has_ended = SUMMARIES[kind](body.get("spec") or {}, status)
        health, trouble = _health(status, has_ended)
        coming, ended_at = {} if has_ended else status, time_in(status, "finishedAt")
        due_at, finish = time_in(coming, "deadlineAt"), time_in(coming, "predictedFinish")
        if state == FAILED and time_to_rerun(status):
            health, due_at = Health.TROUBLE, time_in(status, "deadlineAt")
            trouble = trouble or Reason(FAILED, "")
        hold, nodes = (_wait(coming), _node_times(status)) if kind == "DeadlineJob" else (None, ())
        place = _place_in_run(body.get("spec") or {}, coming) if kind == "DeadlineJob" else {}
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # One malformed resource must not hide the others.
        state, details, health, due_at = "Unknown", "", Health.WARNING, None
        finish, ended_at, hold, nodes, place = None, None, None, (), {}
        trouble = Reason("Unreadable", f"Its status is not understood: {error!r}")
    return Summary(
        kind=kind,
        namespace=meta.get("namespace", ""),
        name=meta["name"],
        uid=meta.get("uid", ""),
        created_at=parse_time(meta["creationTimestamp"]),
        state=state,
        health=health,
        trouble=trouble,
        details=details,
        due_at=due_at,
        ended_at=ended_at,
        is_past_due=state == OVERDUE,
        has_advice="advice" in status,
        hold=hold,
        nodes=nodes,
        finish=finish,
        **place,
    )


def as_of(summary: Summary, now: float) -> Summary:
    """Apply what follows from the time alone. It returns the same object if nothing does."""
    has_passed = summary.due_at is not None and now > summary.due_at
    if has_passed and summary.state == FAILED:
        return replace(summary, health=Health.WARNING, due_at=None)
    if has_passed and summary.health is Health.TROUBLE and not summary.is_past_due:
        return replace(summary, is_past_due=True)
    marked = _unless_out_of_date(summary, now)
    return marked if marked is summary else replace(marked, is_past_due=has_passed)


def _unless_out_of_date(summary: Summary, now: float) -> Summary:
    """Mark a job as out of date if it still looks healthy well after its deadline or its hold."""
    due_at, what = summary.due_at, "deadline"
    if summary.hold and summary.hold.latest_start < (due_at or float("inf")):
        due_at, what = summary.hold.latest_start, "latest start"
    is_long_past = due_at and now >= due_at + OUT_OF_DATE_SECONDS
    # A job in trouble keeps its own cause, which may be why its status has not moved on.
    if not is_long_past or summary.health is Health.TROUBLE:
        return summary
    why = f"Its {what} has passed, but no operator has updated its status. Run `kubepace doctor`"
    trouble = Reason(OUT_OF_DATE, why)
    return replace(summary, state=OUT_OF_DATE, health=Health.TROUBLE, trouble=trouble, details="")


def trouble_first(summary: Summary) -> tuple[int, int, float, str, str, str]:
    """Sort by health. Within that, what can still be saved is first, by the nearest deadline.

    What is too late to save or has ended comes last, the newest first.
    """
    if summary.is_past_due or (summary.ended_at and not summary.due_at):
        rank, when = 2, -(summary.ended_at or summary.due_at or 0.0)
    elif summary.health is Health.DONE:
        rank, when = 2, -summary.created_at
    else:
        can_be_saved = summary.health is Health.TROUBLE and summary.has_advice
        rank, when = 0 if can_be_saved else 1, summary.due_at or math.inf
    return summary.health, rank, when, summary.kind, summary.namespace, summary.name


def split_at_times(message: str) -> Iterator[tuple[str, float | None]]:
    """Yield each part of a message, with its instant if `format_time` could have written it."""
    for index, part in enumerate(_TIME.split(message)):
        try:
            at = parse_time(part) if index % 2 else None
        except ValueError:
            at = None
        yield part, at


def with_times(message: str, show: Callable[[float], str]) -> str:
    return "".join(part if at is None else show(at) for part, at in split_at_times(message))


def _place_in_run(spec: Json, status: Json) -> Json:
    """Return the fields of a summary that only a job with a `run_step` has."""
    place, is_on_mesos = spec.get("workflow"), "chronos" in spec or "marathon" in spec
    if not place or is_on_mesos or spec.get("deadlineScope") == "Step":
        return {}
    return {
        "run": RunKey(place["name"], place["run"]),
        "step": place["step"],
        "cpu": parse_cpu(status.get("cpu") or 0),
        "is_watched": effective_mode(spec, status) == "Recommend",
        "share": status.get("step", {}).get("message", ""),
    }


def _wait(status: Json) -> Wait | None:
    if not (hold := status.get("hold")):
        return None
    latest_start = parse_time(hold["latestStart"])
    return Wait(hold["reason"], hold["message"], latest_start, hold.get("pods", 1))


def _node_times(status: Json) -> tuple[NodeTime, ...]:
    ended_at = time_in(status, "finishedAt")
    return tuple(
        NodeTime(use["name"], parse_time(use["since"]), time_in(use, "until") or ended_at)
        for use in status.get("nodes") or ()
    )


def _health(status: Json, has_ended: bool) -> tuple[Health, Reason | None]:
    if worst := min(alarms(status), key=_urgency, default=None):
        if worst["type"] not in _MILD:
            return Health.WARNING if has_ended else Health.TROUBLE, _reason(worst)
        if not has_ended:
            return Health.WARNING, _reason(worst)
    if ready := condition_of(status, "Ready"):
        is_unobserved = ready["reason"] in ("Unobserved", "CannotObserve")
        if status.get("state") in ("OnError", "OffError") or is_unobserved:
            return Health.TROUBLE, _reason(ready)
        if status.get("state") == "Unknown":
            return Health.WARNING, _reason(ready)
    if status.get("observedGeneration") == -1 or not status:
        return Health.WARNING, Reason("NotSeen", "No operator has reconciled it yet")
    return Health.DONE if has_ended else Health.FINE, None


def _urgency(condition: Json) -> tuple[bool, int]:
    return condition["type"] in _MILD, _URGENCY.get(condition["type"], len(_URGENCY))


def _reason(condition: Json) -> Reason:
    return Reason(condition["reason"], condition.get("message", ""))
