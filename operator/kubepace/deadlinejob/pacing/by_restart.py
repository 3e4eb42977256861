"""Pacing for a run whose every resize restarts it, as on Marathon.

Forecasts include the pause and any lost work. Missing samples are taken to hide normal work, since
they are no reason to pay for a restart. A late run is never restarted to cut it.

- **If the app keeps its work**, Predictive raises it by a clear step, and only if it then ends
  sooner. It shrinks it only for a saving well above the restart's cost, and with time for one more
  restart. Step's own rule applies, unless it would cut a late run.
- **If the app loses its work**, both policies start at a size that fits a bad guess. They never
  shrink it, and resize it only if it would be late and starting again is clearly faster.

Without progress, room is kept for about 2.5 times an ordinary guess, by one restart at `cpu.max`.
Such an app has much more CPU than it needs, unless it states a small `work.uncertainty`.
"""

import math
from dataclasses import replace

from kubepace.api.units import format_cpu, format_duration
from kubepace.deadlinejob.pacing import model
from kubepace.deadlinejob.pacing.estimate import (
    RunEstimate,
    describe_work,
    describe_work_left,
    estimate_run,
    metrics_stale,
)
from kubepace.deadlinejob.pacing.model import ByRestart, Forecast, PacingState, Plan, Snapshot
from kubepace.deadlinejob.pacing.observe import cpu_seconds_since_sample, observe
from kubepace.deadlinejob.pacing.parameters import PARAMETERS

_LATE_REASONS = ("Behind", "EstimateExceeded", "PastDeadline")


def plan_predictive(snapshot: Snapshot, cost: ByRestart, now: float) -> Plan:
    run = _RestartedRun(snapshot, cost, observe(snapshot, now), now)
    goal, allocated, estimate, forecast = run.goal, run.allocated, run.estimate, run.forecast()
    if allocated is None:
        return run.first_size()
    if not cost.keeps_work:
        return run.start_again_if_faster(allocated, run.size_after_restarts(1))
    if allocated > goal.max_cpu and run.is_late_at(goal.max_cpu):
        return run.keep_above_max(allocated)
    if run.resumes_at is not None and now < run.resumes_at:
        message = f"The run is restarting on {format_cpu(allocated)} CPU"
        return run.plan(allocated, "OnPlan", message)
    if estimate is None or forecast is None:
        return run.plan(goal.clamp(goal.max_cpu), *model.WORK_UNKNOWN)
    return _raise(run, estimate, forecast, allocated) or _shrink(run, estimate, forecast, allocated)


def screen_step(step: Plan, snapshot: Snapshot, cost: ByRestart, now: float) -> Plan:
    """Pass on what the Step policy asks for, unless that restart would do harm."""
    run, allocated = _RestartedRun(snapshot, cost, step.state, now), snapshot.allocated
    plan = run.plan(step.desired, step.reason, step.message)
    if allocated is None:
        plan = plan if cost.keeps_work else run.first_size()
    elif not cost.keeps_work:
        plan = run.start_again_if_faster(allocated, step.desired)
    elif allocated > run.goal.max_cpu:
        kept_before = snapshot.state.stepped_to == allocated and step.reason == "OnPlan"
        if kept_before or step.reason in _LATE_REASONS or run.is_late_at(run.goal.max_cpu):
            plan = run.keep_above_max(allocated)
        elif run.metrics_stale:
            plan = run.plan(allocated, *model.NO_METRICS)
    if plan.desired != step.desired and step.state.stepped_at == now:
        # Otherwise the policy would go on asking for the step that was turned down.
        plan = replace(plan, state=replace(plan.state, stepped_to=plan.desired))
    return plan


class _RestartedRun:
    """One run at one decision, with the sizing rules that both policies share."""

    def __init__(self, snapshot: Snapshot, cost: ByRestart, state: PacingState, now: float) -> None:
        goal, allocation, meter = snapshot.goal, state.allocation, state.meter
        self.goal, self.allocated, self.time_left = goal, snapshot.allocated, goal.deadline - now
        self.cost, self.state, self.now = cost, state, now
        self.resumes_at = allocation.resumes_at if allocation else None
        self.metrics_stale = metrics_stale(goal, state, now)
        self.estimate = estimate = estimate_run(goal, state, now, snapshot.progress_read_at)
        if estimate and allocation and state.progress is None and self.metrics_stale:
            estimate.done = allocation.core_seconds_until(now)
            if meter:
                since = cpu_seconds_since_sample(allocation, meter, now, bursts=True)
                estimate.done = meter.cpu_seconds + since
        seconds = self.time_left - (estimate.idle_seconds if estimate else 0.0)
        least = seconds * (1 - PARAMETERS.restart_most_kept_back)
        self.working_seconds = max(seconds - goal.blind_spot, least)

    def plan(self, desired: float, reason: str, message: str) -> Plan:
        state = self.state
        if self.allocated is not None and desired != self.allocated:
            # The pause can begin before the new size is reported as allocated.
            until = max(state.restarting_until or 0.0, self.now + self.cost.seconds)
            state = replace(state, restarting_until=until)
        # The floor is the size itself, since any smaller one would cost a restart too.
        return Plan(desired, desired, reason, message, self.forecast(desired), state)

    def forecast(self, desired: float | None = None) -> Forecast | None:
        if self.estimate is None:
            return None
        forecast = self.estimate.forecast(self.goal, self.allocated)
        if self.allocated is None:
            return forecast
        restart = model.Restart(
            allocated=max(self.allocated, model.MILLICORE),
            planned=max(desired or self.allocated, model.MILLICORE),
            seconds=self.cost.seconds,
            lost_work=0.0 if self.cost.keeps_work else self.estimate.done,
        )
        return replace(forecast, restart=restart, uncapped_cpu=self._uncapped_cpu())

    def _uncapped_cpu(self) -> float:
        meter, allocation = self.state.meter, self.state.allocation
        if meter is None or allocation is None:
            return 0.0
        if meter.use is not None and meter.use_of:
            return meter.use if meter.use * PARAMETERS.full_use > meter.use_of else 0.0
        # Until there is a rate, the average serves. It may count work from before a takeover.
        age, core_seconds = meter.at - self.goal.start, allocation.core_seconds_until(meter.at)
        if age > 0 and meter.cpu_seconds * PARAMETERS.full_use > core_seconds:
            return min(meter.cpu_seconds / age, self.goal.max_cpu)
        return 0.0

    def first_size(self) -> Plan:
        goal, estimate = self.goal, self.estimate
        if self.time_left <= 0:
            return self.plan(goal.clamp(goal.max_cpu), *model.PAST_DEADLINE)
        if estimate is None:
            return self.plan(goal.clamp(goal.max_cpu), *model.WORK_UNKNOWN)
        desired = goal.clamp(self._size_for(estimate, self.working_seconds))
        message = "A resize costs a restart, so the run starts with CPU to spare"
        return self.plan(desired, "FirstSize", message + self.figures(estimate.run.median))

    def start_again_if_faster(self, allocated: float, desired: float) -> Plan:
        """Plan a run that a resize would rob of its work."""
        if (forecast := self.forecast()) is None:
            message = "The amount of work is unknown, and a resize would lose what is done"
            return self.plan(allocated, "WorkUnknown", message)
        staying, again = forecast.seconds_left(allocated), forecast.seconds_after_resize(desired)
        message = f"The run should end in {format_duration(staying)}"
        if staying <= self.time_left:
            return self.plan(allocated, "OnPlan", f"{message}, and a resize would lose its work")
        if desired <= allocated:
            message += f", which is late, and keeps its {format_cpu(allocated)} CPU"
            return self.plan(allocated, "Behind", message)
        if self.state.meter is None and self.now - self.goal.start < self.goal.stale_after:
            # An app that was just taken over may have hours of work to lose.
            message = "No CPU sample shows yet how much work a resize would lose"
            return self.plan(allocated, "NoMetrics", message)
        message += (
            f", and starting again on {format_cpu(desired)} CPU takes {format_duration(again)}"
        )
        if again < staying * (1 - PARAMETERS.start_again_gain):
            return self.plan(desired, "Behind", message)
        return self.plan(allocated, "RestartTooCostly", message)

    def keep_above_max(self, cores: float) -> Plan:
        message = "The run keeps more CPU than spec.cpu.max, since a cut could make it late"
        return self.plan(cores, "Behind", message)

    def is_late_at(self, cpu: float) -> bool:
        """Tell whether a restart at that size would leave no time to spare."""
        forecast = self.forecast()
        seconds = forecast.seconds_after_resize(cpu) if forecast else self.cost.seconds
        return seconds > self.working_seconds

    def is_past_estimate(self, estimate: RunEstimate) -> bool:
        return not self.state.has_progress and estimate.done > estimate.run.median

    def has_cooled_down(self) -> bool:
        wait = max(PARAMETERS.restart_cooldown * self.cost.seconds, self.goal.feedback_delay)
        return self.resumes_at is None or self.now >= self.resumes_at + wait

    def size_after_restarts(self, restarts: int) -> float:
        if self.estimate is None or self.is_past_estimate(self.estimate):
            return self.goal.clamp(self.goal.max_cpu)
        seconds = self.working_seconds - restarts * self.cost.seconds
        return self.goal.clamp(self._size_for(self.estimate, seconds))

    def work_ahead(self, estimate: RunEstimate) -> tuple[float, float]:
        """Return the work to pace for, and the work that must fit with a restart at `cpu.max`."""
        goal, run, paced = self.goal, estimate.run, estimate.work_left(PARAMETERS.restart_risk)
        if self.state.has_progress:
            return paced, max(estimate.work_left(PARAMETERS.restart_bad_risk), paced)
        whole = run.median * math.exp(PARAMETERS.restart_bad_deviations * run.spread)
        if self.cost.keeps_work:
            span = goal.deadline - goal.start
            whole = min(whole, PARAMETERS.restart_most_insured * goal.max_cpu * span)
        bad = whole - estimate.done + estimate.later_runs * estimate.later_run.median
        if run.z_score(estimate.done) > 1:
            bad = max(bad, PARAMETERS.restart_overrun * estimate.done)
        return paced, max(bad, paced)

    @property
    def raise_seconds(self) -> float:
        """The time from the need for a raise until the run works at the new size."""
        return self.goal.reaction_delay + self.cost.seconds

    def _size_for(self, estimate: RunEstimate, seconds: float) -> float:
        """Return the cores for that much working time. They may be out of bounds."""
        if seconds <= 0:
            return self.goal.max_cpu
        (paced, bad), early = self.work_ahead(estimate), seconds * (1 - PARAMETERS.restart_lead)
        if not self.cost.keeps_work:
            lost = 0.0 if self.allocated is None else estimate.done
            return (bad + lost) / estimate.cpu_efficiency / early
        paced, bad = paced / estimate.cpu_efficiency, bad / estimate.cpu_efficiency
        # Bad luck fits either at one size throughout, or by a sprint once the paced work is done.
        insured = bad / seconds
        before_sprint = seconds - self.raise_seconds - (bad - paced) / self.goal.max_cpu
        if before_sprint > 0:
            insured = min(insured, paced / before_sprint)
        return max(paced / early, insured)

    def figures(self, work: float) -> str:
        return f". {describe_work_left(self.goal, work, self.time_left)}"


def _raise(
    run: _RestartedRun, estimate: RunEstimate, forecast: Forecast, allocated: float
) -> Plan | None:
    """Plan a run that is behind. Return None if its cores will do for now."""
    goal, (paced_work, bad_work) = run.goal, run.work_ahead(estimate)
    bad, staying = replace(forecast, work_left=bad_work), forecast.seconds_left(allocated)
    seconds = run.working_seconds + estimate.idle_seconds
    meanwhile = allocated * forecast.cpu_efficiency * goal.reaction_delay
    sprint = replace(bad, work_left=bad_work - meanwhile, restart=None).seconds_left(goal.max_cpu)
    last_chance = min(bad.seconds_left(allocated), run.raise_seconds + sprint) > seconds
    if not last_chance and (staying <= seconds or not run.has_cooled_down()):
        return None

    least = allocated * PARAMETERS.restart_least_raise
    desired = goal.clamp(max(run.size_after_restarts(1), least))
    # Without progress the likeliest rest is always short, however wrong the estimate is.
    cautious = replace(forecast, work_left=paced_work) if run.state.has_progress else bad
    gain = cautious.seconds_left(allocated) - cautious.seconds_after_resize(desired)
    figures = run.figures(forecast.work_left)
    if desired > allocated and gain > PARAMETERS.restart_least_gain * run.cost.seconds:
        if run.is_past_estimate(estimate):
            message = f"The run has used {describe_work(estimate.done)}, more than was expected"
            return run.plan(desired, "EstimateExceeded", message)
        return run.plan(desired, "Behind", f"More CPU is worth a restart{figures}")
    if staying <= run.time_left:
        return None
    if forecast.usable_cpu is not None:
        message = f"The program uses no more than {format_cpu(forecast.usable_cpu)} CPU"
        return run.plan(allocated, "CannotUseMore", message)
    if desired <= allocated:
        return run.plan(allocated, "Behind", f"The run has all the CPU that it may have{figures}")
    message = f"More CPU would not make up for a restart of {format_duration(run.cost.seconds)}"
    return run.plan(allocated, "RestartTooCostly", message + figures)


def _shrink(
    run: _RestartedRun, estimate: RunEstimate, forecast: Forecast, allocated: float
) -> Plan:
    """Plan a run that needs no raise: shrink it if that pays, and keep it within its bounds."""
    goal, sample, figures = run.goal, run.state.progress, run.figures(forecast.work_left)
    if allocated < goal.min_cpu and not run.is_late_at(goal.min_cpu):
        message = f"The run has less than spec.cpu.min{figures}"
        return run.plan(run.size_after_restarts(1), "Behind", message)
    if run.metrics_stale:
        return run.plan(allocated, *model.NO_METRICS)
    # The size leaves time to undo the shrink by one more restart.
    desired = run.size_after_restarts(2)
    if allocated > goal.max_cpu:
        return run.plan(desired, "Ahead", f"The run needs no more than spec.cpu.max{figures}")
    informed = not goal.expects_progress
    if sample:
        informed = sample.fraction >= PARAMETERS.restart_least_progress
    saving = (allocated - desired) * (forecast.seconds_left(allocated) - estimate.idle_seconds)
    pays = saving > PARAMETERS.restart_saving * allocated * run.cost.seconds
    has_surplus = allocated > desired * PARAMETERS.restart_surplus
    if informed and pays and has_surplus and run.has_cooled_down():
        return run.plan(desired, "Ahead", f"The CPU to spare is worth a restart{figures}")
    return run.plan(allocated, "OnPlan", f"No resize is worth a restart{figures}")
