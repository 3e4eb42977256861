"""What callbacks leave on a DeadlineJob, and which of two reports of one thing stands."""

from collections.abc import Mapping

from kubepace.api.names import FINISHED_ANNOTATION, LAST_RUN_ANNOTATION, STARTED_ANNOTATION
from kubepace.api.units import format_time, parse_time
from kubepace.web.supervisor.bodies import AppEnded, AppStarted, RunEnded

Marks = dict[str, str]
"""Annotations."""


def marks_of(call: RunEnded | AppStarted | AppEnded) -> Marks:
    match call:
        case RunEnded():
            run = f"{format_time(call.started_at)}/{format_time(call.finished_at)}"
            return {LAST_RUN_ANNOTATION: run}
        case AppStarted():
            return {STARTED_ANNOTATION: format_time(call.started_at)}
        case AppEnded():
            return {FINISHED_ANNOTATION: format_time(call.finished_at)}


def news(stored: Mapping[str, str], marks: Marks) -> Marks:
    """The first start and the first end stand. A run gives way only to one that ended later."""
    return {
        key: value
        for key, value in marks.items()
        if key not in stored or (key == LAST_RUN_ANNOTATION and _end(value) > _end(stored[key]))
    }


def _end(run: str) -> float:
    try:
        return parse_time(run.rpartition("/")[2])
    except ValueError:
        return 0.0  # Anyone may edit an annotation.
