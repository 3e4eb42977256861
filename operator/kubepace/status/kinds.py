"""The state and the main figures that each kind shows in its summary, read from plain JSON."""

from collections.abc import Callable
from decimal import Decimal

from kubepace.api.base import Json
from kubepace.api.resource import condition_of, effective_mode
from kubepace.api.units import format_duration, parse_time, time_in
from kubepace.common.text import joined, plural

HELD, OVERDUE, LATE, FAILED = "Held", "Overdue", "Late", "Failed"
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

_KindSummary = tuple[str, str, bool]
"""A resource's state, its main figures, and whether it has ended."""


def cost_per_period(pool_status: Json) -> Decimal | None:
    """Return what a pool's present tiers cost for one period, which is what its budget caps."""
    bought = [group for group in pool_status.get("groups", ()) if "price" in group]
    costs = (Decimal(group["price"]) * group.get("workers", 0) for group in bought)
    return sum(costs, Decimal(0)) if bought else None


def _ready_reason(status: Json) -> str:
    return str(condition_of(status, "Ready").get("reason", "Pending"))


def _job(spec: Json, status: Json) -> _KindSummary:
    phase, met = status.get("phase", "Pending"), condition_of(status, "DeadlineMet")
    if phase in ("Succeeded", "Failed"):
        is_late = phase == "Succeeded" and met.get("status") == "False"
        left = phase == FAILED and time_to_rerun(status)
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


def time_to_rerun(status: Json) -> float:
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
