"""The operator's side of Wake-on-LAN. Agents send the packet when they see the machine's state."""

import time

from pydantic import ValidationError

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.fence import LastLook, require_right_to_act
from kubepace.adapters.kube.informers import Informers, Source
from kubepace.adapters.kube.objects import name_of, with_view
from kubepace.adapters.pools.sources import REPORTS
from kubepace.adapters.power.drivers.command import CommandDriver
from kubepace.adapters.power.drivers.driver import Answer, Call, UnreadError
from kubepace.adapters.topics import Subscriber
from kubepace.api.bandwidthreport import SILENT_AFTER_SECONDS, BandwidthReportStatus
from kubepace.api.base import Json
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.policy.powerpool.calls import Operation


def _trim(report: Json) -> Json:
    try:
        status = BandwidthReportStatus.model_validate(report.get("status", {}) | {"pods": []})
    except ValidationError:
        return with_view(report, None)
    return with_view(report, status)


_AGENTS = Source(REPORTS, None, "", _trim, name_of, wakes=False)


class WakeOnLanDriver:
    def __init__(self, command: CommandDriver, informers: Informers) -> None:
        self._command, self._informers = command, informers
        self._subscriber = Subscriber(lambda: None)

    def can_cut(self, machine: MachineSpec) -> bool:
        return False

    async def read(self, call: Call) -> Answer:
        await self._require_sender(call.machine)
        return await self._command.read(call)

    async def switch(
        self, pool: str, call: Call, operation: Operation, last_look: LastLook | None
    ) -> None:
        async def look() -> None:
            # Before a stop too, or the machine could never be woken.
            await self._require_sender(call.machine)
            if last_look:
                await last_look()

        if operation is Operation.ON:
            await look()
            require_right_to_act()
        else:
            await self._command.switch(pool, call, operation, look)

    def close(self) -> None:
        self._subscriber.close()

    async def _require_sender(self, machine: MachineSpec) -> None:
        assert machine.wake_on_lan
        try:
            lacks = [await self._lack(each, machine.name) for each in machine.wake_on_lan.senders]
        except (MistakeError, OutsideError) as error:
            raise UnreadError("NoSender", f"The agents' reports cannot be read: {error}") from None
        if all(lacks):
            causes = "; ".join(filter(None, lacks))
            raise MistakeError("NoSender", f"Nobody could wake {machine.name}: {causes}")

    async def _lack(self, sender: str, machine: str) -> str | None:
        if sender == machine:
            return f"{sender} cannot wake itself"
        reports = await self._informers.views(self._subscriber, _AGENTS, sender)
        if not reports:
            return f"{sender} has no agent"
        if time.time() - reports[0].heartbeat_at > SILENT_AFTER_SECONDS:
            return f"the agent on {sender} is silent"
        return None if reports[0].can_wake else f"the agent on {sender} cannot watch PowerNodes"
