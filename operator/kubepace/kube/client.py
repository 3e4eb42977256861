"""A thin, asynchronous client of the Kubernetes API server.

It works with plain JSON, since building the official client's models costs too much CPU. Every call
has a timeout, and every write first checks that this replica still leads. A failure is a
TransientError, or an ApiError if the server answered.
"""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar
from urllib.parse import quote

import aiohttp

from kubepace.api.base import API_VERSION, Json
from kubepace.api.names import FIELD_MANAGER
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TransientError, describe
from kubepace.common.fencing import require_leader
from kubepace.common.metrics import count_call
from kubepace.kube.auth import Credentials
from kubepace.kube.objects import decode, decode_event, decode_uids

TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)
# The server ends each watch after this long, so a silent connection is noticed soon after.
WATCH_SECONDS = 20
WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=WATCH_SECONDS + 5)
# A watch that ends sooner has failed, and proves nothing about a cache.
SHORTEST_WATCH = 1.0
PAGE_SIZE = 500
MAX_PAGE_BYTES = 16 * 2**20
RETRY = Backoff(first=0.25, longest=5.0)
# A call waits out `Retry-After` for this long in all. A longer wait is left to its caller.
THROTTLED_SECONDS = 5.0
LONGEST_RETRY_AFTER = 300.0

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

Query = Mapping[str, str]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Resource:
    """One resource of the API, such as `batch/v1` `jobs`. It builds the paths of its objects."""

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
CONFIG_MAPS = Resource("v1", "configmaps")
NAMESPACES = Resource("v1", "namespaces")
JOBS = Resource("batch/v1", "jobs")
CRON_JOBS = Resource("batch/v1", "cronjobs")
DEADLINE_JOBS = Resource(API_VERSION, "deadlinejobs")
PACING_POLICIES = Resource(API_VERSION, "pacingpolicies")
WORKFLOW_HISTORIES = Resource(API_VERSION, "workflowhistories")
SAVINGS_REPORTS = Resource(API_VERSION, "savingsreports")
BANDWIDTH_REPORTS = Resource(API_VERSION, "bandwidthreports")


class ApiError(TransientError):
    """An error status from the API server, with any `Retry-After` in seconds."""

    def __init__(self, code: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether the server understood the request, and would refuse it again."""
        return self.code in (400, 403, 405, 413, 422)


async def retry_on_conflict(
    read_and_write: Callable[[], Awaitable[T]], tries: int, backoff: Backoff | None = None
) -> T:
    """Repeat a read and its write while another writer comes between them, by default at once."""
    for failures in range(1, tries):
        try:
            return await read_and_write()
        except ApiError as error:
            if error.code != 409:
                raise
        if backoff:
            await asyncio.sleep(backoff.jittered(failures))
    return await read_and_write()


def retry_after_of(error: Exception) -> float:
    """Return the seconds for which the API server has asked to be left alone."""
    return error.retry_after if isinstance(error, ApiError) else 0.0


class ApiBackoff:
    """The growing pauses between the attempts at one list, watch or check."""

    def __init__(self) -> None:
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def after(self, error: Exception) -> float:
        """Count a failure, and return the seconds to wait, which honour any `Retry-After`."""
        self._failures += 1
        return max(RETRY.jittered(self._failures), retry_after_of(error))


class KubeClient:
    """The calls to one API server, as one user."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._session = credentials.api_session()
        self._page_sizes: dict[str, int] = {}
        """The reduced page size of each list under way whose objects are large."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def read(self, path: str, query: Query | None = None) -> bytes:
        async with self._request("GET", path, params=query) as response:
            return await response.read()

    async def get(self, path: str, query: Query | None = None) -> Json:
        return decode(await self.read(path, query))

    async def find(self, path: str, uid: str | None = None) -> Json | None:
        """Get an object, or None if it is missing or has another UID than the one given."""
        try:
            found = await self.get(path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return found if uid is None or found["metadata"]["uid"] == uid else None

    async def page(
        self,
        path: str,
        query: Query,
        most: int = PAGE_SIZE,
        *,
        decoder: Callable[[bytes], Json] = decode,
        **options: Any,
    ) -> Json:
        """Get one page of a list. It asks for fewer items if the page would exceed 16 MiB."""
        limit = min(self._page_sizes.pop(path, most), most)
        while True:
            params, body = {**query, "limit": str(limit)}, bytearray()
            async with self._request("GET", path, params=params, **options) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_PAGE_BYTES:
                        break
                else:
                    page = decoder(bytes(body))
                    page["items"] = page.get("items") or []
                    if limit < most and page["metadata"].get("continue"):
                        has_room = len(body) < MAX_PAGE_BYTES // 2
                        self._page_sizes[path] = min(limit * 2, most) if has_room else limit
                    return page
            if limit == 1:
                raise TransientError(f"a page of {path} is larger than {MAX_PAGE_BYTES >> 20} MiB")
            limit = max(limit // 8, 1)

    async def pages(
        self, path: str, query: Query | None = None, **options: Any
    ) -> AsyncIterator[Json]:
        params = dict(query or {})
        while True:
            page = await self.page(path, params, **options)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    async def uids(self, path: str, query: Query) -> set[str]:
        """List only the UIDs of the objects, which is much cheaper than a full list."""
        headers = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        pages = self.pages(path, query, headers=headers, decoder=decode_uids)
        return {item["metadata"]["uid"] async for page in pages for item in page["items"]}

    async def watch(self, path: str, query: Query, since: str) -> AsyncGenerator[Json]:
        params = {
            **query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with self._request("GET", path, params=params, timeout=WATCH_TIMEOUT) as response:
            rest, began = b"", time.monotonic()
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    event = decode_event(line)
                    if event["type"] == "ERROR":
                        status = event["object"]
                        details = status.get("details") or {}
                        wait = _parse_retry_after(details.get("retryAfterSeconds"))
                        raise ApiError(status["code"], status.get("message", ""), wait)
                    yield event
            if rest or time.monotonic() - began < SHORTEST_WATCH:
                raise TransientError("the watch was ended early")

    async def create(self, path: str, body: Json) -> Json:
        return await self._write("POST", path, body, "application/json")

    async def replace(self, path: str, body: Json) -> Json:
        return await self._write("PUT", path, body, "application/json")

    async def patch(self, path: str, patch: Json | list[Json], kind: str = MERGE_PATCH) -> Json:
        return await self._write("PATCH", path, patch, kind)

    async def delete(self, path: str, uid: str, version: str | None = None) -> None:
        """Delete an object, unless it is gone, has another UID, or is past `version`."""
        expected = {"uid": uid} | ({"resourceVersion": version} if version else {})
        try:
            await self._write("DELETE", path, {"preconditions": expected}, "application/json")
        except ApiError as error:
            if error.code not in (404, 409):
                raise

    async def _write(self, method: str, path: str, body: Json | list[Json], kind: str) -> Json:
        require_leader()
        # Without strict validation, a misspelt field in a user's template would be dropped unseen.
        params = {"fieldManager": FIELD_MANAGER}
        params |= {"fieldValidation": "Strict"} if method == "POST" else {}
        headers, data = {"Content-Type": kind}, json.dumps(body, allow_nan=False)
        async with self._request(method, path, params=params, headers=headers, data=data) as reply:
            return decode(await reply.read())

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # An eviction gets 429 from a disruption budget, and that is its answer.
        patience = 0.0 if path.endswith("/eviction") else THROTTLED_SECONDS
        async with AsyncExitStack() as stack:
            while True:
                try:
                    response = await stack.enter_async_context(self._send(method, path, **options))
                    break
                except ApiError as error:
                    if error.code != 429 or not 0 < error.retry_after <= patience:
                        raise
                    patience -= error.retry_after
                    await asyncio.sleep(error.retry_after)
                if method != "GET":
                    require_leader()
            yield response

    @asynccontextmanager
    async def _send(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout = TIMEOUT, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = self.credentials.server + path
        with count_call("kubernetes") as call:
            try:
                async with self._session.request(
                    method, url, timeout=timeout, allow_redirects=False, **options
                ) as response:
                    call.status = response.status
                    if response.status >= 300:
                        body = await response.text(errors="replace")
                        wait = _parse_retry_after(response.headers.get("Retry-After"))
                        raise ApiError(response.status, _message(body), wait)
                    yield response
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise TransientError(f"the API server did not answer: {describe(error)}") from error


def _parse_retry_after(retry_after: object) -> float:
    """Read the seconds of `Retry-After`. The API server never gives a date."""
    text = str(retry_after)
    return min(float(text), LONGEST_RETRY_AFTER) if text.isdecimal() else 0.0


def _message(body: str) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return body.strip()[:200]


def is_older(candidate: Json, known: Json) -> bool:
    """Compare versions, so that the answer to a write can be cached ahead of the watch."""
    return int(candidate["metadata"]["resourceVersion"]) < int(known["metadata"]["resourceVersion"])
