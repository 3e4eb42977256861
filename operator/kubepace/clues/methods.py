"""The methods that take a token, with the arguments that follow it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from kubepace.api.powernode import OnceAction
from kubepace.clues.arguments import as_flag, as_number, as_text, as_whole
from kubepace.clues.capacity_requests import (
    RequestArguments,
    RequestStore,
    RequestWaiters,
    request_line,
)
from kubepace.clues.machines import Machines, node_description, status_table

Method = Callable[..., Awaitable[bool | int | str]]


@dataclass(frozen=True)
class Backend:
    machines: Machines
    queue: RequestStore
    room: RequestWaiters
    memory_unit: int


@dataclass(frozen=True)
class Call:
    backend: Backend
    keep_open: Callable[[], bool]


async def login(call: Call, token: str) -> str:
    return token


async def status(call: Call, token: str, node: object) -> str:
    """CLUES too ignores the node."""
    return status_table(await call.backend.machines.all(), call.backend.memory_unit, time.time())


async def get_node_description(call: Call, token: str, node: object, xml: object = True) -> str:
    machine = await call.backend.machines.one(as_text("node", node))
    return node_description(machine, call.backend.memory_unit, as_xml=as_flag("xml", xml))


async def poweron(call: Call, token: str, node: object) -> str:
    return await _order(call, node, OnceAction.POWER_ON, "powered on")


async def poweroff(call: Call, token: str, node: object) -> str:
    return await _order(call, node, OnceAction.POWER_OFF, "powered off")


async def reset_node_state(call: Call, token: str, node: object) -> str:
    return await _order(call, node, OnceAction.RESET, "reset")


async def enable_node(call: Call, token: str, node: object, enable: object) -> str:
    await call.backend.machines.enable(as_text("node", node), as_flag("enable", enable))
    return f"node {node} is {'enabled' if enable else 'disabled'}"


async def request_create(
    call: Call,
    token: str,
    cpu: object,
    memory: object,
    tasks: object,
    per_node: object = -1,
    expression: object = "",
    job_id: object = -1,
    job_nodes: object = (),
) -> int:
    """CLUES too places a request without regard to `job_nodes`."""
    arguments = RequestArguments.read(
        call.backend.memory_unit, cpu, memory, tasks, per_node, expression, job_id
    )
    return await call.backend.queue.create(arguments)


async def request_wait(call: Call, token: str, request: object, timeout: object) -> bool:
    number, seconds = as_whole("id", request), as_number("timeout", timeout)
    return await call.backend.room.wait(number, seconds, call.keep_open)


async def request_pending(call: Call, token: str, request: object) -> bool:
    return await call.backend.queue.is_pending(as_whole("id", request))


async def get_requests(call: Call, token: str) -> str:
    requests = await call.backend.queue.all()
    return "".join(request_line(each, call.backend.memory_unit) for each in requests)


async def _order(call: Call, node: object, action: OnceAction, done: str) -> str:
    if await call.backend.machines.order(as_text("node", node), action):
        return f"node {node} is being {done}"
    return f"node {node} is to be {done}, but its pool has not yet taken up the order"


_ALL: tuple[Method, ...] = (
    login,
    status,
    get_node_description,
    poweron,
    poweroff,
    reset_node_state,
    enable_node,
    request_create,
    request_wait,
    request_pending,
    get_requests,
)
METHODS = {method.__name__: method for method in _ALL}
