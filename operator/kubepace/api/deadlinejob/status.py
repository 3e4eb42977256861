"""The status of a DeadlineJob: what the operator reports, and all that must survive a restart.

The end of the module packs large fields. A status may have at most 1 MiB, so the records of a wide
Job's runs are compressed. The free-form definitions in a spec are cached as text: decoded, one can
take forty times the room, and it is needed only while its own resource is reconciled.
"""

import base64
import zlib
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
from pydantic import BeforeValidator, Field, model_validator

from kubepace.api.base import Json, Model
from kubepace.api.gain import Gain
from kubepace.api.resource import Status
from kubepace.api.units import Cpu, Time
from kubepace.api.workhistory import MAX_RECORDS, Entry, Failure, MemoryShortage, Record, UnpacedRun

HISTORY_UNAVAILABLE = "HistoryUnavailable"
MAX_RUNS = 1000
MAX_PAST_RUNS = 20
MAX_TIMELINE = 30
MAX_NODE_USES = 50

PACK_ABOVE_BYTES = 384 * 1024
MAX_PACKED_BYTES = 512 * 1024
MAX_UNPACKED_BYTES = 32 * 1024 * 1024

# These fields stay readable, since a restore, a metric or a person reads them without the model.
_PLAIN = ("id", "name", "cpu", "original", "resized", "requestedAt")
# These only sharpen a decision or a figure. They are given up in this order.
_EXPENDABLE = ("reader", "twin", "baseline", "measures", "pacing")

Definition = Annotated[
    Json, BeforeValidator(lambda raw: msgspec.json.decode(raw) if isinstance(raw, bytes) else raw)
]
Pace = Literal["OnPlan", "Behind", "Ahead"]
TimelinePoint = Annotated[list[float], Field(min_length=2, max_length=3)]


class Phase(StrEnum):
    """The stage of a DeadlineJob's life."""

    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class PinnedDeadline(Model):
    """The instant that `spec.deadline` meant when it was first read."""

    written: str
    """`spec.deadline` and `spec.timeZone`, as they were when pinned."""
    at: Time
    """The instant that they meant."""
    counted_from: Time | None = None
    """When the time allowed began."""


class WorkloadRef(Model):
    """A reference to a Job, a pod, a Chronos job or a Marathon app."""

    name: str
    """The name of the workload."""
    uid: str
    """The ID that tells it from a later workload of the same name."""


class Refusal(Model):
    """A refused action, and when it is tried again."""

    reason: str
    """The cause, as one token."""
    message: str
    """The cause, in plain words."""
    asked: Cpu | None = None
    """The CPU that was refused."""
    fits: Cpu | None = None
    """The most CPU that is thought to fit."""
    retry_at: Time
    """When the operator asks again."""


class Advice(Model):
    """The smallest change that would save a job at risk."""

    message: str
    """What to change, in plain words."""
    cpu_max: Cpu | None = None
    """A `spec.cpu.max` that would be enough. Absent if none would."""
    deadline: Time | None = None
    """A `spec.deadline` that it would meet with no other change."""


class Size(Model):
    """The CPU request and limit of a container."""

    cpu: float
    """The CPU request, in cores."""
    limit: float | None = None
    """The CPU limit, in cores."""


class HistoryStatus(Model):
    """What a job has learnt from its WorkHistory, and the record that it owes it."""

    key: str
    """`work.historyKey` as last seen."""
    name: str
    """The WorkHistory of that key."""
    learnt_from: int | None = None
    """The number of earlier jobs in the WorkHistory. Absent until that has been read."""
    records: Annotated[list[Record], Field(max_length=MAX_RECORDS)] = []
    """Those jobs, newest first, until this one ends."""
    was_late_after_shrink: bool | None = None
    """The last of them was late, or a later job failed, after pacing had slowed it."""
    memory_shortage: MemoryShortage | None = None
    """The newest OOM kill or eviction among the jobs of its key, this one included."""
    ran_short_of_memory: bool | None = None
    """This job has had one itself."""
    totals: Json = {}
    """Private notes on this job's own successful runs."""
    owed: Record | None = None
    """This job's own record, for as long as it is still to be written there."""
    owed_failure: Failure | None = None
    """This job's failure, for as long as that is still to be written there."""
    owed_shortage: MemoryShortage | None = None
    """This job's OOM kill or eviction, for as long as that is still to be written there."""
    owed_until: Time | None = None
    """When the operator stops trying to write it."""

    @property
    def entries_owed(self) -> list[Entry]:
        return [each for each in (self.owed_shortage, self.owed, self.owed_failure) if each]


class MemoryStatus(Model):
    """What `memory: Learn` does with the paced container's memory request, and why."""

    reason: str
    """`MemoryLearnt` if the request is lowered. Otherwise `MemoryKept`, `MemoryRecommended`,
    `MemoryRanShort`, `MemoryOutgrown` or `MemoryRefused`."""
    message: str
    """The cause, in plain words."""
    request: str | None = None
    """The learnt request, such as `640Mi`, if that is less than the written one."""
    written: str | None = None
    """The request that it replaces."""


class Hold(Model):
    """Why the planner holds a job's pods, and for how long at most."""

    reason: str
    """The cause, as one token."""
    message: str
    """The cause, in plain words."""
    latest_start: Time
    """When the first of them will start at the latest."""
    pods: int = 1
    """How many pods are held."""


class NodeUse(Model):
    """A time in which a job has had pods on one node."""

    name: str
    """The name of the node."""
    since: Time
    """When the first pod was bound to it."""
    until: Time | None = None
    """When the last of them ended. Absent while one is there."""


class StepStatus(Model):
    """The share of its workflow's time that a step has."""

    history: str
    """The WorkflowHistory of its workflow."""
    reason: str
    """`SharingSlack` if it may be slowed. Otherwise `NoSlack`, `NewWorkflow`, `NewStep` or
    `WorkflowUnavailable`."""
    message: str
    """The cause, in plain words."""
    run_started_at: Time | None = None
    """When the first step of its run started."""
    scheduled_at: Time | None = None
    """The time that its run was scheduled for, if that is known."""
    tail_seconds: int = 0
    """The time that the rest of the run usually needs once this step has ended."""
    finish_by: Time | None = None
    """The time by which it is paced to end, if it may be slowed."""
    paced_end: Time | None = None
    """The time by which its whole run is then paced to end, which leaves the reserve."""


class RunStatus(Model):
    """The record of one active run, which is one start of one container."""

    id: str
    """An ID that differs for each start of a container."""
    name: str
    """The name of the pod or task."""
    cpu: Cpu | None = None
    """The CPU that it holds, once it has a node."""
    original: Size | None = None
    """What its pod asked for before it was paced. Under Kueue, it never gets more."""
    resized: bool | None = None
    """Its pod has been given another size than `original`, and has not been restored since."""
    cpu_seconds_held: float | None = None
    """Its share of the job's `cpuSecondsHeld`."""
    cpu_seconds_unfreed: float | None = None
    """The core-seconds that an init container or the pod's own request kept reserved beyond its
    containers' requests."""
    byte_seconds_saved: float | None = None
    """The memory by which its request was lowered, multiplied by the time for which it was."""
    requested_at: float | None = None
    """When its last resize was asked for, in seconds since the epoch."""
    refusal: Refusal | None = None
    """Why it could not have the CPU that was asked for."""
    expected_work: float | None = None
    """Its likeliest whole work, in CPU-seconds."""
    late_since: float | None = None
    """Since when it has been forecast to be late, in seconds since the epoch."""
    held_until: float | None = None
    """The time up to which it is counted in `cpuSecondsHeld`, in seconds since the epoch."""
    samples: list[list[float]] = []
    """Its last readings, each a time in seconds since the epoch and the CPU-seconds by then."""
    pacing: Json = {}
    """The policy's private notes."""
    reader: Json = {}
    """The progress reader's private notes."""
    measures: Json | None = None
    """With a history key, private notes on its use and its progress."""
    baseline: Json | None = None
    """Private notes on how it would have gone without pacing."""
    twin: Json | None = None
    """In `Recommend` mode, private notes on how it would have gone if paced."""


class Ledger(Model):
    """The totals of the runs that have ended."""

    cpu_seconds_ended: float = 0.0
    """The CPU time of the runs that have ended."""
    past_runs: Annotated[list[float], Field(max_length=MAX_PAST_RUNS)] = []
    """The CPU time of the last runs that succeeded."""
    lost_work: float | None = None
    """The whole work that the last failed run was expected to need."""
    estimate: float | None = None
    """`work.cpuSeconds` as last seen. A new estimate replaces `lostWork`."""
    start_seconds: float | None = None
    """How long the last successful run took to start."""
    last_run_seconds: float | None = None
    """How long the last successful run ran."""
    last_wait_seconds: float | None = None
    """For how much of that time it was not runnable."""
    seconds_slowed: float | None = None
    """How much longer the runs that have ended took because pacing lowered their CPU."""
    seen_until: Time | None = None
    """The creation time of the newest run that has been counted."""
    gain: Gain | None = None
    """The part of `status.gain` that comes from the runs that have ended."""
    unpaced_run: UnpacedRun | None = None
    """The newest run of this job or an earlier one that pacing did not slow."""
    delay_if_paced: float | None = None
    """In `Recommend` mode, the seconds by which pacing would have put off their end."""


class DeadlineJobStatus(Status):
    """What the operator has seen and done."""

    phase: Phase | None = None
    """`Succeeded` and `Failed` are final."""
    pace: Pace | None = None
    """Whether the job is ahead of its plan, on it or behind it, at its present size."""
    cpu: Cpu | None = None
    """The CPU that its pods hold together; after the end, the last that they held."""
    recommended_cpu: Cpu | None = None
    """In `Recommend` mode, the CPU that its pods would be given together."""
    cpu_if_paced: Cpu | None = None
    """In `Recommend` mode, an estimate of what they would hold now if paced from their start."""
    progress: float | None = None
    """The share that is done, 0 to 1, as reported or counted. Absent while that is unknown."""
    progress_guess: float | None = None
    """While `progress` is absent, the share that is done as guessed from CPU time alone."""
    progress_summary: str | None = None
    """`progress` as a percentage, or `progressGuess` after a `~`."""
    progress_line: str | None = None
    """The log line that progress was last read from."""
    progress_note: str | None = None
    """What the progress source has said, or why it is not used."""
    deadline_at: Time | None = None
    """The deadline in force: `spec.deadline`, or the Job's `activeDeadlineSeconds` if earlier."""
    predicted_finish: Time | None = None
    """The likeliest finish at the present size. Absent while a pod cannot start."""
    advice: Advice | None = None
    """While it is at risk, the smallest change that would save it. After a failure, what to do."""
    timeline: Annotated[list[TimelinePoint], Field(max_length=MAX_TIMELINE)] = []
    """Up to 30 points of its life. Each is a time in seconds since the epoch, the cores held from
    then on and, if it is known or guessed, the share that was done."""
    memory: MemoryStatus | None = None
    """Under `memory: Learn`, the memory request of its pods, and the reason for it."""
    hold: Hold | None = None
    """While the planner holds any of its pods, why and until when."""
    nodes: Annotated[list[NodeUse], Field(max_length=MAX_NODE_USES)] | None = None
    """The last 50 nodes that it has run on, oldest first."""
    started_at: Time | None = None
    """When the first iteration was started."""
    finished_at: Time | None = None
    """When the last iteration ended."""
    iterations_done: int = 0
    """The iterations that have succeeded."""
    resizes: int = 0
    """The resizes that the cluster has confirmed."""
    cpu_seconds_used: float | None = None
    """The CPU time of the paced container, over all pods and restarts."""
    cpu_seconds_held: float = 0.0
    """Its CPU request multiplied by the time it was held, over all pods."""
    gain: Gain | None = None
    """What it has held, beside what it would have without pacing. Absent until it is measured."""
    workload: WorkloadRef | None = None
    """The Job of the present iteration, or of the last; or the pod of `podRef`."""
    spec_hash: str | None = None
    """A hash of the definition that `workload` was started from."""
    to_release: WorkloadRef | None = None
    """A Job whose outcome is recorded here, and which is still to be cleaned up."""
    to_undo: WorkloadRef | None = None
    """A Chronos job or Marathon app to clean up when this object ends or is deleted."""
    launched_at: float | None = None
    """When a start was last asked for, in seconds since the epoch. It is stored before asking."""
    stopped_at: Time | None = None
    """When `onMiss: Stop` took effect."""
    target: Json = {}
    """The target's private notes."""
    refusal: Refusal | None = None
    """Why the Job could not be started or stopped."""
    pod_refusal: Refusal | None = None
    """Why a pod could not be annotated or restored."""
    step: StepStatus | None = None
    """With `deadlineScope: Run`, its share of the run's time."""
    pinned_deadline: PinnedDeadline | None = None
    """The resolved deadline, which keeps a clock time from moving on to the next day."""
    runs: Annotated[list[RunStatus], Field(max_length=MAX_RUNS)] = []
    """A record of each pod or task that has not ended."""
    packed_runs: str | None = None
    """Where `runs` would take more than 384 KiB, their readings and notes, compressed."""
    ledger: Ledger = Ledger()
    """The totals of the runs that have ended."""
    history: HistoryStatus | None = None
    """With `work.historyKey`, what it has learnt from, and any record that it still owes."""

    @model_validator(mode="before")
    @classmethod
    def _unpack(cls, given: object) -> object:
        return _unpack_runs(given) if isinstance(given, dict) and "packedRuns" in given else given

    def to_json(self) -> Json:
        return _pack_runs(super().to_json())

    @property
    def owes_record(self) -> bool:
        return self.history is not None and bool(self.history.entries_owed)

    @property
    def share_done(self) -> float | None:
        """`progress`, or else `progress_guess`."""
        return self.progress_guess if self.progress is None else self.progress

    @property
    def allocated_cpu(self) -> float:
        """The cores that the active runs hold together."""
        return round(sum(record.cpu or 0.0 for record in self.runs), 3)

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)


def _pack_runs(status: Json) -> Json:
    """Move most of each record into `packedRuns`, if the records are too large."""
    runs = status.get("runs", ())
    if len(msgspec.json.encode(runs)) <= PACK_ABOVE_BYTES:
        return status
    for count in range(len(_EXPENDABLE) + 1):
        left_out = {*_PLAIN, *_EXPENDABLE[:count]}
        # Like fields compress far better side by side than run by run.
        fields = sorted({field for run in runs for field in run} - left_out)
        columns = {field: [run.get(field) for run in runs] for field in fields}
        table = msgspec.json.encode({"id": [run["id"] for run in runs]} | columns)
        text = base64.b64encode(zlib.compress(table, 3)).decode()
        if len(text) <= MAX_PACKED_BYTES:
            break
    return status | {"runs": list(map(_plain, runs)), "packedRuns": text}


def _unpack_runs(status: Json) -> Json:
    """Undo `_pack_runs`. What cannot be unpacked is learnt again from the readings."""
    rest = {field: value for field, value in status.items() if field != "packedRuns"}
    try:
        raw = base64.b64decode(status["packedRuns"])
        table = zlib.decompressobj().decompress(raw, MAX_UNPACKED_BYTES)
        columns = msgspec.json.decode(table, type=dict[str, list[object]])
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        by_id = {row["id"]: {k: v for k, v in row.items() if v is not None} for row in rows}
        return rest | {"runs": [run | by_id.get(run["id"], {}) for run in rest.get("runs", ())]}
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error, msgspec.DecodeError):
        return rest


def _plain(run: Json) -> Json:
    kept = {field: run[field] for field in _PLAIN if field in run}
    if refusal := run.get("refusal"):
        kept["refusal"] = {key: refusal[key] for key in ("reason", "retryAt")} | {"message": ""}
    return kept


def pack_definitions(spec: Json) -> Json:
    """Return any spec with each definition in the form that `Definition` also reads."""
    kept = _pack(spec, "job")
    for framework in ("chronos", "marathon"):
        if isinstance(spec.get(framework), dict):
            kept = kept | {framework: _pack(spec[framework], "definition")}
    return kept


def _pack(owner: Json, field: str) -> Json:
    value = owner.get(field)
    return owner | {field: msgspec.json.encode(value)} if isinstance(value, dict) else owner
