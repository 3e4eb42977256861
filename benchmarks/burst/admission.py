"""Times the creation of labelled Jobs' pods, with and without the webhook.

The two kinds of pod come in a random order, so both meet the same load on the API server.
"""

import asyncio
import random
import time

from benchmarks.burst.site import UNHOOKED, Site
from benchmarks.burst.workloads import TEAMS, labelled_job, pod_of, team_of
from benchmarks.scale.client import Json
from benchmarks.scale.latencies import Delays
from kubepace.planner.policy.gate import has_gate

# This is about what the Job controller reaches at its default rate limit.
PODS_PER_SECOND = 10
# The first pods open the connection to the webhook, and start the operator's watches.
WARM_UP = 20


async def measure_admission(site: Site, pods: int) -> tuple[Delays, Delays]:
    """Returns the times of that many creations with the webhook, and of as many without."""
    jobs = [
        await site.client.create("jobs", namespace, _own_job(index))
        for index in range(pods + WARM_UP)
        for namespace in (team_of(index), UNHOOKED)
    ]
    await site.wait_for_metric("kubepace_deadlinejobs{", len(jobs))
    measured = jobs[2 * WARM_UP :]
    random.Random(0).shuffle(measured)
    for job in jobs[: 2 * WARM_UP]:
        await _timed_creation(site, job)
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for job in measured:
        seconds[job["metadata"]["namespace"] in TEAMS].append(await _timed_creation(site, job))
    return Delays(seconds[True]), Delays(seconds[False])


def _own_job(index: int) -> Json:
    """A Job that the Job controller leaves alone, so that its pod's creation can be timed here."""
    job = labelled_job(index)
    return job | {"spec": job["spec"] | {"managedBy": "example.com/benchmark"}}


async def _timed_creation(site: Site, job: Json) -> float:
    await asyncio.sleep(1 / PODS_PER_SECOND)
    namespace, body, began = job["metadata"]["namespace"], pod_of(job), time.monotonic()
    pod = await site.client.create("pods", namespace, body)
    took = time.monotonic() - began
    if has_gate(pod["spec"]) != (namespace in TEAMS):
        raise RuntimeError(f"the webhook misjudged {namespace}/{pod['metadata']['name']}")
    return took
