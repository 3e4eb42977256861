"""MERGED: Sets a LoadScaler against a fixed count, the original's rule, a model of HPA and hindsight.

Puts the scores of a replay of utilisation into a table, a chart and words.

What a replay of utilisation takes for granted.

What a manifest says about the workload that a LoadScaler scales, if it holds that too.
"""

import math
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.loadscaler import MAX_REPLICAS, Direction, LoadScalerSpec
from kubepace.api.units import format_duration, parse_cpu
from kubepace.loadscaler.policy.replica_calculator import target_percent
from kubepace.loadscaler.policy.utilization import Resource, thresholds
from kubepace.simulate.load.replay import (
    FIRST_SAMPLE,
    HPA_TARGET,
    PERIOD,
    FleetSettings,
    HpaModel,
    LoadScalerRule,
    OriginalRule,
    Score,
    foreseen,
    replay,
    without_memory,
)
from kubepace.simulate.load.utilisation import read_utilisation
from kubepace.simulate.report import Comparison, Measure, Row, SimulationReport, Timeline
from kubepace.simulate.series import (
    OnProgress,
    Point,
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
from kubepace.simulate.wording import against, counted, lasting, quoted, saving
from kubepace.trace.input_files import InputError


@dataclass(frozen=True, slots=True)
class Workload:
    replicas: int
    """How many the utilisation was measured on."""
    origin: str
    """How that is known."""
    is_assumed: bool
    cores: float | None
    """What one replica requests."""


def workload_of(spec: LoadScalerSpec, target: Json | None, given: int | None) -> Workload:
    written = (target or {}).get("spec")
    written = written if isinstance(written, dict) else {}
    cores = _request(written, spec.target.container if spec.target else None)
    count = written.get("replicas")
    if given:
        return Workload(given, "as given", False, cores)
    if type(count) is int and 1 <= count <= MAX_REPLICAS:
        return Workload(count, "as the target in the manifest has", False, cores)
    return Workload(spec.replicas.max, "which is replicas.max, for want of a count", True, cores)


def _request(written: Json, container: str | None) -> float | None:
    try:
        containers = written["template"]["spec"]["containers"]
        measured = [each for each in containers if container in (None, each["name"])]
        cores = sum(parse_cpu(each["resources"]["requests"]["cpu"]) for each in measured)
    except (KeyError, TypeError, ValueError):
        return None
    return cores if cores > 0 else None


LABELS = {
    "as_ran": "Fixed count",
    "original": "The original's rule",
    "hpa": "HPA model",
    "kubepace": "kubepace",
    "hindsight": "Hindsight",
}
MEASURES = (
    Measure("replica_hours", "Replica-hours"),
    Measure("saving_percent", "Saving (%)"),
    Measure("overloaded_minutes", "Overload (min)"),
    Measure("peak_replicas", "Peak replicas", ",.0f"),
    Measure("changes", "Changes", ",.0f"),
)


def comparison(scores: dict[str, Score]) -> Comparison:
    fixed = scores["as_ran"].replica_hours
    rows = [
        Row(
            key,
            LABELS[key],
            {
                "replica_hours": score.replica_hours,
                "saving_percent": saving(score.replica_hours, fixed),
                "overloaded_minutes": score.overloaded_minutes,
                "peak_replicas": score.peak,
                "changes": score.actions,
            },
        )
        for key, score in scores.items()
    ]
    return Comparison("load", "Replicas", MEASURES, rows, ("replica_hours", "overloaded_minutes"))


def findings(
    scores: dict[str, Score], series: Series, spec: LoadScalerSpec, workload: Workload
) -> list[str]:
    fixed, hpa, ours, best = (scores[key] for key in ("as_ran", "hpa", "kubepace", "hindsight"))
    hours = ours.replica_hours
    found = [
        f"kubepace holds {hours:,.1f} replica-hours, which is {against(hours, fixed.replica_hours)}"
        f" a fixed {counted(workload.replicas, 'replica')} and"
        f" {against(hours, best.replica_hours)} hindsight.",
        f"It {_overload(ours)} and makes {counted(ours.actions, 'change')}."
        f" The fixed count {_overload(fixed)}.",
        f"Its replica-hours are {against(hours, hpa.replica_hours)} those of the HPA model, which"
        f" {_overload(hpa)} and makes {counted(hpa.actions, 'change')}.",
    ]
    if workload.is_assumed:
        found.append(
            f"The fixed count of {workload.replicas} is only assumed. Give yours with --replicas."
        )
    if best.overloaded_minutes:
        found.append(
            f"For {lasting(60 * best.overloaded_minutes)} the load needs more than replicas.max,"
            f" which is {spec.replicas.max}."
        )
    down = spec.scale_down
    counts = [count or 0 for _, count in ours.counts]
    if down.enabled and counts == sorted(counts) and counts[-1] > spec.replicas.min:
        found.append("It never removes a replica. Higher scaleDown thresholds may let it.")
    return found


def _overload(score: Score) -> str:
    minutes = score.overloaded_minutes
    return f"is overloaded for {lasting(60 * minutes)}" if minutes else "is never overloaded"


def timeline(scores: dict[str, Score], series: Series) -> Timeline:
    steps = {"CPU load": steps_of(series.points)}
    if any(point.memory is not None for point in series.points):
        steps["Memory load"] = steps_of(Point(p.seconds, p.memory) for p in series.points)
    steps |= {LABELS[key]: scores[key].counts for key in ("as_ran", "hpa", "kubepace")}
    lines = [line_of(label, each, series.seconds) for label, each in steps.items()]
    return Timeline("Load and replicas, at their highest in each span", "replicas", lines)


def assume_fleet(remarks: Remarks, workload: Workload, setup: FleetSettings) -> None:
    remarks.assume(
        "replicas",
        workload.replicas,
        f"The load was measured on {counted(workload.replicas, 'replica')} throughout,"
        f" {workload.origin}. It spreads evenly over those that are ready.",
        "--replicas",
    )
    remarks.assume(
        "bounds",
        f"{setup.fewest} to {setup.most}",
        f"Every rule starts with {setup.first}, and holds {setup.fewest} to {setup.most} replicas.",
    )
    remarks.assume(
        "start_up_seconds",
        setup.start_up,
        f"A new replica is paid for at once, is ready after {setup.start_up:g} s, and has its first"
        f" sample {FIRST_SAMPLE:g} s later.",
        "--start-up",
    )
    remarks.assume("sample_seconds", PERIOD, f"Every rule samples and decides each {PERIOD:g} s.")
    is_limited = setup.ceiling == 1
    limit = "A replica cannot use more CPU than it requests"
    if not is_limited:
        limit = "A replica has no CPU limit, since a threshold is at 100% or more"
    remarks.assume(
        "cpu_limited",
        is_limited,
        f"{limit}. Overload is the time for which the load exceeds the ready replicas' requests.",
    )


def assume_rules(
    remarks: Remarks, spec: LoadScalerSpec, hpa_target: float, options: SeriesOptions
) -> None:
    assume_basics(remarks, spec, options.scale)
    remarks.assume(
        "step",
        str(spec.step),
        f"The step is {spec.step}. kubepace {_goes(spec.scale_up, 'up', 'above', 'or')},"
        f" and {_goes(spec.scale_down, 'down', 'under', 'and')}.",
    )
    if options.memory_column is None:
        text = "Memory is not replayed, so no memoryPercent adds a replica or keeps one."
        remarks.assume("memory_column", None, text, "--memory-column")
    remarks.assume(
        "hpa_target_percent",
        hpa_target,
        f"The HPA row is a model of its published algorithm, with a target of {hpa_target:g}% CPU"
        " and its default behaviour.",
    )
    remarks.assume(
        "original",
        "75% up, 5% down",
        "The original's rule adds a replica after 60 s above 75%, and removes one after 120 s under"
        " 5%. It has none of that program's bugs.",
    )
    remarks.assume(
        "hindsight",
        "full replicas",
        "Hindsight holds the fewest replicas that carry the load, with no headroom or start-up.",
    )
    fields = "yieldFor, target.container and marathon"
    text = f"Not modelled: {fields}. Nobody else sets the count, and every replica finds a node."
    remarks.assume("not_modelled", fields, text)
    note_ignored(remarks, "LoadScaler", {"--workers": options.workers != 1})


def _goes(direction: Direction, way: str, side: str, joint: str) -> str:
    levels = [f"{level}% {resource}" for resource, level in thresholds(direction).items()]
    if not levels:
        return f"never goes {way}"
    return f"goes {way} after {format_duration(direction.after)} {side} {f' {joint} '.join(levels)}"


MAX_REPLICA_DAYS = 20_000
"""The operator's rule looks at every replica, so its time grows with both."""


def simulate_load(
    path: str | None,
    name: str,
    spec: LoadScalerSpec,
    target: Json | None,
    options: SeriesOptions,
    on_progress: OnProgress,
) -> SimulationReport:
    workload = workload_of(spec, target, options.replicas)
    if options.memory_column is None:
        spec = _for_cpu_alone(spec)
    elif path is None:
        raise InputError("--memory-column needs a CSV file")
    if path is None:
        series = generated_day(0.7 * workload.replicas * options.scale)
    else:
        series = read_utilisation(path, options, workload.replicas, workload.cores)
    setup, hpa_target = _setup(spec, workload.replicas, options), _hpa_target(spec)
    _check_size(series, setup)
    assume_fleet(series.remarks, workload, setup)
    assume_rules(series.remarks, spec, hpa_target, options)
    points = series.points
    scores = {
        "as_ran": foreseen(points, lambda _: workload.replicas),
        "original": replay(points, OriginalRule(), setup, lambda done: on_progress(0.1 * done)),
        "hpa": replay(
            points, HpaModel(hpa_target), setup, lambda done: on_progress(0.1 + done / 10)
        ),
        "kubepace": replay(
            points, LoadScalerRule(spec), setup, lambda done: on_progress(0.2 + 0.8 * done)
        ),
        "hindsight": foreseen(
            points, lambda need: max(setup.fewest, min(math.ceil(need), setup.most))
        ),
    }
    return SimulationReport(
        kind="load",
        subject=f"{lasting(series.measured_seconds)} of utilisation from {series.name},"
        f" against the LoadScaler {quoted(name)}",
        findings=findings(scores, series, spec, workload),
        comparisons=[comparison(scores)],
        assumptions=series.remarks.assumptions,
        notes=series.remarks.notes,
        timelines=[timeline(scores, series)],
    )


def _for_cpu_alone(spec: LoadScalerSpec) -> LoadScalerSpec:
    if any(not direction.cpu_percent for direction in spec.directions):
        raise InputError(
            "The LoadScaler scales up or down by memory alone; name its column with --memory-column"
        )
    return without_memory(spec)


def _setup(spec: LoadScalerSpec, replicas: int, options: SeriesOptions) -> FleetSettings:
    up, bounds = spec.scale_up, spec.replicas
    # With use held to the request, these thresholds could never be passed.
    may_burst = (up.cpu_percent or 0) >= 100 or (up.saturated_cpu_percent or 0) > 100
    first = max(bounds.min, min(replicas, bounds.max))
    return FleetSettings(
        first, bounds.min, bounds.max, options.start_up, math.inf if may_burst else 1.0
    )


def _hpa_target(spec: LoadScalerSpec) -> float:
    """What the LoadScaler itself would size for."""
    has_aim = spec.target_cpu_percent or Resource.CPU in thresholds(spec.scale_up)
    return target_percent(spec, Resource.CPU) if has_aim else HPA_TARGET


def _check_size(series: Series, setup: FleetSettings) -> None:
    check_length(series)
    if series.measured_seconds < 4 * PERIOD or not foreseen(series.points, math.ceil).counts:
        raise InputError(f"{series.name}: it covers under a minute; check --time-unit and --step")
    replicas = max(setup.first, min(setup.most, math.ceil(2 * max(series.demands))))
    if replicas * series.measured_seconds > MAX_REPLICA_DAYS * 86_400:
        raise InputError(
            f"{series.name}: {lasting(series.measured_seconds)} on up to {replicas:,} replicas is"
            f" over the limit of {MAX_REPLICA_DAYS:,} replica-days. Replay a part of it"
        )
