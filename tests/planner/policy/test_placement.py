"""Which node a gated pod is steered to, and which pods wait."""

from collections import Counter
from dataclasses import replace

import pytest

from kubepace.api.selector import requirements_of
from kubepace.planner.policy.model import Stage
from kubepace.scheduling.fit import Taint, Toleration
from kubepace.scheduling.spread import Preferences, Spread
from tests.planner.policy.inputs import (
    GIB,
    HOUR,
    fate,
    gated,
    holdable,
    node,
    planned,
    running,
    service,
    unpaced,
)

ABC = [node("a"), node("b"), node("c")]
GPU = {"nvidia.com/gpu": 1}


def matching(**labels):
    return requirements_of({"matchLabels": labels})


def test_a_pod_joins_the_node_that_it_keeps_on_for_the_least_extra_time():
    pods = running("brief", "a", 5, hours=0.1), running("long", "b", 1, hours=3)
    assert fate(planned(ABC, *pods, gated("new", hours=2)), "new") == "b"


def test_of_nodes_that_outlast_it_a_pod_takes_the_fullest():
    pods = running("small", "a", 1, hours=9), running("large", "b", 5, hours=3)
    assert fate(planned(ABC, *pods, gated("new")), "new") == "b"


@pytest.mark.parametrize(
    ("nodes", "pods"),
    [(ABC, [service("web", "c")]), ([*ABC[:2], node("c", stays_on=True)], [])],
    ids=["a service", "a mark"],
)
def test_a_node_that_stays_on_anyway_comes_first(nodes, pods):
    result = planned(nodes, running("long", "a", 5, hours=9), *pods, gated("new"))
    assert fate(result, "new") == "c"
    assert "stays on anyway" in result.orders["new"].why.message


def test_a_burst_fills_few_nodes_and_puts_like_lengths_together():
    pods = [gated(f"{hours}-{n}", hours=hours) for n in range(4) for hours in (1, 9)]
    result = planned(ABC, *pods)
    assert Counter((name[0], fate(result, name)) for name in result.orders) == {
        ("9", "a"): 4,
        ("1", "b"): 4,
    }


def test_services_and_the_pods_other_containers_hold_room():
    beside = {"demand": {"other_cpu": 1.5}}
    result = planned(ABC[:1], service("web", "a", 5), gated("new", 2, **beside))
    assert fate(result, "new") == "NeedsNode"
    assert fate(planned(ABC[:1], service("web", "a", 5), gated("new", 1.5, **beside)), "new") == "a"


def test_a_pod_skips_nodes_that_are_too_small():
    nodes = [node("a", cpu=2), node("b", memory=4), node("c", cpu=64, memory=256)]
    assert fate(planned(nodes, gated("new", 4, memory=8)), "new") == "c"


def test_learnt_memory_is_what_must_fit():
    full = running("old", "a", 1, memory=24)
    assert fate(planned(ABC[:1], full, gated("new", memory=16)), "new") == "NeedsNode"
    learnt = gated("new", memory=16, demand={"memory_saved": 8 * GIB})
    assert fate(planned(ABC[:1], full, learnt), "new") == "a"


def test_a_pod_counts_at_the_memory_that_it_uses_or_else_at_its_share():
    def nodes_used(**fields):
        result = planned(ABC, *(gated(f"p{n}", 1, memory=0, floor=0.1, **fields) for n in range(9)))
        return sorted(Counter(fate(result, name) for name in result.orders).values())

    assert nodes_used(demand={"peak_memory": 10 * GIB}) == [3, 3, 3]
    assert nodes_used() == [1, 8]
    assert nodes_used(demand={"peak_memory": GIB}) == [9]
    greedy = running("old", "a", 1, hours=9, demand={"peak_memory": 30 * GIB})
    assert fate(planned(ABC, greedy, gated("new", memory=4)), "new") == "b"


def test_nodes_that_only_seem_to_have_room_do_not_hide_one_that_has():
    nodes = [node(f"n{index:02}") for index in range(31)]
    crowd = [running(f"p{n}", f"n{n:02}", 7, 9, floor=1, namespace="else") for n in range(30)]
    assert (
        fate(planned(nodes, *crowd, running("last", "n30", 7, 2, floor=1), gated("new")), "new")
        == "n30"
    )


def test_selectors_taints_and_gpus_decide_before_the_plan():
    nodes = [
        node("a"),
        node("b", labels={"disk": "fast"}),
        node("c", taints=(Taint("gpu", "", "NoSchedule"),), more=GPU),
    ]
    tolerant = {"tolerations": (Toleration("gpu"),)}
    result = planned(
        nodes,
        service("web", "a"),
        gated("picky", asks={"node_selectors": ((matching(disk="fast"),),)}),
        gated("gpu-1", more=GPU, asks=tolerant),
        gated("gpu-2", more=GPU, asks=tolerant),
        gated("intolerant", more=GPU),
    )
    fates = {name: fate(result, name) for name in result.orders}
    assert fates == {"picky": "b", "gpu-1": "c", "gpu-2": "NeedsNode", "intolerant": "NeedsNode"}


def test_pods_that_exclude_each_other_get_a_node_each():
    pods = [gated(name, 1, asks={"exclusive": frozenset({"port 80"})}) for name in "xy"]
    result = planned(ABC, *pods)
    assert {fate(result, "x"), fate(result, "y")} == {"a", "b"}


def test_a_pods_own_preference_outranks_ours_while_it_can_be_met():
    nodes = [node("a"), node("b", labels={"spot": "yes"})]
    fond = {"preferences": Preferences(preferred=(matching(spot="yes"),))}
    assert fate(planned(nodes, service("web", "a"), gated("new", **fond)), "new") == "b"
    assert fate(planned(nodes, running("big", "b", 8), gated("new", **fond)), "new") == "a"


@pytest.mark.parametrize(("is_required", "last"), [(True, "NeedsNode"), (False, "a")])
def test_a_spread_constraint_counts_bound_pods_and_those_of_this_plan(is_required, last):
    nodes = [node("a", cpu=20, labels={"zone": "1"}), node("b", cpu=2, labels={"zone": "2"})]
    spread = Spread("zone", matching(app="etl"), is_required=is_required)
    ours = {"labels": (("app", "etl"),)}
    pods = [gated(name, **ours, preferences=Preferences(spreads=(spread,))) for name in "xyz"]
    strangers = [unpaced("other", "b", 0, namespace="else", **ours), unpaced("unlabelled", "b", 0)]
    result = planned(nodes, running("w", "a", **ours), *strangers, *pods)
    assert [fate(result, name) for name in "xyz"] == ["b", "a", last]


def test_a_pod_whose_node_other_rules_choose_is_neither_steered_nor_held():
    result = planned(ABC, holdable("new", preferences=Preferences(is_unknown=True)))
    assert (fate(result, "new"), result.orders["new"].releases) == ("NotSteered", True)


def test_no_pod_is_steered_to_a_node_that_is_not_open():
    nodes = [node("a", is_open=False), node("b")]
    assert fate(planned(nodes, service("web", "a"), gated("new")), "new") == "b"


def test_a_node_that_our_marks_have_pinned_for_a_day_gets_no_more_pods():
    def at(hours, state, *, is_marked=True, **fields):
        old = running(f"old-{hours}", "a", hours=9, is_marked=is_marked)
        return planned(ABC[:1], old, gated(f"new-{hours}"), state=state, now=hours * HOUR, **fields)

    first = at(0, None)
    assert fate(at(23, first.state), "new-23") == "a"
    assert fate(at(25, first.state), "new-25") == "NeedsNode"
    assert fate(at(25, at(12, first.state, is_marked=False).state), "new-25") == "a"
    assert fate(at(25, first.state, can_grow=False), "new-25") == "a"


def test_room_is_left_for_an_average_pods_raise_to_full_speed():
    slowed = running("slowed", "a", use=6, floor=2, request=2)
    assert fate(planned(ABC[:1], slowed, gated("new", 4)), "new") == "a"
    assert fate(planned(ABC[:1], slowed, gated("new", 4.5)), "new") == "NeedsNode"


def test_a_pod_that_starts_now_asks_for_a_node_rather_than_be_slowed_much():
    crowd = [running(name, "a", use=3, floor=0.5, request=2) for name in "wxyz"]
    new = gated("new", floor=0.5)
    assert fate(planned(ABC[:1], *crowd, new), "new") == "NeedsNode"
    assert fate(planned(ABC[:1], *crowd, new, can_grow=False), "new") == "a"
    assert fate(planned(ABC[:1], *crowd, new, node_start=100 * HOUR), "new") == "a"
    assert fate(planned(ABC, *crowd, new, node_start=100 * HOUR), "new") == "b"
    assert fate(planned(ABC[:1], *crowd, holdable("new", floor=0.5, until=0)), "new") == "a"


def test_a_pod_for_a_new_node_gets_no_affinity_and_the_cpu_that_it_uses():
    order = planned([], gated("new", 4, floor=1)).orders["new"]
    assert (order.nodes, order.cpu, order.releases) == ((), 4, True)


def test_only_a_large_cluster_gives_fallbacks():
    def nodes_for(count):
        nodes = [node(f"n{index}") for index in range(count)]
        pods = [running(f"p{index}", f"n{index}", index + 1, hours=9) for index in range(3)]
        return planned(nodes, *pods, gated("new")).orders["new"].nodes

    assert nodes_for(100) == ("n2",)
    assert nodes_for(101) == ("n2", "n1", "n0")


class TestHolding:
    def test_a_pod_waits_rather_than_keep_an_empty_node_on(self):
        result = planned(ABC, holdable("new", until=7 * HOUR))
        assert (fate(result, "new"), result.orders["new"].cpu) == ("Held", None)
        assert [(each.pod.name, each.latest_start) for each in result.held] == [("new", 7 * HOUR)]

    def test_it_starts_early_on_a_node_that_outlasts_it(self):
        assert fate(planned(ABC, running("old", "b", hours=2), holdable("new")), "new") == "b"
        assert fate(planned(ABC, running("old", "b", hours=0.2), holdable("new")), "new") == "Held"

    def test_it_extends_a_node_by_its_share_unless_another_will_outlast_it(self):
        brief, long = running("brief", "a", hours=0.8), running("long", "b", 8, hours=3)
        assert fate(planned(ABC, brief, holdable("new")), "new") == "a"
        assert fate(planned(ABC, brief, long, holdable("new")), "new") == "Held"

    def test_a_pod_that_fills_a_node_takes_an_empty_one_rather_than_boot_its_own_later(self):
        assert fate(planned(ABC, holdable("new", 8), node_start=120), "new") == "a"

    def test_it_does_not_crowd_a_node_that_has_no_idle_cpu(self):
        busy = running("old", "a", 7.5, hours=2, floor=1)
        assert fate(planned(ABC, busy, holdable("new", floor=0.1)), "new") == "Held"

    @pytest.mark.parametrize(("nodes", "where"), [(ABC, "a"), ([], "NeedsNode")])
    def test_it_is_released_before_its_latest_start(self, nodes, where):
        assert fate(planned(nodes, holdable("new", until=60), now=55), "new") == where

    def test_nothing_is_held_in_a_namespace_that_is_short_of_quota(self):
        pods = holdable("ours"), holdable("theirs", hours=9, namespace="else")
        result = planned(ABC, *pods, short_of_quota={"team"})
        assert (fate(result, "ours"), fate(result, "theirs")) == ("a", "Held")

    def test_on_a_cluster_that_cannot_grow_it_waits_only_for_room(self):
        result = planned(ABC[:1], *(holdable(name, 4) for name in "xyz"), can_grow=False)
        assert [fate(result, name) for name in "xyz"] == ["a", "a", "Held"]

    def test_an_empty_node_that_no_autoscaler_removes_is_used(self):
        first = planned(ABC, holdable("new"))
        assert fate(planned(ABC, holdable("new"), state=first.state, now=600), "new") == "Held"
        assert fate(planned(ABC, holdable("new"), state=first.state, now=HOUR), "new") == "a"

    def test_the_nodes_like_it_stay_on_too_until_one_comes_or_goes(self):
        def after_an_hour(nodes, state):
            return planned(
                nodes, running("brief", "a", hours=0.1), holdable("new"), state=state, now=HOUR
            )

        fixed = after_an_hour(ABC, planned(ABC, running("brief", "a")).state)
        assert fate(fixed, "new") == "a"
        assert (
            fate(after_an_hour([*ABC, node("d")], replace(fixed.state, released={})), "new")
            == "Held"
        )

    def test_an_empty_node_that_its_pool_will_switch_off_is_not(self):
        idle = [node("a", has_idle_taint=True)]
        first = planned(idle, holdable("new"))
        assert fate(planned(idle, holdable("new"), state=first.state, now=HOUR), "new") == "Held"

    def test_a_backlog_starts_on_as_many_nodes_as_its_rate_needs(self):
        # These are 40 node-hours, due within 10 hours.
        backlog = [holdable(f"p{n}", until=9 * HOUR) for n in range(160)]
        many = [node(f"n{index}") for index in range(40)]
        result = planned(many, *backlog)
        assert len({order.nodes for order in result.orders.values() if order.nodes}) == 5

        few = planned(many[:2], *backlog)
        fates = Counter(fate(few, name) for name in few.orders)
        assert fates == {"n0": 4, "n1": 4, "NeedsNode": 9, "Held": 143}

    def test_nodes_that_are_on_their_way_are_not_asked_for_twice(self):
        backlog = [holdable(f"p{n}", until=9 * HOUR) for n in range(160)]
        first = planned(ABC[:1], *backlog, node_start=120)

        def after_release(seen, demand):
            order = first.orders[seen.pod.uid]
            stage = Stage.UNSCHEDULABLE if order.releases and not order.nodes else seen.stage
            return replace(seen, stage=stage), demand

        later = (after_release(*each) for each in backlog)
        second = planned(ABC[:1], *later, state=first.state, now=10, node_start=120)
        assert second.orders == first.orders

    def test_nodes_that_are_too_small_for_the_backlog_do_not_count(self):
        small = [node(f"n{index}", stays_on=True) for index in range(20)]
        result = planned(small, *(holdable(f"p{n}", 16, until=9 * HOUR) for n in range(40)))
        assert Counter(fate(result, name) for name in result.orders)["NeedsNode"] == 5

    def test_each_node_pool_has_its_own_backlog(self):
        nodes = [node("a"), node("b", labels={"pool": "x"}, taints=(Taint("x", "", "NoSchedule"),))]
        asks = {"node_selectors": ((matching(pool="x"),),), "tolerations": (Toleration("x"),)}
        backlog = [holdable(f"p{n}", until=9 * HOUR, asks=asks) for n in range(30)]
        result = planned(nodes, holdable("lone"), *backlog)
        assert (fate(result, "lone"), fate(result, "p0")) == ("Held", "b")


class TestAnOrderStands:
    def test_a_steered_pod_holds_its_room_until_it_is_bound(self):
        first = planned(ABC[:1], gated("x", 6))
        released = gated("x", 6, stage=Stage.RELEASED)
        second = planned(ABC[:1], released, gated("y", 6), state=first.state, now=1)
        assert (fate(second, "x"), fate(second, "y")) == ("a", "NeedsNode")

    def test_a_pod_awaits_room_until_the_scheduler_sees_its_neighbour_shrunk(self):
        def beside(request):
            return running("old", "a", use=5, floor=2, request=request), service("web", "a", 2.5)

        new = gated("new", 0.5)
        first = planned(ABC[:1], *beside(5.5), new)
        assert (first.orders["new"].awaits_room, first.orders["old"].cpu) == (True, 5)
        waiting = planned(ABC[:1], new, *beside(5.5), state=first.state, now=1)
        assert waiting.orders["new"].awaits_room
        done = planned(ABC[:1], *beside(5), new, state=first.state, now=2)
        assert not done.orders["new"].awaits_room

    def test_a_pod_keeps_its_size_while_a_new_node_may_come(self):
        crowd = [running(name, "a", use=3, floor=0.5, request=2) for name in "wxyz"]
        first = planned(ABC[:1], *crowd, gated("new", floor=0.5), node_start=180)
        pending = gated("new", floor=0.5, stage=Stage.UNSCHEDULABLE)

        def at(now):
            return planned(ABC[:1], *crowd, pending, state=first.state, now=now, node_start=180)

        assert at(170).orders["new"].cpu == 2
        joined = planned(
            [*ABC[:1], node("x", 0.1)], *crowd, pending, state=first.state, now=100, node_start=180
        )
        later = planned(ABC[:1], *crowd, pending, state=joined.state, now=270, node_start=180)
        assert later.orders["new"].cpu == 2
        gave_up = at(190).orders
        assert gave_up["new"].cpu == 0.5
        assert sum(order.cpu for order in gave_up.values()) == 8
