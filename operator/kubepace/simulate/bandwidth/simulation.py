"""The comparison of a BandwidthPool with simple baselines, and the reader of traffic from CSV."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from kubepace.api.bandwidthpool import BandwidthPoolSpec
from kubepace.api.units import format_duration, format_money, format_rate
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier, steady_loads
from kubepace.bandwidthpool.policy.tiering.model import ENFORCEMENT_DELAY_SECONDS, Tier, format_load
from kubepace.common.text import plural, quoted
from kubepace.simulate.bandwidth import replay
from kubepace.simulate.csvfile.reader import MAX_MIB, Column, CsvReader
from kubepace.simulate.csvfile.records import NUMBER
from kubepace.simulate.csvfile.spans import IDENTIFIER, Span
from kubepace.simulate.csvfile.table import TRAFFIC, Table
from kubepace.simulate.report import (
    Assumption,
    Comparison,
    Measure,
    OnProgress,
    Row,
    Sentences,
    SimulationReport,
    compared,
    listed,
    progress_between,
    rough_duration,
    saving_percent,
)
from kubepace.simulate.series import (
    Point,
    Remarks,
    Series,
    SeriesOptions,
    generated_day,
    reading,
    with_starts,
)

_IN = re.compile(r"receiv|recv|ingress|inbound|incoming|download|\b(rx|(net|network)?in\b)")
_OUT = re.compile(
    r"transmit|sent|egress|outbound|outgoing|upload|\b(tx|send|trans\b|(net|network)?out\b)"
)
_EITHER = re.compile(r"\bnet|traffic|bandwidth")
_OTHER = re.compile(r"disk|packet|pck|pkt|err|drop|cpu|mem|swap|paging|cmp|mcst|limit|capacity")
_NOT_TRAFFIC = re.compile(r"(?<![a-z])(disk|packets?|errors?|cpu|memory)(?![a-z])")
_LABELS = {
    "as_ran": "Top tier throughout",
    "original": "Threshold rule",
    "kubepace": "kubepace",
    "hindsight": "Hindsight",
}
_MEASURES = (
    Measure("cost", "Cost", ",.2f"),
    Measure("saving_percent", "Saving (%)"),
    Measure("unserved_percent", "Traffic lost (%)", ".2f"),
    Measure("throttled_minutes", "Throttled (min)"),
    Measure("changes", "Changes of tier", ",.0f"),
)
_SAMPLING = replay.Sampling()
_NOT_MODELLED = "phaseLabel, groups, metrics, enforcement, onChange, onStart and onEnd"
_MODEL: Sentences = {
    ("sample_seconds", _SAMPLING.seconds): "A rule sees the traffic that its tier let through, as"
    f" means over {_SAMPLING.seconds:g} s that arrive {_SAMPLING.delay:g} s late. A change of tier"
    f" takes {ENFORCEMENT_DELAY_SECONDS:g} s.",
    ("backlog", False): "Traffic above the tier is lost, and is not sent later.",
    ("original", "90% up, 80% down"): "The threshold rule goes to the top tier when traffic fills"
    " 90% of the current one, and down to the smallest that the traffic fills to under 80%.",
    ("hindsight", "peak of each period"): "Hindsight holds, for each period, the cheapest tier that"
    " carries its peak. A rule can cost less, chiefly by losing traffic.",
    ("not_modelled", _NOT_MODELLED): f"Not modelled: {_NOT_MODELLED}. The traffic has no phases,"
    " and every change of tier succeeds.",
}


def simulate_bandwidth(
    path: str | None,
    name: str,
    spec: BandwidthPoolSpec,
    options: SeriesOptions,
    on_progress: OnProgress,
) -> SimulationReport:
    """Replay the traffic in a CSV file or, with no path, a generated day."""
    top = max((Tier(tier.rate, tier.price) for tier in spec.tiers), key=lambda each: each.rate)
    peak = 0.8 * top.rate * options.scale
    series = generated_day(peak) if path is None else read_traffic(path, options)
    series.check_length()
    settings, points = replay.pool_settings(spec, options.workers), series.points
    _assume(series.remarks, spec, settings, options)

    def under(
        policy: replay.Policy, steady: replay.SteadyLoads, start: float, end: float
    ) -> replay.Outcome:
        show = progress_between(on_progress, start, end)
        return replay.replay(
            points, replay.SimulatedPool(policy, settings), _SAMPLING, show, steady
        )

    outcomes = {
        "as_ran": replay.in_hindsight(points, [top], settings.period),
        "original": under(replay.original_rule, replay.original_steady_loads, 0, 0.2),
        "kubepace": under(choose_tier, steady_loads, 0.2, 1),
        "hindsight": replay.in_hindsight(points, settings.tiers, settings.period),
    }
    demanded = sum((point.demand or 0) * point.seconds for point in points)
    figures = {key: _figures(each, demanded, options.workers) for key, each in outcomes.items()}
    baseline = figures["as_ran"]["cost"]
    rows = [
        Row(key, _LABELS[key], each | {"saving_percent": saving_percent(each["cost"], baseline)})
        for key, each in figures.items()
    ]
    charted = "cost", "unserved_percent"
    lines = {"Traffic": [(start, point.demand) for start, point in with_starts(points)]}
    lines |= {_LABELS[key]: outcomes[key].rates for key in ("as_ran", "original", "kubepace")}
    return SimulationReport(
        kind="bandwidth",
        subject=f"{rough_duration(series.measured_seconds)} of traffic from {series.name},"
        f" against the BandwidthPool {quoted(name)}",
        findings=[*_findings(figures), *_warnings(series, spec, top)],
        comparisons=[Comparison("bandwidth", "Bandwidth", _MEASURES, rows, charted)],
        assumptions=series.remarks.assumptions,
        notes=series.remarks.notes,
        timelines=[series.timeline("A worker's traffic and tier", "Mbit/s", lines, 10**6)],
    )


def _figures(outcome: replay.Outcome, demanded: float, workers: int) -> dict[str, float]:
    lost = max(0.0, 1 - outcome.carried / demanded) if demanded else 0.0
    return {
        "cost": float(f"{outcome.paid * workers:.10g}"),
        "unserved_percent": round(100 * lost, 6),
        "throttled_minutes": outcome.throttled_seconds / 60,
        "changes": len(outcome.rates) - 1,
    }


def _findings(figures: dict[str, dict[str, float]]) -> Iterator[str]:
    top, simple, ours, best = (figures[key] for key in _LABELS)
    cost, loss = ours["cost"], "no traffic"
    if minutes := ours["throttled_minutes"]:
        loss = f"{ours['unserved_percent']:.2f}% of the traffic"
        loss += f", is throttled for {rough_duration(60 * minutes)}"
    yield (
        f"kubepace costs {cost:,.2f}, which is {compared(cost, top['cost'])} the top tier"
        f" throughout and {compared(cost, best['cost'])} hindsight."
    )
    yield f"It loses {loss}, and changes tier {plural(ours['changes'], 'time')}."
    yield (
        f"Its cost is {compared(cost, simple['cost'])} that of a simple threshold rule, which loses"
        f" {simple['unserved_percent']:.2f}%."
    )


def _warnings(series: Series, spec: BandwidthPoolSpec, top: Tier) -> Iterator[str]:
    peak, lowest = max(series.demands), min(tier.rate for tier in spec.tiers)
    if peak > top.rate:
        yield (
            f"The traffic peaks at {format_load(peak)}, above even the top tier of"
            f" {format_rate(top.rate)}, so every rule loses some."
        )
    if peak < lowest / 2:
        yield (
            f"The traffic peaks at only {format_load(peak)}, so the lowest tier of"
            f" {format_rate(lowest)} would do throughout. If that is a surprise, check --unit."
        )
    if series.seconds < 10 * spec.billing_period:
        yield "The data covers under ten billing periods, so the first tier weighs heavily."


def _assume(
    remarks: Remarks, spec: BandwidthPoolSpec, settings: replay.PoolSettings, options: SeriesOptions
) -> None:
    remarks.assume_scale_and_mode(options.scale, spec)
    merged = f", in place of the manifest's {len(spec.groups)} groups" if spec.groups[1:] else ""
    text = f"There is one group of {plural(options.workers, 'worker')}{merged}."
    text += " Each worker has the whole traffic, so quorumPercent plays no part."
    remarks.assume("workers", options.workers, text, "--workers")
    tiers = sorted(spec.tiers, key=lambda tier: tier.rate)
    prices = listed([f"{format_rate(each.rate)} at {format_money(each.price)}" for each in tiers])
    remarks.assume("tiers", prices, f"The tiers are {prices}, for one worker and one period.")
    text = f"A billing period lasts {format_duration(settings.period)}."
    text += " One that has begun is paid in full, and each change of tier begins one."
    remarks.assume("billing_period_seconds", settings.period, text)
    first = format_rate(settings.first.rate)
    text = f"The strategy is {spec.strategy}, and the group starts at {first}."
    remarks.assume("strategy", str(spec.strategy), text)
    if spec.budget is not None:
        allowed = listed([format_rate(tier.rate) for tier in settings.tiers])
        text = f"The budget of {format_money(spec.budget)} a period allows {allowed}."
        text += " The cheapest tier is always allowed, and the top-tier baseline has no budget."
        remarks.assume("budget", float(spec.budget), text)
    remarks.assumptions += (Assumption(key, value, text) for (key, value), text in _MODEL.items())
    remarks.note_ignored("BandwidthPool", options, "replicas", "memory_column", "start_up")


def read_traffic(path: str, options: SeriesOptions) -> Series:
    """Read the largest of the chosen columns, such as in and out, in bits a second."""
    with reading(path, MAX_MIB) as text:
        reader = CsvReader(text, options)
        chosen, why = reader.choose("traffic", _likely_columns, _NOT_TRAFFIC)
        labels = listed([reader.table.label(column) for column in chosen])
        largest = "the largest of " if chosen[1:] else ""
        reader.assume_columns(chosen, f"The traffic is {largest}{labels}, {why}.")
        spans, bases = reader.read([Column(column, TRAFFIC, options.unit) for column in chosen])
    points = [
        Point(span.seconds, rate and options.scale * rate)
        for span, rate in zip(spans, _largest(spans), strict=True)
    ]
    # One direction may outlast the other by a moment, which must not start a billing period.
    while points and points[-1].demand is None and any(spans[len(points) - 1].values):
        points.pop()
    series = reader.series(path, points)
    demands = series.demands
    rises = sum(later > earlier for earlier, later in pairwise(demands))
    if "counter" not in bases and rises >= max(10, 0.95 * len(demands) - 1):
        reader.remarks.notes.append(
            "The traffic rises from row to row. If it is a running total, give --unit B/counter."
        )
    return series


def _likely_columns(table: Table, columns: list[int]) -> list[int]:
    """Return one column, or one for each direction, or none if the headings are unclear."""
    words = {
        column: re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", table.headings[column]).lower()
        for column in columns
        if not IDENTIFIER.fullmatch(table.headings[column])
    }
    incoming, outgoing, either = (
        [c for c, text in words.items() if pattern.search(text) and not _OTHER.search(text)]
        for pattern in (_IN, _OUT, _EITHER)
    )
    if len(pair := _narrowed(table, incoming, outgoing)) == 2:
        return pair
    found = {*incoming, *outgoing, *either}
    if len(incoming) == len(outgoing) == 1 or len(found) == 1 == len(words):
        return sorted({*incoming, *outgoing} or found)
    return [c for c in found if not _is_label(table, c)] if found == {*either[:1]} else []


def _is_label(table: Table, column: int) -> bool:
    """Detect one whole number throughout, with no unit, which names a network or its speed."""
    first, *others = table.cells(column) - {""}
    return first.isdecimal() and not others and not TRAFFIC.search(table.headings[column])


def _narrowed(table: Table, incoming: list[int], outgoing: list[int]) -> list[int]:
    """Pass over amounts beside rates, rounded copies of raw values, loopback and idle devices."""

    def numbers(column: int) -> Iterator[re.Match[str]]:
        return filter(None, (NUMBER.fullmatch(row.cell(column)) for row in table.rows))

    def is_rate(column: int) -> bool:
        first = next(numbers(column), None)
        unit = (first and first[3]) or ""
        return bool(TRAFFIC.search(table.headings[column]) or TRAFFIC.parse(unit))

    tests: list[Callable[[int], object]] = [
        is_rate,
        lambda column: "(RAW)" in table.headings[column],
        lambda column: not re.search(r"\blo\b", table.headings[column]),
        lambda column: any(re.search("[1-9]", number[1]) for number in numbers(column)),
    ]
    for test in tests:
        incoming, outgoing = ([*filter(test, each)] or each for each in (incoming, outgoing))
    return sorted({*incoming, *outgoing}) if len(incoming) == len(outgoing) == 1 else []


def _largest(spans: list[Span]) -> Iterator[float | None]:
    """Yield the largest value of each span.

    Where a column is unknown, another counts only if it is above that one's nearest values.
    So a peak is never dropped, and a quiet direction never stands in for a busy one.
    """

    def latest(earlier: float | None, later: float | None) -> float | None:
        return earlier if later is None else later

    nearest = []
    for column in zip(*(span.values for span in spans), strict=True):
        nearest += [[*accumulate(column, latest)], [*accumulate(column[::-1], latest)][::-1]]
    for span, around in zip(spans, zip(*nearest, strict=True), strict=True):
        known = max((value for value in span.values if value is not None), default=None)
        yield known if known is not None and known >= max(x or 0 for x in around) else None
