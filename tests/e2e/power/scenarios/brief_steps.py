"""The operator is killed at the first `yield`, at a step that it would soon have left.

It is back after the second. These scenarios need `WRITES` between it and the API server.
"""

import time

from kubepace.api.names import POWER_OFF_TAINT
from tests.e2e.power.scenario_rack import NEVER
from tests.e2e.power.scenarios.crashes import is_at, sleeps_and_can_be_woken
from tests.e2e.power.scenarios.packing import deploy, is_drained
from tests.e2e.power.switchboard import CONNECTION
from tests.e2e.power.write_blocker import WriteBlocker
from tests.support.space import condition, seconds

WRITES = WriteBlocker()
CHECK = {"connection": CONNECTION}
# An answer of the check counts for 15 seconds, from a time that is rounded up.
TOO_OLD_SECONDS = 17


def _stays_on_for(rack, node, pod):
    rack.wait_decision(node, "StopCalledOff")
    assert rack.wait_running(pod)["spec"]["nodeName"] == node
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    is_at(rack, node, "Used")
    assert rack.commands(node) == []


def _stays_on_for_a_veto(rack, node):
    assert "vetoed" in rack.wait_decision(node, "StopCalledOff")["message"]
    rack.prove_usable(node)
    assert rack.commands(node) == []


def _wait_until_too_old(rack, answered_at):
    rack.wait(lambda: time.time() > answered_at + TOO_OLD_SECONDS, "the answer to grow old")


def _killed_before_the_taint(rack, node):
    with WRITES.keeping_untainted(node):
        rack.create_pool(pack=False)
        rack.wait_state(node, "Idle", step="Tainting")
        rack.wait_condition("powernodes", node, "TaintFailed")
        yield
        is_at(rack, node, "Idle", "Tainting")
    assert rack.taints(node) == set()


def _wait_taint_no_longer_failed(rack, node):
    def is_failed():
        return condition(rack.status("powernodes", node), "TaintFailed").get("status") == "True"

    rack.wait(lambda: not is_failed(), "TaintFailed to end")


def tainting_is_finished(rack, node):
    yield from _killed_before_the_taint(rack, node)
    yield
    rack.wait_asleep(node)
    assert rack.reasons(node) == ["Stopping", "PoweredOff"]
    _wait_taint_no_longer_failed(rack, node)
    sleeps_and_can_be_woken(rack, node)


def tainting_meets_a_running_pod(rack, node):
    yield from _killed_before_the_taint(rack, node)
    rack.start_pod("late", only_on=node)
    rack.wait_running("late")
    yield
    _stays_on_for(rack, node, "late")
    _wait_taint_no_longer_failed(rack, node)


def tainting_meets_a_pending_pod(rack, node):
    """The taint has been set, but the status does not say so yet."""
    with WRITES.keeping_step(rack, node, "Tainting") as refused:
        rack.create_pool()
        rack.wait(lambda: refused, "an attempt to store the next step")
        yield
        is_at(rack, node, "Idle", "Tainting")
    assert POWER_OFF_TAINT in rack.taints(node)
    rack.start_pod("late", only_on=node)

    def reason():
        return condition(rack.space.find("pods", "late")["status"], "PodScheduled").get("reason")

    rack.wait(lambda: reason() == "Unschedulable", "the taint to keep the pod out")
    yield
    _stays_on_for(rack, node, "late")


def _killed_when_cleared(rack, node):
    """Cleared is stored only while a reading is awaited, so the machine gets a slow new driver."""
    with rack.board.holding(node, "poll"):
        with rack.board.holding(node, "check"):
            rack.create_pool(check=CHECK)
            rack.wait_call(node, "check")
            rack.edit_pool(nodes=[rack.by_web_hook(node)])
            rack.wait_call(node, "poll")
        rack.wait_state(node, "Idle", step="Cleared")
        yield
        is_at(rack, node, "Idle", "Cleared")
    assert POWER_OFF_TAINT in rack.taints(node)
    assert len(rack.board.calls(node=node, kind="check")) == 1
    return seconds(rack.status("powernodes", node)["stepSince"])


def cleared_is_checked_again(rack, node):
    _wait_until_too_old(rack, (yield from _killed_when_cleared(rack, node)))
    yield
    rack.wait_asleep(node)
    kinds = [call["kind"] for call in rack.board.calls(node=node)]
    assert [each for each in kinds if each in ("check", "soft")] == ["check", "check", "soft"]
    sleeps_and_can_be_woken(rack, node)


def cleared_meets_a_veto(rack, node):
    _wait_until_too_old(rack, (yield from _killed_when_cleared(rack, node)))
    rack.board.failing.add((node, "check"))
    yield
    _stays_on_for_a_veto(rack, node)


def cleared_meets_a_bound_pod(rack, node):
    yield from _killed_when_cleared(rack, node)
    rack.start_pod("late", nodeName=node)
    yield
    _stays_on_for(rack, node, "late")


def an_answer_grows_old_before_it_is_stored(rack, node):
    """The operator lives on here, and has the answer only in its memory."""
    with WRITES.keeping_step(rack, node, "Checking") as refused:
        rack.create_pool(check=CHECK)
        rack.wait(lambda: refused, "an attempt to store the next step")
        rack.board.failing.add((node, "check"))
        _wait_until_too_old(rack, time.time())
    rack.wait(lambda: rack.reasons(node) != ["Stopping"], "the stop to end")
    assert rack.commands(node) == []
    _stays_on_for_a_veto(rack, node)


def _killed_before_the_eviction(rack, node):
    pod = deploy(rack, node)
    with rack.board.holding(node, "check"):
        rack.create_pool(drain={}, check=CHECK)
        rack.wait_call(node, "check")
        yield
        is_at(rack, node, "Used", "Draining")
    assert POWER_OFF_TAINT in rack.taints(node)
    assert rack.running_pods()[node]["metadata"]["name"] == pod
    return pod


def draining_is_finished(rack, node):
    yield from _killed_before_the_eviction(rack, node)
    yield
    is_drained(rack, node)
    assert rack.commands(node) == ["soft"]


def draining_meets_a_pod_that_cannot_move(rack, node):
    pod = yield from _killed_before_the_eviction(rack, node)
    rack.start_pod("late", nodeName=node)
    yield
    _stays_on_for(rack, node, "late")
    assert "late may not be evicted" in rack.wait_decision(node, "StopCalledOff")["message"]
    assert rack.running_pods()[node]["metadata"]["name"] == pod


def draining_has_evicted_its_pod(rack, node):
    deploy(rack, node)
    with WRITES.keeping_step(rack, node, "Draining") as refused:
        rack.create_pool(drain={})
        moved = rack.wait(lambda: rack.running_pods().get("node1"), "the pod to move")
        rack.wait(lambda: refused, "an attempt to store the next step")
        yield
        assert rack.status("powernodes", node)["step"] == "Draining"
    yield
    is_drained(rack, node)
    assert rack.running_pods()["node1"]["metadata"]["uid"] == moved["metadata"]["uid"]
    assert rack.commands(node) == ["soft"]


def _killed_after_the_cut(rack, node):
    """The machine is still on. Its commands so far are forgotten, so that a repeat shows."""
    chassis = rack.chassis[node]
    chassis.ignores |= {"soft", "off"}
    with WRITES.keeping_step(rack, node, "CutSent"):
        rack.create_pool(allowHardOff=True, timeouts={"powerOff": "5s", "recovery": "1s"})
        rack.wait_state(node, "PoweringOff", step="CutSent")
        yield
        is_at(rack, node, "PoweringOff", "CutSent")
    assert rack.commands(node) == ["soft", "off"]
    chassis.commands.clear()


def the_cut_takes_effect(rack, node):
    yield from _killed_after_the_cut(rack, node)
    rack.cluster.power_off(node)
    rack.start_pod("late", only_on=node)
    yield
    rack.wait_running("late")
    rack.wait_state(node, "Used")
    rack.wait_untainted(node)
    assert rack.reasons(node) == ["Stopping", "Cutting", "PoweredOff", "PoweringOn", "PoweredOn"]
    assert rack.commands(node) == ["on"]


def the_cut_is_ignored(rack, node):
    yield from _killed_after_the_cut(rack, node)
    rack.edit_pool(idleAfter=NEVER)
    yield
    assert "after its power was cut" in rack.wait_decision(node, "WouldNotStop")["message"]
    rack.prove_usable(node)
    assert rack.commands(node) == []
