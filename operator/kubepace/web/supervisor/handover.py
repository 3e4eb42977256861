"""Ends the DeadlineJob of an earlier launch, without touching the job that has replaced it."""

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import Phase
from kubepace.api.resource import Finding, Status
from kubepace.api.units import format_time


def replaced_by(successor: str) -> Finding:
    return Finding("Replaced", f"The job was launched again, and DeadlineJob {successor} steers it")


def handover_patch(earlier: Json, why: Finding, now: float) -> Json:
    """A merge patch of its status, empty if there is nothing left to hand over.

    Deleting it would apply its `onFinish` to the new job. So would what it has still to undo.
    """
    stored = earlier.get("status", {})
    pending = dict.fromkeys(stored.keys() & {"toUndo", "toRelease", "refusal"})
    if "finishedAt" in stored:
        return pending
    status = Status.model_validate(stored)
    status.observed_generation = earlier["metadata"]["generation"]
    status.record(why, now)
    status.set_ready(why, now)
    status.set_condition("AtRisk", False, Finding("Finished", ""), now)
    status.set_condition("DeadlineMet", None, why, now)
    ending = {"phase": Phase.FAILED, "finishedAt": format_time(now), "runs": []}
    return status.to_json() | pending | ending | dict.fromkeys(("pace", "predictedFinish"))
