"""A LoadScaler's decisions on virtual time, with its status stored after each reconcile."""

from dataclasses import replace

import pytest

from kubepace.api.loadscaler import LoadScaler
from kubepace.api.resource import Reason
from kubepace.loadscaler.policy.decide import (
    Outcome,
    decide,
    decide_stalled,
    decide_unobserved,
    record_outcome,
)
from kubepace.loadscaler.policy.snapshot import (
    Amounts,
    Fleet,
    Replica,
    Sample,
    Snapshot,
    TargetView,
)
from tests.support.scalers import load_scaler

START, TICK, HOUR = 1_800_000_000, 5, 3600


class World:
    def __init__(self, count=1, cores=0.9, **spec):
        self.body = load_scaler("web", **{"replicas": {"max": 100}} | spec)
        self.body["metadata"] |= {"uid": "u", "generation": 1, "creationTimestamp": START}
        self.now, self.count, self.cores = START + 0.4, count, cores
        self.seen, self.silent, self.older, self.actions = {}, set(), None, []
        self.perform, self.costs = self.succeed, {}

    @property
    def scaler(self):
        return LoadScaler.model_validate(self.body)

    @property
    def status(self):
        return self.scaler.status

    def reason(self, kind):
        return self.status.condition(kind).reason

    def edit(self, **spec):
        self.body["spec"] |= spec
        self.body["metadata"]["generation"] += 1

    def view(self):
        def replica(index):
            # The first is the busiest.
            used = Amounts(self.cores / (1 + index / 100), 1.0)
            sample = None if index in self.silent else Sample(self.now - TICK, self.now, used)
            return Replica(f"web-{index}", Amounts(1.0, 100.0), sample, self.costs.get(index))

        fleet = Fleet(self.count, tuple(map(replica, range(self.count))), stale_after=50)
        return replace(TargetView("target", fleet, self.now, True, "helm"), **self.seen)

    def succeed(self, action):
        self.count = action.count
        return Outcome(self.now)

    def reconcile(self):
        result = decide(self.scaler, Snapshot(self.view(), self.older), self.now)
        if result.action:
            self.actions.append(result.action)
            if outcome := self.perform(result.action):
                record_outcome(result.status, outcome)
        self.body["status"] = result.status.to_json()

    def run(self, seconds):
        for _ in range(seconds // TICK):
            self.reconcile()
            self.now += TICK
        return self


def test_a_lasting_load_gains_one_replica_for_each_streak():
    world = World().run(200)
    assert [(each.previous, each.count) for each in world.actions] == [(1, 2), (2, 3), (3, 4)]
    assert [each.reason for each in world.status.decisions] == ["ScaledUp"] * 3
    assert world.status.decisions[0].message.startswith("1 to 2 replicas: CPU")
    assert world.reason("Ready") == "Scaling"


def test_the_idlest_is_named_only_where_it_can_be_chosen():
    world = World(count=3, cores=0.01).run(130)
    assert world.actions[0].remove == ("web-2",)
    assert world.status.decisions[0].message.endswith("removing the idlest, web-2")
    world = World(count=3, cores=0.01)
    world.seen = {"chooses_replica": False}
    assert [(each.count, each.remove) for each in world.run(130).actions] == [(2, ())]


ANY_OF_EQUALS = "1 that the ReplicaSet chooses among pods of equal deletion cost"


@pytest.mark.parametrize(
    ("costs", "most", "removing"),
    [
        ({0: 5, 1: 5, 2: 5}, 2, ANY_OF_EQUALS),
        ({2: 0}, 2, ANY_OF_EQUALS),
        ({0: 0, 1: 0}, 2, "the idlest, web-2"),
        ({0: -5}, 2, "web-0, by deletion cost and load"),
        ({0: 5, 1: 5}, 1, f"web-2, by deletion cost and load, and {ANY_OF_EQUALS}"),
        ({0: -5, 1: -5}, 1, "web-1, web-0, by deletion cost and load"),
    ],
)
def test_only_a_pod_that_is_sure_to_go_is_named(costs, most, removing):
    world = World(count=3, cores=0.2, replicas={"max": most})
    world.costs = costs
    assert world.run(5).status.decisions[0].message.endswith(f"; removing {removing}")


@pytest.mark.parametrize(
    "first_reconcile",
    [
        lambda world: decide(world.scaler, Snapshot(world.view()), world.now),
        lambda world: decide(world.scaler, Snapshot(world.view(), is_acting=True), world.now),
        lambda world: decide_stalled(world.scaler, Reason("NoSuchContainer", ""), world.now),
        lambda world: decide_unobserved(world.scaler, "no answer", world.now),
        lambda world: decide_unobserved(world.scaler, None, world.now),
    ],
    ids=["seen", "acting", "stalled", "unobserved", "not yet seen"],
)
def test_an_edit_restarts_the_streak(first_reconcile):
    world = World().run(50)
    world.edit(scaleUp={"cpuPercent": 85})
    world.body["status"] = first_reconcile(world).status.to_json()
    assert world.run(60).actions == []
    assert world.run(10).count == 2


@pytest.mark.parametrize(
    ("spec", "reason"), [({"mode": "Recommend"}, "Recommending"), ({"suspend": True}, "Suspended")]
)
def test_it_recommends_once_and_changes_nothing(spec, reason):
    world = World(**spec).run(600)
    assert (world.actions, world.status.recommended_replicas) == ([], 2)
    assert [each.reason for each in world.status.decisions] == ["Recommended"]
    assert world.reason("Ready") == reason


def test_a_change_from_before_our_first_is_no_contest_but_restarts_the_streak():
    world = World().run(50)
    world.count = 5
    assert world.run(55).actions == []
    assert not world.status.holds("Contested")
    assert world.run(20).count == 6


def test_a_count_that_replaces_ours_stands_for_a_while_and_the_second_for_good():
    world = World().run(70)
    world.count = 1
    assert world.run(HOUR - 10).count == 1
    assert "helm replaced kubepace's count" in world.status.condition("Contested").message
    assert world.run(20).count == 2
    assert not world.status.holds("Contested")

    world.count = 1
    assert world.run(2 * HOUR).count == 1
    assert "again" in world.status.condition("Contested").message
    world.edit(replicas={"max": 2})
    assert world.run(70).count == 2


def test_a_count_of_ours_that_has_stood_wipes_the_slate():
    world = World(replicas={"max": 2}, yieldFor="10m").run(70)
    for _ in range(3):
        world.count = 1
        assert world.run(590).count == 1
        assert world.run(700).count == 2


def test_a_further_change_extends_the_wait():
    world = World(yieldFor="10m").run(70)
    world.count = 1
    world.run(500).count = 4
    assert world.run(590).count == 4
    assert world.run(20).count == 5


def test_a_change_made_while_it_was_suspended_is_no_contest():
    world = World().run(70)
    world.edit(suspend=True)
    world.run(10).count = 7
    world.edit(suspend=False)
    assert not world.run(10).status.holds("Contested")


def test_a_target_that_is_made_anew_is_no_contest():
    world = World().run(70)
    world.count, world.seen = 1, {"uid": "another"}
    assert not world.run(10).status.holds("Contested")
    assert world.run(60).count == 2


def test_nor_is_one_that_was_missing_in_between():
    world = World().run(70)
    stalled = decide_stalled(world.scaler, Reason("TargetNotFound", ""), world.now)
    world.body["status"], world.count = stalled.status.to_json(), 1
    assert world.status.holds("Stalled")
    assert world.run(10).reason("Ready") == "Scaling"


def test_a_read_from_before_our_change_is_no_contest():
    world = World().run(65)
    assert world.count == 2
    world.count, world.seen = 1, {"read_at": world.now - TICK - 0.1}
    assert not world.run(100).status.holds("Contested")
    assert len(world.actions) == 1


@pytest.mark.parametrize("other", ["autoscaler", "scaler"])
def test_it_stands_back_for_as_long_as_another_autoscaler_exists(other):
    world = World()
    if other == "scaler":
        world.older = "LoadScaler other"
    else:
        world.seen = {"autoscalers": ("HorizontalPodAutoscaler other",)}
    assert world.run(300).actions == []
    assert " other has the same target" in world.status.condition("Contested").message
    assert not world.status.holds("Ready")
    world.older, world.seen = None, {}
    assert world.run(5).count == 2


def test_a_change_whose_outcome_is_lost_is_known_for_ours():
    world = World()
    world.perform = lambda action: setattr(world, "count", action.count)
    assert len(world.run(100).actions) == 1
    assert [each.reason for each in world.status.decisions] == ["ScaledUp"]
    assert not world.status.holds("Contested")


def test_an_order_that_was_never_sent_is_made_again():
    world = World()
    world.perform = lambda action: None
    assert len(world.run(90).actions) == 1
    world.perform = world.succeed
    assert world.run(15).count == 2
    assert len(world.status.decisions) == 1


def test_a_refusal_is_shown_and_tried_again_ever_more_seldom():
    world = World()
    world.perform = lambda action: Outcome(world.now, "not allowed")
    assert 5 < len(world.run(660).actions) < 16
    assert world.status.condition("ScaleFailed").message == "not allowed"
    assert world.status.decisions == []
    world.perform = world.succeed
    assert world.run(65).count == 2
    assert not world.status.holds("ScaleFailed")


def test_a_busy_target_is_waited_for():
    world = World()
    world.seen = {"busy_with": "a deployment holds the app"}
    assert world.run(100).actions == []
    assert "a deployment holds the app" in world.status.condition("Ready").message


@pytest.mark.parametrize("way_out", ["the lock is freed", "the load ends", "it is suspended"])
def test_a_change_that_is_blocked_for_minutes_is_a_failure(way_out):
    world = World(cores=0.5)
    world.seen = {"busy_with": "a deployment holds the app"}
    world.run(600).cores = 0.9
    assert not world.run(350).status.holds("ScaleFailed")
    assert world.run(20).status.holds("ScaleFailed")
    assert "a deployment holds the app" in world.status.condition("ScaleFailed").message
    if way_out == "the lock is freed":
        world.seen = {}
    elif way_out == "the load ends":
        world.cores = 0.5
    else:
        world.edit(suspend=True)
    assert not world.run(5).status.holds("ScaleFailed")


def test_a_silent_replica_forbids_going_down_and_says_so():
    world = World(count=3, cores=0.01)
    world.silent = {1}
    assert not world.run(60).status.holds("NoMetrics")
    assert world.run(600).actions == []
    assert "1 of 3 ready replicas" in world.status.condition("NoMetrics").message
    world.cores = 0.9
    assert world.run(70).count == 4


def test_a_load_beyond_the_maximum_is_a_trouble():
    assert World(replicas={"max": 1}).run(70).status.holds("AtMaximum")


def test_an_unreadable_target_shows_no_old_figures_and_forgets_nothing():
    world = World().run(100)
    status = decide_unobserved(world.scaler, "no answer", world.now).status
    assert (status.cpu_percent, status.holds("Ready")) == (None, False)
    assert (status.memory, status.last_change) == (world.status.memory, world.status.last_change)
