"""The working copy of one machine, which the stages of a decision read and change."""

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
from kubepace.api.powerpool import HookEvent, MachineSpec, PendingHook, PowerPoolSpec
from kubepace.api.resource import MAX_MESSAGE, Reason
from kubepace.powerpool.policy.snapshot import Action, MachineObservation

UP = (State.IDLE, State.USED)
ERRORS = (State.ON_ERROR, State.OFF_ERROR)
ORDERED = Reason("Ordered", "an administrator has ordered it in its PowerNode")
WITHDRAWN = Reason("Withdrawn", "the order has been withdrawn")

# A veto means that the machine is at work, so the check is not asked again at once.
_SHORTEST_PAUSE = 30.0


@dataclass(slots=True)
class ManagedMachine:
    """One machine of a pool during one decision: what is known of it, and what is decided."""

    entry: MachineSpec
    pool: PowerPoolSpec
    orders: PowerNodeSpec
    status: PowerNodeStatus
    """A copy, which the decision changes."""
    seen: MachineObservation
    now: float
    is_busy: bool = False
    """Whether an action for it is under way."""
    is_releasing: bool = False
    other_pool: str | None = None
    """Another pool that lists it."""
    shares_address_with: str | None = None
    mismatch: Reason | None = None
    """Why its BMC is taken for another machine's."""
    is_wake_on_lan_sender: bool = False
    booked_for: str | None = None
    stale_reason: str | None = None
    spec_error: Reason | None = None

    refusal: Reason | None = None
    """Why an administrator's order is not carried out."""
    action: Action | None = None
    abort_reason: str | None = None
    """Why the action that is under way should not go on."""
    calls: list[PendingHook] = field(default_factory=list)
    pool_event: Reason | None = None
    """A start or a stop that has just been decided, which the pool reports too."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def is_leaving(self) -> bool:
        """Whether its stop has begun, and can still be called off."""
        return self.status.state in UP and self.status.step is not None

    @property
    def is_ordered(self) -> bool:
        return self.status.cause is not None and self.status.cause.reason == ORDERED.reason

    @property
    def may_still_go_off(self) -> bool:
        """Whether a stop that was sent earlier could still take effect."""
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

    def set_state(self, state: State, step: Step | None = None) -> None:
        status = self.status
        if status.since is not None:
            status.previous = PastState(state=status.state, since=status.since)
            status.history = [*status.history, status.previous][-MAX_HISTORY:]
            if status.state is State.OFF:
                status.seconds_off += max(0, round(self.now - status.since))
        # Rounding up keeps a reading from before the change from passing for a later one.
        status.state, status.since = state, math.ceil(self.now)
        self.set_step(step)

    def set_step(self, step: Step | None) -> None:
        self.status.step = step
        self.status.step_since = math.ceil(self.now) if step else None

    def set_cause(self, why: Reason | None) -> None:
        cause = Cause(reason=why.reason, message=why.message[:MAX_MESSAGE]) if why else None
        self.status.cause = cause

    def record(self, reason: str, message: str) -> Reason:
        """Adds a decision to the status, from where it becomes an Event."""
        why = Reason(reason, message)
        self.status.record(why, self.now)
        return why

    def call_hook(self, event: HookEvent, **details: object) -> None:
        texts = {"node": self.name} | {key: str(value) for key, value in details.items()}
        self.calls.append(PendingHook(event=event, at=math.ceil(self.now), details=texts))

    def call_off_stop(self, why: Reason, *, pause: bool = False) -> None:
        """Puts a leaving machine back to use. With `pause`, no stop is tried for `idleAfter`."""
        if self.is_ordered and why != WITHDRAWN:
            self.refusal = why
        if pause:
            wait = max(self.pool.idle_after, _SHORTEST_PAUSE)
            self.status.stop_not_before = math.ceil(self.now + wait)
        self.set_step(None)
        self.set_cause(self.record("StopCalledOff", f"{self.name} stays on: {why.message}"))
