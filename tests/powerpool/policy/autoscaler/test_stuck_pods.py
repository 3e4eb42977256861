import json
from dataclasses import replace

from kubepace.powerpool.policy.autoscaler import pending_pods
from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.powerpool.policy.autoscaler.parameters import AutoscalerParameters
from kubepace.powerpool.policy.autoscaler.pending_pods import (
    DemandState,
    GivenUpGroup,
    GroupState,
    Rollout,
    WakeAttempt,
)
from tests.powerpool.policy.autoscaler.inputs import (
    CODEC,
    NOW,
    World,
    capacity,
    machine,
    machines,
    needs,
    pod,
    pods,
)

LONG = 900


def never(pod, machine):
    return False


def busy():
    return machine("busy", Stage.AWAKE, pods=(pod("old", needs(0.1)),))


def test_a_pod_that_fits_a_running_machine_gets_a_grace_and_then_one_wake():
    world = World((busy(), *machines(3)), [pod()], never).run(60)
    assert (world.woken, list(world.plan.needed)) == ([], ["busy"])
    assert world.run(10).woken == ["n00"]
    assert world.run(LONG).woken == ["n00"]
    assert (world.plan.needed, world.at(Stage.AWAKE)) == ({}, ["busy"])
    assert "shop/web" in world.plan.given_up.message


def test_the_grace_also_counts_from_when_the_machine_came_up():
    world = World((busy(), *machines(2)), [pod()], never).run(50)
    world.change("n01", stage=Stage.AWAKE, since=world.now, up_since=world.now)
    assert world.run(60).woken == []
    assert world.run(10).woken == ["n00"]


def test_a_pod_that_has_waited_long_gets_the_grace_when_room_appears():
    assert World((busy(), *machines(2)), [pod(created_at=0)], never).run(60).woken == []


def test_a_given_up_pod_is_tried_again_when_its_requirements_change():
    world = World(machines(3), [pod()], never).run(LONG)
    world.pending = [pod(wants=needs(2))]
    assert len(world.run(LONG).woken) == 2


def test_a_new_pod_is_not_blamed_for_an_old_one_with_equal_requirements():
    world = World(machines(3), [pod()], lambda pod, _: pod.name == "shop/new").run(LONG)
    world.pending.append(pod("new", created_at=world.now))
    assert len(world.run(LONG).woken) == 2
    assert world.pending == [pod()]


def test_fifty_hopeless_pods_wake_one_machine_even_if_they_appear_one_by_one():
    world = World(machines(60), [], never)
    for index in range(5):
        world.pending += pods(10, needs(0.01), f"web{index}", created_at=world.now)
        world.run(10)
    assert (world.run(LONG).woken, world.at(Stage.AWAKE)) == (["n00"], [])


def test_fifty_hopeless_large_pods_stop_waking_at_the_first_refusal():
    world = World(machines(60), pods(50, needs(4)), never, maxBooting=5).run(LONG)
    assert (len(world.woken), world.at(Stage.AWAKE)) == (10, [])


def test_fifty_pods_that_repel_each_other_get_a_machine_each():
    world = World(machines(60), pods(50, needs(0.01)), lambda _, node: not node.pods).run(1500)
    assert (len(world.woken), world.pending) == (50, [])


def test_rounds_end_when_they_stop_placing_pods():
    world = World(machines(60), pods(50, needs(0.01)), lambda pod, _: pod.name == "shop/web-7")
    assert len(world.run(LONG).woken) == 3


def test_a_stream_of_pods_like_it_does_not_keep_a_stuck_pod_waking():
    world = World(machines(5), [pod()], lambda pod, _: pod.name != "shop/web")
    for index in range(16):
        world.pending.append(pod(f"short{index}", created_at=world.now))
        world.run(200)
        for name in world.machines:
            world.change(name, pods=())
    assert "pod shop/web for now:" in world.plan.given_up.message
    assert len(world.woken) <= 17


def test_a_pod_that_can_run_nowhere_is_tried_ever_more_seldom():
    world = World(machines(3), [pod()], never).run(24 * 3600, step=30)
    assert len(world.woken) == 6


def test_a_pod_whose_machine_was_filled_by_others_gets_another():
    world = World(machines(3), [pod()]).run(50)
    world.pending.insert(0, pod("thief", needs(4)))
    assert (len(world.run(LONG).woken), world.pending) == (2, [])


def test_a_pod_whose_machine_failed_to_start_gets_another():
    world = World((busy(), *machines(3)), [pod()], lambda _, node: node.name != "busy")
    world.broken = {"n00"}
    assert (world.run(LONG).woken, world.pending) == (["n00", "n01"], [])


def test_a_machine_has_the_grace_to_report_its_gpus():
    world = World(machines(3, of=capacity(gpu=1)), [pod(wants=needs(gpu=1))]).run(100)
    world.change("n00", capacity=capacity())
    assert world.run(40).at(Stage.AWAKE) == ["n00"]
    world.change("n00", capacity=capacity(gpu=1))
    assert (world.run(LONG).woken, world.pending) == (["n00"], [])


def test_a_refused_pod_does_not_hold_the_only_machine_awake():
    world = World(machines(1, Stage.AWAKE), [pod()], never).run(LONG)
    assert (world.woken, world.at(Stage.ASLEEP)) == ([], ["n00"])


def test_a_refused_pod_does_not_call_off_a_drain_for_ever():
    world = World((replace(busy(), is_draining=True), machine("a")), [pod()], never).run(60)
    assert list(world.plan.needed) == ["busy"]
    assert (world.run(LONG).woken, world.plan.needed) == (["a"], {})


def test_a_full_state_causes_no_loop_and_lets_new_pods_in(monkeypatch):
    small = AutoscalerParameters(
        max_groups=3, max_attempts=2, shortest_retry=6 * LONG, max_given_up=2
    )
    monkeypatch.setattr(pending_pods, "PARAMETERS", small)
    stuck = [pod(f"p{each}", needs(3 + each / 100), NOW - 20 + each) for each in range(12)]
    world = World(machines(20), stuck, lambda pod, _: pod.name == "shop/new").run(4 * LONG)
    woken = len(world.woken)
    assert woken <= 12
    assert (len(world.run(LONG).woken), world.at(Stage.AWAKE)) == (woken, [])
    assert len(world.memory.given_up) == 2
    world.pending.append(pod("new", created_at=world.now))
    assert world.run(200).pending == stuck


def test_the_largest_state_is_small_and_survives_the_status():
    key, limits = pending_pods.digest("any"), AutoscalerParameters()
    group = GroupState(key, NOW, 99_999, NOW, 999)
    memory = DemandState(
        groups=(group._replace(attempts=(WakeAttempt(key, 110, NOW),) * limits.max_attempts),)
        + (group,) * (limits.max_groups - 1),
        given_up=(GivenUpGroup(key, NOW),) * limits.max_given_up,
        given_up_until=NOW,
        rollouts=(Rollout(key, NOW),) * limits.max_rollouts,
    )
    text = json.dumps(CODEC.dump(memory))
    assert len(text) < 100_000
    assert json.loads(text).keys() == {"cases", "write_offs", "written_off_until", "rollouts"}
    assert CODEC.load(json.loads(text)) == memory


def test_nothing_is_remembered_once_the_pods_are_gone():
    world = World(machines(1), [pod()], never).run(600)
    assert world.memory != DemandState()
    world.pending = []
    assert world.run(10).memory == DemandState()
