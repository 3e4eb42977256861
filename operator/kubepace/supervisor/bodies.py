"""Parses and validates the JSON bodies of the Supervisor's calls.

Numbers may be written as strings, and unknown fields are ignored.
"""

import json
import math
import re
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import ErrorDetails

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID
from kubepace.common.listener import HttpError
from kubepace.common.text import decode_text

Framework = Literal["chronos", "marathon"]

MAX_DEPTH = 8
DAY = 86400
TEN_YEARS = 3653 * DAY
YEAR_2000 = 946_684_800

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# A uuid becomes the value of a label.
_UUID = re.compile("[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def _number(written: Any) -> float:
    # Going through text rules out booleans, and turns a huge integer into infinity.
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


def _timestamp_within(most_ahead: float, in_words: str) -> AfterValidator:
    def check(seconds: float, info: pydantic.ValidationInfo) -> float:
        if not YEAR_2000 <= seconds <= (info.context or {})["now"] + most_ahead:
            raise ValueError(f"must be seconds since the epoch, from 2000 to {in_words} from now")
        return seconds

    return AfterValidator(check)


_AS_NUMBER = BeforeValidator(_number)
Uuid = Annotated[str, _matching(_UUID, "up to 63 letters and digits, with any of -_. between them")]
# A day allows for an agent whose clock is set to the wrong zone.
Timestamp = Annotated[float, _AS_NUMBER, _timestamp_within(DAY, "a day")]


class Call(BaseModel):
    """A call about one launch of a job, which its `uuid` identifies."""

    uuid: Uuid


class _Task(Call):
    job_duration: Annotated[float, Field(ge=0.001, le=TEN_YEARS), _AS_NUMBER]
    desv_deadline: Annotated[float, Field(ge=0, le=100), _AS_NUMBER] | None = None


class ChronosTask(_Task):
    """The body of /initTask for a Chronos job. `deadline` is in seconds since the epoch."""

    framework: Literal["chronos"]
    name: Annotated[str, Field(max_length=255), _matching(CHRONOS_NAME, "a Chronos job's name")]
    deadline: Annotated[float, _AS_NUMBER, _timestamp_within(TEN_YEARS, "ten years")]
    iterations: Annotated[int, Field(ge=1, le=100_000), _AS_NUMBER]


class MarathonTask(_Task):
    """The body of /initTask for a Marathon app. `deadline` counts from the app's start."""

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
    """The body of /updateTask: one run of a Chronos job has ended."""

    name: str | None = None
    started_at: Timestamp
    finished_at: Timestamp

    @pydantic.model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.finished_at < self.started_at:
            raise ValueError("finished_at: must not be before started_at")
        return self


class AppStarted(Call):
    """The body of /initMarathonApp."""

    started_at: Timestamp


class AppEnded(Call):
    """The body of /endMarathonApp."""

    finished_at: Timestamp


SomeCall = TypeVar("SomeCall", bound=Call)


def read_json(raw: bytes) -> Json:
    try:
        body = json.loads(decode_text(raw, "strict"))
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
        _check_echoable(field[:100], value, 1)
    return body


def _check_echoable(field: str, value: Any, depth: int) -> None:
    """Check an unknown field too, since the reply echoes it and must be valid JSON."""
    if isinstance(value, float) and not math.isfinite(value):
        raise HttpError(400, f"{field}: must be a finite number")
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise HttpError(400, f"{field}: is nested too deeply")
        for each in value.values() if isinstance(value, dict) else value:
            _check_echoable(field, each, depth + 1)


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
