"""Reads a framework's replies strictly, so that a garbled one is never taken for news."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from kubepace.adapters.connections import Reply, Server
from kubepace.adapters.errors import NotSentError, OutsideError

T = TypeVar("T")


def failure(server: Server, reply: Reply) -> OutsideError:
    """A 5xx may come from a proxy, after the request has taken effect."""
    kind = NotSentError if 400 <= reply.status < 500 else OutsideError
    return kind(f"connection {server.name} answered {reply.status} {reply.message}".strip())


def parsed(server: Server, shape: TypeAdapter[T], body: object) -> T:
    try:
        return shape.validate_python(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        message = f"connection {server.name} sent a malformed reply: {where}: {first['msg']}"
        raise OutsideError(message) from None
