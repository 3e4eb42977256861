"""A kubelet that is not trusted is sent nothing, and metrics-server stands in for it."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from kubepace.api.settings import Settings
from kubepace.clients import usage
from kubepace.clients.usage import usage_source
from kubepace.common.errors import TransientError
from kubepace.common.samples import Rate, Usage
from kubepace.doctor.connections import check_kubelets
from kubepace.doctor.installation import CheckedOperator
from kubepace.kube import transport
from kubepace.kube.kubelet import KubeletClient
from kubepace.sandbox.pki import Authority
from tests.support.kubeconfigs import connected, write_context
from tests.support.loopback import Answer, serving

AT, KEY = "2027-01-15T08:00:00Z", ("team", "etl", "main")
CONTAINER = {"name": "main", "cpu": {"time": AT, "usageCoreNanoSeconds": 7 * 10**9}}
POD = {"podRef": {"namespace": "team", "name": "etl"}, "containers": [CONTAINER]}
SUMMARY = {"node": {}, "pods": [POD]}
METRICS = {
    "metadata": {"name": "etl"},
    "timestamp": AT,
    "window": "15s",
    "containers": [{"name": "main", "usage": {"cpu": "250m", "memory": "1Mi"}}],
}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
NODES = [{"metadata": {"name": name}, "spec": {}, "status": READY} for name in ("good", "own")]


@pytest.fixture
async def scene(site):
    """The kubelet of `good` has the cluster's CA, and that of `own` has another."""
    scene = SimpleNamespace(has_metrics=True, stranger=Authority(site.folder / "stranger"))

    def api(request):
        if "metrics.k8s.io" in request.path:
            return Answer({"items": [METRICS]}) if scene.has_metrics else Answer({}, 404)
        if "/proxy/" in request.path:
            return Answer(SUMMARY) if "/good/" in request.path else Answer({}, 403)
        return Answer({"metadata": {}, "items": NODES, "status": {"allowed": True}})

    async with AsyncExitStack() as stack:
        server = stack.enter_context(serving(api, site.ca.issue("api", addresses=["127.0.0.1"])))
        for node, ca in (("good", site.ca), ("own", scene.stranger)):
            kubelet = serving(lambda _: Answer(SUMMARY), ca.issue(node, names=[node]))
            setattr(scene, node, stack.enter_context(kubelet))
        scene.ca_file = site.folder / "kubelets.pem"
        scene.ca_file.write_bytes(site.ca.own.certificate.read_bytes())
        endpoints = {"good": scene.good.address, "own": scene.own.address}
        scene.settings = Settings.model_validate(
            {"kubelet": {"endpoints": endpoints, "caFile": scene.ca_file}}
        )

        async def source(**user):
            entry = site.dev.entry | {"server": server.url}
            path = write_context(site.folder / "config", "dev", entry, {"token": "t"} | user)
            scene.kube = await stack.enter_async_context(connected(path))
            kubelets = KubeletClient(scene.kube, scene.settings.kubelet)
            stack.push_async_callback(kubelets.close)
            return usage_source(scene.settings, scene.kube, kubelets, None)

        scene.source = source
        yield scene


async def sample(source, node):
    return (await source.fetch(source.batch("team", node)))[KEY]


async def test_metrics_server_stands_in_for_that_kubelet_alone_and_says_so_once(scene, caplog):
    source = await scene.source()
    for _ in range(3):
        assert (await sample(source, "own")).cores == 0.25
        assert (await sample(source, "good")).cpu_seconds == 7
    meters = await source.fetch_with_memory(source.batch("team", "own"))
    assert (meters[KEY].memory_bytes, source.stale_after) == (2**20, 150)
    assert scene.own.requests == []
    [said] = caplog.messages
    assert "on own now comes from metrics-server: the certificate" in said


async def test_without_metrics_server_both_causes_are_named(scene, monkeypatch):
    scene.has_metrics, source = False, await scene.source()
    with pytest.raises(TransientError, match=r"is not trusted.*metrics-server.*not installed"):
        await sample(source, "own")
    scene.has_metrics = True
    monkeypatch.setattr(usage, "SERVER_REST_SECONDS", 0)
    assert isinstance(await sample(source, "own"), Rate)
    assert scene.own.requests == []


async def test_a_new_ca_file_is_taken_up_and_a_broken_one_is_not(scene, monkeypatch):
    monkeypatch.setattr(transport, "REREAD_SECONDS", 0)
    monkeypatch.setattr(usage, "KUBELET_REST_SECONDS", 0)
    source = await scene.source()
    for _ in range(2):
        assert isinstance(await sample(source, "own"), Rate)
    scene.ca_file.write_bytes(scene.stranger.own.certificate.read_bytes())
    await sample(source, "own")
    assert isinstance(await sample(source, "own"), Usage)
    scene.ca_file.write_text("-----BEGIN CERT")
    assert isinstance(await sample(source, "own"), Usage)
    assert source.stale_after == 50


async def test_a_context_with_as_never_shows_a_kubelet_its_real_user(scene):
    source = await scene.source(**{"as": "viewer"})
    assert isinstance(await sample(source, "good"), Usage)
    assert isinstance(await sample(source, "own"), Rate)
    assert scene.good.requests == scene.own.requests == []


@pytest.mark.parametrize(("has_metrics", "result"), [(True, "warning"), (False, "failed")])
async def test_the_doctor_says_so(scene, has_metrics, result):
    scene.has_metrics = has_metrics
    await scene.source()
    subject = CheckedOperator(scene.settings, "team", should_run=False)
    check = await check_kubelets(scene.kube, subject, scene.settings.kubelet)
    assert check.result == result
    assert ("on own comes from metrics-server" in check.message) == has_metrics
