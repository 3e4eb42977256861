"""The workflow, run and step of a pod or Job, as read from the labels that its engine gives it.

A name is left out where the labels do not prove it. Two workflows under one name would teach each
other the wrong times, whereas a workflow without a name is only never slowed.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kubepace.api.units import parse_time

LONGEST_NAME = 253
LONGEST_NODE_NAME = 4096
_ARGO = "workflows.argoproj.io"
_ARGO_PARENTS = ("cron-workflow", "workflow-template", "cluster-workflow-template")
ENGINE_ANNOTATIONS: tuple[str, ...] = ("dag_id", "task_id", f"{_ARGO}/node-name")
"""The annotations that `recognise` reads."""
# The API server completes a generateName with five of these characters.
_GENERATED = re.compile(r"(?<=.)-[bcdfghjklmnpqrstvwxz2456789]{5}\Z")
# Airflow drops the colons and the plus of a time in UTC, and adds a hash of what it was.
_AIRFLOW_SCHEDULED = re.compile(r"scheduled__([0-9-]{10}T[0-9]{6})(\.[0-9]{6})?0000-[0-9a-f]{9}")

Metadata = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class EngineStep:
    """What an engine's labels say of a pod or Job. What they leave out is None."""

    engine: str
    workflow: str | None = None
    """A name that all runs of the workflow share."""
    run: str | None = None
    step: str | None = None
    """A name that is the same in every run, and for all retries and parallel pods of a step."""
    scheduled_at: float | None = None
    """It is read from a name, so a time after the pod's creation is a coincidence of digits."""
    history_key: str | None = None


def recognise(labels: Metadata, annotations: Metadata) -> EngineStep | None:
    """Return what the engine says, or None if no known engine made the pod or Job."""
    found = [
        _airflow(labels, annotations),
        _argo(labels, annotations),
        *(read(labels) for read in (_tekton, _nextflow, _dagster, _prefect)),
    ]
    known = [each for each in found if each]
    if not known:
        return None
    best = next((each for each in known if each.history_key), known[0])
    return replace(
        best,
        workflow=fitted(best.workflow),
        run=fitted(best.run),
        step=fitted(best.step),
        history_key=fitted(best.history_key),
    )


def fitted(name: str | None) -> str | None:
    """Shorten a name to what a field can hold, so that different names stay different."""
    if name and len(name) > LONGEST_NAME:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
        return f"{name[: LONGEST_NAME - 9]}-{digest[:8]}"
    return name or None


def _joined(*parts: str | None, by: str = "/") -> str:
    return by.join(filter(None, parts))


def _airflow(labels: Metadata, annotations: Metadata) -> EngineStep | None:
    # Labels cut long names short. Only the executor's pods have the whole names, as annotations.
    whole = {**labels, **annotations}
    dag, task = whole.get("dag_id"), whole.get("task_id")
    if not (dag and task):
        return None
    # The labels are the same on the executor's pods and on those of a KubernetesPodOperator.
    return EngineStep(
        "Airflow",
        workflow=labels.get("dag_id", dag),
        run=labels.get("run_id"),
        step=labels.get("task_id", task),
        scheduled_at=_airflow_schedule(labels),
        history_key=f"{dag}/{task}",
    )


def _airflow_schedule(labels: Metadata) -> float | None:
    major = re.match(r"([0-9]{1,3})\.", labels.get("airflow_version", ""))
    named = _AIRFLOW_SCHEDULED.fullmatch(labels.get("run_id", ""))
    # Airflow 2 names a run after the start of its data interval, which is a period too early.
    if not (named and major and int(major[1]) >= 3):
        return None
    try:
        return parse_time(f"{named[1]}Z")
    except ValueError:
        return None


def _argo(labels: Metadata, annotations: Metadata) -> EngineStep | None:
    if not (run := labels.get(f"{_ARGO}/workflow")):
        return None
    # Argo leaves these labels off its pods, but a CronWorkflow names each run after its second.
    timed = re.fullmatch("(.+)-([0-9]{10})", run)
    parents = [labels.get(f"{_ARGO}/{each}") for each in _ARGO_PARENTS] + [timed and timed[1]]
    parent = next(filter(None, parents), None)
    # A run of a CronWorkflow that is submitted again has both suffixes.
    workflow = parent or re.sub(r"(?<=.)-[0-9]{10}\Z", "", _GENERATED.sub("", run))
    found = EngineStep("Argo Workflows", workflow, run, scheduled_at=timed and float(timed[2]))
    node = annotations.get(f"{_ARGO}/node-name", "")[:LONGEST_NODE_NAME]
    if not node.startswith(run):
        # Such are the pods of Argo's agent, and those that delete artifacts.
        return found
    # Brackets hold a step's position, and parentheses its attempt or its item of a loop.
    step, count = node.removeprefix(run), 1
    while count:
        step, count = re.subn(r"\[[0-9]+\]|\([^()]*\)", "", step)
    step = step.strip(".")
    return replace(found, step=step or workflow, history_key=parent and _joined(parent, step))


def _tekton(labels: Metadata) -> EngineStep | None:
    pipeline, pipeline_run, step, task, task_run = (
        labels.get(f"tekton.dev/{each}")
        for each in ("pipeline", "pipelineRun", "pipelineTask", "task", "taskRun")
    )
    # A pipeline or task that is written into its run has that run's name, which never recurs.
    pipeline = pipeline if pipeline != pipeline_run else None
    task = task if task != task_run else None
    key = f"{pipeline}/{step}" if pipeline and step else task
    if pipeline_run:
        workflow = pipeline or _GENERATED.sub("", pipeline_run)
        # The UID tells a run from an earlier one of the same name.
        run = _joined(pipeline_run, labels.get("tekton.dev/pipelineRunUID", "")[:8], by="-")
        return EngineStep("Tekton", workflow, run, step, history_key=key)
    if task_run:
        workflow = task or _GENERATED.sub("", task_run)
        run = _joined(task_run, labels.get("tekton.dev/taskRunUID", "")[:8], by="-")
        return EngineStep("Tekton", workflow, run, workflow, history_key=key)
    return EngineStep("Tekton", history_key=key) if key else None


def _nextflow(labels: Metadata) -> EngineStep | None:
    if not (name := labels.get("nextflow.io/runName")):
        return None
    # A resumed session keeps its ID and gets a new name, and a name recurs in other sessions.
    session = labels.get("nextflow.io/sessionId", "").removeprefix("uuid-")
    # No label names the pipeline, and many pipelines have processes of the same name.
    step = labels.get("nextflow.io/processName")
    return EngineStep("Nextflow", run=_joined(name, session[:8], by="-"), step=step)


def _dagster(labels: Metadata) -> EngineStep | None:
    job, run = labels.get("dagster/job"), labels.get("dagster/run-id")
    if not (job and run):
        return None
    # The run's own worker has no op. In a label, the mapped step `op[key]` becomes `op-key`.
    step = labels.get("dagster/op", "").partition("-")[0]
    name = _joined(labels.get("dagster/code-location"), job)
    # Assets that are materialised outside a named job all run under this name, whichever they are.
    workflow = None if re.fullmatch("ASSET_JOB(_[0-9]+)?", job) else name
    key = f"{name}/{step}" if step else workflow
    return EngineStep("Dagster", workflow, run, step, history_key=key)


def _prefect(labels: Metadata) -> EngineStep | None:
    if not (run := labels.get("prefect.io/flow-run-id")):
        return None
    # One Job runs the whole flow, so the flow is its only step.
    flow = labels.get("prefect.io/flow-name")
    workflow = flow and _joined(flow, labels.get("prefect.io/deployment-name"))
    return EngineStep("Prefect", workflow, run, flow, history_key=workflow)
