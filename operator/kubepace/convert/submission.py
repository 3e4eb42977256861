"""What a job file promises: whose job it is, how much work it has, and by when."""

import re
from dataclasses import dataclass
from typing import Literal

from kubepace.api.base import Json
from kubepace.api.units import MAX_CORES
from kubepace.convert.fields import ConversionError, Fields, shown
from kubepace.convert.scalars import with_proper_scalars

Framework = Literal["chronos", "marathon"]

MAX_ITERATIONS = 100_000
# About 31 years, so that a time since the epoch is not taken for a duration.
MAX_SECONDS = 10**9

_DEFAULT_CPUS = {"chronos": 0.1, "marathon": 1.0}


@dataclass(frozen=True)
class Submission:
    framework: Framework
    fields: Fields
    name: str
    cpus: float
    iterations: int
    duration: float
    """Chronos: the seconds that one run takes at `cpus`. Marathon: CPU-seconds."""
    deadline: float
    tolerance: float

    @property
    def name_field(self) -> str:
        return _name_field(self.framework)


def read_submission(written: Json, path: str) -> Submission:
    job = Fields(with_proper_scalars(written, path), path)
    if job.values.get("qos") is None:
        raise job.error("qos", "is missing; add it, with duration, deadline and desv_deadline")
    framework = _framework(job)
    name = job.text(_name_field(framework))
    if not name.strip("/ "):
        raise job.error(_name_field(framework), "is missing")
    _settle_container_type(job.section("container"))
    qos = job.section("qos")
    submission = Submission(
        framework=framework,
        fields=job,
        name=name,
        cpus=job.number("cpus", MAX_CORES) or _DEFAULT_CPUS[framework],
        iterations=_runs(job) if framework == "chronos" else 1,
        duration=_required(qos, "duration", "seconds", 0.001, MAX_SECONDS),
        deadline=_required(qos, "deadline", "seconds from the start", 1, MAX_SECONDS),
        tolerance=_required(qos, "desv_deadline", "a fraction such as 0.2", 0, 100),
    )
    for key in qos.values:
        if key not in ("duration", "deadline", "desv_deadline"):
            qos.drop(key, "qos has no such field")
    if framework == "marathon" and (instances := job.count("instances")) not in (None, 1):
        job.note("instances", f"{instances} becomes 1, as it did under the Supervisor")
    return submission


def _name_field(framework: Framework) -> str:
    return "name" if framework == "chronos" else "id"


def _framework(job: Fields) -> Framework:
    if job.has("schedule") or job.has("parents"):
        return "chronos"
    if job.has("id") or job.has("cmd"):
        return "marathon"
    if job.has("name") or job.has("command"):
        return "chronos"
    raise ConversionError(job.path, "has neither a name (Chronos) nor an id (Marathon)")


def _settle_container_type(container: Fields) -> None:
    # A slip here would otherwise surface only when the operator submits the definition.
    if written := container.text("type"):
        container.values["type"] = written.strip().upper()
        if container.values["type"] not in ("DOCKER", "MESOS"):
            raise container.error("type", f"must be DOCKER or MESOS, not {shown(written)}")


def _required(qos: Fields, key: str, meaning: str, least: float, most: float) -> float:
    if not qos.has(key):
        raise qos.error(key, f"is missing; give it as {meaning}")
    value = qos.values[key]
    if type(value) not in (int, float) or not least <= value <= most:
        raise qos.error(key, f"must be {meaning}, from {least} to {most}, not {shown(value)}")
    return qos.number(key, most) or 0


def _runs(job: Fields) -> int:
    if job.has("parents"):
        raise job.error(
            "parents", "a dependent job cannot be paced; use a schedule such as R1//PT5M instead"
        )
    schedule = job.text("schedule").strip()
    if not schedule:
        job.note("schedule", "is missing, so the job runs once")
        return 1
    match = re.fullmatch(r"R(-1|[0-9]{0,20})/([^/]*)/(P[0-9YMWDTHS.,]+)", schedule)
    if not match:
        raise job.error("schedule", f"{shown(schedule)} is not of the form R4//PT5M")
    count, start, period = match.groups()
    if count in ("", "-1"):
        raise job.error(
            "schedule",
            f"{shown(schedule)} is unlimited; give the number of runs, as in R4//{period}",
        )
    if not 1 <= int(count) <= MAX_ITERATIONS:
        raise job.error(
            "schedule", f"{shown(schedule)} must ask for 1 to {MAX_ITERATIONS} runs, not {count}"
        )
    if start:
        job.note("schedule", f"the start time {shown(start)} is dropped: it starts when applied")
    if int(count) > 1:
        job.note("schedule", f"the period {period} is dropped: each run starts when the last ends")
    return int(count)
