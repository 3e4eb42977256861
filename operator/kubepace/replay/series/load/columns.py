"""Tells from the headings which columns hold CPU use, and how they add up."""

import re
from collections import defaultdict

from kubepace.replay.series.csvfile.table import Table
from kubepace.replay.series.csvfile.units import UTILISATION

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


def likely_columns(table: Table, columns: list[int]) -> list[int]:
    """The one column of CPU use, or the busy modes of all processors. Empty if it is unclear."""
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
    shares = [column for column in found if _is_share(table.headings[column])]
    return next((each for each in (found, shares) if len(each) == 1), [])


def are_modes(table: Table, columns: list[int]) -> bool:
    """Whether they are parts of one processor's busy time, such as user and system."""
    modes = [mode for column in columns if (mode := _mode(table, column)) and not mode["idle"]]
    return len({mode[0] for mode in modes}) == len(columns) > 1 and (
        len({mode["processor"] for mode in modes}) == 1
    )


def is_idle(table: Table, column: int) -> bool:
    """A query such as `100 - idle` names idle time too, but is not it."""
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


def _is_share(heading: str) -> bool:
    unit = UTILISATION.search(heading)
    return unit is not None and unit.basis == "share"


def _may_number_processors(table: Table, column: int, headings: dict[int, str]) -> bool:
    """Whole numbers under `CPU` may name or count processors, while the use is elsewhere."""
    cells = {row.cell(column) for row in table.rows} - {""}
    if _USE.search(headings[column]) or not all(re.fullmatch(r"-?\d+|all", x) for x in cells):
        return False
    is_suspect = len(cells) == 1 or _HARDWARE.search(headings[column])
    return "-1" in cells or any(
        (is_suspect or _USE.search(heading)) and not _OTHER_RESOURCE.search(heading)
        for other, heading in headings.items()
        if other != column
    )
