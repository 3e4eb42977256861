"""One address, with the threads and the back-off that keep its troubles from others."""

import contextvars
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import requests

from kubepace.adapters.connections.back_off import BackOff
from kubepace.adapters.connections.pool import Pool
from kubepace.adapters.connections.reply import Reply
from kubepace.adapters.connections.wire import TRANSPORT_ERRORS, Wire, watched_session
from kubepace.adapters.errors import OutsideError
from kubepace.adapters.fence import require_right_to_act
from kubepace.api.connections import Connection

MAX_REPLY_BYTES = 32 * 2**20
# A client library may log in, call, log in again and call again.
TIMEOUTS_PER_RUN = 4

T = TypeVar("T")


class Endpoint:
    def __init__(self, label: str, url: str, settings: Connection) -> None:
        self.label, self.settings = label, settings
        # A web hook's URL is whole. Others are bases, to which paths are added.
        self.url = url if settings.type == "webhook" else url.rstrip("/")
        self.back_off = BackOff()
        self.session = watched_session()
        self._pool = Pool(label)

    async def call(self, method: str, path: str, login: str | None, **options: Any) -> Reply:
        context = contextvars.copy_context()

        def exchange(wire: Wire) -> Reply:
            # Checked in the thread, since a call may have waited for it longer than a Lease lasts.
            if method != "GET":
                context.run(require_right_to_act)
            return self._exchange(method, path, login, wire, **options)

        return await self._submit(exchange, self.settings.timeout, is_ours=True)

    async def run(self, function: Callable[[], T]) -> T:
        limit = TIMEOUTS_PER_RUN * self.settings.timeout
        return await self._submit(lambda _: function(), limit, is_ours=False)

    def open(self, method: str, path: str, login: str | None, **options: Any) -> requests.Response:
        """Blocks until the headers have come. `login` is the Authorization header."""
        ca_file = self.settings.ca_file
        if ca_file:
            ca_file.stat()  # The error that requests raises does not carry the name.
        return self.session.request(
            method,
            self.url + path,
            timeout=options.pop("timeout", self.settings.timeout),
            verify=str(ca_file) if ca_file else True,
            allow_redirects=False,
            stream=True,
            # A plain header would lose against an entry in ~/.netrc.
            auth=partial(_authorize, login) if login else None,
            **options,
        )

    async def _submit(self, function: Callable[[Wire], T], limit: float, *, is_ours: bool) -> T:
        self.back_off.check()
        attempt = partial(self._attempt, function, limit, is_ours=is_ours)
        return await self._pool.run(attempt, patience=limit + self.settings.timeout)

    def _attempt(self, function: Callable[[Wire], T], limit: float, *, is_ours: bool) -> T:
        self.back_off.check()
        wire = Wire()
        try:
            with wire.watching(limit):
                result = function(wire)
        except TRANSPORT_ERRORS as error:
            failure = wire.failure(self.label, error, sees_all=is_ours)
            self.back_off.failed(str(failure))
            raise failure from None
        except OutsideError as error:
            # One tenant's oversized reply must not rest the connection for all.
            if not is_ours:
                self.back_off.failed(str(error))
            raise
        self.back_off.succeeded()
        return result

    def _exchange(
        self, method: str, path: str, login: str | None, wire: Wire, **options: Any
    ) -> Reply:
        with self.open(method, path, login, **options) as response:
            body = bytearray()
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise OutsideError(f"{self.label} sent more than 32 MiB")
            # A reply without a length seems complete when it is cut.
            if wire.is_cut:
                raise TimeoutError
            return Reply(response.status_code, bytes(body), response.headers)


def _authorize(login: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = login
    return request
