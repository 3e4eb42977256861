"""How Chronos reads a job's definition and its schedule."""

import re
import time
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.mesos.tasks import iso

DEFAULTS = {
    "command": "",
    "shell": True,
    "executor": "",
    "executorFlags": "",
    "taskInfoData": "",
    "retries": 2,
    "owner": "",
    "ownerName": "",
    "description": "",
    "successCount": 0,
    "errorCount": 0,
    "lastSuccess": "",
    "lastError": "",
    "cpus": 0.1,
    "disk": 256.0,
    "mem": 128.0,
    "disabled": False,
    "softError": False,
    "dataProcessingJobType": False,
    "errorsSinceLastSuccess": 0,
    "fetch": [],
    "uris": [],
    "environmentVariables": [],
    "arguments": [],
    "highPriority": False,
    "runAsUser": "root",
    "constraints": [],
    "schedule": "R1//PT24H",
    "scheduleTimeZone": "",
}
ONLY_IN = {2: {"epsilon": "PT60S", "async": False}, 3: {"concurrent": False}}
NAMES = {2: r"[\w\s.#-]+", 3: r"[\w.-]+"}

PERIOD = (
    r"P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?"
    r"(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
DAY = 86400
UNITS = (365 * DAY, 30 * DAY, 7 * DAY, DAY, 3600, 60, 1)
UNLIMITED = -1


def period_seconds(period):
    found = re.fullmatch(PERIOD, period)
    if not found or not any(found.groups()):
        raise ValueError(f"not a period: {period}")
    return sum(float(count or 0) * unit for count, unit in zip(found.groups(), UNITS, strict=True))


@dataclass
class Schedule:
    repeats: int
    start: float
    period: str

    @classmethod
    def parse(cls, schedule):
        if not (found := re.fullmatch(r"R(\d*)/([^/]*)/(P.*)", schedule)):
            raise ValueError(f"not a schedule: {schedule}")
        repeats, start, period = found.groups()
        period_seconds(period)
        moment = datetime.fromisoformat(start) if start else datetime.now(UTC)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC)
        return cls(int(repeats or UNLIMITED), moment.timestamp(), period)

    def __str__(self):
        return (
            f"R{'' if self.repeats == UNLIMITED else self.repeats}/{iso(self.start)}/{self.period}"
        )

    def is_due(self):
        return self.repeats != 0 and self.start <= time.time()

    def advance(self):
        """Uses up one run, and moves a start that has passed into the future."""
        if self.repeats != UNLIMITED:
            self.repeats -= 1  # Zero becomes -1, which is how `unlimited` is stored.
        period, late = period_seconds(self.period), time.time() - self.start
        if late >= 0 and period > 0:
            self.start += (late // period + 1) * period

    def skip_missed(self, slack):
        """Drops the runs that were due more than `slack` seconds ago."""
        period, late = period_seconds(self.period), time.time() - slack - self.start
        if late > 0 and period > 0:
            missed = int(late // period) + 1
            if self.repeats != UNLIMITED:
                missed = min(missed, self.repeats)
                self.repeats -= missed
            self.start += missed * period


def coerce(value, default):
    if isinstance(default, bool):
        return str(value).lower() == "true"
    if isinstance(default, int | float):
        return type(default)(float(value)) if not isinstance(value, list | dict) else default
    if isinstance(default, list) and not isinstance(value, list):
        raise ValueError(f"not a list: {value}")
    return deepcopy(value) if isinstance(default, list) else str(value)


def read_job(body, version, *, is_new):
    """The job as it is stored: what the body omits is reset, and unknown fields are dropped."""
    name = body.get("name")
    if not isinstance(name, str) or not re.fullmatch(NAMES[version], name, re.ASCII):
        raise ValueError(f"the job's name must match {NAMES[version]}")
    if "command" not in body:
        raise ValueError("the job has no command")
    if body.get("parents"):
        raise ValueError("a job with parents is not a scheduled job")
    if is_new and body.get("uris") and body.get("fetch"):
        raise ValueError("a job cannot have both uris and fetch")
    job = {"name": name}
    for key, default in (DEFAULTS | ONLY_IN[version]).items():
        job[key] = coerce(default if body.get(key) is None else body[key], default)
    for resource in ("cpus", "mem", "disk"):
        job[resource] = job[resource] or DEFAULTS[resource]
    if body.get("container"):
        job["container"] = deepcopy(body["container"])
    return job
