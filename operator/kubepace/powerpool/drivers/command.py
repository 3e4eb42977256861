"""MERGED: Switches a machine with a command or a web hook.

The operator's side of Wake-on-LAN. Agents send the packet when they see the machine's state.
"""

import time
from dataclasses import replace

from pydantic import ValidationError

from kubepace.api.bandwidthreport import SILENT_AFTER_SECONDS, BandwidthReportStatus
from kubepace.api.base import Json
from kubepace.api.powerpool import Command, MachineSpec
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck, require_leader
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import BANDWIDTH_REPORTS
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import name_of, with_view
from kubepace.plugins import Power
from kubepace.powerpool.drivers.base import (
    Call,
    ConcurrencyLimit,
    DriverReading,
    UnreadError,
    is_needed,
)
from kubepace.powerpool.hooks import ConnectionCaller
from kubepace.powerpool.policy.actions import Operation
from kubepace.powerpool.policy.bmc_identity import usable

READS_AT_ONCE = 8
"""For each lane. A process costs far more than a thread."""
_ANSWERS = {"on": Power.ON, "off": Power.OFF}


class CommandDriver:
    def __init__(self, caller: ConnectionCaller) -> None:
        self._caller = caller

    def can_cut(self, machine: MachineSpec) -> bool:
        return True

    async def read(self, call: Call) -> DriverReading:
        return await self._status("", call.machine, replace(call.lane, width=READS_AT_ONCE))

    async def switch(
        self, pool: str, call: Call, operation: Operation, pre_send_check: PreSendCheck | None
    ) -> None:
        if is_needed(call, operation, await self._status(pool, call.machine, call.lane)):
            await self._call(pool, call.machine, operation.value, call.lane, pre_send_check)

    async def _status(
        self, pool: str, machine: MachineSpec, lane: ConcurrencyLimit
    ) -> DriverReading:
        command = _command_of(machine)
        self._caller.server(command.connection)
        if not command.reports_power:
            return DriverReading(Power.UNKNOWN)
        try:
            words = (await self._call(pool, machine, "status", lane)).lower().split()
        except TransientError as error:
            raise UnreadError("CommandFailed", str(error)) from None
        # The last word, so that ipmitool's "Chassis Power is on" will do.
        if not words or (power := _ANSWERS.get(words[-1].strip('"'))) is None:
            message = f"connection {command.connection} answered status with neither on nor off"
            raise UnreadError("CommandFailed", message)
        named = dict(word.split("=", 1) for word in words if "=" in word)
        return DriverReading(power, usable(named.get("uuid"), named.get("serial")))

    async def _call(
        self,
        pool: str,
        machine: MachineSpec,
        action: str,
        lane: ConcurrencyLimit,
        pre_send_check: PreSendCheck | None = None,
    ) -> str:
        command = _command_of(machine)
        values = {"event": "power", "pool": pool, "node": machine.name}
        values |= {"address": command.address or machine.name, "action": action}
        return await self._caller.call(command.connection, values, lane, pre_send_check)


def _command_of(machine: MachineSpec) -> Command:
    if machine.wake_on_lan:
        return Command(connection=machine.wake_on_lan.stop_connection)
    assert machine.command
    return machine.command


def _trim(report: Json) -> Json:
    try:
        status = BandwidthReportStatus.model_validate(report.get("status", {}) | {"pods": []})
    except ValidationError:
        return with_view(report, None)
    return with_view(report, status)


_AGENTS = WatchSpec(BANDWIDTH_REPORTS, None, "", _trim, name_of, wakes=False)


class WakeOnLanDriver:
    def __init__(self, command: CommandDriver, informers: Informers) -> None:
        self._command, self._informers = command, informers
        self._subscriber = Subscriber(lambda: None)

    def can_cut(self, machine: MachineSpec) -> bool:
        return False

    async def read(self, call: Call) -> DriverReading:
        await self._require_sender(call.machine)
        return await self._command.read(call)

    async def switch(
        self, pool: str, call: Call, operation: Operation, pre_send_check: PreSendCheck | None
    ) -> None:
        async def look() -> None:
            # Before a stop too, or the machine could never be woken.
            await self._require_sender(call.machine)
            if pre_send_check:
                await pre_send_check()

        if operation is Operation.ON:
            await look()
            require_leader()
        else:
            await self._command.switch(pool, call, operation, look)

    def close(self) -> None:
        self._subscriber.close()

    async def _require_sender(self, machine: MachineSpec) -> None:
        assert machine.wake_on_lan
        try:
            lacks = [await self._lack(each, machine.name) for each in machine.wake_on_lan.senders]
        except (TerminalError, TransientError) as error:
            raise UnreadError("NoSender", f"The agents' reports cannot be read: {error}") from None
        if all(lacks):
            causes = "; ".join(filter(None, lacks))
            raise TerminalError("NoSender", f"Nobody could wake {machine.name}: {causes}")

    async def _lack(self, sender: str, machine: str) -> str | None:
        if sender == machine:
            return f"{sender} cannot wake itself"
        reports = await self._informers.views(self._subscriber, _AGENTS, sender)
        if not reports:
            return f"{sender} has no agent"
        if time.time() - reports[0].heartbeat_at > SILENT_AFTER_SECONDS:
            return f"the agent on {sender} is silent"
        return None if reports[0].can_wake else f"the agent on {sender} cannot watch PowerNodes"
