"""Deletions that no watch reported are found by a list, and none leaves anything behind."""

import asyncio
import gc
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.settings import Settings
from kubepace.kube import client
from kubepace.kube.auth import Credentials
from kubepace.reconcile.manager import Manager
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.space import Space
from tests.support.waiting import until


async def test_only_what_is_known_to_be_gone_is_forgotten(api, tmp_path, monkeypatch):
    monkeypatch.setattr("kubepace.reconcile.manager.PRUNE_SECONDS", 0.01)
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    space = Space(api)
    jobs = [space.submit(name) | {"status": {"name": name}} for name in "abcd"]
    unlisted = jobs[0] | {"metadata": jobs[0]["metadata"] | {"namespace": "closed"}}
    space.delete("deadlinejobs", "b")

    def refuse(request):
        return Answer({"message": "no Role"}, 403) if "/closed/" in request.path else None

    with api_proxy(api, tmp_path, refuse) as proxy:
        kube = client.KubeClient(await Credentials.load(str(proxy.env["KUBECONFIG"])))
        settings = Settings(namespaces=["closed", space.name])
        manager = Manager(kube, [SimpleNamespace(kind=DEADLINE_JOB)], settings)
        for job in (*jobs, unlisted):
            manager.on_event("deadlinejobs", None, job)
        pruning = asyncio.create_task(manager.prune())
        try:
            await until(lambda: len(list(manager.statuses("deadlinejobs"))) < 5, timeout=60)
            kept = [each["name"] for each in manager.statuses("deadlinejobs")]
        finally:
            pruning.cancel()
            await kube.close()
            space.remove()
    assert kept == ["a", "c", "d", "a"]


@pytest.mark.parametrize("is_leading", [True, False])
async def test_the_queue_keeps_nothing_of_a_deleted_resource(is_leading):
    class Name(str):
        __slots__ = ("__weakref__",)

    manager = Manager(Mock(), [SimpleNamespace(kind=DEADLINE_JOB)], Settings())
    meta = {"namespace": "team", "name": Name("job"), "uid": "u", "generation": 1}
    name = weakref.ref(meta["name"])
    manager.on_event("deadlinejobs", "ADDED", {"metadata": meta})
    if is_leading:
        manager.queue.done(await manager.queue.take(), 12 * 3600)
    manager.on_event("deadlinejobs", "DELETED", {"metadata": meta})
    del meta
    gc.collect()
    assert name() is None
