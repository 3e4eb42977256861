"""The recurring work that a workload belongs to: its place in a workflow, and its history key.

The three `workflow` annotations override, one by one, what an engine's labels say.
"""

from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.units import format_time
from kubepace.deadlinejob.adoption.policy.annotations import PREFIX, bad_annotation
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of, scheduled_at
from kubepace.deadlinejob.adoption.policy.engines import EngineStep, fitted, recognise
from kubepace.deadlinejob.adoption.policy.snapshot import Candidate

# An engine's clock may be this far ahead. A time that is later still was only a number in a name.
CLOCK_SKEW = 60.0
_ANNOTATIONS = {"name": "workflow", "run": "workflow-run", "step": "workflow-step"}
_NO_ENGINE = EngineStep("")


@dataclass(frozen=True, slots=True)
class Recurrence:
    """What a workload is a run of."""

    fields: Json
    """`workflow` and `deadlineScope` of its DeadlineJob, or neither."""
    history_key: str | None
    workload: str
    """Its name in the views, as `kind/name`."""


def recurrence_of(
    candidate: Candidate, given: Json, scope: str | None, *, by_policy: bool
) -> Recurrence:
    """Work it out. `given` is what the annotations say of `spec.workflow`."""
    engine = recognise(candidate.labels, candidate.annotations) or _NO_ENGINE
    run, controller = engine.run, candidate.controller
    if run and controller and controller.kind == "Workflow.argoproj.io":
        # A Workflow that is deleted and made again under one name is another run.
        run = fitted(f"{run}-{controller.uid[:8]}")
    place = {"name": engine.workflow, "run": run, "step": engine.step} | given
    scope = scope or ("Run" if "name" in given else "Step")
    missing = [PREFIX + name for part, name in _ANNOTATIONS.items() if not place[part]]
    # The pod that drives an engine's run is no step of it, and so is paced alone.
    is_orchestrator = bool(engine.run) and not place["step"]
    if missing and scope == "Run" and not is_orchestrator:
        raise bad_annotation(f"to share the deadline of a run, add {' and '.join(missing)}")
    at = engine.scheduled_at or scheduled_at(candidate)
    if at and at <= candidate.created_at + CLOCK_SKEW:
        place["scheduledAt"] = format_time(at)

    owner, ref, name, step = cron_job_of(candidate), candidate.ref, place["name"], place["step"]
    key = owner.name if owner else engine.history_key
    if name and step and (given.keys() & {"name", "step"} or (scope == "Run" and not key)):
        key = fitted(f"{name}/{step}")
    if key and by_policy and "kubernetes_executor" in candidate.labels:
        # Airflow's worker may only wait for a second pod with the same labels, which does the work.
        key = fitted(f"{key}/worker")
    alone = f"workflow/{name}" if name else f"{ref.kind.lower()}/{ref.name}"
    fields = {} if missing else {"workflow": place, "deadlineScope": scope}
    return Recurrence(fields, key, f"cronjob/{owner.name}" if owner else alone)
