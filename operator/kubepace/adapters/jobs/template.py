"""The parts of a JobSpec that the operator reads before the API server has checked them."""

from typing import Annotated

from pydantic import AfterValidator, Field, StrictInt

from kubepace.api.base import Json, Model
from kubepace.api.units import parse_amount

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


class JobShape(Model):
    template: _Template
    parallelism: Count | None = None
    completions: Count | None = None
    active_deadline_seconds: Count | None = None
    ttl_seconds_after_finished: Count | None = None
