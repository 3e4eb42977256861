"""The comparison of a LoadScaler with a fixed count, HPA, a simple rule and hindsight."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kubepace.api.base import Json
from kubepace.api.loadscaler import MAX_REPLICAS, Direction, LoadScalerSpec
from kubepace.api.units import format_duration, parse_cpu
from kubepace.common.text import plural, quoted
from kubepace.loadscaler.policy.replica_calculator import target_percent
from kubepace.loadscaler.policy.utilization import Resource, thresholds
from kubepace.simulate.load import replay
from kubepace.simulate.load.replay import FIRST_SAMPLE, PERIOD, FleetSettings, Score
from kubepace.simulate.load.utilisation import read_utilisation
from kubepace.simulate.report import (
    Assumption,
    Comparison,
    Measure,
    OnProgress,
    Row,
    Sentences,
    SimulationReport,
    compared,
    progress_between,
    rough_duration,
    saving_percent,
)
from kubepace.simulate.series import Remarks, Series, SeriesOptions, generated_day, with_starts
from kubepace.trace.input_files import InputError

MAX_REPLICA_DAYS = 20_000
"""The operator's policy reads every replica's sample, so its time grows with days and replicas."""
_LABELS = {
    "as_ran": "Fixed count",
    "original": "Threshold rule",
    "hpa": "HPA model",
    "kubepace": "kubepace",
    "hindsight": "Hindsight",
}
_MEASURES = (
    Measure("replica_hours", "Replica-hours"),
    Measure("saving_percent", "Saving (%)"),
    Measure("overloaded_minutes", "Overload (min)"),
    Measure("peak_replicas", "Peak replicas", ",.0f"),
    Measure("changes", "Changes", ",.0f"),
)
_NOT_MODELLED = "yieldFor, target.container and marathon"
_MODEL: Sentences = {
    ("original", "75% up, 5% down"): "The threshold rule adds a replica after 60 s above 75%, and"
    " removes one after 120 s under 5%.",
    ("hindsight", "full replicas"): "Hindsight holds the fewest replicas that carry the load, with"
    " no headroom or start-up.",
    ("not_modelled", _NOT_MODELLED): f"Not modelled: {_NOT_MODELLED}. Nobody else sets the count,"
    " and every replica finds a node.",
}


class _Workload(NamedTuple):
    """The count that the utilisation was measured on, how it is known, and a replica's request."""

    replicas: int
    origin: str | None
    cores: float | None


def simulate_load(
    path: str | None,
    name: str,
    spec: LoadScalerSpec,
    target: Json | None,
    options: SeriesOptions,
    on_progress: OnProgress,
) -> SimulationReport:
    """Replay the utilisation in a CSV file or, with no path, a generated day."""
    workload = _workload(spec, target, options.replicas)
    if options.memory_column is None:
        if any(not direction.cpu_percent for direction in spec.directions):
            raise InputError("The LoadScaler scales by memory alone, which needs --memory-column")
        spec = replay.without_memory(spec)
    elif path is None:
        raise InputError("--memory-column needs a CSV file")
    if path is None:
        series = generated_day(0.7 * workload.replicas * options.scale)
    else:
        series = read_utilisation(path, options, workload.replicas, workload.cores)
    fleet, points = _fleet(spec, workload.replicas, options), series.points
    _check_size(series, fleet)
    # HPA aims at the utilisation that the LoadScaler itself would size for.
    has_target = spec.target_cpu_percent or Resource.CPU in thresholds(spec.scale_up)
    hpa_target = target_percent(spec, Resource.CPU) if has_target else replay.HPA_TARGET
    _assume_fleet(series.remarks, workload, fleet)
    _assume_rules(series.remarks, spec, hpa_target, options)

    def under(rule: replay.ScalingRule, start: float, end: float) -> Score:
        return replay.replay(points, rule, fleet, progress_between(on_progress, start, end))

    scores = {
        "as_ran": replay.in_hindsight(points, lambda _: workload.replicas),
        "original": under(replay.OriginalRule(), 0, 0.1),
        "hpa": under(replay.HpaModel(hpa_target), 0.1, 0.2),
        "kubepace": under(replay.LoadScalerRule(spec), 0.2, 1),
        "hindsight": replay.in_hindsight(points, lambda need: fleet.bounded(math.ceil(need))),
    }
    rows = [_row(key, score, scores["as_ran"]) for key, score in scores.items()]
    charted = "replica_hours", "overloaded_minutes"
    lines = {"CPU load": [(start, point.demand) for start, point in with_starts(points)]}
    if any(point.memory is not None for point in points):
        lines["Memory load"] = [(start, point.memory) for start, point in with_starts(points)]
    lines |= {_LABELS[key]: scores[key].counts for key in ("as_ran", "hpa", "kubepace")}
    return SimulationReport(
        kind="load",
        subject=f"{rough_duration(series.measured_seconds)} of utilisation from {series.name},"
        f" against the LoadScaler {quoted(name)}",
        findings=list(_findings(scores, spec, workload)),
        comparisons=[Comparison("load", "Replicas", _MEASURES, rows, charted)],
        assumptions=series.remarks.assumptions,
        notes=series.remarks.notes,
        timelines=[series.timeline("Load and replicas", "replicas", lines)],
    )


def _workload(spec: LoadScalerSpec, target: Json | None, given: int | None) -> _Workload:
    written = (target or {}).get("spec")
    written = written if isinstance(written, dict) else {}
    cores = _request(written, spec.target.container if spec.target else None)
    if given:
        if given > MAX_REPLICAS:
            raise InputError(f"--replicas must be at most {MAX_REPLICAS:,}")
        return _Workload(given, "as given", cores)
    if type(count := written.get("replicas")) is int and 1 <= count <= MAX_REPLICAS:
        return _Workload(count, "as the target in the manifest has", cores)
    return _Workload(spec.replicas.max, None, cores)


def _request(written: Json, container: str | None) -> float | None:
    try:
        containers = written["template"]["spec"]["containers"]
        measured = [each for each in containers if container in (None, each["name"])]
        cores = sum(parse_cpu(each["resources"]["requests"]["cpu"]) for each in measured)
    except (KeyError, TypeError, ValueError):
        return None
    return cores if cores > 0 else None


def _fleet(spec: LoadScalerSpec, replicas: int, options: SeriesOptions) -> FleetSettings:
    up, fewest, most = spec.scale_up, spec.replicas.min, spec.replicas.max
    # If use were limited to the request, these thresholds could never be passed.
    may_burst = (up.cpu_percent or 0) >= 100 or (up.saturated_cpu_percent or 0) > 100
    first = max(fewest, min(replicas, most))
    return FleetSettings(first, fewest, most, options.start_up, math.inf if may_burst else 1.0)


def _check_size(series: Series, fleet: FleetSettings) -> None:
    series.check_length()
    seconds = series.measured_seconds
    if seconds < 4 * PERIOD or not replay.in_hindsight(series.points, math.ceil).counts:
        raise InputError(f"{series.name}: it covers under a minute; check --time-unit and --step")
    replicas = max(fleet.first, min(fleet.most, math.ceil(2 * max(series.demands))))
    if replicas * seconds > MAX_REPLICA_DAYS * 86_400:
        raise InputError(
            f"{series.name}: {rough_duration(seconds)} on up to {replicas:,} replicas is over the"
            f" limit of {MAX_REPLICA_DAYS:,} replica-days. Replay a part of it"
        )


def _row(key: str, score: Score, fixed: Score) -> Row:
    saved = saving_percent(score.replica_hours, fixed.replica_hours)
    values = score.replica_hours, saved, score.overloaded_minutes, score.peak, score.actions
    return Row(key, _LABELS[key], dict(zip((each.key for each in _MEASURES), values, strict=True)))


def _findings(scores: dict[str, Score], spec: LoadScalerSpec, workload: _Workload) -> Iterator[str]:
    fixed, hpa, ours, best = (scores[key] for key in ("as_ran", "hpa", "kubepace", "hindsight"))
    hours, count = ours.replica_hours, plural(workload.replicas, "replica")
    yield (
        f"kubepace holds {hours:,.1f} replica-hours, {compared(hours, fixed.replica_hours)} a fixed"
        f" {count} and {compared(hours, best.replica_hours)} hindsight."
    )
    changes = plural(ours.actions, "change")
    yield f"It {_overload(ours)} and makes {changes}. The fixed count {_overload(fixed)}."
    yield (
        f"Its replica-hours are {compared(hours, hpa.replica_hours)} those of the HPA model, which"
        f" {_overload(hpa)} and makes {plural(hpa.actions, 'change')}."
    )
    if workload.origin is None:
        yield f"The fixed count of {workload.replicas} is only assumed. Give yours with --replicas."
    if best.overloaded_seconds:
        span = rough_duration(best.overloaded_seconds)
        yield f"For {span} the load needs more than replicas.max, which is {spec.replicas.max}."
    counts = [count or 0 for _, count in ours.counts]
    if spec.scale_down.enabled and counts == sorted(counts) and counts[-1] > spec.replicas.min:
        yield "It never removes a replica. Higher scaleDown thresholds may let it."


def _overload(score: Score) -> str:
    seconds = score.overloaded_seconds
    return f"is overloaded for {rough_duration(seconds)}" if seconds else "is never overloaded"


def _assume_fleet(remarks: Remarks, workload: _Workload, fleet: FleetSettings) -> None:
    origin = workload.origin or "which is replicas.max, since no count was given"
    text = f"The load was measured on {plural(workload.replicas, 'replica')} throughout, {origin}."
    text += " It spreads evenly over those that are ready."
    remarks.assume("replicas", workload.replicas, text, "--replicas")
    bounds = f"{fleet.fewest} to {fleet.most}"
    text = f"Every rule starts with {fleet.first}, and holds {bounds} replicas."
    remarks.assume("bounds", bounds, text)
    text = f"A new replica is paid for at once, is ready after {fleet.start_up:g} s,"
    text += f" and has its first sample {FIRST_SAMPLE:g} s later."
    remarks.assume("start_up_seconds", fleet.start_up, text, "--start-up")
    remarks.assume("sample_seconds", PERIOD, f"Every rule samples and decides each {PERIOD:g} s.")
    text = "A replica cannot use more CPU than it requests."
    if fleet.ceiling != 1:
        text = "A replica has no CPU limit, since a threshold is at 100% or more."
    text += " Overload is the time for which the load exceeds the ready replicas' requests."
    remarks.assume("cpu_limited", fleet.ceiling == 1, text)


def _assume_rules(
    remarks: Remarks, spec: LoadScalerSpec, hpa_target: float, options: SeriesOptions
) -> None:
    remarks.assume_scale_and_mode(options.scale, spec)
    up = _describe(spec.scale_up, "up", "above", " or ")
    down = _describe(spec.scale_down, "down", "under", " and ")
    remarks.assume("step", str(spec.step), f"The step is {spec.step}. kubepace {up}, and {down}.")
    if options.memory_column is None:
        text = "Memory is not replayed, so memoryPercent has no effect."
        remarks.assume("memory_column", None, text, "--memory-column")
    text = f"HPA is a model of its published algorithm and defaults, aiming at {hpa_target:g}% CPU."
    remarks.assume("hpa_target_percent", hpa_target, text)
    remarks.assumptions += (Assumption(key, value, text) for (key, value), text in _MODEL.items())
    remarks.note_ignored("LoadScaler", options, "workers")


def _describe(direction: Direction, way: str, side: str, joint: str) -> str:
    levels = joint.join(f"{level}% {name}" for name, level in thresholds(direction).items())
    after = format_duration(direction.after)
    return f"scales {way} after {after} {side} {levels}" if levels else f"never scales {way}"
