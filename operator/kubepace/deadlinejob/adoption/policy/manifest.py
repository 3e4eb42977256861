"""The manifest of the DeadlineJob for a labelled Job or pod.

Unless an annotation gives a history key, recurring work gets one from the CronJob, Airflow, Argo
Workflows or Tekton that made it.
"""

import hashlib
import re
from collections.abc import Mapping

from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.names import ADOPTED_UID_LABEL
from kubepace.api.settings import Settings
from kubepace.api.units import format_duration, format_time
from kubepace.deadlinejob.adoption.policy import annotations, deadline
from kubepace.deadlinejob.adoption.policy.annotations import PREFIX, bad_annotation, quoted
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, Adopter, Candidate, Ref, Snapshot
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
