"""The spec of the DeadlineJob for one job."""

import re

from kubepace.api.base import Json
from kubepace.api.deadlinejob.mesos import CHRONOS_NAME, MARATHON_ID
from kubepace.api.units import format_cpu, format_duration
from kubepace.convert.fields import shown
from kubepace.convert.native.job import native_job
from kubepace.convert.options import Options
from kubepace.convert.scalars import plain
from kubepace.convert.submission import Submission


def build_spec(job: Submission, options: Options) -> Json:
    if not options.cpu_min <= job.cpus <= options.cpu_max:
        job.fields.note(
            "cpus",
            f"{job.cpus:g} is outside the {options.cpu_min:g} to {options.cpu_max:g} cores that"
            " the job will be held to; see --cpu-min and --cpu-max",
        )
    spec = {
        "deadline": _duration(job.deadline),
        "cpu": {"min": format_cpu(options.cpu_min), "max": format_cpu(options.cpu_max)},
        "work": _work(job, options),
        "policy": _policy(job, options),
    }
    if options.to == "kubernetes":
        suspended = {"suspend": True} if job.fields.flag("disabled") else {}
        return spec | suspended | {"job": native_job(job)}
    target = _chronos(job) if job.framework == "chronos" else _marathon(job, options)
    return spec | {job.framework: {"connection": options.connection or job.framework} | target}


def _duration(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return (format_duration(whole) if whole else "") + (f"{milliseconds}ms" if milliseconds else "")


def _work(job: Submission, options: Options) -> Json:
    if job.framework == "marathon":
        return {"cpuSeconds": plain(job.duration)}
    if options.to == "mesos":
        return {"iterations": job.iterations}
    cpu_seconds = plain(max(round(job.duration * job.cpus, 3), 0.001))
    return {"iterations": job.iterations, "cpuSeconds": cpu_seconds}


def _policy(job: Submission, options: Options) -> Json:
    if options.policy == "Step":
        return {"type": "Step", "tolerance": plain(job.tolerance)}
    job.fields.section("qos").note("desv_deadline", "is unused; only --policy Step has a tolerance")
    return {"type": "Predictive"}


def _chronos(job: Submission) -> Json:
    _check_name(job, CHRONOS_NAME, "letters, digits, dots, hyphens and underscores")
    if job.fields.flag("disabled"):
        job.fields.note("disabled", "is kept, and Chronos does not run a disabled job")
    return {
        "duration": _duration(job.duration),
        "onFinish": "Delete",
        "definition": _without(job, "qos", "schedule") | {"name": job.name},
    }


def _marathon(job: Submission, options: Options) -> Json:
    _check_name(job, MARATHON_ID, "lower-case letters, digits, dots, hyphens and slashes")
    if not options.checkpoints:
        job.fields.note(
            "id",
            f"{job.name} is taken to lose its work at each resize, since the Supervisor's launcher"
            " added the checkpointing and it is not in this file; pass --checkpoints if the app"
            " keeps its own work",
        )
    return {
        "checkpoints": options.checkpoints,
        "definition": _without(job, "qos") | {"id": job.name, "instances": 1},
    }


def _check_name(job: Submission, pattern: str, allowed: str) -> None:
    if len(job.name) > 255 or not re.fullmatch(pattern, job.name):
        raise job.fields.error(
            job.name_field,
            f"{shown(job.name)} is not valid in {job.framework.title()}; use up to 255 {allowed}",
        )


def _without(job: Submission, *keys: str) -> Json:
    return {key: value for key, value in job.fields.values.items() if key not in keys}
