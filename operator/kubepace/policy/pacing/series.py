"""What both policies know of a series of runs that keep the size they start with."""

from dataclasses import dataclass

from kubepace.policy.pacing.cores import MILLICORE, within_bounds
from kubepace.policy.pacing.model import BetweenRuns, Forecast, Goal, Memory, Plan
from kubepace.policy.pacing.wall_time import WallTime, wall_time

# Until one is measured: noticing that a run has ended, and an offer for the next.
USUAL_GAP = 5.0
# An overdue run is expected to go on for this share of the time by which it is overdue.
OVERRUN_AHEAD = 0.5


@dataclass(frozen=True, slots=True)
class Series:
    goal: Goal
    timed: int
    """How many runs were timed."""
    present_cpu: float
    """The size of the last run, or the written one."""
    gap: float
    run: WallTime | None

    @classmethod
    def of(cls, goal: Goal, runs: BetweenRuns) -> "Series":
        present = runs.timings[-1].cpu if runs.timings else runs.written_cpu
        gap = USUAL_GAP if goal.run_gap is None else goal.run_gap
        present = max(round(present, 3), MILLICORE)
        return cls(goal, len(runs.timings), present, gap, wall_time(goal, runs))

    @property
    def runs_left(self) -> int:
        return self.goal.later_runs + 1

    def plan(self, cpu: float, reason: str, message: str, *, behind: bool = False) -> Plan:
        """For the next run. `behind` means that even the maximum leaves no time to spare."""
        wish = within_bounds(cpu, self.goal)
        if behind and self.present_cpu > self.goal.max_cpu:
            wish = self.present_cpu
            message += f", so the job keeps its {wish:g} cores, above cpu.max"
        return _plan(wish, reason, message, self._before_run())

    def plan_while_running(self, held: float, now: float) -> Plan:
        message = f"The run keeps the {held:g} cores that it started with"
        return _plan(held, "OnPlan", message, self._during_run(held, now))

    def _before_run(self) -> Forecast | None:
        if self.run is None:
            return None
        return Forecast(
            work_left=self.runs_left * self.run.work,
            run_work=self.run.work,
            idle_seconds=self.runs_left * (self.gap + self.run.fixed),
            usable_cpu=self.run.usable_cpu,
        )

    def _during_run(self, held: float, now: float) -> Forecast | None:
        if self.run is None:
            return None
        run, later = self.run, self.goal.later_runs
        expected, elapsed = run.seconds(max(held, MILLICORE)), max(now - self.goal.start, 0.0)
        total = max(expected, elapsed + OVERRUN_AHEAD * (elapsed - expected))
        # This run counts as one more among those timed, so it overrules a guess outright.
        longer = 1 + (total / expected - 1) / (self.timed + 1)
        return Forecast(
            work_left=later * run.work * longer,
            run_work=run.work * total / expected,
            # No CPU shortens the run that is under way.
            idle_seconds=total - elapsed + later * (self.gap + run.fixed * longer),
            usable_cpu=run.usable_cpu,
        )


def _plan(wish: float, reason: str, message: str, forecast: Forecast | None) -> Plan:
    # The floor is the wish, since CPU that is lent cannot come back during a run.
    return Plan(
        wish=wish, floor=wish, reason=reason, message=message, forecast=forecast, memory=Memory()
    )
