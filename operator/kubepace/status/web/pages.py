"""The rendering of the status page: each route's template, paging and Jinja2 filters.

Start at `render`. The filters show a missing value as a dash, and never as zero.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import ChainableUndefined, Environment, PackageLoader, Undefined
from markupsafe import Markup

from kubepace.api.resource import condition_of, effective_mode
from kubepace.api.units import (
    format_cpu,
    format_duration,
    format_time,
    parse_cpu,
    parse_rate,
    parse_time,
)
from kubepace.common.listener import HttpError
from kubepace.common.text import plural, printable
from kubepace.status.kinds import MACHINE_STATES, cost_per_period
from kubepace.status.plan import SCOPE
from kubepace.status.run_timeline import MAX_ROWS, RunTimeline
from kubepace.status.runs import WORKFLOW, run_named
from kubepace.status.summary import Summary, split_at_times
from kubepace.status.web import reports, snapshot
from kubepace.status.web.charts import Timeline, job_chart, seconds_by_state
from kubepace.status.web.plan_chart import PlanChart
from kubepace.status.web.snapshot import Index, Row

WINDOWS = {"1h": 3600.0, "24h": 86400.0, "7d": 7 * 86400.0}
MISSING = "\N{EN DASH}"
PAGE_SIZE = 50
MAX_SEARCH_LENGTH = 400
TEMPLATES = {
    "/": "overview.html",
    "/status/jobs": "jobs.html",
    "/job/{namespace}/{name}": "job.html",
    "/workflow/{namespace}": "workflow.html",
    "/status/plan": "plan.html",
    "/status/bandwidth": "bandwidth.html",
    "/status/replicas": "replicas.html",
    "/status/hosts": "hosts.html",
    "/host/{name}": "host.html",
    "/status/requests": "requests.html",
    "/reports/": "reports.html",
    "/reports": "reports.html",
}
_KIND_SHOWN = {"job.html": snapshot.JOB, "host.html": snapshot.MACHINE}
_LINKS = {
    snapshot.JOB: "job/{namespace}/{name}",
    snapshot.POLICY: "#policies",
    snapshot.MACHINE: "host/{name}",
    snapshot.POOL: "status/hosts",
    snapshot.BANDWIDTH: "status/bandwidth?q={namespace}/{name}",
    snapshot.SCALER: "status/replicas?q={namespace}/{name}",
    snapshot.REQUEST: "status/requests?q={namespace}/{name}",
}


class Page(NamedTuple):
    """One page of a list. `key` is the query parameter that holds its number."""

    rows: Sequence[Any]
    number: int
    last: int
    skipped: int
    total: int
    key: str


class Query:
    """The query of a page's URL, with which the templates search, filter and page their lists."""

    def __init__(self, given: Mapping[str, str]) -> None:
        keys = ("q", "show", "page", "pods", "held", "name", "run", "step")
        self._given = {key: given[key] for key in (*keys, *reports.QUERY_KEYS) if key in given}
        self.search, self.show = given.get("q", ""), given.get("show", "")
        # These are any text, which a proxy might rewrite if it were part of the path.
        self.name, self.run, self.step = (given.get(key, "") for key in ("name", "run", "step"))
        if len(self.search) > MAX_SEARCH_LENGTH:
            raise HttpError(400, f"q: may have at most {MAX_SEARCH_LENGTH} characters")

    def link(self, **changes: object) -> str:
        kept = {key: value for key, value in (self._given | changes).items() if value}
        return f"?{urlencode(kept, errors='replace')}"

    def select(self, items: Sequence[Row], size: int = PAGE_SIZE) -> Page:
        items = self._found(items)
        if self.show:
            items = [each for each in items if each.group == self.show]
        if self.show == "missed":
            items = sorted(items, key=snapshot.newest_first)
        return self.page(items, size=size)

    def counts(self, items: Sequence[Row]) -> Counter[str]:
        """Count what each filter would show under the present search."""
        return Counter(each.group for each in self._found(items))

    def _found(self, items: Sequence[Row]) -> Sequence[Row]:
        for word in set(self.search.lower().split()):
            items = [each for each in items if word in each.search_text]
        return items

    def page(self, rows: Sequence[Any], key: str = "page", size: int = PAGE_SIZE) -> Page:
        wanted = self._given.get(key, "1")
        if not re.fullmatch("[1-9][0-9]{0,8}", wanted):
            raise HttpError(400, f"{key}: must be a number from 1")
        last = max(math.ceil(len(rows) / size), 1)
        # A list can shrink while somebody is on its last page.
        number = min(int(wanted), last)
        skipped = (number - 1) * size
        return Page(rows[skipped : skipped + size], number, last, skipped, len(rows), key)


def render(
    route: str,
    names: Mapping[str, str],
    query: Query,
    index: Index,
    now: float,
    report: reports.Report | None = None,
) -> tuple[int, str]:
    """Return the HTTP status and the HTML. `names` are the variable parts of the route."""
    template, status, item = TEMPLATES[route], 200, None
    if template in _KIND_SHOWN and not (item := index.find(_KIND_SHOWN[template], **names)):
        template, status = "missing.html", 404
    runs = index.workflows.runs_of(names["namespace"], query.name) if "namespace" in names else []
    if template == "workflow.html" and not run_named(runs, query.run):
        template, status = "missing.html", 404
    if status == 404 and index.snapshot.is_loading:
        template, status = "loading.html", 503
    # Links are relative, so that the page works under any prefix.
    root = "../" * (route.count("/") - 1) or "./"
    context = {"root": root, "names": names, "query": query, "index": index, "now": now}
    return status, _JINJA.get_template(template).render(
        context, item=item, runs=runs, report=report
    )


def _seconds(moment: str | float) -> float:
    return parse_time(moment) if isinstance(moment, str) else moment


def _duration(seconds: float) -> str:
    """Format a duration in its two largest units."""
    if seconds >= 2 * 86400:
        return f"{seconds // 86400:.0f}d {seconds % 86400 // 3600:.0f}h"
    rounded = seconds // 60 * 60 if seconds >= 3600 else seconds
    return " ".join(re.findall(r"\d+[hms]", format_duration(rounded)))


def _number(amount: float | Decimal | str) -> str:
    if abs(number := float(amount)) >= 1000:
        return f"{number:,.0f}"
    return f"{round(number, 2 if abs(number) >= 0.1 else 4) or 0:g}"


def _rate(quantity: str | int) -> str:
    bits = parse_rate(quantity)
    prefix, size = next(((p, s) for p, s in (("G", 1e9), ("M", 1e6)) if bits >= s), ("k", 1e3))
    return f"{bits / size:.4g} {prefix}bit/s"


def _words(token: str) -> str:
    return (MACHINE_STATES.get(token) or re.sub("(?<=[a-z])(?=[A-Z])", " ", token)).capitalize()


def _timed(message: object, exact: bool = False) -> object:
    """Mark the times in a message, so that page.js shows them in the zone of the others."""
    if not isinstance(message, str):
        return message
    tag = Markup(
        '<time datetime="{0}" data-exact>{0}</time>' if exact else '<time datetime="{0}">{1}</time>'
    )
    return Markup().join(
        part if at is None else tag.format(part, part[:19].replace("T", " "))
        for part, at in split_at_times(printable(message))
    )


def _link(summary: Summary) -> str:
    namespace, name = quote(summary.namespace, safe=""), quote(summary.name, safe="")
    if summary.kind == WORKFLOW:
        return _run_link(summary)
    return _LINKS[summary.kind].format(namespace=namespace, name=name)


def _run_link(summary: Summary) -> str:
    """Link to the run that a row is, or is a step of."""
    query = urlencode(dict(zip(("name", "run"), summary.run or ("", ""), strict=True)))
    return f"workflow/{quote(summary.namespace, safe='')}?{query}"


def _or_dash(show: Callable[..., object]) -> Callable[..., object]:
    def shown(value: Any, *more: Any) -> object:
        return MISSING if value is None or isinstance(value, Undefined) else show(value, *more)

    return shown


def _finalize(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return MISSING if value is None else value


_JINJA = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_finalize,
    undefined=ChainableUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_JINJA.filters |= {
    "bits": parse_rate,
    "cores": _or_dash(lambda cpu: format_cpu(parse_cpu(cpu) if isinstance(cpu, str) else cpu)),
    "duration": _or_dash(_duration),
    "iso": lambda moment: format_time(_seconds(moment)),
    "link": _link,
    "number": _or_dash(_number),
    "percent": _or_dash(lambda share: f"{share:.0%}"),
    "plural": _or_dash(plural),
    "rate": _or_dash(_rate),
    "run_link": _run_link,
    "seconds": _seconds,
    "words": _or_dash(_words),
}
_JINJA.filters["timed"] = _timed
_JINJA.globals |= reports.TEMPLATE_GLOBALS
_JINJA.globals |= {
    "INFINITY": math.inf,
    "JOB_GROUPS": snapshot.JOB_GROUPS,
    "MAX_STEP_ROWS": MAX_ROWS,
    "MISSING": MISSING,
    "PLAN_SCOPE": SCOPE,
    "VERSION": version("kubepace"),
    "WINDOWS": WINDOWS,
    "PlanChart": PlanChart,
    "RunTimeline": RunTimeline,
    "Timeline": Timeline,
    "condition": condition_of,
    "cost_per_period": cost_per_period,
    "effective_mode": effective_mode,
    "run_named": run_named,
    "job_chart": job_chart,
    "seconds_by_state": seconds_by_state,
}
