"""A real paced Job on a node that a pool wants empty. The test stands in for the pool and kopf."""

import asyncio
import json
from contextlib import AsyncExitStack
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.base import API_VERSION
from kubepace.api.settings import Settings
from kubepace.app.wiring import Wiring
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient, Resource
from kubepace.reconcile.manager import Manager
from tests.support.manifests import capped, job_spec, shell
from tests.support.space import Space, held_cpu
from tests.support.waiting import eventually

PLURAL = "deadlinejobs"


@pytest.fixture
def namespace(api):
    space = Space(api)
    yield space
    space.remove()


@pytest.fixture
async def paced_pods(cluster, namespace):
    """The PacedPodIndex of an operator that runs in this process."""
    endpoints = json.loads(cluster.operator_env.get("KUBEPACE_KUBELET__ENDPOINTS", "{}"))
    settings = Settings(namespaces=[namespace.name], kubelet={"endpoints": endpoints})
    async with AsyncExitStack() as cleanup:
        kube = KubeClient(await Credentials.load(str(cluster.kubeconfig)))
        cleanup.push_async_callback(kube.close)
        wiring = Wiring(settings, kube, Mock(), cleanup)
        manager = Manager(kube, wiring.controllers(), settings)
        cleanup.push_async_callback(manager.finish, 1)

        path = Resource(API_VERSION, PLURAL).path(namespace.name)

        async def deliver(listed):
            while True:
                async for event in kube.watch(path, {}, listed["metadata"]["resourceVersion"]):
                    listed = event["object"]
                    if event["type"] != "BOOKMARK":
                        manager.on_event(PLURAL, event["type"], event["object"])

        leadership = Mock(wait_until_leading=AsyncMock())
        for work in deliver(await kube.get(path)), manager.work(leadership):
            cleanup.callback(asyncio.create_task(work).cancel)
        yield wiring._paced_pods


@pytest.mark.e2e
async def test_it_runs_at_the_maximum_while_its_node_is_hurried(namespace, paced_pods):
    async def pod():
        return next(iter(namespace.pods("slow")), None)

    async def paced():
        return paced_pods.paced()

    burner = shell("while true; do :; done", resources=capped("100m"))
    work = {"cpuSeconds": 40, "uncertainty": 0.05}
    namespace.submit("slow", deadline="10m", reserve=0, work=work, job=job_spec(burner))
    running = await eventually(pod, lambda pod: pod and held_cpu(pod))
    assert held_cpu(running) < 0.2
    await eventually(paced, lambda uids: uids == {running["metadata"]["uid"]})

    pool = Subscriber(lambda: None)
    paced_pods.run_at_max(pool, frozenset([running["spec"]["nodeName"]]))
    await eventually(pod, lambda pod: held_cpu(pod) == 0.5)
    assert "Hurried" in [each["reason"] for each in namespace.status("slow")["decisions"]]

    pool.close()
    await eventually(pod, lambda pod: held_cpu(pod) < 0.2, timeout=120)
    namespace.delete(PLURAL, "slow")
    await eventually(paced, lambda uids: not uids)
