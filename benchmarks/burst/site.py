"""A throwaway cluster with stand-in nodes, and an operator that serves the chart's webhook."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import aiohttp
import yaml

from benchmarks.burst.kubelets import Kubelets
from benchmarks.burst.workloads import TEAMS, create_histories
from benchmarks.scale.client import Client, Json
from benchmarks.scale.processes import Child, child
from kubepace.sandbox import Sandbox, throwaway_cluster
from kubepace.sandbox.commands import run

MANIFESTS = Path(__file__).parents[2] / "manifests" / "install.yaml"
WEBHOOK_PORT, METRICS_PORT = 9443, 8080
UNHOOKED = "unhooked"
"""The one namespace whose pods are not sent to the webhook."""

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Site:
    """What a measurement works with."""

    cluster: Sandbox
    client: Client
    kubelets: Kubelets
    operator: Child

    async def metric(self, pattern: str) -> float:
        """The sum of the operator's series whose start matches that pattern."""
        url, timeout = f"http://127.0.0.1:{METRICS_PORT}/metrics", aiohttp.ClientTimeout(120)
        async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True) as response:
            text = await response.text()
        series = (line for line in text.splitlines() if re.match(pattern, line))
        return sum(float(line.rpartition(" ")[2]) for line in series)

    async def wait_for_metric(self, pattern: str, value: int, patience: float = 300.0) -> None:
        async with asyncio.timeout(patience):
            while await self.metric(pattern) != value:  # noqa: ASYNC110
                await asyncio.sleep(1)

    def cpu_seconds(self, program: str) -> float:
        """The CPU time so far of a program of this cluster's control plane."""
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                name, _, flags = (process / "cmdline").read_text().partition("\0")
                if name.endswith(f"/{program}") and str(self.cluster.folder) in flags:
                    fields = (process / "stat").read_text().rpartition(")")[2].split()
                    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        raise RuntimeError(f"{program} is not running")


def on_site(pods: int, measure: Callable[[Site], Awaitable[T]], **settings: object) -> T:
    """Takes one measurement in a new cluster, which has room for that many pods."""
    with throwaway_cluster(nodes=0, backend="sandbox") as cluster, cluster.network():
        assert isinstance(cluster, Sandbox)
        crds = run(sys.executable, "-m", "kubepace", "crds").stdout
        cluster.kubectl("create", "--filename=-", input=crds)
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=3m", "crd", "--all")
        return asyncio.run(_serve(cluster, pods, measure, settings))


async def _serve(
    cluster: Sandbox, pods: int, measure: Callable[[Site], Awaitable[T]], settings: Json
) -> T:
    async with Client(cluster.kubeconfig) as client, asyncio.TaskGroup() as tasks:
        for name in (*TEAMS, UNHOOKED):
            await client.create("namespaces", "", {"metadata": {"name": name}})
        kubelets = Kubelets(client, pods)
        endpoints = {node: f"127.0.0.1:{port}" for node, port in kubelets.ports.items()}
        settings = settings | {
            "kubelet": {"endpoints": endpoints, "insecureSkipTlsVerify": True},
            "monitoring": {"port": METRICS_PORT},
            "planner": {"webhook": await _register_webhook(client)},
        }
        (config := cluster.folder / "config.yaml").write_text(json.dumps(settings))
        with child(cluster.folder, cluster.env, "kubepace", "run", "--config", config) as operator:
            await create_histories(client)
            await kubelets.register()
            serving = tasks.create_task(kubelets.run(cluster.kubeconfig))
            await operator.ready("Leading")
            result = await measure(Site(cluster, client, kubelets, operator))
            operator.check_alive()
            serving.cancel()
            return result


async def _register_webhook(client: Client) -> dict[str, object]:
    """Points the shipped webhook at loopback, and returns the operator's settings for it."""
    shipped = yaml.load_all(MANIFESTS.read_text(), yaml.CSafeLoader)
    (configuration,) = (each for each in shipped if each and "webhooks" in each)
    (webhook,), name = configuration["webhooks"], configuration["metadata"]["name"]
    webhook["clientConfig"] = {"url": f"https://127.0.0.1:{WEBHOOK_PORT}/pods"}
    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [UNHOOKED]}
    webhook["namespaceSelector"] = {"matchExpressions": [others]}
    url = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    await client.call("POST", url, json=configuration)
    await client.create("secrets", "default", {"metadata": {"name": name}})
    return {"configuration": name, "secret": name, "port": WEBHOOK_PORT}
