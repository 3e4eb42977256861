"""Refuses a file whose rows belong to several series, such as one for each pod or processor."""

import re
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median_low

from kubepace.simulate.csvfile.cells import CellKind
from kubepace.simulate.csvfile.records import Record
from kubepace.simulate.csvfile.table import Table
from kubepace.trace.input_files import InputError

IDENTIFIER = re.compile(
    r"(\w+[ _.-]|cpu|if)?(id|idx|index)|(cpu|core|port)[ _]?(no|nr|num|number)"
    r"|pid|port|core|processor|socket|node|pod|instance|interface|device|host|worker|shard|replica",
    re.IGNORECASE,
)
"""A whole heading that says what its numbers name, and so holds no measurement."""


def check_one_series(table: Table, rows: list[tuple[float, Record]], unread: list[int]) -> None:
    """Their mean would be too low. `unread` are the columns of numbers that are not replayed."""
    times = len({at for at, _ in rows})
    # `CPU` is as often a load, so it names a series only if the rows do not come at one step.
    is_uneven = not is_steady(sorted(at for at, _ in rows), 0.9)
    named = [
        column
        for column in unread
        if IDENTIFIER.fullmatch(heading := table.headings[column])
        or (is_uneven and heading.lower() == "cpu")
    ]
    numbered = unread if len(rows) > 1.5 * times else []
    for column in dict.fromkeys([*table.columns_of(CellKind.TEXT), *numbered, *named]):
        pairs = sorted({(at, row.cell(column)) for at, row in rows})
        labels = {label for _, label in pairs}
        if column in unread:
            # The same few numbers come back at each time.
            is_several = 1.5 * times < len(pairs) >= 0.8 * times * len(labels)
            is_several |= column in named and _are_interleaved(pairs)
        else:
            is_several = len(pairs) > 1.5 * times or _are_interleaved(pairs)
        if is_several:
            raise InputError(
                f"it holds several series, which {table.label(column)} tells apart;"
                " export only one, or each as a column of its own"
            )


def _are_interleaved(pairs: list[tuple[float, str]]) -> bool:
    """Whether two labels each come at a steady step of their own, over the same time."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    for at, label in pairs:
        times[label].append(at)
    changes = Counter(later for (_, earlier), (_, later) in pairwise(pairs) if earlier != later)
    steady = [label for label, own in times.items() if label and is_steady(own, 0.9)]
    return len(steady) > 1 and any(2 * changes[label] > len(times[label]) for label in steady)


def is_steady(times: list[float], share: float) -> bool:
    """Whether that share of the intervals is of one length."""
    lengths = [later - earlier for earlier, later in pairwise(times)]
    if len(lengths) < 2:
        return False
    step = median_low(lengths)
    return sum(abs(length - step) <= 0.1 * step for length in lengths) >= share * len(lengths)
