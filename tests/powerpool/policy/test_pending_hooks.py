"""Hooks wait in statuses, so that none is lost with the operator."""

from kubepace.api.capacityrequest import Phase
from kubepace.api.names import CLUES_EXPRESSION_ANNOTATION
from kubepace.powerpool.policy import pending_hooks
from tests.support.power_world import ALL_HOOKS, World, pod


def hanging(count=1, **spec):
    world = World(count, **{"hooks": ALL_HOOKS, "idleAfter": "20s"} | spec)
    world.hooks_hang = True
    return world


def pool_reasons(world):
    return [each.reason for each in world.status.decisions]


def test_hooks_that_wait_hold_up_no_stop_and_run_in_order_after_a_crash():
    world = hanging()
    world.until("n1", "Off")
    assert world.calls == []
    world.crash()
    world.hooks_hang = False
    assert world.run(20).hooks("n1") == ["idle", "postPowerOff", "poweredOff"]
    assert world["n1"].pending_hooks is None


def test_only_a_hook_whose_end_was_not_stored_is_repeated():
    world = hanging()
    world.until("n1", "Off")
    world.hooks_hang = False
    world.run(2).crash(after_sending=True)
    assert world.run(20).hooks("n1") == ["idle", "postPowerOff", "postPowerOff", "poweredOff"]


def test_the_hook_of_a_request_outlives_the_operator_and_the_request():
    world = hanging()
    request = world.request("job", resources={"cpu": "1"})
    world.run(2).crash()
    request.status.phase = Phase.PENDING
    world.run(4).requests.clear()
    world.crash()
    world.hooks_hang = False
    assert [c.details["id"] for c in world.run(20).calls if c.event == "request"] == ["ns/job"]
    assert world.status.pending_hooks is None


def test_nothing_is_stored_for_a_hook_that_the_pool_does_not_have():
    world = hanging(hooks={"poweredOff": "chat"})
    world.until("n1", "Off")
    assert [each.event for each in world["n1"].pending_hooks] == ["poweredOff"]
    world.spec["hooks"] = {}
    assert world.run(2)["n1"].pending_hooks is None


def test_a_full_queue_drops_further_hooks_and_says_so_once(monkeypatch):
    monkeypatch.setattr(pending_hooks, "MAX_MACHINE_BYTES", 400)
    world = hanging()
    for turn in range(20):
        world.boxes["n1"].pods = [pod("brief")] * (turn % 2)
        world.tick()
    assert 3 < len(world["n1"].pending_hooks) < 8
    assert pool_reasons(world) == ["HooksDropped"]


def test_a_request_with_a_huge_selector_loses_only_its_own_hook():
    world = World(1, hooks=ALL_HOOKS)
    annotations = world.request("huge", resources={"cpu": "1"}).metadata.annotations
    annotations[CLUES_EXPRESSION_ANNOTATION] = "x" * pending_hooks.MAX_POOL_BYTES
    world.request("small", resources={"cpu": "1"})
    assert [c.details["id"] for c in world.run(10).calls if c.event == "request"] == ["ns/small"]
    assert pool_reasons(world) == ["HooksDropped"]


def test_a_deleted_pool_keeps_its_power_nodes_until_their_hooks_have_run():
    world = hanging().run(10)
    world.meta.deletion_timestamp = world.now
    assert not world.run(30).status.holds("Released")
    world.hooks_hang = False
    assert world.run(10).status.holds("Released")
    assert (world.hooks("n1"), world.records) == (["idle"], {})


def test_a_hook_that_hangs_keeps_an_unlisted_machine_only_for_the_timeout():
    world = hanging(2, timeouts={"powerOn": "1m"}).run(10)
    world.spec["nodes"].pop()
    assert "n2" in world.run(50).records
    assert "n2" not in world.run(20).records
    assert "HooksDropped" in pool_reasons(world)
