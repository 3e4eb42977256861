"""Stores a policy's state in a resource's status, as JSON.

The field names of a state's dataclass are the stored keys. Renaming one silently resets the state
of every running resource, unless an alias keeps the key: `Annotated[int, Field(alias="old")]`.
"""

from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from kubepace.api.base import Json

T = TypeVar("T")


class StateCodec(Generic[T]):
    """The conversion between one type of state and its JSON. Defaults are left out."""

    def __init__(self, state_type: type[T]) -> None:
        self._type = state_type
        self._adapter = TypeAdapter(state_type)

    def load(self, data: Json) -> T:
        try:
            return self._adapter.validate_python(data)
        except ValidationError:
            # State only sharpens a decision, and is learnt again from the next samples.
            return self._type()

    def dump(self, state: T) -> Json:
        data: Json = self._adapter.dump_python(
            state, mode="json", exclude_defaults=True, by_alias=True
        )
        return data
