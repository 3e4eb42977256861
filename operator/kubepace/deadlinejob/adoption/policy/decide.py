"""The decision for one Job, pod or CronJob: whether it has a DeadlineJob, and what it is told.

A label that does nothing gets an Event that says why. A policy may select thousands of short
Jobs, so what only a policy selects costs no write and no Event until it has run for the policy's
`minDuration`, and what it skips is only counted. A CronJob is judged by its job template, so that
its owner need not wait for a run. The webhook asks the same function.
"""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kubepace.api.base import Json
from kubepace.api.names import NAME_LABEL, PACED_LABEL, POLICY_ANNOTATION, UID_LABEL
from kubepace.api.resource import Mode, Reason
from kubepace.api.selector import matches_labels, parse_selector
from kubepace.api.settings import Settings
from kubepace.api.units import format_duration
from kubepace.common.errors import TerminalError
from kubepace.common.text import quoted
from kubepace.deadlinejob.adoption.policy import deadline, notices
from kubepace.deadlinejob.adoption.policy.annotations import CPU_MAX
from kubepace.deadlinejob.adoption.policy.manifest import (
    build_manifest,
    foreseen_refusal,
    is_up_to_date,
)
from kubepace.deadlinejob.adoption.policy.notices import Notice
from kubepace.deadlinejob.adoption.policy.opt_in import (
    OptIn,
    has_deadline_job,
    label_value,
    resolve,
)
from kubepace.deadlinejob.adoption.policy.snapshot import (
    CRON_JOB,
    JOB,
    POD,
    Adopter,
    Candidate,
    Policy,
    Ref,
    Snapshot,
)

_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")
_OWN_LABEL = Reason("OwnLabel", f"it is opted in by its own label {PACED_LABEL}")


@dataclass(frozen=True, slots=True)
class Match:
    """A workload that policies select, as their statuses count it."""

    ref: Ref
    policies: tuple[Policy, ...]
    """Only the first applies."""
    skip: Reason | None
    """Why that one does not pace it."""


@dataclass(frozen=True, slots=True)
class Result:
    """What to do about one workload."""

    write: Json | None = None
    """The DeadlineJob to create, or to bring the present one in line with."""
    delete: bool = False
    notices: tuple[Notice, ...] = ()
    requeue_after: float | None = None
    match: Match | None = None


def decide(seen: Snapshot, settings: Settings, now: float) -> Result:
    candidate, adopter = seen.candidate, seen.adopter
    if adopter and adopter.finished_at and adopter.spec.get("suspend"):
        # A suspended DeadlineJob does not delete itself, and nobody is left to resume this one.
        left = adopter.finished_at + settings.adoption.delete_after - now
        return Result(requeue_after=left) if left > 0 else Result(delete=True)
    if candidate is None:
        return Result(delete=adopter is not None and _is_stranded(adopter))
    if candidate.ref.kind == POD and candidate.controller and candidate.controller.kind == JOB:
        is_adopted = adopter is not None and not adopter.finished_at
        return Result(delete=is_adopted, notices=_pod_of_a_job(candidate, seen.parent))
    opt_in = resolve(candidate, seen)
    # A DeadlineJob follows its workload out of the selector, to the instance that serves it next.
    selector = () if adopter else parse_selector(settings.selector or "")
    if not matches_labels(selector, opt_in.candidate.labels):
        return Result()
    if candidate.has_ended or (adopter and adopter.finished_at):
        result = Result(notices=() if adopter else _labelled_too_late(candidate, now))
    else:
        result, skip = _decide_unfinished(opt_in, seen, settings, now)
        # A CronJob counts once, and not again for each of its runs.
        if opt_in.selecting and deadline.cron_job_of(candidate) in (None, candidate.ref):
            skip = skip or (_OWN_LABEL if opt_in.is_labelled else None)
            result = replace(result, match=Match(candidate.ref, opt_in.selecting, skip))
    told = notices.status_notices(candidate, adopter, now) if adopter and not result.delete else ()
    return replace(result, notices=notices.with_repeats((*told, *result.notices), candidate))


def beyond_history_limit(history: Mapping[str, Adopter], settings: Settings) -> list[str]:
    """Return the keys of the oldest DeadlineJobs, so that short Jobs cannot fill the cache."""
    surplus = len(history) - settings.adoption.history_limit
    return heapq.nsmallest(surplus, history, key=lambda key: history[key].finished_at or 0.0)


def _decide_unfinished(
    opt_in: OptIn, seen: Snapshot, settings: Settings, now: float
) -> tuple[Result, Reason | None]:
    """Return what to do, and why the workload is not paced."""
    candidate, adopter, policy = opt_in.candidate, seen.adopter, opt_in.opting_policy
    if UID_LABEL in candidate.labels:
        why = has_deadline_job(candidate.labels.get(NAME_LABEL, ""))
        ignored = notices.label_ignored(candidate.ref, f"{why.message}, so edit that instead")
        return Result(notices=(ignored,) if opt_in.is_labelled else ()), why
    if place := opt_in.place_of(False):
        return _opt_out(opt_in, adopter, place)
    if _lacks_data(opt_in, seen):
        return Result(), None
    if not (opt_in.is_labelled or policy):
        return _not_opted_in(opt_in, adopter), opt_in.exclusion
    try:
        _require_adoptable(opt_in, seen, settings)
        manifest = build_manifest(opt_in, seen, settings, now)
    except TerminalError as error:
        return _not_paced(opt_in, adopter, error.why), error.why
    is_template = candidate.ref.kind == CRON_JOB
    if (policy or is_template) and (refusal := foreseen_refusal(manifest["spec"], settings)):
        return _not_paced(opt_in, adopter, refusal), refusal
    if is_template:
        promise = notices.runs_will_be_paced(candidate, manifest["spec"])
        return Result(notices=() if policy else (promise,)), None
    if policy and not adopter and not _is_known_to_be_long(candidate, seen, policy):
        least, since = policy.spec.min_duration, candidate.running_since
        if since is None or now < since + least:
            why = Reason("TooShort", f"it has not yet run for {format_duration(least)}")
            return Result(requeue_after=None if since is None else since + least - now), why
    return _in_line_with(manifest, opt_in, adopter, settings), None


def _in_line_with(
    manifest: Json, opt_in: OptIn, adopter: Adopter | None, settings: Settings
) -> Result:
    if adopter is None:
        return Result(write=manifest)
    container = manifest["spec"].get("container")
    if adopter.spec.get("container") != container and _is_backed_out(opt_in, adopter):
        # The API server would refuse that edit, and with it the new mode.
        return Result(delete=True, notices=(notices.let_go(opt_in.candidate, adopter, None),))
    return Result(write=None if is_up_to_date(adopter, manifest, settings.selector) else manifest)


def _lacks_data(opt_in: OptIn, seen: Snapshot) -> bool:
    """Tell whether something that cannot be read at present might change the decision."""
    candidate, adopter, namespace = opt_in.candidate, seen.adopter, seen.namespace
    if deadline.cron_job_of(candidate) and seen.cron_job is None:
        return adopter is not None or not opt_in.is_labelled
    if adopter is None:
        return False
    if namespace.policies is None and POLICY_ANNOTATION in adopter.annotations:
        return True
    needs_limits = candidate.ref.kind == JOB and CPU_MAX not in candidate.annotations
    is_opted_in = opt_in.is_labelled or opt_in.policy is not None
    must_wait = is_opted_in and not _is_backed_out(opt_in, adopter)
    return needs_limits and namespace.limit_defaults is None and must_wait


def _is_known_to_be_long(candidate: Candidate, seen: Snapshot, policy: Policy) -> bool:
    least, last = policy.spec.min_duration, seen.last_run
    if not least:
        return True
    if last is None or last.seconds < least:
        return False
    # A very short run leaves no record, so one long run must not speak for all that follow it.
    if seen.cron_job and (scheduled := deadline.scheduled_at(candidate)):
        return last.finished_at >= (deadline.last_scheduled_time(seen.cron_job, scheduled - 1) or 0)
    return True


def _is_stranded(adopter: Adopter) -> bool:
    """Tell whether a DeadlineJob never saw its object, and would wait or pace a later namesake."""
    if adopter.finished_at:
        return False
    if adopter.workload_uid:
        return adopter.workload_uid != adopter.target.uid
    return any((each.type, each.status) == ("Stalled", "True") for each in adopter.conditions)


def _opt_out(opt_in: OptIn, adopter: Adopter | None, place: str) -> tuple[Result, Reason]:
    candidate, why = opt_in.candidate, Reason("OptedOut", f'{place} has {PACED_LABEL}: "false"')
    if adopter:
        return Result(delete=True, notices=(notices.let_go(candidate, adopter, why),)), why
    if overruled := opt_in.place_of(True):
        cause = f'"true" on {overruled} is overruled by "false" on {place}'
        return Result(notices=(notices.label_ignored(candidate.ref, cause, warning=False),)), why
    return Result(), why


def _not_opted_in(opt_in: OptIn, adopter: Adopter | None) -> Result:
    candidate = opt_in.candidate
    if adopter:
        return Result(delete=True, notices=(notices.let_go(candidate, adopter, opt_in.exclusion),))
    if PACED_LABEL not in candidate.annotations:
        return Result()
    why = Reason("BadLabel", f"{PACED_LABEL} must be a label, not an annotation")
    return Result(notices=(notices.not_paced(candidate.ref, why),))


def _not_paced(opt_in: OptIn, adopter: Adopter | None, why: Reason) -> Result:
    candidate, policy = opt_in.candidate, opt_in.opting_policy
    if adopter and _is_backed_out(opt_in, adopter):
        # No mistake or missing default may keep that from restoring the pods.
        return Result(delete=True, notices=(notices.let_go(candidate, adopter, why),))
    if policy and not adopter and PACED_LABEL not in candidate.annotations:
        return Result()
    return Result(notices=(notices.not_paced(candidate.ref, why, adopter),))


def _is_backed_out(opt_in: OptIn, adopter: Adopter) -> bool:
    """Tell whether a DeadlineJob still enforces what its policy no longer does."""
    if adopter.spec.get("mode") == Mode.RECOMMEND or adopter.spec.get("suspend"):
        return False
    if (policy := opt_in.opting_policy) and not policy.spec.may_act:
        return True
    enforcing = (each.name for each in opt_in.selecting if each.spec.mode is Mode.ENFORCE)
    return adopter.annotations.get(POLICY_ANNOTATION) not in (None, *enforcing)


def _pod_of_a_job(pod: Candidate, job: Candidate | None) -> tuple[Notice, ...]:
    """Tell a Job's pod that a label which it has not inherited does nothing."""
    label = pod.labels.get(PACED_LABEL)
    if label is None or job is None or job.has_ended or pod.has_ended:
        return ()
    if label in (job.template.labels.get(PACED_LABEL), job.labels.get(PACED_LABEL)):
        return ()
    cause = f"a Job's pods are paced together, so put it on Job {job.ref.name}"
    return (notices.label_ignored(pod.ref, cause),)


def _labelled_too_late(candidate: Candidate, now: float) -> tuple[Notice, ...]:
    is_recent = candidate.labelled_at and now - candidate.labelled_at <= notices.RECENT_SECONDS
    if not (is_recent and label_value(candidate.labels.get(PACED_LABEL, ""))):
        return ()
    cause = f"the {candidate.ref.kind} has ended"
    return (notices.label_ignored(candidate.ref, cause, warning=False),)


def _require_adoptable(opt_in: OptIn, seen: Snapshot, settings: Settings) -> None:
    candidate, owner, policy = opt_in.candidate, opt_in.candidate.controller, opt_in.policy
    if place := opt_in.place_of(None):
        given = quoted(opt_in.label_values[place])
        message = f'the label {PACED_LABEL} on {place} is {given}, but must be "true" or "false"'
        raise TerminalError("BadLabel", message)
    # A labelled workload goes without a stalled policy's defaults, unless it has them already.
    has_defaults = seen.adopter is not None and POLICY_ANNOTATION in seen.adopter.annotations
    if policy and policy.error and (has_defaults or not opt_in.is_labelled):
        raise TerminalError("PolicyStalled", f"PacingPolicy {policy.name} is stalled")
    if candidate.ref.kind == POD and owner and owner.kind in _SERVICES:
        message = f"a pod of a {owner.kind} never finishes, so remove the label {PACED_LABEL}"
        raise TerminalError("NotABatchPod", message)
    if candidate.always_restarts:
        message = "the pod never finishes, so set its restartPolicy to Never or OnFailure"
        raise TerminalError("NotABatchPod", message)
    defaults = seen.namespace.limit_defaults
    may_get_request = settings.planner.webhook or defaults is None or defaults.has_any
    if candidate.is_best_effort and (candidate.ref.kind == POD or not may_get_request):
        message = "a BestEffort pod can never be resized, so give its container a CPU request"
        raise TerminalError("BestEffortPod", message)
