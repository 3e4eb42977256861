"""Parses the reply of an HTTP progress endpoint, or the sample of a query, as a fraction.

With a total, a bare number is a count. Without one, a bare `42` is refused as ambiguous.
"""

import json
import math
import re

from kubepace.common.text import decode_text
from kubepace.deadlinejob.progress.figures import parse_amount, parse_percent
from kubepace.deadlinejob.progress.log_lines import excerpt, visible_text

MAX_BODY_BYTES = 4096
_FORMS = '0.42, 42%, 420/1000, {"progress": 0.42}, {"percent": 42} or {"done": 420, "total": 1000}'


def parse_fraction(body: bytes, total: float | None) -> float:
    """Return the share that is done, 0 to 1, or raise ValueError with the cause in plain words."""
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"the reply is longer than {MAX_BODY_BYTES} bytes")
    text = decode_text(body).strip()
    if not text:
        raise ValueError("the reply is empty")
    fraction = _from_json(text, total) if text[0] == "{" else _from_text(text, total)
    # A sum of floats may end a hair above 1.
    if fraction > 1 + 1e-6:
        raise ValueError(f"the reply says {fraction:.1%}, which is more than the whole")
    return min(fraction, 1.0)


def _from_json(text: str, total: float | None) -> float:
    try:
        fields = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        raise ValueError("the reply is not valid JSON") from None
    if fields.get("total") is not None:
        total = _amount(str(fields["total"]))
    if "done" in fields and not isinstance(fields["done"], bool | None):
        if total is not None:
            return _share(_amount(str(fields["done"])), total)
        if not fields.keys() & {"percent", "progress"}:
            raise ValueError('the reply has "done" but no "total"; add one, or set total')
    if "percent" in fields:
        return _percent(str(fields["percent"]))
    if "progress" in fields:
        return _from_text(str(fields["progress"]), total)
    raise ValueError('the reply has none of the keys "progress", "percent" and "done"')


def _from_text(text: str, total: float | None) -> float:
    text = text.strip('"')
    if text.endswith("%"):
        return _percent(text)
    done, *whole = re.split("/| of ", text, maxsplit=1)
    if whole:
        return _share(_amount(done), _amount(whole[0]))
    value = _amount(text)
    if total is not None:
        return _share(value, total)
    if value > 1 + 1e-6:
        raise ValueError(f"{value:g} could be a percentage or a count; add a % sign, or set total")
    return value


def _share(done: float, total: float) -> float:
    if not 0 < total < math.inf:
        raise ValueError("the total must be a number above 0")
    return done / total


def _amount(text: str) -> float:
    return _readable(parse_amount(f"0{text}" if text.startswith(".") else text), text)


def _percent(text: str) -> float:
    return _readable(parse_percent(text), text)


def _readable(value: float | None, text: str) -> float:
    if value is not None:
        return value
    shown = excerpt(visible_text(" ".join(text.split())), 40)
    if re.match(r"-\d", shown):
        raise ValueError(f"progress cannot be negative, but the reply says {shown}")
    raise ValueError(f"'{shown}' is not a number; expected {_FORMS}")
