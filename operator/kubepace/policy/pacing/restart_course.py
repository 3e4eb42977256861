"""Where a run stands when a resize would restart it, and what that restart costs."""

from dataclasses import dataclass, replace

from kubepace.policy.pacing.cadence import BLIND_SPOT, scaled
from kubepace.policy.pacing.cores import MILLICORE
from kubepace.policy.pacing.extrapolate import FULL_USE, core_seconds_held, cpu_seconds_between
from kubepace.policy.pacing.model import ByRestart, Forecast, Goal, Memory, Plan, Restart, Snapshot
from kubepace.policy.pacing.outlook import Outlook, forecast, is_blind, look_ahead

# The blind spot before the deadline never takes more than this share of the time left.
MOST_RESERVED = 0.2


@dataclass(frozen=True, slots=True)
class Course:
    goal: Goal
    price: ByRestart
    held: float | None
    memory: Memory
    outlook: Outlook | None
    now: float

    @classmethod
    def of(cls, snapshot: Snapshot, price: ByRestart, memory: Memory, now: float) -> "Course":
        goal, grant, meter = snapshot.goal, memory.grant, memory.meter
        outlook = look_ahead(goal, memory, now, snapshot.progress_read_at)
        if outlook and grant and memory.milestone is None and is_blind(goal, memory, now):
            # Missing samples are no reason to pay for a restart: the run is taken to be working.
            done = core_seconds_held(grant, now)
            if meter:
                done = meter.cpu_seconds + cpu_seconds_between(grant, meter, now, bursts=True)
            outlook = replace(outlook, done=done)
        return cls(goal, price, snapshot.held, memory, outlook, now)

    @property
    def time_left(self) -> float:
        return self.goal.deadline - self.now

    @property
    def working_seconds(self) -> float:
        """The time left that can be planned on."""
        seconds = self.time_left - (self.outlook.idle_seconds if self.outlook else 0.0)
        return max(seconds - scaled(BLIND_SPOT, self.goal), seconds * (1 - MOST_RESERVED))

    @property
    def has_progress(self) -> bool:
        return self.memory.milestone is not None and self.memory.milestone.cpu_seconds > 0

    def forecast(self, wish: float | None = None) -> Forecast | None:
        if self.outlook is None:
            return None
        expected = forecast(self.outlook, self.goal, self.held)
        if self.held is None:
            return expected
        restart = Restart(
            held=max(self.held, MILLICORE),
            planned=max(wish or self.held, MILLICORE),
            seconds=self.price.seconds,
            lost_work=0.0 if self.price.keeps_work else self.outlook.done,
        )
        return replace(expected, restart=restart, uncapped_cpu=self._uncapped_cpu())

    def _uncapped_cpu(self) -> float:
        meter, grant = self.memory.meter, self.memory.grant
        if meter is None or grant is None:
            return 0.0
        if meter.use is not None and meter.use_of:
            return meter.use if meter.use * FULL_USE > meter.use_of else 0.0
        # Until there is a rate, the average serves. It may count work from before a takeover.
        age = meter.at - self.goal.start
        if age > 0 and meter.cpu_seconds * FULL_USE > core_seconds_held(grant, meter.at):
            return min(meter.cpu_seconds / age, self.goal.max_cpu)
        return 0.0

    def plan(self, wish: float, reason: str, message: str) -> Plan:
        memory = self.memory
        if self.held is not None and wish != self.held:
            # The pause can begin before the new size is reported as held.
            until = max(memory.restarting_until or 0.0, self.now + self.price.seconds)
            memory = replace(memory, restarting_until=until)
        # The floor is the wish, since lending CPU would cost a restart too.
        return Plan(
            wish=wish,
            floor=wish,
            reason=reason,
            message=message,
            forecast=self.forecast(wish),
            memory=memory,
        )
