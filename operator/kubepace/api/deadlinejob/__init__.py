"""The DeadlineJob kind. `spec.py` has what a user writes, and `status.py` what is reported."""

import re
from collections.abc import Mapping

from pydantic import ConfigDict

from kubepace.api.base import Column, Kind, Model, rule, rules
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.names import ADOPTED_UID_LABEL, WORKLOAD_ANNOTATION
from kubepace.api.resource import Metadata
from kubepace.api.savingsreport import MAX_WORKLOAD_NAME

_NOT_STARTED = "!has(oldSelf.status) || !has(oldSelf.status.startedAt)"
_IDENTITIES = {
    "jobRef": ".name",
    "podRef": ".name",
    "chronos": ".connection",
    "marathon": ".connection",
}


def _unchanged(field: str, within: str = "") -> str:
    new, old = f"self.spec.{field}", f"oldSelf.spec.{field}"
    return f"(has({new}) ? has({old}) && {new}{within} == {old}{within} : !has({old}))"


class DeadlineJob(Model):
    """A batch job that is given just enough CPU to finish by its deadline."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "size(self.metadata.name) <= 63",
                "metadata.name must have at most 63 characters, since it becomes a label",
            ),
            *(
                rule(
                    f"{_NOT_STARTED} || {_unchanged(target, within)}",
                    "the target cannot change once the job has started; create a new DeadlineJob",
                    f"spec.{target}",
                )
                for target, within in _IDENTITIES.items()
            ),
            rule(
                f"{_NOT_STARTED} || {_unchanged('container')}"
                " || oldSelf.status.conditions.exists(c, c.reason == 'ContainerNotFound')",
                "the paced container cannot change once the job has started",
                "spec.container",
            ),
        )
    )

    metadata: Metadata
    spec: DeadlineJobSpec
    """What the job must achieve, and within which bounds."""
    status: DeadlineJobStatus = DeadlineJobStatus()
    """What the operator has seen and done."""

    @property
    def is_adopted(self) -> bool:
        """Whether the operator made it for a labelled Job or pod."""
        return ADOPTED_UID_LABEL in self.metadata.labels


def workload_of(name: str, annotations: Mapping[str, str], workflow: str | None) -> str:
    """Name what a DeadlineJob is a run of, by which alerts are routed and savings added up."""
    noted = annotations.get(WORKLOAD_ANNOTATION, "")
    if re.fullmatch("(cronjob|workflow|job|pod)/.+", noted):
        return noted[:MAX_WORKLOAD_NAME]
    return f"workflow/{workflow}" if workflow else f"deadlinejob/{name}"


DEADLINE_JOB = Kind(
    model=DeadlineJob,
    plural="deadlinejobs",
    short_name="dj",
    selectable=(
        *(f".spec.{target}{within}" for target, within in _IDENTITIES.items()),
        ".spec.workflow.name",
    ),
    # Future times are strings, because kubectl prints a future date as <invalid>.
    columns=(
        Column("Phase", ".status.phase"),
        Column("CPU", ".status.cpu"),
        Column("Progress", ".status.progressSummary"),
        Column("Predicted finish", ".status.predictedFinish"),
        Column("Deadline", ".status.deadlineAt"),
        Column("At risk", '.status.conditions[?(@.type=="AtRisk")].status'),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Pace", ".status.pace", wide=True),
        Column("Resizes", ".status.resizes", type="integer", wide=True),
        Column("Effect of pacing", ".status.gain.summary", wide=True),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
