"""The observer and the actor on the real API server, with a Node that has no kubelet."""

import time

import pytest

from kubepace.common.backoff import Backoff
from kubepace.common.errors import TerminalError, TransientError
from kubepace.powerpool.policy.snapshot import Heartbeat, OwnTaints
from kubepace.scheduling.fit import NodeCapacity, PodRole, node_allows
from tests.support.api_proxy import api_proxy
from tests.support.cluster_power import cluster_access
from tests.support.loopback import Answer
from tests.support.manifests import pod_spec, sleeper
from tests.support.space import Space
from tests.support.waiting import wait_for

MERGE = {"Content-Type": "application/merge-patch+json"}
LINUX = {"kubernetes.io/os": "linux"}
THEIRS = {"key": "theirs", "value": "yes", "effect": "NoSchedule"}
MAY_GO = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}


class Rack(Space):
    """A namespace, and a Node of the same name that the scheduler puts nothing on."""

    def __init__(self, api):
        super().__init__(api)
        node = {
            "metadata": {"name": self.name, "labels": LINUX},
            "spec": {"taints": [THEIRS]},
            "status": {"allocatable": {"cpu": "3920m", "pods": "110"}},
        }
        api.call("POST", "nodes", json=node)

    def remove(self):
        self.api.request("DELETE", "nodes", name=self.name)
        super().remove()

    def change(self, plural, name, **body):
        namespace = None if plural == "nodes" else self.name
        self.api.call("PATCH", plural, namespace, name, json=body, headers=MERGE)

    def taints(self):
        taints = self.api.call("GET", "nodes", name=self.name)["spec"]["taints"]
        return [each for each in taints if not each["key"].startswith("node.kubernetes.io/")]

    def place(self, name, meta=None, cpu="10m", **spec):
        container = sleeper(resources={"requests": {"cpu": cpu}})
        spec = pod_spec(container, nodeName=self.name, terminationGracePeriodSeconds=60) | spec
        self.create("pods", name, metadata={"name": name} | (meta or {}), spec=spec)

    def going(self):
        metas = (pod["metadata"] for pod in self.items("pods"))
        return sorted(meta["name"] for meta in metas if "deletionTimestamp" in meta)

    def pending(self, view):
        return [pod for pod in view.pending if pod.name.startswith(self.name)]


@pytest.fixture
def rack(api):
    rack = Rack(api)
    yield rack
    rack.remove()


@pytest.fixture
def relay(api, tmp_path):
    with api_proxy(api, tmp_path, lambda request: proxy.intercept(request)) as proxy:
        proxy.intercept = lambda request: None
        yield proxy


@pytest.fixture
async def access(relay):
    async with cluster_access(relay.env["KUBECONFIG"]) as opened:
        yield opened


def failing(plural, code=500):
    return lambda request: (
        Answer({"message": "no"}, code) if request.path.endswith(plural) else None
    )


def asked_for(relay, plural):
    return any(request.path.endswith(plural) for request in relay.requests)


async def test_it_sees_nodes_work_and_waiting_pods_and_survives_an_odd_one(rack, access, relay):
    await access.observe()
    rack.place("odd", cpu="1e102")
    rack.place("work")
    rack.place("huge", cpu="999", nodeName=None, nodeSelector=LINUX)
    view = await access.view(rack.pending)
    capacity = view.nodes[rack.name].capacity
    assert (capacity.allocatable["cpu"], [each.key for each in capacity.taints]) == (
        3920,
        ["theirs"],
    )
    assert node_allows(
        rack.pending(view)[0].requirements, rack.name, NodeCapacity({}, capacity.labels)
    )
    odd, work = view.pods[rack.name]
    assert "cannot be read" in odd.eviction_blocker
    assert (odd.role, work.role, view.stale_reason) == (PodRole.WORK, PodRole.WORK, None)
    assert not asked_for(relay, "poddisruptionbudgets")
    assert not asked_for(relay, "persistentvolumes")

    rack.change("pods", "work/status", status={"phase": "Succeeded"})
    await access.view(lambda view: view.pods[rack.name] == (odd,))


async def test_a_pod_is_pending_once_its_claim_is_bound_and_only_near_its_volume(rack, access, api):
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": rack.name}
    claim = rack.create(
        "persistentvolumeclaims", "data", spec=size | {"resources": {"requests": {"storage": "1"}}}
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    rack.place("user", nodeName=None, volumes=volumes)
    wait_for(lambda: rack.find("pods", "user")["status"].get("conditions"), "the scheduler")
    assert rack.pending(await access.observe()) == []

    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}
    spec = size | {
        "capacity": {"storage": "1"},
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    api.call("POST", "persistentvolumes", json={"metadata": {"name": rack.name}, "spec": spec})
    try:
        [pod] = rack.pending(await access.view(rack.pending))
    finally:
        api.call("DELETE", "persistentvolumes", name=rack.name)
    assert [
        node_allows(pod.requirements, "n", NodeCapacity({}, {"rack": name})) for name in "ab"
    ] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("code", "error"), [(500, TransientError), (403, TerminalError)])
@pytest.mark.parametrize("plural", ["pods", "nodes"])
async def test_a_list_that_fails_gives_no_view(access, relay, plural, code, error):
    relay.intercept = failing(plural, code)
    with pytest.raises(error):
        await access.observe()


@pytest.mark.parametrize("plural", ["daemonsets", "poddisruptionbudgets"])
async def test_any_other_kind_that_cannot_be_listed_is_stale(access, relay, plural):
    relay.intercept = failing(plural, 403)
    assert (await access.observe(draining=True)).stale_reason == f"cannot watch {plural}: no"
    relay.intercept = lambda request: None
    await access.view(lambda view: view.stale_reason is None, draining=True)


async def test_a_watch_that_fails_is_stale_and_forgets_no_pod(rack, access, relay, monkeypatch):
    monkeypatch.setattr("kubepace.kube.client.WATCH_SECONDS", 1)
    monkeypatch.setattr("kubepace.kube.client.RETRY", Backoff(first=0.25, longest=0.25))
    rack.place("work")
    await access.view(lambda view: rack.name in view.pods and not view.stale_reason)
    relay.intercept = failing("pods")
    # With watches this short, that of nodes may seem to have ended early too.
    stale = await access.view(lambda view: view.stale_reason == "cannot watch pods: no")
    assert len(stale.pods[rack.name]) == 1
    relay.intercept = lambda request: None
    await access.view(lambda view: not view.stale_reason)


async def test_a_lease_is_silent_until_it_changes_whatever_its_clock_says(rack, access, api):
    assert access.observer.heartbeat(access.subscriber, rack.name, time.time()) == Heartbeat()
    silent = await access.heartbeat(rack.name, lambda beat: beat.silent_for)
    assert silent.alive_after is None
    lease = {"metadata": {"name": rack.name}, "spec": {"renewTime": "1999-01-01T00:00:00.000000Z"}}
    api.call("POST", "leases", "kube-node-lease", json=lease)
    renewed_by = time.time()
    try:
        alive = await access.heartbeat(rack.name, lambda beat: beat.alive_after)
    finally:
        api.call("DELETE", "leases", "kube-node-lease", rack.name)
    assert alive.alive_after < renewed_by


async def test_taints_are_written_once_and_seen_at_once(rack, access, relay):
    await access.observe()
    for taints in OwnTaints(True, True), OwnTaints(idle=True), OwnTaints():
        await access.actor.set_taints(rack.name, taints)
        assert (await access.observe()).nodes[rack.name].own_taints == taints
        relay.requests.clear()
        await access.actor.set_taints(rack.name, taints)
        assert {request.method for request in relay.requests} == {"GET"}
    assert rack.taints() == [THEIRS]
    await access.actor.set_taints("no-such-node", OwnTaints(power_off=True))


async def test_a_taint_that_is_added_between_the_read_and_the_write_is_kept(rack, access, relay):
    late = THEIRS | {"key": "late"}

    def race(request):
        if request.method == "PATCH" and late not in rack.taints():
            rack.change("nodes", rack.name, spec={"taints": [THEIRS, late]})

    relay.intercept = race
    await access.actor.set_taints(rack.name, OwnTaints(power_off=True))
    assert rack.taints() == [THEIRS, late, {"key": "kubepace.io/power-off", "effect": "NoSchedule"}]


async def test_the_pre_send_check_objects_to_all_but_a_tainted_empty_node(rack, access, relay):
    async def why_not_stop():
        return await access.actor.why_not_stop(rack.name)

    assert "does not have the taint" in await why_not_stop()
    await access.actor.set_taints(rack.name, OwnTaints(power_off=True))
    rack.place("static", {"annotations": {"kubernetes.io/config.mirror": "hash"}})
    assert await why_not_stop() is None
    async with cluster_access(relay.env["KUBECONFIG"], own_node=rack.name) as at_home:
        assert await at_home.actor.why_not_stop(rack.name) == "the operator runs on it"

    rack.place("late")
    rack.delete("pods", "late")
    assert await why_not_stop() == f"the pod {rack.name}/late is on it"
    rack.change("pods", "late/status", status={"phase": "Failed"})
    assert await why_not_stop() is None

    relay.intercept = failing("pods")
    with pytest.raises(TransientError):
        await why_not_stop()
    relay.intercept = lambda request: None
    rack.change("nodes", rack.name, spec={"unschedulable": True})
    assert "cordoned" in await why_not_stop()
    assert "no longer exists" in await access.actor.why_not_stop("no-such-node")


async def test_one_blocked_pod_keeps_all_and_only_work_is_evicted(rack, access):
    rack.place("a", MAY_GO)
    rack.place("static", {"annotations": {"kubernetes.io/config.mirror": "hash"}})
    rack.place("z")
    assert f"{rack.name}/z may not be evicted: no controller" in await access.actor.evict(rack.name)
    assert rack.going() == []
    rack.change("pods", "z", metadata=MAY_GO)
    assert await access.actor.evict(rack.name) is None
    assert rack.going() == ["a", "z"]


async def test_a_budget_stands_in_the_way_until_it_allows_a_disruption(rack, access):
    rack.place("web", MAY_GO)
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    rack.change("pods", "web/status", status=ready)
    rack.create("poddisruptionbudgets", "all", spec={"selector": {}, "minAvailable": 1})
    name = f"{rack.name}/all"
    view = await access.view(lambda view: view.budgets.get(name) == 0, draining=True)
    assert view.pods[rack.name][0].budgets == (name,)
    assert "disruption budget" in await access.actor.evict(rack.name)
    assert rack.going() == []
    rack.edit("all", "poddisruptionbudgets", minAvailable=0)
    await access.view(lambda view: view.budgets[name] == 1, draining=True)
    assert await access.actor.evict(rack.name) is None
    assert rack.going() == ["web"]


async def test_a_pod_that_was_made_again_under_the_same_name_is_not_evicted(rack, access, relay):
    def replace(request):
        if request.path.endswith("eviction"):
            rack.api.call("DELETE", "pods", rack.name, "db", params={"gracePeriodSeconds": 0})
            rack.place("db")
            rack.change("pods", "db/status", status={"phase": "Running"})

    rack.place("db", MAY_GO)
    relay.intercept = replace
    assert await access.actor.evict(rack.name) is None
    assert (asked_for(relay, "eviction"), rack.going()) == (True, [])
