"""Switches a machine with a command or a web hook."""

from dataclasses import replace

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.fence import LastLook
from kubepace.adapters.power.caller import Caller
from kubepace.adapters.power.drivers.driver import Answer, Call, UnreadError, is_needed
from kubepace.adapters.power.lanes import Lane
from kubepace.api.powerpool.machines import Command, MachineSpec
from kubepace.plugins import Power
from kubepace.policy.powerpool.calls import Operation
from kubepace.policy.powerpool.identity import usable

READS_AT_ONCE = 8
"""For each lane. A process costs far more than a thread."""
_ANSWERS = {"on": Power.ON, "off": Power.OFF}


class CommandDriver:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def can_cut(self, machine: MachineSpec) -> bool:
        return True

    async def read(self, call: Call) -> Answer:
        return await self._status("", call.machine, replace(call.lane, width=READS_AT_ONCE))

    async def switch(
        self, pool: str, call: Call, operation: Operation, last_look: LastLook | None
    ) -> None:
        if is_needed(call, operation, await self._status(pool, call.machine, call.lane)):
            await self._call(pool, call.machine, operation.value, call.lane, last_look)

    async def _status(self, pool: str, machine: MachineSpec, lane: Lane) -> Answer:
        command = _command_of(machine)
        self._caller.server(command.connection)
        if not command.reports_power:
            return Answer(Power.UNKNOWN)
        try:
            words = (await self._call(pool, machine, "status", lane)).lower().split()
        except OutsideError as error:
            raise UnreadError("CommandFailed", str(error)) from None
        # The last word, so that ipmitool's "Chassis Power is on" will do.
        if not words or (power := _ANSWERS.get(words[-1].strip('"'))) is None:
            message = f"connection {command.connection} answered status with neither on nor off"
            raise UnreadError("CommandFailed", message)
        named = dict(word.split("=", 1) for word in words if "=" in word)
        return Answer(power, usable(named.get("uuid"), named.get("serial")))

    async def _call(
        self,
        pool: str,
        machine: MachineSpec,
        action: str,
        lane: Lane,
        last_look: LastLook | None = None,
    ) -> str:
        command = _command_of(machine)
        values = {"event": "power", "pool": pool, "node": machine.name}
        values |= {"address": command.address or machine.name, "action": action}
        return await self._caller.call(command.connection, values, lane, last_look)


def _command_of(machine: MachineSpec) -> Command:
    if machine.wake_on_lan:
        return Command(connection=machine.wake_on_lan.stop_connection)
    assert machine.command
    return machine.command
