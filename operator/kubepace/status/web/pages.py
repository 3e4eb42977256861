"""MERGED: MERGED: Which template each address shows, and with what.

Searching, filtering and paging, by the query of a page's address.

The templates' filters. Each shows what is missing as a dash, and never as zero.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import wraps
from importlib.metadata import version
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from jinja2 import ChainableUndefined, Environment, PackageLoader, Undefined
from markupsafe import Markup

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.units import format_duration, format_time, parse_cpu, parse_rate, parse_time
from kubepace.common.access_control import HttpError
from kubepace.common.text import printable
from kubepace.status.job_progress import advice_commands
from kubepace.status.summary import Summary, condition
from kubepace.status.web.charts import (
    USUAL_WINDOW,
    WINDOWS,
    chart_of,
    seconds_by_state,
    timeline_of,
)
from kubepace.status.web.snapshot import (
    BANDWIDTH,
    JOB,
    JOB_GROUPS,
    MACHINE,
    POOL,
    REQUEST,
    SCALER,
    Index,
    Item,
    median_wait,
    totals_of,
)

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


PAGE_SIZE = 50
MAX_SEARCH = 400

Row = TypeVar("Row")


@dataclass(frozen=True, slots=True)
class Page(Generic[Row]):
    rows: Sequence[Row]
    number: int
    last: int
    skipped: int
    total: int
    key: str
    """The part of the query that holds its number."""


class Query:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {key: given[key] for key in ("q", "show", "page", "pods") if key in given}
        self.search, self.show = given.get("q", ""), given.get("show", "")
        if len(self.search) > MAX_SEARCH:
            raise HttpError(400, f"q: may have at most {MAX_SEARCH} characters")

    def link(self, **changes: object) -> str:
        kept = {key: value for key, value in (self._given | changes).items() if value}
        return f"?{urlencode(kept, errors='replace')}"

    def select(self, items: Sequence[Item], size: int = PAGE_SIZE) -> Page[Item]:
        if self.show:
            items = [each for each in items if each.group == self.show]
        for word in set(self.search.lower().split()):
            items = [each for each in items if word in each.words]
        return self.page(items, size=size)

    def page(self, rows: Sequence[Row], key: str = "page", size: int = PAGE_SIZE) -> Page[Row]:
        wanted = self._given.get(key, "1")
        if not re.fullmatch("[1-9][0-9]{0,8}", wanted):
            raise HttpError(400, f"{key}: must be a number from 1")
        last = max(math.ceil(len(rows) / size), 1)
        # A list can shrink under somebody who is on its last page.
        number = min(int(wanted), last)
        skipped = (number - 1) * size
        return Page(rows[skipped : skipped + size], number, last, skipped, len(rows), key)


# Each is a table of its own.
POOLS_PER_PAGE = 10


@dataclass(frozen=True, slots=True)
class PageRequest:
    route: str
    names: Mapping[str, str]
    """The variable parts of the route."""
    query: Query
    index: Index
    now: float


def _overview(visit: PageRequest) -> Json:
    return {"totals": totals_of(visit.index), "pods": visit.index.reading.pods}


def _list_of(kind: str) -> Callable[[PageRequest], Json]:
    def listed(visit: PageRequest) -> Json:
        pods = visit.query.page(sorted(visit.index.reading.pods), "pods")
        return {"page": visit.query.select(visit.index.items[kind]), "pods": pods}

    return listed


def _one_of(kind: str) -> Callable[[PageRequest], Json]:
    def found(visit: PageRequest) -> Json:
        name = visit.names["name"]
        return {"item": visit.index.find(kind, visit.names.get("namespace", ""), name)}

    return found


def _bandwidth(visit: PageRequest) -> Json:
    return {"page": visit.query.select(visit.index.items[BANDWIDTH], POOLS_PER_PAGE)}


def _reports(visit: PageRequest) -> Json:
    items, query = visit.index.items, visit.query
    return {
        "totals": totals_of(visit.index),
        "page": query.page(sorted(items[MACHINE], key=lambda each: each.entry.name)),
        "window": query.show if query.show in WINDOWS else USUAL_WINDOW,
        "wait": median_wait(items[REQUEST]),
    }


PAGES: dict[str, tuple[str, Callable[[PageRequest], Json]]] = {
    "/": ("overview.html", _overview),
    "/status/jobs": ("jobs.html", _list_of(JOB)),
    "/job/{namespace}/{name}": ("job.html", _one_of(JOB)),
    "/status/bandwidth": ("bandwidth.html", _bandwidth),
    "/status/replicas": ("replicas.html", _list_of(SCALER)),
    "/status/hosts": ("hosts.html", _list_of(MACHINE)),
    "/host/{name}": ("host.html", _one_of(MACHINE)),
    "/status/requests": ("requests.html", _list_of(REQUEST)),
    "/reports/": ("reports.html", _reports),
    "/reports": ("reports.html", _reports),
}


def render(visit: PageRequest) -> tuple[int, str]:
    """The HTTP status and the page."""
    template, content = PAGES[visit.route]
    context = content(visit)
    is_missing = context.get("item", True) is None
    page = _TEMPLATES.get_template("missing.html" if is_missing else template).render(
        context,
        # Links are relative, so that the page works under any prefix.
        root="../" * (visit.route.count("/") - 1) or "./",
        names=visit.names,
        query=visit.query,
        index=visit.index,
        now=visit.now,
    )
    return 404 if is_missing else 200, page


def _as_text(value: object) -> object:
    if value is None:
        return MISSING
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=ChainableUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= FILTERS
_TEMPLATES.globals |= {
    "MISSING": MISSING,
    "OUTLOOKS": JOB_GROUPS,
    "VERSION": version("kubepace"),
    "WINDOWS": WINDOWS,
    "chart_of": chart_of,
    "condition": condition,
    "seconds_by_state": seconds_by_state,
    "timeline_of": timeline_of,
}
