"""Grows the set of jobs, writing Jobs and pods directly while the operator is stopped."""

import asyncio
from collections.abc import Iterator

from benchmarks.scale import manifests
from benchmarks.scale.client import Client, path
from benchmarks.scale.nodes import node_of
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.manifest import build_job, validated_job_spec
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import parse_limit_ranges

TEAMS = [f"team{number}" for number in range(10)]
PROBES = "probes"
IDLE = "idle"
"""The namespace of the finished and the suspended jobs."""
IDLE_OF_EACH = 50
SUSPENDED = "suspended"
WRITERS = 16


async def create_namespaces(client: Client) -> None:
    for name in (*TEAMS, PROBES, IDLE):
        await client.create("namespaces", "", {"metadata": {"name": name}})
        await client.create("serviceaccounts", name, {"metadata": {"name": "default"}})


class Fleet:
    def __init__(self, client: Client, first_cores: float) -> None:
        self._client, self._first_cores = client, first_cores
        self.size = 0

    async def add_idle(self) -> None:
        for number in range(IDLE_OF_EACH):
            await self._add(IDLE, f"finished{number}", node_of(0), finished=True)
            suspended = manifests.deadline_job(f"{SUSPENDED}{number}", suspend=True)
            await self._client.create("deadlinejobs", IDLE, suspended)

    async def grow(self, size: int) -> None:
        async def write(indices: Iterator[int]) -> None:
            for index in indices:
                await self._add(TEAMS[index % len(TEAMS)], f"job{index}", node_of(index))

        shared = iter(range(self.size, size))
        await asyncio.gather(*(write(shared) for _ in range(WRITERS)))
        self.size = size

    async def count_paced(self) -> int:
        """The jobs whose status says that they are running, and not at risk or stalled."""
        paced = 0
        async for page in self._client.pages(path("deadlinejobs")):
            for status in (item.get("status", {}) for item in page["items"]):
                true = {c["type"] for c in status.get("conditions", ()) if c["status"] == "True"}
                paced += status.get("phase") == "Running" and not true & {"AtRisk", "Stalled"}
        return paced

    async def _add(self, namespace: str, name: str, node: str, *, finished: bool = False) -> None:
        client = self._client
        owner = DeadlineJob.model_validate(
            await client.create("deadlinejobs", namespace, manifests.deadline_job(name))
        )
        template = validated_job_spec(owner.spec)["template"]
        rules = CpuRules.for_template(owner.spec, template, parse_limit_ranges([]))
        job = await client.create("jobs", namespace, build_job(owner, rules, self._first_cores))
        pod = await client.create("pods", namespace, manifests.bound_pod(job, node))
        await client.set_status("pods", pod, manifests.pod_status(pod, finished=finished))
        if finished:
            await client.set_status("jobs", job, manifests.complete_job_status())
