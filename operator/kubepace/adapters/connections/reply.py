"""A server's answer, and what of it may be shown."""

import html
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus

from kubepace.adapters.errors import OutsideError

MAX_MESSAGE_LENGTH = 200
# Bounds the work on a huge page.
_EXAMINED_LENGTH = 8192
_STACK_TRACE = re.compile(r"\sat [\w$.<>/]+\(|Traceback \(most recent call last\)")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What the server was told in confidence, and might echo."""

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise OutsideError(f"the reply (status {self.status}) is not JSON") from None

    @property
    def message(self) -> str:
        """The cause that the server gives, as one short line that is fit for a status."""
        # Before any cut, which could leave half a secret unrecognised.
        text = scrub(self._cause(), self.secrets)[:_EXAMINED_LENGTH]
        if text.lstrip().startswith("<"):
            text = scrub(html.unescape(_MARKUP.sub(" ", text)), self.secrets)
        text = _STACK_TRACE.split(text, maxsplit=1)[0]
        line = one_line(text)
        return line if len(line) <= MAX_MESSAGE_LENGTH else line[: MAX_MESSAGE_LENGTH - 1] + "…"

    def _cause(self) -> str:
        try:
            body = self.json()
        except OutsideError:
            return self.body.decode(errors="replace")
        match body:
            case {
                "message": str(cause),
                "details": [{"path": str(path), "errors": [str(why)]}, *_],
            }:
                return f"{cause}: {path} {why}"
            case (
                {"message": str(cause)}
                | {"error": str(cause) | {"message": str(cause)}}
                | {"description": str(cause)}
                | str(cause)
            ):
                return cause
        # Written anew, so that a secret is escaped in a way that `scrub` knows.
        return json.dumps(body)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def scrub(text: str, secrets: Iterable[str]) -> str:
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    # The longest first, since one secret may hold another.
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, html.escape(secret), quote(secret), quote_plus(secret)}
