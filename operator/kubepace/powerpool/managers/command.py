"""The resource manager behind a `command` connection, whose program prints JSON.

The program gets `action` and `node` as placeholders, and as JSON on its standard input. It prints
the dataclasses of `kubepace.plugins`, with their fields in camelCase.
"""

import asyncio
import json
from collections.abc import Sequence
from typing import Annotated, TypeVar

from pydantic import AfterValidator, ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from kubepace.clients.commands import CommandRunner, command_with
from kubepace.clients.connections import Server, malformed_reply
from kubepace.common.text import decode_text
from kubepace.plugins import BatchNode, WaitingWork

MAX_REPLY_BYTES = 2**27
"""The most that one program of any manager may print. Slurm takes about 5 kB for a job."""


def _not_negative(item: BatchNode | WaitingWork) -> BatchNode | WaitingWork:
    used = item.used if isinstance(item, BatchNode) else {}
    if any(size < 0 for size in (*item.resources.values(), *used.values())):
        raise ValueError("an amount of a resource is negative")
    return item


# A misspelt `outOfService` must not pass for a machine that is in service.
_CONFIG = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False)
_MACHINES = TypeAdapter(list[Annotated[BatchNode, AfterValidator(_not_negative)]], config=_CONFIG)
_WAITING = TypeAdapter(list[Annotated[WaitingWork, AfterValidator(_not_negative)]], config=_CONFIG)

T = TypeVar("T")


class CommandManager:
    """A `ResourceManager` that runs the connection's program once for each call."""

    def __init__(self, server: Server, commands: CommandRunner) -> None:
        self._server, self._commands = server, commands

    async def machines(self) -> Sequence[BatchNode]:
        return await self._list("machines", _MACHINES)

    async def waiting_work(self) -> Sequence[WaitingWork]:
        return await self._list("waiting", _WAITING)

    async def drain(self, node: str) -> None:
        await self._call(action="drain", node=node)

    async def resume(self, node: str) -> None:
        await self._call(action="resume", node=node)

    async def _list(self, action: str, shape: TypeAdapter[T]) -> T:
        reply = await self._call(action=action)
        try:
            return await asyncio.to_thread(lambda: shape.validate_json(decode_text(reply)))
        except ValidationError as error:
            raise malformed_reply(self._server, error) from None

    async def _call(self, **values: str) -> bytes:
        command, body = command_with(self._server, values), json.dumps(values).encode() + b"\n"
        return await self._commands.ask(self._server, command, body, limit=MAX_REPLY_BYTES)
