"""Builds the DeadlineJob for each job of some files, and writes them all as YAML.

A job's name becomes lower case with hyphens. A name of over 63 characters is cut and gets a hash,
and one that is already taken in the same call gets `-2`, `-3` and so on.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import yaml
from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob.spec import (
    CHRONOS_NAME,
    MARATHON_ID,
    SUPERVISOR_CPU_MAX,
    SUPERVISOR_CPU_MIN,
    DeadlineJobSpec,
)
from kubepace.api.units import MAX_CORES, format_cpu, format_duration, parse_cpu
from kubepace.supervisor.convert.job_file import (
    ConversionError,
    MesosJob,
    int_if_whole,
    quoted,
    read_jobs,
)
from kubepace.supervisor.convert.kubernetes_job import DNS_LABEL, DNS_NAME, kubernetes_job_spec

MAX_NAME_LENGTH = 63


@dataclass(frozen=True)
class Options:
    """The flags of `kubepace convert`, which choose what a job file does not say."""

    to: Literal["mesos", "kubernetes"]
    connection: str | None
    namespace: str | None
    cpu_min: float
    cpu_max: float
    policy: Literal["Predictive", "Step"]
    checkpoints: bool

    def __post_init__(self) -> None:
        for flag, name, pattern in (
            ("--connection", self.connection, DNS_NAME),
            ("--namespace", self.namespace, DNS_LABEL),
        ):
            if name is not None and not re.fullmatch(pattern, name):
                problem = f"{quoted(name)} is not a name of lower-case letters, digits and hyphens"
                raise ConversionError(flag, problem)
        if self.cpu_min > self.cpu_max:
            problem = f"must not be above --cpu-max, which is {format_cpu(self.cpu_max)}"
            raise ConversionError("--cpu-min", problem)
        if self.to == "kubernetes" and (self.connection or self.checkpoints):
            flag = "--connection" if self.connection else "--checkpoints"
            raise ConversionError(flag, "has no meaning with --to kubernetes")


def cpu_bounds(least: str | None, most: str | None) -> tuple[float, float]:
    cpu_max = SUPERVISOR_CPU_MAX if most is None else _cores("--cpu-max", most)
    cpu_min = min(SUPERVISOR_CPU_MIN, cpu_max) if least is None else _cores("--cpu-min", least)
    return cpu_min, cpu_max


def _cores(flag: str, text: str) -> float:
    try:
        cores = parse_cpu(text)
    except ValueError:
        cores = 0
    if not 0 < cores <= MAX_CORES:
        wanted = f"an amount of CPU from 1m to {MAX_CORES}, such as 1.5 or 1500m"
        raise ConversionError(flag, f"must be {wanted}, not {quoted(text)}")
    return cores


class Converter:
    """Collects the DeadlineJobs of several files, and keeps their names distinct."""

    def __init__(self, options: Options) -> None:
        self._manifests: list[Json] = []
        self._options = options
        self._names: set[str] = set()
        self._last_suffix: Counter[str] = Counter()
        self._targets: set[tuple[str, str]] = set()

    def add_file(self, content: bytes) -> list[str]:
        """Convert a file's jobs, and return the notes that the user should read."""
        notes = []
        for job in read_jobs(content):
            spec, head = self._checked_spec(job), {"apiVersion": API_VERSION, "kind": "DeadlineJob"}
            self._manifests.append(head | {"metadata": self._metadata(job), "spec": spec})
            notes += job.fields.notes
        return notes

    def to_yaml(self) -> str:
        return yaml.dump_all(
            self._manifests, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=10**6
        )

    def _checked_spec(self, job: MesosJob) -> Json:
        spec = _spec(job, self._options)
        try:
            DeadlineJobSpec.model_validate(spec)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            problem = f"would give an invalid spec.{field}: {first['msg']}"
            raise ConversionError(job.fields.path, problem) from None
        return spec

    def _metadata(self, job: MesosJob) -> Json:
        stem = name = _valid_name(job.name)
        while name in self._names:
            self._last_suffix[stem] += 1
            name = _suffixed(stem, str(self._last_suffix[stem] + 1))
        self._names.add(name)
        if name != stem:
            job.fields.note(job.name_field, f"its name is taken, so the DeadlineJob is {name}")
        target = (job.framework, job.name.removeprefix("/"))
        if self._options.to == "mesos" and target in self._targets:
            clash = f"an earlier job is {job.name} in {job.framework.title()} too"
            remark = f"{clash}, and only one DeadlineJob can pace it at a time"
            job.fields.note(job.name_field, remark)
        self._targets.add(target)
        namespace = self._options.namespace
        return {"name": name} | ({"namespace": namespace} if namespace else {})


def _spec(job: MesosJob, options: Options) -> Json:
    if not options.cpu_min <= job.cpus <= options.cpu_max:
        job.fields.note(
            "cpus",
            f"{job.cpus:g} is outside the {options.cpu_min:g} to {options.cpu_max:g} cores that"
            " the job will be kept within; see --cpu-min and --cpu-max",
        )
    spec = {
        "deadline": exact_duration(job.deadline),
        "cpu": {"min": format_cpu(options.cpu_min), "max": format_cpu(options.cpu_max)},
        "work": _work(job, options),
        "policy": _policy(job, options),
    }
    if options.to == "kubernetes":
        suspended = {"suspend": True} if job.fields.flag("disabled") else {}
        return spec | suspended | {"job": kubernetes_job_spec(job)}
    target = _chronos(job) if job.framework == "chronos" else _marathon(job, options)
    return spec | {job.framework: {"connection": options.connection or job.framework} | target}


def exact_duration(seconds: float) -> str:
    """Format a duration to the millisecond."""
    whole, millis = divmod(round(seconds * 1000), 1000)
    fraction = f"{millis}ms" if millis else ""
    return fraction if fraction and not whole else format_duration(whole) + fraction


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
    definition = job.fields.without("qos", "schedule") | {"name": job.name}
    duration = exact_duration(job.duration)
    return {"duration": duration, "onFinish": "Delete", "definition": definition}


def _marathon(job: MesosJob, options: Options) -> Json:
    _check_name(job, MARATHON_ID, "lower-case letters, digits, dots, hyphens and slashes")
    if not options.checkpoints:
        job.fields.note(
            "id",
            f"{job.name} is taken to lose its work at each resize, since the Supervisor's launcher"
            " added the checkpointing and it is not in this file; pass --checkpoints if the app"
            " keeps its own work",
        )
    definition = job.fields.without("qos") | {"id": job.name, "instances": 1}
    return {"checkpoints": options.checkpoints, "definition": definition}


def _check_name(job: MesosJob, pattern: str, allowed: str) -> None:
    if len(job.name) > 255 or not re.fullmatch(pattern, job.name):
        problem = f"{quoted(job.name)} is not valid in {job.framework.title()}"
        raise job.fields.error(job.name_field, f"{problem}; use up to 255 {allowed}")


def _valid_name(original: str) -> str:
    letters = unicodedata.normalize("NFKD", original).encode("ascii", "ignore").decode()
    name = re.sub("[^a-z0-9]+", "-", letters.lower()).strip("-")
    if 0 < len(name) <= MAX_NAME_LENGTH:
        return name
    # The digest tells apart names that differ only in what is lost, even in separate calls.
    return _suffixed(name or "job", hashlib.sha256(original.encode()).hexdigest()[:8])


def _suffixed(stem: str, suffix: str) -> str:
    return f"{stem[: MAX_NAME_LENGTH - len(suffix) - 1].rstrip('-')}-{suffix}"


class _Dumper(yaml.SafeDumper):
    """A YAML writer without anchors, which quotes whatever kubectl could misread."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # kubectl reads y, n, 1e3 and 0o7 as booleans and numbers, and PyYAML would leave them bare.
    ambiguous = re.fullmatch(r"[yYnN]|[-+.0-9][-+.0-9a-fA-F_oOxX]*|(?s:.*\n.*)", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if ambiguous else None)


_Dumper.add_representer(str, _represent_text)
