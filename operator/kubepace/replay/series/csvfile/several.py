"""Refuses a file whose rows belong to several series, such as one for each pod or processor."""

from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median_low

from kubepace.replay.errors import InputError
from kubepace.replay.series.csvfile.cells import Kind
from kubepace.replay.series.csvfile.records import Record
from kubepace.replay.series.csvfile.table import Table


def check_one_series(table: Table, rows: list[tuple[float, Record]], unread: list[int]) -> None:
    """Their mean would be too low. `unread` are the columns of numbers that are not replayed."""
    times = len({at for at, _ in rows})
    numbered = unread if len(rows) > 1.5 * times else []
    for column in [*table.columns_of(Kind.TEXT), *numbered]:
        pairs = sorted({(at, row.cell(column)) for at, row in rows})
        labels = {label for _, label in pairs}
        if column in numbered:
            # The same few numbers come back at each time.
            is_several = 1.5 * times < len(pairs) >= 0.8 * times * len(labels)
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
    steady = [label for label, own in times.items() if label and _is_steady(own)]
    return len(steady) > 1 and any(2 * changes[label] > len(times[label]) for label in steady)


def _is_steady(times: list[float]) -> bool:
    lengths = [later - earlier for earlier, later in pairwise(times)]
    if len(lengths) < 2:
        return False
    step = median_low(lengths)
    return sum(abs(length - step) <= 0.1 * step for length in lengths) >= 0.9 * len(lengths)
