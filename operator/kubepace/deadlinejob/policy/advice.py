"""`status.advice`: the smallest change that would save a job at risk.

The advice offers a higher `cpu.max` and a later deadline, and either alone is enough. Both allow
for more work than is forecast and keep the margin, and the size also allows for the time until it
is applied. No size is offered where a limit, a quota, a refusal or the program stands in the way.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from kubepace.api.deadline import UnknownTimeZoneError, zone_named
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import Advice, DeadlineJobStatus
from kubepace.api.resource import MODE_OVERRIDDEN
from kubepace.api.units import MAX_CORES
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import RiskReason

# Ten years is as good as never, and keeps a time printable.
NEVER = 10 * 365 * 86400

_FIXES: dict[str, str] = {
    RiskReason.LIMIT_TOO_LOW: "raise the container's limit or the LimitRange's maximum",
    RiskReason.NODE_FULL: "free CPU on its node",
    RiskReason.KUEUE: "raise the request that Kueue admits",
    RiskReason.VPA: "stop the VPA from setting its CPU",
    RiskReason.QUOTA: "raise the namespace's quota",
    RiskReason.POD_PENDING: "fix what keeps its pod from starting",
    RiskReason.NO_METRICS: "run `kubepace doctor` to see why its CPU time cannot be read",
    RiskReason.RESIZE_REFUSED: "fix what keeps its pod from being resized",
    RiskReason.APP_LOCKED: "end the deployment that locks the app",
    RiskReason.UNREACHABLE: "run `kubepace doctor` to see why it cannot be reached",
}


@dataclass(frozen=True, slots=True)
class Remedy:
    """A size and a deadline, either of which alone would put a late run on time."""

    cpu: float | None
    """None if no size would do, or something other than `cpu.max` stands in the way."""
    due: float


def remedy_for(plan: Plan, goal: RunGoal, now: float, *, has: float, could_have: float) -> Remedy:
    """Find the remedy for a run whose ceiling is `has`, or `could_have` without `cpu.max`."""
    forecast, room = plan.forecast, PARAMETERS.advice_room_without_progress
    assert forecast is not None
    if plan.state.progress is not None:
        room = PARAMETERS.advice_room_with_progress
    target = goal.goal.deadline - goal.goal.blind_spot
    due = now + min(forecast.seconds_left(has) * room, NEVER) + goal.due - target
    even = forecast.cpu_for(target - now)
    if even is None:
        return Remedy(None, due)
    waiting = min(PARAMETERS.advice_apply_seconds / (target - now), PARAMETERS.advice_apply_share)
    cpu = _round_up(max((even * room - has * waiting) / (1 - waiting), has * room))
    most = min(could_have, forecast.usable_cpu or MAX_CORES, MAX_CORES)
    if cpu > most >= even > has:
        cpu = math.floor(most * 1000) / 1000
    return Remedy(cpu if cpu <= most else None, due)


def advise(
    spec: DeadlineJobSpec, status: DeadlineJobStatus, remedy: Remedy | None, now: float
) -> Advice | None:
    """Word the advice for the cause in the status's AtRisk condition."""
    if (risk := status.trouble("AtRisk")) is None:
        return None
    is_too_late = remedy is not None and now > (status.deadline_at or now)
    choices = [fix] if (fix := _FIXES.get(risk.reason)) and not is_too_late else []
    cpu = deadline = None
    if remedy and remedy.cpu and remedy.cpu > spec.cpu.max and not choices:
        cpu = remedy.cpu
        choices.append(f"raise spec.cpu.max to {cpu:g}")
    if remedy:
        due = math.ceil((remedy.due + (status.step.tail_seconds if status.step else 0)) / 60) * 60
        if status.pinned_deadline and due <= status.pinned_deadline.at:
            choices.append(f"raise activeDeadlineSeconds to last until {_clock(due, spec, now)}")
        else:
            deadline = due
            choices.append(f"move the deadline to {_clock(due, spec, now)}")
    if risk.reason == RiskReason.SHRUNK:
        choices.append("raise spec.reserve for later runs")
    if not choices:
        return None
    message = ", or ".join(choices)
    if remedy and not spec.may_act:
        setting = "spec.suspend to false" if spec.suspend else "spec.mode to Enforce"
        if status.holds(MODE_OVERRIDDEN) and not spec.suspend:
            setting = "the operator's setting mode to Enforce"
        message += f". Also set {setting}"
    return Advice(message=message, cpu_max=cpu, deadline=deadline)


def _round_up(cores: float) -> float:
    steps = 10 if cores > 1 else 20 if cores > 0.2 else 100
    return math.ceil(min(cores, 2 * MAX_CORES) * steps - 1e-9) / steps


def _clock(at: float, spec: DeadlineJobSpec, now: float) -> str:
    try:
        zone = zone_named(spec.time_zone)
    except UnknownTimeZoneError:
        zone = UTC
    day = "" if at - now < 12 * 3600 else "%Y-%m-%d "
    return datetime.fromtimestamp(at, zone).strftime(f"{day}%H:%M %Z")
