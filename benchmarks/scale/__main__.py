"""Grows one cluster from size to size, and measures a fresh operator at each."""

import argparse
import asyncio
import os
import resource
import sys
import time

from benchmarks.scale import report
from benchmarks.scale.client import Client
from benchmarks.scale.fleet import Fleet
from benchmarks.scale.layout import BLOCK
from benchmarks.scale.trial import Result, Trial
from kubepace.sandbox import Sandbox, throwaway_cluster
from kubepace.sandbox.commands import run
from kubepace.sandbox.native import ETCD_VARIABLE
from tests.support.debian import unpacked

# This is the period of the slowest task that costs anything, which lists all DeadlineJobs.
WINDOW_SECONDS = 120
ETCD_QUOTA_BYTES = 8 * 2**30


def sizes(text: str) -> list[int]:
    values = sorted({int(each) for each in text.split(",")})
    if any(each < BLOCK or each % BLOCK for each in values):
        raise argparse.ArgumentTypeError(f"each size must be a multiple of {BLOCK}")
    return values


async def measure_all(cluster: Sandbox, sizes: list[int], window: float) -> None:
    results: dict[int, Result] = {}
    async with Client(cluster.kubeconfig) as client:
        epoch = int(time.time())
        trial, fleet = Trial(cluster.folder, cluster.env, client), Fleet(client, epoch)
        with trial.start("benchmarks.scale.kubelets", cluster.folder, sizes[-1], epoch) as kubelets:
            await kubelets.ready()
            await trial.pace_first_block(fleet)
            try:
                for size in sizes:
                    print(f"{size:,} running jobs", flush=True)
                    began = time.monotonic()
                    await fleet.grow(size)
                    report.show("Filled in", f"{time.monotonic() - began:.0f} s")
                    # No target needs the CPU of the smallest fleet, or the floor of the largest.
                    seconds = window / 4 if size == report.SMALL else window
                    results[size] = await trial.measure(
                        size, seconds, with_floor=size <= report.LARGE
                    )
                    kubelets.check_alive()
                    report.show_result(results[size])
            finally:
                report.show_targets(results)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", type=sizes, default=list(report.SIZES), metavar="N,N")
    parser.add_argument(
        "--window",
        type=float,
        default=WINDOW_SECONDS,
        metavar="S",
        help="seconds of steady state to measure at each size (default: %(default)s)",
    )
    options = parser.parse_args()
    # Only with a newer etcd than the sandbox's does the API server answer lists from its cache.
    debian = unpacked("etcd", "etcd-server", suite="forky")
    os.environ[ETCD_VARIABLE] = str(debian / "usr/bin/etcd")
    os.environ["ETCD_QUOTA_BACKEND_BYTES"] = str(ETCD_QUOTA_BYTES)
    # The stand-in has a listener and several connections for each node.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with throwaway_cluster(nodes=0, backend="sandbox") as cluster, cluster.network():
        assert isinstance(cluster, Sandbox)
        # The benchmark writes what they would, at a fraction of their CPU.
        cluster.stop_controllers()
        crds = run(sys.executable, "-m", "kubepace", "crds").stdout
        cluster.kubectl("create", "--filename=-", input=crds)
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        asyncio.run(measure_all(cluster, options.sizes, options.window))


if __name__ == "__main__":
    main()
