"""A stand-in for all kubelets. It registers nodes, starts bound pods, and serves their stats."""

import asyncio
import ssl
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from benchmarks.burst.workloads import CORES
from benchmarks.scale.client import Client, Json, load_credentials, path
from benchmarks.scale.kubelets import Container
from benchmarks.scale.manifests import running_pod_status

PODS_PER_NODE = 50
FIRST_PORT = 20001
HEARTBEAT_SECONDS = 10
_ROOM = {"cpu": "64", "memory": "256Gi", "pods": "110"}
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


class Kubelets:
    """The nodes for that many pods. `on_pod` gets each version of each pod that it sees."""

    def __init__(self, client: Client, pods: int) -> None:
        self._client = client
        self.ports = {f"node{n}": FIRST_PORT + n for n in range(pods // PODS_PER_NODE + 1)}
        self._running: dict[int, dict[str, Container]] = {port: {} for port in self.ports.values()}
        self._starting: set[str] = set()
        self.on_pod: Callable[[Json], None] = lambda _: None

    async def register(self) -> None:
        """Creates the nodes, and waits until the node controller lets them take pods."""
        status = {"capacity": _ROOM, "allocatable": _ROOM, **_READY}
        for name in self.ports:
            metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
            await self._client.create("nodes", "", {"metadata": metadata, "status": status})
            await self._client.call("POST", _LEASES, json={"metadata": {"name": name}})
        tainted = set(self.ports)
        async for _, node in self._client.follow(path("nodes")):
            if node and not node["spec"].get("taints"):
                tainted.discard(node["metadata"]["name"])
            if not tainted:
                return

    async def run(self, kubeconfig: Path) -> None:
        app, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        app.add_routes([web.get("/stats/summary", self._summary)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        load_credentials(tls, kubeconfig)
        try:
            for port in self.ports.values():
                await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
            async with asyncio.TaskGroup() as tasks:
                for name in self.ports:
                    tasks.create_task(self._send_heartbeats(name))
                async for _, pod in self._client.follow(path("pods")):
                    if pod and (status := self._next_status(pod)):
                        tasks.create_task(self._report(pod, status))
                    if pod:
                        self.on_pod(pod)
        finally:
            await runner.cleanup()

    async def _send_heartbeats(self, node: str) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        while True:
            now = datetime.now(UTC).isoformat(timespec="microseconds")
            # The status changes only if a late heartbeat has had the node marked as unreachable.
            for url, patch in (
                (f"{_LEASES}/{node}", {"spec": {"renewTime": now}}),
                (path("nodes", "", node, "status"), {"status": _READY}),
            ):
                await self._client.text("PATCH", url, json=patch, headers=headers)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _next_status(self, pod: Json) -> Json | None:
        """What to report of a pod that has just been bound or resized."""
        if "nodeName" not in pod["spec"]:
            return None
        meta = pod["metadata"]
        uid, phase = meta["uid"], pod["status"]["phase"]
        running = self._running[self.ports[pod["spec"]["nodeName"]]]
        observed = {"observedGeneration": meta["generation"]}
        if phase == "Pending":
            is_new = uid not in self._starting
            self._starting.add(uid)
            return running_pod_status(pod, time.time()) | observed if is_new else None
        self._starting.discard(uid)
        if phase != "Running":
            running.pop(uid, None)
            return None
        (wanted,), (granted,) = pod["spec"]["containers"], pod["status"]["containerStatuses"]
        if uid not in running:
            running[uid] = Container(meta["namespace"], meta["name"], CORES, time.time())
        if wanted["resources"] == granted["resources"]:
            return None
        sizes = {"resources": wanted["resources"]}
        sizes["allocatedResources"] = wanted["resources"]["requests"]
        return observed | {"containerStatuses": [granted | sizes]}

    async def _report(self, pod: Json, status: Json) -> None:
        try:
            await self._client.set_status("pods", pod, status)
        except RuntimeError:
            # A short pod may end before its resize is confirmed.
            if pod["status"]["phase"] == "Pending":
                raise

    async def _summary(self, request: web.Request) -> web.Response:
        assert request.transport is not None
        now, port = time.time(), request.transport.get_extra_info("sockname")[1]
        pods = ",".join(container.entry(now) for container in self._running[port].values())
        return web.json_response(text=f'{{"node":{{}},"pods":[{pods}]}}')
