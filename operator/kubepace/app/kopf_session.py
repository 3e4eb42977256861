"""The HTTP session that kopf is given. Its lists and watches go through our own client.

kopf decodes a page or an event in one piece, and exits if that fails. It also reopens a watch
without a pause. So it gets only objects that are within the limits, and failures only after a wait.

kopf spends a task and several times the cost of decoding on each event. So a change of a resource
that is cached already, which is mostly the echo of our own write, goes straight to the cache.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from kubepace.api.base import Json
from kubepace.common.errors import TransientError
from kubepace.kube.client import ApiBackoff, ApiError, KubeClient
from kubepace.kube.objects import pick

logger = logging.getLogger(__name__)

OnFailure = Callable[[TransientError, float], None]
"""A callback that gets a failure, and the pause that follows it."""
OnModified = Callable[[str, Json], bool]
"""A callback that is offered a plural and a changed object, and says whether it has taken it."""

_LIST_AGAIN = b'{"type": "ERROR", "object": {"code": 410}}\n'


class KopfSession:
    """A substitute for `aiohttp.ClientSession`, with only the methods that kopf uses."""

    def __init__(self, kube: KubeClient, on_failure: OnFailure, on_modified: OnModified) -> None:
        self._on_failure, self._on_modified = on_failure, on_modified
        self._kube, self._session = kube, kube.credentials.api_session()
        self.headers = self._session.headers
        self._backoffs: dict[str, ApiBackoff] = {}

    @property
    def closed(self) -> bool:
        return self._session.closed

    async def close(self) -> None:
        await self._session.close()

    async def request(self, method: str, url: str, **options: Any) -> object:
        target = URL(url.removeprefix(self._kube.credentials.server))
        if "watch" not in target.query and "limit" not in target.query:
            return await self._session.request(method, url, **options)
        backoff = self._backoffs.setdefault(target.path, ApiBackoff())
        return _Response(self._kube, target, backoff, self._on_failure, self._on_modified)


class _Response:
    """A substitute for `aiohttp.ClientResponse`. The call is made when it is read."""

    status = 200

    def __init__(
        self,
        kube: KubeClient,
        target: URL,
        backoff: ApiBackoff,
        on_failure: OnFailure,
        on_modified: OnModified,
    ) -> None:
        self._on_modified = partial(on_modified, target.name)
        self._kube, self._backoff, self._on_failure = kube, backoff, on_failure
        self._path, self._query = target.path, dict(target.query)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The connection is closed with the generator that reads it."""

    @property
    def content(self) -> Self:
        return self

    async def json(self) -> Json:
        try:
            return await self._kube.page(self._path, self._query)
        except TransientError as error:
            if isinstance(error, ApiError) and error.code == 404:
                raise
            await self._wait(error)
            # On this error, kopf begins its list again.
            raise aiohttp.ClientConnectionError(str(error)) from error

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        events = self._kube.watch(self._path, self._query, self._query["resourceVersion"])
        taken: Json | None = None
        # An object can leave the selector and come back, and must not overtake its own deletion.
        left: set[str] = set()
        try:
            async with aclosing(events):
                async for event in events:
                    kind, body = event["type"], event["object"]
                    body["metadata"].pop("managedFields", None)
                    if kind == "DELETED":
                        left.add(body["metadata"]["uid"])
                    is_change = kind == "MODIFIED" and body["metadata"]["uid"] not in left
                    if is_change and self._on_modified(body):
                        taken = event
                    else:
                        taken = None
                        yield _line(event)
            self._backoff.reset()
        except TransientError as error:
            await self._wait(error)
            if isinstance(error, ApiError) and error.code != 429:
                yield _LIST_AGAIN
                return
        if taken:
            # kopf starts its next watch from the last version that it has seen.
            metadata = pick(taken["object"]["metadata"], "resourceVersion")
            yield _line({"type": "BOOKMARK", "object": {"metadata": metadata}})

    async def _wait(self, error: TransientError) -> None:
        pause = self._backoff.after(error)
        if not (isinstance(error, ApiError) and error.code == 410):
            logger.warning("Watching %s: trying again: %s", self._path, error)
            self._on_failure(error, pause)
        await asyncio.sleep(pause)


def _line(event: Json) -> bytes:
    return msgspec.json.encode(event) + b"\n"
