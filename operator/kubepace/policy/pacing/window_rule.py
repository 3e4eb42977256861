"""`Step` for runs that keep the size they start with: one step by the predicted finish."""

from dataclasses import dataclass

from kubepace.policy.pacing.cores import within_bounds
from kubepace.policy.pacing.model import BetweenRuns, Goal, Plan
from kubepace.policy.pacing.series import Series

# A finish that is predicted beyond this share of the time allowed calls for a step up.
LATE = 0.95


@dataclass(frozen=True, slots=True)
class WindowRule:
    size: float
    tolerance: float

    def decide(self, goal: Goal, runs: BetweenRuns, held: float | None, now: float) -> Plan:
        series = Series.of(goal, runs)
        if held is not None:
            return series.plan_while_running(held, now)
        run, present = series.run, series.present_cpu
        if now >= goal.deadline:
            return series.plan(goal.max_cpu, "PastDeadline", "The deadline has passed", behind=True)
        if run is None:
            return series.plan(present, "FirstSize", "Starting at the job's own size")

        def finish(run_seconds: float) -> float:
            return now - runs.window_start + series.runs_left * (series.gap + run_seconds)

        window = goal.deadline - runs.window_start
        predicted = finish(run.seconds(present))
        behind = finish(run.seconds(min(present, goal.max_cpu))) > LATE * window
        message = f"On {present:g} cores the runs should end after {predicted:.0f} s"
        message += f" of the {window:.0f} s allowed"
        if not series.timed:
            return series.plan(present, "FirstSize", message, behind=behind)
        if behind:
            return series.plan(present + self.size, "Behind", message, behind=True)
        lower = within_bounds(present - self.size, goal)
        ahead = lower < present and predicted * (1 + self.tolerance) < window
        if ahead and finish(run.cautious_seconds(lower)) <= LATE * window:
            return series.plan(lower, "Ahead", message)
        return series.plan(present, "OnPlan", message)
