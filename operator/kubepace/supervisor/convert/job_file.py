"""The parser of a job file: JSON for Chronos or Marathon, with the Supervisor's `qos` block.

Start at `read_jobs`. JSON that parsers would disagree about, such as a repeated key or NaN, is
refused. Numbers and booleans may be written as strings.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from kubepace.api.base import Json
from kubepace.api.units import MAX_CORES
from kubepace.common.text import decode_text

Framework = Literal["chronos", "marathon"]
MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_ITERATIONS = 100_000
# This is about 31 years, so that a time since the epoch is not taken for a duration.
MAX_SECONDS = 10**9
_NAME_FIELDS = {"chronos": "name", "marathon": "id"}
_DEFAULT_CPUS = {"chronos": 0.1, "marathon": 1.0}
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
# Files that were joined with `cat` keep their byte-order marks.
_BETWEEN_DOCUMENTS = re.compile(r"[\s\ufeff]*")
# Fields are converted by name, so that an image tag or an owner that looks numeric stays text.
_NUMBERS = {
    *("cpus", "mem", "disk", "gpus", "instances", "retries", "size", "maxSize"),
    *("duration", "deadline", "desv_deadline", "successCount", "errorCount"),
    *("errorsSinceLastSuccess", "backoffFactor", "maxConsecutiveFailures"),
    *("port", "ports", "portIndex", "containerPort", "hostPort", "servicePort", "number"),
    *("minimumHealthCapacity", "maximumOverCapacity", "httpStatusCodesForReady"),
}
_BOOLEANS = {
    *("async", "shell", "disabled", "softError", "highPriority", "concurrent"),
    *("dataProcessingJobType", "forcePullImage", "privileged", "requirePorts", "tty"),
    *("executable", "extract", "cache", "ignoreHttp1xx", "preserveLastResponse"),
}
# In these objects the keys are the user's own, or a value may be a word such as "unlimited".
_FREE_FORM = {"env", "labels", "secrets", "options", "resourceLimits"}
_DECIMAL = re.compile(r"[+-]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


class ConversionError(Exception):
    """A job file or a flag is wrong. The message is one line that names the field."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)


def _child_path(parent: str, key: str) -> str:
    name = key if re.fullmatch(r"[\w./-]{1,80}", key) else quoted(key)
    return f"{parent}.{name}" if parent else name


def quoted(value: object) -> str:
    """Quote a value for a message: as JSON, printable and short."""
    text = json.dumps(value, ensure_ascii=False)
    if not text.isprintable():
        text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


class Fields:
    """One JSON object, which remembers the fields that were read. Null or empty means absent."""

    def __init__(self, values: Json, path: str = "", notes: list[str] | None = None) -> None:
        self.values, self.path = values, path
        self.notes = [] if notes is None else notes
        self._read: set[str] = set()
        self._children: dict[str, Fields] = {}

    def has(self, key: str) -> bool:
        return self.values.get(key) not in (None, "", [], {})

    def without(self, *keys: str) -> Json:
        return {key: value for key, value in self.values.items() if key not in keys}

    def error(self, key: str, problem: str) -> ConversionError:
        return ConversionError(_child_path(self.path, key), problem)

    def note(self, key: str, remark: str) -> None:
        self.notes.append(f"{_child_path(self.path, key)}: {remark}")

    def drop(self, key: str, why: str) -> None:
        """Note that a field is left out, and why."""
        self._read.add(key)
        if self.has(key):
            self.note(key, f"not carried over: {why}")

    def drop_whole(self, why: str) -> None:
        self._read.update(self.values)
        self._children.clear()
        self.notes.append(f"{self.path}: not carried over: {why}")

    def unread(self) -> Iterator[str]:
        for key in self.values:
            if key not in self._read and self.has(key):
                yield _child_path(self.path, key)
        for child in self._children.values():
            yield from child.unread()

    def text(self, key: str) -> str:
        """Read text. A number or a boolean is spelt out, as Chronos and Marathon do."""
        value = self._typed_value(key, (str, int, float), "text")
        return "" if value is None else _as_text(value)

    def number(self, key: str, most: float = 2**31 - 1) -> float | None:
        value = self._typed_value(key, (int, float), "a number")
        if value is not None and (isinstance(value, bool) or not 0 <= value <= most):
            raise self.error(key, f"must be a number from 0 to {most:.0f}, not {quoted(value)}")
        return None if value is None else float(value)

    def count(self, key: str, most: int = 2**31 - 1) -> int | None:
        value = self.number(key, most)
        if value is not None and not value.is_integer():
            raise self.error(key, f"must be a whole number, not {value}")
        return None if value is None else int(value)

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self._typed_value(key, (bool,), "true or false")
        return default if value is None else bool(value)

    def items(self, key: str) -> list[Any]:
        return list(self._typed_value(key, (list,), "a list") or ())

    def texts(self, key: str) -> list[str]:
        items = self.items(key)
        if not all(isinstance(item, str | int | float) for item in items):
            raise self.error(key, f"must be a list of strings, not {quoted(items)}")
        return [_as_text(item) for item in items]

    def section(self, key: str) -> "Fields":
        values = self._typed_value(key, (dict,), "an object") or {}
        return self._child(_child_path(self.path, key), values)

    def sections(self, key: str) -> list["Fields"]:
        path = _child_path(self.path, key)
        return [self._child(f"{path}[{n}]", item) for n, item in enumerate(self.items(key))]

    def _child(self, path: str, values: object) -> "Fields":
        if not isinstance(values, dict):
            raise ConversionError(path, f"must be an object, not {quoted(values)}")
        return self._children.setdefault(path, Fields(values, path, self.notes))

    def _typed_value(self, key: str, types: tuple[type, ...], wanted: str) -> Any:
        self._read.add(key)
        if not self.has(key):
            return None
        if not isinstance(self.values[key], types):
            raise self.error(key, f"must be {wanted}, not {quoted(self.values[key])}")
        return self.values[key]


def _as_text(value: str | float) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class MesosJob:
    """One Chronos job or Marathon app: its fields, its work and its deadline."""

    framework: Framework
    fields: Fields
    name: str
    cpus: float
    iterations: int
    duration: float
    """For Chronos, the seconds that one run takes at `cpus`. For Marathon, CPU-seconds."""
    deadline: float
    tolerance: float

    @property
    def name_field(self) -> str:
        return _NAME_FIELDS[self.framework]


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object as it was written, with any repeated keys."""


def read_jobs(content: bytes) -> Iterator[MesosJob]:
    """Parse a file that holds one job, a list of jobs, or several of either in a row."""
    if len(content) > MAX_BYTES:
        raise ConversionError("", "is larger than 1 MiB, the limit for a job file")
    documents = _documents(_decoded(content))
    found = [job for each in documents for job in (each if isinstance(each, list) else [each])]
    if not found:
        raise ConversionError("", "holds no job")
    for index, job in enumerate(found):
        path = f"[{index}]" if len(found) > 1 else ""
        if not isinstance(job, _Pairs):
            raise ConversionError(path, "a job must be a JSON object")
        yield _parse_job(Fields(_with_typed_scalars("", _checked(job, path, depth=1), path), path))


def _with_typed_scalars(key: str, value: Any, path: str) -> Any:
    """Turn the numbers and booleans that are written as strings into their own types."""
    if key in _FREE_FORM:
        return value
    if isinstance(value, dict):
        return {k: _with_typed_scalars(k, v, _child_path(path, k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_typed_scalars(key, item, f"{path}[{n}]") for n, item in enumerate(value)]
    if isinstance(value, str) and (key in _NUMBERS or key.endswith("Seconds")):
        return _number(value, path)
    return _boolean(value, path) if isinstance(value, str) and key in _BOOLEANS else value


def _number(text: str, path: str) -> float:
    if not _DECIMAL.fullmatch(text.strip()):
        raise ConversionError(path, f"must be a plain number such as 2 or 0.5, not {quoted(text)}")
    return int_if_whole(float(text))


def _boolean(text: str, path: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise ConversionError(path, f"must be true or false, not {quoted(text)}")
    return word == "true"


def int_if_whole(number: float) -> float:
    return int(number) if number == int(number) and abs(number) < 2**53 else number


def _parse_job(job: Fields) -> MesosJob:
    if job.values.get("qos") is None:
        raise job.error("qos", "is missing; add it, with duration, deadline and desv_deadline")
    framework = _framework(job)
    name = job.text(_NAME_FIELDS[framework])
    if not name.strip("/ "):
        raise job.error(_NAME_FIELDS[framework], "is missing")
    _normalize_container_type(job.section("container"))
    qos = job.section("qos")
    parsed = MesosJob(
        framework=framework,
        fields=job,
        name=name,
        cpus=job.number("cpus", MAX_CORES) or _DEFAULT_CPUS[framework],
        iterations=_iterations(job) if framework == "chronos" else 1,
        duration=_required(qos, "duration", "seconds", 0.001, MAX_SECONDS),
        deadline=_required(qos, "deadline", "seconds from the start", 1, MAX_SECONDS),
        tolerance=_required(qos, "desv_deadline", "a fraction such as 0.2", 0, 100),
    )
    for key in qos.values:
        if key not in ("duration", "deadline", "desv_deadline"):
            qos.drop(key, "qos has no such field")
    if framework == "marathon" and (instances := job.count("instances")) not in (None, 1):
        job.note("instances", f"{instances} becomes 1, as it did under the Supervisor")
    return parsed


def _framework(job: Fields) -> Framework:
    if job.has("schedule") or job.has("parents"):
        return "chronos"
    if job.has("id") or job.has("cmd"):
        return "marathon"
    if job.has("name") or job.has("command"):
        return "chronos"
    raise ConversionError(job.path, "has neither a name (Chronos) nor an id (Marathon)")


def _normalize_container_type(container: Fields) -> None:
    # A typo here would otherwise show only when the operator submits the definition.
    if written := container.text("type"):
        container.values["type"] = written.strip().upper()
        if container.values["type"] not in ("DOCKER", "MESOS"):
            raise container.error("type", f"must be DOCKER or MESOS, not {quoted(written)}")


def _required(qos: Fields, key: str, meaning: str, least: float, most: float) -> float:
    if not qos.has(key):
        raise qos.error(key, f"is missing; give it as {meaning}")
    value = qos.values[key]
    if type(value) not in (int, float) or not least <= value <= most:
        raise qos.error(key, f"must be {meaning}, from {least} to {most}, not {quoted(value)}")
    return qos.number(key, most) or 0


def _iterations(job: Fields) -> int:
    if job.has("parents"):
        problem = "a dependent job cannot be paced; use a schedule such as R1//PT5M instead"
        raise job.error("parents", problem)
    schedule = job.text("schedule").strip()
    if not schedule:
        job.note("schedule", "is missing, so the job runs once")
        return 1
    match = re.fullmatch(r"R(-1|[0-9]{0,20})/([^/]*)/(P[0-9YMWDTHS.,]+)", schedule)
    if not match:
        raise job.error("schedule", f"{quoted(schedule)} is not of the form R4//PT5M")
    count, start, period = match.groups()
    if count in ("", "-1"):
        problem = f"{quoted(schedule)} is unlimited; give the number of runs, as in R4//{period}"
        raise job.error("schedule", problem)
    if not 1 <= int(count) <= MAX_ITERATIONS:
        problem = f"{quoted(schedule)} must ask for 1 to {MAX_ITERATIONS} runs, not {count}"
        raise job.error("schedule", problem)
    if start:
        job.note("schedule", f"the start time {quoted(start)} is dropped: it starts when applied")
    if int(count) > 1:
        job.note("schedule", f"the period {period} is dropped: each run starts when the last ends")
    return int(count)


def _decoded(content: bytes) -> str:
    try:
        return re.sub(r"\r\n?", "\n", decode_text(content, "strict"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConversionError(f"line {line}", "is not valid text; save the file as UTF-8") from None


def _documents(text: str) -> list[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=_integer)
    documents, position = [], 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, position)) and gap.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise ConversionError(place, f"not valid JSON: {_syntax_hint(error)}") from None
        except RecursionError:
            raise ConversionError("", _TOO_DEEP) from None
        documents.append(document)
    return documents


def _integer(digits: str) -> float:
    # `int` would raise on thousands of digits, before the field's name is known.
    return int(digits) if len(digits) <= 20 else float(digits)


def _syntax_hint(error: json.JSONDecodeError) -> str:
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
    """Turn `_Pairs` into dictionaries, and refuse what parsers would disagree about."""
    if depth > MAX_DEPTH:
        raise ConversionError(path[:80], _TOO_DEEP)
    if isinstance(value, _Pairs):
        members: Json = {}
        for key, member in value:
            field = _child_path(path, _checked(key, path, depth))
            if key in members:
                raise ConversionError(field, "is given twice; keep one")
            members[key] = _checked(member, field, depth + 1)
        return members
    if isinstance(value, list):
        return [_checked(item, f"{path}[{n}]", depth + 1) for n, item in enumerate(value)]
    if isinstance(value, int | float) and not abs(value) < 2**63:
        raise ConversionError(path, f"must be a finite number below 2^63, not {quoted(value)}")
    if isinstance(value, str) and re.search(r"[\x00\ud800-\udfff]", value):
        raise ConversionError(path, f"{quoted(value)} holds a NUL or half of a character")
    return value
