"""Runs rounds of short labelled Jobs, each of which is deleted once it has finished.

The Job controller and the scheduler would take an hour at their rate limits, so their writes are
made here.
"""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks.burst.site import Site
from benchmarks.burst.workloads import for_each, labelled_job, pod_of, team_of
from benchmarks.scale.client import Json, path
from benchmarks.scale.layout import stamp
from kubepace.planner.policy.gate import has_gate

AT_ONCE = 50
RUN_SECONDS = 1.0
PATIENCE = 300.0
_UNFINISHED = r'kubepace_deadlinejobs{.*phase="(Pending|Running)"}'


async def memory_after_each(site: Site, rounds: int, jobs: int) -> AsyncIterator[float]:
    """Yields the operator's resident MiB, each time that it has seen a whole round finish."""
    site.cluster.stop_controllers()
    runner = _Runner(site)
    for done in range(0, rounds * jobs, jobs):
        await for_each(range(done, done + jobs), runner.run, AT_ONCE)
        await site.wait_for_metric(_UNFINISHED, 0)
        yield site.operator.mebibytes()


class _Runner:
    def __init__(self, site: Site) -> None:
        self._client, self._nodes = site.client, list(site.kubelets.ports)
        self._versions: dict[str, asyncio.Queue[Json]] = {}
        site.kubelets.on_pod = self._see

    def _see(self, pod: Json) -> None:
        if versions := self._versions.get(pod["metadata"]["name"]):
            versions.put_nowait(pod)

    async def run(self, index: int) -> None:
        client, namespace = self._client, team_of(index)
        job = await client.create("jobs", namespace, labelled_job(index))
        name = job["metadata"]["name"]
        versions = self._versions[name] = asyncio.Queue()
        pod = await client.create("pods", namespace, pod_of(job))
        async with asyncio.timeout(PATIENCE):
            while has_gate(pod["spec"]):
                pod = await versions.get()
            node = {"kind": "Node", "name": self._nodes[index % len(self._nodes)]}
            binding = {"metadata": {"name": name}, "target": node}
            await client.text("POST", path("pods", namespace, name, "binding"), json=binding)
            while pod["status"]["phase"] != "Running":
                pod = await versions.get()
        del self._versions[name]
        await asyncio.sleep(RUN_SECONDS)
        await client.set_status("pods", pod, _succeeded(pod))
        await client.set_status("jobs", job, _complete())
        for plural in ("jobs", "pods"):
            url = path(plural, namespace, name)
            await client.text("DELETE", url, params={"propagationPolicy": "Background"})


def _succeeded(pod: Json) -> Json:
    (container,) = pod["status"]["containerStatuses"]
    ended = container["state"]["running"] | {"exitCode": 0, "finishedAt": stamp(time.time())}
    container = container | {"ready": False, "started": False, "state": {"terminated": ended}}
    return {"phase": "Succeeded", "containerStatuses": [container]}


def _complete() -> Json:
    now, types = stamp(time.time()), ("SuccessCriteriaMet", "Complete")
    conditions = [{"type": each, "status": "True", "lastTransitionTime": now} for each in types]
    return {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
