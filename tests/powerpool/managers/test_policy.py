"""The pool's policy on a batch system's machines and work, on virtual time."""

from dataclasses import replace

import pytest

from kubepace.api.powernode import PowerNode, PowerNodeStatus, State
from kubepace.plugins import BatchNode, WaitingWork
from kubepace.powerpool.managers.view import by_pool_name, translate
from kubepace.powerpool.policy.snapshot import OwnTaints, PoolMembership
from tests.support.power_world import BOOT, START, World, meta


def node(name, **fields):
    usual = {"resources": {"cpu": 4}, "jobs": (), "alive_at": START, "is_drained": False}
    return BatchNode(name=name, **usual | fields)


class Site(World):
    """A scheduler that starts all tasks of a job together, or none."""

    def __init__(self, count, **spec):
        super().__init__(count, manager={"connection": "batch"}, **spec)
        for name, box in self.boxes.items():
            box.view = translate({name: node(name)}, (), None).cluster.nodes[name]
        self.releases_held, self.started = False, {}

    def asleep(self):
        for name in self.boxes:
            self.until(name, State.OFF)
        return self.run(60)

    def submit(self, name, cpu=4, **fields):
        work = WaitingWork(name=name, resources={"cpu": cpu}, waiting_since=self.now, **fields)
        view = translate({}, [work], None)
        self.pending += view.cluster.pending
        self.held += view.held

    @property
    def woken(self):
        return {name for name, box in self.boxes.items() if "on" in box.commands}

    def _schedule(self):
        while self.pending:
            tasks = self.pending[: self.pending[0].gang]
            views = ((box, box.view) for box in self.boxes.values() if not box.pods)
            free = [box for box, view in views if view.is_ready and not view.own_taints.power_off]
            if len(free) < len(tasks):
                return
            for box, task in zip(free, tasks, strict=False):
                box.pods.append(task)
            del self.pending[: len(tasks)]
            self.started[tasks[0].name] = self.now


def test_a_job_on_two_nodes_wakes_two_however_long_one_boots():
    site = Site(5).asleep()
    site.boxes["n2"].boot = 280
    site.submit("7", tasks=2, one_per_node=True)
    site.run(320)
    assert (site.woken, list(site.started)) == ({"n1", "n2"}, ["7"])
    assert "Waking n1: job 7 is pending" in [each.message[:27] for each in site["n1"].decisions]


def test_a_job_that_waits_for_a_busy_node_keeps_the_others_ready():
    site = Site(3).asleep()
    site.submit("1")
    site.run(BOOT + 10)
    site.submit("2", tasks=3, one_per_node=True)
    site.run(1000)
    assert [box.commands for box in site.boxes.values()] == [["soft", "on"]] * 3
    assert not site.status.holds("PodsGivenUp")
    site.boxes["n1"].pods.clear()
    assert site.run(2).started["2"] == site.now


@pytest.mark.parametrize(
    "job",
    [
        {"tasks": 4, "one_per_node": True, "cpu": 1},
        {"tasks": 13, "cpu": 1},
        {"cpu": 5},
        {"nodes": frozenset()},
        {"tasks": 2, "nodes": frozenset(["n1"])},
    ],
)
def test_a_job_that_is_too_large_for_its_nodes_wakes_nothing(job):
    site = Site(3).asleep()
    site.submit("7", **job)
    assert not site.run(100).woken


def test_a_job_that_spans_two_pools_wakes_this_pools_part():
    site = Site(2)
    site.spec["nodes"].pop()
    site.other_pools = (PoolMembership("other", START, frozenset(["n2"])),)
    site.boxes["n2"].is_on = False
    status = PowerNodeStatus(pool="other", state=State.OFF)
    site.records["n2"] = PowerNode(metadata=meta("n2"), status=status)
    site.until("n1", State.OFF)
    site.submit("7", tasks=2, one_per_node=True)
    assert site.run(10).woken == {"n1"}


@pytest.mark.parametrize(("job", "count"), [({}, 1), ({"is_exclusive": True}, 3)])
def test_an_array_wakes_the_machines_that_its_copies_fill(job, count):
    site = Site(4).asleep()
    site.submit("7", cpu=1, copies=3, **job)
    assert len(site.run(10).woken) == count


def test_a_reservation_has_its_node_up_from_its_start_to_its_end():
    site = Site(2).asleep()
    start = site.now + 1000
    site.submit("course", cpu=0, kind="reservation", nodes=frozenset(["n2"]), starts_at=start)
    assert not site.run(600).woken
    site.until("n2", State.IDLE)
    assert site.now < start - 30
    assert (site.run(2000).woken, site["n2"].state) == ({"n2"}, State.IDLE)
    assert any("reservation course starts by" in each.message for each in site["n2"].decisions)
    site.held.clear()
    site.until("n2", State.OFF, limit=60)


def test_a_sleeping_node_that_somebody_else_drains_is_left_to_them():
    site = Site(1).asleep()
    taken = node("n1", alive_at=None, out_of_service="new disk")
    site.boxes["n1"].view = translate({"n1": taken}, (), None).cluster.nodes["n1"]
    site.submit("7")
    assert not site.run(100).woken
    assert site.boxes["n1"].view.own_taints == OwnTaints()


def test_a_deleted_pool_resumes_a_node_only_once_it_has_booted():
    site = Site(1).asleep()
    site.meta = meta("rack", deletion_timestamp=site.now)
    assert site.run(BOOT - 4).boxes["n1"].view.own_taints.power_off
    assert site.run(20).boxes["n1"].view.own_taints == OwnTaints()
    assert site.status.holds("Released")


def test_no_machine_gets_the_idle_taint():
    site = Site(4, idleAfter="1h").run(60)
    assert {box.view.own_taints for box in site.boxes.values()} == {OwnTaints()}


def test_a_name_that_is_ambiguous_or_unsafe_is_left_out():
    names = ["GPU_01", "n1", "N1", "-x", "a;b", "n[1-3]", "a b"]
    assert list(by_pool_name(map(node, names))) == ["gpu-01"]


def test_a_huge_queue_hides_no_other_kind_of_work():
    array = WaitingWork(name="1", resources={"cpu": 1}, waiting_since=START, copies=10**9)
    gpu = replace(array, name="3", resources={"gres/gpu": 1}, copies=1)
    pending = translate({}, [array, replace(array, name="2"), gpu], None).cluster.pending
    assert (len(pending), pending[-1].name) == (2001, "3")


def test_a_machine_that_was_switched_off_by_hand_boots_drained():
    site = Site(1, idleAfter="1h").run(10)
    site.boxes["n1"].is_on = False
    site.until("n1", State.OFF)
    assert site.run(60).boxes["n1"].view.own_taints == OwnTaints()
    site.submit("7")
    assert site.run(BOOT - 4).boxes["n1"].view.own_taints.power_off
    assert list(site.run(20).started) == ["7"]


def test_a_drain_that_may_not_be_undone_does_not_block_a_deletion_for_ever():
    site = Site(1).asleep()
    taken = node("n1", alive_at=None, is_drained=True, out_of_service="maintenance")
    site.boxes["n1"].view = translate({"n1": taken}, (), None).cluster.nodes["n1"]
    site.meta = meta("rack", deletion_timestamp=site.now)
    assert site.run(700).status.holds("Released")
    assert "LeftBehind" in [each.reason for each in site.status.decisions]
    assert site.boxes["n1"].view.own_taints.power_off


def test_the_copies_of_a_job_on_two_nodes_share_machines():
    site = Site(8).asleep()
    site.submit("7", cpu=1, tasks=2, one_per_node=True, copies=4)
    assert len(site.run(10).woken) == 2


def test_a_job_with_thousands_of_tasks_wakes_machines_for_all_of_them():
    site = Site(5).asleep()
    site.submit("7", cpu=0.004, tasks=4000)
    assert len(site.run(4).woken) == 4


def test_an_oversized_array_hides_no_small_job():
    large = WaitingWork(name="1", resources={"cpu": 1}, waiting_since=START, tasks=50, copies=99)
    small = replace(large, name="2", tasks=1, copies=1)
    assert translate({}, [large, small], None).cluster.pending[-1].name == "2"


@pytest.mark.parametrize(("tasks", "count"), [(3, 3), (4, 0)])
def test_a_job_with_a_begin_time_wakes_machines_only_if_they_are_enough(tasks, count):
    site = Site(3).asleep()
    site.submit("7", tasks=tasks, one_per_node=True, starts_at=site.now + 100)
    assert len(site.run(100).woken) == count
