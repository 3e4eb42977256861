"""What a namespace's LimitRanges do to a container."""

import math
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.units import millicores, parse_amount


@dataclass(frozen=True, slots=True)
class ContainerLimits:
    """CPU is in millicores."""

    least: int = 1
    most: float = math.inf
    ratio: float = math.inf
    default_requests: Json = field(default_factory=dict)
    default_limits: Json = field(default_factory=dict)


def container_limits(limit_ranges: list[Json]) -> ContainerLimits:
    items = [
        item
        for limit_range in limit_ranges
        for item in limit_range["spec"].get("limits") or ()
        if item.get("type") == "Container"
    ]

    def cpu(bound: str) -> list[str]:
        return [item[bound]["cpu"] for item in items if "cpu" in item.get(bound, ())]

    def defaults(key: str) -> Json:
        return {name: value for item in items for name, value in item.get(key, {}).items()}

    return ContainerLimits(
        least=max(map(millicores, cpu("min")), default=1),
        most=min(map(millicores, cpu("max")), default=math.inf),
        ratio=float(min(map(parse_amount, cpu("maxLimitRequestRatio")), default=math.inf)),
        default_requests=defaults("defaultRequest"),
        default_limits=defaults("default"),
    )


def as_admitted(container: Json, limits: ContainerLimits) -> Json:
    """A template's container, with the resources that the API server will fill in."""
    written = container.get("resources") or {}
    written_limits = written.get("limits") or {}
    requests = limits.default_requests | written_limits | (written.get("requests") or {})
    resources = {"requests": requests, "limits": limits.default_limits | written_limits}
    return container | {"resources": resources}
