"""What a page costs the operator, against merely parsing the jobs once, as a `kubectl get` must.

python -m benchmarks.status_page
"""

import asyncio
import gc
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp.test_utils import make_mocked_request

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.app.operator import COLLECT_AFTER_OBJECTS
from kubepace.kube.client import KubeClient
from kubepace.reconcile.manager import Manager
from kubepace.status.web.server import SNAPSHOT_MAX_AGE_SECONDS, StatusPage
from kubepace.status.web.snapshot import Snapshot

JOBS, NODES, CHANGED, ROUNDS = 10_000, 1_000, 1_000, 5


def job(number: int, version: int) -> Json:
    start = time.time() - 3600
    since = format_time(start)
    meta = {"name": f"job-{number}", "namespace": "batch", "uid": str(number), "generation": 1}
    said = {"reason": "OnTrack", "message": "It can finish in time"}
    status = {
        "phase": "Running",
        "cpu": "500m",
        "progress": version / 100,
        "deadlineAt": format_time(start + 7200 + number % 977),
        "predictedFinish": format_time(start + 7000),
        "conditions": [{"type": "AtRisk", "status": "False", "lastTransitionTime": since} | said],
        "decisions": [{"at": since} | said for _ in range(5)],
        "timeline": [[start + 100 * step, 0.5, step / 60] for step in range(30)],
        "nodes": [{"name": f"node-{number % NODES}", "since": format_time(start + number % 3001)}],
        "gain": {"coreHours": {"held": 0.5, "asWritten": 1.0}},
    }
    return {
        "metadata": meta | {"creationTimestamp": since, "resourceVersion": str(version)},
        "spec": {"deadline": "2h", "cpu": {"max": "1"}, "jobRef": {"name": "work"}},
        "status": status,
    }


class CacheSource:
    """The operator's own cache, with no cluster behind it."""

    def __init__(self) -> None:
        self._loop = Manager(cast(KubeClient, None), [], Settings())

    def write(self, count: int, version: int) -> None:
        for number in range(count):
            self._loop.on_event(DEADLINE_JOB.plural, None, job(number, version))

    async def read(self) -> Snapshot:
        return Snapshot(bodies={DEADLINE_JOB.name: self._loop.bodies(DEADLINE_JOB.plural)})


async def cost_of(show: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    """Its CPU time, and the longest for which the event loop got no turn."""
    began, longest = time.process_time(), 0.0
    showing = asyncio.ensure_future(show())
    while not showing.done():
        turn = time.process_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.process_time() - turn)
    await showing
    return time.process_time() - began, longest


def parsing_seconds() -> float:
    listed = json.dumps([job(number, 1) for number in range(JOBS)])
    began = time.process_time()
    json.loads(listed)
    return time.process_time() - began


async def measure(path: str, parsing: float) -> None:
    source = CacheSource()
    source.write(JOBS, 1)
    handler = next(r.handler for r in StatusPage(source).routes(None) if r.path == path)

    def show() -> Awaitable[object]:
        return cast(Awaitable[object], handler(make_mocked_request("GET", path)))

    first, later = await cost_of(show), []
    for version in range(2, 2 + ROUNDS):
        source.write(CHANGED, version)
        await asyncio.sleep(SNAPSHOT_MAX_AGE_SECONDS)
        later.append(await cost_of(show))
    usual = statistics.median(cpu for cpu, _ in later), max(pause for _, pause in later)
    for name, (cpu, pause) in (("at first", first), (f"after {CHANGED:,} changes", usual)):
        costs = f"CPU {cpu / parsing:.2f}, longest pause of the loop {pause / parsing:.2f}"
        print(f"{path} {name}: {costs}")


async def main() -> None:
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    parsing = statistics.median(parsing_seconds() for _ in range(3))
    print(f"Parsing {JOBS:,} jobs takes {parsing * 1000:.0f} ms of CPU. As shares of that:")
    for path in ("/status/jobs", "/status/plan"):
        await measure(path, parsing)


if __name__ == "__main__":
    asyncio.run(main())
