"""The floor: a client that reads what the operator reads, keeps the objects, and decides nothing.

It has the operator's decoders. It watches each kind once, where the operator may have several
watches of one kind.
"""

import asyncio
import gc
import random
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import aiohttp

from benchmarks.scale import layout
from benchmarks.scale.client import Client, Json, path
from kubepace.kube.kubelet_summary import CPU_AND_MEMORY

WATCHED = ("deadlinejobs", "workhistories", "jobs", "cronjobs", "pods", "nodes", "limitranges")


async def keep(client: Client, plural: str, listed: asyncio.Event) -> None:
    kept: dict[str, Json] = {}
    async for change, item in client.follow(path(plural)):
        if change == "LISTED":
            listed.set()
        elif change == "DELETED":
            kept.pop(item["metadata"]["uid"], None)
        else:
            # No client needs these, and keeping them would flatter the operator.
            item["metadata"].pop("managedFields", None)
            kept[item["metadata"]["uid"]] = item


async def every(seconds: float, poll: Callable[[], Awaitable[None]]) -> None:
    await asyncio.sleep(random.uniform(0, seconds))
    while True:
        await poll()
        await asyncio.sleep(seconds)


async def read_summary(session: aiohttp.ClientSession, port: int) -> None:
    url = f"https://{layout.ADDRESS}:{port}/stats/summary?only_cpu_and_memory=true"
    async with session.get(url, raise_for_status=True) as response:
        CPU_AND_MEMORY.decode(await response.read())


async def read_log(client: Client, namespace: str, pod: str) -> None:
    since = layout.stamp(time.time() - layout.LOG_POLL_SECONDS)
    query = {"timestamps": "true", "tailLines": "500", "sinceTime": since}
    await client.text("GET", path("pods", namespace, pod, "log"), params=query)


async def main(kubeconfig: Path, jobs: int) -> None:
    # The garbage collector would walk the objects again and again, which would raise the floor.
    gc.disable()
    async with (
        Client(kubeconfig) as client,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=client.tls, limit=0)) as session,
        asyncio.TaskGroup() as tasks,
    ):
        for plural in WATCHED:
            listed = asyncio.Event()
            tasks.create_task(keep(client, plural, listed))
            await listed.wait()
        gc.freeze()
        gc.enable()
        for node in layout.all_nodes(jobs):
            tasks.create_task(every(layout.POLL_SECONDS, partial(read_summary, session, node.port)))
            for program in (each for each in node.programs if each.reports_progress):
                pod = layout.namespace_of(node.copy), program.pod_name(node.copy)
                tasks.create_task(every(layout.LOG_POLL_SECONDS, partial(read_log, client, *pod)))
        # The first poll of each kubelet pays for a TLS handshake.
        await asyncio.sleep(layout.POLL_SECONDS)
        print("ready", flush=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
