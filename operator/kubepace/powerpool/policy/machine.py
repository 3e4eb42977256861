"""One machine in the course of one decision."""

import math
from dataclasses import dataclass, field

from kubepace.api.powernode import (
    MAX_HISTORY,
    Cause,
    PastState,
    PowerNodeSpec,
    PowerNodeStatus,
    State,
    Step,
)
from kubepace.api.powerpool import HookEvent, MachineSpec, PowerPoolSpec
from kubepace.api.resource import MAX_MESSAGE, Reason
from kubepace.powerpool.policy.actions import Action, HookCall
from kubepace.powerpool.policy.snapshot import MachineObservation

UP = (State.IDLE, State.USED)
ERRORS = (State.ON_ERROR, State.OFF_ERROR)
ORDERED = "Ordered"
"""The reason of a start or a stop that an administrator has asked for."""

# A veto means that the machine is at work, so it is not asked about again at once.
SHORTEST_PAUSE = 30.0


@dataclass(slots=True)
class ManagedMachine:
    machine: MachineSpec
    pool: PowerPoolSpec
    orders: PowerNodeSpec
    status: PowerNodeStatus
    """A copy, which the decision changes."""
    seen: MachineObservation
    now: float
    is_busy: bool = False
    """An action for it is under way."""
    is_releasing: bool = False
    rival: str | None = None
    """Another pool that lists it."""
    twin: str | None = None
    """Another machine that is switched at the same address."""
    mismatch: Reason | None = None
    """Why its BMC is taken for another machine's."""
    is_sender: bool = False
    booked_for: str | None = None
    blind_spot: str | None = None
    mistake: Reason | None = None
    """In the pool's spec. Machines are still woken, but none is stopped."""

    refusal: Reason | None = None
    action: Action | None = None
    abort_reason: str | None = None
    """Against going on with the action that is under way."""
    calls: list[HookCall] = field(default_factory=list)
    news: Reason | None = None
    """A start or a stop that has just been decided on."""

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def is_leaving(self) -> bool:
        """Its stop has begun, and can still be called off."""
        return self.status.state in UP and self.status.step is not None

    @property
    def is_ordered(self) -> bool:
        return self.status.cause is not None and self.status.cause.reason == ORDERED

    @property
    def may_still_go_off(self) -> bool:
        return self.now < (self.status.fenced_until or 0)

    @property
    def is_shutting_down(self) -> bool:
        return self.status.state is State.POWERING_OFF or self.may_still_go_off

    @property
    def cause(self) -> Reason | None:
        cause = self.status.cause
        return Reason(cause.reason, cause.message) if cause else None

    def has_waited(self, since: float | None, seconds: float) -> bool:
        return self.now >= (since or 0) + seconds

    def enter(self, state: State, step: Step | None = None) -> None:
        status = self.status
        if status.since is not None:
            status.previous = PastState(state=status.state, since=status.since)
            status.history = [*status.history, status.previous][-MAX_HISTORY:]
            if status.state is State.OFF:
                status.seconds_off += max(0, round(self.now - status.since))
        # Rounded up, so that nothing read before the change passes for something read after it.
        status.state, status.since = state, math.ceil(self.now)
        self.take(step)

    def take(self, step: Step | None) -> None:
        self.status.step = step
        self.status.step_since = math.ceil(self.now) if step else None

    def explain(self, why: Reason | None) -> None:
        self.status.cause = (
            Cause(reason=why.reason, message=why.message[:MAX_MESSAGE]) if why else None
        )

    def record(self, reason: str, message: str) -> Reason:
        why = Reason(reason, message)
        self.status.record(why, self.now)
        return why

    def announce(self, event: HookEvent, **details: object) -> None:
        texts = {key: str(value) for key, value in details.items()}
        self.calls.append(HookCall(event, {"node": self.name} | texts))

    def call_off(self, why: Reason, *, pause: bool = False) -> None:
        """Puts a machine that was leaving back to use."""
        if self.is_ordered and why.reason != "Withdrawn":
            self.refusal = why
        if pause:
            wait = max(self.pool.idle_after, SHORTEST_PAUSE)
            self.status.stop_not_before = math.ceil(self.now + wait)
        self.take(None)
        self.explain(self.record("StopCalledOff", f"{self.name} stays on: {why.message}"))
