"""MERGED: A study as one HTML page, with no script and no outside file.

Charts as inline SVG. Their colours are the page's classes `s0` to `s5`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from itertools import cycle

from kubepace.common.text import printable
from kubepace.simulate.report import (
    Assumption,
    Comparison,
    Line,
    Measure,
    Row,
    SimulationReport,
    Timeline,
)

COLOURS = 6
WIDTH, HEIGHT = 760, 240
LEFT, RIGHT, TOP, BOTTOM = 64, 744, 12, 200
BAR_WIDTH, BAR_PITCH = 300, 34
_TIME_UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


def escaped(words: str) -> str:
    return escape(printable(words))


class Axis:
    """From zero or below, with round ticks."""

    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        least, most = min(0, *values, 0), max(0, *values, 0)
        span = most - least or 1
        power = math.pow(10, math.floor(math.log10(span / 5)))
        step = next(power * n for n in (1, 2, 5, 10) if span / (power * n) <= 7)
        first, last = math.floor(least / step), math.ceil((least + span) / step)
        self.ticks = [n * step for n in range(first, last + 1)]
        self._start, self._end = start, end

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + share * (self._end - self._start), 1)


def bar_chart(comparison: Comparison, measure: Measure) -> str:
    """Empty if no rule has a value."""
    values = [row.values.get(measure.key) for row in comparison.rows]
    if all(value is None for value in values):
        return ""
    amounts = [0.0, *(value or 0.0 for value in values)]
    scale = BAR_WIDTH / (max(amounts) - min(amounts) or 1.0)
    parts = []
    for index, (row, value) in enumerate(zip(comparison.rows, values, strict=True)):
        y, width = index * BAR_PITCH, abs(value or 0.0) * scale
        # A negative bar reaches left from the zero that all share.
        x = (min(value or 0.0, 0.0) - min(amounts)) * scale
        parts += [
            f'<text y="{y + 12}">{escaped(row.label)}</text>',
            f'<text x="{BAR_WIDTH}" y="{y + 12}" class="end">{measure.show(value)}</text>',
            f'<rect y="{y + 17}" width="{width:.1f}" height="9" x="{x:.1f}"'
            f' class="s{index % COLOURS}"/>',
        ]
    return _svg(measure.label, BAR_WIDTH, len(values) * BAR_PITCH, parts)


def line_chart(timeline: Timeline, colours: Sequence[int]) -> str:
    points = [point for line in timeline.lines for point in line.points]
    end = max((at for at, _ in points), default=0.0)
    seconds, unit = next((each for each in _TIME_UNITS if end >= 3 * each[0]), _TIME_UNITS[-1])
    xs = Axis([end / seconds], LEFT, RIGHT)
    ys = Axis([value for _, value in points if value is not None], BOTTOM, TOP)
    parts = list(_grid(xs, ys))
    parts.append(f'<text x="{(LEFT + RIGHT) // 2}" y="{HEIGHT - 4}" class="mid">{unit}</text>')
    for line, colour in zip(timeline.lines, colours, strict=True):
        path = "".join(_steps(line, seconds, xs, ys))
        parts.append(f'<path d="{path}" class="line s{colour}"/>')
    return _svg(f"{timeline.title}, in {timeline.unit}", WIDTH, HEIGHT, parts)


def _steps(line: Line, seconds: int, xs: Axis, ys: Axis) -> Iterator[str]:
    is_drawing = False
    for at, value in line.points:
        x = xs.at(at / seconds)
        if is_drawing:
            yield f"H{x:g}"
        if value is not None:
            yield f"V{ys.at(value):g}" if is_drawing else f"M{x:g} {ys.at(value):g}"
        is_drawing = value is not None


def _grid(xs: Axis, ys: Axis) -> Iterator[str]:
    for tick in xs.ticks:
        yield f'<text x="{xs.at(tick)}" y="{BOTTOM + 17}" class="mid">{tick:,g}</text>'
    for tick in ys.ticks:
        yield f'<path d="M{LEFT} {ys.at(tick)}H{RIGHT}" class="grid"/>'
        yield f'<text x="{LEFT - 8}" y="{ys.at(tick) + 4}" class="end">{tick:,g}</text>'


def _svg(label: str, width: int, height: int, parts: Sequence[str]) -> str:
    opening = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escaped(label)}">'
    return f"{opening}{''.join(parts)}</svg>"


TITLE = "What kubepace would save"


def report_page(study: SimulationReport) -> str:
    style = files(__package__).joinpath("templates", "report.css").read_text(encoding="utf-8")
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>{TITLE}</title>\n<style>\n{style}</style>",
        f"<header><h1>{TITLE}</h1><p>{escaped(study.subject)}</p></header>",
        f'<ul class="findings">{_items(map(escaped, study.findings))}</ul>',
        *(part for each in study.comparisons for part in _comparison(each)),
    ]
    if study.timelines:
        parts += ["<h2>Over time</h2>", *(_timeline(each, study) for each in study.timelines)]
    parts.append(f"<h2>Assumptions</h2><ul>{_items(map(_assumption, study.assumptions))}</ul>")
    if study.notes:
        parts.append(f"<h2>Notes</h2><ul>{_items(map(escaped, study.notes))}</ul>")
    parts.append(f"<footer>Simulated by kubepace {version('kubepace')}.</footer>\n</html>\n")
    # In ASCII, the page survives a pipe in any encoding.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def _comparison(comparison: Comparison) -> Iterator[str]:
    rows = comparison.rows
    yield f'<h2>{escaped(comparison.title)}</h2><div class="wide"><table><tr><td></td>'
    yield from (f'<th scope="col">{escaped(row.label)}</th>' for row in rows)
    for measure in comparison.measures:
        cells = "".join(f"<td>{_cell(measure, row, rows[0])}</td>" for row in rows)
        yield f'</tr><tr><th scope="row">{escaped(measure.label)}</th>{cells}'
    yield '</tr></table></div><div class="bars">'
    for measure in comparison.measures:
        if measure.key in comparison.charted and (chart := bar_chart(comparison, measure)):
            yield f"<figure><figcaption><b>{escaped(measure.label)}</b></figcaption>{chart}</figure>"
    yield "</div>"


def _cell(measure: Measure, row: Row, first: Row) -> str:
    value, base = row.values.get(measure.key), first.values.get(measure.key)
    shown = measure.show(value)
    # A change of a share, or from what rounds to nothing, would only confuse.
    is_share = "%" in measure.style + measure.label
    if value is None or not base or is_share or measure.show(base) == measure.show(0):
        return shown
    change = value / base - 1
    return f"<small>{change:+,.0%}</small>{shown}" if abs(change) >= 0.005 else shown


def _colours(timeline: Timeline, study: SimulationReport) -> list[int]:
    """A rule's line has the colour of its bars. Other lines take the rest, from the last."""
    ruled = {row.label: n for each in study.comparisons for n, row in enumerate(each.rows)}
    wanted = [ruled.get(line.label) for line in timeline.lines]
    spare = cycle([n for n in reversed(range(COLOURS)) if n not in wanted] or [0])
    return [next(spare) if each is None else each % COLOURS for each in wanted]


def _timeline(timeline: Timeline, study: SimulationReport) -> str:
    colours = _colours(timeline, study)
    legend = "".join(
        f'<span><i class="s{colour}"></i>{escaped(line.label)}</span>'
        for line, colour in zip(timeline.lines, colours, strict=True)
    )
    unit = "" if timeline.unit.lower() in timeline.title.lower() else f" ({timeline.unit})"
    caption = f"<b>{escaped(timeline.title + unit)}</b>{legend}"
    chart = f'<div class="wide">{line_chart(timeline, colours)}</div>'
    return f"<figure><figcaption>{caption}</figcaption>{chart}</figure>"


def _assumption(assumption: Assumption) -> str:
    option = f" <code>{escaped(assumption.option)}</code>" if assumption.option else ""
    return escaped(assumption.text) + option


def _items(markup: Iterable[str]) -> str:
    return "".join(f"\n<li>{each}</li>" for each in markup)
