"""A fixed step up or down whenever the CPU time used strays from the CPU time due."""

from dataclasses import dataclass, replace

from kubepace.deadlinejob.pacing import between_runs, by_restart
from kubepace.deadlinejob.pacing.estimate import RunEstimate, estimate_run, forecast, metrics_stale
from kubepace.deadlinejob.pacing.model import (
    BetweenRuns,
    ByRestart,
    Goal,
    PacingState,
    Plan,
    Snapshot,
    UsageMeter,
    within_bounds,
)
from kubepace.deadlinejob.pacing.observe import observe
from kubepace.deadlinejob.pacing.required_cpu import STEADY_RAISE
from kubepace.deadlinejob.pacing.reserve import for_timer
from kubepace.deadlinejob.pacing.work import basis, expected_work

DEFAULT_SIZE = 0.4
# A run that has used less than this share of the CPU time due is behind.
BEHIND = 0.95


@dataclass(frozen=True, slots=True)
class _Verdict:
    cores: float
    reason: str
    message: str
    compared: bool = False
    """This verdict opens a new period."""


@dataclass(frozen=True)
class StepPolicy:
    size: float | None = None
    """Cores per step. None means `DEFAULT_SIZE`."""
    period: float = 120
    """Seconds from one comparison to the next."""
    tolerance: float = 0.2
    """How far ahead, as a share of the CPU time due, a run may be before it is shrunk."""

    @property
    def _cores_per_step(self) -> float:
        return DEFAULT_SIZE if self.size is None else self.size

    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal = snapshot.goal
        if isinstance(goal.resizing, BetweenRuns):
            rule = between_runs.WindowRule(self._cores_per_step, self.tolerance)
            return rule.decide(goal, goal.resizing, snapshot.allocated, now)
        plan = self._by_ratio(snapshot, now)
        if isinstance(goal.resizing, ByRestart):
            return by_restart.screen_step(plan, snapshot, goal.resizing, now)
        return plan

    def _by_ratio(self, snapshot: Snapshot, now: float) -> Plan:
        goal, allocated = snapshot.goal, snapshot.allocated
        state = observe(snapshot, now)
        outlook = estimate_run(goal, state, now, snapshot.progress_read_at)
        verdict = self._judge(goal, state, outlook, allocated, now)
        least = for_timer(goal, state, outlook, now) if outlook else None
        if least and least.cores > verdict.cores:
            verdict = _Verdict(least.cores * STEADY_RAISE, least.reason, least.message, True)
        desired = within_bounds(verdict.cores, goal)
        if verdict.compared:
            state = replace(state, stepped_at=now, stepped_to=desired, planned_for=goal.terms)
        return Plan(
            desired=desired,
            floor=desired,
            reason=verdict.reason,
            message=verdict.message,
            forecast=forecast(outlook, goal, allocated) if outlook else None,
            state=state,
        )

    def _judge(
        self,
        goal: Goal,
        state: PacingState,
        outlook: RunEstimate | None,
        allocated: float | None,
        now: float,
    ) -> _Verdict:
        if now >= goal.deadline:
            return _Verdict(goal.max_cpu, "PastDeadline", "The deadline has passed")
        # The rule needs an amount owed. Progress supplies one only when the user gave none.
        owed = expected_work(goal) or (outlook.run if outlook else None)
        if owed is None or outlook is None:
            return _Verdict(goal.max_cpu, "WorkUnknown", "Nothing tells how much work there is")
        work = owed.median * (1 + goal.later_runs)
        seconds = goal.deadline - (now if allocated is None else goal.start) - outlook.idle_seconds
        if seconds <= 0:
            return _Verdict(goal.max_cpu, "Behind", "Starting the runs takes all the time left")
        if allocated is None:
            message = f"{work:.0f} CPU-seconds are due in {seconds:.0f} s{basis(goal)}"
            return _Verdict(work / seconds, "FirstSize", message, compared=True)

        last = goal.start if state.stepped_at is None else state.stepped_at
        if now - last < self.period and not state.was_edited(goal):
            return self._wait(goal, state, allocated, now)
        if state.meter is None or metrics_stale(goal, state, now):
            return _Verdict(allocated, "NoMetrics", "Holding steady without a recent CPU sample")
        due = work / seconds * (state.meter.at - goal.start)
        return self._compare(state.meter, due, owed.median, allocated)

    def _wait(self, goal: Goal, state: PacingState, allocated: float, now: float) -> _Verdict:
        """Keep asking for the last step, since the node may not have granted it yet."""
        asked = allocated if state.stepped_to is None else state.stepped_to
        if asked > allocated:
            return _Verdict(asked, "Behind", f"Stepping up to {asked:g} cores")
        # A size that changed since the comparison is someone else's choice, or the step itself.
        untouched = state.grant is not None and state.grant.since <= (state.stepped_at or 0.0)
        if asked < allocated and untouched and not metrics_stale(goal, state, now):
            return _Verdict(asked, "Ahead", f"Stepping down to {asked:g} cores")
        return _Verdict(allocated, "OnPlan", f"The next step is at most {self.period:g} s away")

    def _compare(self, meter: UsageMeter, due: float, owed: float, allocated: float) -> _Verdict:
        size, used = self._cores_per_step, meter.cpu_seconds
        message = f"{used:.0f} CPU-seconds used, {max(due, 0):.0f} due"
        if used >= owed:
            # Still running after all that was owed: the ratio would call this ahead.
            message = f"{used:.0f} CPU-seconds used, of {owed:.0f} expected"
            return _Verdict(allocated + size, "EstimateExceeded", message, compared=True)
        if used < BEHIND * due:
            return _Verdict(allocated + size, "Behind", message, compared=True)
        if due > 0 and used > (1 + self.tolerance) * due:
            return _Verdict(allocated - size, "Ahead", message, compared=True)
        return _Verdict(allocated, "OnPlan", message, compared=True)
