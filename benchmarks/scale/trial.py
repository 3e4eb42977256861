"""Takes every measurement at one size."""

import asyncio
import json
from contextlib import AbstractContextManager
from dataclasses import dataclass

from benchmarks.scale import latencies
from benchmarks.scale.client import Client
from benchmarks.scale.fleet import Fleet
from benchmarks.scale.latencies import Delays
from benchmarks.scale.nodes import POLL_SECONDS, SAMPLE_SECONDS, ports
from benchmarks.scale.processes import Child, Cost, child
from benchmarks.scale.writes import Writes, tally
from kubepace.api.settings import Settings
from kubepace.sandbox import Cluster

NEW_JOBS = 100
MOST_BEHIND = 100
LONGEST_SETTLING = 300.0
# The operator needs a few samples of a job to know its rate.
WARM_UP = 2 * SAMPLE_SECONDS[1]
LONGEST_RESTART = 90.0
TIMER_WINDOW = 3 * POLL_SECONDS


@dataclass(frozen=True, slots=True)
class Steady:
    paced: int
    operator: Cost
    floor: Cost
    writes: Writes


@dataclass(frozen=True, slots=True)
class Answers:
    first_status: Delays
    since_sample: Delays
    since_fetch: Delays


class Trial:
    def __init__(self, cluster: Cluster, client: Client, largest: int) -> None:
        self._cluster, self._client = cluster, client
        endpoints = {node: f"127.0.0.1:{port}" for node, port in ports(largest).items()}
        self._env = cluster.env | {
            "KUBEPACE_KUBELET__ENDPOINTS": json.dumps(endpoints),
            "KUBEPACE_KUBELET__INSECURE_SKIP_TLS_VERIFY": "true",
        }

    def start(self, module: str, *args: object) -> AbstractContextManager[Child]:
        return child(self._cluster.folder, self._env, module, *args)

    def operator(self) -> AbstractContextManager[Child]:
        return self.start("kubepace", "run")

    async def settle(self, operator: Child, new_jobs: int) -> None:
        """Waits until every new job has had a status, and only refreshes are still written."""
        first = last = await tally(self._client)
        while last.at - first.at < LONGEST_SETTLING:
            await asyncio.sleep(POLL_SECONDS)
            operator.check_alive()
            before, last = last, await tally(self._client)
            recent = last.since(before)
            budget = Settings().refreshes_per_second * (recent.seconds + 3)
            is_calm = not recent.others and recent.statuses <= budget
            if is_calm and last.since(first).statuses >= new_jobs:
                return
        print("  The writes did not settle; measuring anyway", flush=True)

    async def steady(self, operator: Child, fleet: Fleet, seconds: float) -> Steady:
        """The floor runs in the same window, so it sees the same events and the same neighbours."""
        with self.start("benchmarks.scale.floor", self._cluster.kubeconfig, fleet.size) as floor:
            await asyncio.gather(floor.ready(), asyncio.sleep(WARM_UP))
            paced = await fleet.count_paced()
            before = await tally(self._client)
            ours, least = await asyncio.gather(
                operator.cost_over(seconds), floor.cost_over(seconds)
            )
            return Steady(paced, ours, least, (await tally(self._client)).since(before))

    async def answers(self, size: int) -> Answers:
        first_status = await latencies.first_statuses(self._client, NEW_JOBS)
        await latencies.remove_probes(self._client)
        return Answers(first_status, *await latencies.resizes(min(size // 5 or 1, MOST_BEHIND)))

    async def restart(self, steady: Cost) -> Writes:
        """The writes of a new operator, until its CPU has come down from reading everything."""
        before = await tally(self._client)
        with self.operator() as operator:
            await operator.ready("Leading")
            while True:
                cost = await operator.cost_over(POLL_SECONDS)
                writes = (await tally(self._client)).since(before)
                # Refreshes show that it is at work, and not merely short of CPU.
                is_calm = writes.statuses and cost.cores < 1.5 * steady.cores + 0.02
                if is_calm or writes.seconds > LONGEST_RESTART:
                    break
            # An operator that is not yet serving would also have written nothing.
            (delay,) = (await latencies.first_statuses(self._client, 1)).seconds
            await latencies.remove_probes(self._client)
        if delay > POLL_SECONDS:
            print(f"  The restarted operator took {delay:.1f} s to serve a new job", flush=True)
        return writes

    async def timers(self, size: int) -> Cost:
        with self.start("benchmarks.scale.timers", size) as timers:
            await timers.ready()
            await asyncio.sleep(POLL_SECONDS)
            return await timers.cost_over(TIMER_WINDOW)
