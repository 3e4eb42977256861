"""The types of durations, quantities, bit rates, money and times.

Each is text in a manifest and a plain number in the code.
"""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from kubepace.api.base import INT_OR_STRING, Json, Schema, rule, rules

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_AMOUNT = "[0-9]{1,6}(?:[.][0-9]{1,3})?"
DURATION = "".join(f"(?:({_AMOUNT}){unit})?" for unit in _UNITS)
MAX_CORES = 4096
# This bounds a size hint, since kustomize turns a bound beyond 64 bits into text.
MAX_SIZE = 10**18

_SUFFIXES = {
    **{name: Decimal(1000) ** n for n, name in enumerate([*"num", "", *"kMGTPE"], start=-3)},
    **{f"{name}i": Decimal(1024) ** n for n, name in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(rf"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{{1,2}})?)({'|'.join(_SUFFIXES)})")


class QuantityError(ValueError):
    """The error for a quantity, such as 1e102, that Kubernetes admits but kubepace cannot use."""


def parse_duration(text: str) -> float:
    match = re.fullmatch(DURATION, text)
    if not text or not match:
        raise ValueError(f"{text!r} is not a duration such as 90s or 1h30m")
    amounts = zip(match.groups(), _UNITS.values(), strict=True)
    return sum(float(amount) * unit for amount, unit in amounts if amount)


def format_duration(seconds: float) -> str:
    """Formats a duration to the second, in the form that `parse_duration` reads."""
    minutes, second = divmod(round(max(seconds, 0)), 60)
    hour, minute = divmod(minutes, 60)
    parts = [f"{n}{unit}" for n, unit in ((hour, "h"), (minute, "m"), (second, "s")) if n]
    return "".join(parts) or "0s"


@lru_cache(maxsize=4096)
def parse_amount(quantity: str | int | float) -> Decimal:
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        raise QuantityError(f"{quantity!r} is not a quantity such as 2, 1.5 or 1500m")
    return Decimal(match[1]) * _SUFFIXES[match[2]]


def millicores(quantity: str | int | float) -> int:
    """Converts a quantity to millicores, rounded up as Kubernetes does."""
    return math.ceil(parse_amount(quantity) * 1000)


def parse_cpu(quantity: str | int | float) -> float:
    return millicores(quantity) / 1000


def format_cpu(cores: float) -> str:
    whole, rest = divmod(round(cores * 1000), 1000)
    return f"{whole * 1000 + rest}m" if rest else str(whole)


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def time_in(holder: Json, key: str) -> float | None:
    """Parses a field that holds a time, unless it is missing or null."""
    return parse_time(holder[key]) if holder.get(key) else None


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")


def _from_text(parse: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


Duration = Annotated[
    float,
    _from_text(parse_duration),
    PlainSerializer(format_duration),
    Schema(
        {"type": "string", "minLength": 2, "maxLength": 40, "title": "duration"}
        | rules(rule(f"self.matches('^{DURATION}$')", "must be a duration such as 90s or 1h30m"))
    ),
]

Cpu = Annotated[
    float,
    _from_text(parse_cpu),
    PlainSerializer(format_cpu),
    Schema(INT_OR_STRING | {"maxLength": 20, "title": "quantity"}),
]


def cel_quantity(value: str) -> str:
    return f"quantity(string({value}))"


def cel_let(name: str, value: str, test: str) -> str:
    """Returns a CEL test in which `name` stands for a field that is a number or text.

    Kubernetes 1.33 ignores the maxLength of such a field, and takes each direct read for one of
    3 MB. It then refuses the CRD as too costly. A read through a variable is not priced so.
    """
    return f"[{value}].all({name}, {test})"


def _cel_in_range(value: str, pattern: str, least: str, most: str) -> str:
    test = (
        f"string(v).matches('^{pattern}$')"
        f" && !{cel_quantity('v')}.isLessThan(quantity('{least}'))"
        f" && !{cel_quantity('v')}.isGreaterThan(quantity('{most}'))"
    )
    return cel_let("v", value, test)


def cel_is_cpu(field: str) -> str:
    # The pattern keeps out exponents, which can make a quantity very slow to parse.
    pattern = "[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)m?"
    return _cel_in_range(f"self.{field}", pattern, "1m", str(MAX_CORES))


Time = Annotated[
    float,
    _from_text(parse_time),
    PlainSerializer(format_time),
    Schema({"type": "string", "format": "date-time", "title": "time"}),
]


def parse_rate(quantity: Any) -> int:
    """Converts a quantity to bits a second."""
    return int(parse_amount(quantity))


def format_rate(bits: int) -> str:
    for suffix, size in (("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if bits and bits % size == 0:
            return f"{bits // size}{suffix}"
    return str(bits)


def format_money(amount: Decimal) -> str:
    text = f"{amount:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def cel_is_rate(value: str) -> str:
    # The pattern keeps out exponents, and the m that is so easily typed for M.
    return _cel_in_range(value, "[0-9]+([.][0-9]+)?([kMGT]|[KMG]i)?", "10k", "1T")


NOT_A_RATE = "must be bits a second from 10k to 1T, such as 50M or 1G"

Rate = Annotated[
    int,
    BeforeValidator(parse_rate),
    PlainSerializer(format_rate),
    Schema(INT_OR_STRING | {"maxLength": 20, "title": "quantity"}),
]

Money = Annotated[
    Decimal, PlainSerializer(format_money), Schema({"type": "string", "title": "decimal"})
]

NOT_A_PRICE = 'must be a decimal that is not negative, such as 10 or "0.25"'


def cel_is_price(value: str) -> str:
    return cel_let("v", value, "string(v).matches('^[0-9]{1,12}([.][0-9]{1,12})?$')")


Price = Annotated[
    Decimal,
    PlainSerializer(format_money),
    Schema(INT_OR_STRING | {"maxLength": 25, "title": "decimal"}),
]
