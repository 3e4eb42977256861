"""The Step policy: a fixed step up or down when the CPU time used strays from the CPU time due.

Once per period, it compares the CPU time used with what is due at an even rate. It trusts the
estimate and keeps no reserve, except before a kill timer, so a job with more work than that is
usually late. It uses progress only when there is no estimate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from kubepace.api.units import format_cpu
from kubepace.deadlinejob.pacing import between_runs, by_restart, model
from kubepace.deadlinejob.pacing.estimate import (
    RunEstimate,
    describe_work_left,
    estimate_run,
    metrics_stale,
)
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Plan, Snapshot
from kubepace.deadlinejob.pacing.observe import observe
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.pacing.reserve import kill_timer_minimum


class _Choice(NamedTuple):
    cores: float
    reason: str
    message: str
    starts_period: bool = False


@dataclass(frozen=True)
class StepPolicy:
    """The policy that resizes a run by `size` cores, at most once in `period` seconds."""

    size: float = 0.4
    period: float = 120
    tolerance: float = 0.2
    """How far ahead, as a share of the CPU time due, a run may be before it is shrunk."""

    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal, allocated, resizing = snapshot.goal, snapshot.allocated, snapshot.goal.resizing
        if isinstance(resizing, model.BetweenRuns):
            return between_runs.plan_step(goal, resizing, allocated, now, self.size, self.tolerance)
        state = observe(snapshot, now)
        estimate = estimate_run(goal, state, now, snapshot.progress_read_at)
        choice = self._choose(goal, state, estimate, allocated, now)
        least = kill_timer_minimum(goal, state, estimate, now) if estimate else None
        if least and least.cores > choice.cores:
            cores = least.cores * PARAMETERS.steady_raise
            choice = _Choice(cores, least.reason, least.message, starts_period=True)
        desired = goal.clamp(choice.cores)
        if choice.starts_period:
            state = replace(state, stepped_at=now, stepped_to=desired, planned_for=goal.terms)
        forecast = estimate.forecast(goal, allocated) if estimate else None
        plan = Plan(desired, desired, choice.reason, choice.message, forecast, state)
        if isinstance(resizing, model.ByRestart):
            return by_restart.screen_step(plan, snapshot, resizing, now)
        return plan

    def _choose(
        self,
        goal: Goal,
        state: PacingState,
        estimate: RunEstimate | None,
        allocated: float | None,
        now: float,
    ) -> _Choice:
        if now >= goal.deadline:
            return _Choice(goal.max_cpu, *model.PAST_DEADLINE)
        if estimate is None:
            return _Choice(goal.max_cpu, *model.WORK_UNKNOWN)
        expected = (estimate.usual or estimate.run).median
        work = expected * (1 + goal.later_runs)
        seconds = goal.deadline - (now if allocated is None else goal.start) - estimate.idle_seconds
        if seconds <= 0:
            return _Choice(goal.max_cpu, "Behind", "Starting the runs takes all the time left")
        if allocated is None:
            message = describe_work_left(goal, work, seconds)
            return _Choice(work / seconds, "FirstSize", message, True)
        last = goal.start if state.stepped_at is None else state.stepped_at
        if now - last < self.period and not state.was_edited(goal):
            return self._between_steps(goal, state, allocated, now)
        if state.meter is None or metrics_stale(goal, state, now):
            return _Choice(allocated, *model.NO_METRICS)
        due = work / seconds * (state.meter.at - goal.start)
        return self._compare(state.meter.cpu_seconds, due, expected, allocated)

    def _between_steps(
        self, goal: Goal, state: PacingState, allocated: float, now: float
    ) -> _Choice:
        """Keep asking for the last step, since the node may not have granted it yet."""
        asked = allocated if state.stepped_to is None else state.stepped_to
        if asked > allocated:
            return _Choice(asked, "Behind", f"Stepping up to {format_cpu(asked)} CPU")
        # A size that changed since the comparison is someone else's choice, or the step itself.
        untouched = state.allocation and state.allocation.since <= (state.stepped_at or 0.0)
        if asked < allocated and untouched and not metrics_stale(goal, state, now):
            return _Choice(asked, "Ahead", f"Stepping down to {format_cpu(asked)} CPU")
        return _Choice(allocated, "OnPlan", f"The next step is at most {self.period:g} s away")

    def _compare(self, used: float, due: float, expected: float, allocated: float) -> _Choice:
        if used >= expected:
            # The ratio would call this run ahead, though it has more work than was expected.
            message = f"The run has used {used:.0f} CPU-seconds, of {expected:.0f} expected in all"
            return _Choice(allocated + self.size, "EstimateExceeded", message, True)
        message = f"The run has used {used:.0f} CPU-seconds, of {max(due, 0):.0f} due by now"
        if used < PARAMETERS.step_behind * due:
            return _Choice(allocated + self.size, "Behind", message, True)
        if due > 0 and used > (1 + self.tolerance) * due:
            return _Choice(allocated - self.size, "Ahead", message, True)
        return _Choice(allocated, "OnPlan", message, True)
