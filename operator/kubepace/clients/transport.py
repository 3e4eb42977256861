"""Runs blocking `requests` calls in threads, and cuts them off when their time is up.

The timeout of requests holds for each read, so a server that trickles bytes never meets it. A
`CancellableSocket` closes the socket instead. It also knows whether any of the request was sent,
which tells the caller whether the call may have changed something.

Each connection, and each Mesos agent, has its own `ThreadPool`, so a dead server delays no other.
"""

import asyncio
import socket
import ssl
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, ReadTimeoutError
from yarl import URL

from kubepace.common.errors import NotSentError, TransientError
from kubepace.kube.transport import is_direct

TRANSPORT_ERRORS = (OSError, UnicodeError, HTTPError)
THREADS = 4
BACKLOG = 256
T = TypeVar("T")


class CancellableSocket:
    """The socket of the request that a thread is making through a `cancellable_session`."""

    def __init__(self) -> None:
        self.was_used = self.is_cut = False
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    @contextmanager
    def watching(self, limit: float | None = None) -> Iterator[None]:
        """Follow this thread's requests, and cut them off after `limit` seconds."""
        token = _CURRENT.set(self)
        timer = threading.Timer(limit or 0, self.cut)
        timer.daemon = True
        if limit:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
            _CURRENT.reset(token)
            self.release()

    def hold(self, connected: socket.socket) -> None:
        self.release()
        with self._lock:
            # TLS takes over the original, and a closed socket's number is reused, so keep a copy.
            self._socket = socket.socket(fileno=socket.dup(connected.fileno()))
        if self.is_cut:
            self.cut()
            raise TimeoutError

    def release(self) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = None

    def cut(self) -> None:
        with self._lock, suppress(OSError):
            self.is_cut = True
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def failure(
        self, label: str, error: Exception, *, is_only_request: bool = True
    ) -> TransientError:
        kind = NotSentError if is_only_request and not self.was_used else TransientError
        return kind(f"{label} {'timed out' if self.is_cut else _cause(error)}")


_CURRENT: ContextVar[CancellableSocket | None] = ContextVar("cancellable_socket", default=None)


def _cause(error: Exception) -> str:
    """Describe a failure without the text of its exception, which may quote a header."""
    match error:
        case _SocksError():
            return "is behind a SOCKS proxy, which is not supported; name it in NO_PROXY"
        case requests.Timeout() | TimeoutError() | Exception(args=(ReadTimeoutError(), *_)):
            return "timed out"
        case requests.exceptions.SSLError():
            return "has a certificate that is not trusted; set its caFile"
        case requests.ConnectionError() | ConnectionError():
            return "cannot be reached"
        case requests.exceptions.ChunkedEncodingError() | HTTPError():
            return "broke off its reply"
        case OSError(filename=str(filename)):
            return f"cannot read {filename}"
    return f"failed ({type(error).__name__})"


class _Cancellable(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        connected = super()._new_conn()
        if cancellable := _CURRENT.get():
            try:
                cancellable.hold(connected)
            except OSError:
                connected.close()
                raise
        return connected

    def request(self, *arguments: Any, **options: Any) -> None:
        if cancellable := _CURRENT.get():
            if self.sock is None:
                self.connect()
            else:
                cancellable.hold(self.sock)
            cancellable.was_used = True
        super().request(*arguments, **options)


@cache
def _cancellable(plain: type) -> type:
    if issubclass(plain, _Cancellable):
        return plain
    return type(plain.__name__, (_Cancellable, plain), {})


class _SocksError(OSError):
    """A call was to go through a SOCKS proxy."""


def _usable_proxies(url: str, proxies: dict[str, str]) -> dict[str, str]:
    """Apply NO_PROXY again, since requests knows neither loopback nor IPv6 networks."""
    if not (proxy := select_proxy(url, proxies)) or is_direct(URL(url)):
        return {}
    if proxy.lower().startswith("socks"):
        raise _SocksError
    return proxies


class _Adapter(HTTPAdapter):
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls
        if tls:
            self.poolmanager.connection_pool_kw["ssl_context"] = tls

    def cert_verify(self, *arguments: Any, **options: Any) -> None:
        # It would add the roots of requests to those of the context.
        if not self._tls:
            super().cert_verify(*arguments, **options)  # type: ignore[no-untyped-call]

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> Any:
        options["proxies"] = _usable_proxies(str(request.url), options.get("proxies") or {})
        return super().send(request, *arguments, **options)

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _cancellable(pool.ConnectionCls)
        return pool


def cancellable_session(tls: ssl.SSLContext | None = None) -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(tls))
    return session


class ThreadPool:
    """Up to four threads for one server. At most 256 calls wait for them, and further ones fail.

    They are daemons, since the standard pool would hold up the exit for a call that hangs. A thread
    ends when nothing waits, so an idle server holds none.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._threads = 0

    async def run(self, function: Callable[[], T], patience: float) -> T:
        """Wait up to `patience` for a thread, and at least as long again for the result."""
        outcome: Future[T] = Future()
        self._enqueue(function, outcome)
        result = asyncio.wrap_future(outcome)
        try:
            await asyncio.wait([result], timeout=patience)
            if outcome.cancel():
                raise self._too_busy()
            await asyncio.wait([result], timeout=patience)
            if not result.done():
                raise TransientError(f"{self._label} timed out")
            return result.result()
        finally:
            # Cancelling only `result` would act later, and a call given up could still be sent.
            outcome.cancel()
            result.cancel()

    def _enqueue(self, function: Callable[[], T], outcome: Future[T]) -> None:
        with self._lock:
            if len(self._waiting) >= BACKLOG:
                self._waiting = deque(each for each in self._waiting if not each[1].cancelled())
            if len(self._waiting) >= BACKLOG:
                raise self._too_busy()
            if self._threads < THREADS:
                threading.Thread(target=self._work, name=self._label, daemon=True).start()
                self._threads += 1
            self._waiting.append((function, outcome))

    def _too_busy(self) -> NotSentError:
        return NotSentError(f"{self._label} has too many calls waiting")

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                function, outcome = self._waiting.popleft()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)
