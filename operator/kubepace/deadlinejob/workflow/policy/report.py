"""What a DeadlineJob's status tells its workflow: when the step ran, and how it is going."""

import zlib
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Phase
from kubepace.api.resource import Reason, condition_of
from kubepace.api.units import parse_time, time_in
from kubepace.api.workflowhistory import FAILED, LOST, RUNNING


@dataclass(frozen=True, slots=True, kw_only=True)
class StepReport:
    """One DeadlineJob of a run."""

    run: str
    step: str
    job: str
    id: int
    start: float
    end: float | None = None
    seconds: int = RUNNING
    """As in `StepJob`."""
    deadline_at: float | None = None
    predicted_finish: float | None = None
    paced_end: float | None = None
    risk: Reason | None = None


def report_of(job: Json) -> StepReport | None:
    """Read an unparsed DeadlineJob, unless it is yet to join a run."""
    meta, place, status = job["metadata"], job["spec"]["workflow"], job.get("status", {})
    if not (step := status.get("step")):
        return None
    start = parse_time(status.get("startedAt", meta["creationTimestamp"]))
    end, at_risk = time_in(status, "finishedAt"), condition_of(status, "AtRisk")
    is_at_risk = at_risk.get("status") == "True"
    return StepReport(
        run=place["run"],
        step=place["step"],
        job=meta["name"],
        id=zlib.crc32(meta["uid"].encode()),
        start=start,
        end=end,
        seconds=RUNNING if end is None else _unpaced_seconds(status, end - start),
        deadline_at=time_in(status.get("pinnedDeadline", {}), "at"),
        predicted_finish=time_in(status, "predictedFinish"),
        paced_end=time_in(step, "pacedEnd"),
        risk=Reason(at_risk["reason"], at_risk.get("message", "")) if is_at_risk else None,
    )


def _unpaced_seconds(status: Json, seconds: float) -> int:
    if status["phase"] != Phase.SUCCEEDED:
        return LOST if condition_of(status, "Ready").get("reason") == "JobDeleted" else FAILED
    # The time for which it was held counts as slowed too.
    return max(int(seconds - status["ledger"].get("secondsSlowed", 0.0)), 1)
