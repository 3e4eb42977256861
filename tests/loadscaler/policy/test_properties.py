from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from kubepace.loadscaler.policy.replica_calculator import propose_replicas
from kubepace.loadscaler.policy.streaks import ScalingState
from tests.loadscaler.policy.fleets import Run, fleet, replica, spec

STEPS = st.sampled_from(["One", "Proportional"])
READINGS = st.tuples(st.integers(-80, 50), st.sampled_from([None, 0, 10, 30, 90, 400]))
TICKS = st.lists(
    st.tuples(st.integers(0, 40), st.lists(READINGS, max_size=4), st.integers(0, 2)), max_size=20
)


def history(step, ticks):
    """Each observation of a fleet whose samples are late, early or missing."""
    rule = spec(
        step=step,
        replicas={"max": 6},
        scaleUp={"cpuPercent": 75, "after": "10s"},
        scaleDown={"cpuPercent": 40, "after": "10s"},
    )
    now, memory = 0, ScalingState()
    for wait, readings, unready in ticks:
        now += wait
        replicas = [replica(now + offset, cpu) for offset, cpu in readings]
        seen = fleet(*replicas, count=len(replicas) + unready, expendable=unready)
        proposal, memory = propose_replicas(rule, seen, memory, now)
        yield rule, seen, now, proposal, memory


@given(STEPS, TICKS)
def test_the_same_samples_again_in_any_order_change_nothing(step, ticks):
    for rule, seen, now, proposal, memory in history(step, ticks):
        again, remembered = propose_replicas(
            rule, replace(seen, replicas=seen.replicas[::-1]), memory, now
        )
        assert (again.count, again.why.reason) == (proposal.count, proposal.why.reason)
        assert remembered == memory


@given(STEPS, TICKS)
def test_it_keeps_its_bounds_and_goes_down_only_on_complete_metrics(step, ticks):
    for _, seen, _, proposal, memory in history(step, ticks):
        assert 1 <= proposal.count <= 6 or proposal.count == seen.count == 0
        assert proposal.count >= seen.count or len(proposal.load.samples) == len(seen.replicas) > 0
        assert step == "Proportional" or abs(proposal.count - seen.count) <= 1
        for streak in filter(None, (memory.high, memory.low)):
            assert 0 <= streak.held <= streak.until - streak.since


@given(STEPS, st.integers(1, 20), st.integers(0, 2000), st.integers(1, 74))
def test_under_constant_demand_it_settles_and_never_undoes_a_step_down(step, count, demand, lower):
    run = Run(
        step=step,
        scaleUp={"cpuPercent": 75, "after": "0s"},
        scaleDown={"cpuPercent": lower, "after": "0s"},
    )
    counts = [count]
    for now in range(0, 600, 15):
        counts.append(run.hold(now, now, demand / counts[-1], ready=counts[-1]).count)
        run.act(now)
    if counts[1] < count:
        assert counts == sorted(counts, reverse=True)
    assert demand / counts[-1] <= 75
    assert counts[-1] == counts[-2]
