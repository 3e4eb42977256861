"""The JSON and CSV of `kubepace savings`. What was not measured is null or empty, never zero."""

import csv
import io
import re
from collections.abc import Iterator

from kubepace.api.base import Json
from kubepace.api.savingsreport import WITHOUT_KUBEPACE_METHOD
from kubepace.common.text import printable
from kubepace.status.savings.totals import Freed, NodeTotals, Savings, Totals, ranked

_FREED_COLUMNS = ("runs", "estimated_runs", "core_hours_freed", "gib_hours_freed", "money")
CSV_COLUMNS = (
    *("from_utc", "to_utc", "kind", "namespace", "name"),
    *("runs", "deadlines_met", "failed", "currency"),
    *(f"{part}_{each}" for part in ("saved", "forecast") for each in _FREED_COLUMNS),
    *("bandwidth_cost", "bandwidth_top_tier_cost", "bandwidth_saved", "hours_off", "kwh_saved"),
    *("node_hours_used", "hours_observed", "hours_in_window"),
    *("node_hours_without_kubepace", "node_hours_used_where_estimated", "method"),
)
# A spreadsheet converts what starts with no letter, and also truth values and dates such as mar-1.
_CONVERTED = re.compile(
    "[^a-z]|(true|false|inf|infinity|nan)$"
    "|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]?[0-9][-./ 0-9]*$",
    re.IGNORECASE,
)


def as_document(savings: Savings, namespace: str | None, now: float) -> Json:
    nodes = savings.nodes(now)
    return {
        "from": str(savings.window.first),
        "to": str(savings.window.last),
        "timeZone": "UTC",
        "namespace": namespace,
        "total": savings.total and totals_document(savings.total),
        "namespaces": [
            {"namespace": n} | totals_document(each) for n, each in ranked(savings.namespaces)
        ],
        "workloads": [
            {"namespace": key.namespace, "workload": key.workload} | totals_document(each)
            for key, each in ranked(savings.workloads)
        ],
        "days": [
            {"date": day} | totals_document(savings.days[day]) for day in sorted(savings.days)
        ],
        "bandwidth": [
            {"namespace": its_namespace, "pool": pool}
            | _rounded(cost=bill.cost, topTierCost=bill.top_tier_cost, saved=bill.saved)
            for (its_namespace, pool), bill in sorted(savings.bandwidth.items())
        ],
        "power": [
            {"pool": pool} | _rounded(hoursOff=each.hours_off, kwhSaved=each.kwh_saved)
            for pool, each in sorted(savings.power.items())
        ],
        "nodes": nodes and _nodes(nodes),
        "unreadable": savings.unreadable,
    }


def as_csv(savings: Savings, now: float) -> str:
    """Write one row for each workload and pool, and no totals, so that a column can be summed."""
    text = io.StringIO()
    writer = csv.DictWriter(text, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    window = {"from_utc": savings.window.first, "to_utc": savings.window.last}
    for row in _rows(savings, now):
        writer.writerow(window | {column: _cell(value) for column, value in row.items()})
    return text.getvalue()


def totals_document(totals: Totals) -> Json:
    return {
        "runs": totals.runs,
        "deadlinesMet": totals.deadlines_met,
        "failed": totals.failed,
        "saved": totals.saved and _freed(totals.saved),
        "forecast": totals.forecast and _freed(totals.forecast),
    }


def _freed(freed: Freed) -> Json:
    hours = _rounded(
        coreHours=freed.core_hours,
        coreHoursUnpaced=freed.core_hours_unpaced,
        coreHoursFreed=freed.core_hours_freed,
        gibHours=freed.gib_hours,
        gibHoursUnpaced=freed.gib_hours_unpaced,
        gibHoursFreed=freed.gib_hours_freed,
    )
    runs = {"runs": freed.runs, "estimatedRuns": freed.estimated_runs}
    return runs | hours | {"money": _rounded(**freed.money)}


def _nodes(nodes: NodeTotals) -> Json:
    hours = _rounded(
        used=nodes.used, hoursObserved=nodes.hours_observed, hoursInWindow=nodes.hours_in_window
    )
    if not nodes.estimate:
        return hours | {"estimate": None}
    estimate = _rounded(withoutKubepace=nodes.estimate.without_kubepace, used=nodes.estimate.used)
    return hours | {"estimate": estimate | {"method": WITHOUT_KUBEPACE_METHOD}}


def _rounded(**amounts: float | None) -> Json:
    # Adding zero turns -0.0 into 0.0.
    return {name: None if n is None else round(n, 8) + 0.0 for name, n in amounts.items()}


def _rows(savings: Savings, now: float) -> Iterator[Json]:
    for (namespace, name, currency), totals in ranked(savings.workloads):
        row: Json = {"kind": "workload", "namespace": namespace, "name": name, "currency": currency}
        row |= {"runs": totals.runs, "deadlines_met": totals.deadlines_met, "failed": totals.failed}
        for part, freed in (("saved", totals.saved), ("forecast", totals.forecast)):
            if freed:
                row |= {f"{part}_{each}": getattr(freed, each) for each in _FREED_COLUMNS}
                row[f"{part}_money"] = freed.money[currency]
        yield row
    for (namespace, name), bill in sorted(savings.bandwidth.items()):
        row = {"kind": "bandwidthpool", "namespace": namespace, "name": name}
        row |= {"bandwidth_cost": bill.cost, "bandwidth_top_tier_cost": bill.top_tier_cost}
        yield row | {"bandwidth_saved": bill.saved}
    for name, power in sorted(savings.power.items()):
        row = {"kind": "powerpool", "name": name}
        yield row | {"hours_off": power.hours_off, "kwh_saved": power.kwh_saved}
    if nodes := savings.nodes(now):
        row = {"kind": "nodes", "node_hours_used": nodes.used}
        row |= {"hours_observed": nodes.hours_observed, "hours_in_window": nodes.hours_in_window}
        if nodes.estimate:
            row["node_hours_without_kubepace"] = nodes.estimate.without_kubepace
            row |= {
                "node_hours_used_where_estimated": nodes.estimate.used,
                "method": WITHOUT_KUBEPACE_METHOD,
            }
        yield row


def _cell(value: str | float | None) -> str:
    """Write a number in plain digits, and text so that a spreadsheet leaves it as it is."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return f"{round(value, 8) + 0:.8f}".rstrip("0").rstrip(".")
    # Where the list separator is a semicolon, a new cell starts after each one.
    text = re.sub(r';(?=[ "]*[-+=@])', ";'", printable(value))
    return f"'{text}" if _CONVERTED.match(text) else text
