"""The agent's view of the pools and pods, from a stand-in for the API server."""

import asyncio
from collections import defaultdict
from unittest.mock import Mock

import pytest

from kubepace.bandwidthpool.agent.main import ClusterWatcher
from kubepace.bandwidthpool.observer import POOLS
from kubepace.kube.client import PODS

LABELS = {"app": "web"}
TIME = "2026-01-01T00:00:00Z"


class Server:
    """Empty lists, and then watches that bring whatever is sent."""

    def __init__(self):
        self._events, self._version = defaultdict(asyncio.Queue), 1

    async def pages(self, _path, _query):
        yield {"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []}

    async def watch(self, path, _query, _since):
        while True:
            yield await self._events[path].get()
            self._events[path].task_done()

    async def send(self, resource, item):
        self._version += 1
        item["metadata"]["resourceVersion"] = str(self._version)
        self._events[resource.path()].put_nowait({"type": "MODIFIED", "object": item})
        await self._events[resource.path()].join()
        await asyncio.sleep(0.01)


def metadata(name, namespace="team", **more):
    return {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": TIME} | more


def pod(phase="Running"):
    status = {"phase": phase, "podIP": "10.2.0.2"}
    return {"metadata": metadata("web", labels=LABELS), "spec": {}, "status": status}


def pool(rate="20M", cost="1", name="pool", **meta):
    groups = [{"name": "workers", "selector": {"matchLabels": LABELS}}]
    spec = {"tiers": [{"rate": "20M", "price": 1}], "billingPeriod": "1h", "groups": groups}
    status = {"cost": cost, "groups": [{"name": "workers", "desiredRate": rate, "cost": cost}]}
    return {"metadata": metadata(name, **meta), "spec": spec, "status": status}


@pytest.fixture
async def watching():
    """A watcher that has seen one pod and its pool, with its server and its callback."""
    server, on_change = Server(), Mock()
    watcher = ClusterWatcher(server, "node1", [], on_change)
    task = asyncio.create_task(watcher.run())
    await server.send(PODS, pod())
    await server.send(POOLS, pool())
    assert [group.rate for group in watcher.view.groups] == [20_000_000]
    on_change.reset_mock()
    yield watcher, server, on_change
    task.cancel()
    await asyncio.wait([task])


async def test_only_an_order_for_this_node_is_a_change(watching):
    watcher, server, on_change = watching
    await server.send(POOLS, pool(cost="2"))
    await server.send(POOLS, pool(name="far", namespace="elsewhere"))
    await server.send(PODS, pod())
    on_change.assert_not_called()
    await server.send(POOLS, pool("50M"))
    on_change.assert_called_once()
    assert [group.rate for group in watcher.view.groups] == [50_000_000]


@pytest.mark.parametrize("rate", ["fast", "7"])
async def test_an_unreadable_pool_is_named_and_warned_of_once(watching, caplog, rate):
    watcher, server, _ = watching
    for cost in "2", "3":
        await server.send(POOLS, pool(rate, cost))
    assert (watcher.view.groups, watcher.view.unreadable_pools) == ([], {"pool"})
    assert caplog.text.count("The pool team/pool cannot be read") == 1
    await server.send(POOLS, pool())
    assert len(watcher.view.groups) == 1
    assert not watcher.view.unreadable_pools


async def test_a_deleted_pool_and_an_ended_pod_leave_the_view(watching):
    watcher, server, _ = watching
    await server.send(POOLS, pool("fast", deletionTimestamp=TIME))
    assert not watcher.view.groups
    assert not watcher.view.unreadable_pools
    assert [each.name for each in watcher.view.pods] == ["web"]
    await server.send(PODS, pod("Succeeded"))
    assert not watcher.view.pods
