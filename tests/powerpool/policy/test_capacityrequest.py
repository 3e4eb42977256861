"""What a CapacityRequest reports of its pool's answers and of its own time limits."""

from kubepace.api.capacityrequest import CapacityRequest, Phase
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.fleet import Answer
from kubepace.powerpool.policy.capacityrequest import Snapshot, decide
from tests.support.power_world import START, meta

SERVED = Answer(Phase.SERVED, Reason("Served", "It has room"), {"n1": 2})
ATTENDED = Answer(Phase.ATTENDED, Reason("Starting", "n1 is starting"), {"n1": 2})


def request(**spec):
    return CapacityRequest(metadata=meta("job", namespace="ns"), spec={"pool": "rack"} | spec)


def reconcile(asked, seconds, answer=None, pool_exists=True, version=7):
    result = decide(asked, Snapshot(answer, pool_exists, version), START + seconds)
    asked.status = result.status
    return result


def test_a_missing_pool_stalls_it_until_the_pool_answers():
    asked = request()
    assert (
        reconcile(asked, 0, pool_exists=False).status.condition("Stalled").reason == "PoolNotFound"
    )
    status = reconcile(asked, 5, ATTENDED, version=9).status
    assert (status.phase, status.holds("Stalled"), status.ticket) == ("Attended", False, 7)


def test_a_pool_that_is_silent_after_a_restart_takes_no_booking_away():
    asked = request()
    reconcile(asked, 0, ATTENDED)
    status = reconcile(asked, 5, pool_exists=None).status
    assert (status.phase, [each.node for each in status.bookings]) == ("Attended", ["n1"])


def test_it_expires_with_what_it_waited_for_and_lets_its_machines_go():
    asked = request(expiresAfter="1m")
    assert reconcile(asked, 58, ATTENDED).requeue_after == 2
    status = reconcile(asked, 60, SERVED).status
    assert (status.phase, status.bookings) == ("NotServed", [])
    assert "n1 is starting" in status.condition("Stalled").message


def test_a_booking_can_be_lengthened_only_while_it_lasts():
    asked = request()
    assert reconcile(asked, 10, SERVED).status.ends_at == START + 130
    asked.spec.hold_for = 200
    assert reconcile(asked, 20).requeue_after == 190
    assert reconcile(asked, 210).status.condition("Ready").reason == "Ended"
    asked.spec.hold_for = 1000
    result = reconcile(asked, 220)
    assert (result.status.ends_at, result.requeue_after, result.delete) == (
        START + 210,
        None,
        False,
    )


def test_it_is_deleted_after_its_end_if_it_asks_for_that():
    asked = request(deleteAfter="1m")
    reconcile(asked, 0, SERVED)
    assert (reconcile(asked, 179).delete, reconcile(asked, 180).delete) == (False, True)
