"""The result of a scan as text, as JSON, and as one HTML page that needs no other file."""

import json
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kubepace.api.base import Json
from kubepace.api.units import format_duration
from kubepace.common.text import plural, printable
from kubepace.scan.command import Scan
from kubepace.scan.estimate import LEAST_SHARE, Estimate, Verdict
from kubepace.scan.model import GIB
from kubepace.scan.total import Total
from kubepace.simulate.report import compared, listed

FORMAT_VERSION = 1
_UNKNOWN = "?"


def subject(scan: Scan) -> str:
    cron_jobs = sum(each.found.cron_job is not None for each in scan.estimates)
    counts = plural(cron_jobs, "CronJob"), plural(len(scan.estimates) - cron_jobs, "workflow")
    return (
        f"{listed(counts)}, with {f'history from {scan.source}' if scan.source else 'no history'}"
    )


def _freed(scan: Scan) -> float | None:
    """Return what the good candidates save, or None if no saving at all is known."""
    if all(each.saving is None for each in scan.estimates):
        return None
    return sum(each.saving or 0.0 for each in scan.estimates if each.verdict is Verdict.WORTH_IT)


def findings(scan: Scan) -> Iterator[str]:
    currency, counts = scan.options.prices.currency, Counter(x.verdict for x in scan.estimates)
    if not counts:
        yield "No CronJob or workflow was found."
        return
    yield f"Verdicts: {listed([f'{counts[each]:,} {each}' for each in Verdict if counts[each]])}."
    if counts[Verdict.WORTH_IT]:
        yield (
            f"Pacing those that are worth it would free requests priced at {_freed(scan):,.2f}"
            f" {currency} a month. That is money only once nodes go away."
        )
    elif counts[Verdict.UNKNOWN]:
        yield "This data cannot tell what the unknown workloads would save."
    if total := scan.total:
        hours = (total.figure(rule, "node_hours") for rule in ("kubepace", "as_ran"))
        met = [total.figure(rule, "deadlines_met_percent") for rule in ("kubepace", "as_ran")]
        yield (
            f"On autoscaled nodes of their own, the planner's node-hours are {compared(*hours)}"
            f" today's, which is a {'saving' if total.saving >= 0 else 'loss'} of"
            f" {abs(total.saving):,.2f} {currency} a month{' for the sample' * total.is_sample}."
            f" {met[0]:.1f}% of deadlines are met, against {met[1]:.1f}%. This replay has"
            f" {total.scope()}."
        )


def assumptions(scan: Scan) -> Iterator[str]:
    prices = scan.options.prices
    yield (
        f"A core-hour costs {prices.core_hour:g} {prices.currency}, a GiB-hour {prices.gib_hour:g},"
        " and a month has 730 hours (--core-hour, --gib-hour, --currency)."
    )
    yield (
        f"A workload is worth it if it frees {LEAST_SHARE:.0%} of its CPU request and"
        f" {scan.options.min_saving:g} {prices.currency} a month (--min-saving). CPU that it uses"
        " never counts as freed, and its memory request stays."
    )
    yield (
        "A run is due at its own kubepace.io/deadline, or else when the next begins. Give one to"
        " any job whose result is needed sooner. Slack is the median of the last 20 runs."
    )
    if total := scan.total:
        yield (
            f"The replay has nodes of {total.node.cpu:g} cores and {total.node.memory / GIB:,.1f}"
            " GiB, and no services. It paces only what is worth it, treats each pod as one"
            f" container, and takes at most {plural(scan.options.replay_pods, 'pod')}"
            " (--replay-pods)."
        )


def _shown(value: float | None, style: str, per: float = 1) -> str:
    return _UNKNOWN if value is None else format(value / per, style)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return _UNKNOWN
    rounded = round(seconds / 60) * 60 if abs(seconds) >= 600 else seconds
    return "-" * (seconds < 0) + format_duration(abs(rounded))


def headings(scan: Scan) -> list[str]:
    money = f"{scan.options.prices.currency} saved a month"
    return [money, "Cores used / requested", "GiB at peak / requested", "Run time", "Slack"]


def cells(each: Estimate) -> list[str]:
    return [
        "-" if each.verdict is Verdict.UNSUITABLE else _shown(each.saving, "z,.2f"),
        f"{_shown(each.cpu_used, '.2f')} / {_shown(each.cpu_request, '.2f')}",
        f"{_shown(each.peak_memory, '.1f', GIB)} / {_shown(each.memory_request, '.1f', GIB)}",
        _duration(each.timing.run_seconds),
        _duration(each.timing.slack),
    ]


def reason(each: Estimate) -> str:
    return each.why.message[:1].upper() + each.why.message[1:]


def print_scan(scan: Scan) -> None:
    console = Console()
    # In a pipe, the output must not depend on the window that it was started from.
    console.width = console.width if console.is_terminal else 160
    _print_section(console, subject(scan), list(findings(scan)))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Workload", overflow="fold")
    for heading in headings(scan):
        table.add_column(heading, justify="right", overflow="fold", max_width=13)
    table.add_column("Verdict", overflow="fold")
    colours = {Verdict.WORTH_IT: "green", Verdict.UNSUITABLE: "yellow"}
    for each in scan.estimates:
        verdict = (str(each.verdict), colours.get(each.verdict, "bold"))
        why = Text.assemble(verdict, f": {printable(each.why.message)}")
        table.add_row(Text(printable(each.found.full_name)), *cells(each), why)
    if scan.estimates:
        console.print(table, "")
    _print_section(console, "Notes", [*scan.notes, *scan.policies.warnings])
    _print_section(console, "Assumptions", list(assumptions(scan)))


def _print_section(console: Console, title: str, items: list[str]) -> None:
    grid = Table.grid("", "", padding=(0, 1))
    for item in items:
        grid.add_row("-", Text(printable(item)))
    if items:
        console.print(Text(printable(title), "bold"), grid, "")


def scan_json(scan: Scan) -> str:
    """Return the output of `--json`, in which null means unknown."""
    document = {
        "format_version": FORMAT_VERSION,
        "subject": subject(scan),
        "findings": list(findings(scan)),
        "prices": scan.options.prices.model_dump(by_alias=False),
        "monthly_saving": _freed(scan),
        "workloads": list(map(_workload_json, scan.estimates)),
        "replay": scan.total and _total_json(scan.total),
        "policies": scan.policies.manifests,
        "assumptions": list(assumptions(scan)),
        "notes": [*scan.notes, *scan.policies.warnings],
    }
    return json.dumps(document, indent=2, allow_nan=False)


def _workload_json(each: Estimate) -> Json:
    return {
        "namespace": each.found.namespace,
        "workload": each.found.workload,
        "verdict": each.verdict,
        "reason": each.why.reason,
        "message": reason(each),
        "monthly_saving": each.saving,
        "monthly_cost": each.cost,
        "runs_seen": len(each.found.runs),
        "runs_a_month": each.timing.runs_a_month,
        "run_seconds": each.timing.run_seconds,
        "slack_seconds": each.timing.slack,
        "cpu_request": each.cpu_request,
        "cpu_used": each.cpu_used,
        "memory_request_bytes": each.memory_request,
        "peak_memory_bytes": each.peak_memory,
    }


def _total_json(total: Total) -> Json:
    keys = [each.key for each in total.comparison.measures]
    return {
        "monthly_saving": total.saving,
        "seconds": total.seconds,
        "pods": total.pods,
        "workloads": total.workloads,
        "is_sample": total.is_sample,
        "rows": {row.key: {key: row.values[key] for key in keys} for row in total.comparison.rows},
    }


def scan_page(scan: Scan) -> str:
    """Render the page with the simulator's style sheet, in ASCII so that it survives a pipe."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("kubepace.scan"), PackageLoader("kubepace.simulate")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
    )
    helpers = (subject, findings, assumptions, headings, cells, reason)
    page = environment.get_template("scan.html").render(
        {each.__name__: each for each in helpers}, scan=scan, version=version("kubepace")
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()
