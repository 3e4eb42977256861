"""Queries Prometheus."""

import json
import re
from typing import Any

from kubepace.adapters.connections import Server
from kubepace.adapters.errors import OutsideError


async def query(server: Server, promql: str) -> tuple[str, Any]:
    """The type of the result, and the result."""
    reply = await server.call("POST", "/api/v1/query", data={"query": promql})
    if reply.status in (400, 422):
        raise OutsideError(f"Prometheus refused the query: {reply.json().get('error')}")
    if reply.status != 200:
        raise OutsideError(f"connection {server.name} answered {reply.status}")
    data = reply.json()["data"]
    return data["resultType"], data["result"]


async def query_one(server: Server, promql: str) -> str:
    kind, result = await query(server, promql)
    if kind == "scalar":
        return str(result[1])
    if kind != "vector":
        raise OutsideError(f"the query gives a {kind}, not a single sample")
    if len(result) != 1:
        raise OutsideError(f"the query gives {len(result)} series, not one")
    return str(result[0]["value"][1])


def fill_in(promql: str, **names: str) -> str:
    """Puts each name where `$name` stands. It is escaped, so that it stays inside its string."""

    def escaped(match: re.Match[str]) -> str:
        return json.dumps(names[match[1]])[1:-1] if match[1] in names else match[0]

    return re.sub(r"\$(\w+)", escaped, promql)
