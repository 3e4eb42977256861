"""MERGED: The decision for one labelled Job or pod.

What the owner of a Job or pod is told, who will not look at its DeadlineJob.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.api.names import PACED_LABEL, UID_LABEL
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.deadlinejob.adoption.policy import values
from kubepace.deadlinejob.adoption.policy.annotations import UnfitError, in_annotations, quoted
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of
from kubepace.deadlinejob.adoption.policy.manifest import build, is_up_to_date, pinned_deadline
from kubepace.deadlinejob.adoption.policy.snapshot import (
    JOB,
    POD,
    Adopter,
    Candidate,
    Ref,
    Snapshot,
)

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
    why: Reason
    warning: bool
    occasion: str
    """Notices of one occasion are told once."""


def unfit(about: Ref, why: Reason, adopter: Adopter | None = None) -> Notice:
    effect = f"DeadlineJob {adopter.name} keeps its last settings" if adopter else "Not paced"
    message = f"{effect}: {why.message}"
    return Notice(about, Reason(why.reason, message), warning=True, occasion=message)


def refused(about: Ref, answer: str, adopter: Adopter | None) -> Notice:
    """`answer` is the API server's, whose preamble names objects that the owner never wrote."""
    cause = re.sub(r'^.*?(denied request|is invalid): |Invalid value: "object": ', "", answer)
    return unfit(about, Reason("AdoptionRefused", in_annotations(cause)), adopter)


def mirrored(candidate: Candidate, adopter: Adopter, now: float) -> Iterator[Notice]:
    if adopter.finished_at and now - adopter.finished_at > OUTCOME_IS_NEWS_SECONDS:
        return
    for each in adopter.conditions:
        is_alarm = _ALARMS.get(each.type) == each.status
        is_good_news = each.type in ("DeadlineMet", "Restored") and each.status == "True"
        if is_alarm or is_good_news or (each.type, each.reason) == ("Ready", "Released"):
            message = f"{in_annotations(each.message)} (DeadlineJob {adopter.name})"
            occasion = f"{each.reason} {each.last_transition_time}"
            yield Notice(candidate.ref, Reason(each.reason, message), is_alarm, occasion)
        # Until there is a pod, it is not known whether that can be resized.
        elif (each.type, each.status) == ("Ready", "True") and adopter.has_pods:
            occasion = f"{adopter.uid} {adopter.generation}"
            yield Notice(candidate.ref, _paced(candidate, adopter), False, occasion)
    for decision in adopter.decisions:
        if decision.reason in _FOR_THE_OWNER and now - decision.at <= OUTCOME_IS_NEWS_SECONDS:
            message = f"{in_annotations(decision.message)} (DeadlineJob {adopter.name})"
            yield Notice(candidate.ref, Reason(decision.reason, message), False, decision.reason)


def _paced(candidate: Candidate, adopter: Adopter) -> Reason:
    spec, by = adopter.spec, f"DeadlineJob {adopter.name}"
    due, most = spec["deadline"], spec["cpu"]["max"]
    if spec.get("suspend"):
        return Reason("PacingSuspended", f"{by} watches it, but is suspended")
    if spec.get("mode") == "Recommend":
        return Reason("Recommending", f"{by} reports the CPU that it needs to finish by {due}")
    if parse_time(due) <= candidate.created_at:
        return Reason("Paced", f"Started after its deadline of {due}, so {by} gives it {most} CPU")
    return Reason("Paced", f"{by} paces it to finish by {due}, on at most {most} CPU")


_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")


@dataclass(frozen=True, slots=True)
class Result:
    write: Json | None = None
    """The DeadlineJob to create, or to bring the present one in line with."""
    delete: bool = False
    notices: tuple[Notice, ...] = ()
    requeue_after: float | None = None


def needs_cron_job(candidate: Candidate, adopter: Adopter | None) -> bool:
    is_open = not candidate.has_ended and not _has_opted_out(candidate)
    return is_open and bool(cron_job_of(candidate)) and not pinned_deadline(candidate, adopter)


def decide(seen: Snapshot, settings: Settings, now: float) -> Result:
    candidate, adopter = seen.candidate, seen.adopter
    if adopter and adopter.finished_at and adopter.spec.get("suspend"):
        # A suspended DeadlineJob does not delete itself, and nobody is left to resume this one.
        left = adopter.finished_at + settings.adoption.delete_after - now
        return Result(requeue_after=left) if left > 0 else Result(delete=True)
    if candidate is None:
        return Result(delete=adopter is not None and _is_stranded(adopter))
    news = tuple(mirrored(candidate, adopter, now)) if adopter else ()
    if candidate.has_ended or UID_LABEL in candidate.labels or (adopter and adopter.finished_at):
        return Result(notices=news)
    if _has_opted_out(candidate):
        return _let_go(candidate, adopter) if adopter else Result()
    if candidate.ref.kind == POD and candidate.controller and candidate.controller.kind == JOB:
        return Result(delete=adopter is not None, notices=_hints(seen.parent))
    try:
        _require_fit(candidate)
        manifest = build(candidate, adopter, seen.cron_job, settings, now)
    except UnfitError as error:
        return Result(notices=(*news, unfit(candidate.ref, error.why, adopter)))
    except UnknownTimeZoneError as error:
        why = Reason("UnknownTimeZone", f"its CronJob's {error}")
        return Result(notices=(*news, unfit(candidate.ref, why, adopter)))
    if adopter and is_up_to_date(adopter, manifest, settings.selector):
        return Result(notices=news)
    return Result(write=manifest, notices=news)


def _has_opted_out(candidate: Candidate) -> bool:
    try:
        return not values.truth(candidate.labels.get(PACED_LABEL, "false"))
    except ValueError:
        return False


def _is_stranded(adopter: Adopter) -> bool:
    """One that never saw its object would wait for ever, or steer a later Job of that name."""
    if adopter.finished_at:
        return False
    if adopter.steered_uid:
        return adopter.steered_uid != adopter.target.uid
    return any((each.type, each.status) == ("Stalled", "True") for each in adopter.conditions)


def _let_go(candidate: Candidate, adopter: Adopter) -> Result:
    message = f"It no longer asks to be paced, so {adopter.name} is deleted"
    if adopter.has_resized:
        message += " and its pods go back to the CPU that they asked for"
    notice = Notice(candidate.ref, Reason("LetGo", message), warning=False, occasion=adopter.uid)
    return Result(delete=True, notices=(notice,))


def _hints(job: Candidate | None) -> tuple[Notice, ...]:
    if job is None or job.has_ended or job.labels.keys() & {PACED_LABEL, UID_LABEL}:
        return ()
    where = "the CronJob's jobTemplate.metadata" if cron_job_of(job) else "the Job's own metadata"
    message = f"move the label {PACED_LABEL} and its annotations from the pod template to {where}"
    return (unfit(job.ref, Reason("LabelOnTemplate", message)),)


def _require_fit(candidate: Candidate) -> None:
    label, owner = candidate.labels[PACED_LABEL], candidate.controller
    try:
        values.truth(label)
    except ValueError as error:
        message = f"the label {PACED_LABEL} is {quoted(label)}, but must be {error}"
        raise UnfitError(message, "BadLabel") from None
    if candidate.ref.kind == POD and owner and owner.kind in _SERVICES:
        message = f"a pod of a {owner.kind} never finishes, so remove the label {PACED_LABEL}"
        raise UnfitError(message, "NotABatchPod")
    if candidate.always_restarts:
        message = "the pod never finishes, so set its restartPolicy to Never or OnFailure"
        raise UnfitError(message, "NotABatchPod")
    if candidate.is_best_effort:
        message = "a BestEffort pod can never be resized, so give its container a CPU request"
        raise UnfitError(message, "BestEffortPod")
