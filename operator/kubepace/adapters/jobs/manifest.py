"""Builds the Job for one iteration of a DeadlineJob."""

import copy
import math

from pydantic import ValidationError

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs.cpu_rules import CpuRules, paced_container
from kubepace.adapters.jobs.managers import kueue_labels
from kubepace.adapters.jobs.sizes import written_annotation
from kubepace.adapters.jobs.template import JobShape
from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.names import (
    NAME_LABEL,
    RESIZED_CONTAINER_ANNOTATION,
    SPEC_HASH_ANNOTATION,
    TTL_ANNOTATION,
    UID_LABEL,
    WRITTEN_CPU_ANNOTATION,
)
from kubepace.api.units import format_cpu
from kubepace.policy.deadlinejob.decide import definition_hash
from kubepace.policy.progress import VISIBLE_PROGRESS_ENV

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


def job_name(job: DeadlineJob) -> str:
    """The same after any restart, so that the API server refuses a second Job."""
    stem = job.metadata.name.replace(".", "-")[:40].rstrip("-")
    return f"{stem}-{job.metadata.uid[:8]}-{job.status.iterations_done + 1}"


def checked_definition(spec: DeadlineJobSpec) -> Json:
    definition = spec.job or {}
    try:
        JobShape.model_validate(definition)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise MistakeError("JobRefused", f"spec.job.{field}: {first['msg']}") from None
    return definition


def build_job(job: DeadlineJob, rules: CpuRules, cpu: float | None) -> Json:
    """With no `cpu`, its containers stay exactly as written."""
    written = checked_definition(job.spec)
    definition, meta = copy.deepcopy(written), job.metadata
    labels = {NAME_LABEL: meta.name, UID_LABEL: meta.uid}
    annotations = {SPEC_HASH_ANNOTATION: definition_hash(written)}
    # The Job must outlive an absent operator, so it gets its TTL once its outcome is recorded.
    if (ttl := definition.pop("ttlSecondsAfterFinished", None)) is not None:
        annotations[TTL_ANNOTATION] = str(ttl)

    template = definition["template"]
    template_meta = template["metadata"] = template.get("metadata") or {}
    template_meta["labels"] = (template_meta.get("labels") or {}) | labels
    # A template that was copied from a paced pod would bring that pod's record with it.
    for key in (WRITTEN_CPU_ANNOTATION, RESIZED_CONTAINER_ANNOTATION):
        (template_meta.get("annotations") or {}).pop(key, None)
    if cpu is not None:
        container = paced_container(job.spec, template)
        _add_environment(container, job.spec)
        if not rules.bounds().why_fixed:
            _set_cpu(container, rules.resources(cpu))
            record = written_annotation(rules.container)
            record[RESIZED_CONTAINER_ANNOTATION] = container["name"]
            annotations |= record
            template_meta["annotations"] = (template_meta.get("annotations") or {}) | record
    owner = {
        "apiVersion": API_VERSION,
        "kind": DEADLINE_JOB.name,
        "name": meta.name,
        "uid": meta.uid,
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": job_name(job),
            "labels": kueue_labels(template) | labels,
            "annotations": annotations,
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": definition,
    }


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
    written = container.get("env") or []
    taken = {variable["name"] for variable in written}
    # Ours come first, so that the user's can refer to them.
    ours = [{"name": name, "value": value} for name, value in wanted.items() if name not in taken]
    container["env"] = ours + written
