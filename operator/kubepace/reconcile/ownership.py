"""The rules that decide which instance of the operator serves a resource that several can see.

The serving instance names itself in `status.servedBy`. One of a higher rank takes over at once. One
of a lower rank asks there whether the other still serves the resource, and takes over if no answer
comes. The status carries this exchange because it is all that both are sure to reach.
"""

from dataclasses import dataclass

from kubepace.api.resource import Instance, ServedBy
from kubepace.api.selector import LabelRequirement, parse_selector

# This is longer than a silent watch lasts, and than a standby needs to take over.
ANSWER_SECONDS = 30.0
ASK_EVERY_SECONDS = 120.0


class Scope(Instance):
    """What an instance serves, as its Lease describes it."""

    namespaces: list[str] = []

    def covers(self, other: "Scope") -> bool:
        """Whether it surely serves all that the other does."""
        is_wider = bool(other.namespaces) and set(other.namespaces) <= set(self.namespaces)
        return (is_wider or not self.namespaces) and _requirements(self) <= _requirements(other)

    def overlaps(self, other: "Scope") -> bool:
        """Whether a resource could be in both."""
        is_apart = self.namespaces and other.namespaces
        if is_apart and set(self.namespaces).isdisjoint(other.namespaces):
            return False
        return not _exclude_each_other(self, other)


@dataclass(frozen=True, slots=True)
class Ownership:
    """Whether this instance serves a resource, and what it must write or wait for first."""

    serves: bool
    write: ServedBy | None = None
    """The `status.servedBy` to store before anything else is done."""
    wait: float | None = None


def served_by_of(instance: Instance) -> ServedBy:
    return ServedBy(**instance.model_dump(include=set(Instance.model_fields)))


def decide_ownership(own: Instance, found: ServedBy | None, now: float) -> Ownership:
    """Decides whether `own` serves a resource whose status names `found`."""
    if found is None:
        return Ownership(serves=True)
    if found.lease == own.lease:
        is_asked = found.answered is False
        answer = served_by_of(own).model_copy(update={"asked_at": found.asked_at, "answered": True})
        return Ownership(serves=True, write=answer if is_asked else None)
    # With selectors that exclude each other, the resource has been relabelled.
    if _rank(own) > _rank(found) or _exclude_each_other(own, found):
        return Ownership(serves=True, write=served_by_of(own))
    waited = None if found.asked_at is None else now - found.asked_at
    if waited is not None and found.answered is False:
        if waited >= ANSWER_SECONDS:
            return Ownership(serves=True, write=served_by_of(own))
        return Ownership(serves=False, wait=min(ANSWER_SECONDS - waited, ANSWER_SECONDS))
    if waited is not None and 0 <= waited < ASK_EVERY_SECONDS:
        return Ownership(serves=False, wait=ASK_EVERY_SECONDS - waited)
    question = found.model_copy(update={"asked_at": int(now), "answered": False})
    return Ownership(serves=False, write=question, wait=ANSWER_SECONDS)


def _rank(instance: Instance) -> tuple[bool, bool, bool, str]:
    """Ranks an installed instance first, and then the one with the narrower scope."""
    return bool(instance.account), instance.namespaced, bool(instance.selector), instance.lease


def _requirements(instance: Instance) -> set[LabelRequirement]:
    """Parses an instance's selector. One that cannot be read is a test that only equals itself."""
    try:
        return set(parse_selector(instance.selector or ""))
    except ValueError:
        return {LabelRequirement(instance.selector or "", "Exists")}


def _exclude_each_other(one: Instance, other: Instance) -> bool:
    requirements = _requirements(one) | _requirements(other)
    for key in {each.key for each in requirements}:
        tests = [each for each in requirements if each.key == key]
        named = {value for each in tests for value in each.values}
        # No label has a space in its value, so that stands for every value that no test names.
        if not any(all(each.accepts(value) for each in tests) for value in (None, " ", *named)):
            return True
    return False
