"""The default policy: hold what the remaining work needs, and keep a way to catch up."""

from dataclasses import dataclass, replace

from kubepace.policy.pacing.cores import within_bounds
from kubepace.policy.pacing.model import Goal, Memory, Plan, Snapshot
from kubepace.policy.pacing.observe import observe
from kubepace.policy.pacing.outlook import Outlook, forecast, is_blind, look_ahead


@dataclass(frozen=True)
class Predictive:
    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal, held = snapshot.goal, snapshot.held
        memory = observe(snapshot, now)
        outlook = look_ahead(goal, memory, now)
        wish, floor, reason, message = _size(goal, memory, outlook, held, now)
        wish = within_bounds(wish, goal)
        if memory.sized_for != goal.deadline and (held is None or wish >= held):
            memory = replace(memory, sized_for=goal.deadline)
        return Plan(
            wish=wish,
            floor=min(within_bounds(floor, goal), wish),
            reason=reason,
            message=message,
            forecast=forecast(outlook, goal, held) if outlook else None,
            memory=memory,
        )


def _size(
    goal: Goal, memory: Memory, outlook: Outlook | None, held: float | None, now: float
) -> tuple[float, float, str, str]:
    most, seconds = goal.max_cpu, goal.deadline - now
    if seconds <= 0:
        return most, most, "PastDeadline", "The deadline has passed"
    if outlook is None:
        return most, most, "WorkUnknown", "Nothing tells how much work there is"
    if memory.milestone is None and outlook.run.surprise(outlook.done) > 2:
        return most, most, "EstimateExceeded", "The run has outrun its estimate"
    span = goal.deadline - goal.start
    seconds -= outlook.idle_seconds
    seconds = max(seconds - 0.05 * span - min(15, 0.15 * span), seconds / 3, 1e-3)
    pace = outlook.work_left(0.4 if memory.milestone else 0.15) / seconds / outlook.delivery
    rescue = (outlook.work_left(0.01) / seconds / outlook.delivery - 0.5 * 0.6 * most) / 0.5
    need = max(pace, rescue)
    message = f"{outlook.work_left(0.5):.0f} CPU-seconds are left for {seconds:.0f} s"
    if held is None:
        return need * 1.1, need, "FirstSize", message
    if need > held:
        if outlook.ceiling is not None:
            return held, held, "CannotUseMore", message
        return need * 1.1, need, "Behind", message
    if is_blind(memory, now):
        return held, held, "NoMetrics", message
    settled = memory.grant is not None and now - memory.grant.since > max(20, 0.08 * span)
    if held > need * 1.35 and (settled or memory.sized_for != goal.deadline):
        return need * 1.1, need, "Ahead", message
    return held, need, "OnPlan", message
