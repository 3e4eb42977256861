"""The spans of time for which a table's values hold, with the gaps between them.

Each column has its own step. A value holds until that column's next, unless that is over 1.5 steps
away, and the rest is a gap. Three like intervals in a row are a new step, since stores thin out old
samples. Rows of one time give their mean. If a column such as the pod tells such rows apart, the
file is refused, because the mean of several series would be too low.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import fmean, median_low
from typing import NamedTuple

from kubepace.common.text import plural
from kubepace.simulate.csvfile.records import CellKind, Record
from kubepace.simulate.csvfile.table import Table
from kubepace.simulate.report import Steps, listed, rough_duration
from kubepace.simulate.series import Remarks
from kubepace.trace.input_files import InputError

_GAP_STEPS, _STEADY_RUN = 1.5, 3
IDENTIFIER = re.compile(
    r"(\w+[ _.-]|cpu|if)?(id|idx|index)|(cpu|core|port)[ _]?(no|nr|num|number)"
    r"|pid|port|core|processor|socket|node|pod|instance|interface|device|host|worker|shard|replica",
    re.IGNORECASE,
)
"""A column with such a heading identifies something, and holds no measurement."""

Values = tuple[float | None, ...]


class Reading(NamedTuple):
    """The time, line and chosen values of one row."""

    at: float
    line: int
    values: Values
    is_blank: bool
    """Whether the row has no value in any column, so that it is not another series' sample."""


class Span(NamedTuple):
    """A stretch of time, and each column's value during it. None is unknown."""

    seconds: float
    values: Values


class _Hold(NamedTuple):
    start: float
    end: float
    value: float | None


_Holds = tuple[_Hold | None, ...]


def spans_of(
    readings: Sequence[Reading], bases: list[str], given: float | None, remarks: Remarks
) -> tuple[list[Span], list[float]]:
    """Return the spans, and each column's step. Amounts and counters become rates."""
    if any(later.at < earlier.at for earlier, later in pairwise(readings)):
        remarks.notes.append("The rows were not in order of time, and were sorted.")
    rows = _distinct(sorted(readings, key=lambda each: each.at), remarks)
    if len(rows) < 2 and not given:
        raise InputError("it needs rows of at least two different times")
    usual = given or median_low(b.at - a.at for a, b in pairwise(rows))
    samples = [_samples(rows, index) for index in range(len(bases))]
    intervals = [[b[0] - a[0] for a, b in pairwise(own)] for own in samples]
    # Two or three stray values show no step, and must not hold for all the time between them.
    shown = [median_low(lengths) for lengths in intervals if len(lengths) >= _STEADY_RUN]
    slowest = max(shown, default=float("inf"))
    steps, columns = [], []
    for own, lengths, basis in zip(samples, intervals, bases, strict=True):
        step = min(median_low(lengths), slowest) if lengths and not given else usual
        longest = [step] * len(own) if given else _local_steps(lengths, step)
        steps.append(step)
        columns.append(list(_holds(own, longest, basis)))
    apart = listed([rough_duration(step) for step in sorted(set(steps))])
    why = "as given" if given else "going by their times"
    text = f"Rows are {apart} apart, {why}, so shorter bursts are not seen."
    text += f" Over {_GAP_STEPS:g} steps with no row is a gap, and is not scored."
    remarks.assume("step_seconds", min(steps), text, "--step")
    lines = {row.at: row.line for row in rows}
    edges = sorted({*lines, *(hold.end for holds in columns for hold in holds)})
    held = list(zip(*(_holds_at(edges[:-1], holds) for holds in columns), strict=True))
    _note_unknown(edges, held, lines, remarks)
    spans = [
        Span(round(end - start, 6), tuple(hold.value if hold else None for hold in holds))
        for (start, end), holds in zip(pairwise(edges), held, strict=True)
    ]
    return spans, steps


def _samples(rows: list[Reading], index: int) -> Steps:
    """Count blank rows as missed samples, unless they are many and the values keep a step."""
    known = [row.at for row in rows if row.values[index] is not None]
    are_many = sum(row.is_blank for row in rows) >= max(_STEADY_RUN, len(rows) / 3)
    are_missed = not (are_many and len(known) > _STEADY_RUN and _is_steady(known, 0.75))
    kept = (row for row in rows if (row.is_blank and are_missed) or row.values[index] is not None)
    return [(row.at, row.values[index]) for row in kept]


def _local_steps(lengths: list[float], step: float) -> list[float]:
    """Return the step at each value, which may change within a file."""
    steps = [step] * (len(lengths) + 1)
    for first in range(len(lengths) - _STEADY_RUN + 1):
        run = lengths[first : first + _STEADY_RUN]
        if min(run) > _GAP_STEPS * step and max(run) <= 1.1 * min(run):
            steps[first : first + _STEADY_RUN + 1] = [*run, run[-1]]
    return steps


def _holds(own: Steps, steps: list[float], basis: str) -> Iterator[_Hold]:
    following = [*own[1:], (float("inf"), None)]
    for (at, value), (then, later), step in zip(own, following, steps, strict=False):
        end = then if then - at <= _GAP_STEPS * step else at + step
        amount = value
        if basis == "counter" and value is not None:
            # A counter that falls was reset, and what passed meanwhile is unknown.
            amount = later - value if later is not None and end == then and later >= value else None
        if basis in ("counter", "row") and amount:
            amount /= end - at
        yield _Hold(at, end, amount)


def _holds_at(times: list[float], holds: list[_Hold]) -> Iterator[_Hold | None]:
    index = 0
    for at in times:
        while index < len(holds) and holds[index].end <= at:
            index += 1
        yield holds[index] if index < len(holds) and holds[index].start <= at else None


def _note_unknown(
    edges: list[float], held: list[_Holds], lines: dict[float, int], remarks: Remarks
) -> None:
    gaps, empty, line = [], [], 0
    for (start, end), holds in zip(pairwise(edges), held, strict=True):
        line = lines.get(start, line)
        if start not in lines and not any(holds):
            gaps.append((end - start, line))
        elif start in lines and any(not hold or hold.value is None for hold in holds):
            empty.append(line)
    if gaps:
        total, (longest, line) = sum(gap[0] for gap in gaps), max(gaps, key=lambda gap: gap[0])
        remarks.notes.append(
            f"Left out {plural(len(gaps), 'gap')}, {rough_duration(total)} in all."
            f" The longest, of {rough_duration(longest)}, follows line {line}."
        )
    if empty:
        remarks.notes.append(
            f"A value is missing in {plural(len(empty), 'row')}, first on line {min(empty)}."
            " It counts as unknown, not as zero."
        )


def _distinct(readings: list[Reading], remarks: Remarks) -> list[Reading]:
    rows, repeats, conflicts = [], [], 0
    for at, group in groupby(readings, key=lambda each: each.at):
        first, *others = group
        if others:
            repeats += [each.line for each in others]
            versions = dict.fromkeys(each.values for each in (first, *others))
            conflicts += len(versions) > 1
            values = tuple(map(mean_of_known, zip(*versions, strict=True)))
            first = Reading(at, first.line, values, all(x.is_blank for x in (first, *others)))
        rows.append(first)
    if repeats:
        note = f"A time is repeated in {plural(len(repeats), 'row')}, first on line {min(repeats)}."
        note += " The mean of its values is used." if conflicts else " Each copy counts once."
        if 2 * conflicts > len(rows):
            note += " If the file holds several series, export only one."
        remarks.notes.append(note)
    return rows


def mean_of_known(values: Values) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def check_one_series(table: Table, rows: list[tuple[float, Record]], unread: list[int]) -> None:
    """Refuse rows of several series. `unread` are the columns of numbers that are not replayed."""
    times = len({at for at, _ in rows})
    # `CPU` is as often a load, so it names a series only if the rows do not come at one step.
    is_uneven = not _is_steady(sorted(at for at, _ in rows), 0.9)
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
    """Tell whether two labels each come at a steady step of their own, over the same time."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    for at, label in pairs:
        times[label].append(at)
    changes = Counter(later for (_, earlier), (_, later) in pairwise(pairs) if earlier != later)
    steady = [label for label, own in times.items() if label and _is_steady(own, 0.9)]
    return len(steady) > 1 and any(2 * changes[label] > len(times[label]) for label in steady)


def _is_steady(times: list[float], share: float) -> bool:
    """Tell whether that share of the intervals is of one length."""
    lengths = [later - earlier for earlier, later in pairwise(times)]
    if len(lengths) < 2:
        return False
    step = median_low(lengths)
    return sum(abs(length - step) <= 0.1 * step for length in lengths) >= share * len(lengths)
