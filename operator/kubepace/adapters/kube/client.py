"""Calls the API server with plain JSON, since building the client's models costs too much."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from kubepace.adapters.errors import OutsideError, describe
from kubepace.adapters.fence import require_right_to_act
from kubepace.adapters.kube.credentials import Credentials
from kubepace.adapters.metrics import counted
from kubepace.api.base import Json
from kubepace.api.names import FIELD_MANAGER

TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)
# The server ends each watch after this long, so a silent connection is noticed soon after.
WATCH_SECONDS = 20
WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=WATCH_SECONDS + 5)
PAGE_SIZE = 500

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

Query = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str | None = None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        parts = (*(("namespaces", namespace) if namespace else ()), self.plural, *rest)
        return f"/{root}/{self.api_version}/" + "/".join(quote(part, safe="") for part in parts)


PODS = Resource("v1", "pods")
NODES = Resource("v1", "nodes")
EVENTS = Resource("v1", "events")
LIMIT_RANGES = Resource("v1", "limitranges")
QUOTAS = Resource("v1", "resourcequotas")
JOBS = Resource("batch/v1", "jobs")


class ApiError(OutsideError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_refusal(self) -> bool:
        """The server understood, and would answer the same request in the same way."""
        return self.code in (400, 403, 405, 413, 422)


class _Identity(msgspec.Struct):
    uid: str


class _Identified(msgspec.Struct):
    metadata: _Identity


class _Identities(msgspec.Struct):
    metadata: Json
    items: list[_Identified] | None = None


class Kube:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._host = credentials.server
        self._session = credentials.api_session()

    async def close(self) -> None:
        await self._session.close()

    async def read(self, path: str, query: Query | None = None) -> bytes:
        async with self._request("GET", path, params=query) as response:
            return await response.read()

    async def get(self, path: str, query: Query | None = None) -> Json:
        body: Json = json.loads(await self.read(path, query))
        return body

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def pages(self, path: str, query: Query | None = None) -> AsyncIterator[Json]:
        params = {**(query or {}), "limit": str(PAGE_SIZE)}
        while True:
            async with self._request("GET", path, params=params) as response:
                page = json.loads(await response.read())
            page["items"] = page.get("items") or []
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    async def uids(self, path: str, query: Query) -> set[str]:
        """Of all that a list holds, for a fraction of the work of reading it."""
        found: set[str] = set()
        params = {**query, "limit": str(PAGE_SIZE)}
        headers = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        while True:
            async with self._request("GET", path, params=params, headers=headers) as response:
                page = msgspec.json.decode(await response.read(), type=_Identities)
            found.update(item.metadata.uid for item in page.items or ())
            if not (token := page.metadata.get("continue")):
                return found
            params["continue"] = token

    async def watch(self, path: str, query: Query, since: str) -> AsyncIterator[Json]:
        params = {
            **query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with self._request("GET", path, params=params, timeout=WATCH_TIMEOUT) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"].get("message", ""))
                    yield event

    async def create(self, path: str, body: Json) -> Json:
        return await self._write("POST", path, body, "application/json")

    async def replace(self, path: str, body: Json) -> Json:
        return await self._write("PUT", path, body, "application/json")

    async def patch(self, path: str, patch: Json | list[Json], kind: str = MERGE_PATCH) -> Json:
        return await self._write("PATCH", path, patch, kind)

    async def delete(self, path: str, uid: str, version: str | None = None) -> None:
        """Leaves alone an object that was made again under the same name, or is past `version`."""
        expected = {"uid": uid} | ({"resourceVersion": version} if version else {})
        try:
            await self._write("DELETE", path, {"preconditions": expected}, "application/json")
        except ApiError as error:
            if error.code not in (404, 409):
                raise

    async def _write(self, method: str, path: str, body: Json | list[Json], kind: str) -> Json:
        require_right_to_act()
        # Without strict validation, a misspelt field in a user's template would be dropped unseen.
        params = {"fieldManager": FIELD_MANAGER}
        params |= {"fieldValidation": "Strict"} if method == "POST" else {}
        headers, data = {"Content-Type": kind}, json.dumps(body, allow_nan=False)
        async with self._request(method, path, params=params, headers=headers, data=data) as reply:
            written: Json = json.loads(await reply.read())
            return written

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout = TIMEOUT, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        with counted("kubernetes") as call:
            try:
                async with self._session.request(
                    method, self._host + path, timeout=timeout, allow_redirects=False, **options
                ) as response:
                    call.status = response.status
                    if response.status >= 300:
                        body = await response.text(errors="replace")
                        raise ApiError(response.status, _message(body))
                    yield response
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise OutsideError(f"the API server did not answer: {describe(error)}") from error


def _message(body: str) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.strip()[:200]


def is_older(candidate: Json, known: Json) -> bool:
    """Lets the answer to a write go into a cache ahead of the watch that will repeat it."""
    return int(candidate["metadata"]["resourceVersion"]) < int(known["metadata"]["resourceVersion"])
