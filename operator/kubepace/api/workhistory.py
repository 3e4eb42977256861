"""The WorkHistory kind, which records the CPU time and memory of jobs with one history key."""

import hashlib
import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.gain import Gain
from kubepace.api.resource import Metadata, Mode
from kubepace.api.units import MAX_CORES, MAX_SIZE, Time

MAX_RECORDS = 20
MAX_CURVE_POINTS = 10
LEAST_WORK = 0.001
MOST_WORK = 10**12
MOST_START_SECONDS = 10**7
MOST_WALL_SECONDS = 10**9
MOST_BYTES = 2**50

Work = Annotated[float, Field(ge=LEAST_WORK, le=MOST_WORK)]
Share = Annotated[float, Field(ge=0, le=1)]
Point = Annotated[list[Share], Field(min_length=2, max_length=2)]
Seconds = Annotated[float, Field(ge=0, le=MOST_WALL_SECONDS)]
Bytes = Annotated[int, Field(ge=1, le=MOST_BYTES)]


class Outcome(StrEnum):
    """How a job ended, and whether pacing had slowed it."""

    ON_TIME = "OnTime"
    LATE = "Late"
    LATE_AFTER_SHRINK = "LateAfterShrink"
    FAILED = "Failed"
    FAILED_AFTER_SHRINK = "FailedAfterShrink"


class JobReport(Model):
    """What `kubepace status` shows of a job once its DeadlineJob is gone."""

    workload: Annotated[str, Field(max_length=300)] | None = None
    """What it was a run of, such as `cronjob/backup`."""
    started_at: Time | None = None
    """When it was started."""
    deadline_at: Time | None = None
    """When it had to be done."""
    mode: Mode = Mode.ENFORCE
    """The mode in which it ended."""
    gain: Gain | None = None
    """Its `status.gain`."""


class Failure(Model):
    """A job that failed or was stopped."""

    job: Annotated[str, Field(max_length=253)]
    """The name of the DeadlineJob."""
    finished_at: Time
    """When the job ended."""
    outcome: Outcome
    """`FailedAfterShrink` if pacing had slowed the job, and otherwise `Failed`."""
    report: JobReport | None = None
    """What `kubepace status` shows of it."""


class MemoryShortage(Model):
    """An OOM kill of a job's pod, or the eviction of one whose memory request was lowered."""

    job: Annotated[str, Field(max_length=253)]
    """The name of the DeadlineJob."""
    at: Time
    """When it was noticed. Memory is learnt again once three later jobs have a peak."""
    message: Annotated[str, Field(max_length=512)]
    """What happened, in plain words."""
    peak_memory: Bytes | None = None
    """The most bytes that the job was seen to use, or its lowered request if that is more."""


class UnpacedRun(Model):
    """A run that pacing did not slow, from which later runs take their baseline."""

    at: Time
    """When it ended."""
    cpu: float
    """Its written CPU request, in cores."""
    limit: float | None = None
    """Its written CPU limit, in cores."""
    mean_cores: Annotated[float, Field(ge=0.0001, le=MAX_CORES)]
    """Its CPU time divided by its run time at that size, waits included."""
    most_cores: Annotated[float, Field(ge=0.0001, le=MAX_CORES)]
    """The most cores that it used between two samples, up to that limit."""
    is_estimated: bool | None = None
    """It ran at another size, so its run time at the written one rests on assumptions."""


class Record(Model):
    """The measurements of one job that succeeded."""

    job: Annotated[str, Field(max_length=253)]
    """The name of the DeadlineJob."""
    uid: Annotated[str, Field(max_length=64)]
    """The UID of the DeadlineJob, by which it is recorded only once."""
    finished_at: Time
    """When the job ended."""
    cpu_seconds: Work
    """The CPU time of one successful run, on average over its pods and iterations."""
    heaviest_cpu_seconds: Work | None = None
    """The CPU time of the job's heaviest run, if it had several."""
    completions: Annotated[int, Field(ge=1, le=2**31)] = 1
    """How many runs made up one iteration."""
    size: Annotated[float, Field(ge=0, le=MAX_SIZE)] | None = None
    """The job's `work.size`."""
    most_cores: Annotated[float, Field(ge=0.001, le=MAX_CORES)] | None = None
    """The most cores that one run was seen to use."""
    had_spare_cores: bool = False
    """Whether the run had clearly more than `mostCores`, which is then all that it can use."""
    start_seconds: Annotated[float, Field(ge=0, le=MOST_START_SECONDS)] | None = None
    """The time from the creation of a pod until its container ran, on average."""
    curve: Annotated[list[Point], Field(max_length=MAX_CURVE_POINTS)] = []
    """Pairs of trusted progress and the share of the run's CPU time that was used by then."""
    wall_seconds: Seconds | None = None
    """How long one run's container ran, on average."""
    wait_seconds: Seconds | None = None
    """The part of `wallSeconds` in which the run waited, as on I/O. It is absent if unknown."""
    waits: Annotated[list[Point], Field(max_length=MAX_CURVE_POINTS)] | None = None
    """Pairs of the share of the run's CPU time that was used, and the share of its waiting that
    fell at that point."""
    peak_memory: Bytes | None = None
    """The largest working set of the paced container in any run, in bytes. It is absent if there
    were too few samples."""
    unpaced_run: UnpacedRun | None = None
    """The newest run of this job or an earlier one that pacing did not slow."""
    outcome: Outcome | None = None
    """`OnTime`, `Late`, or `LateAfterShrink` if the job would have been on time without pacing."""
    report: JobReport | None = None
    """What `kubepace status` shows of it. Nothing is learnt from this."""


class WorkHistorySpec(Model):
    """The key that a WorkHistory belongs to."""

    key: Annotated[str, Field(max_length=253)]
    """The `work.historyKey` of the jobs that are recorded here."""


class WorkHistoryStatus(Model):
    """The records of a WorkHistory."""

    count: int = 0
    """How many `records` there are."""
    records: Annotated[list[Record], Field(max_length=MAX_RECORDS)] = []
    """One record for each of the last 20 jobs that succeeded and were measured, newest first."""
    last_failure: Failure | None = None
    """The newest job that failed or was stopped. Nothing is learnt of the work from it."""
    earlier_failures: Annotated[list[Failure], Field(max_length=MAX_RECORDS - 1)] | None = None
    """Up to 19 failures before that one, newest first."""
    last_memory_shortage: MemoryShortage | None = None
    """The newest OOM kill or eviction."""


class WorkHistory(Model):
    """The CPU time of the jobs with one history key. The operator writes it; delete it to reset."""

    metadata: Metadata
    spec: WorkHistorySpec
    """The key that this history belongs to."""
    status: WorkHistoryStatus = WorkHistoryStatus()
    """The measurements of the jobs."""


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
        Column("Peak memory", ".status.records[0].peakMemory", type="integer", wide=True),
        Column("Outcome", ".status.records[0].outcome", wide=True),
        Column("Last job", ".status.records[0].job", wide=True),
    ),
)


Entry = Record | Failure | MemoryShortage
"""What a job can add to its WorkHistory."""


def history_name(key: str) -> str:
    """Name a key's WorkHistory. A plain key is its own name; others get a dot, so none collide."""
    if re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", key):
        return key
    readable = "-".join(re.findall("[a-z0-9]+", key.lower()))[:46].rstrip("-")
    return f"{readable or 'key'}.{hashlib.sha256(key.encode()).hexdigest()[:16]}"
