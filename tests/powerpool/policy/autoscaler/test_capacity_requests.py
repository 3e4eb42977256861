import pytest

from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.scheduling.fit import Taint
from tests.powerpool.policy.autoscaler.inputs import (
    GPU,
    NOW,
    capacity,
    machine,
    machines,
    needs,
    plan,
    pod,
    request,
)

AWAKE = Stage.AWAKE


def phases(answer):
    return {name: each.phase for name, each in answer.answers.items()}


def booked(phase, ends_at=None, **tasks):
    bookings = [{"node": node, "tasks": count} for node, count in tasks.items()]
    return {"phase": phase, "bookings": bookings, "endsAt": ends_at}


def test_the_machine_that_serves_a_request_is_needed_in_the_same_reconcile():
    answer = plan(machine("a", AWAKE, since=0), requests=(request(),))
    assert (phases(answer), answer.answers["job"].bookings) == ({"job": "Served"}, {"a": 1})
    assert "shop/job" in answer.needed["a"].message


def test_one_request_starts_no_more_than_the_cap():
    answer = plan(*machines(6), requests=(request(count=5),), rules={"maxBooting": 2})
    assert (phases(answer), len(answer.wake), len(answer.needed)) == ({"job": "Attended"}, 2, 5)


@pytest.mark.parametrize(
    "asked",
    [
        {"count": 3},
        {"resources": {"cpu": 5}},
        {"resources": {GPU: 1}},
        {"resources": {}, "count": 100_000},
        {"resources": {}, "count": 3, "maxPerNode": 1},
        {"nodeNames": []},
        {"selector": {"matchLabels": {"disk": "ssd"}}},
    ],
)
def test_an_oversized_request_is_refused_at_once_and_holds_up_nobody(asked):
    answer = plan(*machines(2, AWAKE), requests=(request(**asked), request("next")))
    assert phases(answer) == {"job": "NotServed", "next": "Served"}


def test_an_unknown_capacity_is_not_a_no():
    pool = (machine("a", AWAKE), machine("unseen", capacity=None))
    requests = (
        request(count=3),
        request("capped", count=3, maxPerNode=1),
        request("named", count=2, nodeNames=["a"]),
    )
    answer = plan(*pool, requests=requests)
    assert phases(answer) == {"job": "Blocked", "capped": "NotServed", "named": "NotServed"}
    assert (answer.wake, answer.needed) == ({}, {})


@pytest.mark.parametrize(
    "taken", [machine("a", Stage.UNAVAILABLE), machine("a", AWAKE, pods=(pod(),))]
)
def test_a_blocked_head_holds_no_machine_and_is_not_overtaken(taken):
    requests = (request(count=3), request("small"), request("huge", count=9))
    answer = plan(taken, machine("b", AWAKE), machine("c"), requests=requests)
    assert phases(answer) == {"job": "Blocked", "small": "Blocked", "huge": "NotServed"}
    assert (answer.wake, answer.needed) == ({}, {})
    assert "behind shop/job" in answer.answers["small"].why.message


def test_later_requests_boot_alongside_but_are_served_in_order():
    requests = (request(nodeNames=["a"]), request("second", namespace="lab"), request("third"))
    answer = plan(machine("a"), machine("b", AWAKE), machine("c"), requests=requests)
    assert phases(answer) == {"job": "Attended", "second": "Blocked", "third": "Attended"}
    assert answer.answers["second"].bookings == {"b": 1}
    assert "shop" not in answer.answers["second"].why.message


def test_selector_names_tolerations_and_the_cap_per_node():
    fast = capacity(labels={"disk": "ssd"}, taints=(Taint("team", "ml", "NoSchedule"),))
    asked = {
        "count": 3,
        "resources": {"cpu": "500m"},
        "maxPerNode": 2,
        "selector": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]},
        "nodeNames": ["plain", "n01", "n02"],
    }
    pool = (machine("plain", AWAKE), *machines(3, of=fast))
    assert phases(plan(*pool, requests=(request(**asked),))) == {"job": "NotServed"}
    tolerant = request(**asked, tolerations=[{"key": "team", "value": "ml"}])
    assert plan(*pool, requests=(tolerant,)).answers["job"].bookings == {"n01": 2, "n02": 1}


@pytest.mark.parametrize(
    ("mine", "expected"),
    [
        (machine("mine", Stage.BOOTING), "mine"),
        (machine("mine", start_failures=1), "free"),
        (machine("mine", Stage.UNAVAILABLE), "free"),
        (machine("mine", AWAKE, pods=(pod(),)), "free"),
    ],
)
def test_bookings_are_kept_where_they_still_hold(mine, expected):
    asked = request(status=booked("Attended", mine=1, gone=1))
    assert plan(mine, machine("free", AWAKE), requests=(asked,)).answers["job"].bookings == {
        expected: 1
    }


def test_a_booked_machine_has_the_grace_to_report_its_gpus():
    asked = request(status=booked("Attended", a=1), resources={GPU: 1})
    pool = machine("a", AWAKE, up_since=NOW)
    assert phases(plan(pool, requests=(asked,))) == {"job": "Attended"}
    assert phases(plan(pool, requests=(asked,), now=NOW + 60)) == {"job": "NotServed"}


def test_a_served_request_holds_its_room_until_it_ends():
    requests = (request(status=booked("Served", NOW + 10, a=1)), request("next"))
    answer = plan(machine("a", AWAKE), requests=requests)
    assert (phases(answer), list(answer.needed)) == ({"next": "Blocked"}, ["a"])
    assert phases(plan(machine("a", AWAKE), requests=requests, now=NOW + 10)) == {"next": "Served"}


def test_the_pods_of_a_served_request_wake_nothing_more():
    served = request(status=booked("Served", NOW + 10, a=1))
    pending = (pod(wants=needs(4)),)
    assert not plan(machine("a", AWAKE), machine("b"), requests=(served,), pending=pending).wake


def test_expired_and_refused_requests_are_left_alone():
    requests = (request(created_at=NOW - 1800), request("refused", {"phase": "NotServed"}))
    answer = plan(machine("a"), requests=requests)
    assert (answer.answers, answer.needed) == ({}, {})


@pytest.mark.parametrize("asked", [{"suspend": True}, {"mode": "Recommend"}])
def test_a_request_that_may_not_act_only_says_what_it_would_book(asked):
    requests = (request(count=2, **asked), request("huge", count=9, **asked), request("next"))
    answer = plan(machine("a", AWAKE), machine("b"), requests=requests)
    assert phases(answer) == {"job": "Pending", "huge": "Pending", "next": "Served"}
    assert (answer.wake, answer.answers["job"].bookings) == ({}, {})
    assert "would book a, b." in answer.answers["job"].why.message
    assert "room for 2 of the 9" in answer.answers["huge"].why.message
