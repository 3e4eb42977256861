"""MERGED: Collects the DeadlineJobs of several files, and prints them.

The spec of the DeadlineJob for one job.

Kubernetes names for jobs that were named by other rules.
"""

import hashlib
import re
import unicodedata

import yaml
from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID, DeadlineJobSpec
from kubepace.api.units import format_cpu, format_duration
from kubepace.supervisor.convert.fields import ConversionError, quoted
from kubepace.supervisor.convert.job_file import (
    MesosJob,
    int_if_whole,
    job_path,
    parse_job,
    read_jobs,
)
from kubepace.supervisor.convert.kubernetes_job import kubernetes_job_spec
from kubepace.supervisor.convert.options import Options


def build_spec(job: MesosJob, options: Options) -> Json:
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
        return spec | suspended | {"job": kubernetes_job_spec(job)}
    target = _chronos(job) if job.framework == "chronos" else _marathon(job, options)
    return spec | {job.framework: {"connection": options.connection or job.framework} | target}


def _duration(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return (format_duration(whole) if whole else "") + (f"{milliseconds}ms" if milliseconds else "")


def _work(job: MesosJob, options: Options) -> Json:
    if job.framework == "marathon":
        return {"cpuSeconds": int_if_whole(job.duration)}
    if options.to == "mesos":
        return {"iterations": job.iterations}
    cpu_seconds = int_if_whole(max(round(job.duration * job.cpus, 3), 0.001))
    return {"iterations": job.iterations, "cpuSeconds": cpu_seconds}


def _policy(job: MesosJob, options: Options) -> Json:
    if options.policy == "Step":
        return {"type": "Step", "tolerance": int_if_whole(job.tolerance)}
    job.fields.section("qos").note("desv_deadline", "is unused; only --policy Step has a tolerance")
    return {"type": "Predictive"}


def _chronos(job: MesosJob) -> Json:
    _check_name(job, CHRONOS_NAME, "letters, digits, dots, hyphens and underscores")
    if job.fields.flag("disabled"):
        job.fields.note("disabled", "is kept, and Chronos does not run a disabled job")
    return {
        "duration": _duration(job.duration),
        "onFinish": "Delete",
        "definition": _without(job, "qos", "schedule") | {"name": job.name},
    }


def _marathon(job: MesosJob, options: Options) -> Json:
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


def _check_name(job: MesosJob, pattern: str, allowed: str) -> None:
    if len(job.name) > 255 or not re.fullmatch(pattern, job.name):
        raise job.fields.error(
            job.name_field,
            f"{quoted(job.name)} is not valid in {job.framework.title()}; use up to 255 {allowed}",
        )


def _without(job: MesosJob, *keys: str) -> Json:
    return {key: value for key, value in job.fields.values.items() if key not in keys}


MAX_LENGTH = 63


class Names:
    """Hands out names that are valid, and that it has not handed out before."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last_suffix: dict[str, int] = {}

    def take(self, original: str) -> str:
        stem = name = valid_name(original)
        while name in self._taken:
            self._last_suffix[stem] = self._last_suffix.get(stem, 1) + 1
            name = _suffixed(stem, str(self._last_suffix[stem]))
        self._taken.add(name)
        return name


def valid_name(original: str) -> str:
    letters = unicodedata.normalize("NFKD", original).encode("ascii", "ignore").decode()
    name = re.sub("[^a-z0-9]+", "-", letters.lower()).strip("-")
    if 0 < len(name) <= MAX_LENGTH:
        return name
    # The digest tells apart names that differ only in what is lost, even in separate calls.
    return _suffixed(name or "job", hashlib.sha256(original.encode()).hexdigest()[:8])


def _suffixed(stem: str, suffix: str) -> str:
    return f"{stem[: MAX_LENGTH - len(suffix) - 1].rstrip('-')}-{suffix}"


class Converter:
    def __init__(self, options: Options) -> None:
        self.manifests: list[Json] = []
        self._options = options
        self._names = Names()
        self._targets: set[tuple[str, str]] = set()

    def add_file(self, content: bytes) -> list[str]:
        """Returns what the user should know about the result, a line each."""
        notes = []
        jobs = read_jobs(content)
        for index, written in enumerate(jobs):
            job = parse_job(written, job_path(index, len(jobs)))
            spec = self._checked_spec(job)
            self.manifests.append(
                {
                    "apiVersion": API_VERSION,
                    "kind": DEADLINE_JOB.name,
                    "metadata": self._metadata(job),
                    "spec": spec,
                }
            )
            notes += job.fields.notes
        return notes

    def to_yaml(self) -> str:
        return yaml.dump_all(
            self.manifests, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=10**6
        )

    def _checked_spec(self, job: MesosJob) -> Json:
        spec = build_spec(job, self._options)
        try:
            DeadlineJobSpec.model_validate(spec)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            problem = f"would give an invalid spec.{field}: {first['msg']}"
            raise ConversionError(job.fields.path, problem) from None
        return spec

    def _metadata(self, job: MesosJob) -> Json:
        name = self._names.take(job.name)
        if name != valid_name(job.name):
            job.fields.note(job.name_field, f"its name is taken, so the DeadlineJob is {name}")
        target = (job.framework, job.name.removeprefix("/"))
        if self._options.to == "mesos" and target in self._targets:
            job.fields.note(
                job.name_field,
                f"an earlier job is {job.name} in {job.framework.title()} too, and only one"
                " DeadlineJob can steer it at a time",
            )
        self._targets.add(target)
        namespace = self._options.namespace
        return {"name": name} | ({"namespace": namespace} if namespace else {})


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # kubectl reads y, n, 1e3 and 0o7 as booleans and numbers, and PyYAML would leave them bare.
    ambiguous = re.fullmatch(r"[yYnN]|[-+.0-9][-+.0-9a-fA-F_oOxX]*|(?s:.*\n.*)", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if ambiguous else None)


_Dumper.add_representer(str, _represent_text)
