"""Monasca's queries have no escapes, so text that would change their meaning is refused."""

from collections.abc import Mapping

from kubepace.adapters.errors import OutsideError

# Series are named in the URL, and gunicorn refuses a request line of more than 4094 bytes.
CHARACTERS_PER_QUERY = 3000

Dimensions = Mapping[str, str | tuple[str, ...]]
"""A tuple matches any of its values."""

LONGEST = 255
_RESERVED = '<>={},"\\;&|'


def check_metric(name: str) -> None:
    _check("metric name", name, _RESERVED + "() ")


def check_dimensions(dimensions: Dimensions) -> None:
    for key, value in dimensions.items():
        _check("dimension name", key, _RESERVED + ":")
        if key.startswith("_"):
            raise OutsideError(f"the Monasca dimension name {key!r} must not begin with _")
        for each in _alternatives(value) or ("",):
            _check("dimension value", each, _RESERVED)


def as_query(dimensions: Dimensions) -> dict[str, str]:
    return {key: "|".join(_alternatives(value)) for key, value in dimensions.items()}


def _alternatives(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _check(what: str, text: str, barred: str) -> None:
    # An empty value would match every series.
    if not 0 < len(text) <= LONGEST:
        raise OutsideError(f"a Monasca {what} must have 1 to {LONGEST} characters")
    for character in text:
        if character in barred or not character.isprintable():
            raise OutsideError(f"the Monasca {what} {text!r} must not contain {character!r}")
