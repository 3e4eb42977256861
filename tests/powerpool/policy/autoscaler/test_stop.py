import pytest

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.scheduling.fit import PodRole
from tests.powerpool.policy.autoscaler.idling import idle, stops, used
from tests.powerpool.policy.autoscaler.inputs import pod


def test_a_machine_stops_once_it_has_been_idle_for_long_enough():
    plan = stops(idle("due", 600), idle("early", 599))
    assert list(plan.stop) == ["due"]
    assert plan.stop["due"].message == "it has been idle for 10m"


def test_daemons_and_mirror_pods_are_no_work():
    pods = (pod("logs", role=PodRole.DAEMON), pod("static", role=PodRole.MIRROR))
    assert list(stops(idle("a", pods=pods)).stop) == ["a"]


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize(
    "kept",
    [
        idle("a", 10**6, pods=(pod(),)),
        idle("a", 10**6, pods=(pod(is_terminating=True),)),
        idle("a", 10**6, pods=(pod(),), capacity=None),
        idle("a", 10**6, may_stop=False),
        idle("booked", 10**6),
        idle("a", -(10**6)),
        *(idle("a", 10**6, stage) for stage in Stage if stage is not Stage.AWAKE),
    ],
)
def test_no_other_machine_stops(kept, learn):
    plan = stops(kept, needed={"booked": "Booked"}, rules={"learn": learn}, others=(idle("x"),))
    assert not plan.stop


def test_the_longest_idle_go_first_and_stops_under_way_count():
    going = idle("leaving", stage=Stage.LEAVING), idle("stopping", stage=Stage.STOPPING)
    pool = idle("a", 700), idle("b", 900), idle("c", 800)
    assert list(stops(*pool, *going, rules={"maxStopping": 4}).stop) == ["b", "c"]
    assert not stops(*pool, *going, rules={"maxStopping": 1}).stop


def test_a_drain_holds_up_no_stop():
    draining = used("slow", 1, Stage.LEAVING, is_draining=True)
    assert list(stops(draining, idle("a"), rules={"maxStopping": 1}).stop) == ["a"]


def test_only_a_machine_that_paced_jobs_alone_keep_awake_is_paced_only():
    paced = pod("paced")
    plan = stops(
        used("alone", 1, pods=(paced, pod("logs", role=PodRole.DAEMON))),
        used("shared", 1, pods=(paced, pod("web"))),
        used("protected", 1, pods=(paced,), may_stop=False),
        used("floor", 1, pods=(paced,)),
        idle("empty", 5),
        needed={"floor": "MinOn"},
        paced=frozenset({paced.uid}),
    )
    assert plan.paced_only == {"alone"}
