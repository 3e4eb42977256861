"""What is wrong with one machine is named, and holds up no other."""

from tests.support.bmc import PASSWORD
from tests.support.rack import MERGE


def listed_by_two_pools(rack, node, other):
    # The second pool is there before any stop can be.
    rack.create_pool(suspend=True)
    rack.wait_state(node, "Idle")
    rack.create_pool("second", nodes=[rack.entry(node)])
    for pool, other_pool in (rack.name, "second"), ("second", rack.name):
        contest = rack.wait_condition("powerpools", pool, "Contested", "InTwoPools")
        assert f"{node}: pool {other_pool}" in contest["message"]
    rack.edit_pool(suspend=False)
    rack.wait_asleep(other)
    assert rack.order(node, "PowerOff")["reason"] == "Contested"
    assert rack.commands(node) == []

    rack.api.call("DELETE", "powerpools", name="second")
    rack.wait_condition("powerpools", rack.name, "Contested", truth="False")
    rack.wait_asleep(node)


def drivers_fail(rack, secretless, mistyped, dead, sound):
    rack.create_secret("mistyped", "not-the-password")
    rack.bmcs[dead].kill()
    entries = [rack.entry(secretless, "absent"), rack.entry(mistyped, "mistyped")]
    rack.create_pool(nodes=[*entries, rack.entry(dead), rack.entry(sound)])
    causes = {
        secretless: "default/absent",
        mistyped: "refused the log-in",
        dead: rack.bmcs[dead].address,
    }
    for node, cause in causes.items():
        assert cause in rack.wait_condition("powernodes", node, "DriverFailing")["message"]

    def names_all():
        summary = rack.wait_condition("powerpools", rack.name, "DriverFailing")["message"]
        return all(node in summary and cause in summary for node, cause in causes.items())

    rack.wait(names_all, "the pool to name each machine and its cause")
    rack.wait_asleep(sound)
    rack.wait_condition("powerpools", rack.name, "Ready", "Managing")
    for node in causes:
        assert rack.order(node, "PowerOff")["status"] == "True"
        assert rack.commands(node) == []
    assert "not-the-password" not in rack.explain() + rack.operator.log

    rack.create_secret("absent", PASSWORD)
    mended = {"stringData": {"password": PASSWORD}}
    rack.api.call("PATCH", "secrets", "default", "mistyped", json=mended, headers=MERGE)
    rack.bmcs[dead].start()
    rack.wait_asleep(*causes)
    rack.wait_condition("powerpools", rack.name, "DriverFailing", truth="False")


def secret_is_not_marked(rack, node):
    def mark(value):
        labels = {"metadata": {"labels": {"kubepace.io/bmc": value}}}
        rack.api.call("PATCH", "secrets", "default", "unmarked", json=labels, headers=MERGE)

    rack.create_secret("unmarked", PASSWORD)
    mark(None)
    rack.create_pool(nodes=[rack.entry(node, "unmarked")])
    trouble = rack.wait_condition("powerpools", rack.name, "DriverFailing", "SecretNotMarked")
    assert trouble["message"].endswith("secret unmarked kubepace.io/bmc=true")
    assert rack.order(node, "PowerOff")["reason"] == "SecretNotMarked"
    assert "power" not in rack.status("powernodes", node)
    mark("true")
    rack.wait_asleep(node)


def some_are_never_stopped(rack, control_plane, cordoned, busy, plain):
    role = {"node-role.kubernetes.io/control-plane": ""}
    rack.patch_node(control_plane, metadata={"labels": role})
    rack.patch_node(cordoned, spec={"unschedulable": True})
    rack.start_pod("work", only_on=busy)
    rack.wait_running("work")
    rack.create_pool()
    rack.wait_asleep(plain)
    reasons = {control_plane: "ControlPlane", cordoned: "Cordoned", busy: "Busy"}
    for node, reason in reasons.items():
        refusal = rack.order(node, "PowerOff")
        assert (refusal["status"], refusal["reason"]) == ("True", reason)
        rack.edit("powernodes", node, once=None, power="Off")

    # A whole start and stop of another machine gives the standing orders their chance.
    rack.prove_usable(plain)
    rack.space.delete("pods", "proof")
    rack.wait_asleep(plain)
    for node, reason in reasons.items():
        rack.wait_condition("powernodes", node, "OrderRefused", reason)
        assert "Stopping" not in rack.reasons(node)
        assert rack.commands(node) == []

    rack.space.delete("pods", "work")
    rack.wait_asleep(busy)
