"""Builds the DeadlineJob for a call to /initTask, and the patch that ends an earlier launch."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from kubepace.api.base import API_VERSION, Json
from kubepace.api.connections import Connection
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.status import Phase
from kubepace.api.names import GROUP, SUPERVISOR_UUID_LABEL
from kubepace.api.resource import Reason, Status
from kubepace.api.settings import PolicySettings, SupervisorSettings
from kubepace.api.units import format_cpu, format_time
from kubepace.common.errors import TerminalError
from kubepace.common.listener import HttpError
from kubepace.supervisor.bodies import ChronosTask, Framework, Task
from kubepace.supervisor.convert.converter import exact_duration

JOB_LABEL = f"{GROUP}/supervisor-job"
"""The label that all launches of one job share. Its value is a hash of the job's name."""


@dataclass(frozen=True)
class RouteConfig:
    """The namespace in which the routes create DeadlineJobs, and the connections that those use."""

    settings: SupervisorSettings
    namespace: str
    connection_names: Mapping[str, str]
    """The name of the connection in use, by its type."""
    connections: Mapping[str, Connection]

    @classmethod
    def of(
        cls, settings: SupervisorSettings, connections: Mapping[str, Connection], own_namespace: str
    ) -> Self:
        namespace = settings.namespace or own_namespace
        granted = {name: each for name, each in connections.items() if each.grants_to(namespace)}
        chosen = {}
        for kind in ("chronos", "marathon", "monasca"):
            if name := _choose(kind, getattr(settings, kind), granted, namespace):
                chosen[kind] = name
        return cls(settings, namespace, chosen, granted)

    def require_granted(self, task: Task) -> None:
        name = self.connection_names.get(task.framework)
        if name is None:
            cause = f"no {task.framework} connection is granted to namespace {self.namespace}"
            raise HttpError(400, f"framework: {cause}")
        grants = self.connections[name].grants_to(self.namespace)
        if not any(grant.covers(task.name) for grant in grants):
            cause = f"{task.name} is outside the prefix that connection {name} grants"
            raise HttpError(403, f"name: {cause} to namespace {self.namespace}")


def _choose(
    kind: str, asked: str | None, granted: Mapping[str, Connection], namespace: str
) -> str | None:
    fitting = [name for name, each in granted.items() if each.type == kind]
    if (asked or kind) in fitting:
        return asked or kind
    if asked or len(fitting) > 1:
        wanted = f"one connection of type {kind} that is granted to namespace {namespace}"
        raise TerminalError("BadSetting", f"supervisor.{kind} must name {wanted}")
    return next(iter(fitting), None)


def job_key(framework: Framework, name: str) -> str:
    return _digest(f"{framework}/{name}")[:32]


def resource_name(task: Task) -> str:
    """Name a launch's DeadlineJob after its uuid, so that a repeated call creates no second one."""
    words = re.sub("[^a-z0-9]+", "-", task.name.lower()).strip("-")[:50].rstrip("-")
    return f"{words or task.framework}-{_digest(f'{task.framework}/{task.name}/{task.uuid}')[:12]}"


def deadline_job(task: Task, config: RouteConfig, annotations: dict[str, str]) -> Json:
    labels = {SUPERVISOR_UUID_LABEL: task.uuid, JOB_LABEL: job_key(task.framework, task.name)}
    cpu = config.settings.cpu
    return {
        "apiVersion": API_VERSION,
        "kind": DEADLINE_JOB.name,
        "metadata": {"name": resource_name(task), "labels": labels, "annotations": annotations},
        "spec": {
            "cpu": {"min": format_cpu(cpu.min), "max": format_cpu(cpu.max)},
            "policy": _policy(config.settings.policy, task.desv_deadline),
            **_work_and_target(task, config),
        },
    }


def _work_and_target(task: Task, config: RouteConfig) -> Json:
    target: Json = {"connection": config.connection_names[task.framework]}
    if monasca := config.connection_names.get("monasca"):
        target["usage"] = {"connection": monasca, "dimensions": {"name": task.uuid}}
        target["publish"] = {"connection": monasca}
    if isinstance(task, ChronosTask):
        target |= {"name": task.name, "duration": exact_duration(task.job_duration)}
        # The launcher's schedule starts a run before /initTask is sent.
        target |= {"countEarlierRuns": True, "onFinish": "Delete"}
        work: Json = {"iterations": task.iterations}
        return {"deadline": format_time(task.deadline), "work": work, "chronos": target}
    target |= {"id": task.name, "checkpoints": True}
    target |= {"restartTime": exact_duration(config.settings.restart_time)}
    work = {"cpuSeconds": task.job_duration}
    return {"deadline": exact_duration(task.deadline), "work": work, "marathon": target}


def _policy(settings: PolicySettings, tolerance: float | None) -> Json:
    if settings.type != "Step":
        return {"type": settings.type}
    step = {
        "type": "Step",
        "size": settings.size and format_cpu(settings.size),
        "period": settings.period and exact_duration(settings.period),
        "tolerance": tolerance,
    }
    return {key: value for key, value in step.items() if value is not None}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def replaced_by(successor: str) -> Reason:
    return Reason("Replaced", f"The job was launched again, and DeadlineJob {successor} paces it")


def handover_patch(earlier: Json, why: Reason, now: float) -> Json:
    """Return a merge patch that ends an earlier launch's status, or nothing if it has ended.

    Deleting that DeadlineJob would apply its `onFinish` to the new job, which has the same name in
    its framework. So would its pending clean-up, which the patch therefore clears.
    """
    old = earlier.get("status", {})
    pending = dict.fromkeys(old.keys() & {"toUndo", "toRelease", "refusal"})
    if "finishedAt" in old:
        return pending
    status = Status.model_validate(old)
    status.observed_generation = earlier["metadata"]["generation"]
    status.record(why, now)
    status.set_ready(why, now)
    status.set_condition("AtRisk", False, Reason("Finished", ""), now)
    status.set_condition("DeadlineMet", None, why, now)
    ending = {"phase": Phase.FAILED, "finishedAt": format_time(now), "runs": []}
    return status.to_json() | pending | ending | dict.fromkeys(("pace", "predictedFinish"))
