"""No stop goes to another machine's BMC, and an unmarked Secret only wakes what it woke before."""

import pytest

from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.plugins import Identity
from kubepace.powerpool.policy.bmc import INHERITED, clean_identity, inherits_secret
from tests.support.power_world import World, pod

OURS, OTHER = "00112233-4455-6677-8899-aabbccddeeff", "4c4c4544-0042-3010-8057-b4c04f4e3232"
UNMARKED = Reason("SecretNotMarked", "Run: kubectl label")


def machine(node_uuid, identity, count=1, **spec):
    world = World(count, **spec)
    world.change_node("n1", system_uuid=node_uuid)
    world.boxes["n1"].identity = identity
    return world


def wake_by_order(world, *names):
    for name in names:
        world.boxes[name].is_on = False
    world.run(100)
    for name in names:
        world.order(name, once={"action": "PowerOn"})
    for name in names:
        world.until(name, "Idle")
        world.boxes[name].commands.clear()


@pytest.mark.parametrize(
    ("node", "bmc"),
    [
        (OURS, OURS),
        (OURS.upper(), "33221100-5544-7766-8899-aabbccddeeff"),
        (OURS, "ffeeddccbbaa99887766554433221100"),
        (OURS, "ffeeddccbbaa99886677445500112233"),
        (OURS, None),
        (OURS, "0" * 32),
        (OURS, "F" * 32),
        (OURS, "00020003-0004-0005-0006-000700080009"),
        (OURS, "Not Settable"),
        (None, OTHER),
        ("Not Settable", OTHER),
    ],
)
def test_another_byte_order_or_a_missing_uuid_is_no_mismatch(node, bmc):
    assert machine(node, clean_identity(bmc, None)).run(120).boxes["n1"].commands == ["soft"]


def test_a_bmc_with_another_uuid_gets_no_stop_even_by_order():
    world = machine(OURS, Identity(OTHER)).run(200)
    world.order("n1", power="Off")
    assert world.run(200).boxes["n1"].commands == []
    assert world["n1"].condition("OrderRefused").reason == world.status.problem == "Mismatch"
    assert OTHER in world.status.condition("DriverFailing").message


def test_a_mismatch_after_the_soft_stop_forbids_the_cut():
    world = machine(OURS, Identity(OURS), allowHardOff=True)
    box = world.boxes["n1"]
    box.ignores = {"soft"}
    world.until("n1", "PoweringOff", "Sent")
    box.identity = Identity(OTHER)
    assert world.run(900).boxes["n1"].commands == ["soft"]


def test_a_wake_that_works_proves_a_bmc_whose_uuid_is_not_its_hosts():
    world = machine(OURS, Identity(OTHER)).run(10)
    wake_by_order(world, "n1")
    world.crash()
    assert world.run(120).boxes["n1"].commands == ["soft"]


def test_a_start_by_hand_proves_nothing():
    world = machine(OURS, Identity(OTHER)).run(10)
    box = world.boxes["n1"]
    box.is_on = False
    world.run(100)
    box.is_on, box.up_at = True, world.now + 30
    assert (world.run(400)["n1"].woken_identity, box.commands) == (None, [])


def test_swapped_addresses_are_not_proved_by_waking_both():
    world = machine(OURS, Identity(OTHER), 2)
    world.change_node("n2", system_uuid=OTHER)
    world.boxes["n2"].identity = Identity(OURS)
    wake_by_order(world.run(10), "n1", "n2")
    assert [box.commands for box in world.run(300).boxes.values()] == [[], []]
    assert "Node n2" in world["n1"].condition("DriverFailing").message


@pytest.mark.parametrize(
    ("first", "later", "commands"),
    [
        (Identity(serial="A1"), Identity(serial="B2"), []),
        (Identity(OURS), Identity(OTHER), []),
        (Identity(serial="A1"), Identity(serial="A1"), ["soft"]),
        (Identity(OURS), Identity(serial="B2"), ["soft"]),
    ],
)
def test_without_the_nodes_uuid_the_last_wake_decides(first, later, commands):
    world = machine(None, first).run(10)
    wake_by_order(world, "n1")
    world.boxes["n1"].identity = later
    assert world.run(120).boxes["n1"].commands == commands


def with_secret(world, address="bmc1"):
    world.spec["nodes"] = [{"name": "n1", "ipmi": {"address": address, "secretName": "bmc"}}]
    return world


def inherits(world):
    return inherits_secret(world["n1"], MachineSpec.model_validate(world.spec["nodes"][0]))


def upgraded():
    """Asleep, with its status as an earlier release left it."""
    world = with_secret(World(1)).run(200)
    world["n1"].drop_condition(INHERITED)
    world.boxes["n1"].unmarked = UNMARKED
    world.crash()
    return world


def test_an_earlier_releases_machine_is_woken_and_not_stopped_until_its_secret_is_marked():
    world = upgraded().run(10)
    box, world.pending = world.boxes["n1"], [pod("work")]
    world.until("n1", "Used")
    box.pods = []
    assert inherits(world.run(400))
    assert (box.commands, world.status.problem) == (["soft", "on"], "SecretNotMarked")
    assert UNMARKED.message in world.status.condition("Ready").message
    box.unmarked = None
    world.until("n1", "Off", limit=60)
    assert not inherits(world)


def test_a_new_machine_or_a_new_address_inherits_nothing():
    new = with_secret(World(1))
    new.boxes["n1"].bmc_error = UNMARKED
    assert not inherits(new.run(10))
    moved = with_secret(upgraded().run(10), "elsewhere")
    assert not inherits(moved)
    assert not inherits(moved.run(10))
