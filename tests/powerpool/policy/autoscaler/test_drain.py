import pytest

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from tests.powerpool.policy.autoscaler.idling import idle, stops, used
from tests.powerpool.policy.autoscaler.inputs import NOW, capacity, needs, pod, where


def light(name, cpu=1, **fields):
    return used(name, cpu, **{"light_since": NOW - 600} | fields)


def drained(*pool, at_once=1, **cluster):
    return list(stops(*pool, rules={"drain": {"maxAtOnce": at_once}}, **cluster).drain)


def test_a_light_machine_is_drained_only_where_the_pool_says_so():
    pool = light("a"), used("home", 2)
    assert drained(*pool) == ["a"]
    plan = stops(*pool)
    assert not plan.drain
    assert not plan.light


def test_light_means_under_the_share_of_every_resource():
    hungry = used("hungry", 1, pods=(pod(wants=needs(0.1, memory=8)),))
    pool = used("under", 1.1), used("at", 1.2), hungry, idle("empty", 5)
    assert stops(*pool, rules={"drain": {}}).light == {"under"}


@pytest.mark.parametrize(
    "kept",
    [
        light("a", light_since=None),
        light("a", light_since=NOW - 599),
        light("a", may_stop=False),
        light("floor"),
        light("a", pods=(pod(), pod("bare", needs(0.1), eviction_blocker="it has no controller"))),
        light("a", pods=(pod(budgets=("spent",)),)),
        light("a", pods=(pod(budgets=("unknown",)),)),
        light("a", pods=(pod(is_terminating=True),)),
        light("a", pods=(pod(wants=needs(node_selectors=where("disk", "In", "ssd"))),)),
    ],
)
def test_what_keeps_a_machine_from_being_drained(kept):
    assert not drained(kept, used("home", 2), needed={"floor": "MinOn"}, budgets={"spent": 0})


@pytest.mark.parametrize(
    "home",
    [
        used("home", 3.5),
        used("booked", 2),
        used("home", 2, Stage.UNAVAILABLE),
        used("home", 2, capacity=None),
        idle("home", 5, has_idle_taint=True),
        idle("home", stage=Stage.ASLEEP),
    ],
)
def test_the_pods_need_room_on_a_machine_that_is_in_use_and_stays(home):
    assert not drained(light("a"), home, needed={"booked": "Booked"})


def test_nodes_outside_the_pool_take_pods_too():
    assert drained(light("a"), others=(used("home", 2, may_stop=False),)) == ["a"]


def test_two_machines_are_not_drained_into_each_other():
    assert drained(light("a", 1), light("b", 0.5), at_once=2) == ["b"]


def test_room_and_budgets_are_counted_once():
    assert drained(light("a"), light("b"), light("c"), used("home", 3), at_once=3) == ["a", "b"]
    covered = [light(name, pods=(pod(name, budgets=("web",)),)) for name in "ab"]
    assert drained(*covered, used("home", 2), at_once=2, budgets={"web": 1}) == ["a"]
    assert drained(*covered, used("home", 2), at_once=2, budgets={"web": 2}) == ["a", "b"]


def test_drains_under_way_count():
    under_way = light("going", stage=Stage.LEAVING, is_draining=True)
    assert not drained(under_way, light("a"), used("home", 2))
    assert not drained(under_way, light("a"), used("home", 3), at_once=2)
    assert drained(under_way, light("a"), used("home", 2), at_once=2) == ["a"]


def test_no_drain_begins_while_an_idle_machine_would_draw_its_pods():
    assert not drained(light("a"), used("home", 3), idle("open", 5))
    pool = light("a", 0.1), used("home", 3.8), idle("shut", 5, has_idle_taint=True)
    plan = stops(*pool, rules={"drain": {}})
    assert (list(plan.drain), plan.idle_tainted) == (["a"], {"shut"})


def test_machines_whose_pods_fit_nowhere_do_not_starve_the_others():
    def stuck(name):
        wants = needs(0.1, node_selectors=where("host", "In", name))
        return light(name, of=capacity(labels={"host": name}), pods=(pod(name, wants),))

    pool = (
        *(stuck(f"s{index}") for index in range(2 * PARAMETERS.max_failed_drain_fits)),
        light("a"),
        used("home", 2),
    )
    assert ["a"] in [
        drained(*pool, now=NOW + turn * PARAMETERS.drain_rotation) for turn in range(3)
    ]
