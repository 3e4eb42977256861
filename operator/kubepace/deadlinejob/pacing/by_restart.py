"""MERGED: `Predictive` for a run that a resize restarts: few resizes, each worth its price.

Where a run stands when a resize would restart it, and what that restart costs.

The restarts that neither policy may ask for.

How many cores the work ahead calls for, when changing them later costs a restart.
"""

import math
from dataclasses import dataclass, replace

from kubepace.deadlinejob.pacing.estimate import RunEstimate, estimate_run, forecast, metrics_stale
from kubepace.deadlinejob.pacing.model import (
    MILLICORE,
    ByRestart,
    Forecast,
    Goal,
    PacingState,
    Plan,
    Restart,
    Snapshot,
    within_bounds,
)
from kubepace.deadlinejob.pacing.observe import (
    FULL_USE,
    core_seconds_held,
    cpu_seconds_between,
    observe,
)
from kubepace.deadlinejob.pacing.parameters import (
    BLIND_SPOT,
    FEEDBACK,
    REACTION,
    STALE_AFTER,
    scaled,
)
from kubepace.deadlinejob.pacing.work import basis

# The blind spot before the deadline never takes more than this share of the time left.
MOST_RESERVED = 0.2


@dataclass(frozen=True, slots=True)
class RestartContext:
    goal: Goal
    price: ByRestart
    allocated: float | None
    state: PacingState
    outlook: RunEstimate | None
    now: float

    @classmethod
    def of(
        cls, snapshot: Snapshot, price: ByRestart, state: PacingState, now: float
    ) -> "RestartContext":
        goal, grant, meter = snapshot.goal, state.grant, state.meter
        outlook = estimate_run(goal, state, now, snapshot.progress_read_at)
        if outlook and grant and state.milestone is None and metrics_stale(goal, state, now):
            # Missing samples are no reason to pay for a restart: the run is taken to be working.
            done = core_seconds_held(grant, now)
            if meter:
                done = meter.cpu_seconds + cpu_seconds_between(grant, meter, now, bursts=True)
            outlook = replace(outlook, done=done)
        return cls(goal, price, snapshot.allocated, state, outlook, now)

    @property
    def time_left(self) -> float:
        return self.goal.deadline - self.now

    @property
    def working_seconds(self) -> float:
        """The time left that can be planned on."""
        seconds = self.time_left - (self.outlook.idle_seconds if self.outlook else 0.0)
        return max(seconds - scaled(BLIND_SPOT, self.goal), seconds * (1 - MOST_RESERVED))

    @property
    def has_progress(self) -> bool:
        return self.state.milestone is not None and self.state.milestone.cpu_seconds > 0

    def forecast(self, desired: float | None = None) -> Forecast | None:
        if self.outlook is None:
            return None
        expected = forecast(self.outlook, self.goal, self.allocated)
        if self.allocated is None:
            return expected
        restart = Restart(
            allocated=max(self.allocated, MILLICORE),
            planned=max(desired or self.allocated, MILLICORE),
            seconds=self.price.seconds,
            lost_work=0.0 if self.price.keeps_work else self.outlook.done,
        )
        return replace(expected, restart=restart, uncapped_cpu=self._uncapped_cpu())

    def _uncapped_cpu(self) -> float:
        meter, grant = self.state.meter, self.state.grant
        if meter is None or grant is None:
            return 0.0
        if meter.use is not None and meter.use_of:
            return meter.use if meter.use * FULL_USE > meter.use_of else 0.0
        # Until there is a rate, the average serves. It may count work from before a takeover.
        age = meter.at - self.goal.start
        if age > 0 and meter.cpu_seconds * FULL_USE > core_seconds_held(grant, meter.at):
            return min(meter.cpu_seconds / age, self.goal.max_cpu)
        return 0.0

    def plan(self, desired: float, reason: str, message: str) -> Plan:
        state = self.state
        if self.allocated is not None and desired != self.allocated:
            # The pause can begin before the new size is reported as held.
            until = max(state.restarting_until or 0.0, self.now + self.price.seconds)
            state = replace(state, restarting_until=until)
        # The floor is the wish, since lending CPU would cost a restart too.
        return Plan(
            desired=desired,
            floor=desired,
            reason=reason,
            message=message,
            forecast=self.forecast(desired),
            state=state,
        )


# The chance of more work than is paced for. Lower than in place, where a raise is free.
PACED_RISK = 0.25
# With progress, work with this chance of being exceeded must still fit.
BAD_RISK = 0.05
# Without it, this many deviations must: two and a half times an ordinary guess.
BAD_DEVIATIONS = 3.7
# A run past its estimate may go on for this share of what it has done, however much that is.
OVERRUN = 0.5
# Work that would fill more of the time allowed even at the maximum is not worth a restart.
MOST_INSURED = 0.8
# A size is chosen to end this share of the time early, so that drift calls for no restart.
LEAD = 0.1


@dataclass(frozen=True, slots=True)
class WorkAhead:
    paced: float
    bad: float
    """What must still fit, if need be with a restart at the maximum."""


def is_overdue(course: RestartContext, outlook: RunEstimate) -> bool:
    return not course.has_progress and outlook.done > outlook.run.median


def work_ahead(course: RestartContext, outlook: RunEstimate) -> WorkAhead:
    goal, paced = course.goal, outlook.work_left(PACED_RISK)
    bad = outlook.work_left(BAD_RISK)
    if not course.has_progress:
        whole = outlook.run.median * math.exp(BAD_DEVIATIONS * outlook.run.spread)
        if course.price.keeps_work:
            whole = min(whole, MOST_INSURED * goal.max_cpu * (goal.deadline - goal.start))
        bad = whole - outlook.done + outlook.later_runs * outlook.later_run.median
        if outlook.run.surprise(outlook.done) > 1:
            bad = max(bad, OVERRUN * outlook.done)
    return WorkAhead(paced, max(bad, paced))


def rescue_seconds(course: RestartContext) -> float:
    """From the need for a raise until the run works at the new size."""
    return scaled(REACTION, course.goal) + course.price.seconds


def size_for(course: RestartContext, outlook: RunEstimate, seconds: float) -> float:
    """The cores to hold for that much working time. They may be out of bounds."""
    most = course.goal.max_cpu
    if seconds <= 0:
        return most
    work = work_ahead(course, outlook)
    if not course.price.keeps_work:
        lost = 0.0 if course.allocated is None else outlook.done
        return (work.bad + lost) / outlook.cpu_efficiency / (seconds * (1 - LEAD))
    paced, bad = work.paced / outlook.cpu_efficiency, work.bad / outlook.cpu_efficiency
    # Bad luck fits either at one size throughout, or by a sprint once the paced work is done.
    insured = bad / seconds
    before_sprint = seconds - rescue_seconds(course) - (bad - paced) / most
    if before_sprint > 0:
        insured = min(insured, paced / before_sprint)
    return max(paced / (seconds * (1 - LEAD)), insured)


# Losing work is certain and the forecast is not, so starting again must gain this share.
CLEAR_GAIN = 0.1
_LATE_REASONS = ("Behind", "EstimateExceeded", "PastDeadline")


def first_size(course: RestartContext) -> Plan:
    goal, outlook = course.goal, course.outlook
    most = within_bounds(goal.max_cpu, goal)
    if course.time_left <= 0:
        return course.plan(most, "PastDeadline", "The deadline has passed")
    if outlook is None:
        return course.plan(most, "WorkUnknown", "Nothing tells how much work there is")
    desired = within_bounds(size_for(course, outlook, course.working_seconds), goal)
    message = (
        f"Starting with room to spare, since a resize costs a restart: about "
        f"{outlook.run.median:.1f} CPU-seconds are expected in {course.time_left:.0f} s"
    )
    return course.plan(desired, "FirstSize", message + basis(goal))


def start_again(course: RestartContext, allocated: float, desired: float) -> Plan:
    """For a run that a resize would rob of its work: take the wish only if that saves time."""
    expected = course.forecast()
    if expected is None:
        message = "Nothing tells how much work there is, and a resize would lose what is done"
        return course.plan(allocated, "WorkUnknown", message)
    staying, again = expected.seconds_left(allocated), expected.seconds_after_resize(desired)
    if staying <= course.time_left:
        message = f"The run should end in {staying:.0f} s, and a resize would lose its work"
        return course.plan(allocated, "OnPlan", message)
    if desired <= allocated:
        message = f"The run should end late, in {staying:.0f} s, and keeps its {allocated:g} cores"
        return course.plan(allocated, "Behind", message)
    goal = course.goal
    if course.state.meter is None and course.now - goal.start < scaled(STALE_AFTER, goal):
        # An app that was just taken over may have hours of work to lose.
        return course.plan(
            allocated, "NoMetrics", "Waiting to see how much work a resize would lose"
        )
    message = (
        f"Carrying on takes {staying:.0f} s, starting again on {desired:g} cores {again:.0f} s"
    )
    if again < staying * (1 - CLEAR_GAIN):
        return course.plan(desired, "Behind", message)
    return course.plan(allocated, "RestartTooCostly", message)


def is_late_at(course: RestartContext, cpu: float) -> bool:
    """Whether a restart at that size would leave no time to spare."""
    expected = course.forecast()
    seconds = expected.seconds_after_resize(cpu) if expected else course.price.seconds
    return seconds > course.working_seconds


def keep_above_max(course: RestartContext, allocated: float) -> Plan:
    message = (
        f"The run keeps its {allocated:g} cores, above cpu.max, since a cut could make it late"
    )
    return course.plan(allocated, "Behind", message)


def screen_step(step: Plan, snapshot: Snapshot, price: ByRestart, now: float) -> Plan:
    """Pass on what the ratio rule asks for, unless that restart would do harm."""
    course, allocated, goal = (
        RestartContext.of(snapshot, price, step.state, now),
        snapshot.allocated,
        snapshot.goal,
    )
    plan = course.plan(step.desired, step.reason, step.message)
    if allocated is None:
        plan = plan if price.keeps_work else first_size(course)
    elif not price.keeps_work:
        plan = start_again(course, allocated, step.desired)
    elif allocated > goal.max_cpu:
        kept_before = snapshot.state.stepped_to == allocated and step.reason == "OnPlan"
        if kept_before or step.reason in _LATE_REASONS or is_late_at(course, goal.max_cpu):
            plan = keep_above_max(course, allocated)
        elif metrics_stale(goal, step.state, now):
            plan = course.plan(allocated, "NoMetrics", "Holding steady without a recent CPU sample")
    if plan.desired != step.desired and step.state.stepped_at == now:
        # Or the rule would go on asking for the step that was turned down.
        plan = replace(plan, state=replace(plan.state, stepped_to=plan.desired))
    return plan


# A smaller raise would soon be followed by another.
LEAST_RAISE = 1.3
# A raise must end the run sooner by this share of a restart, whose length is only roughly known.
LEAST_GAIN = 0.2
# A shrink waits until the run holds this many times its need...
TOO_MUCH = 1.6
# ...and must free this many times the core-seconds that its restart leaves idle.
CLEAR_SAVING = 2.0
# Between two restarts the run works for this many times the length of one, if it can wait.
COOLDOWN = 2.0
# Earlier progress says too little about the whole run to give CPU back on.
TELLING_PROGRESS = 0.1


def plan_predictive(snapshot: Snapshot, price: ByRestart, now: float) -> Plan:
    course = RestartContext.of(snapshot, price, observe(snapshot, now), now)
    goal, allocated, outlook, expected = (
        course.goal,
        course.allocated,
        course.outlook,
        course.forecast(),
    )
    if allocated is None:
        return first_size(course)
    if not price.keeps_work:
        return start_again(course, allocated, _size_after_restart(course))
    if allocated > goal.max_cpu and is_late_at(course, goal.max_cpu):
        return keep_above_max(course, allocated)
    grant = course.state.grant
    if grant and grant.resumes_at is not None and now < grant.resumes_at:
        return course.plan(allocated, "OnPlan", f"The run is restarting on {allocated:g} cores")
    if outlook is None or expected is None:
        most = within_bounds(goal.max_cpu, goal)
        return course.plan(most, "WorkUnknown", "Nothing tells how much work there is")
    return _raise(course, outlook, expected, allocated) or _hold_or_shrink(
        course, outlook, expected, allocated
    )


def _size_after_restart(course: RestartContext, restarts: int = 1) -> float:
    goal, outlook = course.goal, course.outlook
    if outlook is None or is_overdue(course, outlook):
        return within_bounds(goal.max_cpu, goal)
    seconds = course.working_seconds - restarts * course.price.seconds
    return within_bounds(size_for(course, outlook, seconds), goal)


def _has_cooled_down(course: RestartContext) -> bool:
    grant = course.state.grant
    if grant is None or grant.resumes_at is None:
        return True
    wait = max(COOLDOWN * course.price.seconds, scaled(FEEDBACK, course.goal))
    return course.now >= grant.resumes_at + wait


def _raise(
    course: RestartContext, outlook: RunEstimate, expected: Forecast, allocated: float
) -> Plan | None:
    """None if the held cores will do for now."""
    goal, work = course.goal, work_ahead(course, outlook)
    bad = replace(expected, work_left=work.bad)
    seconds = course.working_seconds + outlook.idle_seconds
    staying = expected.seconds_left(allocated)
    meanwhile = allocated * expected.cpu_efficiency * scaled(REACTION, goal)
    sprint = replace(bad, work_left=work.bad - meanwhile, restart=None).seconds_left(goal.max_cpu)
    last_chance = min(bad.seconds_left(allocated), rescue_seconds(course) + sprint) > seconds
    if not last_chance and (staying <= seconds or not _has_cooled_down(course)):
        return None

    desired = within_bounds(max(_size_after_restart(course), allocated * LEAST_RAISE), goal)
    # Without progress the likeliest rest is always short, however wrong the estimate is.
    feared = replace(expected, work_left=work.paced) if course.has_progress else bad
    gain = feared.seconds_left(allocated) - feared.seconds_after_resize(desired)
    figures = _figures(course, expected)
    if desired > allocated and gain > LEAST_GAIN * course.price.seconds:
        if is_overdue(course, outlook):
            message = f"The run has used {outlook.done:.1f} CPU-seconds, more than was expected"
            return course.plan(desired, "EstimateExceeded", message)
        return course.plan(desired, "Behind", f"More CPU is worth a restart{figures}")
    if staying <= course.time_left:
        return None
    if expected.usable_cpu is not None:
        message = f"The program uses no more than {expected.usable_cpu:.2f} cores"
        return course.plan(allocated, "CannotUseMore", message)
    if desired <= allocated:
        return course.plan(allocated, "Behind", f"The run holds all the CPU that it may{figures}")
    message = f"More CPU would not make up for a restart of {course.price.seconds:.0f} s{figures}"
    return course.plan(allocated, "RestartTooCostly", message)


def _hold_or_shrink(
    course: RestartContext, outlook: RunEstimate, expected: Forecast, allocated: float
) -> Plan:
    goal, milestone, figures = course.goal, course.state.milestone, _figures(course, expected)
    if allocated < goal.min_cpu and not is_late_at(course, goal.min_cpu):
        desired = _size_after_restart(course)
        return course.plan(desired, "Behind", f"The run holds less than cpu.min{figures}")
    if metrics_stale(goal, course.state, course.now):
        return course.plan(allocated, "NoMetrics", "Holding steady without a recent CPU sample")
    # Sized so that the shrink can be undone by one more restart.
    desired = _size_after_restart(course, restarts=2)
    if allocated > goal.max_cpu:
        return course.plan(desired, "Ahead", f"The run can do within cpu.max{figures}")
    informed = milestone.fraction >= TELLING_PROGRESS if milestone else not goal.expects_progress
    saving = (allocated - desired) * (expected.seconds_left(allocated) - outlook.idle_seconds)
    worthwhile = (
        allocated > desired * TOO_MUCH and saving > CLEAR_SAVING * allocated * course.price.seconds
    )
    if informed and worthwhile and _has_cooled_down(course):
        return course.plan(desired, "Ahead", f"The CPU to spare is worth a restart{figures}")
    return course.plan(allocated, "OnPlan", f"No resize is worth a restart{figures}")


def _figures(course: RestartContext, expected: Forecast) -> str:
    when = f"for {course.time_left:.0f} s" if course.time_left > 0 else "after the deadline"
    return f": about {expected.work_left:.1f} CPU-seconds are left {when}{basis(course.goal)}"
