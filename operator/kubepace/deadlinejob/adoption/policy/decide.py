"""The decision for one labelled Job or pod: the manifest of its DeadlineJob, and its Events.

Its owner will not read the DeadlineJob, so what matters there is repeated as Events on the Job or
the pod.

Unless an annotation gives a history key, recurring work gets one from the CronJob, Airflow, Argo
Workflows or Tekton that made it.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.names import ADOPTED_UID_LABEL, PACED_LABEL, UID_LABEL
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import format_duration, format_time, parse_time
from kubepace.common.errors import TerminalError
from kubepace.common.text import quoted
from kubepace.deadlinejob.adoption.policy import annotations, deadline, snapshot
from kubepace.deadlinejob.adoption.policy.annotations import (
    PREFIX,
    bad_annotation,
    in_annotations,
    parse_bool,
)
from kubepace.deadlinejob.adoption.policy.deadline import cron_job_of, read_pin
from kubepace.deadlinejob.adoption.policy.snapshot import (
    JOB,
    POD,
    Adopter,
    Candidate,
    Ref,
    Snapshot,
)
from kubepace.deadlinejob.policy.progress_status import progress_spec_error

LONGEST_KEY = 253
LONGEST_NODE_NAME = 4096
_ARGO = "workflows.argoproj.io"
_ARGO_PARENTS = ("cron-workflow", "workflow-template", "cluster-workflow-template")
HISTORY_KEYS = ("dag_id", "task_id", f"{_ARGO}/node-name")
"""The annotations that a default history key is made from."""
# Argo CD prunes what bears an application's label, and a selector may name that label.
_NOT_FROM_GIT = {
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "argocd.argoproj.io/sync-options": "Prune=false",
}
# An older outcome has had its Event, perhaps from another process, though that may have expired.
RECENT_SECONDS = 600.0
_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")
_ALARMS = {"Stalled": "True", "AtRisk": "True", "DeadlineMet": "False", "Restored": "False"}
# These decisions say what keeps the job from being shrunk, planned or started.
_FOR_THE_OWNER = {
    *("KillTimerSeen", "GuaranteedPod", "ProbeFailed", "WorkInInitContainer", "InitContainerFloor"),
    *("Held", "NotPlanned", "MemoryLearnt", "MemoryKept", "MemoryRanShort"),
}


def adopter_name(ref: Ref) -> str:
    """Return a name that survives a restart, so that the API server refuses a second one."""
    return f"{ref.name.replace('.', '-')[:54].rstrip('-')}-{ref.uid[:8]}"


def selector_keys(selector: str | None) -> list[str]:
    terms = re.sub(r"\([^)]*\)", "", selector or "").split(",")
    return [match[0] for term in terms if (match := re.search(r"[\w./-]+", term))]


def build_manifest(candidate: Candidate, seen: Snapshot, settings: Settings, now: float) -> Json:
    """Build the DeadlineJob. It has no owner, since it outlives the candidate to record its end."""
    adopter, stored = seen.adopter, deadline.read_pin(candidate, seen.adopter)
    ref, spec = candidate.ref, annotations.read_spec(candidate)
    text, zone = spec["deadline"], spec.pop("timeZone", None)
    pin = deadline.current_pin(text, zone, candidate, stored, seen.cron_job)
    adopted_at = (adopter and adopter.created_at) or now
    if "onMiss" in spec and deadline.never_had_a_chance(candidate, text, pin.due, adopted_at):
        spec["onMiss"] = "Continue"
    spec["deadline"] = format_time(pin.due)
    if pin.next_run:
        spec["nextRun"] = {"at": format_time(pin.next_run.at), "replaces": pin.next_run.replaces}
    if spec.get("start") == "Planned" and cron_job_of(candidate):
        spec["startBy"] = deadline.start_by(candidate, adopter, seen.cron_job, pin.due)
    if key := _default_history_key(candidate):
        spec.setdefault("work", {}).setdefault("historyKey", key)
    spec["deleteAfter"] = format_duration(settings.adoption.delete_after)
    if ref.kind == JOB:
        spec["jobRef"] = {"name": ref.name}
    else:
        spec["podRef"] = {"name": ref.name, "uid": ref.uid}
    _check(spec, candidate, settings)

    keys = selector_keys(settings.selector)
    copied = {key: candidate.labels[key] for key in keys if key in candidate.labels}
    metadata = {
        "name": adopter_name(ref),
        "namespace": ref.namespace,
        "labels": copied | {ADOPTED_UID_LABEL: ref.uid},
        "annotations": deadline.pin_annotation(pin, candidate) | (_NOT_FROM_GIT if copied else {}),
    }
    head = {"apiVersion": API_VERSION, "kind": DEADLINE_JOB.name}
    return head | {"metadata": metadata, "spec": spec}


def is_up_to_date(adopter: Adopter, manifest: Json, selector: str | None) -> bool:
    wanted = manifest["metadata"]
    try:
        same = DeadlineJobSpec(**adopter.spec) == DeadlineJobSpec(**manifest["spec"])
    except ValidationError:
        return False
    keys = selector_keys(selector)
    return (
        same
        and wanted["annotations"].items() <= adopter.annotations.items()
        and all(adopter.labels.get(key) == wanted["labels"].get(key) for key in keys)
    )


def _check(fields: Json, candidate: Candidate, settings: Settings) -> None:
    """Check the spec, so that an error names its annotation. The API server checks the rest."""
    try:
        spec = DeadlineJobSpec.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = annotations.in_annotations(f"spec.{'.'.join(map(str, first['loc']))}")
        is_missing = first["type"] == "missing"
        message = f"add the annotation {field}" if is_missing else f"{field}: {first['msg']}"
        raise bad_annotation(message) from None
    if spec.container and spec.container not in candidate.containers:
        given, choices = quoted(spec.container), " or ".join(candidate.containers)
        raise bad_annotation(f"{PREFIX}container is {given}, but must be {choices}")
    if why := progress_spec_error(spec):
        raise bad_annotation(annotations.in_annotations(why.message))
    source = spec.progress and (spec.progress.prometheus or spec.progress.monasca)
    if source and source.connection not in settings.adoption.connections:
        raise bad_annotation(
            f"{PREFIX}progress-connection is {quoted(source.connection)}, which the"
            " administrator must first list in the setting adoption.connections"
        )


def _default_history_key(candidate: Candidate) -> str | None:
    if owner := deadline.cron_job_of(candidate):
        return owner.name
    # Airflow cuts long names short in labels, so its annotations go first.
    metadata = {**candidate.labels, **candidate.annotations}
    key = _airflow(metadata) or _argo(metadata) or _tekton(metadata)
    if key and len(key) > LONGEST_KEY:
        return f"{key[: LONGEST_KEY - 9]}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    return key


def _airflow(metadata: Mapping[str, str]) -> str | None:
    dag, task = metadata.get("dag_id"), metadata.get("task_id")
    return f"{dag}/{task}" if dag and task else None


def _argo(metadata: Mapping[str, str]) -> str | None:
    workflow, node = metadata.get(f"{_ARGO}/workflow", ""), metadata.get(f"{_ARGO}/node-name", "")
    node = node[:LONGEST_NODE_NAME]
    # Argo leaves these labels off its pods, but a CronWorkflow names each run after its second.
    timed = re.fullmatch("(.+)-[0-9]{10}", workflow)
    parents = [metadata.get(f"{_ARGO}/{each}") for each in _ARGO_PARENTS] + [timed and timed[1]]
    parent = next(filter(None, parents), None)
    if not (parent and workflow and node.startswith(workflow)):
        return None
    # Brackets hold a step's position, and parentheses its attempt or its item of a loop.
    step, found = node.removeprefix(workflow), 1
    while found:
        step, found = re.subn(r"\[[0-9]+\]|\([^()]*\)", "", step)
    step = step.strip(".")
    return f"{parent}/{step}" if step else parent


def _tekton(metadata: Mapping[str, str]) -> str | None:
    pipeline, step = metadata.get("tekton.dev/pipeline"), metadata.get("tekton.dev/pipelineTask")
    # A pipeline that is written into its run has that run's name, which never recurs.
    if pipeline and step and pipeline != metadata.get("tekton.dev/pipelineRun"):
        return f"{pipeline}/{step}"
    task = metadata.get("tekton.dev/task")
    return task if task != metadata.get("tekton.dev/taskRun") else None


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
    may_be_held = "planned" in candidate.annotations.get(f"{PREFIX}start", "").lower()
    if may_be_held and adopter and "startBy" not in adopter.spec:
        return True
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
