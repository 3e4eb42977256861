"""The steps that the controllers of all kinds take in the same way."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from kubepace.adapters.kube.decoding import NOT_READ
from kubepace.adapters.kube.events import Events
from kubepace.api.base import Json
from kubepace.api.kind import Kind
from kubepace.api.resource import Finding, Metadata
from kubepace.controllers.reporter import Reporter
from kubepace.controllers.stored import Stored

T = TypeVar("T")

INVALID_SPEC = "InvalidSpec"


def invalid_spec(error: ValidationError) -> Finding:
    first = error.errors()[0]
    cause = first["input"] if first["input"] in NOT_READ else first["msg"]
    return Finding(INVALID_SPEC, f"{'.'.join(map(str, first['loc']))}: {cause}")


async def parse_or_stall(
    parse: Callable[[Json], T], stored: Stored, reporter: Reporter
) -> T | None:
    """None if the resource cannot be read, which its status then says."""
    try:
        return parse(stored.current())
    except ValidationError as error:
        await reporter.stall(stored, invalid_spec(error))
        return None


def warn_left_behind(events: Events, kind: Kind, stored: Stored, message: str) -> None:
    """For a deletion that goes ahead without its clean-up."""
    about = Metadata.model_validate(stored.body["metadata"])
    events.post(kind.name, about, Finding("LeftBehind", message), warning=True)
