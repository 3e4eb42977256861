"""The drivers that switch a machine with a command or a web hook, and with Wake-on-LAN.

The operator sends no Wake-on-LAN packet. The agents on the machine's `senders` do, while they see
its PowerNode in the state PoweringOn at the step Sent. Such a machine is stopped by a command.
"""

import time
from dataclasses import replace

from pydantic import ValidationError

from kubepace.api.bandwidthreport import SILENT_AFTER_SECONDS, BandwidthReportStatus
from kubepace.api.base import Json
from kubepace.api.powerpool import Command, MachineSpec
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import require_leader
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import BANDWIDTH_REPORTS
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import name_of, with_view
from kubepace.plugins import Power
from kubepace.powerpool.drivers.base import Call, DriverReading, PowerReadError, should_send
from kubepace.powerpool.hooks import ConnectionCaller
from kubepace.powerpool.policy.bmc import clean_identity
from kubepace.powerpool.policy.snapshot import Operation

# This is lower than for BMCs, since a process costs far more than a thread.
_READS_AT_ONCE = 8
_POWERS = {"on": Power.ON, "off": Power.OFF}


class CommandDriver:
    """The `Driver` for the machines with `command`."""

    def __init__(self, caller: ConnectionCaller) -> None:
        self._caller = caller

    def can_cut(self, machine: MachineSpec) -> bool:
        return True

    async def read(self, call: Call) -> DriverReading:
        return await self._status(replace(call, limit=replace(call.limit, at_once=_READS_AT_ONCE)))

    async def switch(self, call: Call, operation: Operation) -> None:
        if should_send(call, operation, await self._status(replace(call, pre_send_check=None))):
            await self._run(call, operation.value)

    async def _status(self, call: Call) -> DriverReading:
        command = _command_of(call.machine)
        self._caller.server(command.connection)
        if not command.reports_power:
            return DriverReading(Power.UNKNOWN)
        try:
            words = (await self._run(call, "status")).lower().split()
        except TransientError as error:
            raise PowerReadError("CommandFailed", str(error)) from None
        # Only the last word counts, so that ipmitool's "Chassis Power is on" will do.
        if not words or (power := _POWERS.get(words[-1].strip('"'))) is None:
            message = f"connection {command.connection} answered status with neither on nor off"
            raise PowerReadError("CommandFailed", message)
        named = dict(word.split("=", 1) for word in words if "=" in word)
        return DriverReading(power, clean_identity(named.get("uuid"), named.get("serial")))

    async def _run(self, call: Call, action: str) -> str:
        command, name = _command_of(call.machine), call.machine.name
        values = {"event": "power", "pool": call.pool, "node": name}
        values |= {"address": command.address or name, "action": action}
        return await self._caller.call(command.connection, values, call.limit, call.pre_send_check)


def _command_of(machine: MachineSpec) -> Command:
    if machine.wake_on_lan:
        return Command(connection=machine.wake_on_lan.stop_connection)
    assert machine.command
    return machine.command


class WakeOnLanDriver:
    """The `Driver` for the machines with `wakeOnLan`. It fails while no sender has a live agent."""

    def __init__(self, command: CommandDriver, informers: Informers) -> None:
        self._command, self._informers = command, informers
        self._subscriber = Subscriber(lambda: None)

    def can_cut(self, machine: MachineSpec) -> bool:
        return False

    async def read(self, call: Call) -> DriverReading:
        await self._require_sender(call.machine)
        return await self._command.read(call)

    async def switch(self, call: Call, operation: Operation) -> None:
        async def check() -> None:
            # A stop needs a sender too, or the machine could never be woken.
            await self._require_sender(call.machine)
            if call.pre_send_check:
                await call.pre_send_check()

        if operation is Operation.ON:
            await check()
            require_leader()
        else:
            await self._command.switch(replace(call, pre_send_check=check), operation)

    def close(self) -> None:
        self._subscriber.close()

    async def _require_sender(self, machine: MachineSpec) -> None:
        assert machine.wake_on_lan
        try:
            problems = [await self._problem(s, machine.name) for s in machine.wake_on_lan.senders]
        except (TerminalError, TransientError) as error:
            message = f"The agents' reports cannot be read: {error}"
            raise PowerReadError("NoSender", message) from None
        if all(problems):
            causes = "; ".join(filter(None, problems))
            raise TerminalError("NoSender", f"No sender could wake {machine.name}: {causes}")

    async def _problem(self, sender: str, machine: str) -> str | None:
        if sender == machine:
            return f"{sender} cannot wake itself"
        reports = await self._informers.views(self._subscriber, _AGENTS, sender)
        if not reports:
            return f"{sender} has no agent"
        if time.time() - reports[0].heartbeat_at > SILENT_AFTER_SECONDS:
            return f"the agent on {sender} is silent"
        return None if reports[0].can_wake else f"the agent on {sender} cannot watch PowerNodes"


def _trim_report(report: Json) -> Json:
    try:
        status = BandwidthReportStatus.model_validate(report.get("status", {}) | {"pods": []})
    except ValidationError:
        status = None
    return with_view(report, status)


_AGENTS = WatchSpec(BANDWIDTH_REPORTS, None, "", _trim_report, name_of, wakes=False)
