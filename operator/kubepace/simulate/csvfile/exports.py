"""The rearranging of what sar, sadf, dstat, Grafana and PRTG export into one row for each time.

From sar and sadf, the replay takes the busy modes of all processors, or the one busy interface
other than `lo`. Their kB is 1,024 bytes. From dstat, it takes the busy modes, or `recv` and `send`.
Grafana's series may be columns, or rows under Series, Time and Value. From PRTG, it takes the speed
in and out (from the RAW columns, if there are any), or the CPU load of all processors.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubepace.common.text import quoted
from kubepace.simulate.csvfile.records import (
    DAY,
    SAR_HEADINGS,
    CellKind,
    Record,
    check_size,
    kind_of,
)
from kubepace.trace.input_files import InputError

_TOP = 12
"""A tool's headings are looked for in this many rows."""
_CLOCK = re.compile(r"(\d\d):(\d\d):(\d\d)(?: ([AP]M))?")
_SHORT_AMOUNT = re.compile(r"(?<=\d)[BkMGT]$")
"""`sar -h` writes 1.5M for 1.5 MiB/s."""
_RATES = {"B": " B/s", "k": " KiB/s", "M": " MiB/s", "G": " GiB/s", "T": " TiB/s"}
_SADF = ["hostname", "interval", "timestamp"]
_GRAFANA = ["series", "time", "value"], ["time", "metric", "value"]
_ALL_PROCESSORS = ("all", "-1")


class Export(NamedTuple):
    """The rearranged rows, those that were skipped, and the tool's order of day and month."""

    records: list[Record]
    skipped: list[Record]
    date_order: str | None = None


class _Sample(NamedTuple):
    """The values that one row gives for one device."""

    line: int
    when: tuple[str, ...]
    device: str
    names: tuple[str, ...]
    values: list[str]


def rearranged(records: list[Record]) -> Export:
    """Rearrange a known tool's export, and leave any other file as it is."""
    top, skipped = records[:_TOP], list[Record]()
    for index, record in enumerate(top):
        cells = _uncommented(record)
        if SAR_HEADINGS.fullmatch(" ".join(cells)):
            return Export(_widened(["time [s]"], _sar(records, skipped)), skipped)
        if cells[:3] == _SADF:
            return Export(_widened(_SADF, _sadf(records, skipped)), skipped)
        if re.search(r"dstat .*CSV Output", cells[0], re.IGNORECASE):
            return Export(_dstat(records, skipped), skipped, "dmy")
        if [cell.lower() for cell in cells] in _GRAFANA:
            return Export(_widened(["Time"], _grafana(records[index:])), records[:index])
        if any(cell.endswith("(RAW)") for cell in cells):
            return Export([*records[:index], _prtg(record), *records[index + 1 :]], [])
    if sum(map(_is_sadf_field, top)) > len(top) / 2:
        return Export(_widened(_SADF, _sadf_fields(records, skipped)), skipped)
    return Export(records, [])


def _uncommented(record: Record) -> list[str]:
    return [record.cells[0].lstrip("# "), *record.cells[1:]]


def _widened(leading: list[str], found: Iterable[_Sample]) -> list[Record]:
    """Give each device its own columns, which are named after it if it has siblings."""
    samples = list(found)
    blocks = dict.fromkeys((each.device, each.names) for each in samples)
    siblings = Counter(names for _, names in blocks)
    headings, starts = list(leading), {}
    for device, names in blocks:
        starts[device, names] = len(headings)
        is_plain = siblings[names] == 1 or device in _ALL_PROCESSORS
        headings += [(name if is_plain else f"{device} {name}").strip() for name in names]
    rows: dict[tuple[tuple[str, ...], int], Record] = {}
    seen = Counter[tuple[tuple[str, ...], int]]()
    for each in samples:
        start = starts[each.device, each.names]
        # A time that comes again, as at the end of summer time, must not overwrite the first.
        seen[each.when, start] += 1
        if (key := (each.when, seen[each.when, start])) not in rows:
            check_size(len(headings), len(headings) * len(rows))
            blank = [""] * (len(headings) - len(leading))
            rows[key] = Record(each.line, [*each.when, *blank])
        rows[key].cells[start : start + len(each.names)] = each.values
    return [Record(1, headings), *rows.values()]


def _report_row(
    line: int, when: tuple[str, ...], names: tuple[str, ...], cells: list[str]
) -> _Sample:
    """Read a row of sysstat, whose device columns are headed in capitals, as CPU and IFACE are."""
    keys = [
        f"cpu{cell}" if name == "CPU" and cell.isdecimal() else cell
        for name, cell in zip(names, cells, strict=True)
        if name.isalpha() and name.isupper()
    ]
    values = [
        _SHORT_AMOUNT.sub(lambda prefix: _RATES[prefix[0]], cell) if name.endswith("kB/s") else cell
        for name, cell in zip(names, cells, strict=True)
    ]
    return _Sample(line, when, " ".join(keys), names, values)


def _fits(names: tuple[str, ...], cells: list[str]) -> bool:
    is_event = bool(cells) and cells[0].startswith(("LINUX", "COM"))
    return len(cells) == len(names) > 0 and not is_event


def _sar(records: list[Record], skipped: list[Record]) -> Iterator[_Sample]:
    """Read sar's text. Each report starts the day again, and a new title starts the next day."""
    names: tuple[str, ...] = ()
    days: dict[str, int] = {}
    latest: dict[tuple[str, ...], int] = {}
    day = end = 0
    for record in records:
        first, *cells = record.cells
        cells = [cell for cell in cells if cell]
        if first == "Linux":
            day = days.setdefault(" ".join(cells), max(len(days), end // DAY))
            latest = {}
        if (clock := _CLOCK.fullmatch(first)) and SAR_HEADINGS.fullmatch(" ".join(record.cells)):
            names = tuple(cells)
        elif clock and _fits(names, cells):
            hour = int(clock[1]) % 12 + 12 * (clock[4] == "PM") if clock[4] else int(clock[1])
            at = day * DAY + hour * 3600 + int(clock[2]) * 60 + int(clock[3])
            # A step back of up to an hour is the end of summer time, and a longer one is midnight.
            at += DAY * max(0, -((at + 3600 - latest.get(names, at)) // DAY))
            latest[names], end = at, max(end, at)
            yield _report_row(record.line, (str(at),), names, cells)
        else:
            skipped.append(record)


def _sadf(records: list[Record], skipped: list[Record]) -> Iterator[_Sample]:
    names: tuple[str, ...] = ()
    is_horizontal = False
    for record in records:
        cells = _uncommented(record)
        if cells[:3] == _SADF:
            names = tuple(name.removesuffix("[...]") for name in cells[3:])
            is_horizontal = any(name.endswith("[...]") for name in cells)
        elif _fits(names, cells[3:]):
            yield _report_row(record.line, tuple(cells[:3]), names, cells[3:])
        elif is_horizontal and len(cells) > len(names) + 3:
            raise InputError(f"line {record.line} has too many values; run sadf without -h")
        else:
            skipped.append(record)


def _is_sadf_field(record: Record) -> bool:
    """Detect sadf's default format: host, interval, time, device, field and value."""
    cells = record.cells
    is_field = len(cells) == 6 and re.fullmatch(r"%[a-z]+|\w+/s|kb[a-z]+", cells[4])
    return bool(is_field and cells[1].isdecimal() and kind_of(cells[5]) is CellKind.NUMBER)


def _sadf_fields(records: list[Record], skipped: list[Record]) -> Iterator[_Sample]:
    for record in records:
        if len(cells := record.cells) == 6:
            yield _Sample(record.line, tuple(cells[:3]), cells[3], (cells[4],), cells[5:])
        else:
            skipped.append(record)


def _grafana(records: list[Record]) -> Iterator[_Sample]:
    """Read Grafana's export of series as rows."""
    time = [cell.lower() for cell in records[0].cells].index("time")
    distinct = {(each.cell(0), each.cell(1), each.cell(2)) for each in records[1:]}
    names = Counter(cells[1 - time] for cells in distinct)
    times = Counter(cells[1 - time] for cells in {cells[:2] for cells in distinct})
    if shared := [name for name in sorted(names) if names[name] > 1.5 * times[name]]:
        raise InputError(f"several series are named {quoted(shared[0])}; give each its own legend")
    for record in records[1:]:
        if any(record.cells[3:]):
            raise InputError(f"line {record.line} has more values than headings")
        if record.cells != records[0].cells:
            name = record.cell(1 - time)
            yield _Sample(record.line, (record.cell(time),), "", (name,), [record.cell(2)])


def _prtg(headings: Record) -> Record:
    """Add the unit of PRTG's raw speeds, which is B/s whatever unit is shown beside them."""
    cells = [
        f"{cell} [B/s]" if re.fullmatch(r"Traffic.*\(speed\) ?\(RAW\)", cell, re.I) else cell
        for cell in headings.cells
    ]
    return Record(headings.line, cells)


def _dstat(records: list[Record], skipped: list[Record]) -> list[Record]:
    """Join dstat's two rows of headings, and add the units. Each run appends its own headings."""
    kept: list[Record] = []
    titles: list[Record] = []
    for record in records:
        if kind_of(record.cells[0]) is CellKind.TEXT:
            titles.append(record)
            continue
        if len(titles) > 1:
            headings = Record(titles[-1].line, list(_dstat_headings(titles)))
            if kept and headings.cells != kept[0].cells:
                raise InputError(
                    f"line {headings.line}: another run of dstat, with other columns, begins here;"
                    " keep only one"
                )
            kept = kept or [headings]
            titles = titles[:-2]
        skipped += titles
        titles = []
        kept.append(record)
    return kept


def _dstat_headings(titles: list[Record]) -> Iterator[str]:
    *above, groups, names = titles
    is_in_bytes = not any("--bits" in each.cell(1) for each in above)
    group = ""
    for column, name in enumerate(names.cells):
        group = groups.cell(column) or group
        is_own = not name or ":" in name or name in ("time", "epoch")
        heading = name if is_own else f"{group}:{name}"
        if name and group.startswith("net/") and is_in_bytes:
            heading += " [B/s]"
        elif name and re.fullmatch(r"(total|total cpu|cpu\d+) usage", group):
            heading += " [%]"
        yield heading
