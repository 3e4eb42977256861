"""CPU time is read from a kubelet, metrics-server or Prometheus, or the status says why not."""

import json
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kubepace.sandbox import chosen_backend
from kubepace.sandbox.pki import Authority
from tests.support.api_proxy import api_proxy, kubelet
from tests.support.loopback import serving
from tests.support.manifests import job_spec, python
from tests.support.metrics_server import metrics_server
from tests.support.prometheus import prometheus, scrape_cadvisor
from tests.support.space import condition

SMALL = {"max": "50m"}
ONE_CPU_SECOND = job_spec(python("burn(1); time.sleep(3600)"))
A_TWENTIETH_OF_A_CORE = job_spec(python("while True: burn(0.01); time.sleep(0.19)"))
CROWD = ("first", "second", "third", "fourth")
PERIOD = 2
KEYED = {"historyKey": "job"}


@pytest.fixture(scope="module")
def scene(cluster, api, open_space, python_image, tmp_path_factory):
    """An operator for each source, all at work at once, since a kubelet is slow to measure."""
    folder, [node] = tmp_path_factory.mktemp("usage"), cluster.nodes
    real, stranger = kubelet(cluster, api), Authority(folder / "stranger")
    identity = stranger.issue(node, names=[node])
    with ExitStack() as cleanup:

        def opened(env=None, kubelet=None, connections=None, **usage):
            settings = {"usage": {"period": PERIOD} | usage, "kubelet": kubelet or {}}
            settings["connections"] = connections or {}
            return cleanup.enter_context(open_space(settings, env))

        def behind_a_stranger(names, env=None, **settings):
            relay = cleanup.enter_context(serving(real, identity))
            endpoints = {"KUBEPACE_KUBELET__ENDPOINTS": json.dumps({node: relay.address})}
            space = opened((env or {}) | endpoints, settings)
            space.relay, space.submitted_at = relay, time.monotonic()
            for name in names:
                space.submit(name, cpu=SMALL)
            return space

        scene = SimpleNamespace()
        if chosen_backend() == "sandbox":
            connection = cleanup.enter_context(prometheus(folder, scrape_cadvisor(api, real)))
            scene.prometheus = opened(
                source="prometheus", connection="main", connections={"main": connection}
            )
            scene.prometheus.submit("job", cpu=SMALL, job=ONE_CPU_SECOND, work=KEYED)
        proxy = cleanup.enter_context(api_proxy(api, folder, metrics_server(real)))
        scene.metrics_server = opened(proxy.env, source="metrics-server")
        scene.metrics_server.submit("job", cpu=SMALL, job=A_TWENTIETH_OF_A_CORE, work=KEYED)
        scene.ca_file = behind_a_stranger(CROWD, caFile=str(stranger.own.certificate))
        scene.unchecked = behind_a_stranger(CROWD[:1], insecureSkipTlsVerify=True)
        scene.untrusted = behind_a_stranger(CROWD[:1])
        scene.fallen_back = behind_a_stranger(CROWD[:1], proxy.env)
        scene.absent = opened(source="metrics-server")
        scene.absent.submit(
            "job", deadline="10m", cpu={"max": "200m", "min": "10m"}, work={"cpuSeconds": 40}
        )
        yield scene


def measured(space, name, samples=1):
    def has_samples(status):
        return any(len(run.get("samples", ())) >= samples for run in status.get("runs", ()))

    status = space.wait_status(name, has_samples, "its CPU time", timeout=90)
    assert condition(status, "AtRisk").get("reason") != "NoMetrics"
    return status


def test_an_untrusted_kubelet_is_sent_nothing_and_the_settings_are_named(scene):
    message = scene.untrusted.wait_condition("first", "AtRisk", "NoMetrics")["message"]
    assert "is not trusted" in message
    assert "kubelet.caFile" in message
    assert "kubelet.insecureSkipTlsVerify" in message
    assert scene.untrusted.relay.requests == []


def test_metrics_server_stands_in_for_an_untrusted_kubelet(scene):
    assert measured(scene.fallen_back, "first", samples=2)["cpuSecondsUsed"] < 5
    assert scene.fallen_back.relay.requests == []


@pytest.mark.parametrize("cure", ["ca_file", "unchecked"])
def test_either_setting_cures_an_untrusted_certificate(scene, cure):
    assert measured(getattr(scene, cure), "first")["cpuSecondsUsed"] < 1


def test_one_call_to_a_kubelet_serves_all_its_jobs(scene):
    space = scene.ca_file
    for name in CROWD:
        measured(space, name)
    calls = [request.path for request in space.relay.requests]
    assert set(calls) == {"/stats/summary"}
    assert len(calls) <= 1 + (time.monotonic() - space.submitted_at) / PERIOD


def test_without_metrics_server_the_setting_is_named_and_nothing_shrinks(scene):
    space = scene.absent
    message = space.wait_condition("job", "AtRisk", "NoMetrics")["message"]
    assert "metrics-server" in message
    assert "usage.source" in message
    before = space.wait_cpu("job")["spec"]["containers"][0]["resources"]
    space.edit("job", deadline="10h")
    status = space.wait_status("job", lambda status: status["observedGeneration"] == 2)
    assert "cpuSecondsUsed" not in status
    assert space.pods("job")[0]["spec"]["containers"][0]["resources"] == before


def test_rates_from_metrics_server_add_up_to_cpu_time(scene):
    def long_span(status):
        """The first rates cover too short a time to hold one of the program's bursts."""
        samples = status["runs"][0].get("samples", ()) if status.get("runs") else ()
        return len(samples) > 2 and samples[-1][0] - samples[1][0] >= 20

    [run] = scene.metrics_server.wait_status("job", long_span, timeout=120)["runs"]
    (earlier, used_earlier), (later, used_later) = run["samples"][1], run["samples"][-1]
    assert 0.02 < (used_later - used_earlier) / (later - earlier) < 0.08


@pytest.mark.sandbox
def test_cpu_time_comes_from_a_real_prometheus(scene):
    space = scene.prometheus
    space.wait_status("job", lambda status: status.get("cpuSecondsUsed", 0) >= 1, timeout=90)
    assert measured(space, "job")["cpuSecondsUsed"] < 1.5


@pytest.mark.parametrize(
    "source", ["metrics_server", pytest.param("prometheus", marks=pytest.mark.sandbox)]
)
def test_peak_memory_comes_from_it_too(scene, source):
    def peak(status):
        return sum(run.get("measures", {}).get("peak_memory", 0) for run in status.get("runs", ()))

    status = getattr(scene, source).wait_status("job", lambda s: peak(s) > 2**20, timeout=90)
    assert peak(status) < 100 * 2**20
