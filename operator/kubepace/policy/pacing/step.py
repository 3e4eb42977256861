"""A fixed step up or down whenever the CPU time used strays from the CPU time due."""

from dataclasses import dataclass, replace

from kubepace.policy.pacing import restart_gate, window_rule
from kubepace.policy.pacing.cores import within_bounds
from kubepace.policy.pacing.model import BetweenRuns, ByRestart, Goal, Memory, Meter, Plan, Snapshot
from kubepace.policy.pacing.need import STEADY_RAISE
from kubepace.policy.pacing.observe import observe
from kubepace.policy.pacing.outlook import Outlook, forecast, is_blind, look_ahead
from kubepace.policy.pacing.reserve import for_timer
from kubepace.policy.pacing.work import basis, expected_work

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
class Step:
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
            rule = window_rule.WindowRule(self._cores_per_step, self.tolerance)
            return rule.decide(goal, goal.resizing, snapshot.held, now)
        plan = self._by_ratio(snapshot, now)
        if isinstance(goal.resizing, ByRestart):
            return restart_gate.screen_step(plan, snapshot, goal.resizing, now)
        return plan

    def _by_ratio(self, snapshot: Snapshot, now: float) -> Plan:
        goal, held = snapshot.goal, snapshot.held
        memory = observe(snapshot, now)
        outlook = look_ahead(goal, memory, now, snapshot.progress_read_at)
        verdict = self._judge(goal, memory, outlook, held, now)
        least = for_timer(goal, memory, outlook, now) if outlook else None
        if least and least.cores > verdict.cores:
            verdict = _Verdict(least.cores * STEADY_RAISE, least.reason, least.message, True)
        wish = within_bounds(verdict.cores, goal)
        if verdict.compared:
            memory = replace(memory, stepped_at=now, stepped_to=wish, planned_for=goal.terms)
        return Plan(
            wish=wish,
            floor=wish,
            reason=verdict.reason,
            message=verdict.message,
            forecast=forecast(outlook, goal, held) if outlook else None,
            memory=memory,
        )

    def _judge(
        self, goal: Goal, memory: Memory, outlook: Outlook | None, held: float | None, now: float
    ) -> _Verdict:
        if now >= goal.deadline:
            return _Verdict(goal.max_cpu, "PastDeadline", "The deadline has passed")
        # The rule needs an amount owed. Progress supplies one only when the user gave none.
        owed = expected_work(goal) or (outlook.run if outlook else None)
        if owed is None or outlook is None:
            return _Verdict(goal.max_cpu, "WorkUnknown", "Nothing tells how much work there is")
        work = owed.median * (1 + goal.later_runs)
        seconds = goal.deadline - (now if held is None else goal.start) - outlook.idle_seconds
        if seconds <= 0:
            return _Verdict(goal.max_cpu, "Behind", "Starting the runs takes all the time left")
        if held is None:
            message = f"{work:.0f} CPU-seconds are due in {seconds:.0f} s{basis(goal)}"
            return _Verdict(work / seconds, "FirstSize", message, compared=True)

        last = goal.start if memory.stepped_at is None else memory.stepped_at
        if now - last < self.period and not memory.was_edited(goal):
            return self._wait(goal, memory, held, now)
        if memory.meter is None or is_blind(goal, memory, now):
            return _Verdict(held, "NoMetrics", "Holding steady without a recent CPU sample")
        due = work / seconds * (memory.meter.at - goal.start)
        return self._compare(memory.meter, due, owed.median, held)

    def _wait(self, goal: Goal, memory: Memory, held: float, now: float) -> _Verdict:
        """Keep asking for the last step, since the node may not have granted it yet."""
        asked = held if memory.stepped_to is None else memory.stepped_to
        if asked > held:
            return _Verdict(asked, "Behind", f"Stepping up to {asked:g} cores")
        # A size that changed since the comparison is someone else's choice, or the step itself.
        untouched = memory.grant is not None and memory.grant.since <= (memory.stepped_at or 0.0)
        if asked < held and untouched and not is_blind(goal, memory, now):
            return _Verdict(asked, "Ahead", f"Stepping down to {asked:g} cores")
        return _Verdict(held, "OnPlan", f"The next step is at most {self.period:g} s away")

    def _compare(self, meter: Meter, due: float, owed: float, held: float) -> _Verdict:
        size, used = self._cores_per_step, meter.cpu_seconds
        message = f"{used:.0f} CPU-seconds used, {max(due, 0):.0f} due"
        if used >= owed:
            # Still running after all that was owed: the ratio would call this ahead.
            message = f"{used:.0f} CPU-seconds used, of {owed:.0f} expected"
            return _Verdict(held + size, "EstimateExceeded", message, compared=True)
        if used < BEHIND * due:
            return _Verdict(held + size, "Behind", message, compared=True)
        if due > 0 and used > (1 + self.tolerance) * due:
            return _Verdict(held - size, "Ahead", message, compared=True)
        return _Verdict(held, "OnPlan", message, compared=True)
