"""The floor: watches and keeps the same objects, parses the same stats, and decides nothing."""

import asyncio
import json
import random
import sys
from pathlib import Path

import aiohttp

from benchmarks.scale.client import UID_LABEL, Client, Json, path
from benchmarks.scale.nodes import POLL_SECONDS, ports

WATCHED = {"deadlinejobs": "", "jobs": UID_LABEL, "pods": UID_LABEL}


async def keep(client: Client, plural: str, listed: asyncio.Event) -> None:
    kept: dict[str, Json] = {}
    async for change, item in client.follow(path(plural), WATCHED[plural]):
        if change == "LISTED":
            listed.set()
        elif change == "DELETED":
            kept.pop(item["metadata"]["uid"], None)
        else:
            # No client needs these, and keeping them would flatter the operator.
            item["metadata"].pop("managedFields", None)
            kept[item["metadata"]["uid"]] = item


async def poll(session: aiohttp.ClientSession, port: int) -> None:
    await asyncio.sleep(random.uniform(0, POLL_SECONDS))
    url = f"https://127.0.0.1:{port}/stats/summary?only_cpu_and_memory=true"
    while True:
        async with session.get(url, ssl=False, raise_for_status=True) as response:
            json.loads(await response.read())
        await asyncio.sleep(POLL_SECONDS)


async def main(kubeconfig: Path, pods: int) -> None:
    async with (
        Client(kubeconfig) as client,
        aiohttp.ClientSession() as session,
        asyncio.TaskGroup() as tasks,
    ):
        for port in ports(pods).values():
            tasks.create_task(poll(session, port))
        for plural in WATCHED:
            listed = asyncio.Event()
            tasks.create_task(keep(client, plural, listed))
            await listed.wait()
        print("ready", flush=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
