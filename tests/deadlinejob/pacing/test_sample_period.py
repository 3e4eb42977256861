import pytest

from kubepace.common.samples import Usage
from kubepace.deadlinejob.pacing.model import Goal, Snapshot
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.pacing.step import StepPolicy


@pytest.mark.parametrize("policy", [PredictivePolicy(), StepPolicy()], ids=["Predictive", "Step"])
@pytest.mark.parametrize(("period", "stale_after"), [(2, 22.5), (15, 45), (60, 180)])
def test_the_age_at_which_a_sample_is_stale_follows_the_period(policy, period, stale_after):
    goal = Goal(
        start=0,
        deadline=9000,
        min_cpu=0.1,
        max_cpu=4,
        estimate=3000,
        sample_period=period,
        reserve=0,
    )
    seen = Snapshot(goal=goal, allocated=2, usage=Usage(200, 400))
    assert policy.decide(seen, 199 + stale_after).reason == "Ahead"
    assert policy.decide(seen, 201 + stale_after).reason == "NoMetrics"
