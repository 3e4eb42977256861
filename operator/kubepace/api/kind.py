"""How a model is served as a custom resource."""

from dataclasses import dataclass

from kubepace.api.base import Model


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
