"""One process that stands in for every kubelet: it serves stats and confirms resizes."""

import asyncio
import random
import ssl
import sys
import time
from collections import defaultdict
from pathlib import Path

from aiohttp import web

from benchmarks.scale.client import UID_LABEL, Client, Json, load_credentials, path
from benchmarks.scale.container import Container, cores_of
from benchmarks.scale.nodes import CONTROL_PORT, ports


class Kubelets:
    def __init__(self, client: Client, pods: int) -> None:
        self._client, self._ports = client, ports(pods)
        self._on_port: dict[int, dict[str, Container]] = defaultdict(dict)

    async def serve(self, kubeconfig: Path) -> None:
        app = web.Application()
        app.add_routes(
            [web.get("/stats/summary", self._summary), web.post("/behind", self._behind)]
        )
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_credentials(tls, kubeconfig)
        await web.TCPSite(runner, "127.0.0.1", CONTROL_PORT).start()
        for port in self._ports.values():
            await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        print("ready", flush=True)
        async with asyncio.TaskGroup() as tasks:
            async for _, pod in self._client.follow(path("pods"), UID_LABEL):
                if pod and pod["status"]["phase"] == "Running" and self._take_in(pod):
                    tasks.create_task(self._confirm(pod))

    def _take_in(self, pod: Json) -> bool:
        """Whether the pod has been resized."""
        containers, uid = (
            self._on_port[self._ports[pod["spec"]["nodeName"]]],
            pod["metadata"]["uid"],
        )
        if uid not in containers:
            containers[uid] = Container(pod)
        cores = cores_of(pod["spec"]["containers"][0])
        if cores == containers[uid].cores:
            return False
        containers[uid].resize(cores, time.time())
        return True

    async def _confirm(self, pod: Json) -> None:
        resources = pod["spec"]["containers"][0]["resources"]
        granted = {"resources": resources, "allocatedResources": resources["requests"]}
        status = {
            "observedGeneration": pod["metadata"]["generation"],
            "containerStatuses": [pod["status"]["containerStatuses"][0] | granted],
        }
        await self._client.set_status("pods", pod, status)

    async def _summary(self, request: web.Request) -> web.Response:
        assert request.transport is not None
        now, port = time.time(), request.transport.get_extra_info("sockname")[1]
        pods = ",".join(container.entry(now) for container in self._on_port[port].values())
        return web.Response(
            text=f'{{"node":{{}},"pods":[{pods}]}}', content_type="application/json"
        )

    async def _behind(self, request: web.Request) -> web.Response:
        """Puts some jobs behind, and answers with the times of their samples and resizes."""
        order = await request.json()
        everyone = [each for node in self._on_port.values() for each in node.values()]
        chosen = random.sample([each for each in everyone if not each.behind_at], order["count"])
        for container in chosen:
            container.fall_behind(order["cpuSeconds"])
        for _ in range(order["patience"]):
            await asyncio.sleep(1)
            if all(each.resized_at for each in chosen):
                break
        return web.json_response([(c.behind_at, c.served_at, c.resized_at) for c in chosen])


async def main(kubeconfig: Path, pods: int) -> None:
    async with Client(kubeconfig) as client:
        await Kubelets(client, pods).serve(kubeconfig)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
