"""Replies are always plain text, since they may quote what the caller sent."""

from collections.abc import Mapping

from aiohttp import web


class RefusedError(Exception):
    """A request is turned down. Its text is the reply."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


def plain_text(
    text: str | bytes, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=text.encode(errors="replace") if isinstance(text, str) else text,
        status=status,
        content_type="text/plain",
        charset="utf-8",
        headers={"X-Content-Type-Options": "nosniff", "Server": "kubepace", **(headers or {})},
    )
