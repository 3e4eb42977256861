"""One process that stands in for every kubelet. It serves stats and logs, and confirms resizes."""

import asyncio
import json
import math
import random
import ssl
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from benchmarks.scale.client import Client, Json, path
from benchmarks.scale.layout import ADDRESS, PROGRAMS, all_nodes, namespace_of, stamp
from benchmarks.scale.manifests import PEAK_MEMORY
from kubepace.api.units import parse_time

SAMPLE_SECONDS = (10.0, 18.0)
"""How often a real kubelet's counter moves."""
NOISE_SECONDS = 0.2
LINE_SECONDS, ROWS = 10, 5_000_000


def _template() -> str:
    """Return a pod's entry, with the fields and the indentation of a kubelet on cgroup v2."""
    stall = {"total": "$stalled", "avg10": 0.12, "avg60": 0.11, "avg300": 0.09}
    head, psi = {"time": "%(at)s"}, {"psi": {"full": stall, "some": stall}}
    sizes = dict.fromkeys(("usageBytes", "workingSetBytes", "rssBytes"), "$bytes")
    stats = {
        "startTime": "%(started)s",
        "cpu": head | {"usageNanoCores": "$rate", "usageCoreNanoSeconds": "$used"} | psi,
        "memory": head | sizes | {"pageFaults": 51_234, "majorPageFaults": 12} | psi,
    }
    reference = {"name": "%(name)s", "namespace": "%(namespace)s", "uid": "%(uid)s"}
    entry = {"podRef": reference, "containers": [{"name": "main", **stats}], **stats}
    text = json.dumps(entry, indent=1)
    for number in ("stalled", "bytes", "rate", "used"):
        text = text.replace(f'"${number}"', f"%({number})d")
    return text


_ENTRY = _template()


class Container:
    """The counters of one running container."""

    def __init__(self, namespace: str, pod: str, cores: float, started_at: float) -> None:
        self._cores, self._started_at = cores, started_at
        self._fixed = {
            "name": pod,
            "namespace": namespace,
            "uid": uuid.uuid4(),
            "started": stamp(self._started_at),
            "rate": cores * 1e9,
        }
        self._entry = ""
        self._next = max(time.time() - random.uniform(0, SAMPLE_SECONDS[1]), started_at)

    def entry(self, now: float) -> str:
        """Return its pod's part of /stats/summary."""
        if self._next <= now:
            while self._next <= now:
                at, self._next = self._next, self._next + random.uniform(*SAMPLE_SECONDS)
            # A kubelet cuts its times to whole seconds, but not the counters that go with them.
            seconds = max(at - self._started_at + random.gauss(0, NOISE_SECONDS), 0)
            sample = {
                "at": stamp(at),
                "used": self._cores * seconds * 1e9,
                "stalled": at - self._started_at,
            }
            sample["bytes"] = PEAK_MEMORY * random.uniform(0.98, 1)
            self._entry = _ENTRY % (self._fixed | sample)
        return self._entry


class Kubelets:
    """The kubelets of a fleet of that many jobs, each on its own port."""

    def __init__(self, jobs: int, epoch: float) -> None:
        self._epoch, self._programs = epoch, {each.key: each for each in PROGRAMS}
        self._on_port = {
            node.port: [
                Container(
                    namespace_of(node.copy), each.pod_name(node.copy), each.cores, epoch - each.age
                )
                for each in node.programs
            ]
            for node in all_nodes(jobs)
        }

    async def listen(self, pki: Path) -> None:
        app = web.Application()
        app.router.add_get("/stats/summary", self._summary)
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._log)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # The cluster's CA has issued this certificate for loopback too.
        tls.load_cert_chain(pki / "kube-apiserver.crt", pki / "kube-apiserver.key")
        for port in self._on_port:
            await web.TCPSite(runner, ADDRESS, port, ssl_context=tls).start()

    async def _summary(self, request: web.Request) -> web.Response:
        assert request.transport is not None
        now, port = time.time(), request.transport.get_extra_info("sockname")[1]
        pods = ",".join(container.entry(now) for container in self._on_port[port])
        return web.Response(text=f'{{"pods":[{pods}]}}', content_type="application/json")

    async def _log(self, request: web.Request) -> web.Response:
        program = self._programs[request.match_info["pod"].partition("-")[0]]
        started_at, query = self._epoch - program.age, request.query
        since = parse_time(query["sinceTime"]) if "sinceTime" in query else started_at
        times = range(
            LINE_SECONDS * math.ceil(since / LINE_SECONDS), int(time.time()), LINE_SECONDS
        )
        tail = times[-int(query["tailLines"]) :]
        rows = {at: int(ROWS * (at - started_at) / program.seconds) for at in tail}
        lines = (f"{stamp(at)} INFO Processed {done}/{ROWS} rows\n" for at, done in rows.items())
        return web.Response(text="".join(lines))


async def confirm_resizes(client: Client) -> None:
    # No pod is resized before its watch begins, so the API server is spared a list of them all.
    first = await client.call("GET", path("pods"), params={"limit": "1"})
    async for _, pod in client.watch(path("pods"), first["metadata"]["resourceVersion"]):
        wanted = pod["spec"]["containers"][0]["resources"]
        for status in pod["status"].get("containerStatuses", ()):
            if status["resources"] != wanted:
                granted: Json = {"resources": wanted, "allocatedResources": wanted["requests"]}
                change = {"observedGeneration": pod["metadata"]["generation"]}
                await client.set_status(
                    "pods", pod, change | {"containerStatuses": [status | granted]}
                )


async def main(folder: Path, jobs: int, epoch: float) -> None:
    await Kubelets(jobs, epoch).listen(folder / "pki")
    async with Client(folder / "kubeconfig") as client:
        print("ready", flush=True)
        while True:
            # The API server ends a watch that falls behind, as it may while the fleet grows.
            with suppress(RuntimeError):
                await confirm_resizes(client)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
