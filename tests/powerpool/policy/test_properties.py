"""Whatever happens, and whenever the operator dies, no work is cut off and no machine stranded."""

from hypothesis import given, settings
from hypothesis import strategies as st

from kubepace.api.resource import Reason
from kubepace.powerpool.policy.snapshot import ActionStatus, Stop
from tests.support.power_world import READY_LAG, World, pod

NAMES = ["n1", "n2"]
FAULTS = {
    "ignores": [set(), {"soft"}, {"on"}],
    "fails_with": [None, ActionStatus.NOT_SENT, ActionStatus.IN_DOUBT],
    "bmc_error": [None, Reason("Unreachable", "no answer")],
}
KINDS = ["wait", "submit", "bind", "finish", "crash", "crash late", "stale", "cordon", "flip"]
KINDS += ["order", *FAULTS]
EVENTS = st.tuples(
    st.sampled_from(KINDS), st.sampled_from(NAMES), st.integers(0, 5), st.integers(1, 12)
)


def befall(world, kind, name, choice):
    box = world.boxes[name]
    if kind == "submit":
        world.pending.append(pod(f"p{world.now}", 3000))
    elif kind == "bind":
        box.pods.append(pod(f"p{world.now}", 10))
    elif kind == "finish":
        box.pods = []
    elif kind.startswith("crash"):
        world.crash(after_sending=kind == "crash late")
    elif kind == "stale":
        world.stale_reason = None if world.stale_reason else "cannot watch pods"
    elif kind == "cordon":
        world.change_node(name, is_cordoned=not box.view.is_cordoned)
    elif kind == "flip":
        box.is_on = not box.is_on
    elif kind == "order":
        action = ["PowerOn", "PowerOff", "Reset"][choice % 3]
        world.order(name, once={"action": action, "id": str(world.now)})
    elif kind in FAULTS:
        setattr(box, kind, FAULTS[kind][choice % len(FAULTS[kind])])


@settings(max_examples=30)
@given(st.lists(EVENTS, max_size=25), st.booleans(), st.booleans())
def test_it_is_safe_throughout_and_recovers_in_the_end(events, allows_cut, has_bmc):
    timeouts = {"powerOn": "60s", "powerOff": "100s", "settle": "4s", "recovery": "10s"}
    world = World(2, idleAfter="6s", allowHardOff=allows_cut, attempts=100, timeouts=timeouts)
    world.boxes["n2"].has_bmc = has_bmc
    world.tick()
    for kind, name, choice, ticks in events:
        befall(world, kind, name, choice)
        for _ in range(ticks):
            world.tick()
            for name, result in world.result.machines.items():
                if isinstance(result.action, Stop):
                    box = world.boxes[name]
                    assert box.view.own_taints.power_off
                    assert not any(
                        (box.work, box.view.is_cordoned, box.bmc_error, world.stale_reason)
                    )
                    assert allows_cut or not result.action.is_hard

    world.stale_reason = None
    for name, box in world.boxes.items():
        box.ignores, box.fails_with, box.bmc_error, box.pods = set(), None, None, []
        world.change_node(name, is_cordoned=False)
    # Pods would be bound to a machine that has just lost power, and nothing evicts them here.
    world.pending = []
    world.run(READY_LAG)
    world.pending = [pod("one", 4000), pod("two", 4000)]
    world.run(400)
    assert [world[name].state for name in NAMES] == ["Used", "Used"]
    assert all(box.is_on and not box.view.own_taints.power_off for box in world.boxes.values())
