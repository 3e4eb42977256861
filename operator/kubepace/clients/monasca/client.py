"""MERGED: What the operator asks of Monasca.

Reads all samples of a metric, however many pages they fill.

Monasca's queries have no escapes, so text that would change their meaning is refused.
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
"""A tuple matches any of its values."""

LONGEST = 255
_RESERVED = '<>={},"\\;&|'


def check_metric(name: str) -> None:
    _check("metric name", name, _RESERVED + "() ")


def check_dimensions(dimensions: Dimensions) -> None:
    for key, value in dimensions.items():
        _check("dimension name", key, _RESERVED + ":")
        if key.startswith("_"):
            raise TransientError(f"the Monasca dimension name {key!r} must not begin with _")
        for each in _alternatives(value) or ("",):
            _check("dimension value", each, _RESERVED)


def as_query(dimensions: Dimensions) -> dict[str, str]:
    return {key: "|".join(_alternatives(value)) for key, value in dimensions.items()}


def _alternatives(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _check(what: str, text: str, barred: str) -> None:
    # An empty value would match every series.
    if not 0 < len(text) <= LONGEST:
        raise TransientError(f"a Monasca {what} must have 1 to {LONGEST} characters")
    for character in text:
        if character in barred or not character.isprintable():
            raise TransientError(f"the Monasca {what} {text!r} must not contain {character!r}")


PAGE_SIZE = 10_000
MAX_REQUESTS = 80
"""Enough for 200,000 samples, which is 69 days of one series at 30 s."""


class _Element(BaseModel):
    dimensions: dict[str, str]
    measurements: list[tuple[AwareDatetime, FiniteFloat, Any]]


_ELEMENTS = TypeAdapter(list[_Element])


async def read_history(
    session: Session, metric: str, dimensions: Dimensions, start: float
) -> Series:
    """The samples from `start` on, oldest first.

    Monasca's `next` link cannot be followed, and on InfluxDB its offset skips samples when several
    series match. So a span of time that overflows a page is split in two, and read again.
    """
    check_metric(metric)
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
        query["dimensions"] = as_query(dimensions)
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


USER_TIME = "container.cpu.user_time"
SYSTEM_TIME = "container.cpu.system_time"
RESIDENT_MEMORY = "container.mem.rss"


class MonascaClient:
    """Every failure is an OutsideError."""

    def __init__(self, server: Server) -> None:
        self._session = Session(server)
        self._recent = max(300.0, 10 * server.settings.sample_period)
        """How late a sample may arrive, and how long a live series may be silent."""

    async def cpu_time(
        self, dimensions: Mapping[str, str], since: float, before: CpuCounters | None
    ) -> CpuCounters:
        """Given its last answer, it reads only the recent samples."""
        if not dimensions:
            raise TransientError("CPU time from Monasca needs dimensions that pick out the job")
        key = tuple(sorted(dimensions.items()))
        if before is None or (before.dimensions, before.since) != (key, since):
            # Samples from before `since` give away the containers that began earlier.
            before = CpuCounters(key, since, read_from=since - self._recent)
        user = await read_history(self._session, USER_TIME, dimensions, before.read_from)
        if not user:
            return before
        start = before.read_from - SAME_ROUND
        system = await read_history(self._session, SYSTEM_TIME, dimensions, start)
        # Measured from the newest sample, so that an agent's backlog is not passed over.
        newest = min(time.time(), max(points[-1][0] for points in user.values()))
        return before.advanced(user, system, settle_before=newest - self._recent)

    async def latest(
        self, metric: str, dimensions: Mapping[str, str], since: float
    ) -> tuple[float, float] | None:
        """The time and value of the newest sample, if there is one at or after `since`."""
        recently = max(since, time.time() - self._recent)
        series = await read_history(self._session, metric, dimensions, recently)
        if not series and since < recently:
            series = await read_history(self._session, metric, dimensions, since)
        if len(series) > 1:
            raise TransientError(
                f"{len(series)} series of {metric} match; add dimensions that pick out one"
            )
        return next((points[-1] for points in series.values()), None)

    async def history(self, metric: str, dimensions: Dimensions, since: float) -> Series:
        return await read_history(self._session, metric, dimensions, since)

    async def post(self, batch: list[dict[str, Any]]) -> None:
        await self._session.post(batch)


@cache
def monasca_for(server: Server) -> MonascaClient:
    """One client for each server, so that all its users share a token."""
    return MonascaClient(server)
