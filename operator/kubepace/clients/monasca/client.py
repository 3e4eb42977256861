"""A client of Monasca, OpenStack's metrics service: it reads samples, and posts measurements.

Monasca's queries have no escapes, so a name that would change their meaning is refused. The calls
go through python-monascaclient, which comes with the `monasca` extra and is loaded on first use.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from statistics import median_high
from typing import Any

from pydantic import AwareDatetime, BaseModel, FiniteFloat, TypeAdapter, ValidationError

from kubepace.api.units import format_time
from kubepace.clients.connections import Server
from kubepace.clients.monasca.counters import SAME_ROUND, CpuCounters, Point, Series, SeriesKey
from kubepace.clients.monasca.session import Session
from kubepace.common.errors import TransientError

# Series are named in the URL, and gunicorn refuses a request line of more than 4094 bytes.
CHARACTERS_PER_QUERY = 3000

Dimensions = Mapping[str, str | tuple[str, ...]]
"""The dimensions that pick out series. A tuple matches any of its values."""

MAX_NAME_LENGTH = 255
_RESERVED = '<>={},"\\;&|'
PAGE_SIZE = 10_000
MAX_REQUESTS = 80
"""This is enough for 200,000 samples, which is 69 days of one series at 30 s."""
USER_TIME = "container.cpu.user_time"
SYSTEM_TIME = "container.cpu.system_time"
RESIDENT_MEMORY = "container.mem.rss"


class MonascaClient:
    """The calls to one Monasca. Every failure is a TransientError."""

    def __init__(self, server: Server) -> None:
        self._session = Session(server)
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
        user = await _read_history(self._session, USER_TIME, dimensions, before.read_from)
        if not user:
            return before
        start = before.read_from - SAME_ROUND
        system = await _read_history(self._session, SYSTEM_TIME, dimensions, start)
        # This is measured from the newest sample, so that an agent's backlog is not passed over.
        newest = min(time.time(), max(points[-1][0] for points in user.values()))
        return before.advanced(user, system, settle_before=newest - self._recent)

    async def latest(
        self, metric: str, dimensions: Mapping[str, str], since: float
    ) -> tuple[float, float] | None:
        """Return the time and value of the newest sample, if there is one at or after `since`."""
        recently = max(since, time.time() - self._recent)
        series = await _read_history(self._session, metric, dimensions, recently)
        if not series and since < recently:
            series = await _read_history(self._session, metric, dimensions, since)
        if len(series) > 1:
            raise TransientError(
                f"{len(series)} series of {metric} match; add dimensions that pick out one"
            )
        return next((points[-1] for points in series.values()), None)

    async def history(self, metric: str, dimensions: Dimensions, since: float) -> Series:
        return await _read_history(self._session, metric, dimensions, since)

    async def post(self, batch: list[dict[str, Any]]) -> None:
        await self._session.post(batch)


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


async def _read_history(
    session: Session, metric: str, dimensions: Dimensions, start: float
) -> Series:
    """Read the samples from `start` on, oldest first.

    Monasca's `next` link cannot be followed, and on InfluxDB its offset skips samples when several
    series match. So a span of time that overflows a page is split in two, and read again.
    """
    _check("metric name", metric, _RESERVED + "() ")
    check_dimensions(dimensions)
    found: defaultdict[SeriesKey, dict[float, float]] = defaultdict(dict)
    spans: list[tuple[int, int | None]] = [(math.floor(start), None)]
    for _ in range(MAX_REQUESTS):
        first, end = spans.pop()
        page, overflowed = await _read_page(session, metric, dimensions, first, end)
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
    raise TransientError(f"too many samples of {metric} match; add dimensions that pick out fewer")


async def _read_page(
    session: Session, metric: str, dimensions: Dimensions, first: int, end: int | None
) -> tuple[list[tuple[SeriesKey, Point]], bool]:
    query = {"name": metric, "start_time": format_time(first), "group_by": "*", "limit": PAGE_SIZE}
    if dimensions:
        query["dimensions"] = {key: "|".join(_alternatives(v)) for key, v in dimensions.items()}
    if end is not None:
        query["end_time"] = format_time(end)
    reply, overflowed = await session.measurements(query)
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
