"""Kubernetes' label selector."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from kubepace.api.base import Model, rule, rules

_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = f"^([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}$"


def _key(text: str) -> str:
    if not re.fullmatch(_KEY, text):
        raise ValueError(f"{text!r} is not the name of a label")
    return text


LabelKey = Annotated[str, Field(max_length=317, pattern=_KEY)]
LabelValue = Annotated[str, Field(max_length=63, pattern=f"^({_WORD})?$")]


class Requirement(Model):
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

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def to_text(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Model):
    # A CRD cannot hold the keys of a map to a pattern, so the operator checks them.
    match_labels: Annotated[
        dict[Annotated[str, AfterValidator(_key)], LabelValue], Field(max_length=32)
    ] = {}
    """Labels that must have these values."""
    match_expressions: Annotated[list[Requirement], Field(max_length=32)] = []
    """Further tests, all of which must hold."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            each.matches(labels) for each in self.match_expressions
        )

    def to_text(self) -> str:
        pairs = [f"{key}={value}" for key, value in sorted(self.match_labels.items())]
        return ",".join([*pairs, *(each.to_text() for each in self.match_expressions)])
