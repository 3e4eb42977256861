import json
import random

from kubepace.api.resource import Reason
from kubepace.common.state_codec import StateCodec
from kubepace.powerpool.policy.autoscaler.fleet import AutoscalerInput, Stage, WakePlan
from kubepace.powerpool.policy.autoscaler.stop import WEEK, IdleState, forecast, learn, plan_stops
from tests.powerpool.policy.autoscaler.idling import idle, stops, used
from tests.powerpool.policy.autoscaler.inputs import NOW, spec

CODEC = StateCodec(IdleState)
LEARN = {"learn": True, "maxStopping": 100}


def after_jobs(size, every, count=50, until=NOW):
    """The operator restarts after each reconcile."""
    memory = learn(IdleState(), 0, until - every * count - 1)
    for start in range(until - every * count, until, every):
        for wanted, now in ((size, start), (0, start + every // 2)):
            memory = CODEC.load(CODEC.dump(learn(memory, wanted, now)))
    return memory


def pool(count, seconds):
    return [idle(f"n{index}", seconds + index) for index in range(count)]


def test_idle_after_holds_until_enough_work_has_been_seen_and_once_it_is_forgotten():
    for memory in (after_jobs(1, 60, count=9), after_jobs(1, 60, until=NOW - 3 * int(WEEK))):
        assert list(stops(*pool(2, 599), rules=LEARN, memory=memory).stop) == ["n1"]


def test_as_many_are_kept_as_frequent_work_takes_and_the_rest_go_early():
    memory = after_jobs(4, 300)
    assert not stops(*pool(4, 2000), rules=LEARN, memory=memory).stop
    plan = stops(*pool(6, 75), rules=LEARN, memory=memory)
    assert list(plan.stop) == ["n5", "n4"]
    assert "times an hour, for which 4 of 6 are worth keeping" in plan.stop["n4"].message


def test_none_is_kept_for_rare_work_or_once_the_burst_is_over():
    for memory in (after_jobs(4, 40_000), after_jobs(4, 300, until=NOW - 4 * 3600)):
        assert len(stops(*pool(4, 75), rules=LEARN, memory=memory).stop) == 4


def test_idle_after_sets_the_trade_off():
    memory = after_jobs(4, 3600)
    assert [forecast(memory, 4, after, NOW).keep for after in (60, 3600)] == [0, 4]


def test_a_learnt_idle_time_is_bounded():
    assert not stops(idle("a", 74), rules=LEARN, memory=after_jobs(1, 40_000)).stop
    busy = after_jobs(1, 60)
    assert not stops(idle("a", 4799), rules=LEARN, memory=busy).stop
    assert "at most 8 times" in stops(idle("a", 4800), rules=LEARN, memory=busy).stop["a"].message


def test_an_arrival_is_counted_once_whether_or_not_it_waits_for_a_boot():
    def reconcile(memory, machines, needed, now):
        wakes = WakePlan(needed=dict.fromkeys(needed, Reason("PendingPods", "a pod waits")))
        return plan_stops(
            spec(learn=True, pack=False), AutoscalerInput(machines), wakes, memory, now
        )[1]

    asleep = idle("b", stage=Stage.ASLEEP)
    memory = reconcile(IdleState(), (idle("a", 5), asleep), "", NOW)
    arrived = reconcile(memory, (used("a", 4), asleep), "b", NOW + 5)
    assert [counts.this_hour for counts in arrived.by_size] == [0, 1]
    assert reconcile(arrived, (used("a", 4), used("b", 4)), "", NOW + 200) == arrived


def test_nothing_is_kept_or_used_without_learning():
    cluster = AutoscalerInput((idle("a", 100),))
    plan, memory = plan_stops(spec(), cluster, WakePlan(), after_jobs(1, 40_000), NOW)
    assert not plan.stop
    assert CODEC.dump(memory) == {}


def test_the_state_stays_small_though_the_clock_jumps_about():
    draw, memory = random.Random(1), IdleState()
    for _ in range(2000):
        memory = learn(memory, draw.randint(0, 2 ** draw.randint(0, 13)), NOW + draw.gauss(0, 100))
    assert len(json.dumps(CODEC.dump(memory))) < 600
    assert 0 < forecast(memory, 10, 600, NOW - 10**9).keep <= 10
