"""Reads the Supervisor's JSON credential files."""

import json
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from kubepace.adapters.connections.vault import read_text
from kubepace.adapters.errors import MistakeError, NotSentError
from kubepace.api.connections import BaseUrl, Connection

# The Supervisor spells it so.
_MONASCA_URL = "monocasca_client_url"
_KEYS = {
    "chronos": ("url", "user", "password"),
    "marathon": ("url", "user", "password"),
    "monasca": (_MONASCA_URL, "keystone_url", "username", "password", "project_name"),
}
_URL = TypeAdapter[BaseUrl](BaseUrl)


def connection_from_credentials_file(path: Path | str, type: str) -> Connection:  # noqa: A002
    """The address is read now, and the log-in for every call."""
    path = Path(path).absolute()
    try:
        fields = read_credentials(path, type)
    except NotSentError as error:
        message = f"The {type} credentials cannot be used: {error}"
        raise MistakeError("BadCredentialsFile", message) from None
    url = fields[_MONASCA_URL if type == "monasca" else "url"]
    return Connection.model_validate({"type": type, "url": url, "credentialsFile": path})


def read_credentials(path: Path, kind: str) -> dict[str, str]:
    try:
        written = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise NotSentError(f"{path} is not valid JSON (line {error.lineno})") from None
    except (ValueError, RecursionError):
        raise NotSentError(f"{path} is not valid JSON") from None
    if not isinstance(written, dict):
        raise NotSentError(f"{path} must hold an object with {', '.join(_KEYS[kind])}")
    if kind != "monasca" and not written.get("user") and not written.get("password"):
        # Chronos and Marathon may ask for no log-in.
        written |= {"user": "", "password": ""}
    return {key: _field(path, key, written.get(key)) for key in _KEYS[kind]}


def _field(path: Path, key: str, value: object) -> str:
    if value is None:
        raise NotSentError(f"{path} lacks the key {key}")
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).isprintable():
        raise NotSentError(f"{key} in {path} must be one line of text")
    if key.endswith("url"):
        try:
            return str(_URL.validate_python(value)).rstrip("/")
        except ValidationError:
            raise NotSentError(
                f"{key} in {path} must be an http:// or https:// URL with no credentials or query"
            ) from None
    return str(value)
