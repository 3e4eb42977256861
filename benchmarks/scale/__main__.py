"""Grows one cluster from size to size, and measures a fresh operator at each."""

import argparse
import asyncio
import sys
import time

from benchmarks.scale import latencies, report
from benchmarks.scale.client import Client
from benchmarks.scale.fleet import Fleet, create_namespaces
from benchmarks.scale.trial import Trial
from kubepace.sandbox import Sandbox, throwaway_cluster
from kubepace.sandbox.commands import run

TIMERS_AT = 1000


def numbers(text: str) -> list[int]:
    values = [int(each) for each in text.split(",")]
    if min(values) < 1:
        raise ValueError(text)
    return values


async def measure(trial: Trial, fleet: Fleet, size: int, window: int) -> report.Result:
    print(f"{size:,} running jobs", flush=True)
    began, new_jobs = time.monotonic(), size - fleet.size
    await fleet.grow(size)
    report.show("Created in", f"{time.monotonic() - began:.0f} s")
    began = time.monotonic()
    with trial.operator() as operator:
        await trial.settle(operator, new_jobs)
        report.show("Settled in", f"{time.monotonic() - began:.0f} s")
        steady = await trial.steady(operator, fleet, window)
        report.show_steady(steady)
        answers = await trial.answers(size)
        report.show_answers(answers)
        # The last resizes are still to be confirmed and recorded.
        await asyncio.sleep(2)
    restart = await trial.restart(steady.operator)
    report.show_writes("Writes after a restart", restart)
    if size == TIMERS_AT:
        report.show_cost("A kopf timer per object", await trial.timers(size))
    return report.Result(size, steady, answers, restart)


async def measure_all(cluster: Sandbox, windows: dict[int, int]) -> None:
    async with Client(cluster.kubeconfig) as client:
        trial = Trial(cluster, client, max(windows))
        await create_namespaces(client)
        with trial.start("benchmarks.scale.kubelets", cluster.kubeconfig, max(windows)) as kubelets:
            with trial.operator():
                fleet = Fleet(client, await latencies.first_size(client))
            await kubelets.ready()
            await fleet.add_idle()
            results = []
            for size, window in sorted(windows.items()):
                results.append(await measure(trial, fleet, size, window))
                kubelets.check_alive()
    report.show_targets(results)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", type=numbers, default=[100, 1000, 10000], metavar="N,N")
    parser.add_argument(
        "--windows",
        type=numbers,
        default=[300],
        metavar="S,S",
        help="seconds of steady state to measure: one number, or one for each size (default: 300)",
    )
    options = parser.parse_args()
    if len(options.windows) not in (1, len(options.sizes)):
        parser.error("give one window, or one for each size")
    windows = dict(zip(options.sizes, options.windows * len(options.sizes), strict=False))
    with throwaway_cluster(nodes=0, backend="sandbox") as cluster, cluster.network():
        assert isinstance(cluster, Sandbox)
        # The benchmark writes what they would, at a fraction of their CPU.
        cluster.stop_controllers()
        crds = run(sys.executable, "-m", "kubepace", "crds").stdout
        cluster.kubectl("create", "--filename=-", input=crds)
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        asyncio.run(measure_all(cluster, windows))


if __name__ == "__main__":
    main()
