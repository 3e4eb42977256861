"""The parts that every kind has: metadata, conditions and explained decisions."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from kubepace.api.base import Json, Model, list_map
from kubepace.api.units import Time

MAX_DECISIONS = 20
MAX_MESSAGE = 1000
NOT_WRITTEN = "StatusNotWritten"
MODE_OVERRIDDEN = "ModeOverridden"
"""The condition that is true while the operator's setting puts a resource in Recommend mode."""

Truth = Literal["True", "False", "Unknown"]


class Mode(StrEnum):
    """Whether the operator acts, or only says what it would do."""

    ENFORCE = "Enforce"
    RECOMMEND = "Recommend"


@dataclass(frozen=True, slots=True)
class Reason:
    """A cause: one token for programs, and a message for people."""

    reason: str
    message: str


class Metadata(Model):
    """The part of an object's metadata that the operator reads."""

    name: str
    namespace: str = ""
    uid: str
    generation: int = 1
    creation_timestamp: Time
    deletion_timestamp: Time | None = None
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}
    finalizers: list[str] = []


class Condition(Model):
    """One aspect of a resource's state."""

    type: str
    """What the condition is about."""
    status: Truth
    """Whether it holds."""
    reason: str
    """The cause, as one token."""
    message: str = ""
    """The cause, in plain words."""
    last_transition_time: Time
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that it describes."""


class Decision(Model):
    """Something that the operator did, and why."""

    at: Time
    """When it was made."""
    reason: str
    """Why, as one token."""
    message: str
    """What was done and why, in plain words."""


class Retry(Model):
    """A call that has failed and will be made again."""

    message: str
    """Why the last call failed."""
    failures: int
    """How many calls in a row have failed."""
    at: Time
    """When the next is made."""


class Instance(Model):
    """One installation of the operator, with all of its replicas."""

    lease: str
    """Its Lease, as `namespace/name`."""
    account: str | None = None
    """Its ServiceAccount, as `namespace/name`. Absent if it runs with a person's credentials."""
    namespaced: bool = False
    """It serves only some namespaces."""
    selector: str | None = None
    """Its label selector."""


class ServedBy(Instance):
    """The instance of the operator that acts on a resource."""

    asked_at: Time | None = None
    """When another instance last asked whether this one still serves the resource."""
    answered: bool | None = None
    """Whether it has said so. If it does not, the other takes over."""


class Spec(Model):
    """The fields that the spec of every kind has."""

    suspend: bool = False
    """While true, the operator keeps reporting, but starts, changes and stops nothing."""
    mode: Mode = Mode.ENFORCE
    """`Recommend` reports what the operator would do, and changes nothing."""

    @property
    def may_act(self) -> bool:
        return self.mode == Mode.ENFORCE and not self.suspend


class Status(Model):
    """The fields that the status of every kind has."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: Annotated[
        list[Condition], Field(max_length=32, json_schema_extra=list_map("type"))
    ] = []
    """`Ready` and `Stalled`, as kstatus reads them, and those of the kind."""
    decisions: Annotated[list[Decision], Field(max_length=MAX_DECISIONS)] = []
    """The last 20 decisions, oldest first."""
    served_by: ServedBy | None = None
    """The one instance of the operator that acts on it."""

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)

    def holds(self, kind: str) -> bool:
        condition = self.condition(kind)
        return condition is not None and condition.status == "True"

    def trouble(self, kind: str) -> Reason | None:
        """Returns the reason of a condition that is true, as `set_trouble` was last given it."""
        found = self.condition(kind)
        return Reason(found.reason, found.message) if found and found.status == "True" else None

    # These replace the lists, so a shallow copy of a status can be changed safely.

    def set_condition(self, kind: str, holds: bool | None, why: Reason, now: float) -> None:
        truth: Truth = "Unknown" if holds is None else "True" if holds else "False"
        old = self.condition(kind)
        new = Condition(
            type=kind,
            status=truth,
            reason=why.reason,
            message=why.message[:MAX_MESSAGE],
            last_transition_time=old.last_transition_time if old and old.status == truth else now,
            observed_generation=self.observed_generation,
        )
        kept = [new if each is old else each for each in self.conditions]
        self.conditions = kept if old else [*kept, new]

    def drop_condition(self, kind: str) -> None:
        self.conditions = [each for each in self.conditions if each.type != kind]

    def set_ready(self, why: Reason, now: float, *, ready: bool = True) -> None:
        self.set_condition("Ready", ready, why, now)
        self.set_condition("Stalled", False, Reason(why.reason, ""), now)

    def set_stalled(self, why: Reason, now: float) -> None:
        self.set_condition("Ready", False, why, now)
        self.set_condition("Stalled", True, why, now)

    def set_trouble(self, kind: str, trouble: Reason | None, otherwise: str, now: float) -> None:
        self.set_condition(kind, trouble is not None, trouble or Reason(otherwise, ""), now)

    def record(self, why: Reason, now: float) -> None:
        decision = Decision(at=int(now), reason=why.reason, message=why.message[:MAX_MESSAGE])
        self.decisions = [*self.decisions, decision][-MAX_DECISIONS:]


def condition_of(status: Json, kind: str) -> Json:
    """Returns a condition of any unparsed status, or an empty dict if there is none."""
    return next((each for each in status.get("conditions", ()) if each.get("type") == kind), {})


def effective_mode(spec: Json, status: Json) -> Mode:
    """Returns the mode in which the operator serves any unparsed resource."""
    is_advice = spec.get("mode") == Mode.RECOMMEND or condition_of(status, MODE_OVERRIDDEN)
    return Mode.RECOMMEND if is_advice else Mode.ENFORCE
