"""MERGED: Sets a BandwidthPool against the top tier, the original's rule and hindsight.

What a replay of traffic takes for granted.
"""

from kubepace.api.bandwidthpool import BandwidthPoolSpec
from kubepace.api.units import format_duration, format_money, format_rate
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.bandwidthpool.policy.tiering.model import ENFORCEMENT_DELAY_SECONDS, Tier, format_load
from kubepace.simulate.bandwidth.replay import (
    Outcome,
    PoolSettings,
    Sampling,
    SimulatedPool,
    in_hindsight,
    original_rule,
    pool_settings,
    replay,
)
from kubepace.simulate.bandwidth.traffic import read_traffic
from kubepace.simulate.report import Comparison, Measure, Row, SimulationReport, Timeline
from kubepace.simulate.series import (
    OnProgress,
    Remarks,
    Series,
    SeriesOptions,
    assume_basics,
    check_length,
    generated_day,
    line_of,
    note_ignored,
    steps_of,
)
from kubepace.simulate.wording import against, counted, lasting, listed, quoted, saving


def assume_model(
    remarks: Remarks, spec: BandwidthPoolSpec, terms: PoolSettings, options: SeriesOptions
) -> None:
    assume_basics(remarks, spec, options.scale)
    merged = f", in place of the manifest's {len(spec.groups)} groups" if spec.groups[1:] else ""
    remarks.assume(
        "workers",
        options.workers,
        f"There is one group of {counted(options.workers, 'worker')}{merged}."
        " Each worker has the whole traffic, so quorumPercent plays no part.",
        "--workers",
    )
    tiers = sorted(spec.tiers, key=lambda tier: tier.rate)
    prices = listed([f"{format_rate(each.rate)} at {format_money(each.price)}" for each in tiers])
    remarks.assume("tiers", prices, f"The tiers are {prices}, for one worker and one period.")
    remarks.assume(
        "billing_period_seconds",
        terms.period,
        f"A period lasts {format_duration(terms.period)}. One that has begun is paid in full,"
        " and each change of tier begins one.",
    )
    first = format_rate(terms.first.rate)
    text = f"The strategy is {spec.strategy}, and the group starts at {first}."
    remarks.assume("strategy", str(spec.strategy), text)
    if spec.budget is not None:
        allowed = listed([format_rate(offer.rate) for offer in terms.tiers])
        remarks.assume(
            "budget",
            float(spec.budget),
            f"The budget of {format_money(spec.budget)} a period leaves {allowed} to every row"
            " but the first. The cheapest tier is always allowed.",
        )
    _assume_rules(remarks)
    ignored = {
        "--replicas": options.replicas is not None,
        "--memory-column": options.memory_column is not None,
        "--start-up": options.start_up != SeriesOptions().start_up,
    }
    note_ignored(remarks, "BandwidthPool", ignored)


def _assume_rules(remarks: Remarks) -> None:
    sampling = Sampling()
    remarks.assume(
        "sample_seconds",
        sampling.seconds,
        f"A rule sees what its tier let through, as means over {sampling.seconds:g} s that arrive"
        f" {sampling.delay:g} s late. An order takes {ENFORCEMENT_DELAY_SECONDS:g} s.",
    )
    remarks.assume("backlog", False, "Traffic above the tier is lost, and is not sent later.")
    remarks.assume(
        "original",
        "90% up, 80% down",
        "The original's rule goes to the top tier at 90% of the one held, and down to the smallest"
        " that the load fills to under 80%. It has none of that program's bugs.",
    )
    remarks.assume(
        "hindsight",
        "peak of each period",
        "Hindsight holds, for each period, the cheapest tier that carries its peak."
        " A rule can cost less, chiefly by losing traffic.",
    )
    fields = "phaseLabel, groups, metrics, enforcement, onChange, onStart and onEnd"
    remarks.assume(
        "not_modelled",
        fields,
        f"Not modelled: {fields}. The traffic has no phases, and every order succeeds.",
    )


LABELS = {
    "as_ran": "Top tier throughout",
    "original": "The original's rule",
    "kubepace": "kubepace",
    "hindsight": "Hindsight",
}
MEASURES = (
    Measure("cost", "Cost", ",.2f"),
    Measure("saving_percent", "Saving (%)"),
    Measure("unserved_percent", "Traffic lost (%)", ".2f"),
    Measure("throttled_minutes", "Throttled (min)"),
    Measure("changes", "Changes of tier", ",.0f"),
)
ORIGINALS_SHARE_OF_TIME = 0.2


def simulate_bandwidth(
    path: str | None,
    name: str,
    spec: BandwidthPoolSpec,
    options: SeriesOptions,
    on_progress: OnProgress,
) -> SimulationReport:
    top = max((Tier(tier.rate, tier.price) for tier in spec.tiers), key=lambda each: each.rate)
    if path is None:
        series = generated_day(0.8 * top.rate * options.scale)
    else:
        series = read_traffic(path, options)
    check_length(series)
    terms, points, part = (
        pool_settings(spec, options.workers),
        series.points,
        ORIGINALS_SHARE_OF_TIME,
    )
    assume_model(series.remarks, spec, terms, options)
    outcomes = {
        "as_ran": in_hindsight(points, [top], terms.period),
        "original": replay(
            points,
            SimulatedPool(original_rule, terms),
            on_progress=lambda done: on_progress(part * done),
        ),
        "kubepace": replay(
            points,
            SimulatedPool(choose_tier, terms),
            on_progress=lambda done: on_progress(part + (1 - part) * done),
        ),
        "hindsight": in_hindsight(points, terms.tiers, terms.period),
    }
    demanded = sum((point.demand or 0) * point.seconds for point in points)
    figures = {
        key: _figures(outcome, demanded, options.workers) for key, outcome in outcomes.items()
    }
    rows = [
        Row(
            key,
            LABELS[key],
            each | {"saving_percent": saving(each["cost"], figures["as_ran"]["cost"])},
        )
        for key, each in figures.items()
    ]
    return SimulationReport(
        kind="bandwidth",
        subject=f"{lasting(series.measured_seconds)} of traffic from {series.name},"
        f" against the BandwidthPool {quoted(name)}",
        findings=_findings(figures) + _warnings(series, spec, top),
        comparisons=[
            Comparison("bandwidth", "Bandwidth", MEASURES, rows, ("cost", "unserved_percent"))
        ],
        assumptions=series.remarks.assumptions,
        notes=series.remarks.notes,
        timelines=[_timeline(series, outcomes)],
    )


def _figures(outcome: Outcome, demanded: float, workers: int) -> dict[str, float]:
    lost = max(0.0, 1 - outcome.carried / demanded) if demanded else 0.0
    return {
        "cost": float(f"{outcome.paid * workers:.10g}"),
        "unserved_percent": round(100 * lost, 6),
        "throttled_minutes": outcome.throttled_seconds / 60,
        "changes": outcome.changes,
    }


def _findings(figures: dict[str, dict[str, float]]) -> list[str]:
    top, original, ours, best = (figures[key] for key in LABELS)
    loss = "It loses no traffic"
    if ours["throttled_minutes"]:
        loss = (
            f"It loses {ours['unserved_percent']:.2f}% of the traffic, being throttled for"
            f" {lasting(60 * ours['throttled_minutes'])}"
        )
    return [
        f"kubepace costs {ours['cost']:,.2f}, which is {against(ours['cost'], top['cost'])} the top"
        f" tier throughout and {against(ours['cost'], best['cost'])} hindsight.",
        f"{loss}, and changes tier {counted(int(ours['changes']), 'time')}.",
        f"Its cost is {against(ours['cost'], original['cost'])} that of the original's rule,"
        f" which loses {original['unserved_percent']:.2f}%.",
    ]


def _warnings(series: Series, spec: BandwidthPoolSpec, top: Tier) -> list[str]:
    peak, lowest = max(series.demands), min(tier.rate for tier in spec.tiers)
    found = []
    if peak > top.rate:
        found.append(
            f"The traffic peaks at {format_load(peak)}, above even the top tier of"
            f" {format_rate(top.rate)}, so every row loses some."
        )
    if peak < lowest / 2:
        found.append(
            f"The traffic peaks at only {format_load(peak)}, so the lowest tier of"
            f" {format_rate(lowest)} would do throughout. If that is a surprise, check --unit."
        )
    if series.seconds < 10 * spec.billing_period:
        found.append("The data covers under ten billing periods, so the first tier weighs heavily.")
    return found


def _timeline(series: Series, outcomes: dict[str, Outcome]) -> Timeline:
    steps = {"Traffic": steps_of(series.points)} | {
        LABELS[key]: outcomes[key].rates for key in ("as_ran", "original", "kubepace")
    }
    lines = [line_of(label, each, series.seconds, 10**6) for label, each in steps.items()]
    return Timeline("A worker's traffic and tier, at their highest in each span", "Mbit/s", lines)
