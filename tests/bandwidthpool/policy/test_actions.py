"""When a pool calls its command and its hooks."""

from tests.support.pool_world import M, World

COMMAND = {"type": "Command", "connection": "provider"}
HOOK = {"connection": "files"}


def told(world):
    return [
        (call.message.event, *(group.rate // M for group in call.message.groups))
        for _, call in world.calls
    ]


def test_a_command_is_called_for_each_change_of_rate_or_workers_and_no_more():
    world = World(enforcement=COMMAND)
    assert told(world.run_until(4)) == []
    world.add(1)
    world.run_until(19).add(1)
    world.run_until(300)
    assert told(world) == [("SetRate", 400), ("SetRate", 400), ("SetRate", 50)]
    assert [len(call.message.groups[0].addresses) for _, call in world.calls] == [1, 2, 2]
    assert world.condition("Enforced") == ("True", "Confirmed")


def test_a_failing_command_is_tried_ever_less_often_and_bills_nothing():
    world = World(enforcement=COMMAND)
    world.add(1)
    world.calls_succeed = False
    world.run_until(130)
    assert [at for at, _ in world.calls] == [0, 2, 6, 14, 30, 62, 122]
    assert (world.status.cost, world.condition("Enforced")) == (0, ("False", "CommandFailed"))


def test_after_a_failed_change_the_old_rate_is_set_again():
    world = World(enforcement=COMMAND)
    world.add(1)
    world.run_until(50).calls_succeed = False
    world.run_until(60).calls_succeed = True
    world.run_until(100)
    assert told(world)[-2:] == [("SetRate", 50), ("SetRate", 400)]
    assert (world.status.cost, world.condition("Enforced")[0]) == (100, "True")


def test_on_change_is_skipped_when_all_groups_are_equal_before_and_after():
    world = World(("a", "b"), strategy="Performance", onStart=HOOK, onChange=HOOK)
    world.add(1, "a"), world.add(1, "b")
    assert [group.rate for group in world.run_until(70).status.groups] == [50 * M] * 2
    assert told(world) == [("Start", 400, 400)]
    world.demand(500 * M, "a")
    world.run_until(150).demand(500 * M, "b")
    assert told(world.run_until(250))[1:] == [("Change", 400, 50), ("Change", 400, 400)]


def test_a_failing_hook_is_repeated_and_holds_up_no_tier():
    world = World(("a", "b"), onChange=HOOK)
    world.add(1, "a"), world.add(1, "b", 350 * M)
    world.calls_succeed = False
    assert world.run_until(100).condition("HookFailed") == ("True", "HookFailed")
    assert world.group.rate == 50 * M
    world.calls_succeed = True
    assert world.run_until(200).condition("HookFailed")[0] == "False"
    assert world.status.announced == {"a": 50 * M, "b": 400 * M}


def test_a_command_that_outlasts_the_period_is_seen_through():
    world = World(enforcement=COMMAND)
    world.add(1)
    world.run_until(5).call_seconds = 20
    world.run_until(100)
    assert told(world) == [("SetRate", 400), ("SetRate", 50)]
    assert (world.group.rate, world.status.cost) == (50 * M, 2 * 50 + 10)


def test_a_hook_that_hangs_holds_up_no_tier():
    world = World(onStart=HOOK)
    world.add(1)
    world.call_seconds = 100
    assert (world.run_until(60).group.rate, told(world)) == (50 * M, [("Start", 400)])


def test_a_group_whose_pods_change_during_every_call_is_bought_and_moved():
    world = World(enforcement=COMMAND)
    world.add(20)
    world.call_seconds = 3
    for second in range(2, 400, 2):
        world.run_until(second).add(1)
        world.machines.pop(list(world.machines)[-2])
    assert world.group.rate == 50 * M
    assert world.status.cost >= 19 * (50 + 5 * 10)
    assert len(world.calls) < 400 / 5


def test_pods_that_no_successful_call_named_are_not_billed():
    world = World(enforcement=COMMAND)
    world.add(3)
    world.run_until(10).calls_succeed = False
    world.machines.clear()
    world.add(3)
    assert world.run_until(600).status.cost == 150


def test_a_nodes_address_is_never_passed_on():
    world = World(enforcement=COMMAND, onStart=HOOK)
    world.add(1), world.add(1, is_on_host_network=True)
    world.run_until(10)
    assert [call.message.groups[0].addresses for _, call in world.calls] == [("w0-0",)] * 2
    assert (world.status.cost, world.condition("Enforced")) == (50, ("False", "HostNetwork"))
