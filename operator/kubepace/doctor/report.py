"""The results of the doctor's checks, and the report that shows them as text or JSON."""

import json
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import partial

import typer

from kubepace.clients.http import one_line
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.client import ApiError

MAX_LISTED = 8


class Result(StrEnum):
    """The outcome of a check. Only `FAILED` sets the exit status."""

    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    UNCHECKED = "unchecked"


_LABELS = {
    Result.PASSED: ("ok", "green"),
    Result.WARNING: ("warning", "yellow"),
    Result.FAILED: ("FAILED", "red"),
    Result.UNCHECKED: ("unchecked", "cyan"),
}
_LABEL_WIDTH = max(len(label) for label, _ in _LABELS.values())


@dataclass(frozen=True, slots=True)
class Check:
    """What one check found. If it is unchecked, `fix` says how the user can check it."""

    result: Result
    message: str
    fix: str | None = None


passed, warning = partial(Check, Result.PASSED), partial(Check, Result.WARNING)
failed, unchecked = partial(Check, Result.FAILED), partial(Check, Result.UNCHECKED)


@dataclass(frozen=True, slots=True)
class Section:
    """The checks of the cluster, or of one operator, by name."""

    title: str
    checks: dict[str, Check]
    operator: str | None = None
    """The operator's Deployment as `namespace/name`, if it is installed."""
    note: str | None = None


async def attempt(checking: Awaitable[Check]) -> Check:
    """Run a check. One that cannot get its facts neither passes nor stops the others."""
    try:
        return await checking
    except TerminalError as error:
        return failed(str(error), "Correct that setting.")
    except TransientError as error:
        if is_forbidden(error):
            return unchecked(str(error), "Run this as a user who has that permission.")
        return failed(str(error), "Check the API server, and run this again.")


def is_forbidden(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.code == 403


def first_few(names: Iterable[str], separator: str = ", ") -> str:
    every = list(names)
    rest = len(every) - MAX_LISTED
    return separator.join(every[:MAX_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def has_failed(sections: Sequence[Section]) -> bool:
    return any(c.result is Result.FAILED for each in sections for c in each.checks.values())


def as_json(sections: Sequence[Section]) -> str:
    checks = [
        {"name": name, **asdict(check), "operator": section.operator}
        for section in sections
        for name, check in section.checks.items()
    ]
    notes = [each.note for each in sections if each.note]
    return json.dumps({"failed": has_failed(sections), "checks": checks, "notes": notes}, indent=2)


def as_text(sections: Sequence[Section]) -> str:
    """Format the report. No line is wrapped, so that its commands can be copied."""
    counts = Counter(check.result for each in sections for check in each.checks.values())
    total = ", ".join(f"{result}: {counts[result]}" for result in Result if counts[result])
    return "\n".join([*(line for each in sections for line in _lines(each)), total.capitalize()])


def _lines(section: Section) -> Iterator[str]:
    # Names and messages come from servers, so `one_line` removes any escape codes.
    width = max(map(len, section.checks))
    yield typer.style(one_line(section.title), bold=True)
    for name, check in section.checks.items():
        label, colour = _LABELS[check.result]
        styled = typer.style(label.ljust(_LABEL_WIDTH), fg=colour)
        yield f"  {styled}  {one_line(name):{width}}  {one_line(check.message)}"
        if check.fix:
            yield f"  {'':{_LABEL_WIDTH}}  {'':{width}}  -> {one_line(check.fix)}"
    if section.note:
        yield f"  {one_line(section.note)}"
    yield ""
