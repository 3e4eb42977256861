"""The compact forms of a DeadlineJob's large fields.

A status may have at most 1 MiB, so the records of a wide Job's runs are compressed. The free-form
definitions in a spec are cached as text: decoded, one can take forty times the room, and it is
needed only while its own resource is reconciled.
"""

import base64
import zlib
from typing import Annotated

import msgspec
from pydantic import BeforeValidator

from kubepace.api.base import Json

PACK_ABOVE_BYTES = 384 * 1024
MAX_PACKED_BYTES = 512 * 1024
MAX_UNPACKED_BYTES = 32 * 1024 * 1024

# These fields stay readable, since a restore, a metric or a person reads them without the model.
_PLAIN = ("id", "name", "cpu", "original", "resized", "requestedAt")
# These only sharpen a decision or a figure. They are given up in this order.
_SPARE = ("reader", "twin", "baseline", "measures", "pacing")


def pack_runs(status: Json) -> Json:
    """Move most of each record into `packedRuns`, if the records are too large."""
    runs = status.get("runs", ())
    if len(msgspec.json.encode(runs)) <= PACK_ABOVE_BYTES:
        return status
    for count in range(len(_SPARE) + 1):
        left_out = {*_PLAIN, *_SPARE[:count]}
        # Like fields compress far better side by side than run by run.
        fields = sorted({field for run in runs for field in run} - left_out)
        columns = {field: [run.get(field) for run in runs] for field in fields}
        table = msgspec.json.encode({"id": [run["id"] for run in runs]} | columns)
        text = base64.b64encode(zlib.compress(table, 3)).decode()
        if len(text) <= MAX_PACKED_BYTES:
            break
    return status | {"runs": list(map(_plain, runs)), "packedRuns": text}


def unpack_runs(status: Json) -> Json:
    """Undo `pack_runs`. What cannot be unpacked is learnt again from the readings."""
    rest = {field: value for field, value in status.items() if field != "packedRuns"}
    try:
        raw = base64.b64decode(status["packedRuns"])
        table = zlib.decompressobj().decompress(raw, MAX_UNPACKED_BYTES)
        columns = msgspec.json.decode(table, type=dict[str, list[object]])
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        by_id = {row["id"]: {k: v for k, v in row.items() if v is not None} for row in rows}
        return rest | {"runs": [run | by_id.get(run["id"], {}) for run in rest.get("runs", ())]}
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error, msgspec.DecodeError):
        return rest


def _plain(run: Json) -> Json:
    kept = {field: run[field] for field in _PLAIN if field in run}
    if refusal := run.get("refusal"):
        kept["refusal"] = {
            "reason": refusal["reason"],
            "message": "",
            "retryAt": refusal["retryAt"],
        }
    return kept


def _unpack_definition(value: object) -> object:
    return msgspec.json.decode(value) if isinstance(value, bytes) else value


Definition = Annotated[Json, BeforeValidator(_unpack_definition)]


def pack_definitions(spec: Json) -> Json:
    """Return any spec with each definition in the form that `Definition` also reads."""
    kept = _pack(spec, "job")
    for framework in ("chronos", "marathon"):
        if isinstance(spec.get(framework), dict):
            kept = kept | {framework: _pack(spec[framework], "definition")}
    return kept


def _pack(owner: Json, field: str) -> Json:
    value = owner.get(field)
    return owner | {field: msgspec.json.encode(value)} if isinstance(value, dict) else owner
