"""A client of Monasca, OpenStack's metrics service: it reads samples, and posts measurements.

Start with `MonascaClient`. Its calls go through python-monascaclient, which comes with the
`monasca` extra and is loaded on first use. Monasca's queries have no escapes, so a name that would
change their meaning is refused.

Monasca knows a container's CPU counters only as series of samples, which `CpuCounters` adds up. A
series is one set of dimensions, so one name on one host. Containers that follow each other there
share it, and each counts from zero.
"""

import math
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import median_high
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import AwareDatetime, BaseModel, FiniteFloat, TypeAdapter, ValidationError

from kubepace.api.base import Json
from kubepace.api.units import format_time
from kubepace.clients.connections import Server
from kubepace.clients.http import CircuitBreaker
from kubepace.clients.login import KeystoneLogin
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TransientError
from kubepace.common.samples import Usage

if TYPE_CHECKING:
    from kubepace.clients.monasca_library import Library

USER_TIME = "container.cpu.user_time"
SYSTEM_TIME = "container.cpu.system_time"
RESIDENT_MEMORY = "container.mem.rss"
TICKS_PER_SECOND = 100
CLOCK_SLACK = 3.0
"""How much earlier than `since` a container may seem to have begun, and still count."""
SAME_ROUND = 1.0
"""An agent stamps the two counters of one round up to this far apart."""
# Each try after a refused login or token costs a login, and Keystone may lock the user.
LOGIN_BACKOFF = Backoff(first=1, longest=60)
# Series are named in the URL, and gunicorn refuses a request line of more than 4094 bytes.
CHARACTERS_PER_QUERY = 3000
PAGE_SIZE = 10_000
MAX_REQUESTS = 80
"""This is enough for 200,000 samples, which is 69 days of one series at 30 s."""
MAX_NAME_LENGTH = 255
_RESERVED = '<>={},"\\;&|'

T = TypeVar("T")
SeriesKey = tuple[tuple[str, str], ...]
Point = tuple[float, float]
Series = Mapping[SeriesKey, Sequence[Point]]
Dimensions = Mapping[str, str | tuple[str, ...]]
"""The dimensions that pick out series. A tuple matches any of its values."""


class RefusedError(TransientError):
    """Monasca or Keystone refused a call. It starts no back-off, since others may succeed."""


class BadRequestError(RefusedError):
    """Monasca will never take this query or batch."""


class UnauthorizedError(RefusedError):
    """Keystone refused the login, or Monasca refused a fresh token."""


class _CarriedError(Exception):
    """Takes a refusal out of `Server.run`, where a TransientError would start the back-off."""

    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


@dataclass(frozen=True, slots=True)
class _SeriesTotal:
    """The running total of one series up to some sample, in ticks."""

    at: float
    user: float
    system: float
    began_in_time: bool
    samples_since: int
    """How many samples the present container has at or after `since`."""
    ended: float = 0.0
    """What the earlier containers that count have used."""
    ended_at: float | None = None

    @property
    def counted(self) -> tuple[float | None, float]:
        """The time of the newest sample that counts, and the total by then."""
        if self.began_in_time and self.samples_since:
            return self.at, self.ended + self.user + self.system
        return self.ended_at, self.ended


@dataclass(frozen=True, slots=True)
class CpuCounters:
    """The CPU time of the containers that began at or after `since`, and where to read on."""

    dimensions: SeriesKey
    since: float
    read_from: float
    """Samples before this are settled. Later ones are read again, since some arrive late."""
    settled: tuple[tuple[SeriesKey, _SeriesTotal], ...] = ()
    usage: Usage | None = None

    def advanced(self, user: Series, system: Series, settle_before: float) -> "CpuCounters":
        """Add all samples from `read_from` on, which must come oldest first."""
        read_from = max(self.read_from, settle_before)
        settled, totals = dict(self.settled), dict(self.settled)
        for key, points in user.items():
            for at, ticks in points:
                system_ticks = value_in_same_round(system.get(key, ()), at)
                totals[key] = _add(totals.get(key), at, ticks, system_ticks, self.since)
                if at < read_from:
                    settled[key] = totals[key]
        counted = [totals[key].counted for key in sorted(totals)]
        times = [at for at, _ in counted if at is not None]
        seconds = sum(ticks for _, ticks in counted) / TICKS_PER_SECOND
        return replace(
            self,
            read_from=read_from,
            settled=tuple(sorted(settled.items())),
            usage=Usage(max(times), seconds) if times else None,
        )


class MonascaClient:
    """The calls to one Monasca. Every failure is a TransientError."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._current: tuple[KeystoneLogin, Library] | None = None
        """The logged-in library, which is built again when the credentials change."""
        # Reading and writing back off apart, since a user's roles may allow only one of them.
        self._breakers: dict[tuple[str, KeystoneLogin], CircuitBreaker] = {}
        self._recent = max(300.0, 10 * server.settings.sample_period)
        """How late a sample may arrive, and how long a live series may be silent."""

    async def cpu_time(
        self, dimensions: Mapping[str, str], since: float, before: CpuCounters | None
    ) -> CpuCounters:
        """Add up the CPU time of a job. Given its last answer, it reads only recent samples."""
        if not dimensions:
            raise TransientError("CPU time from Monasca needs dimensions that pick out the job")
        key = tuple(sorted(dimensions.items()))
        if before is None or (before.dimensions, before.since) != (key, since):
            # Samples from before `since` give away the containers that began earlier.
            before = CpuCounters(key, since, read_from=since - self._recent)
        user = await self.history(USER_TIME, dimensions, before.read_from)
        if not user:
            return before
        start = before.read_from - SAME_ROUND
        system = await self.history(SYSTEM_TIME, dimensions, start)
        # This is measured from the newest sample, so that an agent's backlog is not passed over.
        newest = min(time.time(), max(points[-1][0] for points in user.values()))
        return before.advanced(user, system, settle_before=newest - self._recent)

    async def latest(
        self, metric: str, dimensions: Mapping[str, str], since: float
    ) -> tuple[float, float] | None:
        """Return the time and value of the newest sample, if there is one at or after `since`."""
        recently = max(since, time.time() - self._recent)
        series = await self.history(metric, dimensions, recently)
        if not series and since < recently:
            series = await self.history(metric, dimensions, since)
        if len(series) > 1:
            raise TransientError(
                f"{len(series)} series of {metric} match; add dimensions that pick out one"
            )
        return next((points[-1] for points in series.values()), None)

    async def history(self, metric: str, dimensions: Dimensions, start: float) -> Series:
        """Read the samples from `start` on, oldest first.

        Monasca's `next` link cannot be followed, and on InfluxDB its offset skips samples when
        several series match. So a span of time that overflows a page is split, and read again.
        """
        _check("metric name", metric, _RESERVED + "() ")
        check_dimensions(dimensions)
        found: defaultdict[SeriesKey, dict[float, float]] = defaultdict(dict)
        spans: list[tuple[int, int | None]] = [(math.floor(start), None)]
        for _ in range(MAX_REQUESTS):
            first, end = spans.pop()
            page, overflowed = await self._read_page(metric, dimensions, first, end)
            if overflowed and page:
                middle = max(first + 1, math.floor(median_high(at for _, (at, _) in page)))
                if middle == end:
                    break
                spans += [(middle, end), (first, middle)]
                continue
            for key, (at, value) in page:
                if at >= start:
                    found[key][at] = value
            if not spans:
                return {key: sorted(points.items()) for key, points in found.items()}
        raise TransientError(
            f"too many samples of {metric} match; add dimensions that pick out fewer"
        )

    async def post(self, batch: list[Json]) -> None:
        await self._call("write", lambda library: library.post(batch))

    async def _read_page(
        self, metric: str, dimensions: Dimensions, first: int, end: int | None
    ) -> tuple[list[tuple[SeriesKey, Point]], bool]:
        query: Json = {"name": metric, "group_by": "*", "limit": PAGE_SIZE}
        query["start_time"] = format_time(first)
        if dimensions:
            query["dimensions"] = {k: "|".join(_alternatives(v)) for k, v in dimensions.items()}
        if end is not None:
            query["end_time"] = format_time(end)
        reply, overflowed = await self._call("read", lambda library: library.measurements(query))
        try:
            elements = _ELEMENTS.validate_python(reply)
        except ValidationError:
            raise TransientError(f"Monasca's samples of {metric} are malformed") from None
        page: list[tuple[SeriesKey, Point]] = []
        for element in elements:
            # InfluxDB pads a series with the dimensions that only others have.
            key = tuple(sorted(pair for pair in element.dimensions.items() if pair[1]))
            page += [(key, (at.timestamp(), value)) for at, value, _ in element.measurements]
        return page, overflowed

    async def _call(self, access: str, function: Callable[["Library"], T]) -> T:
        login = await self._server.keystone()
        breaker = self._breakers.setdefault((access, login), CircuitBreaker(LOGIN_BACKOFF))

        def check_breaker() -> None:
            if breaker.is_open:
                raise UnauthorizedError(breaker.cause)

        def call_now() -> T:
            try:
                # Calls may have been waiting for a thread when the first was refused.
                check_breaker()
                result = function(self._library(login))
            except RefusedError as refusal:
                if isinstance(refusal, UnauthorizedError):
                    breaker.failed(str(refusal))
                raise _CarriedError(refusal) from None
            breaker.succeeded()
            return result

        check_breaker()
        try:
            return await self._server.run(call_now)
        except _CarriedError as carried:
            raise carried.refusal from None

    def _library(self, login: KeystoneLogin) -> "Library":
        with self._lock:
            if self._current is None or self._current[0] != login:
                try:
                    from kubepace.clients.monasca_library import Library
                except ImportError:
                    raise TransientError(
                        f"connection {self._server.name} needs python-monascaclient; "
                        "install it with: pip install 'kubepace[monasca]'"
                    ) from None
                self._current = login, Library(self._server, login)
            return self._current[1]


@cache
def monasca_for(server: Server) -> MonascaClient:
    """Return the one client of a server, so that all its users share a token."""
    return MonascaClient(server)


def check_dimensions(dimensions: Dimensions) -> None:
    for key, value in dimensions.items():
        _check("dimension name", key, _RESERVED + ":")
        if key.startswith("_"):
            raise TransientError(f"the Monasca dimension name {key!r} must not begin with _")
        for each in _alternatives(value) or ("",):
            _check("dimension value", each, _RESERVED)


def _alternatives(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _check(what: str, text: str, barred: str) -> None:
    # An empty value would match every series.
    if not 0 < len(text) <= MAX_NAME_LENGTH:
        raise TransientError(f"a Monasca {what} must have 1 to {MAX_NAME_LENGTH} characters")
    for character in text:
        if character in barred or not character.isprintable():
            raise TransientError(f"the Monasca {what} {text!r} must not contain {character!r}")


class _Element(BaseModel):
    dimensions: dict[str, str]
    measurements: list[tuple[AwareDatetime, FiniteFloat, Any]]


_ELEMENTS = TypeAdapter(list[_Element])


def value_in_same_round(points: Sequence[Point], at: float) -> float | None:
    """Return the sample that the agent took together with another metric's at `at`."""
    after = bisect_left(points, at, key=lambda point: point[0])
    near = [(abs(time - at), value) for time, value in points[max(0, after - 1) : after + 1]]
    distance, value = min(near, default=(SAME_ROUND, 0.0))
    return value if distance < SAME_ROUND else None


def _add(
    last: _SeriesTotal | None, at: float, user: float, system: float | None, since: float
) -> _SeriesTotal:
    earliest, is_since = since - CLOCK_SLACK, int(at >= since)
    if last is None or user < last.user or (system is not None and system < last.system):
        ended_at, ended = last.counted if last else (None, 0.0)
        return _SeriesTotal(at, user, system or 0.0, at >= earliest, is_since, ended, ended_at)
    # A fast container can pass a slow one's last value before it is first sampled, so that no
    # drop is seen. Its first two samples then point back to a start that is late enough.
    overtook = last.samples_since == 1 and _extrapolated_start(last, at, user) >= earliest
    return replace(
        last,
        at=at,
        user=user,
        system=last.system if system is None else system,
        began_in_time=last.began_in_time or overtook,
        samples_since=last.samples_since + is_since,
    )


def _extrapolated_start(last: _SeriesTotal, at: float, user: float) -> float:
    """Return when the counter was zero, had it always risen as it did since the last sample."""
    if user == last.user:
        return float("-inf")
    return last.at - last.user * (at - last.at) / (user - last.user)
