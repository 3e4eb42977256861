"""The output of `kubepace savings`: its tables, or one of its exports."""

import json
import time
from collections.abc import Iterator, Sequence

from kubepace.common.errors import TerminalError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.status.savings import text
from kubepace.status.savings.export import as_csv, as_document
from kubepace.status.savings.reader import list_reports
from kubepace.status.savings.totals import Freed, Savings, Totals, forecasts, ranked
from kubepace.status.savings.window import Window
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.screen import GAP, Line, Screen, span, standard_output

_Row = tuple[Sequence[str], Totals]
"""The names that a row starts with, and its figures."""


async def show_savings(arguments: Arguments, window: Window) -> None:
    savings = Savings(window)
    async with KubeClient(await Credentials.load(arguments.kubeconfig, arguments.context)) as kube:
        namespace = arguments.scope(kube.credentials.namespace)
        async for reports in list_reports(kube, window, namespace):
            savings.add(reports)
    screen, now = standard_output(), time.time()
    place = f"the namespace {namespace}" if namespace else "all namespaces"
    if arguments.output == "json":
        screen.write_data(json.dumps(as_document(savings, namespace, now), indent=4) + "\n")
    elif arguments.output == "csv":
        screen.write_data(as_csv(savings, now))
    elif not savings.is_empty:
        screen.write(screen.wrapped([], span(f"Savings in {place}, {window}", "bold")))
        screen.write(SavingsView(savings, screen, is_everywhere=not namespace).lines(now))
    if savings.unreadable:
        raise TerminalError("Unreadable", text.unreadable_note(savings))
    if savings.is_empty:
        hint = "Use -A to look in all namespaces" if namespace else "A run counts once it has ended"
        screen.note(f"Nothing was recorded in {place} for {window}. {hint}")


class SavingsView:
    """The tables of one window. Each kind of saving has its own, since they cannot be added."""

    def __init__(self, savings: Savings, screen: Screen, *, is_everywhere: bool) -> None:
        self._savings, self._screen, self._is_everywhere = savings, screen, is_everywhere
        self._names = ["NAMESPACE", "WORKLOAD"] if is_everywhere else ["WORKLOAD"]

    def lines(self, now: float) -> Iterator[Line]:
        yield from self._saved()
        yield from self._forecast()
        yield from self._nodes(now)
        yield from self._pools()

    def _saved(self) -> Iterator[Line]:
        savings = self._savings
        if not savings.total:
            yield from self._section("Requests freed", "No run ended in this window.")
            return
        rows = [(self._named(*key[:2]), each) for key, each in ranked(savings.workloads)]
        total = self._total(savings.total)
        if len(savings.namespaces) > 1:
            yield from self._section("Requests freed, by workload")
            yield from self._runs(self._names, rows)
            yield from self._section("Requests freed, by namespace")
            rows = [([name], each) for name, each in ranked(savings.namespaces)]
            yield from self._runs(["NAMESPACE"], [*rows, (["TOTAL"], savings.total)])
        else:
            yield from self._section("Requests freed")
            yield from self._runs(self._names, [*rows, total])
        yield from self._notes(text.estimate_note(savings.total.saved), text.FREED_IS_NOT_BILLED)

    def _runs(self, names: Sequence[str], rows: Sequence[_Row]) -> Iterator[Line]:
        cells = [
            [*its, *(f"{n:,}" for n in (e.runs, e.deadlines_met, e.failed)), *_freed(e.saved)]
            for its, e in rows
        ]
        return self._table(
            names, ["RUNS", "ON TIME", "FAILED", "CORE-HOURS", "GIB-HOURS", "SAVED"], cells
        )

    def _forecast(self) -> Iterator[Line]:
        total = self._savings.total
        if not (total and total.forecast):
            return
        rows = [(self._named(*key[:2]), each) for key, each in forecasts(self._savings.workloads)]
        cells = [
            [*names, f"{each.forecast.runs:,}", *_freed(each.forecast)]
            for names, each in (*rows, self._total(total))
            if each.forecast
        ]
        yield from self._section("Forecast of Recommend mode, which is not saved yet")
        yield from self._table(
            self._names, ["RUNS", "CORE-HOURS", "GIB-HOURS", "WOULD SAVE"], cells
        )
        yield from self._notes(text.estimate_note(total.forecast))

    def _nodes(self, now: float) -> Iterator[Line]:
        title = "Node-hours, which are what is billed"
        if nodes := self._savings.nodes(now):
            used = f"The cluster used {text.figure(nodes.used)} node-hours"
            seen = f"{used}, observed for {text.observed(nodes)}."
            yield from self._section(title, seen, text.without_kubepace(nodes))
        elif self._is_everywhere:
            yield from self._section(title, "None were observed in this window.")
        else:
            yield from self._notes("The whole cluster's node-hours and power are shown with -A.")

    def _pools(self) -> Iterator[Line]:
        bills = [
            [*self._named(*key), *(text.figure(n, 2) for n in (e.cost, e.top_tier_cost, e.saved))]
            for key, e in sorted(self._savings.bandwidth.items())
        ]
        if bills:
            yield from self._section("Bandwidth, in the unit of each pool's prices")
            yield from self._table(
                self._named("NAMESPACE", "POOL"), ["PAID", "AT THE TOP TIER", "SAVED"], bills
            )
        if total := self._savings.all_power():
            pools = sorted(self._savings.power.items())
            cells = [
                [
                    name,
                    text.figure(e.hours_off),
                    "-" if e.kwh_saved is None else text.figure(e.kwh_saved),
                ]
                for name, e in (pools if len(pools) == 1 else [*pools, ("TOTAL", total)])
            ]
            yield from self._section("Power")
            yield from self._table(["POOL"], ["MACHINE-HOURS OFF", "KWH SAVED"], cells)

    def _named(self, namespace: str, name: str) -> list[str]:
        return [namespace, name] if self._is_everywhere else [name]

    def _total(self, totals: Totals) -> _Row:
        return ["TOTAL", ""][: len(self._names)], totals

    def _section(self, title: str, *sentences: str) -> Iterator[Line]:
        yield from ([], [span(title, "bold")])
        yield from self._notes(*sentences, style="")

    def _notes(self, *sentences: str, style: str = "dim") -> Iterator[Line]:
        for sentence in filter(None, sentences):
            yield from self._screen.wrapped([span(GAP)], span(sentence, style))

    def _table(
        self, names: Sequence[str], figures: Sequence[str], rows: Sequence[Sequence[str]]
    ) -> Iterator[Line]:
        """Align the figures to the right, and colour each loss."""
        rows = [[*names, *figures], *rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

        def cells(row: Sequence[str], style: str) -> Iterator[tuple[str, str]]:
            yield from ((name, style) for name in row[: len(names)])
            for cell, width in list(zip(row, widths, strict=True))[len(names) :]:
                yield cell.rjust(width), "red" if text.shows_loss(cell) else style

        styled = [cells(row, "" if index else "dim") for index, row in enumerate(rows)]
        spans = [[span(*cell) for cell in row] for row in styled]
        return self._screen.table(spans, GAP, wraps=False)


def _freed(freed: Freed | None) -> list[str]:
    if freed is None:
        return ["-"] * 3
    hours = (text.marked(freed, each) for each in (freed.core_hours_freed, freed.gib_hours_freed))
    return [*hours, text.money(freed)]
