"""The WorkHistory kind, in which the jobs of one key leave what they took."""

import hashlib
import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.resource import Metadata
from kubepace.api.units import MAX_CORES, MAX_SIZE, Time

MAX_RECORDS = 20
MAX_CURVE_POINTS = 10
LEAST_WORK = 0.001
MOST_WORK = 10**12
MOST_START_SECONDS = 10**7
MOST_WALL_SECONDS = 10**9

Work = Annotated[float, Field(ge=LEAST_WORK, le=MOST_WORK)]
Share = Annotated[float, Field(ge=0, le=1)]
Point = Annotated[list[Share], Field(min_length=2, max_length=2)]
Seconds = Annotated[float, Field(ge=0, le=MOST_WALL_SECONDS)]


class Outcome(StrEnum):
    ON_TIME = "OnTime"
    LATE = "Late"
    LATE_AFTER_SHRINK = "LateAfterShrink"
    FAILED = "Failed"
    FAILED_AFTER_SHRINK = "FailedAfterShrink"


class Failure(Model):
    job: Annotated[str, Field(max_length=253)]
    """The DeadlineJob."""
    finished_at: Time
    """When it ended."""
    outcome: Outcome
    """`FailedAfterShrink` if pacing had slowed it, and otherwise `Failed`."""


class Record(Model):
    job: Annotated[str, Field(max_length=253)]
    """The DeadlineJob."""
    uid: Annotated[str, Field(max_length=64)]
    """Its UID, by which it is recorded only once."""
    finished_at: Time
    """When it ended."""
    cpu_seconds: Work
    """The CPU time of one successful run, on average over its pods and iterations."""
    heaviest_cpu_seconds: Work | None = None
    """That of its heaviest run, if it had several."""
    completions: Annotated[int, Field(ge=1, le=2**31)] = 1
    """How many runs made up one iteration."""
    size: Annotated[float, Field(ge=0, le=MAX_SIZE)] | None = None
    """Its `work.size`."""
    most_cores: Annotated[float, Field(ge=0.001, le=MAX_CORES)] | None = None
    """The most that one run was seen to use."""
    had_spare_cores: bool = False
    """It then held clearly more, so `mostCores` is all that the program can use."""
    start_seconds: Annotated[float, Field(ge=0, le=MOST_START_SECONDS)] | None = None
    """From the creation of a pod until its container ran, on average."""
    curve: Annotated[list[Point], Field(max_length=MAX_CURVE_POINTS)] = []
    """Pairs of trusted progress and the share of the run's CPU time that was used by then."""
    wall_seconds: Seconds | None = None
    """How long one run's container ran, on average."""
    wait_seconds: Seconds | None = None
    """The part of `wallSeconds` in which it was not runnable. Absent if that is unknown."""
    waits: Annotated[list[Point], Field(max_length=MAX_CURVE_POINTS)] | None = None
    """Pairs of the share of the run's CPU time that was used, and the share of its waiting that
    fell at that point."""
    outcome: Outcome | None = None
    """`OnTime`, `Late`, or `LateAfterShrink` if it would have been on time as written."""


class WorkHistorySpec(Model):
    key: Annotated[str, Field(max_length=253)]
    """The `work.historyKey` of its jobs."""


class WorkHistoryStatus(Model):
    count: int = 0
    """How many `records` there are."""
    records: Annotated[list[Record], Field(max_length=MAX_RECORDS)] = []
    """One for each of the last 20 jobs that succeeded and were measured, newest first."""
    last_failure: Failure | None = None
    """The newest job that failed or was stopped. Nothing is learnt of the work from it."""


class WorkHistory(Model):
    """What the jobs with one history key have taken. The operator makes it; delete it to forget."""

    metadata: Metadata
    spec: WorkHistorySpec
    """Whose history this is."""
    status: WorkHistoryStatus = WorkHistoryStatus()
    """What was measured."""


WORK_HISTORY = Kind(
    model=WorkHistory,
    plural="workhistories",
    short_name="wh",
    has_status_subresource=False,
    columns=(
        Column("Key", ".spec.key"),
        Column("Jobs", ".status.count", type="integer"),
        Column("CPU-seconds", ".status.records[0].cpuSeconds", type="number"),
        Column("Most cores", ".status.records[0].mostCores", type="number"),
        Column("Last finish", ".status.records[0].finishedAt", type="date"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Wall seconds", ".status.records[0].wallSeconds", type="number", wide=True),
        Column("Waiting", ".status.records[0].waitSeconds", type="number", wide=True),
        Column("Outcome", ".status.records[0].outcome", wide=True),
        Column("Last job", ".status.records[0].job", wide=True),
    ),
)


def history_name(key: str) -> str:
    """A plain key is its own name. Any other name has a dot, so the two sorts never meet."""
    if re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", key):
        return key
    readable = "-".join(re.findall("[a-z0-9]+", key.lower()))[:46].rstrip("-")
    return f"{readable or 'key'}.{hashlib.sha256(key.encode()).hexdigest()[:16]}"
