import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.bandwidthpool.policy.tiering.model import Phase, lead_time
from tests.bandwidthpool.policy.tiering.groups import START, Group, M

rates = st.sampled_from([10, 50, 100, 200, 400, 1000])
strategies = st.sampled_from(["Cost", "Performance"])
tiers = st.dictionaries(rates, st.integers(0, 60), min_size=1)
groups = st.builds(
    Group, rates, strategies, tiers, st.sampled_from([2, 20, 60, 3600]), st.integers(1, 100)
)
loads = st.lists(st.none() | st.floats(0, 1200), max_size=5)
phases = st.sampled_from(
    [None, Phase("a", "1"), Phase("a", "2", 0, 1), Phase("b", "1", 0, 900), Phase("b", "1", 5, 900)]
)
steps = st.lists(st.tuples(st.sampled_from([1, 10, 17, 57]), loads, phases), max_size=25)


@given(groups, steps)
def test_every_choice_keeps_the_contract(group, steps):
    for seconds, seen, phase in steps:
        group.change(phase=phase)
        choice = group.see(group.now + seconds, *seen)
        inputs, now = group.inputs, START + group.now
        held, offered = inputs.current, {tier.rate for tier in inputs.tiers}
        assert group.ask(group.now) == choice
        if choice.scheduled:
            assert choice.scheduled.rate in offered - {held.rate}
            assert choice.scheduled.at > now
        if choice.rate < held.rate:
            assert now >= held.paid_until - lead_time(inputs.period)
        if choice.rate != held.rate:
            assert choice.rate in offered
            assert choice.why
            group.land(choice.rate // M, group.now)


@given(st.lists(st.floats(0, 400), min_size=1, max_size=7), st.integers(1, 100), st.data())
def test_losing_a_sample_never_leads_to_a_lower_step(seen, quorum, data):
    fewer = [data.draw(st.sampled_from([load, None])) for load in seen]
    assert Group(quorum=quorum).see(57, *fewer).rate >= Group(quorum=quorum).see(57, *seen).rate


@given(strategies, st.integers(0, 500), st.sampled_from([50, 100, 200, 400]))
def test_steady_traffic_settles(strategy, demand, first):
    group = Group(first, strategy)
    group.run(240, demand)
    settled = list(group.moves)
    group.run(130, demand)
    assert group.moves == settled


def test_memory_does_not_grow_with_workers_or_time():
    group = Group(strategy="Cost")
    group.change(phase=Phase("map", "1", 3, 10**6))
    for step in range(1, 100):
        group.see(10 * step, *[400 - 4 * step] * 2000)
    assert len(json.dumps(group.memory)) < 1000


@pytest.mark.parametrize(
    "memory", [{"current": 3}, {"past": [{}]}, {"current": {"seen": "nan"}}, {"order": {"rate": 0}}]
)
def test_unreadable_memory_is_learnt_again(memory):
    group = Group()
    group.memory = memory
    assert group.see(57, 1) == Group().see(57, 1)


def test_keys_that_another_version_stored_are_dropped_and_the_rest_is_kept():
    group = Group(strategy="Cost")
    for name, demand in (("map", 150), ("reduce", 70)):
        group.change(phase=Phase(name, "1", 0, 1000))
        group.run(180, demand)
    kept = group.memory
    assert kept["past"]
    assert kept["current"].keys() >= {"peaks", "highest", "held", "throughputs", "moved"}
    unknown = {"is_tight": True, "saved": -40.0, "surged_at_rate": 50 * M, "surge_came_true": True}
    group.memory = kept | {"current": kept["current"] | unknown}
    assert group.ask(group.now).memory == kept
