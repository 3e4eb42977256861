"""Checks what callers pass."""

import math
from contextlib import suppress


class DeclinedError(Exception):
    """A call is answered with `[false, text]`."""


def as_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise DeclinedError(f"{name} must be a string")
    return value


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise DeclinedError(f"{name} must be a boolean")
    return bool(value)


def as_number(name: str, value: object) -> float:
    """Slurm's wrapper passes one of its numbers as a string."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    raise DeclinedError(f"{name} must be a number")


def as_whole(name: str, value: object) -> int:
    if not (number := as_number(name, value)).is_integer() or abs(number) >= 2**63:
        raise DeclinedError(f"{name} must be a whole number of at most 64 bits")
    return int(number)
