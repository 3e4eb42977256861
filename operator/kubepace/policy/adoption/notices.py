"""What the owner of a Job or pod is told, who will not look at its DeadlineJob."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubepace.api.resource import Finding
from kubepace.api.units import parse_time
from kubepace.policy.adoption.annotations import in_annotations
from kubepace.policy.adoption.snapshot import Adopter, Candidate, Ref

# An older outcome has been told, perhaps by another process and in an Event that has expired.
OUTCOME_IS_NEWS_SECONDS = 600.0

_ALARMS = {"Stalled": "True", "AtRisk": "True", "DeadlineMet": "False", "Restored": "False"}
# These decisions say what in the owner's manifest keeps the job from being shrunk.
_FOR_THE_OWNER = (
    "KillTimerSeen",
    "GuaranteedPod",
    "WorkInInitContainer",
    "InitContainerFloor",
    "ProbeFailed",
)


@dataclass(frozen=True, slots=True)
class Notice:
    about: Ref
    finding: Finding
    warning: bool
    occasion: str
    """Notices of one occasion are told once."""


def unfit(about: Ref, why: Finding, adopter: Adopter | None = None) -> Notice:
    effect = f"DeadlineJob {adopter.name} keeps its last settings" if adopter else "Not paced"
    message = f"{effect}: {why.message}"
    return Notice(about, Finding(why.reason, message), warning=True, occasion=message)


def refused(about: Ref, answer: str, adopter: Adopter | None) -> Notice:
    """`answer` is the API server's, whose preamble names objects that the owner never wrote."""
    cause = re.sub(r'^.*?(denied request|is invalid): |Invalid value: "object": ', "", answer)
    return unfit(about, Finding("AdoptionRefused", in_annotations(cause)), adopter)


def mirrored(candidate: Candidate, adopter: Adopter, now: float) -> Iterator[Notice]:
    if adopter.finished_at and now - adopter.finished_at > OUTCOME_IS_NEWS_SECONDS:
        return
    for each in adopter.conditions:
        is_alarm = _ALARMS.get(each.type) == each.status
        is_good_news = each.type in ("DeadlineMet", "Restored") and each.status == "True"
        if is_alarm or is_good_news or (each.type, each.reason) == ("Ready", "Released"):
            message = f"{in_annotations(each.message)} (DeadlineJob {adopter.name})"
            occasion = f"{each.reason} {each.last_transition_time}"
            yield Notice(candidate.ref, Finding(each.reason, message), is_alarm, occasion)
        # Until there is a pod, it is not known whether that can be resized.
        elif (each.type, each.status) == ("Ready", "True") and adopter.has_pods:
            occasion = f"{adopter.uid} {adopter.generation}"
            yield Notice(candidate.ref, _paced(candidate, adopter), False, occasion)
    for decision in adopter.decisions:
        if decision.reason in _FOR_THE_OWNER and now - decision.at <= OUTCOME_IS_NEWS_SECONDS:
            message = f"{in_annotations(decision.message)} (DeadlineJob {adopter.name})"
            yield Notice(candidate.ref, Finding(decision.reason, message), False, decision.reason)


def _paced(candidate: Candidate, adopter: Adopter) -> Finding:
    spec, by = adopter.spec, f"DeadlineJob {adopter.name}"
    due, most = spec["deadline"], spec["cpu"]["max"]
    if spec.get("suspend"):
        return Finding("PacingSuspended", f"{by} watches it, but is suspended")
    if spec.get("mode") == "Recommend":
        return Finding("Recommending", f"{by} reports the CPU that it needs to finish by {due}")
    if parse_time(due) <= candidate.created_at:
        return Finding("Paced", f"Started after its deadline of {due}, so {by} gives it {most} CPU")
    return Finding("Paced", f"{by} paces it to finish by {due}, on at most {most} CPU")
