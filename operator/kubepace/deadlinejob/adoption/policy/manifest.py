"""The manifest of an opted-in workload's DeadlineJob, with the defaults for what it leaves out."""

import re

from pydantic import ValidationError

from kubepace.api import names
from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadline import UnknownTimeZoneError
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.spec import CpuSpec, DeadlineJobSpec
from kubepace.api.resource import Mode, Reason
from kubepace.api.settings import Settings
from kubepace.api.units import (
    MAX_CORES,
    format_cpu,
    format_duration,
    format_time,
    parse_cpu,
    parse_time,
)
from kubepace.common.errors import TerminalError
from kubepace.common.text import quoted
from kubepace.deadlinejob.adoption.policy import deadline
from kubepace.deadlinejob.adoption.policy.annotations import (
    CPU_MAX,
    DEADLINE,
    PREFIX,
    bad_annotation,
    in_annotations,
    read_spec,
)
from kubepace.deadlinejob.adoption.policy.opt_in import OptIn
from kubepace.deadlinejob.adoption.policy.snapshot import (
    POD,
    Adopter,
    Candidate,
    LimitDefaults,
    Ref,
    Snapshot,
)
from kubepace.deadlinejob.adoption.policy.workflow import Recurrence, recurrence_of
from kubepace.deadlinejob.policy.progress_status import progress_spec_error

NO_CPU_REQUEST, REFUSED = "NoCpuRequest", "AdoptionRefused"
OPTIONAL_ANNOTATIONS = (names.DUE_ANNOTATION, names.POLICY_ANNOTATION)
"""An update removes these from a DeadlineJob whose manifest no longer has them."""
# Argo CD prunes what bears an application's label, and a selector may name that label.
_NOT_FROM_GIT = {
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "argocd.argoproj.io/sync-options": "Prune=false",
}


def adopter_name(ref: Ref) -> str:
    """Return a name that survives a restart, so that the API server refuses a second one."""
    return f"{ref.name.replace('.', '-')[:54].rstrip('-')}-{ref.uid[:8]}"


def selector_keys(selector: str | None) -> list[str]:
    terms = re.sub(r"\([^)]*\)", "", selector or "").split(",")
    return [match[0] for term in terms if (match := re.search(r"[\w./-]+", term))]


def build_manifest(opt_in: OptIn, seen: Snapshot, settings: Settings, now: float) -> Json:
    """Build the DeadlineJob. It has no owner, since it outlives the candidate to record its end."""
    candidate, ref, policy = opt_in.candidate, opt_in.candidate.ref, opt_in.opting_policy
    spec, recurrence = _read(opt_in)
    annotations = {names.WORKLOAD_ANNOTATION: recurrence.workload}
    try:
        annotations |= _set_times(spec, candidate, seen, now)
        if opt_in.has_policys_deadline and (following := _overlapped_run(spec, candidate, seen)):
            # Only an owner can mean for runs to overlap, so a policy's deadline must not make them.
            spec["nextRun"] = {"at": format_time(following), "replaces": False}
    except UnknownTimeZoneError as error:
        raise TerminalError("UnknownTimeZone", f"its CronJob's {error}") from None
    if "max" not in spec.setdefault("cpu", {}):
        spec["cpu"]["max"] = _default_cpu_max(spec, candidate, seen, settings)
    # Neither can be overruled by an annotation, or observing would not be safe.
    if Mode.RECOMMEND in (settings.mode, policy and policy.spec.mode):
        spec["mode"] = Mode.RECOMMEND.value
    if policy and policy.spec.suspend:
        spec["suspend"] = True
    spec["deleteAfter"] = format_duration(settings.adoption.delete_after)
    if ref.kind == POD:
        spec["podRef"] = {"name": ref.name, "uid": ref.uid}
    else:
        spec["jobRef"] = {"name": ref.name}
    _check_connection(validated(spec), settings)

    keys = selector_keys(settings.selector)
    copied = {key: candidate.labels[key] for key in keys if key in candidate.labels}
    if opt_in.policy and not opt_in.policy.error:
        annotations[names.POLICY_ANNOTATION] = opt_in.policy.name
    metadata = {
        "name": adopter_name(ref),
        "namespace": ref.namespace,
        "labels": copied | {names.ADOPTED_UID_LABEL: ref.uid},
        "annotations": annotations | (_NOT_FROM_GIT if copied else {}),
    }
    head = {"apiVersion": API_VERSION, "kind": DEADLINE_JOB.name}
    return head | {"metadata": metadata, "spec": spec}


def history_key_of(opt_in: OptIn) -> str | None:
    """Return the history key that the workload's DeadlineJob would have."""
    try:
        key: str | None = _read(opt_in)[0].get("work", {}).get("historyKey")
    except TerminalError:
        return None
    return key


def _read(opt_in: OptIn) -> tuple[Json, Recurrence]:
    """Return the part of the spec that the labels and annotations alone decide."""
    candidate, spec = opt_in.candidate, read_spec(opt_in.candidate.annotations)
    for key in (DEADLINE, CPU_MAX):
        if key in candidate.labels and key not in candidate.annotations:
            raise bad_annotation(f"{key} must be an annotation, not a label")
    if (name := spec.get("container")) and name not in candidate.containers:
        choices = " or ".join(candidate.containers)
        raise bad_annotation(f"{PREFIX}container is {quoted(name)}, but must be {choices}")
    given, scope = spec.pop("workflow", {}), spec.pop("deadlineScope", None)
    recurrence = recurrence_of(candidate, given, scope, by_policy=not opt_in.is_labelled)
    if recurrence.history_key:
        spec.setdefault("work", {}).setdefault("historyKey", recurrence.history_key)
    return spec | recurrence.fields, recurrence


def _set_times(spec: Json, candidate: Candidate, seen: Snapshot, now: float) -> dict[str, str]:
    """Put the deadline and the next run into the spec, and return the annotation that pins them."""
    adopter, cron_job = seen.adopter, seen.cron_job
    text, zone = spec.get("deadline", ""), spec.pop("timeZone", None)
    pin = deadline.current_pin(
        text, zone, candidate, deadline.read_pin(candidate, adopter), cron_job
    )
    adopted_at = (adopter and adopter.created_at) or now
    if "onMiss" in spec and deadline.never_had_a_chance(candidate, text, pin.due, adopted_at):
        spec["onMiss"] = "Continue"
    if pin.next_run:
        spec["nextRun"] = {"at": format_time(pin.next_run.at), "replaces": pin.next_run.replaces}
    if spec.get("start") == "Planned" and deadline.cron_job_of(candidate):
        spec["startBy"] = deadline.start_by(candidate, adopter, cron_job, pin.due)
    if text and spec.get("deadlineScope") == "Run":
        # The words are passed on, since they are resolved once for the whole run.
        if zone := zone or deadline.zone_of(cron_job):
            spec["timeZone"] = zone
        return {}
    spec["deadline"] = format_time(pin.due)
    return deadline.pin_annotation(pin, candidate)


def _overlapped_run(spec: Json, candidate: Candidate, seen: Snapshot) -> float | None:
    """Return the CronJob's next run, if the spec would let this one go on beyond it."""
    cron_job, scheduled = seen.cron_job, deadline.scheduled_at(candidate)
    if "nextRun" in spec or cron_job is None or scheduled is None:
        return None
    following = deadline.next_scheduled_time(cron_job, scheduled)
    is_pinned = spec.get("deadlineScope") != "Run"
    return (
        following if following and is_pinned and following < parse_time(spec["deadline"]) else None
    )


def _default_cpu_max(spec: Json, candidate: Candidate, seen: Snapshot, settings: Settings) -> str:
    """Return the paced container's limit, or else its request, as its pods are admitted."""
    name = spec.get("container") or next(iter(candidate.containers))
    written = candidate.containers[name]
    request, limit = written.request / 1000, written.limit / 1000
    if candidate.ref.kind != POD:
        defaults = (seen.namespace.limit_defaults or LimitDefaults()).cpu
        request, limit = request or limit or defaults.request / 1000, limit or defaults.limit / 1000
    elif seen.adopter and (original := seen.adopter.original):
        # Unlike the pod's own record of its size, this one cannot be edited by a tenant.
        request, limit = original.cpu, original.limit or 0.0
    advice, ceiling = (
        f"so add the annotation {CPU_MAX}",
        min(settings.max_cpu or MAX_CORES, MAX_CORES),
    )
    if not (request or limit):
        message = f"container {name} has no CPU request or limit, {advice}, such as 2"
        raise TerminalError(NO_CPU_REQUEST, message)
    if request > ceiling:
        message = f"container {name} requests more than the ceiling of {format_cpu(ceiling)} CPU"
        raise TerminalError("AboveCeiling", f"{message}, and pacing would hold it below that")
    return format_cpu(max(min(max(limit, request), ceiling), parse_cpu(spec["cpu"].get("min", 0))))


def validated(fields: Json) -> DeadlineJobSpec:
    """Check a spec, so that an error names its annotation. The API server checks the rest."""
    try:
        spec = DeadlineJobSpec.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = in_annotations(f"spec.{'.'.join(map(str, first['loc']))}")
        is_missing = first["type"] == "missing"
        message = f"add the annotation {field}" if is_missing else f"{field}: {first['msg']}"
        raise bad_annotation(message) from None
    if why := progress_spec_error(spec):
        raise bad_annotation(in_annotations(why.message))
    return spec


def _check_connection(spec: DeadlineJobSpec, settings: Settings) -> None:
    source = spec.progress and (spec.progress.prometheus or spec.progress.monasca)
    if source and source.connection not in settings.adoption.connections:
        raise bad_annotation(
            f"{PREFIX}progress-connection is {quoted(source.connection)}, which the"
            " administrator must first list in the setting adoption.connections"
        )


def foreseen_refusal(spec: Json, settings: Settings) -> Reason | None:
    """Say why the API server would refuse a spec, for those who must know without asking it."""
    cpu, policy = CpuSpec.model_validate(spec["cpu"]), spec.get("policy", {})
    if (cpu.min or 0.0) > cpu.max:
        message = f"{PREFIX}cpu-min must not be above {CPU_MAX}"
    elif settings.max_cpu and cpu.max > settings.max_cpu:
        most = format_cpu(settings.max_cpu)
        message = f"{CPU_MAX} is {format_cpu(cpu.max)}, but the administrator allows at most {most}"
    elif "podRef" in spec and spec.get("onMiss") == "Stop":
        message = f"a bare pod is never stopped, so {PREFIX}on-miss must be Continue"
    elif policy.get("type") != "Step" and policy.keys() - {"type"}:
        message = f"the annotations {PREFIX}step-* need {PREFIX}policy: Step"
    else:
        return None
    return Reason(REFUSED, message)


def is_up_to_date(adopter: Adopter, manifest: Json, selector: str | None) -> bool:
    wanted = manifest["metadata"]
    try:
        same = DeadlineJobSpec(**adopter.spec) == DeadlineJobSpec(**manifest["spec"])
    except ValidationError:
        return False
    annotations = (*OPTIONAL_ANNOTATIONS, *wanted["annotations"])
    return (
        same
        and all(
            adopter.annotations.get(key) == wanted["annotations"].get(key) for key in annotations
        )
        and all(
            adopter.labels.get(key) == wanted["labels"].get(key) for key in selector_keys(selector)
        )
    )
