"""`status.advice`: the smallest change that would save a job at risk, or what follows a failure.

The advice offers a higher `cpu.max` and a later deadline, and either alone is enough. Both allow
for more work than is forecast and keep the margin, and the size also allows for the time until it
is applied. No size is offered where a limit, a quota, a refusal or the program stands in the way,
or that is above the job's `CpuCeiling`.

Like every message in a status, it writes times with `format_time` and CPU with `format_cpu`. The
views find the times, and show them in the reader's zone.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import Advice, DeadlineJobStatus, Phase
from kubepace.api.resource import MODE_OVERRIDDEN
from kubepace.api.units import MAX_CORES, format_cpu, format_duration, format_time
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import RiskReason, RunState, Workload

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


@dataclass(frozen=True, slots=True)
class CpuCeiling:
    """The most CPU that a pod of a job could be given, whatever its `cpu.max` said."""

    cpu: float = math.inf
    why: str = ""
    knows_nodes: bool = True


NO_CEILING = CpuCeiling()


def ceiling_for(
    workload: Workload, nodes: Mapping[str, float], max_cpu: float | None
) -> CpuCeiling:
    """Find the ceiling from the nodes' allocatable cores and the administrator's `maxCpu`."""
    ceilings, runs = [(math.inf, "")], [run for run in workload.runs if run.active]
    if max_cpu:
        ceilings.append((max_cpu, f"the administrator allows at most {format_cpu(max_cpu)} CPU"))
    if largest := max(nodes.values(), default=None):
        others = max((run.other_cpu for run in runs), default=0.0)
        ceilings.append((largest - others, f"no node has more than {format_cpu(largest)} CPU"))
    for run in runs:
        # A pod is resized in place, so a larger node elsewhere is of no use to it.
        if run.pod and (size := nodes.get(run.pod.node)):
            ceilings.append((size - run.other_cpu, f"its node has only {format_cpu(size)} CPU"))
    return CpuCeiling(*min(ceilings), knows_nodes=bool(nodes))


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
    spec: DeadlineJobSpec,
    status: DeadlineJobStatus,
    remedy: Remedy | None,
    now: float,
    ceiling: CpuCeiling = NO_CEILING,
) -> Advice | None:
    """Word the advice for the cause in the status's AtRisk condition."""
    if (risk := status.trouble("AtRisk")) is None:
        return None
    is_too_late = remedy is not None and now > (status.deadline_at or now)
    choices = [fix] if (fix := _FIXES.get(risk.reason)) and not is_too_late else []
    cpu = deadline = None
    wanted = remedy.cpu if remedy and remedy.cpu and not choices else 0.0
    if spec.cpu.max < wanted <= ceiling.cpu:
        cpu, proviso = wanted, "" if ceiling.knows_nodes else " if its node has that much"
        choices.append(f"raise spec.cpu.max to {format_cpu(wanted)}{proviso}")
    if remedy:
        due = math.ceil((remedy.due + (status.step.tail_seconds if status.step else 0)) / 60) * 60
        if status.pinned_deadline and due <= status.pinned_deadline.at:
            choices.append(f"raise activeDeadlineSeconds to last until {format_time(due)}")
        else:
            deadline = due
            choices.append(f"move the deadline to {format_time(due)}")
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
    if wanted > ceiling.cpu:
        message += f". More CPU is no safe remedy, since {ceiling.why}"
    return Advice(message=message, cpu_max=cpu, deadline=deadline)


def with_advice_after_failure(status: DeadlineJobStatus, workload: Workload) -> DeadlineJobStatus:
    """Advise a job that has just failed. The advice is final, so it must stay true over time."""
    if status.phase is not Phase.FAILED:
        return status
    shortage = next((run.shortage for run in reversed(workload.runs) if run.shortage), None)
    if workload.state is RunState.STOPPED:
        message = "give its next run a later deadline or more CPU, or set spec.onMiss to Continue"
    elif workload.state is RunState.LOST:
        message = "check whether its work was done before it was deleted, and if not, run it again"
    elif shortage:
        message = f"give it more memory, since its pod {shortage}, and run it again"
    else:
        logs = f"the logs of {workload.ref.name}" if workload.ref else "its logs"
        message = f"find the cause in {logs}, and run it again"
    ended_at, due = status.finished_at, status.deadline_at
    if ended_at and due and due - ended_at >= 1:
        left = format_duration(due - ended_at)
        message += f". It ended {left} before its deadline of {format_time(due)}"
    return status.model_copy(update={"advice": Advice(message=message)})


def _round_up(cores: float) -> float:
    steps = 10 if cores > 1 else 20 if cores > 0.2 else 100
    return math.ceil(min(cores, 2 * MAX_CORES) * steps - 1e-9) / steps
