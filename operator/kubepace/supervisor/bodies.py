"""The bodies of the Supervisor's calls."""

import json
import math
import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID
from kubepace.common.access_control import HttpError

Framework = Literal["chronos", "marathon"]

MAX_DEPTH = 8
DAY = 86400
TEN_YEARS = 3653 * DAY
YEAR_2000 = 946_684_800

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# It becomes the value of a label.
_UUID = re.compile("[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def _number(written: Any) -> float:
    # Through its text, which rules out true and turns a huge integer into infinity.
    text = str(written).strip() if isinstance(written, int | float | str) else ""
    if not _NUMBER.fullmatch(text):
        raise ValueError('must be a number, such as 1.5 or "1.5"')
    return float(text)


def _matching(pattern: str | re.Pattern[str], expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {expected}")
        return text

    return AfterValidator(check)


def _instant(most_ahead: float, in_words: str) -> AfterValidator:
    def check(seconds: float, info: ValidationInfo) -> float:
        if not YEAR_2000 <= seconds <= (info.context or {})["now"] + most_ahead:
            raise ValueError(f"must be seconds since the epoch, from 2000 to {in_words} from now")
        return seconds

    return AfterValidator(check)


_AS_NUMBER = BeforeValidator(_number)
Uuid = Annotated[str, _matching(_UUID, "up to 63 letters and digits, with any of -_. between them")]
# A day allows for an agent whose clock is set to the wrong zone.
Moment = Annotated[float, _AS_NUMBER, _instant(DAY, "a day")]


class Call(BaseModel):
    uuid: Uuid


class _Task(Call):
    job_duration: Annotated[float, Field(ge=0.001, le=TEN_YEARS), _AS_NUMBER]
    desv_deadline: Annotated[float, Field(ge=0, le=100), _AS_NUMBER] | None = None


class ChronosTask(_Task):
    framework: Literal["chronos"]
    name: Annotated[str, Field(max_length=255), _matching(CHRONOS_NAME, "a Chronos job's name")]
    deadline: Annotated[float, _AS_NUMBER, _instant(TEN_YEARS, "ten years")]
    iterations: Annotated[int, Field(ge=1, le=100_000), _AS_NUMBER]


class MarathonTask(_Task):
    framework: Literal["marathon"]
    name: Annotated[
        str,
        Field(max_length=255),
        _matching(MARATHON_ID, "a Marathon app's id"),
        AfterValidator(lambda name: name.removeprefix("/")),
    ]
    deadline: Annotated[float, Field(ge=1, le=TEN_YEARS), _AS_NUMBER]


Task = ChronosTask | MarathonTask


class RunEnded(Call):
    name: str | None = None
    started_at: Moment
    finished_at: Moment

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.finished_at < self.started_at:
            raise ValueError("finished_at: must not be before started_at")
        return self


class AppStarted(Call):
    started_at: Moment


class AppEnded(Call):
    finished_at: Moment


SomeCall = TypeVar("SomeCall", bound=Call)


def read_json(raw: bytes) -> Json:
    try:
        # From bytes, the parser detects UTF-16 and byte-order marks.
        body = json.loads(raw)
    except RecursionError:
        raise HttpError(400, "the body is nested too deeply") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise HttpError(400, f"the body is not JSON: {error.msg} ({where})") from None
    except UnicodeError:
        raise HttpError(400, "the body is not text in UTF-8 or UTF-16") from None
    except ValueError:
        raise HttpError(400, "the body holds a number that is too long") from None
    if not isinstance(body, dict):
        raise HttpError(400, "the body must be a JSON object")
    for field, value in body.items():
        _check_plain(field[:100], value, 1)
    return body


def _check_plain(field: str, value: Any, depth: int) -> None:
    """Unknown fields are ignored, but they are echoed too, and the echo must be JSON."""
    if isinstance(value, float) and not math.isfinite(value):
        raise HttpError(400, f"{field}: must be a finite number")
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise HttpError(400, f"{field}: is nested too deeply")
        for each in value.values() if isinstance(value, dict) else value:
            _check_plain(field, each, depth + 1)


def read_call(shape: type[SomeCall], body: Json, now: float) -> SomeCall:
    try:
        return shape.model_validate(body, context={"now": now})
    except ValidationError as error:
        raise HttpError(400, "; ".join(map(_cause, error.errors()))) from None


def read_task(body: Json, now: float) -> Task:
    match body.get("framework"):
        case "chronos":
            return read_call(ChronosTask, body, now)
        case "marathon":
            return read_call(MarathonTask, body, now)
    raise HttpError(400, "framework: must be chronos or marathon")


def _cause(error: ErrorDetails) -> str:
    message = "is missing" if error["type"] == "missing" else error["msg"]
    message = message.removeprefix("Value error, ").replace("Input should", "must")
    return f"{error['loc'][0]}: {message}" if error["loc"] else message
