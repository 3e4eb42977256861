"""Takes every measurement at one size, of a fresh operator with default settings."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.scale import latencies
from benchmarks.scale.client import Client
from benchmarks.scale.fleet import Fleet
from benchmarks.scale.latencies import Delays
from benchmarks.scale.processes import Child, Cost, child

METRICS_PORT = 8080
NEW_JOBS = 200
# The operator needs a few samples of a job, and leaves a minute for a resize to show in them.
FIRST_BLOCK_SECONDS = 70.0
CHECK_SECONDS, LONGEST_START = 5.0, 420.0
# A steady job is reconciled every few minutes, and one that is not every few seconds.
CALM_SECONDS_PER_RECONCILE = 50.0
BUSY_CORES = 0.8
_WRITES = re.compile(
    r'^apiserver_request_total{.*,resource="(deadlinejobs|jobs|pods|events)".*subresource="(\w*)",'
    r'verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*} (\S+)$',
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Counts:
    """What the operator's and the API server's metrics have counted, or their rates a second."""

    reconciles: float
    plans: float
    statuses: float
    other_writes: float

    def rates_since(self, earlier: "Counts", seconds: float) -> "Counts":
        return Counts(
            *((a - b) / seconds for a, b in zip(astuple(self), astuple(earlier), strict=True))
        )


@dataclass(frozen=True, slots=True)
class Result:
    """The measurements at one size."""

    size: int
    start_seconds: float
    start_mebibytes: float
    """The operator's peak memory until it was steady."""
    operator: Cost
    floor: Cost | None
    rates: Counts
    first_status: Delays


class Trial:
    """The processes beside one cluster, whose folder has its kubeconfig."""

    def __init__(self, folder: Path, env: Mapping[str, str], client: Client) -> None:
        self._folder, self._client = folder, client
        self._env = {**env, "KUBEPACE_MONITORING__PORT": str(METRICS_PORT)}

    def start(self, module: str, *args: object) -> AbstractContextManager[Child]:
        return child(self._folder, self._env, module, *args)

    async def pace_first_block(self, fleet: Fleet) -> None:
        await fleet.create_block()
        with self.start("kubepace", "run") as operator:
            await operator.ready("Leading")
            await asyncio.sleep(FIRST_BLOCK_SECONDS)
        await fleet.read_block()

    async def measure(self, size: int, window: float, *, with_floor: bool) -> Result:
        began = time.monotonic()
        with self.start("kubepace", "run") as operator:
            await self._until_steady(operator, size)
            start = time.monotonic() - began, operator.peak_mebibytes()
            with ExitStack() as running:
                children = [operator]
                if with_floor:
                    # It runs in the same window, so it has the same events and neighbours.
                    floor = self.start("benchmarks.scale.floor", self._folder / "kubeconfig", size)
                    children.append(running.enter_context(floor))
                    await children[-1].ready()
                before, began = await self._counts(), time.monotonic()
                ours, *least = await asyncio.gather(*(each.cost_over(window) for each in children))
                rates = (await self._counts()).rates_since(before, time.monotonic() - began)
            first_status = await latencies.first_statuses(self._client, NEW_JOBS)
        await latencies.remove_probes(self._client)
        return Result(size, *start, ours, least[0] if least else None, rates, first_status)

    async def _until_steady(self, operator: Child, size: int) -> None:
        """Wait until each job has been reconciled, a plan is made, and little is left to do."""
        await operator.ready("Leading")
        began, last = time.monotonic(), await self._counts()
        while time.monotonic() - began < LONGEST_START:
            cost = await operator.cost_over(CHECK_SECONDS)
            before, last = last, await self._counts()
            rates = last.rates_since(before, CHECK_SECONDS)
            is_calm = rates.reconciles < 2 + size / CALM_SECONDS_PER_RECONCILE
            is_calm = is_calm and rates.other_writes < 2 and cost.cores < BUSY_CORES
            if is_calm and last.reconciles >= size and last.plans:
                return
        print("  The operator has not settled, and is measured as it is", flush=True)

    async def _counts(self) -> Counts:
        async with aiohttp.request("GET", f"http://127.0.0.1:{METRICS_PORT}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        kinds: Counter[str] = Counter()
        for sample in (each for family in families for each in family.samples):
            if sample.name == "kubepace_reconcile_seconds_count":
                kinds[sample.labels["kind"]] += int(sample.value)
        writes: Counter[str] = Counter()
        for resource, part, count in _WRITES.findall(await self._client.text("GET", "/metrics")):
            writes[f"{resource}/{part}"] += int(float(count))
        statuses = writes.pop("deadlinejobs/status", 0)
        return Counts(kinds["DeadlineJob"], kinds["Planner"], statuses, writes.total())
