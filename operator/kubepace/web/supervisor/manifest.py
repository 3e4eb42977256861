"""The DeadlineJob that a call to /initTask stands for."""

import hashlib
import re

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import GROUP, SUPERVISOR_UUID_LABEL
from kubepace.api.settings import PolicySettings
from kubepace.api.units import format_cpu, format_duration, format_time
from kubepace.web.supervisor.bodies import ChronosTask, Framework, Task
from kubepace.web.supervisor.site import Site

JOB_LABEL = f"{GROUP}/supervisor-job"
"""The same on every launch of one job. A hash, since a label cannot hold every name."""


def job_key(framework: Framework, name: str) -> str:
    return _digest(f"{framework}/{name}")[:32]


def resource_name(task: Task) -> str:
    words = re.sub("[^a-z0-9]+", "-", task.name.lower()).strip("-")[:50].rstrip("-")
    return f"{words or task.framework}-{_digest(f'{task.framework}/{task.name}/{task.uuid}')[:12]}"


def deadline_job(task: Task, site: Site, annotations: dict[str, str]) -> Json:
    labels = {SUPERVISOR_UUID_LABEL: task.uuid, JOB_LABEL: job_key(task.framework, task.name)}
    cpu = site.settings.cpu
    return {
        "apiVersion": API_VERSION,
        "kind": DEADLINE_JOB.name,
        "metadata": {"name": resource_name(task), "labels": labels, "annotations": annotations},
        "spec": {
            "cpu": {"min": format_cpu(cpu.min), "max": format_cpu(cpu.max)},
            "policy": _policy(site.settings.policy, task.desv_deadline),
            **_work_and_target(task, site),
        },
    }


def _work_and_target(task: Task, site: Site) -> Json:
    target: Json = {"connection": site.names[task.framework]}
    if monasca := site.names.get("monasca"):
        target["usage"] = {"connection": monasca, "dimensions": {"name": task.uuid}}
        target["publish"] = {"connection": monasca}
    if isinstance(task, ChronosTask):
        target |= {"name": task.name, "duration": _duration(task.job_duration)}
        # The launcher's schedule starts a run before /initTask is sent.
        target |= {"countEarlierRuns": True, "onFinish": "Delete"}
        work = {"iterations": task.iterations}
        return {"deadline": format_time(task.deadline), "work": work, "chronos": target}
    target |= {"id": task.name, "checkpoints": True}
    target |= {"restartTime": _duration(site.settings.restart_time)}
    return {
        "deadline": _duration(task.deadline),
        "work": {"cpuSeconds": task.job_duration},
        "marathon": target,
    }


def _policy(settings: PolicySettings, tolerance: float | None) -> Json:
    if settings.type != "Step":
        return {"type": settings.type}
    step = {
        "type": "Step",
        "size": settings.size and format_cpu(settings.size),
        "period": settings.period and _duration(settings.period),
        "tolerance": tolerance,
    }
    return {key: value for key, value in step.items() if value is not None}


def _duration(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return format_duration(whole) + (f"{milliseconds}ms" if milliseconds else "")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
