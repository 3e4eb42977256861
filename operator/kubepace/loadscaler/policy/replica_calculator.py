"""MERGED: The scaling rule: the count that the load calls for, and which replicas to give up.

The count to go to once a streak is complete.

Says why the count changes or stays, for Events and conditions.
"""

import math
from dataclasses import replace

from kubepace.api.loadscaler import LoadScalerSpec, StepMode
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, format_time
from kubepace.loadscaler.policy.snapshot import Fleet, Proposal, Replica
from kubepace.loadscaler.policy.streaks import (
    Peak,
    ScalingState,
    Streak,
    extend_by_all,
    extend_by_any,
    has_lasted,
    recent_peaks,
    still_relevant,
)
from kubepace.loadscaler.policy.utilization import (
    Resource,
    Utilization,
    measure,
    resources_in_use,
    share_of,
    thresholds,
)

DEFAULT_STEP_UP = 4
LOWEST_AIM = 0.8
"""Of the upper threshold. The middle of a band such as 5 to 75% would leave most of it idle."""
TIME_TO_START = 300.0
"""After a step, how long its replicas may take to become ready and still be waited for."""


def target_percent(spec: LoadScalerSpec, resource: Resource) -> float:
    """The percentage that `Proportional` sizes for: as far as it can be from the next change."""
    if resource is Resource.CPU and spec.target_cpu_percent:
        return spec.target_cpu_percent
    upper = thresholds(spec.scale_up).get(resource)
    lower = thresholds(spec.scale_down).get(resource, 0)
    return max((lower + upper) / 2, LOWEST_AIM * upper) if upper else lower


def larger_count(
    spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, acted_at: float | None, now: float
) -> int:
    """The fleet's own if enough replicas are on their way."""
    step = 1
    if spec.step is StepMode.PROPORTIONAL:
        # The last step has already answered the samples from before it.
        lacking = _lacking(spec, usage.only(lambda each: acted_at is None or each.at > acted_at))
        step = max(0, lacking - _on_their_way(fleet, acted_at, now))
        step = min(step, _largest_step_up(spec, fleet.count))
    return min(fleet.count + step, spec.replicas.max)


def needed_going_down(spec: LoadScalerSpec, usage: Utilization) -> int:
    return _needed(spec, usage, list(thresholds(spec.scale_down)))


def smaller_count(spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, most_needed: int) -> int:
    """The fleet's own if even one fewer would call for the next scale-up."""
    step = 1
    if spec.step is StepMode.PROPORTIONAL:
        step = max(1, min(fleet.count - most_needed, spec.scale_down.max_step or fleet.count // 2))
    upper = thresholds(spec.scale_up)
    for count in range(max(fleet.count - step, spec.replicas.min), fleet.count):
        remaining = ready_at(fleet, count)
        if remaining and not usage.above(upper, spread_over=remaining):
            return count
    return fleet.count


def ready_at(fleet: Fleet, count: int) -> int:
    """How many ready replicas are sure to remain after going down to `count`."""
    lost = max(0, fleet.count - count - fleet.expendable)
    return max(0, min(len(fleet.replicas) - lost, count))


def _lacking(spec: LoadScalerSpec, usage: Utilization) -> int:
    """How many more the measured replicas need beside them."""
    high = usage.above(thresholds(spec.scale_up)) if usage.samples else []
    if not high:
        return 0
    measured, ceiling = len(usage.samples), spec.scale_up.saturated_cpu_percent
    is_saturated = ceiling and Resource.CPU in high and usage.percent(Resource.CPU) >= ceiling
    least = _largest_step_up(spec, measured) if is_saturated else 1
    return max(least, _needed(spec, usage, high) - measured)


def _on_their_way(fleet: Fleet, acted_at: float | None, now: float) -> int:
    starting = max(0, fleet.count - len(fleet.replicas))
    # Only for a while, or a host that never reports would stand in for a replica for ever.
    if acted_at is None or now > acted_at + TIME_TO_START + fleet.stale_after:
        return starting
    return starting + sum(replica.sample is None for replica in fleet.replicas)


def _largest_step_up(spec: LoadScalerSpec, count: int) -> int:
    return spec.scale_up.max_step or max(DEFAULT_STEP_UP, count)


def _needed(spec: LoadScalerSpec, usage: Utilization, resources: list[Resource]) -> int:
    """How many replicas would carry the measured load at the aim."""
    ratio = max(usage.percent(resource) / target_percent(spec, resource) for resource in resources)
    return math.ceil(round(len(usage.samples) * ratio, 4))


AT_ZERO = Reason("ScaledToZero", "The target has no replicas, and is left alone")
SWITCHED_OFF = Reason("SwitchedOff", "Both scaleUp and scaleDown are switched off")
NONE_READY = Reason("NoReadyReplicas", "No replica is ready, so there is no load to measure")


def below_minimum(spec: LoadScalerSpec) -> Reason:
    return Reason("BelowMinimum", f"The count is under the minimum of {spec.replicas.min}")


def above_maximum(spec: LoadScalerSpec) -> Reason:
    return Reason("AboveMaximum", f"The count is over the maximum of {spec.replicas.max}")


def no_metrics(fleet: Fleet, usage: Utilization) -> Reason:
    if not usage.samples:
        return Reason("NoMetrics", "No ready replica has a current sample")
    return Reason(
        "NoMetrics",
        f"Current samples cover {len(usage.samples)} of {len(fleet.replicas)} ready replicas;"
        " none is removed until all report",
    )


def steady(spec: LoadScalerSpec, usage: Utilization) -> Reason:
    figures = [f"{each} is at {_figure(spec, usage, each)}" for each in resources_in_use(spec)]
    return Reason("Steady", _sentence(figures))


def high_load(spec: LoadScalerSpec, usage: Utilization, streak: Streak) -> Reason:
    levels = thresholds(spec.scale_up)
    exceeded = {resource: levels[resource] for resource in usage.above(levels)}
    return Reason("HighLoad", _lasting(spec, usage, exceeded, "above", streak))


def low_load(spec: LoadScalerSpec, usage: Utilization, streak: Streak) -> Reason:
    return Reason("LowLoad", _lasting(spec, usage, thresholds(spec.scale_down), "under", streak))


def too_brief(cause: Reason, after: float) -> Reason:
    return Reason(cause.reason, f"{cause.message}; a change takes {format_duration(after)}")


def at_maximum(cause: Reason, spec: LoadScalerSpec) -> Reason:
    return Reason("AtMaximum", f"{cause.message}, but the maximum is {spec.replicas.max}")


def at_minimum(spec: LoadScalerSpec, usage: Utilization) -> Reason:
    load = steady(spec, usage).message
    return Reason("AtMinimum", f"{load}; the minimum count is {spec.replicas.min}")


def already_ordered(cause: Reason, fleet: Fleet) -> Reason:
    return Reason(
        "AwaitingReplicas",
        f"{cause.message}; {len(fleet.replicas)} of {fleet.count} replicas are ready,"
        " and those yet to start or report may be enough",
    )


def would_overload(spec: LoadScalerSpec, fleet: Fleet, usage: Utilization) -> Reason:
    remaining = ready_at(fleet, fleet.count - 1)
    if not remaining:
        return Reason("WouldOverload", "One replica fewer might leave none that is ready")
    levels = thresholds(spec.scale_up)
    resource = usage.above(levels, remaining)[0]
    return Reason(
        "WouldOverload",
        f"With one replica fewer {resource} would be at"
        f" {_figure(spec, usage, resource, remaining)},"
        f" above the {levels[resource]}% at which one is added",
    )


def recent_peak(cause: Reason, peak: Peak) -> Reason:
    return Reason(
        "RecentPeak",
        f"{cause.message}, but the load at {format_time(peak.at)} needed {peak.replicas} replicas",
    )


def _lasting(
    spec: LoadScalerSpec, usage: Utilization, levels: dict[Resource, int], side: str, streak: Streak
) -> str:
    figures = [
        f"{resource} has been at {_figure(spec, usage, resource)}, {side} {level}%,"
        for resource, level in levels.items()
    ]
    return f"{_sentence(figures)} for {format_duration(streak.held)}"


def _figure(
    spec: LoadScalerSpec, usage: Utilization, resource: Resource, spread_over: int | None = None
) -> str:
    whole = "the allocation" if spec.marathon else "requests"
    return f"{usage.percent(resource, spread_over):.0f}% of {whole}"


def _sentence(clauses: list[str]) -> str:
    text = " and ".join(clauses)
    return text[:1].upper() + text[1:]


_Count = tuple[int, Reason]


def propose_replicas(
    spec: LoadScalerSpec, fleet: Fleet, memory: ScalingState, now: float
) -> tuple[Proposal, ScalingState]:
    """Repeats its advice until `after_acting` is applied to the memory, or the load changes."""
    upward = measure(fleet, thresholds(spec.scale_up), now).without_stragglers(now)
    # Going down needs the resources of both directions, to foresee the next scale-up.
    overall = measure(fleet, resources_in_use(spec), now)
    memory = still_relevant(memory, now, fleet.stale_after)
    high = _high_streak(spec, upward, memory) if fleet.count else None
    low = _low_streak(spec, fleet, overall, memory) if fleet.count else None
    peaks = recent_peaks(spec, memory.peaks, upward, now)

    is_capped = False
    if verdict := _whatever_the_load(spec, fleet, overall):
        count, why = verdict
    elif high and upward.samples:
        count, why = _under_high_load(spec, fleet, upward, high, memory.acted_at, now)
        is_capped = fleet.count >= spec.replicas.max and has_lasted(high, spec.scale_up.after)
    elif len(overall.samples) < len(fleet.replicas):
        count, why = fleet.count, no_metrics(fleet, overall)
    elif low:
        count, why = _under_low_load(spec, fleet, overall, low, peaks)
    else:
        count, why = fleet.count, steady(spec, overall)
    advice = Proposal(
        count=count,
        why=why,
        load=overall.load,
        high_since=high.since if high else None,
        low_since=low.since if low else None,
        is_capped=is_capped,
    )
    return advice, ScalingState(high, low, memory.acted_at, peaks)


def idlest(spec: LoadScalerSpec, fleet: Fleet, how_many: int) -> tuple[str, ...]:
    """The replicas to remove, first to go first. One of unknown load is taken to be busy."""
    resources = resources_in_use(spec)

    def order(replica: Replica) -> tuple[int, float, str]:
        # A sum, since the larger part is often memory that is the same in every replica.
        shares = (share_of(replica, resource) for resource in resources)
        load = sum(share.used / share.allocated if share else math.inf for share in shares)
        return replica.keep_rank, load, replica.name

    return tuple(replica.name for replica in sorted(fleet.replicas, key=order)[: max(0, how_many)])


def _high_streak(spec: LoadScalerSpec, usage: Utilization, memory: ScalingState) -> Streak | None:
    levels = thresholds(spec.scale_up)
    if not levels or (usage.samples and not usage.above(levels)):
        return None
    if not usage.samples:
        return memory.high
    return extend_by_any(memory.high, usage.samples, memory.acted_at)


def _low_streak(
    spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, memory: ScalingState
) -> Streak | None:
    levels = thresholds(spec.scale_down)
    if not levels or (usage.samples and not usage.is_under(levels)):
        return None
    if not usage.samples or len(usage.samples) < len(fleet.replicas):
        return memory.low
    streak = extend_by_all(memory.low, usage.samples, memory.acted_at)
    if streak is None:
        return None
    return replace(streak, most_needed=max(streak.most_needed, needed_going_down(spec, usage)))


def _whatever_the_load(spec: LoadScalerSpec, fleet: Fleet, usage: Utilization) -> _Count | None:
    if not fleet.count:
        return 0, AT_ZERO
    if not spec.directions:
        return fleet.count, SWITCHED_OFF
    if fleet.count < spec.replicas.min and spec.scale_up.enabled:
        return spec.replicas.min, below_minimum(spec)
    if not fleet.replicas:
        return fleet.count, NONE_READY
    if fleet.count > spec.replicas.max and spec.scale_down.enabled:
        if len(usage.samples) < len(fleet.replicas):
            return fleet.count, no_metrics(fleet, usage)
        return spec.replicas.max, above_maximum(spec)
    return None


def _under_high_load(
    spec: LoadScalerSpec,
    fleet: Fleet,
    usage: Utilization,
    streak: Streak,
    acted_at: float | None,
    now: float,
) -> _Count:
    cause = high_load(spec, usage, streak)
    if not has_lasted(streak, spec.scale_up.after):
        return fleet.count, too_brief(cause, spec.scale_up.after)
    if fleet.count >= spec.replicas.max:
        return fleet.count, at_maximum(cause, spec)
    count = larger_count(spec, fleet, usage, acted_at, now)
    return count, cause if count > fleet.count else already_ordered(cause, fleet)


def _under_low_load(
    spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, streak: Streak, peaks: tuple[Peak, ...]
) -> _Count:
    if fleet.count <= spec.replicas.min:
        return fleet.count, at_minimum(spec, usage)
    cause = low_load(spec, usage, streak)
    if not has_lasted(streak, spec.scale_down.after):
        return fleet.count, too_brief(cause, spec.scale_down.after)
    count = smaller_count(spec, fleet, usage, streak.most_needed)
    if count == fleet.count:
        return count, would_overload(spec, fleet, usage)
    if peaks and peaks[0].replicas >= fleet.count:
        return fleet.count, recent_peak(cause, peaks[0])
    return max(count, peaks[0].replicas if peaks else 0), cause
