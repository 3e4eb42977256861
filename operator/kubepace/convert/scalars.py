"""Turns the numbers and booleans that a job file spells as strings into the real thing."""

import re
from typing import Any

from kubepace.api.base import Json
from kubepace.convert.fields import ConversionError, child_path, shown

# Going by name leaves alone what only looks like a number, such as the image tag or the owner.
_NUMBERS = frozenset(
    {
        *("cpus", "mem", "disk", "gpus", "instances", "retries", "size", "maxSize"),
        *("duration", "deadline", "desv_deadline", "successCount", "errorCount"),
        *("errorsSinceLastSuccess", "backoffFactor", "maxConsecutiveFailures"),
        *("port", "ports", "portIndex", "containerPort", "hostPort", "servicePort", "number"),
        *("minimumHealthCapacity", "maximumOverCapacity", "httpStatusCodesForReady"),
    }
)
_BOOLEANS = frozenset(
    {
        *("async", "shell", "disabled", "softError", "highPriority", "concurrent"),
        *("dataProcessingJobType", "forcePullImage", "privileged", "requirePorts", "tty"),
        *("executable", "extract", "cache", "ignoreHttp1xx", "preserveLastResponse"),
    }
)
# Their keys are the user's own, or their values may be words such as "unlimited".
_FREE_FORM = frozenset({"env", "labels", "secrets", "options", "resourceLimits"})
_DECIMAL = re.compile(r"[+-]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def with_proper_scalars(job: Json, path: str) -> Json:
    return {key: _proper(key, value, child_path(path, key)) for key, value in job.items()}


def _proper(key: str, value: Any, path: str) -> Any:
    if key in _FREE_FORM:
        return value
    if isinstance(value, dict):
        return with_proper_scalars(value, path)
    if isinstance(value, list):
        return [_proper(key, item, f"{path}[{n}]") for n, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if key in _NUMBERS or key.endswith("Seconds"):
        return _number(value, path)
    if key in _BOOLEANS:
        return _boolean(value, path)
    return value


def _number(text: str, path: str) -> float:
    if not _DECIMAL.fullmatch(text.strip()):
        raise ConversionError(path, f"must be a plain number such as 2 or 0.5, not {shown(text)}")
    return plain(float(text))


def _boolean(text: str, path: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise ConversionError(path, f"must be true or false, not {shown(text)}")
    return word == "true"


def plain(number: float) -> float:
    """Without a needless `.0`."""
    return int(number) if number == int(number) and abs(number) < 2**53 else number
