"""A run on a node that paced jobs alone keep awake goes at `cpu.max`."""

import pytest

from kubepace.api.deadlinejob.status import Size
from kubepace.api.resource import Reason
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.pod_changes import PodView
from kubepace.deadlinejob.policy.workload import (
    BoundPod,
    CpuBounds,
    Obstacle,
    RunState,
    Workload,
    paced_pods,
)
from kubepace.planner.policy.model import NodeSnapshot, PlannerView, PodSnapshot, Snapshot, State
from kubepace.planner.policy.plan import plan
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements
from tests.support.snapshots import START, Life, resource, run

WORK = {"cpuSeconds": 300, "uncertainty": 0.05}
N1 = frozenset({"n1"})
FIXED = CpuBounds(why_fixed=Reason("BestEffortPod", "it has no requests"))


def on(node, held=0.4, **more):
    return run(held, name=f"pod-{node}", pod=BoundPod(f"uid-{node}", node), **more)


def test_it_goes_at_the_maximum_says_why_and_is_paced_again_afterwards():
    life = Life(reserve=0, work=WORK)
    assert life.see(10, on("n1", used=(10, 4))) == ()
    assert life.see(11, on("n1", used=(10, 4)), hurried=frozenset({"n2"})) == ()
    [resize] = life.see(12, on("n1", used=(10, 4)), hurried=N1)
    assert resize.cpu == 2
    assert life.status.decisions[-1].reason == "Hurried"
    assert "keep the node n1 awake" in life.status.decisions[-1].message

    for at in range(15, 91, 15):
        assert life.see(at, on("n1", 2, used=(at, 2 * at - 20)), hurried=N1) == ()
    [resize] = life.see(91, on("n1", 2, used=(90, 160)))
    assert resize.cpu < 0.4
    assert resize.why.reason == "Ahead"


def test_only_the_run_on_that_node_is_hurried():
    life = Life(reserve=0, work=WORK | {"cpuSeconds": 600})
    runs = on("n1", used=(10, 4)), on("n2", used=(10, 4))
    actions = life.see(10, *runs, completions=2, parallelism=2, hurried=N1)
    assert [(action.run.name, action.cpu) for action in actions] == [("pod-n1", 2)]


@pytest.mark.parametrize(("limit", "sizes"), [(None, []), (2, []), (1, [2])])
def test_only_a_run_that_a_limit_slows_is_hurried(limit, sizes):
    life = Life(reserve=0, work=WORK)
    actions = life.see(10, on("n1", used=(10, 4), capped=False, limit=limit), hurried=N1)
    assert [action.cpu for action in actions] == sizes


@pytest.mark.parametrize(("hurried", "total"), [(N1, 3), (frozenset(), 2)])
def test_the_planner_gives_hurried_runs_the_cpu_that_is_left(hurried, total):
    size = Size(cpu=1)
    view = PodView(name="pod", container="main", requested=size, allocated=size, annotations={})
    fields = {"original": size, "limit_follows": True, "used": (10, 10)}
    runs = [run(name=name, pod=BoundPod(name, "n1"), view=view, **fields) for name in "ab"]
    workload = Workload(state=RunState.RUNNING, runs=tuple(runs), completions=2, parallelism=2)
    job = resource(reserve=0, work=WORK | {"cpuSeconds": 600})
    demands = decide(job, workload, START + 10, hurried, planner=PlannerView()).planning.demands
    pods = [PodSnapshot(Pod(name, name, PodRequirements(())), "team", "n1") for name in "ab"]
    nodes = [NodeSnapshot("n1", NodeCapacity({"cpu": 3000}))]

    orders = plan(Snapshot(nodes=nodes, pods=pods, demands=demands), State(), START + 10).orders

    assert sum(order.cpu for order in orders.values()) == pytest.approx(total)


def test_it_takes_what_fits_and_is_not_at_risk_for_the_rest():
    life = Life(reserve=0, work=WORK)
    [resize] = life.see(10, on("n1", used=(10, 4), bounds=CpuBounds(highest=1.5)), hurried=N1)
    assert resize.cpu == 1.5
    full = on("n1", used=(10, 4), requested=1.5, obstacle=Obstacle("NodeFull", "Deferred", 0.9))
    [resize] = life.see(15, full, hurried=N1)
    assert resize.cpu == 0.9
    assert not life.status.holds("AtRisk")


@pytest.mark.parametrize("spec", [{"suspend": True}, {"mode": "Recommend"}])
def test_a_job_that_may_not_act_is_neither_paced_nor_hurried(spec):
    life = Life(reserve=0, work=WORK, **spec)
    assert life.see(10, on("n1", used=(10, 4)), hurried=N1) == ()
    assert (life.status.recommended_cpu or 0) < 2
    assert paced_pods(life.job.spec, Workload(state=RunState.RUNNING, runs=(on("n1"),))) == {}


def test_only_bound_pods_that_can_be_resized_count_as_paced():
    runs = (
        on("n1"),
        on("n2", state=RunState.WAITING),
        on("n3", state=RunState.SUCCEEDED),
        on("n4", bounds=FIXED),
        run(name="unplaced", state=RunState.WAITING),
    )
    paced = paced_pods(resource().spec, Workload(state=RunState.RUNNING, runs=runs))
    assert paced == {"uid-n1": "n1", "uid-n2": "n2"}
