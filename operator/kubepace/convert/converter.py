"""Collects the DeadlineJobs of several files, and prints them."""

import re

import yaml
from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.convert.fields import ConversionError
from kubepace.convert.names import Names, valid_name
from kubepace.convert.options import Options
from kubepace.convert.reading import job_path, read_jobs
from kubepace.convert.spec import build_spec
from kubepace.convert.submission import Submission, read_submission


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
            job = read_submission(written, job_path(index, len(jobs)))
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

    def _checked_spec(self, job: Submission) -> Json:
        spec = build_spec(job, self._options)
        try:
            DeadlineJobSpec.model_validate(spec)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            problem = f"would give an invalid spec.{field}: {first['msg']}"
            raise ConversionError(job.fields.path, problem) from None
        return spec

    def _metadata(self, job: Submission) -> Json:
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
