"""Turns annotations into the spec of a DeadlineJob, and its fields back into annotations."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.deadlinejob.adoption.policy import values
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, Candidate

PREFIX = f"{names.GROUP}/"
DEADLINE, PROGRESS = f"{PREFIX}deadline", f"{PREFIX}progress"
LONGEST_QUOTE = 60

# Each annotation's field, and how its value is read. `*` stands for the source of progress.
FIELDS: Mapping[str, tuple[str, Callable[[str], object]]] = {
    PREFIX + name: entry
    for name, entry in {
        "deadline": ("deadline", values.deadline),
        "cpu-max": ("cpu.max", values.cpu),
        "cpu-min": ("cpu.min", values.cpu),
        "cpu-limit": ("cpu.limit", values.one_of("Burst", "Follow", "None", "Keep")),
        "time-zone": ("timeZone", values.zone),
        "margin": ("margin", values.duration),
        "reserve": ("reserve", values.number),
        "evictable": ("evictable", values.truth),
        "cpu-seconds": ("work.cpuSeconds", values.seconds),
        "uncertainty": ("work.uncertainty", values.number),
        "history-key": ("work.historyKey", values.plain),
        "size": ("work.size", values.size),
        "on-miss": ("onMiss", values.one_of("Continue", "Stop")),
        "container": ("container", values.name),
        "mode": ("mode", values.one_of("Enforce", "Recommend")),
        "suspend": ("suspend", values.truth),
        "policy": ("policy.type", values.one_of("Predictive", "Step")),
        "step-size": ("policy.size", values.cpu),
        "step-period": ("policy.period", values.duration),
        "step-tolerance": ("policy.tolerance", values.number),
        "progress": ("progress", values.one_of("log", "http", "prometheus", "monasca")),
        "progress-total": ("progress.*.total", values.size),
        "progress-pattern": ("progress.log.pattern", lambda text: text.strip("\r\n")),
        "progress-port": ("progress.http.port", values.port),
        "progress-path": ("progress.http.path", values.path),
        "progress-connection": ("progress.*.connection", values.plain),
        "progress-query": ("progress.prometheus.query", str.strip),
        "progress-metric": ("progress.monasca.metric", values.plain),
        "progress-dimensions": ("progress.monasca.dimensions", values.pairs),
    }.items()
}
_EXAMPLES = {DEADLINE: "45m or 06:00", f"{PREFIX}cpu-max": "2"}
_FOR_OTHER_USES = {value for name, value in vars(names).items() if name.endswith("_ANNOTATION")}


class UnfitError(Exception):
    """Something that the object's owner must change before it can be paced."""

    def __init__(self, message: str, reason: str = "BadAnnotation") -> None:
        super().__init__(message)
        self.why = Reason(reason, message)


def read_spec(candidate: Candidate) -> Json:
    """An empty value counts as none, which is what a template leaves of an unset one."""
    given = {key: text for key, text in candidate.annotations.items() if text.strip()}
    mistakes = [_misspelt(key) for key in sorted(given) if _is_unknown(key)]
    mistakes += [_missing(key, candidate) for key in _EXAMPLES if key not in given]
    read: Json = {}
    for key, (_, parse) in FIELDS.items():
        try:
            if key in given:
                read[key] = parse(given[key])
        except ValueError as error:
            mistakes.append(f"{key} is {quoted(given[key])}, but must be {error}")
    if mistakes:
        raise UnfitError("; ".join(mistakes))
    return _nested(read)


def in_annotations(message: str) -> str:
    """Names the annotations where a message names fields."""
    for key, (field, _) in sorted(FIELDS.items(), key=lambda entry: -len(entry[1][0])):
        pattern = re.escape(field).replace(r"\*", "[a-z]+")
        optional = "?" if "." in field else ""
        message = re.sub(rf"(?<![\w/.])(spec\.){optional}{pattern}(?!\w|\.\w)", key, message)
    return message


def quoted(text: str) -> str:
    return repr(text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}...")


def _is_unknown(key: str) -> bool:
    return key.lower().startswith(PREFIX) and key not in FIELDS and key not in _FOR_OTHER_USES


def _misspelt(key: str) -> str:
    if key == names.PACED_LABEL:
        return f"{key} is only a label, so remove the annotation"
    known = [each.removeprefix(PREFIX) for each in FIELDS]
    name = key.lower().removeprefix(PREFIX)
    swapped = "-".join(reversed(name.split("-")))
    likely = [swapped] if swapped in known else get_close_matches(name, known, n=1)
    advice = f"write {PREFIX}{likely[0]}" if likely else "remove it"
    return f"{key} is not a known annotation, so {advice}"


def _missing(key: str, candidate: Candidate) -> str:
    if key in candidate.labels:
        return f"{key} must be an annotation, not a label"
    if key in candidate.misplaced:
        return f"{key} must be on the {JOB} itself, not on its pod template"
    return f"add the annotation {key}, such as {_EXAMPLES[key]}"


def _nested(read: Json) -> Json:
    source = read.pop(PROGRESS, None)
    spec: Json = {"progress": {source: {}}} if source else {}
    for key, value in read.items():
        *parents, last = FIELDS[key][0].replace("*", source or "*").split(".")
        if parents[:1] == ["progress"] and parents[1] != source:
            raise UnfitError(f"{key} needs {PROGRESS}" + f": {parents[1]}" * (parents[1] != "*"))
        if last == "connection" and source in ("log", "http"):
            raise UnfitError(f"{key} needs {PROGRESS}: prometheus or monasca")
        holder = spec
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = value
    return spec
