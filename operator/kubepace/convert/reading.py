"""From the bytes of a file to its jobs, refusing JSON that readers would disagree about."""

import json
import re
from typing import Any

from kubepace.api.base import Json
from kubepace.convert.fields import ConversionError, child_path, shown

MAX_BYTES = 2**20
MAX_DEPTH = 32

_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
# Files that were joined with `cat` keep their byte-order marks.
_GAP = re.compile(r"[\s\ufeff]*")


class _Pairs(tuple[tuple[str, Any], ...]):
    """An object as it was written, with any repeated keys."""


def read_jobs(content: bytes) -> list[Json]:
    if len(content) > MAX_BYTES:
        raise ConversionError("", "is larger than 1 MiB, the limit for a job file")
    found = [
        job
        for document in _documents(_decoded(content))
        for job in (document if isinstance(document, list) else [document])
    ]
    if not found:
        raise ConversionError("", "holds no job")
    jobs = []
    for index, job in enumerate(found):
        path = job_path(index, len(found))
        if not isinstance(job, _Pairs):
            raise ConversionError(path, "a job must be a JSON object")
        jobs.append(_checked(job, path, depth=1))
    return jobs


def job_path(index: int, jobs_in_file: int) -> str:
    return f"[{index}]" if jobs_in_file > 1 else ""


def _decoded(content: bytes) -> str:
    encoding = json.detect_encoding(content)
    try:
        return re.sub(r"\r\n?", "\n", content.decode(encoding))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        problem = "is neither UTF-8 nor UTF-16; save the file as UTF-8"
        raise ConversionError(f"line {line}", problem) from None


def _documents(text: str) -> list[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=_integer)
    documents, position = [], 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise ConversionError(place, f"not valid JSON: {_cause(error)}") from None
        except RecursionError:
            raise ConversionError("", _TOO_DEEP) from None
        documents.append(document)
    return documents


def _integer(digits: str) -> float:
    # `int` raises on thousands of digits, before the field is known.
    return int(digits) if len(digits) <= 20 else float(digits)


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and after.startswith(("}", "]")):
        return "remove the comma before this bracket"
    if after.startswith(("//", "/*", "#")):
        return "comments are not allowed"
    if after.startswith("```"):
        return "remove the Markdown fence"
    if after.startswith(tuple("'\u2018\u2019\u201c\u201d")):
        return 'use straight double quotes (")'
    return error.msg.removesuffix(" at") if after else "the file ends too soon"


def _checked(value: Any, path: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ConversionError(path[:80], _TOO_DEEP)
    if isinstance(value, _Pairs):
        members: Json = {}
        for key, member in value:
            field = child_path(path, _checked(key, path, depth))
            if key in members:
                raise ConversionError(field, "is given twice; keep one")
            members[key] = _checked(member, field, depth + 1)
        return members
    if isinstance(value, list):
        return [_checked(item, f"{path}[{n}]", depth + 1) for n, item in enumerate(value)]
    if isinstance(value, int | float) and not abs(value) < 2**63:
        raise ConversionError(path, f"must be a finite number below 2^63, not {shown(value)}")
    if isinstance(value, str) and re.search(r"[\x00\ud800-\udfff]", value):
        raise ConversionError(path, f"{shown(value)} holds a NUL or half of a character")
    return value
