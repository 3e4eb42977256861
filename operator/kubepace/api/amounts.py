"""Bit rates and money: text in a manifest, exact numbers in the code."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from kubepace.api.base import INT_OR_STRING, Schema, rule, rules
from kubepace.api.units import parse_amount


def parse_rate(quantity: Any) -> int:
    """In bits a second."""
    return int(parse_amount(quantity))


def format_rate(bits: int) -> str:
    for suffix, size in (("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if bits and bits % size == 0:
            return f"{bits // size}{suffix}"
    return str(bits)


def format_money(amount: Decimal) -> str:
    text = f"{amount:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def cel_rate(value: str) -> str:
    return f"quantity(string({value}))"


def cel_is_rate(value: str) -> str:
    # The pattern keeps out exponents, and the m that is so easily typed for M.
    return (
        f"(string({value}).matches('^[0-9]+([.][0-9]+)?([kMGT]|[KMG]i)?$')"
        f" && !{cel_rate(value)}.isLessThan(quantity('10k'))"
        f" && !{cel_rate(value)}.isGreaterThan(quantity('1T')))"
    )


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

Price = Annotated[
    Decimal,
    PlainSerializer(format_money),
    Schema(
        INT_OR_STRING
        | {"maxLength": 25, "title": "decimal"}
        | rules(
            rule(
                "string(self).matches('^[0-9]{1,12}([.][0-9]{1,12})?$')",
                'must be a decimal that is not negative, such as 10 or "0.25"',
            )
        )
    ),
]
