"""The manifest of the Job that runs one iteration of a DeadlineJob with `spec.job`.

The CRD takes any JobSpec, so the private models here check the parts that the operator reads
before the API server has seen them.
"""

import copy
import math
from typing import Annotated

from pydantic import AfterValidator, Field, StrictInt, ValidationError

from kubepace.api import names
from kubepace.api.base import API_VERSION, Json, Model
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.units import format_cpu, parse_amount
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.decide import definition_hash
from kubepace.deadlinejob.progress.log_lines import VISIBLE_PROGRESS_ENV
from kubepace.deadlinejob.targets.kubernetes.containers import container_named
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import is_under_kueue, kueue_labels
from kubepace.planner.policy.gate import has_gate, is_placed_by_others

# Runtimes size their thread pools once, from the CPU that they see at the start.
THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",
    "RAYON_NUM_THREADS",
    "GOMAXPROCS",
    "DOTNET_PROCESSOR_COUNT",
)

Count = Annotated[StrictInt, Field(ge=0, lt=2**31)]
Amounts = dict[str, Annotated[str | float, AfterValidator(parse_amount)]]


class _Variable(Model):
    name: str


class _VariableSource(Model):
    prefix: str | None = None


class _Resources(Model):
    requests: Amounts | None = None
    limits: Amounts | None = None


class _Container(Model):
    name: str
    env: list[_Variable] | None = None
    env_from: list[_VariableSource] | None = None
    resources: _Resources | None = None
    resize_policy: list[Json] | None = None


class _Requirement(Model):
    values: list[str] | None = None


class _NodeTerm(Model):
    match_expressions: list[_Requirement] | None = None


class _NodeTerms(Model):
    node_selector_terms: list[_NodeTerm] | None = None


class _NodeAffinity(Model):
    required_during_scheduling_ignored_during_execution: _NodeTerms | None = None


class _WeightedPodTerm(Model):
    pod_affinity_term: Json | None = None


class _PodAffinity(Model):
    required_during_scheduling_ignored_during_execution: list[Json] | None = None
    preferred_during_scheduling_ignored_during_execution: list[_WeightedPodTerm] | None = None


class _Affinity(Model):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _PodSpec(Model):
    affinity: _Affinity | None = None
    node_selector: dict[str, str] | None = None
    os: Json | None = None
    scheduling_gates: list[Json] | None = None
    resources: _Resources | None = None
    containers: Annotated[list[_Container], Field(min_length=1)]
    init_containers: list[_Container] | None = None
    termination_grace_period_seconds: Count | None = None


class _Metadata(Model):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(Model):
    metadata: _Metadata | None = None
    spec: _PodSpec


class _JobSpec(Model):
    template: _Template
    parallelism: Count | None = None
    completions: Count | None = None
    active_deadline_seconds: Count | None = None
    ttl_seconds_after_finished: Count | None = None


def job_name(job: DeadlineJob) -> str:
    """Return a name that survives a restart, so that the API server refuses a second Job."""
    stem = job.metadata.name.replace(".", "-")[:40].rstrip("-")
    return f"{stem}-{job.metadata.uid[:8]}-{job.status.iterations_done + 1}"


def validated_job_spec(spec: DeadlineJobSpec) -> Json:
    definition = spec.job or {}
    try:
        _JobSpec.model_validate(definition)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise TerminalError("JobRefused", f"spec.job.{field}: {first['msg']}") from None
    return definition


def build_job(job: DeadlineJob, rules: CpuRules, cpu: float | None, *, gated: bool = False) -> Json:
    """Build the Job, with `cpu` for the paced container. None leaves the containers unchanged."""
    definition, meta = copy.deepcopy(validated_job_spec(job.spec)), job.metadata
    labels = {names.NAME_LABEL: meta.name, names.UID_LABEL: meta.uid}
    annotations = {names.SPEC_HASH_ANNOTATION: definition_hash(definition)}
    # The Job must outlive an absent operator, so it gets its TTL once its outcome is recorded.
    if (ttl := definition.pop("ttlSecondsAfterFinished", None)) is not None:
        annotations[names.TTL_ANNOTATION] = str(ttl)

    template = definition["template"]
    template_meta = template["metadata"] = template.get("metadata") or {}
    template_meta["labels"] = (template_meta.get("labels") or {}) | labels
    # A template that was copied from a paced pod would bring that pod's record with it.
    for key in (
        names.WRITTEN_CPU_ANNOTATION,
        names.WRITTEN_MEMORY_ANNOTATION,
        names.RESIZED_CONTAINER_ANNOTATION,
    ):
        (template_meta.get("annotations") or {}).pop(key, None)
    pod_spec = template["spec"]
    if gated and not (
        has_gate(pod_spec) or is_placed_by_others(pod_spec) or is_under_kueue(template)
    ):
        pod_spec["schedulingGates"] = [
            *(pod_spec.get("schedulingGates") or ()),
            {"name": names.PLAN_GATE},
        ]
    if cpu is not None:
        container = container_named(job.spec.container, template)
        _add_environment(container, job.spec)
        if not rules.bounds().why_fixed:
            _set_cpu(container, rules.resources(cpu))
            request, limit = rules.original.cpu * 1000, (rules.original.limit or 0) * 1000
            record = {
                names.WRITTEN_CPU_ANNOTATION: f"{request:.0f}m/{limit:.0f}m",
                names.RESIZED_CONTAINER_ANNOTATION: container["name"],
            }
            annotations |= record
            template_meta["annotations"] = (template_meta.get("annotations") or {}) | record
    kind = {"apiVersion": API_VERSION, "kind": DEADLINE_JOB.name}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": job_name(job),
            "labels": kueue_labels(template) | labels,
            "annotations": annotations,
            "ownerReferences": [kind | {"name": meta.name, "uid": meta.uid, "controller": True}],
        },
        "spec": definition,
    }


def ttl_patch(job: Json) -> Json | None:
    """Return the patch that gives a Job the `ttlSecondsAfterFinished` that was held back."""
    if not (ttl := job["metadata"].get("annotations", {}).get(names.TTL_ANNOTATION)):
        return None
    metadata = {"annotations": {names.TTL_ANNOTATION: None}}
    return {"metadata": metadata, "spec": {"ttlSecondsAfterFinished": int(ttl)}}


def _set_cpu(container: Json, sized: dict[str, dict[str, str]]) -> None:
    resources = container["resources"] = container.get("resources") or {}
    for side in ("requests", "limits"):
        others = {name: size for name, size in (resources.get(side) or {}).items() if name != "cpu"}
        resources[side] = others | sized.get(side, {})


def _add_environment(container: Json, spec: DeadlineJobSpec) -> None:
    threads = str(math.ceil(spec.cpu.max))
    wanted = {"KUBEPACE_CPU_MAX": format_cpu(spec.cpu.max), "KUBEPACE_THREADS": threads}
    # `env` overrides `envFrom`, whose contents the operator may not read.
    prefixes = [source.get("prefix") or "" for source in container.get("envFrom") or ()]
    for name in THREAD_COUNT_VARIABLES:
        if not name.startswith(tuple(prefixes)):
            wanted[name] = threads
    if spec.progress and spec.progress.log:
        wanted |= VISIBLE_PROGRESS_ENV
    given = container.get("env") or []
    taken = {variable["name"] for variable in given}
    # Ours come first, so that the user's can refer to them.
    ours = [{"name": name, "value": value} for name, value in wanted.items() if name not in taken]
    container["env"] = ours + given
