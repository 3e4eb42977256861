"""The `kubepace.io/` annotations of a workload, and the fields that they stand for.

`FIELDS` lists them all. The parsers above it read values as people type them, and each raises a
ValueError that says what it would accept.
"""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.deadline import is_duration, resolve_deadline
from kubepace.api.units import MAX_CORES, format_cpu, parse_cpu, parse_duration
from kubepace.common.errors import TerminalError
from kubepace.common.text import quoted

PREFIX = f"{names.GROUP}/"
DEADLINE, CPU_MAX, PROGRESS = f"{PREFIX}deadline", f"{PREFIX}cpu-max", f"{PREFIX}progress"
_UNITS = {"d": "days?", "h": "hours?|hrs?", "m": "minutes?|mins?", "s": "seconds?|secs?"}
_SCALES = "kmgtp"
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def _plain(text: str) -> str:
    """Strip the spaces and quotes that shells and templates leave around a value."""
    return text.strip().strip("\"'").strip()


def _compact(text: str) -> str:
    # Between digits, a space may only part thousands. Anywhere else there, it stays, as an error.
    words = " ".join(_plain(text).lower().split())
    joined = re.sub(r"(?<!\d) | (?!\d)| (?=\d{3}(\D|$))", "", words)
    # Before three digits, a comma may as well part thousands, so there it is not a decimal point.
    return re.sub(r",(?=\d{1,2}(\D|$))", ".", joined)


def parse_bool(text: str) -> bool:
    if _compact(text) not in _TRUE + _FALSE:
        raise ValueError('"true" or "false"')
    return _compact(text) in _TRUE


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        for choice in choices:
            if choice.lower() == _compact(text):
                return choice
        raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")

    return choose


def _cpu(text: str) -> str:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+m?)(cores?|v?cpus?)?", _compact(text))
    # To Kubernetes, a capital M is a million.
    if not match or "M" in text or not 0 < (cores := parse_cpu(match[1])) <= MAX_CORES:
        raise ValueError(f"an amount of CPU from 1m to {MAX_CORES}, such as 2, 1.5 or 1500m")
    return format_cpu(cores)


def _number(text: str) -> float:
    digits = re.sub(r"(?<=\d),(?=\d{3}(\D|$))", "", _compact(text))
    with suppress(ValueError):
        if math.isfinite(value := float(digits)) and not re.match(r"0,", _compact(text)):
            return value
    raise ValueError("a number")


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", _plain(text)):
        raise ValueError("the number of a port")
    return int(_plain(text))


def _size(text: str) -> float:
    """Read a size, in which `5m` is five million, since nobody counts rows in thousandths."""
    amount, scale, binary = _compact(text), 0, False
    if match := re.fullmatch(f"(.*[0-9])(?:([{_SCALES}])(i)?)?b?", amount):
        amount, binary = match[1], bool(match[3])
        scale = _SCALES.index(match[2]) + 1 if match[2] else 0
    try:
        return _number(amount) * float(1024 if binary else 1000) ** scale
    except ValueError:
        raise ValueError("a number such as 250000, 2.5M or 10Gi") from None


def _duration(text: str) -> str:
    short = _compact(text)
    for unit, words in _UNITS.items():
        short = re.sub(rf"(?<=\d)({words})(?![a-z])", unit, short)
    if not short or not is_duration(short):
        raise ValueError("a duration such as 90s or 1h30m")
    return short


def _seconds(text: str) -> float:
    with suppress(ValueError):
        return _number(text)
    with suppress(ValueError):
        return parse_duration(_duration(text))
    raise ValueError("a number of seconds, or a duration such as 20m")


def _deadline(text: str) -> str:
    for read in (_duration, _twelve_hour_clock, _plain):
        with suppress(ValueError):
            if resolve_deadline(deadline := read(text), None, created=0, since=0) > 0:
                return deadline
    raise ValueError(
        "a duration above zero (45m), a clock time (06:00) or an instant (2026-12-26T06:00:00Z)"
    )


def _twelve_hour_clock(text: str) -> str:
    match = re.fullmatch("(0?[1-9]|1[0-2])(:[0-5][0-9])?([ap])m", _compact(text))
    if not match:
        raise ValueError(text)
    return f"{int(match[1]) % 12 + 12 * (match[3] == 'p'):02}{match[2] or ':00'}"


def _zone(text: str) -> str:
    if known := _zones().get(parse_name(text).replace(" ", "_")):
        return known
    raise ValueError("an IANA zone such as Europe/Berlin")


@cache
def _zones() -> dict[str, str]:
    return {each.lower(): each for each in available_timezones()}


def parse_name(text: str) -> str:
    return _plain(text).lower()


def _path(text: str) -> str:
    return "/" + _plain(text).removeprefix("/")


def _pairs(text: str) -> dict[str, str]:
    parts = [each.partition("=") for each in _plain(text).split(",")]
    if not all(key.strip() and value.strip() for key, _, value in parts):
        raise ValueError("pairs such as service=etl,stage=load")
    return {key.strip(): value.strip() for key, _, value in parts}


# Each annotation's field, and how its value is read. `*` stands for the source of progress.
FIELDS: Mapping[str, tuple[str, Callable[[str], object]]] = {
    PREFIX + name: entry
    for name, entry in {
        "deadline": ("deadline", _deadline),
        "cpu-max": ("cpu.max", _cpu),
        "cpu-min": ("cpu.min", _cpu),
        "cpu-limit": ("cpu.limit", _one_of("Burst", "Follow", "None", "Keep")),
        "time-zone": ("timeZone", _zone),
        "margin": ("margin", _duration),
        "reserve": ("reserve", _number),
        "evictable": ("evictable", parse_bool),
        "start": ("start", _one_of("Now", "Planned")),
        "memory": ("memory", _one_of("Keep", "Learn")),
        "workflow": ("workflow.name", _plain),
        "workflow-run": ("workflow.run", _plain),
        "workflow-step": ("workflow.step", _plain),
        "deadline-scope": ("deadlineScope", _one_of("Run", "Step")),
        "cpu-seconds": ("work.cpuSeconds", _seconds),
        "uncertainty": ("work.uncertainty", _number),
        "history-key": ("work.historyKey", _plain),
        "size": ("work.size", _size),
        "on-miss": ("onMiss", _one_of("Continue", "Stop")),
        "container": ("container", parse_name),
        "mode": ("mode", _one_of("Enforce", "Recommend")),
        "suspend": ("suspend", parse_bool),
        "policy": ("policy.type", _one_of("Predictive", "Step")),
        "step-size": ("policy.size", _cpu),
        "step-period": ("policy.period", _duration),
        "step-tolerance": ("policy.tolerance", _number),
        "progress": ("progress", _one_of("log", "http", "prometheus", "monasca")),
        "progress-total": ("progress.*.total", _size),
        "progress-pattern": ("progress.log.pattern", lambda text: text.strip("\r\n")),
        "progress-port": ("progress.http.port", _port),
        "progress-path": ("progress.http.path", _path),
        "progress-connection": ("progress.*.connection", _plain),
        "progress-query": ("progress.prometheus.query", str.strip),
        "progress-metric": ("progress.monasca.metric", _plain),
        "progress-dimensions": ("progress.monasca.dimensions", _pairs),
    }.items()
}
_FOR_OTHER_USES = {value for name, value in vars(names).items() if name.endswith("_ANNOTATION")}


def bad_annotation(message: str) -> TerminalError:
    return TerminalError("BadAnnotation", message)


def read_spec(annotations: Mapping[str, str]) -> Json:
    """Turn annotations into a spec. An empty one, as a template leaves it, counts as unset."""
    given = {key: text for key, text in annotations.items() if text.strip()}
    errors = [misspelt(key) for key in sorted(given) if _is_unknown(key)]
    read: Json = {}
    for key, (_, parse) in FIELDS.items():
        try:
            if key in given:
                read[key] = parse(given[key])
        except ValueError as error:
            errors.append(f"{key} is {quoted(given[key])}, but must be {error}")
    if errors:
        raise bad_annotation("; ".join(errors))
    return _nested(read)


def in_annotations(message: str) -> str:
    """Rewrite a message so that it names annotations in place of the fields of a DeadlineJob."""
    for key, (field, _) in sorted(FIELDS.items(), key=lambda entry: -len(entry[1][0])):
        pattern = re.escape(field).replace(r"\*", "[a-z]+")
        optional = "?" if "." in field else ""
        message = re.sub(rf"(?<![\w/.])(spec\.){optional}{pattern}(?!\w|\.\w)", key, message)
    return message


def _is_unknown(key: str) -> bool:
    return key.lower().startswith(PREFIX) and key not in FIELDS and key not in _FOR_OTHER_USES


def misspelt(key: str) -> str:
    if key == names.PACED_LABEL:
        return f"{key} is only a label, so remove the annotation"
    known = [each.removeprefix(PREFIX) for each in FIELDS]
    name = key.lower().removeprefix(PREFIX)
    swapped = "-".join(reversed(name.split("-")))
    likely = [swapped] if swapped in known else get_close_matches(name, known, n=1)
    advice = f"write {PREFIX}{likely[0]}" if likely else "remove it"
    return f"{key} is not a known annotation, so {advice}"


def _nested(read: Json) -> Json:
    source = read.pop(PROGRESS, None)
    spec: Json = {"progress": {source: {}}} if source else {}
    for key, value in read.items():
        *parents, last = FIELDS[key][0].replace("*", source or "*").split(".")
        if parents[:1] == ["progress"] and parents[1] != source:
            wanted = "" if parents[1] == "*" else f": {parents[1]}"
            raise bad_annotation(f"{key} needs {PROGRESS}{wanted}")
        if last == "connection" and source in ("log", "http"):
            raise bad_annotation(f"{key} needs {PROGRESS}: prometheus or monasca")
        holder = spec
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = value
    return spec
