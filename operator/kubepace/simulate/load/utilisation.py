"""The reader of a workload's CPU and memory use from CSV.

Percentages give their mean, cores and modes add up, and idle time is taken from 100%.
"""

import re
from collections import defaultdict

from kubepace.simulate.csvfile.reader import MAX_MIB, Column, CsvReader
from kubepace.simulate.csvfile.spans import Span, Values, mean_of_known
from kubepace.simulate.csvfile.table import UTILISATION, Table
from kubepace.simulate.report import listed
from kubepace.simulate.series import Point, Series, SeriesOptions, reading
from kubepace.trace.input_files import InputError

_NOT_USE = re.compile(
    r"idle|capacity|provisioned|limit|request|wait|steal|throttl|credit|count|temp|freq|#"
    r"|(?<![a-z])(id|idl|no|nr|num|number|index|[nv]?cpus)(?![a-z])"
)
_USE = re.compile(r"us(e(?!rs)|age|r)|util|busy|load|idle|value|%|percent|pct")
_HARDWARE = re.compile(r"core|socket|processor|thread|share|quota|hz|cpu_?(id|n)|(num|v)cpu")
_OTHER_RESOURCE = re.compile(r"mem|ram|disk|swap|net")
_MODE = re.compile(
    r"(?P<processor>.*?)(?<![a-z])(?:(?P<user>user|usr|us)|(?P<system>system|sys|sy)"
    r"|(?P<idle>idle|idl|id)|(?P<other>g?nice|ni|irq|softirq|soft|hiq|siq|guest))"
    r"[\W_]*(?:percent|pct)?\W*"
)
_NOT_CPU_USE = re.compile(r"(?<![a-z])(idle|mem|memory|disk|iowait|steal)(?![a-z])")


def read_utilisation(
    path: str, options: SeriesOptions, replicas: int = 1, request: float | None = None
) -> Series:
    """Read the use in replicas' worth. It was measured on `replicas` of `request` cores each."""
    with reading(path, MAX_MIB) as text:
        reader = CsvReader(text, options)
        chosen, why = reader.choose("CPU use", _likely_columns, _NOT_CPU_USE)
        columns = [Column(column, UTILISATION, options.unit) for column in chosen]
        if options.memory_column is not None:
            columns.append(_memory_column(reader, options.memory_column, options.unit))
        spans, bases = reader.read(columns)
        is_cores = _is_in_cores(bases[: len(chosen)], bases[len(chosen) :], request)
    labels = listed([reader.table.label(column) for column in chosen])
    is_parts = _are_modes(reader.table, chosen)
    is_idle = not is_cores and all(_is_idle(reader.table, column) for column in chosen)
    joined = f"the {'sum' if is_cores or is_parts else 'mean'} of " if chosen[1:] else ""
    joined = f"100% less {joined}" if is_idle else joined
    if is_cores and not is_parts:
        spans = _without_absent_pods(spans, len(chosen), reader)
    reader.assume_columns(chosen, f"The CPU use is {joined}{labels}, {why}.")
    factor = options.scale * replicas
    if is_cores and request:
        factor = options.scale / request
        text = f"A replica requests {request:g} cores, as the target in the manifest does."
        reader.remarks.assume("request_cores", request, text)
    points = []
    for seconds, values in spans:
        cpu = (_total if is_cores or is_parts else mean_of_known)(values[: len(chosen)])
        if is_idle and cpu is not None:
            cpu = max(0.0, 1 - cpu)
        memory = values[len(chosen) :]
        if cpu is None or None in memory:
            points.append(Point(seconds, None))
        else:
            held = _worth(memory[0] or 0, options.scale * replicas) if memory else None
            points.append(Point(seconds, _worth(cpu, factor), held))
    return reader.series(path, points)


def _worth(value: float, factor: float) -> float:
    # It is rounded, so that 100% of three replicas is not a hair over three.
    return round(value * factor, 12)


def _total(values: Values) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def _without_absent_pods(spans: list[Span], count: int, reader: CsvReader) -> list[Span]:
    """Count a pod as idle before its first value and after its last, while others are measured.

    One that only starts or ends between the others' samples was running, and keeps its value.
    """
    known = [[i for i, s in enumerate(spans) if s.values[c] is not None] for c in range(count)]
    slowest = max(reader.steps[:count])

    def beyond(column: int, outside: list[Span], nearest: int) -> float | None:
        seconds = sum(span.seconds for span in outside)
        was_running = seconds < 2 * slowest - reader.steps[column]
        return spans[nearest].values[column] if was_running else 0.0

    ends = [
        (first, beyond(c, spans[:first], first), last, beyond(c, spans[last + 1 :], last))
        for c, (first, last) in enumerate((own[0], own[-1]) for own in known)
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
        reader.remarks.notes.append(
            "A column adds nothing before its first value and after its last, like a pod that is"
            " not running, unless that is within a step of the file's start or end."
        )
    return filled


def _memory_column(reader: CsvReader, name: str, unit: str | None) -> Column:
    index = reader.table.find(name, "--memory-column")
    heading, label = reader.table.headings[index], reader.table.label(index)
    is_stated = UTILISATION.search(heading) is not None
    if not is_stated and re.search(r"(?<![a-z])([kmg]i?b|bytes)(?![a-z])", heading.lower()):
        raise InputError(f"{label} must be a percentage of the memory requested")
    text = f"The memory use is {label}, and spreads evenly as CPU use does."
    reader.remarks.assume("memory_column", heading or str(index + 1), text, "--memory-column")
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


def _likely_columns(table: Table, columns: list[int]) -> list[int]:
    """Return the one column of CPU use, or the busy modes of all processors, or none if unclear."""
    if modes := _busy_modes(table, columns):
        return modes
    headings = {column: table.headings[column].lower() for column in columns}
    # PRTG repeats each column without its unit, and heads the mean of the processors `Total`.
    copies = {f"{heading}{space}(raw)" for heading in headings.values() for space in ("", " ")}
    headings = {column: heading for column, heading in headings.items() if heading not in copies}
    if {"total", "processor 1"} <= {*headings.values()}:
        return [column for column, heading in headings.items() if heading == "total"]
    parts = [c for c in headings if (mode := _mode(table, c)) and not mode["idle"]]
    found = [
        column
        for column, heading in headings.items()
        if "cpu" in heading
        and not _NOT_USE.search(heading)
        and not (column in parts and parts[1:])
        and not _may_number_processors(table, column, headings)
    ]
    units = {column: UTILISATION.search(table.headings[column]) for column in found}
    shares = [column for column, unit in units.items() if unit and unit.basis == "share"]
    return next((each for each in (found, shares) if len(each) == 1), [])


def _are_modes(table: Table, columns: list[int]) -> bool:
    """Tell whether these are parts of one processor's busy time, such as user and system."""
    modes = [mode for column in columns if (mode := _mode(table, column)) and not mode["idle"]]
    processors = {mode["processor"] for mode in modes}
    return len({mode[0] for mode in modes}) == len(columns) > 1 and len(processors) == 1


def _is_idle(table: Table, column: int) -> bool:
    """Detect a column of idle time, as against a query such as `100 - idle` that only names it."""
    heading = table.headings[column].lower()
    return bool(re.fullmatch(r"((?!non|not)[\w :/.])*%?(?<![a-z])idle?\b[ %()\[\]]*", heading))


def _mode(table: Table, column: int) -> re.Match[str] | None:
    return _MODE.fullmatch(table.headings[column].lower()[:200])


def _busy_modes(table: Table, columns: list[int]) -> list[int]:
    groups: defaultdict[str, dict[int, str | None]] = defaultdict(dict)
    for column in columns:
        if mode := _mode(table, column):
            groups[mode["processor"].strip(" %:_")][column] = mode.lastgroup
    whole = {
        name: [column for column, mode in group.items() if mode != "idle"]
        for name, group in groups.items()
        if sorted(str(mode) for mode in group.values() if mode != "other")
        == ["idle", "system", "user"]
    }
    totals = [busy for name, busy in whole.items() if not name or name.startswith("total")]
    found = totals or list(whole.values())
    return found[0] if len(found) == 1 else []


def _may_number_processors(table: Table, column: int, headings: dict[int, str]) -> bool:
    """Detect whole numbers under `CPU` that may name or count processors."""
    cells = table.cells(column) - {""}
    if _USE.search(headings[column]) or not all(re.fullmatch(r"-?\d+|all", x) for x in cells):
        return False
    is_suspect = len(cells) == 1 or _HARDWARE.search(headings[column])
    return "-1" in cells or any(
        (is_suspect or _USE.search(heading)) and not _OTHER_RESOURCE.search(heading)
        for other, heading in headings.items()
        if other != column
    )
