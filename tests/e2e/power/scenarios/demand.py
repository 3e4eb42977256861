"""What wakes a machine, and what does not."""

import socket

from tests.e2e.power.scenario_rack import PATIENCE
from tests.e2e.power.switchboard import CONNECTION
from tests.support.agent import Agent
from tests.support.manifests import sleeper
from tests.support.space import condition, seconds


def _wait_phase(rack, request, phase):
    def probe():
        status = rack.status("capacityrequests", request)
        return status.get("phase") == phase and status

    return rack.wait(probe, f"{request} to be {phase}")


def a_request_books_a_machine(rack, node):
    rack.create_pool(hooks={"prePowerOn": CONNECTION, "request": CONNECTION})
    rack.wait_asleep(node)
    with rack.board.holding(node, "prePowerOn"):
        rack.request("room", count=2, resources={"cpu": "250m"}, holdFor="20s")
        _wait_phase(rack, "room", "Attended")
    served = _wait_phase(rack, "room", "Served")
    assert served["bookings"] == [{"node": node, "tasks": 2}]
    assert condition(served, "Ready")["status"] == "True"

    rack.wait_asleep(node)
    decisions = rack.status("powernodes", node)["decisions"]
    [_, stopping] = [each for each in decisions if each["reason"] == "Stopping"]
    assert seconds(stopping["at"]) >= seconds(served["endsAt"])
    assert rack.commands(node) == ["soft", "on", "soft"]
    [call] = rack.board.calls(kind="request", pool=rack.name)
    assert (call["id"], call["tasks"], call["cpu"]) == (f"{rack.space.name}/room", "2", "0.25")


def what_fits_nowhere_wakes_nothing(rack, node):
    rack.request("early", resources={"cpu": "100m"}, holdFor="1s")
    missing = rack.wait_condition("capacityrequests", "early", "Stalled", "PoolNotFound")
    assert rack.name in missing["message"]
    rack.create_pool()
    _wait_phase(rack, "early", "Served")
    rack.wait_asleep(node)

    giant = sleeper(resources={"requests": {"cpu": "1000"}})
    rack.start_pod("giant", only_on=node, containers=[giant])

    def is_unschedulable():
        return condition(rack.space.find("pods", "giant")["status"], "PodScheduled").get("reason")

    rack.wait(is_unschedulable, "the scheduler to give up")
    rack.request("giant", resources={"cpu": "1000"})
    assert condition(_wait_phase(rack, "giant", "NotServed"), "Stalled")["reason"] != "Expired"
    # The pool has been reconciled several times by the end of this request.
    rack.request("last", resources={"memory": "1Pi"}, deleteAfter="15s")
    _wait_phase(rack, "last", "NotServed")
    rack.wait(lambda: not rack.space.find("capacityrequests", "last"), "the request to be deleted")
    assert rack.commands(node) == ["soft"]
    assert "PoweringOn" not in rack.reasons(node)


def a_rollout_wakes_a_sleeper(rack, node):
    def is_rolled_out(generation):
        status = rack.space.find("daemonsets", "app")["status"]
        counts = [status.get(each) for each in ("updatedNumberScheduled", "numberAvailable")]
        return status.get("observedGeneration") == generation and counts == [2, 2]

    for each in "node1", node:
        rack.admit(each)
    everywhere = {"tolerations": [{"operator": "Exists"}]}
    spec = {"selector": {"matchLabels": {"app": "app"}}, "template": rack.template(**everywhere)}
    rack.space.create("daemonsets", "app", spec=spec)
    rack.wait(lambda: is_rolled_out(1), "the DaemonSet to run")
    rack.create_pool()
    rack.wait_asleep(node)

    rack.space.edit("app", "daemonsets", template=rack.template(3601, **everywhere))
    assert f"DaemonSet {rack.space.name}/app" in rack.wait_decision(node, "PoweringOn")["message"]
    rack.wait(lambda: is_rolled_out(2), "the update to end")
    rack.wait_asleep(node)
    assert rack.commands(node) == ["soft", "on", "soft"]


def a_packet_wakes_a_machine(rack, node):
    """The packet crosses the sandbox's own bridge, where a socket stands in for the card."""
    entry = {"mac": "02:00:00:00:00:2a", "senders": ["node1"], "stopConnection": f"halt-{node}"}
    rack.create_pool(nodes=[{"name": node, "wakeOnLan": entry}])
    lack = rack.wait_condition("powerpools", rack.name, "DriverFailing", "NoSender")
    assert "node1 has no agent" in lack["message"]
    assert rack.commands(node) == []

    with socket.socket(type=socket.SOCK_DGRAM) as card, Agent(rack.cluster, rack.folder, "node1"):
        card.bind(("255.255.255.255", 9))
        card.settimeout(PATIENCE)
        rack.wait_asleep(node)
        rack.start_pod("work", only_on=node)
        assert card.recv(200) == bytes.fromhex("ff" * 6 + "02000000002a" * 16)
        rack.cluster.power_on(node)
        rack.wait_running("work")
        rack.wait_state(node, "Used")
    assert rack.reasons(node) == ["Stopping", "PoweredOff", "PoweringOn", "PoweredOn"]
    assert rack.commands(node) == ["soft"]
