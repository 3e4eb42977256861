"""Draws idle node-hours against added wait, as SVG."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.power.curves import Point
from kubepace.api.units import format_duration
from kubepace.simulate.report import Axis

WIDTH, HEIGHT = 560, 360
LEFT, RIGHT, TOP, BOTTOM = 70, 540, 36, 310
COLOURS = ("#666666", "#0072b2", "#d55e00", "#009e73", "#cc79a7")


def draw(title: str, points: Sequence[Point]) -> str:
    xs = Axis([1, *(point.wait for point in points)], LEFT, RIGHT)
    ys = Axis([1, *(point.idle_hours for point in points)], BOTTOM, TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(LEFT, 20, title, 'font-weight="bold"'),
        *_grid(xs, ys),
    ]
    for index, rule in enumerate(dict.fromkeys(point.rule for point in points)):
        colour = COLOURS[index]
        curve = sorted((p for p in points if p.rule == rule), key=lambda p: p.idle_time)
        spots = [(xs.at(point.wait), ys.at(point.idle_hours)) for point in curve]
        line = " ".join(f"{x},{y}" for x, y in spots)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}"/>')
        parts.append(_text(RIGHT - 80, TOP + 18 * (index + 1), rule, f'fill="{colour}"'))
        style = f'fill="{colour}" font-size="10"' + (' text-anchor="end"' if index else "")
        for (x, y), point in zip(spots, curve, strict=True):
            parts.append(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>')
            label = (x - 5, y + 12) if index else (x + 5, y - 5)
            parts.append(_text(*label, format_duration(point.idle_time), style))
    return "\n".join([*parts, "</svg>\n"])


def _grid(xs: Axis, ys: Axis) -> Iterator[str]:
    middle = 'text-anchor="middle"'
    for tick in xs.ticks:
        yield f'<path d="M{xs.at(tick)} {TOP}V{BOTTOM}" stroke="#e5e5e5"/>'
        yield _text(xs.at(tick), BOTTOM + 16, f"{tick:,g}", middle)
    for tick in ys.ticks:
        yield f'<path d="M{LEFT} {ys.at(tick)}H{RIGHT}" stroke="#e5e5e5"/>'
        yield _text(LEFT - 6, ys.at(tick) + 4, f"{tick:,g}", 'text-anchor="end"')
    yield _text((LEFT + RIGHT) // 2, HEIGHT - 12, "Added wait of a job, in seconds", middle)
    yield _text(-(TOP + BOTTOM) // 2, 16, "Idle node-hours", f'{middle} transform="rotate(-90)"')


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'
