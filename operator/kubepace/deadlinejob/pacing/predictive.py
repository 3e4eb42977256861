"""The Predictive policy, which is the default: request what the remaining work requires.

For a run that is resized in place, the size is the required CPU, and never less than the bound of
`reserve`. These rules apply on top:

- A run with no progress that is far past its estimate gets `cpu.max`, as does a late one.
- A run whose work is unknown starts at `cpu.max`, and then follows its measured use.
- Without a recent CPU sample a run is never shrunk. It is raised as if it had stalled.
- If use does not follow a raise, raising stops. It is probed later, in case that was a phase.
- An edit of the deadline or a bound takes effect at once, in either direction.

A kubelet's first sample can take 30 s, so a job with a deadline under 2 minutes gains little.

The required CPU is the work left over the time left, less the time for starting runs and waiting.
It is always large enough that more work than expected would still fit by a sprint at `cpu.max`.

- **With progress**, errors show early and can be made up. What remains is a late slowdown or a
  full node, so the run works ahead, and eases off near the end. It gives CPU back only when more
  than half is spare, since that CPU may not return.
- **Without progress**, the only news is that the run has not ended. A narrow estimate is cheap to
  pad from the start. A wide one starts near the even rate, and speeds up as the run goes on. A job
  with only a guess sprints at the end, so a short one ends early.
"""

import math
from dataclasses import dataclass, replace

from kubepace.api.units import format_cpu
from kubepace.deadlinejob.pacing import between_runs, by_restart, model, reserve
from kubepace.deadlinejob.pacing.estimate import (
    EVEN_ODDS,
    RunEstimate,
    describe_work,
    describe_work_left,
    estimate_run,
    metrics_stale,
)
from kubepace.deadlinejob.pacing.model import Goal, PacingState, Plan, Snapshot
from kubepace.deadlinejob.pacing.observe import observe
from kubepace.deadlinejob.pacing.parameters import PARAMETERS


@dataclass(frozen=True, slots=True)
class RequiredCpu:
    """The cores that a run requires, with the thresholds for resizing it."""

    cores: float
    """The size below which the run is raised."""
    floor: float
    """The least size that is still on time."""
    raise_to: float
    settle_at: float
    """The size to start with, or to come down to."""
    shrink_above: float

    def at_least(self, cores: float) -> "RequiredCpu":
        return RequiredCpu(
            cores=max(self.cores, cores),
            floor=max(self.floor, cores),
            raise_to=max(self.raise_to, cores * PARAMETERS.steady_raise),
            settle_at=max(self.settle_at, cores * PARAMETERS.steady_settle),
            shrink_above=max(self.shrink_above, cores * PARAMETERS.steady_surplus),
        )


def required_cpu(goal: Goal, state: PacingState, estimate: RunEstimate, now: float) -> RequiredCpu:
    plain, usable = _required(goal, state, estimate, now), estimate.usable_before
    if usable is None or usable >= goal.max_cpu:
        return plain
    # A late sprint gets no further than the usable cores, so more must be done before it.
    early = _required(replace(goal, max_cpu=usable), state, estimate, now)
    return RequiredCpu(
        cores=max(plain.cores, min(early.cores, usable)),
        floor=max(plain.floor, min(early.floor, usable)),
        raise_to=max(plain.raise_to, min(early.raise_to, usable)),
        settle_at=max(plain.settle_at, min(early.settle_at, usable)),
        shrink_above=max(plain.shrink_above, early.shrink_above),
    )


def _required(goal: Goal, state: PacingState, estimate: RunEstimate, now: float) -> RequiredCpu:
    seconds = goal.deadline - now - estimate.idle_seconds
    first_report_due = min(goal.stale_after, (goal.deadline - goal.start) / 4)
    if seconds <= 0:
        cores = goal.max_cpu
    elif state.has_progress:
        return _with_progress(goal, estimate, seconds)
    elif goal.expects_progress and now - goal.start < first_report_due:
        # The first report will size the run, so any padding would only be taken back.
        cores = estimate.work_left(EVEN_ODDS) / seconds
    else:
        return _without_progress(goal, estimate, seconds)
    return RequiredCpu(cores, cores, cores, cores, shrink_above=math.inf)


def _with_progress(goal: Goal, estimate: RunEstimate, seconds_left: float) -> RequiredCpu:
    seconds, efficiency = _keep_back(seconds_left, goal.blind_spot), estimate.cpu_efficiency
    lead = max(PARAMETERS.lead * (goal.deadline - goal.start) - goal.blind_spot, 0.0)
    early = _keep_back(seconds, lead, PARAMETERS.most_lead)
    risk = PARAMETERS.last_report_risk if estimate.no_more_reports else EVEN_ODDS
    # A slowdown is as likely to be in its first half as in its second.
    likely = estimate.work_left(risk) / _mean_efficiency(estimate, estimate.slowed_for / early)
    bad_rate = estimate.work_left(PARAMETERS.progress_risk) / efficiency / seconds
    steady_share = PARAMETERS.progress_steady_share
    recoverable = _before_sprint(bad_rate, steady_share, PARAMETERS.sprint_yield * goal.max_cpu)
    cores = max(likely / early, recoverable)
    factor = PARAMETERS.progress_raise + PARAMETERS.raise_per_idle_share * (1 - efficiency)
    raise_to = cores * factor
    floor, settle_at = max(likely / seconds, recoverable), cores * PARAMETERS.progress_settle
    return RequiredCpu(cores, floor, raise_to, settle_at, settle_at * PARAMETERS.progress_surplus)


def _without_progress(goal: Goal, estimate: RunEstimate, seconds_left: float) -> RequiredCpu:
    span, spread = goal.deadline - goal.start, estimate.run.spread
    padding = max(goal.blind_spot, PARAMETERS.kept_back_per_spread * spread * span)
    seconds = _keep_back(seconds_left, padding)
    # The more of the run a slowdown has covered, the likelier that it is the program's nature.
    lasting = PARAMETERS.slowdown_weight * estimate.slowed_for**2 / max(span, seconds_left)
    paced = estimate.work_left(min(PARAMETERS.risk_per_spread * spread, PARAMETERS.most_risk))
    insurable = max(PARAMETERS.most_insured * goal.max_cpu * span - estimate.done, paced)
    risk = PARAMETERS.history_risk if goal.history.runs else PARAMETERS.no_progress_risk
    bad_rate = min(estimate.work_left(risk), insurable) / seconds
    cores = max(
        paced / seconds / _mean_efficiency(estimate, lasting / seconds),
        _before_sprint(bad_rate, PARAMETERS.no_progress_steady_share, goal.max_cpu),
        _last_call(goal, estimate, seconds_left),
        _outlier_reserve(goal, estimate, seconds),
    )
    raise_to = cores * (PARAMETERS.no_progress_raise + PARAMETERS.raise_per_spread * spread)
    settle_at = cores * PARAMETERS.no_progress_settle
    shrink_above = settle_at * PARAMETERS.no_progress_surplus
    return RequiredCpu(cores, cores, raise_to, settle_at, shrink_above)


def _last_call(goal: Goal, estimate: RunEstimate, seconds: float) -> float:
    """Return the cores with which a wildly wrong guess still fits in the last seconds."""
    is_measured = goal.past_runs or goal.history.runs
    is_guess = not is_measured and estimate.run.spread >= PARAMETERS.guess_spread
    if seconds >= goal.scaled(PARAMETERS.last_call) or not is_guess:
        return 0.0
    work = PARAMETERS.wild_guess * estimate.run.median * (1 + goal.later_runs) - estimate.done
    sprint = goal.max_cpu * max(seconds - goal.reaction_delay - goal.blind_spot, 0.0)
    return (work - sprint) / min(seconds, goal.reaction_delay)


def _outlier_reserve(goal: Goal, estimate: RunEstimate, seconds: float) -> float:
    """Return the cores that end the usual work early enough for an outlier to fit in a sprint.

    This keeps room for a larger run than usual, without paying for it until it comes.
    """
    outlier, usual, runs = estimate.outlier, estimate.run, 1 + goal.later_runs
    possible = goal.max_cpu * (goal.deadline - goal.start)
    if outlier is None or runs * outlier.median > PARAMETERS.hopeless_outlier * possible:
        return 0.0
    work = runs * outlier.left(0.0, PARAMETERS.outlier_risk) - estimate.done
    known_at = usual.median * math.exp(PARAMETERS.outlier_confirmed * usual.spread)
    until_known, sprint_cpu = known_at - estimate.done, PARAMETERS.long_sprint_yield * goal.max_cpu
    sprint = goal.reaction_delay + (work - until_known) / sprint_cpu
    steady = work / seconds
    return min(steady, until_known / (seconds - sprint)) if sprint < seconds else steady


def _keep_back(seconds: float, kept: float, most_share: float = PARAMETERS.most_kept_back) -> float:
    return max(seconds - kept, (1 - most_share) * seconds)


def _before_sprint(rate: float, steady_share: float, sprint_cpu: float) -> float:
    """Return the cores for the first share of the time, if a sprint then makes up that rate."""
    return (rate - (1 - steady_share) * sprint_cpu) / steady_share


def _mean_efficiency(estimate: RunEstimate, slowed_share: float) -> float:
    """Return the mean efficiency, if the present one lasts for this share of the time left."""
    return 1 - (1 - estimate.cpu_efficiency) * min(slowed_share, 1.0)


@dataclass(frozen=True)
class PredictivePolicy:
    """The policy that sizes a run from an estimate of the work that it has left."""

    def decide(self, snapshot: Snapshot, now: float) -> Plan:
        goal, allocated = snapshot.goal, snapshot.allocated
        if isinstance(goal.resizing, model.BetweenRuns):
            return between_runs.plan_predictive(goal, goal.resizing, allocated, now)
        if isinstance(goal.resizing, model.ByRestart):
            return by_restart.plan_predictive(snapshot, goal.resizing, now)
        state = observe(snapshot, now)
        estimate = estimate_run(goal, state, now, snapshot.progress_read_at)
        plan = _choose(goal, state, estimate, now)
        desired, message = goal.clamp(plan.desired), plan.message
        # An edit stays open until any surplus that it left could be seen and is gone.
        is_stale = metrics_stale(goal, state, now)
        answered = allocated is None or (desired >= allocated and not is_stale)
        if state.planned_for is None or (answered and state.was_edited(goal)):
            state = replace(state, planned_for=goal.terms)
        forecast = _forecast(goal, state, estimate, allocated) if estimate else None
        if forecast and now < goal.deadline:
            left = (goal.aim if goal.aim > now else goal.deadline) - now
            message += f". {describe_work_left(goal, forecast.work_left, left)}"
        floor = min(goal.clamp(plan.floor), desired)
        return Plan(desired, floor, plan.reason, message, forecast, state)


def _forecast(
    goal: Goal, state: PacingState, estimate: RunEstimate, allocated: float | None
) -> model.Forecast:
    forecast = estimate.forecast(goal, allocated)
    if not goal.reserve:
        return forecast
    work, speed = (estimate.usual or estimate.run).median, reserve.full_speed(goal, state)
    usual = reserve.iteration_seconds(goal, estimate, work, speed)
    return replace(forecast, full_speed=speed, usual_seconds=usual)


def _choose(goal: Goal, state: PacingState, estimate: RunEstimate | None, now: float) -> Plan:
    """Choose the size and its reason. The caller bounds the size, and completes the plan."""
    most, allocated = goal.max_cpu, state.allocation.cores if state.allocation else None
    if now >= goal.deadline:
        return Plan(most, most, *model.PAST_DEADLINE)
    if estimate is None:
        size, (reason, message) = reserve.follow_use(goal, state, now), model.WORK_UNKNOWN
        return Plan(size, size, reason, f"{message}, so it gets all the CPU that it can use")
    least = reserve.minimum_for(goal, state, estimate, now)
    is_exceeded = estimate.run.z_score(estimate.done) > PARAMETERS.estimate_exceeded
    if is_exceeded and state.progress is None:
        message = f"The run has used {describe_work(estimate.done)}, well over what was expected"
        plan = Plan(most, most, "EstimateExceeded", message)
    else:
        required = required_cpu(goal, state, estimate, now)
        if least and not least.is_full_speed and least.cores > required.cores:
            plan = _follow(required.at_least(least.cores), goal, state, now)
            plan = replace(plan, message=f"{plan.message}. {least.message}")
        else:
            plan = _follow(required, goal, state, now)
    if allocated is not None and metrics_stale(goal, state, now):
        return _without_metrics(_at_least(plan, least, allocated), allocated)
    return _at_least(_within_use(plan, goal, state, estimate, now), least, allocated)


def _follow(required: RequiredCpu, goal: Goal, state: PacingState, now: float) -> Plan:
    floor, allocation = required.floor, state.allocation
    if allocation is None:
        return Plan(required.settle_at, floor, "FirstSize", "The run starts at the planned size")
    allocated = allocation.cores
    if allocated < required.cores:
        return Plan(required.raise_to, floor, "Behind", "The run needs more CPU")
    if state.was_edited(goal):
        # After an edit the user expects an answer, so any clear surplus is given back.
        may_shrink = allocated > max(required.settle_at * PARAMETERS.least_shrink, goal.min_cpu)
    else:
        # A shrink waits for the effect of the last resize, and needs time in which to undo it.
        is_fresh = allocation.before != allocated and now - allocation.since < goal.feedback_delay
        has_surplus = allocated > max(required.shrink_above, goal.min_cpu * PARAMETERS.least_shrink)
        may_shrink = has_surplus and not is_fresh and goal.deadline - now > goal.feedback_delay
    if may_shrink:
        return Plan(required.settle_at, floor, "Ahead", "The run has CPU to spare")
    return Plan(allocated, floor, "OnPlan", "The run has enough CPU")


def _at_least(plan: Plan, least: reserve.Minimum | None, allocated: float | None) -> Plan:
    """Apply the reserve last. Low use may be a wait, so it never takes a run under that bound."""
    if least is None:
        return plan
    floor, desired = max(plan.floor, least.cores), least.cores
    if plan.desired > least.cores:
        return replace(plan, floor=floor)
    if not least.is_full_speed:
        # Exactly the minimum would call for another resize with every sample.
        is_enough = least.cores <= (allocated or 0.0) <= least.cores * PARAMETERS.steady_surplus
        desired = allocated if allocated and is_enough else least.cores * PARAMETERS.steady_raise
    return Plan(desired, floor, least.reason, least.message)


def _without_metrics(plan: Plan, allocated: float) -> Plan:
    """Forbid a shrink. The floor rises too, or the planner could shrink it for a neighbour."""
    if plan.desired > allocated:
        message = "There is no recent CPU sample, so the run may be falling behind"
        return Plan(plan.desired, max(plan.floor, allocated), plan.reason, message)
    return Plan(allocated, allocated, *model.NO_METRICS)


def _within_use(
    plan: Plan, goal: Goal, state: PacingState, estimate: RunEstimate, now: float
) -> Plan:
    """Keep the size near what the program has shown that it can use."""
    meter, allocation, headroom = state.meter, state.allocation, PARAMETERS.ceiling_headroom
    if meter is None or meter.use is None or allocation is None:
        return plan
    allocated = allocation.cores
    measured = meter.use_of == allocated
    if meter.ceiling is None or meter.ceiling_at is None:
        # A run that began at the maximum has had no raise to show a ceiling. A shrink can.
        began_at_max = allocation.before == allocated >= goal.max_cpu
        is_idle = measured and began_at_max and estimate.leaves_cpu_idle
        if is_idle and state.progress and meter.use * headroom < plan.desired:
            unslowed = required_cpu(goal, state, replace(estimate, cpu_efficiency=1.0), now)
            if unslowed.cores < meter.use:
                return _cannot_use_more(meter.use * headroom, unslowed.floor, meter.use)
        return plan

    enough = meter.ceiling_cores or allocated
    if measured and min(plan.desired, allocated) > enough * PARAMETERS.ceiling_waste:
        return _cannot_use_more(enough * headroom, plan.floor, meter.ceiling)
    # A run that needs all that it can use has nothing to spare, whatever it is allocated.
    needed = plan.floor if plan.desired == allocated else plan.desired
    if needed <= min(meter.ceiling, allocated):
        return plan
    span, time_left = goal.deadline - goal.start, goal.deadline - now
    interval = min(PARAMETERS.probe_share * span, PARAMETERS.probe_share_of_rest * time_left)
    is_due = now - max(meter.ceiling_at, allocation.since) > max(interval, goal.feedback_delay)
    if measured and is_due and plan.floor > meter.ceiling and allocated < goal.max_cpu:
        trial = min(max(plan.desired, allocated * headroom), allocated * PARAMETERS.ceiling_waste)
        return Plan(trial, allocated, "Probing", "This tests whether the program can use more CPU")
    return _cannot_use_more(allocated, plan.floor, meter.ceiling)


def _cannot_use_more(desired: float, floor: float, use: float) -> Plan:
    return Plan(
        desired, floor, "CannotUseMore", f"The program uses no more than {format_cpu(use)} CPU"
    )
