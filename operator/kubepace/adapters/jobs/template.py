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


class _PodSpec(Model):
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
