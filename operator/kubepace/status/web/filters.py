"""The templates' filters. Each shows what is missing as a dash, and never as zero."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import wraps
from typing import Any
from urllib.parse import quote

from jinja2 import Undefined

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.units import format_duration, format_time, parse_cpu, parse_rate, parse_time
from kubepace.status.job_progress import advice_commands
from kubepace.status.summary import Summary
from kubepace.status.web.snapshot import BANDWIDTH, JOB, MACHINE, POOL, REQUEST, SCALER

MISSING = "\N{EN DASH}"

_PLACES = {
    JOB: "job/{namespace}/{name}",
    MACHINE: "host/{name}",
    POOL: "status/hosts",
    BANDWIDTH: "status/bandwidth?q={namespace}/{name}",
    SCALER: "status/replicas?q={namespace}/{name}",
    REQUEST: "status/requests?q={namespace}/{name}",
}
_STATES = {
    "PoweringOn": "Starting",
    "PoweringOff": "Stopping",
    "OnError": "Would not stop",
    "OffError": "Would not start",
}


def seconds(moment: str | float) -> float:
    return parse_time(moment) if isinstance(moment, str) else moment


def span(length: float) -> str:
    """Its two largest units."""
    if length >= 2 * 86400:
        return f"{length // 86400:.0f}d {length % 86400 // 3600:.0f}h"
    rounded = length // 60 * 60 if length >= 3600 else length
    return " ".join(re.findall(r"\d+[hms]", format_duration(rounded)))


def figure(amount: float | Decimal | str) -> str:
    number = float(amount)
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{round(number, 2 if abs(number) >= 0.1 else 4) or 0:g}"


def rate(quantity: str | int) -> str:
    bits = parse_rate(quantity)
    prefix, size = next(((p, s) for p, s in (("G", 1e9), ("M", 1e6)) if bits >= s), ("k", 1e3))
    return f"{bits / size:.4g} {prefix}bit/s"


def words(token: str) -> str:
    return _STATES.get(token) or re.sub("(?<=[a-z])(?=[A-Z])", " ", token).capitalize()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place(entry: Summary) -> str:
    namespace, name = quote(entry.namespace, safe=""), quote(entry.name, safe="")
    return _PLACES[entry.kind].format(namespace=namespace, name=name)


def commands(body: Json) -> list[tuple[str, str]]:
    job = DeadlineJob.model_validate(body)
    return list(advice_commands(job, job.status.advice, ())) if job.status.advice else []


def _or_dash(show: Callable[..., object]) -> Callable[..., object]:
    @wraps(show)
    def shown(value: Any, *more: Any) -> object:
        return MISSING if value is None or isinstance(value, Undefined) else show(value, *more)

    return shown


_SHOWN: dict[str, Callable[..., object]] = {
    "cores": lambda quantity: f"{parse_cpu(quantity):g}",
    "count": count,
    "figure": figure,
    "percent": lambda share: f"{share:.0%}",
    "rate": rate,
    "span": span,
    "words": words,
}
FILTERS: dict[str, Callable[..., object]] = {
    **{name: _or_dash(show) for name, show in _SHOWN.items()},
    "bits": parse_rate,
    "commands": commands,
    "iso": lambda moment: format_time(seconds(moment)),
    "place": place,
    "seconds": seconds,
}
