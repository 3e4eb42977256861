"""The one place that reads and switches the power of machines, whatever their drivers.

Each machine is polled in the background, and more often while it starts or stops. Machines that
answer, that fail and that are new have separate queues, and so have commands, so that dead BMCs
hold up only each other. A failed read never counts as off.
"""

import logging
import random
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from kubepace.api.powerpool import MachineSpec
from kubepace.api.resource import Reason
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.plugins import Identity, Power
from kubepace.powerpool.drivers.base import Call, CallQueue, Driver, PowerReadError
from kubepace.powerpool.drivers.blocking import BlockingDriver
from kubepace.powerpool.drivers.command import CommandDriver, WakeOnLanDriver
from kubepace.powerpool.drivers.secrets import BmcSecrets
from kubepace.powerpool.hooks import ConnectionCaller
from kubepace.powerpool.policy.snapshot import Operation, PowerReading

logger = logging.getLogger(__name__)

CLOSE_PERIOD = 2.0
AT_ONCE = 32
ROUTINE_AT_ONCE = 64
READ_MAX_WAIT = 600.0
COMMAND_MAX_WAIT = 60.0


@dataclass
class _Polled:
    """The state that a machine's routine and close polls share. It goes with the last of them."""

    machine: MachineSpec
    reading: PowerReading = PowerReading()
    inherits_secret: bool = False
    jitter: float = field(default_factory=lambda: random.uniform(0.8, 1))
    """A factor for the period, so that polls that began together drift apart."""


class PowerControl:
    """The polls of all machines' power, and the commands that switch them."""

    def __init__(
        self,
        kube: KubeClient,
        connections: Connections,
        commands: CommandRunner,
        poller: Poller,
        informers: Informers,
        period: float,
        secret_names: Collection[str] = (),
    ) -> None:
        self._poller, self._period = poller, period
        self._blocking = BlockingDriver(BmcSecrets(kube, secret_names))
        self._command = CommandDriver(ConnectionCaller(connections, commands))
        self._wake_on_lan = WakeOnLanDriver(self._command, informers)
        self._polled: WeakValueDictionary[str, _Polled] = WeakValueDictionary()

    def follow(
        self, subscriber: Subscriber, machine: MachineSpec, *, closely: bool, inherits: bool = False
    ) -> PowerReading:
        """Keeps polling a machine for the subscriber, and returns the last reading at once."""
        key = _key(machine)
        polled = self._polled.get(key) or self._polled.setdefault(key, _Polled(machine))
        polled.inherits_secret = inherits
        period = self._period * polled.jitter
        period = min(period, CLOSE_PERIOD) if closely else period
        # A close poll has a key of its own, so that it never waits behind routine ones.
        read = partial(self._poll, polled, closely)
        self._poller.follow(subscriber, ("power", key, closely), read, period)
        return polled.reading

    async def switch(
        self,
        pool: str,
        machine: MachineSpec,
        operation: Operation,
        pre_send_check: PreSendCheck | None = None,
        identity: Identity | None = None,
    ) -> None:
        """Sends a command, unless the machine is already as asked or is not the one of `identity`.

        After a TerminalError or a NotSentError nothing was done. Any other error leaves that open.
        """
        if operation is Operation.HARD_OFF and not self.can_cut(machine):
            raise TerminalError("CannotCut", f"The driver of {machine.name} cannot cut the power")
        polled = self._polled.get(_key(machine)) or _Polled(machine)
        queue = "failing commands" if polled.reading.error else "commands"
        limit = CallQueue(queue, AT_ONCE, COMMAND_MAX_WAIT)
        call = Call(machine, limit, polled.inherits_secret, pool, identity, pre_send_check)
        await self._driver(machine).switch(call, operation)

    def can_cut(self, machine: MachineSpec) -> bool:
        return self._driver(machine).can_cut(machine)

    def close(self) -> None:
        self._wake_on_lan.close()

    def _driver(self, machine: MachineSpec) -> Driver:
        if machine.wake_on_lan:
            return self._wake_on_lan
        return self._command if machine.command else self._blocking

    async def _poll(self, polled: _Polled, closely: bool, _: object) -> object:
        """Updates the reading, and returns the part of it whose change wakes a subscriber."""
        machine, began = polled.machine, time.time()
        health = "failing" if polled.reading.error else "answering" if polled.reading.at else "new"
        at_once = ROUTINE_AT_ONCE if health == "answering" and not closely else AT_ONCE
        queue = f"{health} {'close' if closely else 'routine'} reads"
        limit = CallQueue(queue, at_once, READ_MAX_WAIT)
        try:
            found = await self._driver(machine).read(Call(machine, limit, polled.inherits_secret))
        except Exception as error:
            why, is_expected = _why(error), isinstance(error, TerminalError | TransientError)
            if why != polled.reading.error and not is_expected:
                logger.exception("Reading the power of %s failed", machine.name)
            polled.reading = replace(polled.reading, error=why)
        else:
            if began >= (polled.reading.at or 0):
                is_on = None if found.power is Power.UNKNOWN else found.power is not Power.OFF
                # One answer without an identity must not clear a mismatch.
                has_identity = found.identity != Identity()
                identity = found.identity if has_identity else polled.reading.identity
                polled.reading = PowerReading(began, is_on, None, identity, found.unmarked_secret)
        return replace(polled.reading, at=None)


def _key(machine: MachineSpec) -> str:
    return machine.model_dump_json(exclude={"watts"})


def _why(error: Exception) -> Reason:
    if isinstance(error, TerminalError | PowerReadError):
        return error.why
    # The text of an unexpected error could hold a password.
    is_safe = isinstance(error, TransientError)
    return Reason("DriverFailed", str(error) if is_safe else type(error).__name__)
