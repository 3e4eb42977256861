"""Creates many labelled Jobs at once, and follows each pod until it is released or held."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.burst.site import Site
from benchmarks.burst.workloads import for_each, labelled_job, team_of
from benchmarks.scale.client import Json, path
from benchmarks.scale.latencies import Delays
from kubepace.api.names import HOLD_REASON_ANNOTATION, RELEASE_CAUSE_ANNOTATION
from kubepace.planner.policy.gate import has_gate

WRITERS = 16
PLANNED_EVERY = 3
# The measurement ends if no pod has been created, released or held for this long.
JAMMED_SECONDS = 120.0
RELEASED, HELD = "released", "held"
UNPLANNED, MISSED, WAITING = "released with no plan", "missed by the webhook", "still waiting"


@dataclass(frozen=True, slots=True)
class Burst:
    """The result of one burst. Its times count from the creation of the first Job."""

    created_in: float
    settled_in: float
    at_gate: Delays
    outcomes: Counter[str]
    """The pods by what became of them. Any but `RELEASED` and `HELD` is a failure."""
    operator_cpu: float
    controller_manager_cpu: float
    calls: float
    reconciles: float


class _Pods:
    """When each Job's pod was created, and when and how its wait for a decision ended."""

    def __init__(self) -> None:
        self.created_at: dict[str, float] = {}
        self.settled_at: dict[str, float] = {}
        self.outcomes: dict[str, str] = {}
        self.changed = asyncio.Event()

    def see(self, pod: Json) -> None:
        meta, is_gated = pod["metadata"], has_gate(pod["spec"])
        job, annotations = meta["ownerReferences"][0]["name"], meta.get("annotations", {})
        if job not in self.created_at:
            self.created_at[job] = time.monotonic()
            self.outcomes[job] = WAITING if is_gated else MISSED
        if self.outcomes[job] != MISSED and not is_gated:
            self.outcomes[job] = annotations.get(RELEASE_CAUSE_ANNOTATION, RELEASED)
        elif HOLD_REASON_ANNOTATION in annotations:
            self.outcomes[job] = HELD
        if self.outcomes[job] != WAITING and job not in self.settled_at:
            self.settled_at[job] = time.monotonic()
            self.changed.set()


async def measure_burst(site: Site, jobs: int) -> Burst:
    async def create(index: int) -> None:
        start = "Now" if index % PLANNED_EVERY else "Planned"
        await site.client.create("jobs", team_of(index), labelled_job(index, start))

    pods = _Pods()
    site.kubelets.on_pod = pods.see
    before, began = await _costs(site), time.monotonic()
    await for_each(range(jobs), create, WRITERS)
    with suppress(TimeoutError):
        while len(pods.settled_at) < jobs:
            pods.changed.clear()
            await asyncio.wait_for(pods.changed.wait(), JAMMED_SECONDS)
    ended = time.monotonic()
    costs = [now - then for now, then in zip(await _costs(site), before, strict=True)]
    async for page in site.client.pages(path("deadlinejobs")):
        for item in page["items"]:
            if any(
                d["reason"] == "NotPlanned" for d in item.get("status", {}).get("decisions", ())
            ):
                pods.outcomes[item["spec"]["jobRef"]["name"]] = UNPLANNED
    return Burst(
        max(pods.created_at.values()) - began,
        ended - began,
        Delays([pods.settled_at.get(job, ended) - at for job, at in pods.created_at.items()]),
        Counter(pods.outcomes.get(f"job{index}", WAITING) for index in range(jobs)),
        *costs,
    )


async def _costs(site: Site) -> list[float]:
    return [
        site.operator.cpu_seconds(),
        site.cpu_seconds("kube-controller-manager"),
        await site.metric('kubepace_outside_calls_total{result="ok",system="kubernetes"}'),
        await site.metric("kubepace_reconcile_seconds_count"),
    ]
