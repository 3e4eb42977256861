"""Keeps a decision's memory in the status, as JSON."""

from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from kubepace.api.base import Json

T = TypeVar("T")


class StateCodec(Generic[T]):
    def __init__(self, memory_type: type[T]) -> None:
        self._type = memory_type
        self._adapter = TypeAdapter(memory_type)

    def load(self, stored: Json) -> T:
        try:
            return self._adapter.validate_python(stored)
        except ValidationError:
            # Memory only sharpens a decision; all that it held is learnt again from the readings.
            return self._type()

    def dump(self, memory: T) -> Json:
        stored: Json = self._adapter.dump_python(memory, mode="json", exclude_defaults=True)
        return stored
