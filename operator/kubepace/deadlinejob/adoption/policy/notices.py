"""The Events that adoption posts on Jobs, pods and CronJobs.

A workload's owner will not read its DeadlineJob, so what matters there is repeated on the Job or
the pod. A CronJob deletes its old runs, so each warning about a run is repeated on the CronJob.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import PACED_LABEL, POLICY_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import parse_time
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, in_annotations
from kubepace.deadlinejob.adoption.policy.deadline import NO_DEADLINE, cron_job_of
from kubepace.deadlinejob.adoption.policy.manifest import NO_CPU_REQUEST, REFUSED
from kubepace.deadlinejob.adoption.policy.snapshot import Adopter, Candidate, Ref

# An older outcome has had its Event, perhaps from another process, though that may have expired.
RECENT_SECONDS = 600.0
_ALARMS = {"Stalled": "True", "AtRisk": "True", "DeadlineMet": "False", "Restored": "False"}
# These decisions say what keeps the job from being shrunk, planned or started.
FOR_THE_OWNER = {
    *("KillTimerSeen", "GuaranteedPod", "ProbeFailed", "WorkInInitContainer", "InitContainerFloor"),
    *("Held", "NotPlanned", "MemoryLearnt", "MemoryKept", "MemoryRanShort"),
}


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event to post on a Job, a pod or a CronJob."""

    about: Ref
    why: Reason
    warning: bool
    occasion: str
    """Notices with the same occasion are posted once."""


def with_repeats(notices: Iterable[Notice], candidate: Candidate) -> tuple[Notice, ...]:
    """Add a copy of each warning about a CronJob's run, for the CronJob."""
    own, cron_job, run = tuple(notices), cron_job_of(candidate), candidate.ref
    if cron_job is None or cron_job == run:
        return own
    return own + tuple(
        Notice(
            cron_job,
            Reason(each.why.reason, f"{run.kind} {run.name}: {each.why.message}"),
            warning=True,
            occasion=f"{run.uid} {each.occasion}",
        )
        for each in own
        if each.warning
    )


def not_paced(about: Ref, why: Reason, adopter: Adopter | None = None) -> Notice:
    effect = f"DeadlineJob {adopter.name} keeps its last settings" if adopter else "Not paced"
    message = f"{effect}: {why.message}"
    # A policy's status tells these two apart, but to an owner both are a missing annotation.
    reason = "BadAnnotation" if why.reason in (NO_DEADLINE, NO_CPU_REQUEST) else why.reason
    return Notice(about, Reason(reason, message), warning=True, occasion=message)


def label_ignored(about: Ref, cause: str, *, warning: bool = True) -> Notice:
    message = f"The label {PACED_LABEL} has no effect: {cause}"
    return Notice(about, Reason("LabelIgnored", message), warning, occasion=message)


def refusal_in(answer: str) -> Reason:
    """Read the API server's refusal, without its preamble about objects of our own."""
    cause = re.sub(r'^.*?(denied request|is invalid): |Invalid value: "object": ', "", answer)
    return Reason(REFUSED, in_annotations(cause))


def let_go(candidate: Candidate, adopter: Adopter, why: Reason | None) -> Notice:
    policy = adopter.annotations.get(POLICY_ANNOTATION)
    cause = (
        f"PacingPolicy {policy} no longer applies" if policy else "It no longer asks to be paced"
    )
    cause += f" ({why.message})" if why else ""
    message = f"{cause}, so DeadlineJob {adopter.name} is deleted"
    if adopter.has_resized:
        message += " and its pods go back to the CPU that they asked for"
    return Notice(candidate.ref, Reason("LetGo", message), warning=False, occasion=adopter.uid)


def runs_will_be_paced(job_template: Candidate, spec: Json) -> Notice:
    """Tell a CronJob what will become of its runs."""
    text = job_template.annotations.get(DEADLINE)
    due = f"with the deadline {text.strip()}" if text else "to finish before the next is scheduled"
    if spec.get("suspend"):
        why = Reason("PacingSuspended", "Its runs will be watched, but pacing is suspended")
    elif spec.get("mode") == "Recommend":
        why = Reason("Recommending", f"Each run will report the CPU that it needs {due}")
    else:
        why = Reason("Paced", f"Each run will be paced {due}, on at most {spec['cpu']['max']} CPU")
    return Notice(job_template.ref, why, warning=False, occasion=why.message)


def status_notices(candidate: Candidate, adopter: Adopter, now: float) -> Iterator[Notice]:
    if adopter.finished_at and now - adopter.finished_at > RECENT_SECONDS:
        return
    # A new leader would otherwise announce every running job again.
    since = max(adopter.created_at or now, candidate.running_since or now)
    is_news = adopter.generation > 1 or now - since <= RECENT_SECONDS
    for each in adopter.conditions:
        is_alarm = _ALARMS.get(each.type) == each.status
        is_success = each.type in ("DeadlineMet", "Restored") and each.status == "True"
        if is_alarm or is_success or (each.type, each.reason) == ("Ready", "Released"):
            message = f"{each.message} (DeadlineJob {adopter.name})"
            occasion = f"{each.reason} {each.last_transition_time}"
            yield Notice(candidate.ref, Reason(each.reason, message), is_alarm, occasion)
        # Until there is a pod, it is not known whether that can be resized.
        elif (each.type, each.status) == ("Ready", "True") and adopter.has_pods and is_news:
            occasion = f"{adopter.uid} {adopter.generation}"
            yield Notice(candidate.ref, _paced(candidate, adopter), False, occasion)
    for decision in adopter.decisions:
        if decision.reason in FOR_THE_OWNER and now - decision.at <= RECENT_SECONDS:
            message = f"{decision.message} (DeadlineJob {adopter.name})"
            yield Notice(candidate.ref, Reason(decision.reason, message), False, decision.reason)


def _paced(candidate: Candidate, adopter: Adopter) -> Reason:
    spec, by = adopter.spec, f"DeadlineJob {adopter.name}"
    if policy := adopter.annotations.get(POLICY_ANNOTATION):
        by += f", under PacingPolicy {policy},"
    due, most = spec["deadline"], spec["cpu"]["max"]
    run = spec.get("workflow") if spec.get("deadlineScope") == "Run" else None
    goal = f"to finish by {due}"
    if run:
        goal = f"for run {run['run']} of {run['name']} to finish by {adopter.deadline_at or due}"
    if spec.get("suspend"):
        return Reason("PacingSuspended", f"{by} watches it, but is suspended")
    if spec.get("mode") == "Recommend":
        return Reason("Recommending", f"{by} reports the CPU that it needs {goal}")
    if not run and adopter.deadline_at and parse_time(adopter.deadline_at) <= candidate.created_at:
        return Reason("Paced", f"Started after its deadline of {due}, so {by} gives it {most} CPU")
    return Reason("Paced", f"{by} paces it {goal}, on at most {most} CPU")
