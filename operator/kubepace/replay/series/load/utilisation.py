"""Reads a workload's CPU and memory use from CSV."""

import re

from kubepace.replay.errors import InputError
from kubepace.replay.series.csvfile.sheet import Column, Sheet
from kubepace.replay.series.csvfile.spans import Span, Values, mean_of_known
from kubepace.replay.series.csvfile.units import UTILISATION
from kubepace.replay.series.load.columns import are_modes, is_idle, likely_columns
from kubepace.replay.series.model import Point, Series
from kubepace.replay.series.options import SeriesOptions
from kubepace.replay.series.source import name_of, naming
from kubepace.replay.series.wording import listed

_NOT_CPU_USE = re.compile(r"(?<![a-z])(idle|mem|memory|disk|iowait|steal)(?![a-z])")


def read_utilisation(
    path: str, options: SeriesOptions, replicas: int = 1, request: float | None = None
) -> Series:
    """In replicas' worth. It was measured on `replicas`, which each asked for `request` cores."""
    with naming(path):
        sheet = Sheet(path, options)
        chosen, why = sheet.choose("CPU use", likely_columns, _NOT_CPU_USE)
        columns = [Column(column, UTILISATION, options.unit) for column in chosen]
        if options.memory_column is not None:
            columns.append(_memory_column(sheet, options.memory_column, options.unit))
        spans, bases = sheet.read(columns)
        is_cores = _is_in_cores(bases[: len(chosen)], bases[len(chosen) :], request)
    labels = listed([sheet.table.label(column) for column in chosen])
    is_parts = are_modes(sheet.table, chosen)
    is_rest = not is_cores and all(is_idle(sheet.table, column) for column in chosen)
    joined = f"the {'sum' if is_cores or is_parts else 'mean'} of " if chosen[1:] else ""
    joined = f"100% less {joined}" if is_rest else joined
    if is_cores and not is_parts:
        spans = _without_absent_pods(spans, len(chosen), sheet)
    sheet.remarks.assume(
        "columns",
        ", ".join(sheet.table.headings[column] or str(column + 1) for column in chosen),
        f"The CPU use is {joined}{labels}, {why}.",
        "--column",
    )
    factor = options.scale * replicas
    if is_cores and request:
        factor = options.scale / request
        text = f"A replica requests {request:g} cores, as the target in the manifest does."
        sheet.remarks.assume("request_cores", request, text)
    points = []
    for seconds, values in spans:
        cpu = (_total if is_cores or is_parts else mean_of_known)(values[: len(chosen)])
        if is_rest and cpu is not None:
            cpu = max(0.0, 1 - cpu)
        memory = values[len(chosen) :]
        if cpu is None or None in memory:
            points.append(Point(seconds, None))
        else:
            held = _worth(memory[0] or 0, options.scale * replicas) if memory else None
            points.append(Point(seconds, _worth(cpu, factor), held))
    return Series(name_of(path), points, sheet.remarks)


def _worth(value: float, factor: float) -> float:
    # Rounded, so that 100% of three replicas is not a hair over three.
    return round(value * factor, 12)


def _total(values: Values) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def _without_absent_pods(spans: list[Span], count: int, sheet: Sheet) -> list[Span]:
    """A pod uses nothing before its first value and after its last, while others are measured.

    One that only starts or ends between the others' samples was running, and keeps its value.
    """
    known = [
        [i for i, span in enumerate(spans) if span.values[c] is not None] for c in range(count)
    ]
    slowest = max(sheet.steps[:count])

    def beyond(column: int, outside: list[Span], nearest: int) -> float | None:
        seconds = sum(span.seconds for span in outside)
        was_running = seconds < 2 * slowest - sheet.steps[column]
        return spans[nearest].values[column] if was_running else 0.0

    ends = [
        (
            own[0],
            beyond(c, spans[: own[0]], own[0]),
            own[-1],
            beyond(c, spans[own[-1] + 1 :], own[-1]),
        )
        for c, own in enumerate(known)
    ]
    filled = []
    for index, (seconds, values) in enumerate(spans):
        cpu = values[:count]
        if any(value is not None for value in cpu):
            cpu = tuple(
                before if index < first else after if index > last else value
                for value, (first, before, last, after) in zip(cpu, ends, strict=True)
            )
        filled.append(Span(seconds, cpu + values[count:]))
    if filled != spans:
        sheet.remarks.notes.append(
            "A column adds nothing before its first value and after its last, like a pod that is"
            " not running, unless that is within a step of the file's start or end."
        )
    return filled


def _memory_column(sheet: Sheet, name: str, unit: str | None) -> Column:
    index = sheet.table.find(name, "--memory-column")
    heading = sheet.table.headings[index]
    is_stated = UTILISATION.search(heading) is not None
    if not is_stated and re.search(r"(?<![a-z])([kmg]i?b|bytes)(?![a-z])", heading.lower()):
        raise InputError(f"{sheet.table.label(index)} must be a percentage of the memory requested")
    sheet.remarks.assume(
        "memory_column",
        heading or str(index + 1),
        f"The memory use is {sheet.table.label(index)}, and spreads over the replicas as CPU does.",
        "--memory-column",
    )
    return Column(index, UTILISATION, None if is_stated else unit, "memory_unit")


def _is_in_cores(cpu: list[str], memory: list[str], request: float | None) -> bool:
    if "cores" in memory:
        raise InputError("memory must be a percentage of the requests; put % in its heading")
    if len(set(cpu)) > 1:
        raise InputError("some of the columns are in cores, and others are percentages")
    if cpu[0] == "cores" and request is None:
        raise InputError(
            "CPU use in cores needs the request of a replica; add the target, with its"
            " resources.requests.cpu, to the manifest, or export a percentage of the requests"
        )
    return cpu[0] == "cores"
