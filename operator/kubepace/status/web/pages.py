"""MERGED: Which template each address shows, and with what.

Searching, filtering and paging, by the query of a page's address.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Generic, TypeVar
from urllib.parse import urlencode

from jinja2 import ChainableUndefined, Environment, PackageLoader
from markupsafe import Markup

from kubepace.api.base import Json
from kubepace.common.access_control import HttpError
from kubepace.common.text import printable
from kubepace.status.summary import condition
from kubepace.status.web.charts import (
    USUAL_WINDOW,
    WINDOWS,
    chart_of,
    seconds_by_state,
    timeline_of,
)
from kubepace.status.web.filters import FILTERS, MISSING
from kubepace.status.web.savings import median_wait, totals_of
from kubepace.status.web.snapshot import (
    BANDWIDTH,
    JOB,
    MACHINE,
    OUTLOOKS,
    REQUEST,
    SCALER,
    Index,
    Item,
)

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
    survey: Index
    now: float


def _overview(visit: PageRequest) -> Json:
    return {"totals": totals_of(visit.survey), "pods": visit.survey.reading.pods}


def _list_of(kind: str) -> Callable[[PageRequest], Json]:
    def listed(visit: PageRequest) -> Json:
        pods = visit.query.page(sorted(visit.survey.reading.pods), "pods")
        return {"page": visit.query.select(visit.survey.items[kind]), "pods": pods}

    return listed


def _one_of(kind: str) -> Callable[[PageRequest], Json]:
    def found(visit: PageRequest) -> Json:
        name = visit.names["name"]
        return {"item": visit.survey.find(kind, visit.names.get("namespace", ""), name)}

    return found


def _bandwidth(visit: PageRequest) -> Json:
    return {"page": visit.query.select(visit.survey.items[BANDWIDTH], POOLS_PER_PAGE)}


def _reports(visit: PageRequest) -> Json:
    items, query = visit.survey.items, visit.query
    return {
        "totals": totals_of(visit.survey),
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
        survey=visit.survey,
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
    "OUTLOOKS": OUTLOOKS,
    "VERSION": version("kubepace"),
    "WINDOWS": WINDOWS,
    "chart_of": chart_of,
    "condition": condition,
    "seconds_by_state": seconds_by_state,
    "timeline_of": timeline_of,
}
