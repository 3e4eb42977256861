"""What an instance does with a resource whose new labels its watch never brought."""

from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.app.wiring import Wiring
from kubepace.kube.auth import Credentials
from kubepace.kube.client import ApiError, KubeClient
from kubepace.reconcile.cached_object import CachedObject, GoneError
from tests.support.manifests import deadline_job
from tests.support.space import Space


@pytest.fixture
def unserved(api):
    space = Space(api)
    yield space
    space.remove()


@pytest.mark.parametrize(("shard", "is_kept"), [("b", True), ("c", False)])
async def test_after_a_conflict_it_is_kept_only_if_it_matches(cluster, unserved, shard, is_kept):
    job = deadline_job("moved", suspend=True)
    job["metadata"]["labels"] = {"shard": "a"}
    cached = CachedObject(
        unserved.api.call("POST", "deadlinejobs", unserved.name, json=job), Mock()
    )
    cluster.kubectl(
        "label", "-n", unserved.name, "deadlinejob/moved", f"shard={shard}", "--overwrite"
    )
    async with AsyncExitStack() as cleanup:
        kube = KubeClient(await Credentials.load(str(cluster.kubeconfig)))
        cleanup.push_async_callback(kube.close)
        settings = Settings(namespaces=[unserved.name], selector="shard in (a, b)")
        controller, *_ = Wiring(settings, kube, Mock(), cleanup).controllers()
        cleanup.callback(cached.subscriber.close)
        with pytest.raises(ApiError if is_kept else GoneError):
            await controller.reconcile(cached)
        if is_kept:
            await controller.reconcile(cached)
    assert (unserved.status("moved")["observedGeneration"] == 1) == is_kept
