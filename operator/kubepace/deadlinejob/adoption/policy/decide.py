"""The decision for one labelled Job or pod: its DeadlineJob, and its Events.

Its owner will not read the DeadlineJob, so what matters there is repeated as Events on the Job
or the pod.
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
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.adoption.policy import snapshot
from kubepace.deadlinejob.adoption.policy.annotations import in_annotations, parse_bool, quoted
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of, read_pin
from kubepace.deadlinejob.adoption.policy.manifest import build_manifest, is_up_to_date
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, POD, Adopter, Candidate, Ref

# An older outcome has had its Event, perhaps from another process, though that may have expired.
RECENT_SECONDS = 600.0

_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")
_ALARMS = {"Stalled": "True", "AtRisk": "True", "DeadlineMet": "False", "Restored": "False"}
# These decisions say what in the owner's manifest keeps the job from being shrunk.
_FOR_THE_OWNER = {"KillTimerSeen", "GuaranteedPod", "ProbeFailed"}
_FOR_THE_OWNER |= {"WorkInInitContainer", "InitContainerFloor"}


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event to post on a Job or a pod."""

    about: Ref
    why: Reason
    warning: bool
    occasion: str
    """Notices with the same occasion are posted once."""


@dataclass(frozen=True, slots=True)
class Result:
    """What to do about one labelled object."""

    write: Json | None = None
    """The DeadlineJob to create, or to bring the present one in line with."""
    delete: bool = False
    notices: tuple[Notice, ...] = ()
    requeue_after: float | None = None


def needs_cron_job(candidate: Candidate, adopter: Adopter | None) -> bool:
    """Tell whether the CronJob must be read, which is so until the deadline has been pinned."""
    if candidate.has_ended or _has_opted_out(candidate) or not cron_job_of(candidate):
        return False
    return (pin := read_pin(candidate, adopter)) is None or pin.is_outdated


def decide(seen: snapshot.Snapshot, settings: Settings, now: float) -> Result:
    candidate, adopter = seen.candidate, seen.adopter
    if adopter and adopter.finished_at and adopter.spec.get("suspend"):
        # A suspended DeadlineJob does not delete itself, and nobody is left to resume this one.
        left = adopter.finished_at + settings.adoption.delete_after - now
        return Result(requeue_after=left) if left > 0 else Result(delete=True)
    if candidate is None:
        return Result(delete=adopter is not None and _is_stranded(adopter))
    notices = tuple(_status_notices(candidate, adopter, now)) if adopter else ()
    if candidate.has_ended or UID_LABEL in candidate.labels or (adopter and adopter.finished_at):
        return Result(notices=notices)
    if _has_opted_out(candidate):
        return _opt_out(candidate, adopter) if adopter else Result()
    if candidate.ref.kind == POD and candidate.controller and candidate.controller.kind == JOB:
        return Result(delete=adopter is not None, notices=_label_hints(seen.parent))
    try:
        _require_adoptable(candidate)
        manifest = build_manifest(candidate, seen, settings, now)
    except TerminalError as error:
        return Result(notices=(*notices, _not_paced(candidate.ref, error.why, adopter)))
    except UnknownTimeZoneError as error:
        why = Reason("UnknownTimeZone", f"its CronJob's {error}")
        return Result(notices=(*notices, _not_paced(candidate.ref, why, adopter)))
    if adopter and is_up_to_date(adopter, manifest, settings.selector):
        return Result(notices=notices)
    return Result(write=manifest, notices=notices)


def _has_opted_out(candidate: Candidate) -> bool:
    try:
        return not parse_bool(candidate.labels.get(PACED_LABEL, "false"))
    except ValueError:
        return False


def _is_stranded(adopter: Adopter) -> bool:
    """Tell whether a DeadlineJob never saw its object, and would wait or pace a later namesake."""
    if adopter.finished_at:
        return False
    if adopter.workload_uid:
        return adopter.workload_uid != adopter.target.uid
    return any((each.type, each.status) == ("Stalled", "True") for each in adopter.conditions)


def _opt_out(candidate: Candidate, adopter: Adopter) -> Result:
    message = f"It no longer asks to be paced, so DeadlineJob {adopter.name} is deleted"
    if adopter.has_resized:
        message += " and its pods go back to the CPU that they asked for"
    notice = Notice(candidate.ref, Reason("LetGo", message), warning=False, occasion=adopter.uid)
    return Result(delete=True, notices=(notice,))


def _label_hints(job: Candidate | None) -> tuple[Notice, ...]:
    if job is None or job.has_ended or job.labels.keys() & {PACED_LABEL, UID_LABEL}:
        return ()
    where = "the CronJob's jobTemplate.metadata" if cron_job_of(job) else "the Job's own metadata"
    message = f"move the label {PACED_LABEL} and its annotations from the pod template to {where}"
    return (_not_paced(job.ref, Reason("LabelOnTemplate", message)),)


def _require_adoptable(candidate: Candidate) -> None:
    label, owner = candidate.labels[PACED_LABEL], candidate.controller
    try:
        parse_bool(label)
    except ValueError as error:
        message = f"the label {PACED_LABEL} is {quoted(label)}, but must be {error}"
        raise TerminalError("BadLabel", message) from None
    if candidate.ref.kind == POD and owner and owner.kind in _SERVICES:
        message = f"a pod of a {owner.kind} never finishes, so remove the label {PACED_LABEL}"
        raise TerminalError("NotABatchPod", message)
    if candidate.always_restarts:
        message = "the pod never finishes, so set its restartPolicy to Never or OnFailure"
        raise TerminalError("NotABatchPod", message)
    if candidate.is_best_effort:
        message = "a BestEffort pod can never be resized, so give its container a CPU request"
        raise TerminalError("BestEffortPod", message)


def _not_paced(about: Ref, why: Reason, adopter: Adopter | None = None) -> Notice:
    effect = f"DeadlineJob {adopter.name} keeps its last settings" if adopter else "Not paced"
    message = f"{effect}: {why.message}"
    return Notice(about, Reason(why.reason, message), warning=True, occasion=message)


def refused(about: Ref, answer: str, adopter: Adopter | None) -> Notice:
    """Report the API server's refusal, without its preamble about objects of our own."""
    cause = re.sub(r'^.*?(denied request|is invalid): |Invalid value: "object": ', "", answer)
    return _not_paced(about, Reason("AdoptionRefused", in_annotations(cause)), adopter)


def _status_notices(candidate: Candidate, adopter: Adopter, now: float) -> Iterator[Notice]:
    if adopter.finished_at and now - adopter.finished_at > RECENT_SECONDS:
        return
    for each in adopter.conditions:
        is_alarm = _ALARMS.get(each.type) == each.status
        is_success = each.type in ("DeadlineMet", "Restored") and each.status == "True"
        if is_alarm or is_success or (each.type, each.reason) == ("Ready", "Released"):
            message = f"{each.message} (DeadlineJob {adopter.name})"
            occasion = f"{each.reason} {each.last_transition_time}"
            yield Notice(candidate.ref, Reason(each.reason, message), is_alarm, occasion)
        # Until there is a pod, it is not known whether that can be resized.
        elif (each.type, each.status) == ("Ready", "True") and adopter.has_pods:
            occasion = f"{adopter.uid} {adopter.generation}"
            yield Notice(candidate.ref, _paced(candidate, adopter), False, occasion)
    for decision in adopter.decisions:
        if decision.reason in _FOR_THE_OWNER and now - decision.at <= RECENT_SECONDS:
            message = f"{decision.message} (DeadlineJob {adopter.name})"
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
