"""A client of Prometheus's instant queries."""

import json
import re
from contextlib import suppress
from typing import Any

from kubepace.clients.connections import Server
from kubepace.common.errors import TransientError

MAX_ERROR_LENGTH = 300
# Prometheus must give up first, or one slow query would start the back-off for all users.
SHARE_OF_TIMEOUT = 0.8


async def query(server: Server, promql: str, at: float | None = None) -> tuple[str, Any]:
    """Run a query, now or at that time, and return the type of its result with the result."""
    form = {"query": promql, "timeout": f"{server.settings.timeout * SHARE_OF_TIMEOUT:.3f}"}
    form |= {} if at is None else {"time": str(at)}
    reply = await server.call("POST", "/api/v1/query", data=form)
    body = None
    with suppress(TransientError):
        body = reply.json()
    match reply.status, body:
        case 200, {"data": {"resultType": str(kind), "result": list(result)}}:
            return kind, result
        case 400 | 422 | 503, {"errorType": str(), "error": str(cause)}:
            shown = server.scrub(cause)[:MAX_ERROR_LENGTH]
            raise TransientError(f"Prometheus refused the query: {shown}")
        case 200, _:
            hint = ", but not as Prometheus does; check its url"
        case 401 | 403, _:
            hint = "; check its basicAuth or bearerTokenFile"
        case _:
            hint = ""
    raise TransientError(f"connection {server.name} answered {reply.status}{hint}")


async def query_one(server: Server, promql: str) -> str:
    """Run a query that must give a single sample, and return its value."""
    kind, result = await query(server, promql)
    if kind == "scalar":
        return str(result[1])
    if kind != "vector":
        raise TransientError(f"the query gives a {kind}, not a single sample")
    if len(result) != 1:
        raise TransientError(f"the query gives {len(result)} series, not one")
    if "value" not in result[0]:
        raise TransientError("the query gives a histogram, not a single sample")
    return str(result[0]["value"][1])


def fill_in(promql: str, **names: str) -> str:
    """Put each value where `$name` stands. It is escaped, so that it stays inside its string."""

    def escaped(match: re.Match[str]) -> str:
        return json.dumps(names[match[1]])[1:-1] if match[1] in names else match[0]

    return re.sub(r"\$(\w+)", escaped, promql)
