"""Puts timed rows in order, joins those of one time, and marks each column's gaps."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import fmean, median_low
from typing import NamedTuple

from kubepace.simulate.csvfile.several import is_steady
from kubepace.simulate.series import Remarks
from kubepace.simulate.wording import counted, lasting, listed
from kubepace.trace.input_files import InputError

GAP_STEPS = 1.5
"""Values that are further apart than this many steps have a gap between them."""
STEADY_RUN = 3
"""So many like intervals in a row are a step of their own, and not gaps."""

Values = tuple[float | None, ...]


class Reading(NamedTuple):
    at: float
    line: int
    values: Values
    is_blank: bool
    """The row has no value in any column of the file, so it is not another series' sample."""


class Span(NamedTuple):
    seconds: float
    values: Values
    """For each column. None where it is not known."""


class _Hold(NamedTuple):
    start: float
    end: float
    value: float | None


def spans_of(
    readings: Sequence[Reading], bases: list[str], given: float | None, remarks: Remarks
) -> tuple[list[Span], list[float]]:
    """Each column keeps its own step, which is also given. Amounts and counters become rates."""
    if any(later.at < earlier.at for earlier, later in pairwise(readings)):
        remarks.notes.append("The rows were not in order of time, and were sorted.")
    rows = _distinct(sorted(readings, key=lambda each: each.at), remarks)
    if len(rows) < 2 and not given:
        raise InputError("it needs rows of at least two different times")
    usual = given or median_low(b.at - a.at for a, b in pairwise(rows))
    samples = [_samples(rows, index) for index in range(len(bases))]
    intervals = [[b[0] - a[0] for a, b in pairwise(own)] for own in samples]
    # Two or three stray values show no step, and must not hold for all the time between them.
    shown = [median_low(lengths) for lengths in intervals if len(lengths) >= STEADY_RUN]
    slowest = max(shown, default=float("inf"))
    steps, columns = [], []
    for own, lengths, basis in zip(samples, intervals, bases, strict=True):
        step = min(median_low(lengths), slowest) if lengths and not given else usual
        longest = [step] * len(own) if given else _local_steps(lengths, step)
        steps.append(step)
        columns.append(list(_holds(own, longest, basis)))
    apart = listed([lasting(step) for step in sorted(set(steps))])
    remarks.assume(
        "step_seconds",
        min(steps),
        f"Rows are {apart} apart, {'as given' if given else 'going by their times'}."
        " Each holds until the next, so bursts shorter than that are not seen. Over"
        f" {GAP_STEPS:g} steps is a gap, in which nothing is sampled or scored.",
        "--step",
    )
    lines = {row.at: row.line for row in rows}
    edges = sorted({*lines, *(hold.end for holds in columns for hold in holds)})
    held = list(zip(*(_holds_at(edges[:-1], holds) for holds in columns), strict=True))
    _note_unknown(edges, held, lines, remarks)
    spans = [
        Span(round(end - start, 6), tuple(hold.value if hold else None for hold in holds))
        for (start, end), holds in zip(pairwise(edges), held, strict=True)
    ]
    return spans, steps


def _samples(rows: list[Reading], index: int) -> list[tuple[float, float | None]]:
    """Blank rows are missed samples, unless they are many and the values keep a step among them."""
    known = [row.at for row in rows if row.values[index] is not None]
    are_many = sum(row.is_blank for row in rows) >= max(STEADY_RUN, len(rows) / 3)
    are_missed = not (are_many and len(known) > STEADY_RUN and is_steady(known, 0.75))
    return [
        (row.at, row.values[index])
        for row in rows
        if (row.is_blank and are_missed) or row.values[index] is not None
    ]


def _local_steps(lengths: list[float], step: float) -> list[float]:
    """The step at each value. Stores thin out older samples, so it may change within a file."""
    steps = [step] * (len(lengths) + 1)
    for first in range(len(lengths) - STEADY_RUN + 1):
        run = lengths[first : first + STEADY_RUN]
        if min(run) > GAP_STEPS * step and max(run) <= 1.1 * min(run):
            steps[first : first + STEADY_RUN + 1] = [*run, run[-1]]
    return steps


def _holds(
    own: list[tuple[float, float | None]], steps: list[float], basis: str
) -> Iterator[_Hold]:
    following = [*own[1:], (float("inf"), None)]
    for (at, value), (then, later), step in zip(own, following, steps, strict=False):
        end = then if then - at <= GAP_STEPS * step else at + step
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
    edges: list[float],
    held: list[tuple[_Hold | None, ...]],
    lines: dict[float, int],
    remarks: Remarks,
) -> None:
    gaps, empty, line = [], [], 0
    for (start, end), holds in zip(pairwise(edges), held, strict=True):
        line = lines.get(start, line)
        if start not in lines and not any(holds):
            gaps.append((end - start, line))
        elif start in lines and any(not hold or hold.value is None for hold in holds):
            empty.append(line)
    if gaps:
        longest, line = max(gaps, key=lambda gap: gap[0])
        remarks.notes.append(
            f"Left out {counted(len(gaps), 'gap')}, {lasting(sum(gap[0] for gap in gaps))} in all."
            f" The longest, of {lasting(longest)}, follows line {line}."
        )
    if empty:
        remarks.notes.append(
            f"A value is missing in {counted(len(empty), 'row')}, first on line {min(empty)}."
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
        note = (
            f"A time is repeated in {counted(len(repeats), 'row')}, first on line {min(repeats)}."
        )
        note += " The mean of its values is used." if conflicts else " Each copy counts once."
        if 2 * conflicts > len(rows):
            note += " If the file holds several series, export only one."
        remarks.notes.append(note)
    return rows


def mean_of_known(values: Values) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
