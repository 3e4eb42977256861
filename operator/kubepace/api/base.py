"""MERGED: What every model shares.

How a model is served as a custom resource.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema

from kubepace.api.names import GROUP, VERSION

Json = dict[str, Any]

Name = Annotated[str, Field(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
ConnectionName = Annotated[str, Field(min_length=1, max_length=253)]

API_VERSION = f"{GROUP}/{VERSION}"

INT_OR_STRING: Json = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def rule(expression: str, message: str, field: str | None = None) -> Json:
    """A CEL rule that the API server enforces. `field` is the one its refusal names."""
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
    """Annotates a type that is written in one way and held in another."""

    written: Json

    def __get_pydantic_json_schema__(self, _: CoreSchema, __: GetJsonSchemaHandler) -> Json:
        return dict(self.written)


@dataclass(frozen=True)
class Column:
    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class Kind:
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
