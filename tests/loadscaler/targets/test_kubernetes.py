"""Observes and scales workloads on the real cluster, through a relay that can refuse calls."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import pytest

from kubepace.api.loadscaler import LoadScaler
from kubepace.api.names import DELETION_COST_ANNOTATION as COST
from kubepace.api.names import IDLEST_ANNOTATION as MARK
from kubepace.api.settings import Settings
from kubepace.clients.connections import Connections
from kubepace.clients.usage import usage_source
from kubepace.common.errors import NotSentError, TerminalError, TransientError, UnobservedError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.kube.kubelet import KubeletClient
from kubepace.loadscaler.policy.snapshot import Amounts, Rescale
from kubepace.loadscaler.targets import kubernetes
from kubepace.loadscaler.targets.kubernetes import WorkloadTarget
from kubepace.sandbox import chosen_backend
from tests.support.api_proxy import api_proxy, kubelet
from tests.support.loopback import Answer
from tests.support.manifests import capped, pod_spec, shell, sleeper
from tests.support.metrics_server import metrics_server
from tests.support.prometheus import prometheus, scrape_cadvisor
from tests.support.space import Space
from tests.support.waiting import eventually

SMALL = {"requests": {"cpu": "10m", "memory": "16Mi"}}
MERGE = {"Content-Type": "application/merge-patch+json"}
HERDS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: herds.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Herd, plural: herds}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources:
        scale:
          specReplicasPath: .spec.size
          statusReplicasPath: .status.size
          labelSelectorPath: .spec.pods
"""


class Workloads(Space):
    def add(self, name, count, *containers, plural="deployments", app=None, **more):
        labels = {"app": app or name}
        pod = pod_spec(*containers or [sleeper(resources=SMALL)], restartPolicy="Always")
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
        return self.create(plural, name, spec=spec | more)

    def scale(self, name, count, manager):
        path = "deployments", self.name, f"{name}/scale"
        body, params = {"spec": {"replicas": count}}, {"fieldManager": manager}
        self.api.call("PATCH", *path, json=body, headers=MERGE, params=params)

    def count(self, name):
        return self.find("deployments", name)["spec"]["replicas"]

    def annotate(self, pod, annotations):
        body = {"metadata": {"annotations": annotations}}
        self.api.call("PATCH", "pods", self.name, pod, json=body, headers=MERGE)

    def costs(self, pod):
        annotations = self.find("pods", pod)["metadata"].get("annotations", {})
        return {key: annotations[key] for key in (COST, MARK) if key in annotations}


class Watcher:
    """Observes one target as a LoadScaler's controller does."""

    def __init__(self, target, scaler):
        self._target, self._scaler = target, scaler
        self.subscriber = Subscriber(lambda: None)

    async def _observe(self):
        try:
            return await self._target.observe(self._scaler, self.subscriber, time.time())
        except TerminalError as error:
            return error.why
        except UnobservedError:
            return None
        finally:
            self.subscriber.drop_unread()

    async def until(self, test):
        """The first view, or terminal error's reason, that passes."""
        return await eventually(self._observe, lambda seen: seen and test(seen), timeout=90)

    async def view(self, test=lambda view: True):
        return await self.until(lambda seen: hasattr(seen, "fleet") and test(seen))

    async def ready(self, count):
        return await self.view(lambda view: len(view.fleet.replicas) == count)

    async def terminal_error(self, reason):
        return (await self.until(lambda seen: getattr(seen, "reason", "") == reason)).message

    async def rescale(self, view, count, *remove):
        await self._target.rescale(self._scaler, Rescale(view.uid, view.fleet.count, count, remove))


def names(view):
    return [replica.name for replica in view.fleet.replicas]


def answering(code, method, part):
    def intercept(request):
        if request.method == method and part in request.path:
            return Answer({"message": f"answered {code}"}, code)
        return None

    return intercept


@pytest.fixture(scope="module")
def workloads(api):
    space = Workloads(api)
    # Started first, since a kubelet is slow to measure.
    burner = shell("while true; do :; done", resources=capped("100m", memory="32Mi"))
    space.add("busy", 1, burner, sleeper(name="side", resources=SMALL))
    yield space
    for plural in ("deployments", "statefulsets", "replicasets"):
        api.request("DELETE", plural, space.name)
    space.remove()


@pytest.fixture
def relay(api, tmp_path):
    with api_proxy(api, tmp_path, lambda request: proxy.intercept(request)) as proxy:
        proxy.intercept = lambda request: None
        yield proxy


@pytest.fixture
async def watch(cluster, workloads, relay):
    async with AsyncExitStack() as cleanup:

        async def start(name, kind="Deployment", container=None, direct=False, rule=None, **more):
            endpoints = json.loads(cluster.operator_env.get("KUBEPACE_KUBELET__ENDPOINTS", "{}"))
            settings = Settings.model_validate(
                {"usage": {"period": 1}, "kubelet": {"endpoints": endpoints}} | more
            )
            kubeconfig = str(cluster.kubeconfig) if direct else relay.env["KUBECONFIG"]
            kube = KubeClient(await Credentials.load(kubeconfig))
            cleanup.push_async_callback(kube.close)
            kubelets = KubeletClient(kube, settings.kubelet)
            cleanup.push_async_callback(kubelets.close)
            connections = Connections(settings.connections, kube)
            cleanup.callback(connections.close)
            usage = usage_source(settings, kube, kubelets, connections)
            informers = Informers(kube, cluster_wide=False)
            metadata = {"name": name, "namespace": workloads.name, "uid": "u"}
            version = "apps/v1" if kind != "Herd" else "example.com/v1"
            target = {"apiVersion": version, "kind": kind, "name": name, "container": container}
            scaler = {
                "metadata": metadata | {"creationTimestamp": "2030-01-01T00:00:00Z"},
                "spec": {"target": target, "replicas": {"max": 9}} | (rule or {}),
            }
            watcher = Watcher(
                WorkloadTarget(kube, informers, Poller(), usage, settings),
                LoadScaler.model_validate(scaler),
            )
            cleanup.callback(watcher.subscriber.close)
            return watcher

        yield start


async def test_a_kind_that_is_not_listed_names_the_setting(watch):
    assert "scalableKinds" in await (await watch("web", "Rollout")).terminal_error("KindNotListed")


async def test_a_missing_or_forbidden_target_recovers(watch, workloads, relay):
    relay.intercept = answering(403, "GET", "/scale")
    watcher = await watch("late")
    assert await watcher.terminal_error("Forbidden") == "answered 403"
    relay.intercept = answering(403, "GET", "/nothing")
    assert "Deployment late" in await watcher.terminal_error("TargetNotFound")
    made = workloads.add("late", 0, sleeper())
    view = await watcher.view()
    assert (view.uid, view.fleet.count, view.fleet.replicas) == (made["metadata"]["uid"], 0, ())


async def test_other_writers_and_autoscalers_are_named(watch, workloads):
    workloads.add("shared", 1)
    for name, kind in (("same", "Deployment"), ("namesake", "StatefulSet")):
        target = {"apiVersion": "apps/v1", "kind": kind, "name": "shared"}
        spec = {"scaleTargetRef": target, "maxReplicas": 3}
        workloads.create("horizontalpodautoscalers", name, spec=spec)
    watcher = await watch("shared")
    assert (await watcher.view()).autoscalers == ("HorizontalPodAutoscaler same",)
    workloads.delete("horizontalpodautoscalers", "same")
    view = await watcher.view(lambda view: not view.autoscalers)

    # Put back before any poll can have seen our count.
    await watcher.rescale(view, 2)
    workloads.scale("shared", 1, "gitops")
    changed_at = time.time()
    view = await watcher.view(lambda view: view.read_at > changed_at)
    assert (view.fleet.count, view.writer) == (1, "gitops")
    await watcher.rescale(view, 2)
    assert (await watcher.view(lambda view: view.fleet.count == 2)).writer is None


async def test_missing_requests_are_named_and_each_way_out_works(watch, workloads):
    side = sleeper(name="side", resources={"requests": {"cpu": "5m"}})
    workloads.add("vague", 1, sleeper(resources=SMALL), side)
    message = await (await watch("vague")).terminal_error("NoRequests")
    assert "side of pod vague-" in message
    assert "requests.memory" in message
    assert "main, side" in await (await watch("vague", container="x")).terminal_error(
        "NoSuchContainer"
    )

    [main] = (await (await watch("vague", container="main")).ready(1)).fleet.replicas
    assert main.allocation == Amounts(0.01, 16 * 2**20)
    rule = {"scaleUp": {"cpuPercent": 75}, "scaleDown": {"cpuPercent": 5}}
    [whole] = (await (await watch("vague", rule=rule)).ready(1)).fleet.replicas
    assert whole.allocation == Amounts(pytest.approx(0.015), None)


async def test_only_a_workloads_own_ready_pods_count(watch, workloads):
    # Only the second of three pods ever becomes ready.
    probe = {"exec": {"command": ["sh", "-c", "[ $(hostname) = db-6 ]"]}, "periodSeconds": 1}
    picky = sleeper(resources=SMALL, readinessProbe=probe)
    more = {"ordinals": {"start": 5}, "podManagementPolicy": "Parallel"}
    workloads.add("db", 3, picky, plural="statefulsets", app="mixed", **more)
    workloads.add("unready", 1, picky, app="mixed")
    workloads.add("unready-too", 1, app="mixed")

    view = await (await watch("db", "StatefulSet")).ready(1)
    assert (names(view), view.fleet.expendable, view.chooses_replica) == (["db-6"], 1, False)
    await (await watch("unready-too")).ready(1)
    view = await (await watch("unready")).view()
    assert (names(view), view.fleet.expendable, view.chooses_replica) == ([], 1, True)
    workloads.delete("statefulsets", "db")
    workloads.delete("deployments", "unready")


async def test_the_chosen_pod_goes_and_an_owners_cost_stays(watch, workloads):
    workloads.add("web", 4)
    watcher = await watch("web")
    owned, stale, chosen, plain = names(await watcher.ready(4))
    workloads.annotate(owned, {COST: "7", MARK: "true"})
    workloads.annotate(stale, {COST: "-1", MARK: "true"})
    view = await watcher.view(lambda view: view.fleet.replicas[0].deletion_cost)
    assert [replica.deletion_cost for replica in view.fleet.replicas] == [7, None, None, None]
    assert view.fleet.replicas[0].name == owned

    await watcher.rescale(view, 3, chosen)
    assert names(await watcher.ready(3)) == [owned, stale, plain]
    assert [workloads.costs(pod) for pod in (owned, stale, plain)] == [{COST: "7"}, {}, {}]


async def test_a_change_that_is_not_made_leaves_no_trace(watch, workloads, relay, monkeypatch):
    monkeypatch.setattr(kubernetes, "SPREAD_SECONDS", 0)
    workloads.add("kept", 2)
    watcher = await watch("kept")
    view = await watcher.ready(2)
    pod = names(view)[0]
    for code, method, part, cause in (
        (403, "PATCH", "/pods/", "patch on pods"),
        (503, "GET", "/scale", "answered 503"),
        (403, "PATCH", "/scale", "answered 403"),
        (409, "PATCH", "/scale", "keeps changing"),
    ):
        relay.intercept = answering(code, method, part)
        with pytest.raises(NotSentError, match=cause):
            await watcher.rescale(view, 1, pod)
        assert (workloads.count("kept"), workloads.costs(pod)) == (2, {})

    relay.intercept = answering(504, "PATCH", "/scale")
    with pytest.raises(TransientError) as unsure:
        await watcher.rescale(view, 1, pod)
    assert not isinstance(unsure.value, NotSentError)
    assert workloads.costs(pod) == {COST: "-1", MARK: "true"}


async def test_a_count_that_changes_at_the_last_moment_is_not_overwritten(watch, workloads, relay):
    workloads.add("raced", 0)
    watcher = await watch("raced")
    view = await watcher.view()

    def get_in_first(request):
        if request.method == "PATCH":
            workloads.scale("raced", 1, "somebody")

    relay.intercept = get_in_first
    with pytest.raises(NotSentError, match="now asks for 1"):
        await watcher.rescale(view, 2)
    assert workloads.count("raced") == 1
    workloads.delete("deployments", "raced")
    workloads.add("raced", 0)
    with pytest.raises(NotSentError, match="replaced"):
        await watcher.rescale(view, 2)


async def test_a_listed_custom_kind_is_scaled_once_it_has_a_selector(watch, workloads, cluster):
    def apply(**spec):
        head = {"apiVersion": "example.com/v1", "kind": "Herd", "metadata": {"name": "herd"}}
        cluster.kubectl(
            "apply", "-n", workloads.name, "-f-", input=json.dumps(head | {"spec": spec})
        )

    cluster.kubectl("apply", "-f-", input=HERDS)
    try:
        cluster.kubectl("wait", "--for=condition=Established", "crd/herds.example.com")
        apply(size=2)
        listed = [{"group": "example.com", "kind": "Herd", "resource": "herds"}]
        watcher = await watch("herd", "Herd", scalableKinds=listed)
        assert "status.selector" in await watcher.terminal_error("NoSelector")
        apply(size=2, pods="app=busy")
        view = await watcher.ready(1)
        assert (view.fleet.count, view.fleet.expendable, view.chooses_replica) == (2, 0, False)
        await watcher.rescale(view, 1)
        assert (await watcher.view(lambda view: view.fleet.count == 1)).writer is None
    finally:
        cluster.kubectl("delete", "--wait=false", "-f-", input=HERDS)


async def test_each_source_gives_cpu_and_memory(watch, cluster, api, relay, tmp_path):
    real = kubelet(cluster, api)
    relay.intercept = metrics_server(real)
    async with AsyncExitStack() as cleanup:
        watchers = [
            await watch("busy", direct=True),
            await watch("busy", usage={"source": "metrics-server", "period": 1}),
        ]
        if chosen_backend() == "sandbox":
            main = cleanup.enter_context(prometheus(tmp_path, scrape_cadvisor(api, real)))
            usage = {"source": "prometheus", "connection": "main", "period": 1}
            watchers.append(await watch("busy", usage=usage, connections={"main": main}))
        views = await asyncio.gather(
            *(
                each.view(lambda view: any(r.sample for r in view.fleet.replicas))
                for each in watchers
            )
        )
    for view in views:
        [replica] = view.fleet.replicas
        assert replica.allocation == Amounts(pytest.approx(0.11), 48 * 2**20)
        assert 0.02 < replica.sample.used.cores < 0.15
        assert 2**14 < replica.sample.used.memory_bytes < 48 * 2**20
        assert view.metrics_error is None
