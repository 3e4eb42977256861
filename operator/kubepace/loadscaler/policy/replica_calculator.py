"""Calculates the replica count that the load calls for, and which replicas to remove.

The count changes once a streak of high or low load has lasted for its direction's `after`.
`step: One` then adds or removes one replica. `step: Proportional` sizes for `target_percent`:

- Going up, it uses only samples from after the last change, and subtracts the replicas that are
  still starting. A CPU limit hides the true demand, so from `saturatedCpuPercent` on it adds the
  largest step.
- Going down, it sizes for the highest load of the streak.

Neither goes down to a count at which the present load, or any load within `lookBack`, would be
above a `scaleUp` threshold. Neither goes down while a ready replica has no current sample.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.loadscaler import LoadScalerSpec, StepMode
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, format_time
from kubepace.loadscaler.policy import streaks
from kubepace.loadscaler.policy.parameters import PARAMETERS
from kubepace.loadscaler.policy.snapshot import Fleet, Replica
from kubepace.loadscaler.policy.streaks import Peak, ScalingState, Streak
from kubepace.loadscaler.policy.utilization import (
    Resource,
    Utilization,
    measure,
    resources_in_use,
    share_of,
    thresholds,
)

_Count = tuple[int, Reason]


@dataclass(frozen=True, slots=True)
class Proposal:
    """The count that the load calls for, and that load."""

    count: int
    why: Reason
    load: Utilization


def propose_replicas(
    spec: LoadScalerSpec, fleet: Fleet, state: ScalingState, now: float
) -> tuple[Proposal, ScalingState]:
    """Propose a count. It is repeated until the load changes or `after_scaling` is applied."""
    # Going down needs the resources of both directions, to foresee the next scale-up.
    rising, both = list(thresholds(spec.scale_up)), resources_in_use(spec)
    overall = measure(fleet, both, now)
    upward = (overall if rising == both else measure(fleet, rising, now)).without_stragglers(now)
    state = streaks.still_relevant(state, now, fleet.stale_after)
    high = _high_streak(spec, upward, state) if fleet.count else None
    low = _low_streak(spec, fleet, overall, state) if fleet.count else None
    peaks = streaks.recent_peaks(spec, state.peaks, upward, now)

    if forced := _forced_count(spec, fleet, overall):
        count, why = forced
    elif high and upward.samples:
        count, why = _under_high_load(spec, fleet, upward, high, state.acted_at, now)
    elif len(overall.samples) < len(fleet.replicas):
        count, why = fleet.count, _no_metrics(fleet, overall)
    elif low:
        count, why = _under_low_load(spec, fleet, overall, low, peaks)
    else:
        count, why = fleet.count, Reason("Steady", _describe_load(spec, overall))
    return Proposal(count, why, overall), ScalingState(high, low, state.acted_at, peaks)


def idlest(spec: LoadScalerSpec, fleet: Fleet, how_many: int) -> tuple[str, ...]:
    """Name the replicas to remove, by deletion cost and then load. An unmeasured one goes last."""
    resources = resources_in_use(spec)

    def order(replica: Replica) -> tuple[int, float, str]:
        # The shares are summed, since the larger is often memory, the same in every replica.
        shares = (share_of(replica, resource) for resource in resources)
        load = sum(share.used / share.allocated if share else math.inf for share in shares)
        return replica.deletion_cost or 0, load, replica.name

    return tuple(replica.name for replica in sorted(fleet.replicas, key=order)[: max(0, how_many)])


def target_percent(spec: LoadScalerSpec, resource: Resource) -> float:
    """Return what `Proportional` sizes for, which by default is far from both thresholds."""
    if resource is Resource.CPU and spec.target_cpu_percent:
        return spec.target_cpu_percent
    upper = thresholds(spec.scale_up).get(resource)
    lower = thresholds(spec.scale_down).get(resource, 0)
    return max((lower + upper) / 2, PARAMETERS.lowest_target_share * upper) if upper else lower


def _high_streak(spec: LoadScalerSpec, usage: Utilization, state: ScalingState) -> Streak | None:
    levels = thresholds(spec.scale_up)
    if not levels or (usage.samples and not usage.above(levels)):
        return None
    if not usage.samples:
        return state.high
    return streaks.extend_by_any(state.high, usage.samples, state.acted_at)


def _low_streak(
    spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, state: ScalingState
) -> Streak | None:
    levels = thresholds(spec.scale_down)
    if not levels or (usage.samples and not usage.is_under(levels)):
        return None
    if not usage.samples or len(usage.samples) < len(fleet.replicas):
        return state.low
    streak = streaks.extend_by_all(state.low, usage.samples, state.acted_at)
    needed = usage.replicas_for({each: target_percent(spec, each) for each in levels})
    return replace(streak, most_needed=max(streak.most_needed, needed)) if streak else None


def _forced_count(spec: LoadScalerSpec, fleet: Fleet, usage: Utilization) -> _Count | None:
    """Return the count that the bounds or the target's state dictate, whatever the load."""
    count, least, most = fleet.count, spec.replicas.min, spec.replicas.max
    if not count:
        return 0, Reason("ScaledToZero", "The target has no replicas, and is left alone")
    if not spec.directions:
        return count, Reason("SwitchedOff", "Both scaleUp and scaleDown are switched off")
    if count < least and spec.scale_up.enabled:
        return least, Reason("BelowMinimum", f"The count is under the minimum of {least}")
    if not fleet.replicas:
        return count, Reason("NoReadyReplicas", "No replica is ready, so no load is measured")
    if count > most and spec.scale_down.enabled:
        if len(usage.samples) < len(fleet.replicas):
            return count, _no_metrics(fleet, usage)
        return most, Reason("AboveMaximum", f"The count is over the maximum of {most}")
    return None


def _under_high_load(
    spec: LoadScalerSpec,
    fleet: Fleet,
    usage: Utilization,
    streak: Streak,
    acted_at: float | None,
    now: float,
) -> _Count:
    levels, count = thresholds(spec.scale_up), fleet.count
    exceeded = {resource: levels[resource] for resource in usage.above(levels)}
    load = _describe_streak(spec, usage, exceeded, "above", streak)
    if not streak.has_lasted(spec.scale_up.after):
        wait = f"scaleUp.after is {format_duration(spec.scale_up.after)}"
        return count, Reason("HighLoad", f"{load}; {wait}")
    if count >= spec.replicas.max:
        return count, Reason("AtMaximum", f"{load}, but the maximum is {spec.replicas.max}")
    step = 1
    if spec.step is StepMode.PROPORTIONAL:
        # The last step has already answered the samples from before it.
        lacking = _lacking(spec, usage.only(lambda each: acted_at is None or each.at > acted_at))
        step = min(lacking - _starting(fleet, acted_at, now), _largest_step_up(spec, count))
    if step > 0:
        return min(count + step, spec.replicas.max), Reason("HighLoad", load)
    ready = f"{len(fleet.replicas)} of {count} replicas are ready"
    message = f"{load}; {ready}, and those yet to start or report may be enough"
    return count, Reason("AwaitingReplicas", message)


def _lacking(spec: LoadScalerSpec, usage: Utilization) -> int:
    """Count the replicas that are needed beside the measured ones."""
    high = usage.above(thresholds(spec.scale_up)) if usage.samples else []
    if not high:
        return 0
    measured, ceiling = len(usage.samples), spec.scale_up.saturated_cpu_percent
    is_saturated = ceiling and Resource.CPU in high and usage.percent(Resource.CPU) >= ceiling
    needed = usage.replicas_for({each: target_percent(spec, each) for each in high})
    return max(_largest_step_up(spec, measured) if is_saturated else 1, needed - measured)


def _starting(fleet: Fleet, acted_at: float | None, now: float) -> int:
    unready = max(0, fleet.count - len(fleet.replicas))
    # A ready replica with no sample counts only for a while, since its host may never report.
    if acted_at is None or now > acted_at + PARAMETERS.time_to_start + fleet.stale_after:
        return unready
    return unready + sum(replica.sample is None for replica in fleet.replicas)


def _largest_step_up(spec: LoadScalerSpec, count: int) -> int:
    return spec.scale_up.max_step or max(PARAMETERS.default_step_up, count)


def _under_low_load(
    spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, streak: Streak, peaks: tuple[Peak, ...]
) -> _Count:
    count, least = fleet.count, spec.replicas.min
    if count <= least:
        message = f"{_describe_load(spec, usage)}; the minimum count is {least}"
        return count, Reason("AtMinimum", message)
    load = _describe_streak(spec, usage, thresholds(spec.scale_down), "under", streak)
    if not streak.has_lasted(spec.scale_down.after):
        wait = f"scaleDown.after is {format_duration(spec.scale_down.after)}"
        return count, Reason("LowLoad", f"{load}; {wait}")
    step = 1
    if spec.step is StepMode.PROPORTIONAL:
        step = max(1, min(count - streak.most_needed, spec.scale_down.max_step or count // 2))
    for smaller in range(max(count - step, least), count):
        if not (overload := _overload(spec, fleet, usage, smaller)):
            break
    else:
        return count, Reason("WouldOverload", overload)
    if peaks and peaks[0].replicas >= count:
        peak = f"the load at {format_time(peaks[0].at)} needed {peaks[0].replicas} replicas"
        return count, Reason("RecentPeak", f"{load}, but {peak}")
    return max(smaller, peaks[0].replicas if peaks else 0), Reason("LowLoad", load)


def _overload(spec: LoadScalerSpec, fleet: Fleet, usage: Utilization, count: int) -> str:
    """Say why the load would not fit `count` replicas. The answer is empty if it would."""
    lost = max(0, fleet.count - count - fleet.expendable)
    ready, levels = min(len(fleet.replicas) - lost, count), thresholds(spec.scale_up)
    if ready <= 0:
        return "One replica fewer might leave none that is ready"
    if not (high := usage.above(levels, spread_over=ready)):
        return ""
    load = f"{high[0]} would be at {_format_percent(spec, usage.percent(high[0], ready))}"
    return f"With one replica fewer {load}, above the {levels[high[0]]}% at which one is added"


def _no_metrics(fleet: Fleet, usage: Utilization) -> Reason:
    if not usage.samples:
        return Reason("NoMetrics", "No ready replica has a current sample")
    covered = f"Current samples cover {len(usage.samples)} of {len(fleet.replicas)} ready replicas"
    return Reason("NoMetrics", f"{covered}; none is removed until all report")


def _describe_load(spec: LoadScalerSpec, usage: Utilization) -> str:
    used = resources_in_use(spec)
    return _sentence([f"{r} is at {_format_percent(spec, usage.percent(r))}" for r in used])


def _describe_streak(
    spec: LoadScalerSpec, usage: Utilization, levels: dict[Resource, int], side: str, streak: Streak
) -> str:
    clauses = [
        f"{resource} has been at {_format_percent(spec, usage.percent(resource))}, {side} {level}%,"
        for resource, level in levels.items()
    ]
    return f"{_sentence(clauses)} for {format_duration(streak.held)}"


def _format_percent(spec: LoadScalerSpec, percent: float) -> str:
    return f"{percent:.0f}% of {'the allocation' if spec.marathon else 'requests'}"


def _sentence(clauses: list[str]) -> str:
    text = " and ".join(clauses)
    return text[:1].upper() + text[1:]
