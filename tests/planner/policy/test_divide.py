"""How the paced pods of one node share its CPU."""

from collections import Counter
from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st

from kubepace.planner.policy.model import Stage, State
from kubepace.planner.policy.plan import plan
from tests.planner.policy.inputs import (
    HOUR,
    gated,
    holdable,
    node,
    planned,
    running,
    service,
    sizes,
    snapshot,
    unpaced,
)

ONE = [node("a")]


def slowed(name, use, due_in=100, *, floor=0.5, request=0.5, **fields):
    demand = {"due": due_in * HOUR} | fields.pop("demand", {})
    return running(name, "a", use, floor=floor, request=request, demand=demand, **fields)


def test_pods_on_a_quiet_node_and_a_pod_that_is_alone_follow_their_own_pacing():
    assert sizes(planned(ONE, slowed("x", 2), slowed("y", 1.9))) == {}
    assert sizes(planned(ONE, slowed("x", 8))) == {}


def test_on_a_busy_node_each_requests_what_it_uses_but_no_more_than_it_asked_for():
    roomy = slowed("x", 2, demand={"most": 4})
    assert sizes(planned(ONE, roomy, slowed("y", 3))) == {"x": 2.2, "y": 3}


def test_beside_a_large_neighbour_pods_shrink_while_their_use_fits_in_what_it_leaves():
    neighbour = service("web", "a", 5)
    assert sizes(planned(ONE, neighbour, slowed("x", 1.4), slowed("y", 1.4))) == {}
    assert sizes(planned(ONE, neighbour, slowed("x", 1.6), slowed("y", 1.6)))


def test_a_node_does_not_flap_around_the_threshold():
    busy = planned(ONE, slowed("x", 2.1), slowed("y", 2))
    assert sizes(planned(ONE, slowed("x", 1.9), slowed("y", 2), state=busy.state))
    assert not sizes(planned(ONE, slowed("x", 1), slowed("y", 2), state=busy.state))


def test_all_get_their_floors_and_the_rest_goes_to_the_least_slack():
    result = planned(ONE, slowed("late", 6, 90), slowed("soon", 6, 2), slowed("next", 6, 9))
    assert sizes(result) == {"soon": 6, "next": 1.5, "late": 0.5}


def test_a_pod_that_falls_behind_takes_from_the_one_with_the_most_slack():
    pods = slowed("x", 4, 90, request=4), slowed("y", 3, 9, request=3)
    behind = slowed("behind", 3, 2, floor=3, request=1)
    result = planned(ONE, *pods, behind)
    assert sizes(result) == {"behind": 3, "x": 2, "y": 3}
    assert result.orders["x"].why.reason == "Sharing"


def test_no_pod_is_shrunk_below_its_floor_or_for_more_than_anothers_floor():
    holder = slowed("holder", 7, 90, floor=6, request=7)
    assert sizes(planned(ONE, holder, slowed("x", 5, 2, floor=5, request=1)))["holder"] == 6
    assert sizes(planned(ONE, holder, slowed("x", 5, 2, floor=1, request=1)))["holder"] == 7


def test_no_pod_is_shrunk_for_another_namespace():
    holder = slowed("holder", 7, 90, request=7, namespace="else")
    result = planned(ONE, holder, slowed("behind", 3, 2, floor=3, request=1))
    assert sizes(result) == {"holder": 7, "behind": 1}
    assert planned(ONE, holder, gated("new", 1.5, floor=1.1)).orders["new"].nodes == ()


def test_a_pod_that_can_be_saved_goes_before_one_that_is_late_anyway():
    hopeless, tight = slowed("hopeless", 7, 0.5, floor=7), slowed("tight", 5, 1.2, floor=5)
    result = planned(ONE, hopeless, tight)
    assert sizes(result) == {"tight": 5, "hopeless": 3}
    assert [order.is_short for order in result.orders.values()] == [False, True]


def test_a_first_run_gets_what_nobody_else_uses():
    first = slowed("first", 0.5, request=4, demand={"desired": 4, "takes_leftover": True})
    assert sizes(planned(ONE, first, slowed("x", 4))) == {"first": 4, "x": 4}
    assert sizes(planned(ONE, first, slowed("x", 7))) == {"first": 1, "x": 7}


def test_small_changes_of_use_cause_no_resize():
    pods = slowed("x", 3.3, request=3), slowed("y", 2.7, request=3)
    assert sizes(planned(ONE, *pods)) == {"x": 3, "y": 3}


def stuck(cpu, **fields):
    return unpaced("web", cpu=cpu, stage=Stage.UNSCHEDULABLE, is_service=True, **fields)


def test_spare_cpu_goes_back_only_for_a_pod_of_its_namespace_that_lacks_just_that():
    pods = slowed("x", 3.5, request=3.5), slowed("y", 3.5, request=3.5)
    assert sizes(planned(ONE, *pods, stuck(3))) == {"x": 0.5, "y": 0.5}
    for other in (stuck(7.5), stuck(0.5), stuck(3, namespace="else"), stuck(3, memory=99)):
        assert sizes(planned(ONE, *pods, other)) == {"x": 3.5, "y": 3.5}


def test_room_that_a_pod_does_not_take_is_handed_out_again():
    first = planned(ONE, slowed("x", 4, request=4), slowed("y", 4, request=4), stuck(3))

    def at(now):
        return sizes(
            planned(ONE, slowed("x", 4), slowed("y", 4), stuck(3), state=first.state, now=now)
        )

    assert (at(50), at(70)) == ({"x": 0.5, "y": 0.5}, {"x": 4, "y": 4})


def test_a_service_that_cannot_be_scheduled_keeps_no_node_on():
    assert planned(ONE, stuck(1), holdable("new")).orders["new"].cpu is None


def test_a_new_pod_starts_at_once_with_what_is_free():
    surplus = slowed("old", 3, request=7)
    order = planned(ONE, surplus, gated("new", 4, floor=0.5)).orders["new"]
    assert (order.cpu, order.awaits_room) == (1, False)


tenths = st.integers(1, 40).map(lambda count: count / 10)


@st.composite
def clusters(draw):
    nodes = [
        node(name, draw(st.sampled_from([4, 8, 16])), is_open=draw(st.sampled_from([1, 1, 0])))
        for name in "abc"[: draw(st.integers(0, 3))]
    ]
    free = {each.name: each.capacity.allocatable["cpu"] / 1000 for each in nodes}
    pods = []
    for index in range(draw(st.integers(1, 12))):
        name, where = f"p{index}", draw(st.sampled_from(["", *free]))
        floor, use = sorted((draw(tenths), draw(tenths)))
        fields = {"floor": floor, "namespace": draw(st.sampled_from("xy")), "request": draw(tenths)}
        fields |= {"hours": draw(tenths), "memory": draw(st.integers(0, 2))}
        if not where:
            until = draw(st.sampled_from([None, 0, HOUR, 50 * HOUR]))
            pods.append(holdable(name, use, until=until, **fields))
        elif free[where] >= fields["request"]:
            free[where] -= fields["request"]
            is_paced = draw(st.sampled_from([1, 1, 1, 0]))
            paced = running(name, where, use, **fields)
            pods.append(paced if is_paced else service(name, where, fields["request"]))
    return snapshot(nodes, *pods, can_grow=draw(st.booleans()))


@given(clusters())
def test_every_plan_keeps_the_rules(cluster):
    before = deepcopy(cluster)
    result = plan(cluster, State(), 0.0)
    assert (cluster, result) == (before, plan(cluster, State(), 0.0))

    requested, held, keeps = Counter(), Counter(), Counter()
    for seen in cluster.pods:
        order, demand = result.orders.get(seen.pod.uid), cluster.demands.get(seen.pod.uid)
        where = seen.node or (order.nodes[0] if order.nodes else None)
        if seen.stage is Stage.GATED:
            assert order.releases == (order.cpu is not None)
            assert order.releases or demand.latest_start > 0
            assert not order.releases or order.cpu >= demand.floor - 0.001
            assert all(n.is_open for n in cluster.nodes if n.name == where)
        elif order:
            assert min(demand.request, demand.floor) - 0.001 <= order.cpu
            held[where, seen.namespace] += order.cpu
            keeps[where, seen.namespace] += min(demand.request, demand.use)
        if where and not seen.node:
            held[where, seen.namespace] += order.cpu
        if where:
            alone = demand.desired if demand else dict(seen.pod.requirements.requests)["cpu"] / 1000
            requested[where] += order.cpu if order else alone
    for each in cluster.nodes:
        if each.name in result.state.busy:
            assert requested[each.name] <= each.capacity.allocatable["cpu"] / 1000 + 1e-6
    # What a namespace holds and uses on a node stays with it, but for a new pod's later raise.
    newcomers = {order.nodes[0] for order in result.orders.values() if order.nodes}
    assert all(held[key] >= keeps[key] - 0.02 for key in keeps if key[0] not in newcomers)
