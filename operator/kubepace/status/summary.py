"""The one-line summary of any resource.

Summaries are made from plain JSON, since parsing 10,000 resources into models would be slow.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from kubepace.api.alarms import alarms
from kubepace.api.base import Json
from kubepace.api.crds import KINDS
from kubepace.api.resource import Reason, condition_of, effective_mode
from kubepace.api.savingsreport import SAVINGS_REPORT
from kubepace.api.units import format_duration, parse_cpu, parse_time
from kubepace.common.text import plural

SHOWN_KINDS = tuple(kind for kind in KINDS if kind is not SAVINGS_REPORT)
"""The kinds that have a summary. SavingsReports have `kubepace savings` instead."""
HELD, OUT_OF_DATE, OVERDUE = "Held", "OutOfDate", "Overdue"
LATE, FAILED = "Late", "Failed"
# An operator reports a missed deadline at once. This allows for its queue, and for clock skew.
OUT_OF_DATE_SECONDS = 60.0
MACHINE_STATES = {
    "Used": "used",
    "Idle": "idle",
    "Off": "off",
    "PoweringOn": "starting",
    "PoweringOff": "stopping",
    "OnError": "would not stop",
    "OffError": "would not start",
    "Unknown": "unknown",
}
# Of several bad conditions, the first of these is shown. Any other comes after them.
_URGENCY = {"Stalled": 0, "AtRisk": 1, "DeadlineMet": 2}
# These conditions are worth knowing, but put nothing in danger.
_MILD = ("EditIgnored", "HistoryUnavailable")
_TIME = re.compile(r"\b(2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\b", re.ASCII)

_KindSummary = tuple[str, str, bool]
"""A resource's state, its main figures, and whether it has ended."""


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
        if state == FAILED and _time_to_rerun(status):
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
        has_remedy = summary.health is Health.TROUBLE and summary.has_advice
        rank, when = 0 if has_remedy else 1, summary.due_at or math.inf
    return summary.health, rank, when, summary.kind, summary.namespace, summary.name


def joined(*parts: object) -> str:
    """Join the parts with commas, leaving out those that are empty or false."""
    return ", ".join(str(part) for part in parts if part)


def time_in(owner: Json, key: str) -> float | None:
    return parse_time(owner[key]) if owner.get(key) else None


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


def cost_per_period(pool_status: Json) -> Decimal | None:
    """Return what a pool's present tiers cost for one period, which is what its budget caps."""
    bought = [group for group in pool_status.get("groups", ()) if "price" in group]
    costs = (Decimal(group["price"]) * group.get("workers", 0) for group in bought)
    return sum(costs, Decimal(0)) if bought else None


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
        is_blind = ready["reason"] in ("Unobserved", "CannotObserve")
        if status.get("state") in ("OnError", "OffError") or is_blind:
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


def _ready_reason(status: Json) -> str:
    return str(condition_of(status, "Ready").get("reason", "Pending"))


def _job(spec: Json, status: Json) -> _KindSummary:
    phase, met = status.get("phase", "Pending"), condition_of(status, "DeadlineMet")
    if phase in ("Succeeded", "Failed"):
        is_late = phase == "Succeeded" and met.get("status") == "False"
        left = phase == FAILED and _time_to_rerun(status)
        end = f"failed {format_duration(left)} before its deadline" if left else met.get("message")
        return LATE if is_late else phase, joined(end, status.get("gain", {}).get("summary")), True
    done, cpu = status.get("progressSummary"), status.get("cpu")
    details = joined(done and f"{done} done", cpu and f"{cpu} CPU", _forecast(status))
    if (hold := status.get("hold")) and _ready_reason(status) == hold["reason"]:
        # Its forecast is for a start at once, which is not the plan.
        phase, details = HELD, f"waits by plan, starts by {hold['latestStart']}"
    elif hold:
        details = joined(
            details, f"{plural(hold.get('pods', 1), 'pod waits', 'pods wait')} by plan"
        )
    if met.get("status") == "False":
        return OVERDUE, details, False
    if condition_of(status, "AtRisk").get("status") == "True":
        return "AtRisk", details, False
    return "Suspended" if spec.get("suspend") else phase, details, False


def _time_to_rerun(status: Json) -> float:
    """Return the seconds from a job's end to its deadline, or 0 if none were left."""
    ended_at, deadline = time_in(status, "finishedAt"), time_in(status, "deadlineAt")
    return max(deadline - ended_at, 0.0) if ended_at and deadline else 0.0


def _forecast(status: Json) -> str:
    finish, deadline = status.get("predictedFinish"), status.get("deadlineAt")
    if not (finish and deadline):
        return "no forecast" if deadline else ""
    spare = parse_time(deadline) - parse_time(finish)
    return f"ends {format_duration(abs(spare))} {'early' if spare >= 0 else 'late'}"


def _bandwidth_pool(_: Json, status: Json) -> _KindSummary:
    bill = "cost" in status and f"bill {status['cost']}"
    if bill and "topTierCost" in status:
        bill += f" ({status['topTierCost']} at the top tier)"
    return _ready_reason(status), joined(status.get("summary"), bill), False


def _load_scaler(_: Json, status: Json) -> _KindSummary:
    ready = f"{status['readyReplicas']}/" if "readyReplicas" in status else ""
    replicas = "replicas" in status and f"{ready}{status['replicas']} replicas"
    cpu = "cpuPercent" in status and f"CPU {status['cpuPercent']}%"
    memory = "memoryPercent" in status and f"memory {status['memoryPercent']}%"
    return _ready_reason(status), joined(status.get("target"), replicas, cpu, memory), False


def _power_pool(spec: Json, status: Json) -> _KindSummary:
    counts = {key[0].upper() + key[1:]: count for key, count in status.get("states", {}).items()}
    states = (f"{counts[key]} {words}" for key, words in MACHINE_STATES.items() if counts.get(key))
    work = "task" if "manager" in spec else "pod"
    waiting = (count := status.get("waitingPods")) and f"{plural(count, work)} waiting"
    saved = (kwh := status.get("kwhSaved")) and f"{kwh:,.1f} kWh saved"
    return _ready_reason(status), joined(*states, waiting, saved), False


def _power_node(spec: Json, status: Json) -> _KindSummary:
    details = joined(
        status.get("pool") and f"pool {status['pool']}",
        spec.get("enabled") is False and "disabled",
        spec.get("power", "Auto") != "Auto" and f"forced {spec['power'].lower()}",
        status.get("cause", {}).get("message"),
    )
    return status.get("state", "Unknown"), details, False


def _capacity_request(spec: Json, status: Json) -> _KindSummary:
    phase = status.get("phase", "Pending")
    each = " ".join(f"{name}={amount}" for name, amount in spec.get("resources", {}).items())
    details = joined(f"{plural(spec.get('count', 1), 'task')} in pool {spec['pool']}", each)
    return phase, details, phase == "NotServed" or _ready_reason(status) == "Ended"


def _work_history(spec: Json, status: Json) -> _KindSummary:
    records = status.get("records", ())
    last = records and f"the last used {records[0]['cpuSeconds']:,.1f} CPU-seconds"
    return "Recorded", joined(f"key {spec['key']}", plural(len(records), "job"), last), True


def _workflow_history(spec: Json, status: Json) -> _KindSummary:
    runs, learnt = plural(len(status.get("runs", ())), "run"), status.get("learntFrom", 0)
    return "Recorded", f"workflow {spec['workflow']}, {runs}, learnt from {learnt}", True


def _pacing_policy(spec: Json, status: Json) -> _KindSummary:
    # The operator's setting may overrule the policy's own mode.
    mode = "Recommend" if _ready_reason(status) == "Recommending" else effective_mode(spec, status)
    state = "Suspended" if spec.get("suspend") else str(mode)
    if status.get("observedGeneration", -1) < 0:
        return state, "", False
    paced = f"{status.get('paced', 0):,} {'paced' if mode == 'Enforce' else 'watched'}"
    skipped = f"{status.get('skipped', 0):,} skipped"
    if skips := status.get("skips"):
        reasons = (f"{each['count']:,} {each['reason']}" for each in skips)
        skipped += f" ({joined(*reasons)})"
    return state, joined(f"{status.get('matched', 0):,} matched", paced, skipped), False


def _bandwidth_report(_: Json, status: Json) -> _KindSummary:
    shaped = f"{status.get('shaped', 0)} of {plural(len(status.get('pods', ())), 'pod')} shaped"
    return "Reported", f"{shaped}, as of {status['heartbeatAt']}", False


SUMMARIES: dict[str, Callable[[Json, Json], _KindSummary]] = {
    "DeadlineJob": _job,
    "BandwidthPool": _bandwidth_pool,
    "LoadScaler": _load_scaler,
    "PowerPool": _power_pool,
    "PowerNode": _power_node,
    "CapacityRequest": _capacity_request,
    "PacingPolicy": _pacing_policy,
    "WorkHistory": _work_history,
    "WorkflowHistory": _workflow_history,
    "BandwidthReport": _bandwidth_report,
}
