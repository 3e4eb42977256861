from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from kubepace.api.capacityrequest import Booking
from kubepace.powerpool.policy.autoscaler.capacity_requests import task_requirements
from kubepace.powerpool.policy.autoscaler.fleet import AutoscalerInput, Fleet, Stage
from kubepace.powerpool.policy.autoscaler.pending_pods import DemandState
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.scheduling.fit import (
    NODE_NAME,
    Taint,
    Toleration,
    members,
    node_allows,
)
from tests.powerpool.policy.autoscaler.inputs import (
    NOW,
    World,
    capacity,
    machine,
    needs,
    pod,
    pods,
    request,
    spec,
    where,
)

TESTS = [where("rack", operator, "2") for operator in ("In", "NotIn", "Gt", "Lt")]
TESTS += [where("rack", "Exists"), where("rack", "DoesNotExist"), where(NODE_NAME, "In", "n1")]
NEEDS = st.builds(
    needs,
    st.sampled_from([0, 0.5, 1, 3, 6]),
    st.integers(0, 12),
    st.sampled_from([0, 0, 0, 1]),
    node_selectors=st.sampled_from([()] * 7 + TESTS),
    tolerations=st.sampled_from([(), (Toleration("team"),)]),
    exclusive=st.sampled_from([frozenset()] * 3 + [frozenset(["TCP/80"])]),
)
CAPACITIES = st.builds(
    capacity,
    st.sampled_from([2, 4, 8]),
    st.sampled_from([8, 16]),
    st.sampled_from([0, 0, 2]),
    st.sampled_from([{}, {"rack": "1"}, {"rack": "2"}, {"rack": "3"}]),
    st.sampled_from([(), (), (Taint("team", "ml", "NoSchedule"),)]),
)
MACHINES = st.builds(
    machine,
    st.just(""),
    st.sampled_from([*[Stage.ASLEEP] * 5, *Stage]),
    CAPACITIES,
    pods=st.lists(st.builds(pod, wants=NEEDS), max_size=1).map(tuple),
    start_failures=st.integers(0, 1),
)
POOLS = st.lists(MACHINES, min_size=3, max_size=12).map(
    lambda pool: tuple(replace(each, name=f"n{index}") for index, each in enumerate(pool))
)
PENDING = st.lists(st.tuples(st.integers(1, 5), NEEDS), max_size=5).map(
    lambda groups: sum((pods(*group, f"p{index}") for index, group in enumerate(groups)), ())
)
REQUESTS = st.lists(st.tuples(*[st.integers(1, 5)] * 3), max_size=3).map(
    lambda asked: tuple(
        request(f"r{index}", count=count, resources={"cpu": cpu}, maxPerNode=most)
        for index, (count, cpu, most) in enumerate(asked)
    )
)
CLUSTERS = st.builds(AutoscalerInput, POOLS, pending=PENDING, requests=REQUESTS)
SPECS = st.builds(
    spec,
    minOn=st.integers(0, 4),
    maxBooting=st.sampled_from([1, 3, 20]),
    spare=st.sampled_from([{}, {"nodes": 1}, {"resources": {"cpu": 6, "memory": 20}}]),
)


@given(POOLS, NEEDS, st.lists(st.tuples(st.integers(0, 2), NEEDS), max_size=3))
def test_the_indexes_agree_with_trying_each_machine(pool, wants, taken):
    fleet = Fleet(AutoscalerInput(pool), 1, NOW)
    fleet.free.fitting(wants, fleet.in_pool)
    for index, other in taken:
        fleet.free.reserve(index, other, 1)
    levels = fleet.free.by_count(wants, fleet.selectors.allowing(wants), 4)
    assert {index: count for count, mask in levels for index in members(mask)} == {
        index: min(4, count)
        for index, each in enumerate(fleet.machines)
        if node_allows(wants, each.name, each.capacity) and (count := fleet.free[index].fits(wants))
    }


@given(SPECS, CLUSTERS)
def test_a_plan_keeps_the_cap_and_min_on_and_overbooks_nothing(rules, cluster):
    plan, _ = plan_wakes(rules, cluster, DemandState(), NOW)
    stages = {each.name: each.stage for each in cluster.machines}
    booting = list(stages.values()).count(Stage.BOOTING)
    assert len(plan.wake) <= max(0, rules.max_booting - booting)
    assert all(stages[name] is Stage.ASLEEP for name in plan.wake)
    usable = {name for name in stages if stages[name] is not Stage.UNAVAILABLE}
    assert len(usable & set(plan.needed)) >= min(rules.min_on, len(usable))
    rooms = {each.name: each.free(()) for each in cluster.machines}
    for asked in cluster.requests:
        answer, wants = plan.answers[asked.metadata.uid], task_requirements(asked.spec)
        assert sum(answer.bookings.values()) in (0, asked.spec.count)
        for name, count in answer.bookings.items():
            assert name in plan.needed
            assert 0 < count <= min(asked.spec.max_per_node, rooms[name].fits(wants))
            assert answer.phase != "Served" or stages[name] is Stage.AWAKE
            rooms[name].reserve(wants, count)


@settings(max_examples=25)
@given(SPECS, CLUSTERS)
def test_the_same_input_in_another_order_changes_nothing(rules, cluster):
    plan, memory = plan_wakes(rules, cluster, DemandState(), NOW)
    again = plan_wakes(rules, replace(cluster, machines=cluster.machines[::-1]), DemandState(), NOW)
    assert again == (plan, memory)


@given(SPECS, CLUSTERS)
def test_no_further_machine_is_woken_while_the_first_ones_boot(rules, cluster):
    rules = rules.model_copy(update={"max_booting": 20})
    plan, memory = plan_wakes(rules, cluster, DemandState(), NOW)
    for asked in cluster.requests:
        booked = plan.answers[asked.metadata.uid].bookings.items()
        asked.status.bookings = [Booking(node=node, tasks=tasks) for node, tasks in booked]
    pool = tuple(
        replace(each, stage=Stage.BOOTING, since=NOW) if each.name in plan.wake else each
        for each in cluster.machines
    )
    for later in (5, 10):
        before = memory
        plan, memory = plan_wakes(rules, replace(cluster, machines=pool), memory, NOW + later)
        assert not plan.wake
    assert memory == before


@settings(max_examples=25)
@given(POOLS, PENDING)
def test_hopeless_pods_get_one_wake_each_at_most_and_then_hold_nothing(pool, pending):
    world = World(pool, pending, lambda pod, machine: False, maxBooting=3).run(2400, step=30)
    assert len(world.woken) <= len(pending)
    assert not world.plan.needed
