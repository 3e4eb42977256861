"""Performs the actions of a PowerPool."""

import asyncio
from collections.abc import Callable

from prometheus_client import Counter

from kubepace.adapters.errors import MistakeError, NotSentError, OutsideError, describe
from kubepace.adapters.power.cluster import NodeActor
from kubepace.adapters.power.hooks import Hooks
from kubepace.adapters.power.switches import Switches
from kubepace.api.powerpool import PowerPool
from kubepace.api.powerpool.hooks import HookEvent
from kubepace.policy.powerpool.actions import (
    Action,
    Evict,
    Mark,
    Outcome,
    Prepare,
    Result,
    Start,
    Stop,
)
from kubepace.policy.powerpool.calls import HookCall, Operation
from kubepace.policy.powerpool.snapshot import Marks

OPERATIONS = Counter("kubepace_power_operations", "Commands to machines.", ["operation", "result"])
_RESULTS = {Result.DONE: "ok", Result.CALLED_OFF: "called_off"}
for _operation in Operation:
    for _result in (*_RESULTS.values(), "failed"):
        OPERATIONS.labels(_operation, _result)

MARKS_AT_ONCE = 8
# The end of an action wakes the pool, which would repeat at once one that it still wants.
REST_SECONDS = 3.0

Objection = Callable[[], str | None]
"""What the newest decision has against going on."""


class _CalledOffError(Exception):
    pass


class PowerActor:
    def __init__(self, nodes: NodeActor, switches: Switches, hooks: Hooks) -> None:
        self._nodes, self._switches, self._hooks = nodes, switches, hooks
        self._marking = asyncio.Semaphore(MARKS_AT_ONCE)

    def announce(self, pool: PowerPool, call: HookCall) -> None:
        if connection := pool.spec.hooks.connection_for(call.event):
            self._hooks.announce(pool.metadata, connection, call)

    async def perform(
        self, pool: PowerPool, node: str, action: Action, objection: Objection
    ) -> Outcome:
        try:
            obstacle = await self._perform(pool, node, action, objection)
            result, cause = Result.BLOCKED if obstacle else Result.DONE, obstacle or ""
        except _CalledOffError as error:
            result, cause = Result.CALLED_OFF, str(error)
        except (NotSentError, MistakeError) as error:
            result, cause = Result.NOT_SENT, describe(error)
        except OutsideError as error:
            result, cause = Result.IN_DOUBT, describe(error)
        if isinstance(action, Start | Stop):
            OPERATIONS.labels(_operation_of(action), _RESULTS.get(result, "failed")).inc()
        elif isinstance(action, Evict) or (isinstance(action, Mark) and cause):
            await asyncio.sleep(REST_SECONDS)
        return Outcome(node, action, result, cause)

    async def _perform(
        self, pool: PowerPool, node: str, action: Action, objection: Objection
    ) -> str | None:
        match action:
            case Mark(fenced, shunned):
                async with self._marking:
                    await self._nodes.mark(node, Marks(fenced, shunned))
            case Start(machine):
                await self._run_hook(pool, HookEvent.PRE_POWER_ON, node)
                _heed(objection)
                await self._switches.switch(pool.metadata.name, machine, Operation.ON)
            case Evict():
                await self._check(pool, node)
                _heed(objection)
                return await self._nodes.evict(node)
            case Prepare():
                await self._check(pool, node)
                _heed(objection)
                # Work may have begun while the hook ran.
                if await self._run_hook(pool, HookEvent.PRE_POWER_OFF, node):
                    await self._check(pool, node)
            case Stop():
                await self._stop(pool, action, objection)
        return None

    async def _stop(self, pool: PowerPool, stop: Stop, objection: Objection) -> None:
        node = stop.machine.name

        async def last_look() -> None:
            try:
                cause = await self._nodes.objection(node) or objection()
            except OutsideError as error:
                cause = f"it could not be read afresh: {error}"
            if cause:
                raise _CalledOffError(cause)

        if stop.is_hard:
            await self._check(pool, node)
        await self._switches.switch(
            pool.metadata.name, stop.machine, _operation_of(stop), last_look, stop.identity
        )

    async def _check(self, pool: PowerPool, node: str) -> None:
        check = pool.spec.check
        if check and (veto := await self._hooks.check(pool.metadata.name, check.connection, node)):
            raise _CalledOffError(f"the check has vetoed it: {veto}")

    async def _run_hook(self, pool: PowerPool, event: HookEvent, node: str) -> bool:
        if connection := pool.spec.hooks.connection_for(event):
            await self._hooks.run(pool.metadata, connection, HookCall(event, {"node": node}))
        return connection is not None


def _heed(objection: Objection) -> None:
    """After a check or a hook, which may have taken minutes."""
    if cause := objection():
        raise _CalledOffError(cause)


def _operation_of(action: Start | Stop) -> Operation:
    if isinstance(action, Start):
        return Operation.ON
    return Operation.HARD_OFF if action.is_hard else Operation.SOFT_OFF
