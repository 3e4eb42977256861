from dataclasses import replace
from datetime import datetime

import pytest

from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.powerpool.policy.autoscaler.fleet import Stage
from tests.powerpool.policy.autoscaler.inputs import (
    GPU,
    NOW,
    World,
    capacity,
    machine,
    machines,
    needs,
    plan,
    pod,
)

AWAKE = Stage.AWAKE


@pytest.mark.parametrize("count", range(1, 10))
def test_min_on_is_made_of_the_machines_that_stay_on_anyway(count):
    best_first = [
        machine("protected", AWAKE, may_stop=False),
        machine("heavy", AWAKE, pods=(pod("a", needs(3)),)),
        machine("light", AWAKE, pods=(pod("b"),), since=NOW),
        machine("paced", AWAKE, pods=(pod("c", needs(4)),)),
        machine("just-idle", AWAKE, since=NOW),
        machine("idle", AWAKE),
        machine("leaving", Stage.LEAVING),
        machine("asleep"),
        machine("unseen", capacity=None),
    ]
    pool = (machine("dead", Stage.UNAVAILABLE), *best_first[::-1])
    answer = plan(*pool, paced=frozenset(["uid-c"]), rules={"minOn": count})
    assert set(answer.needed) == {each.name for each in best_first[:count]}
    assert list(answer.wake) == ["asleep", "unseen"][: max(0, count - 7)]


def test_a_machine_woken_for_a_pod_counts_for_min_on_but_is_not_spare():
    assert len(plan(*machines(4), pending=(pod(),), rules={"minOn": 1}).wake) == 1
    rules = {"minOn": 2, "spare": {"nodes": 1}}
    answer = plan(*machines(4), pending=(pod(),), rules=rules)
    assert [why.reason for why in answer.wake.values()] == ["PendingPods", "Spare"]


NIGHT = {"days": ["Sat"], "start": "22:00", "end": "02:30", "minOn": 3}
EARLY = {"start": "02:30", "end": "04:00", "minOn": 2}
SUNDAY = {"days": ["Sun"], "start": "0:00", "end": "24:00", "minOn": 0}


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("2027-01-09T21:59+01:00", 1),
        ("2027-01-09T22:00+01:00", 3),
        ("2027-01-10T02:29+01:00", 3),
        ("2027-01-10T02:30+01:00", 2),
        ("2027-01-10T23:59+01:00", 0),
        ("2027-01-11T00:00+01:00", 1),
        ("2027-07-10T22:00+02:00", 3),
        # The clocks jump over 02:30, and in October they show it twice.
        ("2027-03-28T01:59+01:00", 3),
        ("2027-03-28T03:00+02:00", 2),
        ("2027-10-31T02:45+02:00", 3),
        ("2027-10-31T02:30+01:00", 2),
    ],
)
def test_windows_follow_the_clocks_of_their_zone(moment, expected):
    rules = {"minOn": 1, "timeZone": "Europe/Berlin", "windows": [NIGHT, EARLY, SUNDAY]}
    answer = plan(*machines(4), rules=rules, now=datetime.fromisoformat(moment).timestamp())
    assert answer.min_on == len(answer.wake) == expected


def test_an_unknown_zone_is_an_error():
    with pytest.raises(UnknownTimeZoneError, match="Mars/Base"):
        plan(rules={"timeZone": "Mars/Base"})


def test_spare_nodes_are_idle_ones_of_a_known_capacity():
    pool = (
        machine("busy", AWAKE, pods=(pod(),)),
        machine("idle", AWAKE),
        machine("a", capacity=None),
    )
    answer = plan(*pool, *machines(2), rules={"spare": {"nodes": 2}})
    assert (set(answer.needed), list(answer.wake)) == ({"idle", "n00"}, ["n00"])


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"cpu": 3}, {"busy"}),
        ({"cpu": 6}, {"busy", "idle"}),
        ({"cpu": 8}, {"busy", "idle", "small"}),
        ({"cpu": 12}, {"busy", "idle", "large"}),
        ({"cpu": 10, GPU: 1}, {"busy", "idle", "gpu"}),
    ],
)
def test_spare_resources(resources, expected):
    pool = (
        machine("busy", AWAKE, pods=(pod(),)),
        machine("idle", AWAKE),
        machine("small", of=capacity(2)),
        machine("large", of=capacity(8)),
        machine("gpu", of=capacity(gpu=1)),
    )
    assert set(plan(*pool, rules={"spare": {"resources": resources}}).needed) == expected


def test_max_off_wakes_the_longest_asleep_behind_real_demand():
    pool = (
        machine("gpu", of=capacity(gpu=1)),
        machine("old", since=NOW - 4000),
        machine("oldest", since=NOW - 5000, capacity=None),
    )
    assert list(plan(*pool, rules={"maxOff": "1h"}).wake) == ["oldest", "old"]
    rules = {"maxOff": "1h", "maxBooting": 2}
    assert list(plan(*pool, pending=(pod(wants=needs(gpu=1)),), rules=rules).wake) == [
        "gpu",
        "oldest",
    ]


@pytest.mark.parametrize("stage", [Stage.ASLEEP, Stage.STOPPING])
def test_a_rollout_wakes_each_machine_once_and_holds_it_for_a_while(stage):
    pool = [replace(each, rollouts=("ops/logs@2",)) for each in machines(3, stage)]
    world = World(pool, maxBooting=1).run(800)
    assert world.at(AWAKE) == ["n00", "n01", "n02"]
    assert "DaemonSet ops/logs waits" in world.plan.needed["n00"].message
    assert (len(world.run(3600).woken), world.at(AWAKE)) == (3, [])
    world.change("n01", rollouts=("ops/logs@3",))
    assert world.run(3600).woken[3:] == ["n01"]


def test_a_rollout_that_shows_again_wakes_nothing():
    world = World([machine("a", rollouts=("ops/logs@2",))]).run(110)
    world.change("a", rollouts=())
    assert world.run(300).at(Stage.ASLEEP) == ["a"]
    world.change("a", rollouts=("ops/logs@2",))
    assert world.run(300).woken == ["a"]
