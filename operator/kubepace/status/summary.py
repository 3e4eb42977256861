"""MERGED: One line about a resource of any kind, from its plain JSON, since there may be 10,000.

Each kind's state and main figures, from its spec and status.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from kubepace.api.alarms import alarms
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, parse_time


class KindSummary(NamedTuple):
    state: str
    figures: str
    has_ended: bool = False


def condition(status: Json, kind: str) -> Json | None:
    return next((each for each in status.get("conditions", ()) if each["type"] == kind), None)


def _ready_reason(status: Json) -> str:
    return str(ready["reason"]) if (ready := condition(status, "Ready")) else "Pending"


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _job(spec: Json, status: Json) -> KindSummary:
    phase, met = status.get("phase", "Pending"), condition(status, "DeadlineMet")
    if phase in ("Succeeded", "Failed"):
        gain = status.get("gain", {}).get("summary")
        return KindSummary(phase, _joined(met and met.get("message"), gain), has_ended=True)
    done, cpu = status.get("progressSummary"), status.get("cpu")
    figures = _joined(done and f"{done} done", cpu and f"{cpu} CPU", _forecast(status))
    if met and met["status"] == "False":
        return KindSummary("Overdue", figures)
    if (risk := condition(status, "AtRisk")) and risk["status"] == "True":
        return KindSummary("AtRisk", figures)
    return KindSummary("Suspended" if spec.get("suspend") else phase, figures)


def _forecast(status: Json) -> str:
    finish, deadline = status.get("predictedFinish"), status.get("deadlineAt")
    if not (finish and deadline):
        return "no forecast" if deadline else ""
    spare = parse_time(deadline) - parse_time(finish)
    return f"ends {format_duration(abs(spare))} {'early' if spare >= 0 else 'late'}"


def _bandwidth_pool(_: Json, status: Json) -> KindSummary:
    bill = "cost" in status and f"bill {status['cost']}"
    top = bill and "topTierCost" in status and f"{status['topTierCost']} at the top tier"
    return KindSummary(_ready_reason(status), _joined(status.get("summary"), bill, top))


def _load_scaler(_: Json, status: Json) -> KindSummary:
    ready = f"{status['readyReplicas']}/" if "readyReplicas" in status else ""
    figures = _joined(
        status.get("target"),
        "replicas" in status and f"{ready}{status['replicas']} replicas",
        "cpuPercent" in status and f"CPU {status['cpuPercent']}%",
        "memoryPercent" in status and f"memory {status['memoryPercent']}%",
    )
    return KindSummary(_ready_reason(status), figures)


_STATE_WORDS = {
    "used": "used",
    "idle": "idle",
    "off": "off",
    "poweringOn": "starting",
    "poweringOff": "stopping",
    "onError": "would not stop",
    "offError": "would not start",
    "unknown": "unknown",
}


def _power_pool(_: Json, status: Json) -> KindSummary:
    counts = status.get("states", {})
    states = (f"{counts[key]} {words}" for key, words in _STATE_WORDS.items() if counts.get(key))
    waiting, saved = status.get("waitingPods"), status.get("kwhSaved")
    figures = _joined(
        *states,
        waiting and f"{_count(waiting, 'pod')} waiting",
        saved and f"{saved:,.1f} kWh saved",
    )
    return KindSummary(_ready_reason(status), figures)


def _power_node(spec: Json, status: Json) -> KindSummary:
    order = spec.get("power", "Auto")
    figures = _joined(
        status.get("pool") and f"pool {status['pool']}",
        spec.get("enabled") is False and "disabled",
        order != "Auto" and f"held {order}",
        status.get("cause", {}).get("message"),
    )
    return KindSummary(status.get("state", "Unknown"), figures)


def _capacity_request(spec: Json, status: Json) -> KindSummary:
    phase = status.get("phase", "Pending")
    each = " ".join(f"{name}={amount}" for name, amount in spec.get("resources", {}).items())
    figures = _joined(f"{_count(spec.get('count', 1), 'task')} in pool {spec['pool']}", each)
    return KindSummary(phase, figures, phase == "NotServed" or _ready_reason(status) == "Ended")


def _work_history(spec: Json, status: Json) -> KindSummary:
    records = status.get("records", ())
    last = records and f"last {records[0]['cpuSeconds']:,.0f} CPU-seconds"
    figures = _joined(f"key {spec['key']}", _count(len(records), "job"), last)
    return KindSummary("Recorded", figures, has_ended=True)


def _bandwidth_report(_: Json, status: Json) -> KindSummary:
    shaped = f"{status.get('shaped', 0)} of {_count(len(status.get('pods', ())), 'pod')} shaped"
    return KindSummary("Reported", _joined(shaped, f"at {status['heartbeatAt']}"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


SUMMARIES: dict[str, Callable[[Json, Json], KindSummary]] = {
    "DeadlineJob": _job,
    "BandwidthPool": _bandwidth_pool,
    "LoadScaler": _load_scaler,
    "PowerPool": _power_pool,
    "PowerNode": _power_node,
    "CapacityRequest": _capacity_request,
    "WorkHistory": _work_history,
    "BandwidthReport": _bandwidth_report,
}


# The first of these that holds is the one to act on. Any other comes after them.
_URGENCY = {"Stalled": 0, "AtRisk": 1, "DeadlineMet": 2}
# These are worth knowing, and put nothing in danger.
_MILD = ("EditIgnored", "HistoryUnavailable")
_MACHINE_ERRORS = ("OnError", "OffError")
# An operator reports a missed deadline at once. This allows for its queue, and for other clocks.
LAPSE_SECONDS = 60.0
OUT_OF_DATE = "OutOfDate"


class Health(IntEnum):
    """In the order of a listing."""

    TROUBLE = 0
    """Somebody should act now."""
    WARNING = 1
    """It ended badly, is not looked after, or has a fault that can wait."""
    FINE = 2
    DONE = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    kind: str
    namespace: str
    name: str
    uid: str
    created_at: float
    state: str
    """One token."""
    health: Health
    trouble: Reason | None
    """Set for TROUBLE and WARNING."""
    summary: str
    """Its main figures, in a few words."""
    due_at: float | None = None
    """The deadline of a job that has not ended."""


def trouble_first(entry: Summary) -> tuple[int, float, str, str, str]:
    """Then the nearest deadline; of what has ended, the newest."""
    has_ended = entry.health is Health.DONE
    when = -entry.created_at if has_ended else entry.due_at or float("inf")
    return entry.health, when, entry.kind, entry.namespace, entry.name


def summarize(kind: str, body: Json) -> Summary:
    meta, status = body["metadata"], body.get("status") or {}
    trouble: Reason | None
    try:
        state, summary, has_ended = SUMMARIES[kind](body.get("spec") or {}, status)
        health, trouble = _judge(status, has_ended)
        deadline = None if has_ended else status.get("deadlineAt")
        due_at = parse_time(deadline) if deadline else None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # One odd resource must not hide the others.
        state, summary, health, due_at = "Unknown", "", Health.WARNING, None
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
        summary=summary,
        due_at=due_at,
    )


def as_of(entry: Summary, now: float) -> Summary:
    """The same entry, unless the clock shows that nobody keeps its status up to date."""
    # Trouble has its own cause, which may be why the operator cannot tell how the job went.
    if entry.health is Health.TROUBLE or not entry.due_at or now < entry.due_at + LAPSE_SECONDS:
        return entry
    why = "Its deadline has passed, and no operator has said how it went. Run `kubepace doctor`"
    trouble = Reason(OUT_OF_DATE, why)
    return replace(entry, state=OUT_OF_DATE, health=Health.TROUBLE, trouble=trouble, summary="")


def _judge(status: Json, has_ended: bool) -> tuple[Health, Reason | None]:
    found = sorted(
        alarms(status), key=lambda c: (c["type"] in _MILD, _URGENCY.get(c["type"], len(_URGENCY)))
    )
    if found and not (has_ended and found[0]["type"] in _MILD):
        is_mild = has_ended or found[0]["type"] in _MILD
        return Health.WARNING if is_mild else Health.TROUBLE, _finding(found[0])
    ready = condition(status, "Ready")
    if ready and status.get("state") in _MACHINE_ERRORS:
        return Health.TROUBLE, _finding(ready)
    if ready and ready["reason"] == "Unobserved":
        return Health.TROUBLE, _finding(ready)
    if ready and status.get("state") == "Unknown":
        return Health.WARNING, _finding(ready)
    if status.get("observedGeneration") == -1 or not status:
        return Health.WARNING, Reason("NotSeen", "No operator has looked at it yet")
    return Health.DONE if has_ended else Health.FINE, None


def _finding(found: Json) -> Reason:
    return Reason(found["reason"], found.get("message", ""))
