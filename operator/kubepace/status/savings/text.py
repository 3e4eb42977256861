"""The figures and sentences about savings that the terminal and the status page share."""

import math
import re

from kubepace.api.savingsreport import WITHOUT_KUBEPACE_METHOD
from kubepace.common.text import plural
from kubepace.status.savings.totals import Freed, NodeTotals, Savings

FREED_IS_NOT_BILLED = (
    "Freed requests are valued at the configured prices. They lower a bill only where nodes are"
    " then removed. A negative figure is a loss, and a run that failed counts no saving."
)
_SMALLEST_SHOWN = 1e-8


def figure(amount: float, places: int = 1) -> str:
    """Format an amount. A small one keeps two digits, so that it never reads as zero."""
    if abs(amount) < _SMALLEST_SHOWN:
        return f"{0:.{places}f}"
    places = max(places, 1 - math.floor(math.log10(abs(amount))))
    return f"{amount:,.{places}f}"


def shows_loss(formatted: str) -> bool:
    return bool(re.search("-[0-9]", formatted))


def money(freed: Freed) -> str:
    """Format the worth of freed requests, in each of its currencies."""
    amounts = sorted(freed.money.items())
    return ", ".join(f"{marked(freed, each, 2)} {unit}".rstrip() for unit, each in amounts)


def marked(freed: Freed, amount: float, places: int = 1) -> str:
    """Format one of the figures of `freed`, with `*` if any of its baselines is estimated."""
    return figure(amount, places) + ("*" if freed.estimated_runs else "")


def estimate_note(freed: Freed | None) -> str:
    if not (freed and freed.estimated_runs):
        return ""
    runs = f"{freed.estimated_runs:,} of {plural(freed.runs, 'run')}"
    return f"* Estimated: the baseline of {runs} was not measured."


def observed(nodes: NodeTotals) -> str:
    hours = f"{figure(nodes.hours_observed)} of {figure(nodes.hours_in_window)} hours"
    # It is rounded down, so that a window with a gap never reads as whole.
    percent = math.floor(100 * nodes.hours_observed / nodes.hours_in_window + 1e-9)
    return f"{hours} ({percent or 'under 1'}%)"


def without_kubepace(nodes: NodeTotals) -> str:
    """Give the estimate, which is never shown without its method."""
    if not (estimate := nodes.estimate):
        return ""
    text = f"Without kubepace, an estimated {figure(estimate.without_kubepace)} node-hours"
    if not math.isclose(estimate.used, nodes.used):
        text += f", against {figure(estimate.used)} used on the days that have an estimate"
    return f"{text}. {WITHOUT_KUBEPACE_METHOD}"


def unreadable_note(savings: Savings) -> str:
    if not (names := savings.unreadable):
        return ""
    reports = plural(len(names), "SavingsReport")
    return f"The totals leave out {reports} that cannot be read, such as {names[0]}"
