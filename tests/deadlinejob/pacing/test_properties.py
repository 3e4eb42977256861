"""What holds for any readings in any order, for both policies and for a switch between them."""

import json
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from kubepace.common.samples import Progress, Usage
from kubepace.common.state_codec import StateCodec
from kubepace.deadlinejob.pacing.model import Goal, History, PacingState, PastRun, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy

EPOCH = 1_800_000_000.123
STATE = StateCodec(PacingState)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def thousandths(least, most):
    return st.integers(round(least * 1000), round(most * 1000)).map(lambda count: count / 1000)


def maybe(values):
    return st.none() | values


def rising(points):
    return tuple(zip(*map(sorted, zip(*points, strict=True)), strict=True))


sizes = maybe(st.sampled_from([1e-9, 1.0, 2.0, 1e21]))
earlier_runs = st.builds(
    PastRun,
    cpu_seconds=thousandths(0, 5000),
    size=sizes,
    most_cores=maybe(thousandths(0, 64)),
    had_spare_cores=st.booleans(),
    start_seconds=maybe(thousandths(0, 5000)),
    curve=st.lists(st.tuples(thousandths(0, 1), thousandths(0, 1)), max_size=3).map(rising),
)
goals = st.builds(
    Goal,
    start=st.just(EPOCH),
    deadline=thousandths(-10, 3000).map(lambda seconds: EPOCH + seconds),
    min_cpu=thousandths(0.001, 0.5),
    max_cpu=thousandths(0.5, 64),
    estimate=maybe(thousandths(0, 5000)),
    uncertainty=maybe(thousandths(0, 3)),
    past_runs=st.lists(thousandths(0, 5000), max_size=5).map(tuple),
    history=st.just(History()) | st.builds(History, st.lists(earlier_runs).map(tuple), sizes),
    later_runs=st.sampled_from([0, 0, 1, 300]),
    run_gap=maybe(thousandths(0, 30)),
    expects_progress=st.booleans(),
)
moments = st.tuples(
    st.sampled_from([PredictivePolicy(), PredictivePolicy(), StepPolicy(period=20)]),
    thousandths(0, 100),
    maybe(st.sampled_from([0.05, 0.5, 1.0, 2.0, 100.0])),
    maybe(st.tuples(thousandths(-2, 90), thousandths(0, 200))),
    maybe(st.tuples(thousandths(-2, 90), thousandths(0, 1))),
)
histories = st.lists(moments, min_size=1, max_size=10)


def replay(goal, history):
    now, used, state = EPOCH, 0.0, PacingState()
    for policy, wait, allocated, sample, report in history:
        now += wait
        used += sample[1] if sample else 0
        usage = sample and Usage(now - sample[0], used)
        progress = report and Progress(now - report[0], report[1])
        seen = Snapshot(goal=goal, allocated=allocated, usage=usage, progress=progress, state=state)
        plan = policy.decide(seen, now)
        state = plan.state
        yield policy, seen, now, plan


@quick
@given(goals, histories)
def test_plans_are_whole_millicores_within_bounds(goal, history):
    for _, _, _, plan in replay(goal, history):
        assert goal.min_cpu <= plan.floor <= plan.desired <= goal.max_cpu
        assert plan.desired == round(plan.desired, 3)
        assert plan.forecast is None or 0 <= plan.forecast.seconds_left(plan.desired) < math.inf


@quick
@given(goals, histories)
def test_a_run_with_stale_metrics_is_never_shrunk(goal, history):
    newest = -math.inf
    for _, seen, now, plan in replay(goal, history):
        newest = max(newest, seen.usage.at if seen.usage else newest)
        if seen.allocated and now - newest > 60:
            assert plan.floor >= min(seen.allocated, goal.max_cpu)


@quick
@given(goals, histories)
def test_asking_again_gives_the_same_size(goal, history):
    for policy, seen, now, plan in replay(goal, history):
        again = Snapshot(
            goal=goal,
            allocated=seen.allocated,
            usage=seen.usage,
            progress=seen.progress,
            state=plan.state,
        )
        assert policy.decide(again, now).desired == plan.desired


@quick
@given(goals, histories)
def test_the_state_is_small_and_survives_the_status(goal, history):
    for _, _, _, plan in replay(goal, history):
        stored = json.dumps(STATE.dump(plan.state), allow_nan=False)
        assert STATE.load(json.loads(stored)) == plan.state
        assert len(stored) < 1000
