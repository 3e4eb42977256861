"""Reads all samples of a metric, however many pages they fill."""

import math
from collections import defaultdict
from statistics import median_high
from typing import Any

from pydantic import AwareDatetime, BaseModel, FiniteFloat, TypeAdapter, ValidationError

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.monasca.counters import Point, Series, SeriesKey
from kubepace.adapters.monasca.names import Dimensions, as_query, check_dimensions, check_metric
from kubepace.adapters.monasca.session import Session
from kubepace.api.units import format_time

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
    raise OutsideError(f"too many samples of {metric} match; add dimensions that pick out fewer")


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
        raise OutsideError(f"Monasca's samples of {metric} are malformed") from None
    page: list[tuple[SeriesKey, Point]] = []
    for element in elements:
        # InfluxDB pads a series with the dimensions that only others have.
        key = tuple(sorted(pair for pair in element.dimensions.items() if pair[1]))
        page += [(key, (at.timestamp(), value)) for at, value, _ in element.measurements]
    return page, overflowed
