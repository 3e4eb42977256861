"""The decision for one labelled Job or pod."""

from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.api.names import PACED_LABEL, UID_LABEL
from kubepace.api.resource import Finding
from kubepace.api.settings import Settings
from kubepace.policy.adoption import values
from kubepace.policy.adoption.annotations import UnfitError, quoted
from kubepace.policy.adoption.deadline import cron_job_of
from kubepace.policy.adoption.manifest import build, is_up_to_date, pinned_deadline
from kubepace.policy.adoption.notices import Notice, mirrored, unfit
from kubepace.policy.adoption.snapshot import JOB, POD, Adopter, Candidate, Snapshot

_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")


@dataclass(frozen=True, slots=True)
class Verdict:
    write: Json | None = None
    """The DeadlineJob to create, or to bring the present one in line with."""
    delete: bool = False
    notices: tuple[Notice, ...] = ()
    wake_in: float | None = None


def needs_cron_job(candidate: Candidate, adopter: Adopter | None) -> bool:
    is_open = not candidate.has_ended and not _has_opted_out(candidate)
    return is_open and bool(cron_job_of(candidate)) and not pinned_deadline(candidate, adopter)


def decide(seen: Snapshot, settings: Settings, now: float) -> Verdict:
    candidate, adopter = seen.candidate, seen.adopter
    if adopter and adopter.finished_at and adopter.spec.get("suspend"):
        # A suspended DeadlineJob does not delete itself, and nobody is left to resume this one.
        left = adopter.finished_at + settings.adoption.delete_after - now
        return Verdict(wake_in=left) if left > 0 else Verdict(delete=True)
    if candidate is None:
        return Verdict(delete=adopter is not None and _is_stranded(adopter))
    news = tuple(mirrored(candidate, adopter, now)) if adopter else ()
    if candidate.has_ended or UID_LABEL in candidate.labels or (adopter and adopter.finished_at):
        return Verdict(notices=news)
    if _has_opted_out(candidate):
        return _let_go(candidate, adopter) if adopter else Verdict()
    if candidate.ref.kind == POD and candidate.controller and candidate.controller.kind == JOB:
        return Verdict(delete=adopter is not None, notices=_hints(seen.parent))
    try:
        _require_fit(candidate)
        manifest = build(candidate, adopter, seen.cron_job, settings, now)
    except UnfitError as error:
        return Verdict(notices=(*news, unfit(candidate.ref, error.finding, adopter)))
    except UnknownTimeZoneError as error:
        why = Finding("UnknownTimeZone", f"its CronJob's {error}")
        return Verdict(notices=(*news, unfit(candidate.ref, why, adopter)))
    if adopter and is_up_to_date(adopter, manifest, settings.selector):
        return Verdict(notices=news)
    return Verdict(write=manifest, notices=news)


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


def _let_go(candidate: Candidate, adopter: Adopter) -> Verdict:
    message = f"It no longer asks to be paced, so {adopter.name} is deleted"
    if adopter.has_resized:
        message += " and its pods go back to the CPU that they asked for"
    notice = Notice(candidate.ref, Finding("LetGo", message), warning=False, occasion=adopter.uid)
    return Verdict(delete=True, notices=(notice,))


def _hints(job: Candidate | None) -> tuple[Notice, ...]:
    if job is None or job.has_ended or job.labels.keys() & {PACED_LABEL, UID_LABEL}:
        return ()
    where = "the CronJob's jobTemplate.metadata" if cron_job_of(job) else "the Job's own metadata"
    message = f"move the label {PACED_LABEL} and its annotations from the pod template to {where}"
    return (unfit(job.ref, Finding("LabelOnTemplate", message)),)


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
