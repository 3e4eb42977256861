"""The free-form parts of a DeadlineJob's spec, which the caches keep as text.

Decoded, such a part can take forty times the room of its text, and it is needed only while its
own resource is reconciled.
"""

from typing import Annotated

import msgspec
from pydantic import BeforeValidator

from kubepace.api.base import Json


def _unpacked(value: object) -> object:
    return msgspec.json.decode(value) if isinstance(value, bytes) else value


Definition = Annotated[Json, BeforeValidator(_unpacked)]


def packed(spec: Json) -> Json:
    """The spec of any kind, with each definition in the form that `Definition` also reads."""
    kept = _pack(spec, "job")
    for framework in ("chronos", "marathon"):
        if isinstance(spec.get(framework), dict):
            kept = kept | {framework: _pack(spec[framework], "definition")}
    return kept


def _pack(owner: Json, field: str) -> Json:
    value = owner.get(field)
    return owner | {field: msgspec.json.encode(value)} if isinstance(value, dict) else owner
