"""What is wrong with one machine is named, and holds up no other."""

from tests.support.bmc import PASSWORD
from tests.support.rack import MERGE


def listed_by_two_pools(bay, node, other):
    # The rival is there before any stop can be.
    bay.create_pool(suspend=True)
    bay.wait_state(node, "Idle")
    bay.create_pool("rival", nodes=[bay.entry(node)])
    for pool, rival in (bay.name, "rival"), ("rival", bay.name):
        contest = bay.wait_condition("powerpools", pool, "Contested", "InTwoPools")
        assert f"{node}: pool {rival}" in contest["message"]
    bay.edit_pool(suspend=False)
    bay.wait_asleep(other)
    assert bay.order(node, "PowerOff")["reason"] == "Contested"
    assert bay.commands(node) == []

    bay.api.call("DELETE", "powerpools", name="rival")
    bay.wait_condition("powerpools", bay.name, "Contested", truth="False")
    bay.wait_asleep(node)


def drivers_fail(bay, secretless, mistyped, dead, sound):
    bay.create_secret("mistyped", "not-the-password")
    bay.bmcs[dead].kill()
    entries = [bay.entry(secretless, "absent"), bay.entry(mistyped, "mistyped")]
    bay.create_pool(nodes=[*entries, bay.entry(dead), bay.entry(sound)])
    causes = {
        secretless: "default/absent",
        mistyped: "refused the log-in",
        dead: bay.bmcs[dead].address,
    }
    for node, cause in causes.items():
        assert cause in bay.wait_condition("powernodes", node, "DriverFailing")["message"]

    def names_all():
        summary = bay.wait_condition("powerpools", bay.name, "DriverFailing")["message"]
        return all(node in summary and cause in summary for node, cause in causes.items())

    bay.wait(names_all, "the pool to name each machine and its cause")
    bay.wait_asleep(sound)
    bay.wait_condition("powerpools", bay.name, "Ready", "Managing")
    for node in causes:
        assert bay.order(node, "PowerOff")["status"] == "True"
        assert bay.commands(node) == []
    assert "not-the-password" not in bay.explain() + bay.operator.log

    bay.create_secret("absent", PASSWORD)
    mended = {"stringData": {"password": PASSWORD}}
    bay.api.call("PATCH", "secrets", "default", "mistyped", json=mended, headers=MERGE)
    bay.bmcs[dead].start()
    bay.wait_asleep(*causes)
    bay.wait_condition("powerpools", bay.name, "DriverFailing", truth="False")


def secret_is_not_marked(bay, node):
    def mark(value):
        labels = {"metadata": {"labels": {"kubepace.io/bmc": value}}}
        bay.api.call("PATCH", "secrets", "default", "unmarked", json=labels, headers=MERGE)

    bay.create_secret("unmarked", PASSWORD)
    mark(None)
    bay.create_pool(nodes=[bay.entry(node, "unmarked")])
    trouble = bay.wait_condition("powerpools", bay.name, "DriverFailing", "SecretNotMarked")
    assert trouble["message"].endswith("secret unmarked kubepace.io/bmc=true")
    assert bay.order(node, "PowerOff")["reason"] == "SecretNotMarked"
    assert "power" not in bay.status("powernodes", node)
    mark("true")
    bay.wait_asleep(node)


def some_are_never_stopped(bay, control_plane, cordoned, busy, plain):
    role = {"node-role.kubernetes.io/control-plane": ""}
    bay.patch_node(control_plane, metadata={"labels": role})
    bay.patch_node(cordoned, spec={"unschedulable": True})
    bay.start_pod("work", only_on=busy)
    bay.wait_running("work")
    bay.create_pool()
    bay.wait_asleep(plain)
    reasons = {control_plane: "ControlPlane", cordoned: "Cordoned", busy: "Busy"}
    for node, reason in reasons.items():
        refusal = bay.order(node, "PowerOff")
        assert (refusal["status"], refusal["reason"]) == ("True", reason)
        bay.edit("powernodes", node, once=None, power="Off")

    # A whole start and stop of another machine gives the standing orders their chance.
    bay.prove_usable(plain)
    bay.space.delete("pods", "proof")
    bay.wait_asleep(plain)
    for node, reason in reasons.items():
        bay.wait_condition("powernodes", node, "OrderRefused", reason)
        assert "Stopping" not in bay.reasons(node)
        assert bay.commands(node) == []

    bay.space.delete("pods", "work")
    bay.wait_asleep(busy)
