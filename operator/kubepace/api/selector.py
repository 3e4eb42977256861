"""Kubernetes' label selectors: the model for our CRDs, and the one matcher of labels."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from kubepace.api.base import Json, Model, rule, rules

_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = f"^([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}$"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_PRESENCE = re.compile(r"(!?)\s*([\w./-]+)")
_EQUALITY = re.compile(r"([\w./-]+)\s*(!=|==|=)\s*([\w.-]*)")
_MEMBERSHIP = re.compile(r"([\w./-]+)\s+(in|notin)\s*\(([\w.,\s-]*)\)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True, slots=True)
class LabelRequirement:
    """One test of a label selector or a node selector, in a form that can be hashed."""

    key: str
    operator: str
    """In, NotIn, Exists or DoesNotExist, or in a node selector also Gt or Lt."""
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Test the label's value, which is None for an object without the label."""
        return _accepts(self.operator, self.values, value)


def matches_labels(requirements: Iterable[LabelRequirement], labels: Mapping[str, str]) -> bool:
    return all(each.accepts(labels.get(each.key)) for each in requirements)


def requirements_of(selector: Json) -> tuple[LabelRequirement, ...]:
    """Read a selector from its JSON, which has `matchLabels`, `matchExpressions` or both."""
    labels = sorted((selector.get("matchLabels") or {}).items())
    return tuple(LabelRequirement(key, "In", frozenset([value])) for key, value in labels) + tuple(
        LabelRequirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in selector.get("matchExpressions") or ()
    )


def parse_selector(text: str) -> tuple[LabelRequirement, ...]:
    """Read a selector as `kubectl --selector` takes it. A ValueError quotes the bad part."""
    terms = _COMMA_OUTSIDE_BRACKETS.split(text) if text.strip() else ()
    return tuple(_parse_term(term.strip()) for term in terms)


def _parse_term(term: str) -> LabelRequirement:
    if match := _PRESENCE.fullmatch(term):
        return LabelRequirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = frozenset(value.strip() for value in match[3].split(","))
        return LabelRequirement(match[1], "NotIn" if match[2] in ("!=", "notin") else "In", values)
    raise ValueError(f"{term!r} is not a test such as app=etl or tier in (a,b)")


def _accepts(operator: str, values: Collection[str], value: str | None) -> bool:
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            (bound,) = values
            if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def _key(text: str) -> str:
    if not re.fullmatch(_KEY, text):
        raise ValueError(f"{text!r} is not the name of a label")
    return text


LabelKey = Annotated[str, Field(max_length=317, pattern=_KEY)]
LabelValue = Annotated[str, Field(max_length=63, pattern=f"^({_WORD})?$")]


class Requirement(Model):
    """One test of a label."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values, and Exists and DoesNotExist take none",
            )
        )
    )

    key: LabelKey
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is tested."""
    values: Annotated[list[LabelValue], Field(max_length=64)] = []
    """For `In` and `NotIn`."""

    def to_text(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Model):
    """A label selector, as in any Kubernetes object."""

    # A CRD cannot hold the keys of a map to a pattern, so the operator checks them.
    match_labels: Annotated[
        dict[Annotated[str, AfterValidator(_key)], LabelValue], Field(max_length=32)
    ] = {}
    """Labels that must have these values."""
    match_expressions: Annotated[list[Requirement], Field(max_length=32)] = []
    """Further tests, all of which must hold."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            _accepts(each.operator, each.values, labels.get(each.key))
            for each in self.match_expressions
        )

    def to_text(self) -> str:
        pairs = [f"{key}={value}" for key, value in sorted(self.match_labels.items())]
        return ",".join([*pairs, *(each.to_text() for each in self.match_expressions)])
