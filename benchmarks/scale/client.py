"""A bare client of the API server, with the operator's JSON decoder and none of its code."""

import base64
import ssl
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
import yaml

Json = dict[str, Any]

PAGE = 500
_GROUPS = {
    **dict.fromkeys(("deadlinejobs", "workhistories"), "/apis/kubepace.io/v1alpha1"),
    **dict.fromkeys(("jobs", "cronjobs"), "/apis/batch/v1"),
}


def path(plural: str, namespace: str = "", *rest: str) -> str:
    scope = ["namespaces", namespace] if namespace else []
    return "/".join([_GROUPS.get(plural, "/api/v1"), *scope, plural, *rest])


def load_credentials(context: ssl.SSLContext, kubeconfig: Path) -> None:
    user = yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]
    with tempfile.NamedTemporaryFile(dir=kubeconfig.parent) as both:
        both.write(_pem(user, "client-certificate") + _pem(user, "client-key"))
        both.flush()
        context.load_cert_chain(both.name)


def _pem(entry: Json, key: str) -> bytes:
    return Path(entry[key]).read_bytes() if key in entry else base64.b64decode(entry[f"{key}-data"])


class Client:
    def __init__(self, kubeconfig: Path) -> None:
        cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
        self.tls = ssl.create_default_context(
            cadata=_pem(cluster, "certificate-authority").decode()
        )
        load_credentials(self.tls, kubeconfig)
        self._session = aiohttp.ClientSession(
            cluster["server"],
            connector=aiohttp.TCPConnector(ssl=self.tls),
            headers={"Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**20,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def text(self, method: str, url: str, **options: Any) -> str:
        async with self._session.request(method, url, **options) as response:
            body = (await response.read()).decode()
            if not response.ok:
                raise RuntimeError(f"{method} {url}: {response.status} {body}")
            return body

    async def call(self, method: str, url: str, **options: Any) -> Json:
        answer: Json = msgspec.json.decode(await self.text(method, url, **options))
        return answer

    async def create(self, plural: str, namespace: str, body: Json) -> Json:
        return await self.call("POST", path(plural, namespace), json=body)

    async def set_status(self, plural: str, item: Json, status: Json) -> Json:
        meta = item["metadata"]
        return await self.call(
            "PATCH",
            path(plural, meta["namespace"], meta["name"], "status"),
            json={"status": status},
            headers={"Content-Type": "application/merge-patch+json"},
        )

    async def pages(self, url: str, selector: str = "") -> AsyncIterator[Json]:
        query = {"labelSelector": selector, "limit": str(PAGE), "continue": ""}
        while True:
            page = await self.call("GET", url, params=query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def follow(self, url: str, selector: str = "") -> AsyncIterator[tuple[str, Json]]:
        """Lists, yields `LISTED`, and then watches for ever."""
        async for page in self.pages(url, selector):
            version = page["metadata"]["resourceVersion"]
            for item in page["items"]:
                yield "ADDED", item
        yield "LISTED", {}
        async for event in self.watch(url, version, selector):
            yield event

    async def watch(
        self, url: str, version: str, selector: str = ""
    ) -> AsyncIterator[tuple[str, Json]]:
        while True:
            query = {"labelSelector": selector, "watch": "true", "resourceVersion": version}
            async with self._session.get(url, params=query, raise_for_status=True) as response:
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"watching {url}: {event['object']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event["type"], event["object"]
