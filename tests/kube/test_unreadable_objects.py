"""In every cache, an object with any odd value leaves its healthy neighbour served."""

import asyncio
import copy
import json
from unittest.mock import Mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kubepace.api.powerpool import MAX_MACHINES
from kubepace.bandwidthpool import observer as pools
from kubepace.common.errors import TerminalError
from kubepace.common.metrics import UNREADABLE
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.adoption import views
from kubepace.deadlinejob.targets import conflicts
from kubepace.deadlinejob.targets.kubernetes import probes
from kubepace.deadlinejob.targets.kubernetes import watches as jobs
from kubepace.kube import objects
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import VIEW, name_of, namespace_of, with_view
from kubepace.loadscaler import conflicts as scalers
from kubepace.loadscaler.targets.pods import watched_pods
from kubepace.powerpool import store
from kubepace.powerpool.cluster import observer as power
from kubepace.powerpool.drivers import command
from tests.support.cluster_objects import container, node, pod
from tests.support.manifests import job_spec

ODD_VALUES = ("1e102", "9" * 400, "0000-00-00T00:00:00Z", "", -1, 10**400, [], objects.TOO_DEEP)
POD = pod(containers=[container(cpu="1")], nodeName="n1")
JOB = {"spec": job_spec(container(cpu="1")), "status": {}}
SELECTOR = {"matchLabels": {"a": "b"}}
TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}
TIME = "2026-01-01T00:00:00Z"
WAKING = {"mac": "00:00:5e:00:53:04", "senders": ["n0"], "port": 9, "stopConnection": "c"}
MACHINES = [
    {"name": "n1", "ipmi": {"address": "192.0.2.1", "secretName": "s"}, "watts": {"idle": 1}},
    {"name": "n2", "wakeOnLan": WAKING},
]
SHAPED = {"uid": "u", "namespace": "a", "name": "a", "poolUid": "p", "group": "g", "since": TIME}
REPORT = {"status": {"heartbeatAt": TIME, "shaped": 1, "pods": [SHAPED | {"rate": "1M"}]}}
EVENT = {"involvedObject": {"uid": "u"}, "message": "Liveness probe failed", "lastTimestamp": TIME}


def adoption(view):
    return WatchSpec(jobs.PODS, None, "", lambda item: with_view(item, view(item)), namespace_of)


CACHES = {
    "labelled pods": (adoption(views.pod_view), POD),
    "labelled Jobs": (adoption(views.job_view), JOB),
    "CronJobs": (
        adoption(views.cron_job_view),
        {"spec": {"schedule": "@daily", "jobTemplate": JOB}},
    ),
    "adopters": (adoption(views.adopter_view), {"spec": {"jobRef": {"name": "a"}}}),
    "rivals": (
        conflicts._deadline_jobs_by_target(None),
        {"spec": {"marathon": {"connection": "m", "id": "a"}}},
    ),
    "paced pods": (jobs.labelled_pods(None), POD),
    "paced Jobs": (jobs.jobs(None, ""), JOB),
    "LimitRanges": (jobs.limit_ranges(None), {"spec": {"limits": [{"max": {"cpu": "1"}}]}}),
    "LoadScalers": (scalers._source(None, namespace_of), {"spec": {"target": TARGET}}),
    "pods": (power.PODS, POD),
    "nodes": (power.NODES, node()),
    "DaemonSets": (power.DAEMON_SETS, JOB),
    "budgets": (power.BUDGETS, {"spec": {"selector": SELECTOR}}),
    "claims": (power.CLAIMS, {"spec": {"volumeName": "v"}, "status": {"phase": "Bound"}}),
    "volumes": (power.VOLUMES, {"spec": {"nodeAffinity": {"required": {}}}}),
    "PowerNodes": (store._POWER_NODE_SOURCE, {"spec": {}, "status": {"pool": "p"}}),
    "requests": (store.ResourceStore(Mock(), Mock(), "")._requests, {"spec": {"pool": "p"}}),
    "PowerPools": (store._MEMBERSHIP_SOURCE, {"spec": {"nodes": MACHINES}}),
    "BandwidthReports": (
        WatchSpec(pools.BANDWIDTH_REPORTS, None, "", pools._trim_report, name_of),
        REPORT,
    ),
    "waking agents": (command._AGENTS, REPORT),
    "Events": (probes.unhealthy_events(None), EVENT),
}


class Listing:
    """Stands in for the API server: one list, and then a watch with whatever is sent."""

    def __init__(self, *items):
        self._items, self.events = list(items), asyncio.Queue()

    async def pages(self, _path, _query):
        yield {"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": self._items}

    async def watch(self, _path, _query, _since):
        while True:
            yield await self.events.get()
            self.events.task_done()

    async def send(self, event_type, item):
        self.events.put_nowait({"type": event_type, "object": item})
        await self.events.join()


def named(name, body, version="1"):
    meta = {"name": name, "namespace": name, "uid": name, "resourceVersion": version}
    meta |= {"generation": 1, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return copy.deepcopy(body) | {"metadata": meta}


def leaves(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        if key not in ("metadata", "nodeName"):
            is_leaf = not isinstance(value[key], dict | list)
            yield from [(value, key)] if is_leaf else leaves(value[key])


@pytest.mark.parametrize("cache", CACHES)
@settings(max_examples=20)
@given(st.data())
def test_the_healthy_object_is_served_and_the_cache_is_trusted(cache, data):
    source, body = CACHES[cache]
    healthy, odd = named("healthy", body), named("odd", body)
    odd["status"] = odd.get("status", {}) | {"conditions": [{"type": "Ready", "status": "True"}]}
    owner, key = data.draw(st.sampled_from(list(leaves(odd))))
    owner[key] = data.draw(st.sampled_from(ODD_VALUES))
    # The API server admits only text as the name of a pool's machine.
    assume(cache != "PowerPools" or key != "name" or isinstance(owner[key], str))

    async def check():
        server, reader = Listing(odd), Subscriber(lambda: None)
        informers = Informers(server, cluster_wide=True, events=Mock())
        group = source.group(source.trim(healthy))
        await informers.read(reader, source, group)
        await server.send("MODIFIED", odd)
        await server.send("ADDED", healthy)
        assert source.trim(healthy) in await informers.read(reader, source, group)
        assert informers.stale_reason(source) is None

    asyncio.run(check())


def test_the_largest_pool_that_is_admitted_is_read_since_every_other_pool_needs_it():
    plugin = {"driver": "d", "secretName": "s", "options": dict.fromkeys("abcdefghijklmnop", "")}
    machine = {"plugin": plugin, "watts": {"idle": 1, "standby": 1}}
    nodes = [machine | {"name": f"n{number}"} for number in range(MAX_MACHINES)]
    pool = named("a", {"apiVersion": "kubepace.io/v1alpha1", "spec": {"nodes": nodes}})
    claim = store._MEMBERSHIP_SOURCE.trim(objects.decode(json.dumps(pool).encode()))[VIEW]
    assert len(claim.nodes) == MAX_MACHINES


def with_cpu(cpu, version="1"):
    return named("a", pod(containers=[container(cpu=cpu)], nodeName="n1"), version)


async def test_a_workload_with_an_unreadable_pod_is_not_taken_for_a_smaller_one():
    server, events, reader = Listing(with_cpu("1e102")), Mock(), Subscriber(lambda: None)
    informers, counter = (
        Informers(server, cluster_wide=True, events=events),
        UNREADABLE.labels("pods"),
    )
    before = counter._value.get()
    with pytest.raises(TerminalError, match=r"Pod a cannot be read.*1e102"):
        await watched_pods(informers, reader, "a", "")
    await server.send("MODIFIED", with_cpu("1e102", "2"))
    assert (events.post_once.call_count, counter._value.get() - before) == (1, 1)
    await server.send("MODIFIED", with_cpu("1", "3"))
    assert len(await watched_pods(informers, reader, "a", "")) == 1
    reader.close()


async def test_an_unreadable_pod_keeps_its_node_on_and_is_reported():
    events, reader = Mock(), Subscriber(lambda: None)
    informers = Informers(Listing(with_cpu("1e102")), cluster_wide=True, events=events)
    [item] = await informers.read(reader, power.PODS, power.ALL)
    assert item[VIEW].node == "n1"
    assert "cannot be read" in item[VIEW].pod.eviction_blocker
    assert events.post_once.call_args.args[1].reason == "Unreadable"
    reader.close()
