"""MERGED: What a check found.

Shows the checks, for people and for programs.
"""

import json
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

import typer

from kubepace.clients.http import one_line
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import ApiError

MOST_LISTED = 8


class Result(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: Result
    message: str
    fix: str | None = None
    """For what is unchecked, the way to check it."""


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    checks: list[Check]
    operator: str | None = None
    """As `namespace/name`, if the checks are about an installed one."""
    note: str | None = None


async def attempt(name: str, checking: Awaitable[Check]) -> Check:
    """A check that cannot get its facts must neither pass nor stop the others."""
    try:
        return await checking
    except TerminalError as error:
        return Check(name, Result.FAILED, str(error), "Mend that setting.")
    except TransientError as error:
        if is_forbidden(error):
            return Check(name, Result.UNCHECKED, str(error), "Run this as a user who may do that.")
        return Check(name, Result.FAILED, str(error), "Check the API server, and run this again.")


def is_forbidden(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.code == 403


def listed(names: Iterable[str], separator: str = ", ") -> str:
    every = list(names)
    rest = len(every) - MOST_LISTED
    return separator.join(every[:MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


_MARKS = {
    Result.PASSED: ("ok", "green"),
    Result.WARNING: ("warning", "yellow"),
    Result.FAILED: ("FAILED", "red"),
    Result.UNCHECKED: ("unchecked", "cyan"),
}
_MARK_WIDTH = max(len(mark) for mark, _ in _MARKS.values())


def has_failed(sections: Sequence[Section]) -> bool:
    return any(check.result is Result.FAILED for each in sections for check in each.checks)


def as_json(sections: Sequence[Section]) -> str:
    checks = [asdict(c) | {"operator": each.operator} for each in sections for c in each.checks]
    notes = [each.note for each in sections if each.note]
    return json.dumps({"failed": has_failed(sections), "checks": checks, "notes": notes}, indent=2)


def as_text(sections: Sequence[Section]) -> str:
    """No line is wrapped, so that commands can be copied. `typer.echo` drops colour in a pipe."""
    counts = Counter(check.result for each in sections for check in each.checks)
    total = ", ".join(f"{result}: {counts[result]}" for result in Result if counts[result])
    return "\n".join([*(line for each in sections for line in _lines(each)), total.capitalize()])


def _lines(section: Section) -> Iterator[str]:
    # Names and messages come from servers, and must not steer the terminal.
    width = max(len(check.name) for check in section.checks)
    yield typer.style(one_line(section.title), bold=True)
    for check in section.checks:
        mark, colour = _MARKS[check.result]
        shown = typer.style(mark.ljust(_MARK_WIDTH), fg=colour)
        yield f"  {shown}  {one_line(check.name):{width}}  {one_line(check.message)}"
        if check.fix:
            yield f"  {'':{_MARK_WIDTH}}  {'':{width}}  -> {one_line(check.fix)}"
    if section.note:
        yield f"  {one_line(section.note)}"
    yield ""
