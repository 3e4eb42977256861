"""Measures a burst of labelled Jobs, the webhook's delay, and the memory that short Jobs leave."""

import argparse
import time
from contextlib import suppress
from functools import partial

from benchmarks.burst.admission import measure_admission
from benchmarks.burst.release import HELD, RELEASED, measure_burst
from benchmarks.burst.rounds import AT_ONCE, memory_after_each
from benchmarks.burst.site import Site, on_site
from benchmarks.scale.latencies import Delays
from kubepace.api.settings import AdoptionSettings

PARTS = ("burst", "webhook", "memory")
ON_TIME = 'kubepace_deadlines_total{result="met"}'


def show(label: str, text: str) -> None:
    print(f"  {label:<44}{text}", flush=True)


def show_target(label: str, value: float, most: float) -> None:
    show(label, f"{value:.2f}, at most {most:g}: {'met' if value <= most else 'MISSED'}")


def show_delays(label: str, delays: Delays) -> None:
    show(label, ", ".join(f"p{p} {delays.percentile(p) * 1000:,.1f} ms" for p in (50, 99)))


async def burst(jobs: int, site: Site) -> None:
    print(f"{jobs:,} labelled Jobs at once", flush=True)
    result = await measure_burst(site, jobs)
    ours, theirs = result.operator_cpu, result.controller_manager_cpu
    show("All pods created after", f"{result.created_in:.1f} s")
    show("All released or held after", f"{result.settled_in:.1f} s")
    show_delays("A pod's wait for that", result.at_gate)
    show("Pods", ", ".join(f"{count:,} {what}" for what, count in result.outcomes.items()))
    show("CPU time", f"operator {ours:.1f} s, kube-controller-manager {theirs:.1f} s")
    show(
        "For each Job",
        f"{result.calls / jobs:.1f} calls, {result.reconciles / jobs:.1f} reconciles",
    )
    show("The operator's memory", f"{site.operator.mebibytes():.0f} MiB")
    show_target("Time, over the Job controller's", result.settled_in / result.created_in, 1.25)
    planned = result.outcomes[RELEASED] + result.outcomes[HELD]
    show_target("Pods that followed no plan", jobs - planned, 0)
    show_target("CPU, over kube-controller-manager's", ours / theirs, 2)


async def webhook(pods: int, site: Site) -> None:
    print(f"{pods:,} pods with the webhook, and as many without", flush=True)
    hooked, plain = await measure_admission(site, pods)
    show_delays("With", hooked)
    show_delays("Without", plain)
    show_target("p99 with, over that without", hooked.percentile(99) / plain.percentile(99), 1.5)


async def memory(rounds: int, jobs: int, site: Site) -> None:
    print(f"{rounds} rounds of {jobs:,} short Jobs", flush=True)
    began, sizes = time.monotonic(), []
    async for size in memory_after_each(site, rounds, jobs):
        sizes.append(size)
        show(f"Round {len(sizes)}, at {time.monotonic() - began:.0f} s", f"{size:.1f} MiB")
    with suppress(TimeoutError):
        # The last outcomes are stored once their savings have been counted.
        await site.wait_for_metric(ON_TIME, rounds * jobs, patience=60)
    show_target("Jobs that were not seen to finish", rounds * jobs - await site.metric(ON_TIME), 0)
    show_target("Memory, over that after 2 rounds", sizes[-1] / sizes[1], 1.1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.burst", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure (default: all)")
    add("--jobs", type=int, default=2000, help="Jobs in the burst (default: 2000)")
    add("--pods", type=int, default=500, help="pods that the webhook is timed on (default: 500)")
    add("--rounds", type=int, default=20, help="rounds of short Jobs (default: 20)")
    add("--round-jobs", type=int, default=1000, help="Jobs in each round (default: 1000)")
    options = parser.parse_args()
    if min(options.jobs, options.pods, options.round_jobs) < 1 or options.rounds < 2:
        parser.error("each count must be at least 1, and --rounds at least 2")
    if "burst" in options.parts:
        on_site(options.jobs, partial(burst, options.jobs))
    if "webhook" in options.parts:
        on_site(2 * options.pods, partial(webhook, options.pods))
    if "memory" in options.parts:
        # Rounds that are smaller than the default limit get a limit in proportion.
        limit = min(options.round_jobs, AdoptionSettings().history_limit)
        rounds = partial(memory, options.rounds, options.round_jobs)
        on_site(AT_ONCE, rounds, adoption={"historyLimit": limit})


if __name__ == "__main__":
    main()
