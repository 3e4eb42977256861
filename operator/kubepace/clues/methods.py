"""CLUES's XML-RPC methods, with the checks of their arguments."""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from inspect import iscoroutinefunction

from kubepace.api.capacityrequest import MAX_TASKS
from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.powernode import OnceAction
from kubepace.api.units import MAX_CORES
from kubepace.clues import DeclinedError
from kubepace.clues.capacity_requests import RequestStore, RequestWaiters, request_line
from kubepace.clues.machines import Machines, node_description, status_table

MAX_MEMORY_BYTES = 10**18


@dataclass(frozen=True)
class Methods:
    """Each public method is an XML-RPC method. The server has checked `token` before the call."""

    machines: Machines
    requests: RequestStore
    waiters: RequestWaiters
    memory_unit: int
    """The bytes in one unit of the callers' memory sizes."""
    keep_open: Callable[[], bool] = lambda: True
    """Extends the present call's time limit, and says whether its client is still there."""

    async def login(self, token: str) -> str:
        return token

    async def status(self, token: str, node: object) -> str:
        """Return the table of all machines. CLUES ignores `node` too."""
        return status_table(await self.machines.all(), self.memory_unit, time.time())

    async def get_node_description(self, token: str, node: object, xml: object = True) -> str:
        machine = await self.machines.get(_text("node", node))
        return node_description(machine, self.memory_unit, as_xml=_boolean("xml", xml))

    async def poweron(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.POWER_ON, "powered on")

    async def poweroff(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.POWER_OFF, "powered off")

    async def reset_node_state(self, token: str, node: object) -> str:
        return await self._order(node, OnceAction.RESET, "reset")

    async def enable_node(self, token: str, node: object, enable: object) -> str:
        await self.machines.enable(_text("node", node), _boolean("enable", enable))
        return f"node {node} is {'enabled' if enable else 'disabled'}"

    async def request_create(
        self,
        token: str,
        cpu: object,
        memory: object,
        tasks: object,
        per_node: object = -1,
        expression: object = "",
        job_id: object = -1,
        job_nodes: object = (),
    ) -> int:
        """Create a CapacityRequest, and return its ID. CLUES ignores `job_nodes` too."""
        cores, count = _number("cpu", cpu), _integer("tasks", tasks)
        # The wrappers pass a negative size for one that they could not read.
        size = math.ceil(Decimal(str(max(_number("memory", memory), 0))) * self.memory_unit)
        cap, job = _integer("per_node", per_node), _integer("job_id", job_id)
        if not 0 <= cores <= MAX_CORES:
            raise DeclinedError(f"cpu must be from 0 to {MAX_CORES} cores")
        if size >= MAX_MEMORY_BYTES:
            raise DeclinedError(f"memory must be under {MAX_MEMORY_BYTES:.0e} bytes")
        if not 1 <= count <= MAX_TASKS:
            raise DeclinedError(f"tasks must be from 1 to {MAX_TASKS}")
        resources = {CPU: f"{math.ceil(Decimal(str(cores)) * 1000)}m"} if cores else {}
        resources |= {MEMORY: str(size)} if size else {}
        spec = {"count": count, "resources": resources}
        spec |= {"maxPerNode": cap} if 0 < cap < count else {}
        return await self.requests.create(spec, _text("expression", expression).strip(), job)

    async def request_wait(self, token: str, request: object, timeout: object) -> bool:
        number, seconds = _integer("id", request), _number("timeout", timeout)
        return await self.waiters.wait(number, seconds, self.keep_open)

    async def request_pending(self, token: str, request: object) -> bool:
        return await self.requests.is_pending(_integer("id", request))

    async def get_requests(self, token: str) -> str:
        return "".join(request_line(each, self.memory_unit) for each in await self.requests.all())

    async def _order(self, node: object, action: OnceAction, done: str) -> str:
        if await self.machines.order(_text("node", node), action):
            return f"node {node} is being {done}"
        return f"node {node} is to be {done}, but its pool has not yet taken up the order"


METHODS: dict[str, Callable[..., Awaitable[bool | int | str]]] = {
    name: each
    for name, each in vars(Methods).items()
    if iscoroutinefunction(each) and name[0] != "_"
}


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise DeclinedError(f"{name} must be a string")
    return value


def _boolean(name: str, value: object) -> bool:
    if value not in (True, False):
        raise DeclinedError(f"{name} must be a boolean")
    return bool(value)


def _number(name: str, value: object) -> float:
    # Slurm's wrapper passes one of its numbers as a string.
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    raise DeclinedError(f"{name} must be a number")


def _integer(name: str, value: object) -> int:
    if not (number := _number(name, value)).is_integer() or abs(number) >= 2**63:
        raise DeclinedError(f"{name} must be a whole number of at most 64 bits")
    return int(number)
