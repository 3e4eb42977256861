"""How soon a new labelled Job has a DeadlineJob with a status."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from benchmarks.scale.client import Client, path
from benchmarks.scale.fleet import PROBES
from benchmarks.scale.layout import PROGRAMS
from benchmarks.scale.manifests import labelled_job

PATIENCE = 30
CREATIONS_PER_SECOND = 10


@dataclass(frozen=True, slots=True)
class Delays:
    seconds: list[float]
    """Infinite where no answer came."""

    def percentile(self, percent: int) -> float:
        return sorted(self.seconds)[math.ceil(len(self.seconds) * percent / 100) - 1]


async def first_statuses(client: Client, count: int) -> Delays:
    """Time each Job from its sending until a watch shows the status. No pod is made for it."""
    sent: dict[str, float] = {}
    answered: dict[str, float] = {}
    listed = asyncio.Event()

    async def watch() -> None:
        async for _, item in client.follow(path("deadlinejobs", PROBES)):
            listed.set()
            if "phase" in item.get("status", ()):
                answered.setdefault(item["spec"]["jobRef"]["name"], time.monotonic())
            if len(answered) == count:
                return

    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch())
        await listed.wait()
        for number in range(count):
            await asyncio.sleep(1 / CREATIONS_PER_SECOND)
            program, name = PROGRAMS[number % len(PROGRAMS)], f"new{number}"
            job = labelled_job(replace(program, key=name), name)
            sent[name] = time.monotonic()
            tasks.create_task(client.create("jobs", PROBES, job))
        with suppress(TimeoutError):
            await asyncio.wait_for(watching, PATIENCE)
    return Delays([answered.get(name, math.inf) - at for name, at in sent.items()])


async def remove_probes(client: Client) -> None:
    for plural in ("deadlinejobs", "jobs"):
        await client.text(
            "DELETE", path(plural, PROBES), params={"propagationPolicy": "Background"}
        )
