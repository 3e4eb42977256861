"""Monasca's queries have no escapes, so text that would change their meaning is refused."""

from collections.abc import Mapping

from kubepace.adapters.errors import OutsideError

LONGEST = 255
_RESERVED = '<>={},"\\;&|'


def check_metric(name: str) -> None:
    _check("metric name", name, _RESERVED + "() ")


def check_dimensions(dimensions: Mapping[str, str]) -> None:
    for key, value in dimensions.items():
        _check("dimension name", key, _RESERVED + ":")
        if key.startswith("_"):
            raise OutsideError(f"the Monasca dimension name {key!r} must not begin with _")
        _check("dimension value", value, _RESERVED)


def _check(what: str, text: str, barred: str) -> None:
    # An empty value would match every series.
    if not 0 < len(text) <= LONGEST:
        raise OutsideError(f"a Monasca {what} must have 1 to {LONGEST} characters")
    for character in text:
        if character in barred or not character.isprintable():
            raise OutsideError(f"the Monasca {what} {text!r} must not contain {character!r}")
