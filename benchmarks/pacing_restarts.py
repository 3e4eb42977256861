"""A simulated Marathon app: one run, which every resize restarts."""

import random
from dataclasses import dataclass, replace

from benchmarks.pacing_simulator import PATIENCE, Outcome, Run
from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.pacing.model import ByRestart, Goal, PacingState, Policy, Snapshot
from kubepace.simulate.jobs.pacers import PERIOD, supervisor_step

# Ticks in the time allowed, and ticks from one decision to the next.
TICKS, DECISION_TICKS = 240, 4
# A restart takes this many times as long as the policy is told.
RESTART_ERROR = (0.8, 1.3)


@dataclass(frozen=True)
class App:
    run: Run
    restart: ByRestart

    @property
    def goal(self) -> Goal:
        return self.run.goal

    def fastest(self) -> float:
        return self.run.startup + self.run.work / self.goal.max_cpu


def _phases(rng: random.Random) -> tuple[float, ...]:
    return tuple(rng.lognormvariate(0, 0.2) for _ in range(rng.randint(3, 10)))


def site_app(rng: random.Random, *, reports: bool, keeps_work: bool = True) -> App:
    """The estimate is out by up to a factor of two."""
    work, restart = rng.uniform(400, 1100), ByRestart(45, keeps_work)
    goal = Goal(
        start=0,
        deadline=rng.uniform(480, 1100),
        min_cpu=0.1,
        max_cpu=2,
        estimate=work * 2 ** rng.uniform(-1, 1),
        expects_progress=reports,
        resizing=restart,
        sample_period=rng.uniform(30, 60),
    )
    return App(
        Run(goal=goal, work=work, startup=10, phases=_phases(rng) if reports else ()), restart
    )


def short_app(rng: random.Random, *, reports: bool) -> App:
    """The estimate is half the work."""
    work, restart = rng.uniform(15, 25), ByRestart(rng.uniform(3, 5), keeps_work=True)
    goal = Goal(
        start=0,
        deadline=rng.uniform(100, 130),
        min_cpu=0.1,
        max_cpu=0.6,
        estimate=work / 2,
        expects_progress=reports,
        resizing=restart,
        sample_period=rng.uniform(2, 5),
    )
    return App(
        Run(goal=goal, work=work, startup=2, phases=_phases(rng) if reports else ()), restart
    )


def _supervisor_size(goal: Goal, allocated: float | None, used: float, now: float) -> float:
    owed = goal.estimate or 0.0
    if allocated is None:
        # The Supervisor starts at whatever size the app has. The even rate is a fair choice.
        cpu = owed / goal.deadline
    else:
        ratio = used / (owed * min(now / goal.deadline, 1.0))
        cpu = allocated + supervisor_step(ratio)
    return min(max(cpu, goal.min_cpu), goal.max_cpu)


def simulate(app: App, policy: Policy | None, rng: random.Random) -> Outcome:
    """With no policy, the Supervisor's rule decides."""
    run, goal, outcome, state = app.run, app.goal, Outcome(), PacingState()
    tick = goal.deadline / TICKS
    now = done = resumes_at = next_decision = 0.0
    next_sample = run.startup + goal.sample_period
    allocated: float | None = None
    usage: Usage | None = None
    progress: Progress | None = None
    while done < run.work and now < PATIENCE * goal.deadline:
        if now >= next_sample:
            usage, next_sample = Usage(now, done), now + goal.sample_period
        if run.phases and (fraction := run.reported(done)) > (progress.fraction if progress else 0):
            progress = Progress(now, fraction)
        if now >= next_decision:
            if policy is None:
                desired = _supervisor_size(
                    goal, allocated, usage.cpu_seconds if usage else 0.0, now
                )
                next_decision = now + PERIOD
            else:
                seen = Snapshot(
                    goal=goal, allocated=allocated, usage=usage, progress=progress, state=state
                )
                plan = policy.decide(seen, now)
                outcome.plans.append(plan)
                desired, state = plan.desired, plan.state
                next_decision = now + tick * (DECISION_TICKS if desired == allocated else 1)
            if allocated is not None and desired != allocated:
                resumes_at = now + app.restart.seconds * rng.uniform(*RESTART_ERROR)
                if not app.restart.keeps_work:
                    done, usage, progress, state = 0.0, None, None, PacingState()
                    goal, next_sample = replace(goal, start=now), resumes_at + goal.sample_period
            if desired != allocated:
                allocated = desired
                outcome.sizes.append(desired)
        if now >= resumes_at:
            done += run.speed(now, allocated or 0.0) * tick
        outcome.core_seconds += (allocated or 0.0) * tick
        now += tick
    outcome.finish = now
    return outcome
