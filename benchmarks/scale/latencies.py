"""How soon the operator answers a new job, and a job that has fallen behind."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from benchmarks.scale.client import Client, path
from benchmarks.scale.container import cores_of
from benchmarks.scale.fleet import PROBES
from benchmarks.scale.manifests import LARGEST_ESTIMATE, deadline_job
from benchmarks.scale.nodes import CONTROL_PORT

PATIENCE = 75
CREATIONS_PER_SECOND = 10


@dataclass(frozen=True, slots=True)
class Delays:
    seconds: list[float]
    """Infinite where no answer came."""

    def percentile(self, percent: int) -> float:
        return sorted(self.seconds)[math.ceil(len(self.seconds) * percent / 100) - 1]


async def first_statuses(client: Client, count: int) -> Delays:
    """From sending each new DeadlineJob until a watch shows its status."""
    sent: dict[str, float] = {}
    answered: dict[str, float] = {}

    async def watch() -> None:
        async for _, item in client.follow(path("deadlinejobs", PROBES)):
            if item.get("status", {}).get("observedGeneration") == 1:
                answered.setdefault(item["metadata"]["name"], time.monotonic())
            if len(answered) == count:
                return

    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch())
        for name in (f"probe{number}" for number in range(count)):
            await asyncio.sleep(1 / CREATIONS_PER_SECOND)
            sent[name] = time.monotonic()
            tasks.create_task(client.create("deadlinejobs", PROBES, deadline_job(name)))
        with suppress(TimeoutError):
            await asyncio.wait_for(watching, PATIENCE)
    return Delays([answered.get(name, math.inf) - at for name, at in sent.items()])


async def remove_probes(client: Client) -> None:
    for plural in ("deadlinejobs", "jobs"):
        await client.text(
            "DELETE", path(plural, PROBES), params={"propagationPolicy": "Background"}
        )


async def first_size(client: Client) -> float:
    """The cores that the operator starts a job with. All jobs need the same for their time."""
    await client.create("deadlinejobs", PROBES, deadline_job("model"))
    async with asyncio.timeout(PATIENCE):
        async for _, job in client.follow(path("jobs", PROBES)):
            if job:
                break
    await remove_probes(client)
    return cores_of(job["spec"]["template"]["spec"]["containers"][0])


async def resizes(count: int) -> tuple[Delays, Delays]:
    """Until each resize: from when its sample was taken, and from when that was first fetched."""
    order = {"count": count, "cpuSeconds": 2 * LARGEST_ESTIMATE, "patience": PATIENCE}
    url = f"http://127.0.0.1:{CONTROL_PORT}/behind"
    async with aiohttp.request("POST", url, json=order, raise_for_status=True) as response:
        times = await response.json()
    return (
        Delays([resized - taken if resized else math.inf for taken, _, resized in times]),
        Delays([resized - served if resized else math.inf for _, served, resized in times]),
    )
