"""A costly plan stands while the cluster is quiet, and is made again as soon as it is not."""

import asyncio
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.common.subscriptions import Subscriber
from kubepace.planner import controller, observer
from kubepace.planner.index import PlanIndex
from kubepace.planner.policy.model import Demand, NodeSnapshot, Plan
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements
from kubepace.scheduling.pods import SeenPod
from tests.support.waiting import until

RUNNING = SeenPod(Pod("uid", "team/pod", PodRequirements((("cpu", 1000),))), "team", "node")
OTHER = replace(RUNNING, pod=replace(RUNNING.pod, uid="other"))
DEMAND = Demand(request=1, floor=1, desired=1, use=1, most=1, seconds=60, due=time.time() + 3600)


class Cluster:
    def __init__(self):
        self.nodes = [NodeSnapshot("node", NodeCapacity({"cpu": 4000}, {}, ()))]
        self.pods, self.reads, self.index = [RUNNING], 0, PlanIndex()
        self.index.why_off, self.index.publish = None, Mock(wraps=self.index.publish)
        self.post("uid")

    def post(self, uid):
        self.index.post(Subscriber(Mock()), {uid: DEMAND}, urgent=False)

    async def views(self, _, spec, group):
        self.reads += 1
        return list(self.nodes if spec is observer.NODES else self.pods)

    def stale_reason(self, _):
        return None

    async def plans_after_a_while(self):
        reads = self.reads
        await until(lambda: self.reads > reads + 12)
        return self.index.publish.call_count


@pytest.fixture
async def cluster_of_one_pod(monkeypatch):
    for name in ("PERIOD", "FOLLOW_UP", "SHORTEST_PAUSE", "PERIOD_PER_PLAN_SECOND"):
        monkeypatch.setattr(controller, name, 0.001)
    monkeypatch.setattr(controller, "QUIET_PERIOD_PER_CPU_SECOND", 1e9)
    monkeypatch.setattr("kubepace.planner.index.HEARD_ALL_SECONDS", 0.0)
    seen = Cluster()
    planner = controller.PlannerController(Mock(), seen, seen.index, Settings())
    running = asyncio.create_task(planner.run(lambda: asyncio.sleep(0)))
    assert await seen.plans_after_a_while() == 1
    yield seen
    running.cancel()


@pytest.mark.parametrize(
    "change",
    [
        lambda seen: seen.pods.append(OTHER),
        lambda seen: seen.nodes.clear(),
        lambda seen: seen.post("other"),
        lambda seen: seen.index.is_urgent.set(),
    ],
    ids=["pod", "node", "demand", "urgent"],
)
async def test_a_change_brings_one_new_plan(cluster_of_one_pod, change):
    change(cluster_of_one_pod)
    assert await cluster_of_one_pod.plans_after_a_while() == 2


async def test_plans_go_on_while_a_pod_has_no_node(cluster_of_one_pod):
    cluster_of_one_pod.pods.append(replace(OTHER, node="", is_unschedulable=True))
    assert await cluster_of_one_pod.plans_after_a_while() > 2


def test_a_takeover_lasts_until_no_more_jobs_are_heard_from():
    index, job = Cluster().index, Subscriber(Mock())
    index.post(job, {"other": DEMAND}, urgent=False)
    index.publish(Plan(), {}, time.time() + 1)
    assert index.read(job).is_taking_over
    index.publish(Plan(), {}, time.time() + 20)
    assert not index.read(job).is_taking_over
    assert index.read(Subscriber(Mock())).is_taking_over
