"""The base model of every resource, the helpers for CEL rules, and the record of a kind."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema

from kubepace.api.names import GROUP, VERSION

Json = dict[str, Any]

Name = Annotated[str, Field(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
ConnectionName = Annotated[str, Field(min_length=1, max_length=253)]
# No host can pass for an option, or break a line in two.
Host = Annotated[str, Field(max_length=253, pattern="^[A-Za-z0-9:][-A-Za-z0-9_.:]*$")]

API_VERSION = f"{GROUP}/{VERSION}"

INT_OR_STRING: Json = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}


class Model(BaseModel):
    """A model whose JSON is in camelCase, as the API server's is."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def rule(expression: str, message: str, field: str | None = None) -> Json:
    """Returns a CEL rule for the API server to enforce. Its refusal names `field`."""
    return {"rule": expression, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def rules(*each: Json) -> Json:
    return {"x-kubernetes-validations": list(each)}


def exactly_one(*fields: str) -> Json:
    present = ", ".join(f"has(self.{name})" for name in fields)
    choices = f"{', '.join(fields[:-1])} or {fields[-1]}"
    return rule(f"[{present}].exists_one(given, given)", f"set exactly one of {choices}")


def list_map(key: str) -> Json:
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


@dataclass(frozen=True, eq=False)
class Schema:
    """An annotation that gives a type its JSON Schema, where that differs from its Python type."""

    written: Json

    def __get_pydantic_json_schema__(self, _: CoreSchema, __: GetJsonSchemaHandler) -> Json:
        return dict(self.written)


@dataclass(frozen=True)
class Column:
    """A column that `kubectl get` prints for a kind."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class Kind:
    """A custom resource: its model, its names, and how the API server serves it."""

    model: type[Model]
    plural: str
    short_name: str
    columns: tuple[Column, ...]
    selectable: tuple[str, ...] = ()
    """The fields that a field selector may name."""
    is_namespaced: bool = True
    has_status_subresource: bool = True

    @property
    def name(self) -> str:
        return self.model.__name__
