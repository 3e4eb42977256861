"""Fills the cluster: the operator paces one block of jobs, and etcd is then given copies of that.

Through the API server, 30,000 jobs would take half an hour to write, and none could be hours old.
The API server reads the copies from etcd as it does any object, and serves them to the operator.
"""

import asyncio
import base64
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import aiohttp
import msgspec

from benchmarks.scale import layout, manifests
from benchmarks.scale.client import Client, Json, path
from benchmarks.scale.layout import BLOCK, PROGRAMS, TEAMS, namespace_of, stamp, suffix_of
from kubepace.api.deadlinejob.status import MAX_TIMELINE
from kubepace.api.names import GROUP
from kubepace.api.resource import MAX_DECISIONS
from kubepace.api.units import parse_time
from kubepace.sandbox.native import ETCD_URL

PROBES = "probes"
"""The namespace of the new jobs whose first status is timed."""
OBJECTS_PER_WRITE = 40
_ETCD_FOLDERS = {
    "Node": "minions",
    "Job": "jobs",
    "Pod": "pods",
    "DeadlineJob": f"{GROUP}/deadlinejobs",
    "WorkHistory": f"{GROUP}/workhistories",
}


class Fleet:
    """The jobs in the cluster. Their ages count back from `epoch`."""

    def __init__(self, client: Client, epoch: float) -> None:
        self._client, self._epoch = client, epoch
        self._block: list[list[Json]] = []
        """The Job, the pod and the DeadlineJob of each job in the first block."""
        self.size = 0

    async def create_block(self) -> None:
        """Create the first block's running Jobs, and all histories, for an operator to find."""
        client, home = self._client, namespace_of(0)
        for name in (*map(namespace_of, range(TEAMS)), PROBES):
            await client.create("namespaces", "", {"metadata": {"name": name}})
            await client.create("serviceaccounts", name, {"metadata": {"name": "default"}})
        stored = self._nodes(0)
        for node in layout.nodes_of(0):
            for program in node.programs:
                since = self._epoch - program.age
                history = manifests.work_history(program, self._epoch)
                history = await client.create("workhistories", home, history)
                stored += (each for copy in range(1, TEAMS) for each in _copied([history], copy))
                job = manifests.labelled_job(program, program.job_name(0))
                job = await client.create("jobs", home, job)
                pod = manifests.bound_pod(job, program.pod_name(0), node.name)
                pod = await client.create("pods", home, pod)
                job = await client.set_status("jobs", job, manifests.running_job_status(since))
                pod = await client.set_status("pods", pod, manifests.running_pod_status(pod, since))
                stored += (_created_at(since, each) for each in (job, pod))
        await _store(stored)

    async def read_block(self) -> None:
        """Take the first block, as the operator has left it, for the model of all copies."""
        found = {
            plural: (await self._client.call("GET", path(plural, namespace_of(0))))["items"]
            for plural in ("jobs", "pods", "deadlinejobs")
        }
        pods = {each["metadata"]["ownerReferences"][0]["name"]: each for each in found["pods"]}
        paced = {each["spec"]["jobRef"]["name"]: each for each in found["deadlinejobs"]}
        self._block = [
            [
                job | {"apiVersion": "batch/v1", "kind": "Job"},
                pods[name := job["metadata"]["name"]] | {"apiVersion": "v1", "kind": "Pod"},
                _aged(paced[name], parse_time(job["metadata"]["creationTimestamp"])),
            ]
            for job in found["jobs"]
        ]

    async def grow(self, size: int) -> None:
        copies = range(self.size // BLOCK, size // BLOCK)
        await _store(each for copy in copies for each in self._objects(copy))
        self.size = size
        last = _copied(self._block[-1], copies[-1])
        for plural, item in zip(("jobs", "pods", "deadlinejobs"), last, strict=True):
            while not await self._is_cached(plural, item["metadata"]):  # noqa: ASYNC110
                await asyncio.sleep(1)

    async def _is_cached(self, plural: str, meta: Json) -> bool:
        """Tell whether the API server's cache, which answers for version 0, has an object yet."""
        query = {"resourceVersion": "0", "fieldSelector": f"metadata.name={meta['name']}"}
        try:
            found = await self._client.call("GET", path(plural, meta["namespace"]), params=query)
        except RuntimeError as error:
            # It refuses while it fills afresh.
            if "TooManyRequests" not in str(error):
                raise
            return False
        return bool(found["items"])

    def _nodes(self, copy: int) -> list[Json]:
        since = self._epoch - max(each.age for each in PROGRAMS)
        return [manifests.ready_node(node, since) for node in layout.nodes_of(copy)]

    def _objects(self, copy: int) -> Iterator[Json]:
        if copy:
            yield from self._nodes(copy)
        for objects in self._block:
            yield from _copied(objects, copy) if copy else objects


def _created_at(at: float, item: Json) -> Json:
    return item | {"metadata": item["metadata"] | {"creationTimestamp": stamp(at)}}


def _aged(job: Json, created_at: float) -> Json:
    """Return a DeadlineJob that is as old as its Job, with its timeline and its decisions full."""
    status = job["status"]
    if status["phase"] != "Running":
        raise RuntimeError(f"{job['metadata']['name']} is not being paced: {status['conditions']}")
    until, cores, done = (*status["timeline"][-1], 0.5)[:3]
    shares = [(index + 1) / MAX_TIMELINE for index in range(MAX_TIMELINE)]
    times = [int(created_at + share * (until - created_at)) for share in shares]
    timeline = [
        [at, cores, round(done * share, 3)] for at, share in zip(times, shares, strict=True)
    ]
    repeated = zip(times[-MAX_DECISIONS:], cycle(status["decisions"]))
    decisions = [each | {"at": stamp(at)} for at, each in repeated]
    full = status | {"timeline": timeline, "decisions": decisions}
    return _created_at(created_at, job) | {"status": full}


def _copied(objects: list[Json], copy: int) -> list[Json]:
    """Give objects that refer to each other the names, the namespace and the UIDs of a copy."""
    text = msgspec.json.encode(objects).decode()
    text = text.replace(suffix_of(0), suffix_of(copy)).replace(namespace_of(0), namespace_of(copy))
    for each in objects:
        # The name of a DeadlineJob has this much of its Job's UID.
        start = each["metadata"]["uid"][:8]
        text = text.replace(start, f"{int(start, 16) ^ copy:08x}")
    return msgspec.json.decode(text, type=list[Json])


async def _store(objects: Iterable[Json]) -> None:
    """Write objects to the sandbox's etcd, through its JSON gateway."""
    puts = map(_put, objects)
    async with aiohttp.ClientSession(ETCD_URL, raise_for_status=True) as etcd:
        while batch := list(islice(puts, OBJECTS_PER_WRITE)):
            async with etcd.post("/v3/kv/txn", data=msgspec.json.encode({"success": batch})):
                pass


def _put(item: Json) -> Json:
    meta = {key: value for key, value in item["metadata"].items() if key != "resourceVersion"}
    parts = "/registry", _ETCD_FOLDERS[item["kind"]], meta.get("namespace"), meta["name"]
    key, value = (
        "/".join(filter(None, parts)).encode(),
        msgspec.json.encode(item | {"metadata": meta}),
    )
    return {
        "requestPut": {
            "key": base64.b64encode(key).decode(),
            "value": base64.b64encode(value).decode(),
        }
    }
