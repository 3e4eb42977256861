"""Reads and switches the power of machines, whatever their drivers."""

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
from kubepace.common.poller import Poller
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.plugins import Identity, Power
from kubepace.powerpool.drivers.base import Call, ConcurrencyLimit, Driver, UnreadError
from kubepace.powerpool.drivers.blocking import BlockingDriver
from kubepace.powerpool.drivers.command import CommandDriver, WakeOnLanDriver
from kubepace.powerpool.drivers.secrets import Secrets
from kubepace.powerpool.hooks import ConnectionCaller
from kubepace.powerpool.policy.actions import Operation
from kubepace.powerpool.policy.snapshot import PowerReading

logger = logging.getLogger(__name__)

CLOSE_PERIOD = 2.0
AT_ONCE = 32
ROUTINE_AT_ONCE = 64
READ_PATIENCE = 600.0
COMMAND_PATIENCE = 60.0


@dataclass
class _Followed:
    """Shared by a machine's routine poll and its close one, and gone with the last of them."""

    machine: MachineSpec
    reading: PowerReading = PowerReading()
    inherits_secret: bool = False
    pace: float = field(default_factory=lambda: random.uniform(0.8, 1))
    """Its share of the period, so that polls which began together drift apart."""

    @property
    def health(self) -> str:
        return "failing" if self.reading.error else "answering" if self.reading.at else "untried"


class PowerControl:
    def __init__(
        self,
        kube: KubeClient,
        connections: Connections,
        programs: CommandRunner,
        poller: Poller,
        informers: Informers,
        period: float,
        secret_names: Collection[str] = (),
    ) -> None:
        self._poller, self._period = poller, period
        self._blocking = BlockingDriver(Secrets(kube, secret_names))
        self._command = CommandDriver(ConnectionCaller(connections, programs))
        self._wake_on_lan = WakeOnLanDriver(self._command, informers)
        self._followed: WeakValueDictionary[str, _Followed] = WeakValueDictionary()

    def follow(
        self, subscriber: Subscriber, machine: MachineSpec, *, closely: bool, inherits: bool = False
    ) -> PowerReading:
        """Answers at once. After a failed read, `at` and `is_on` are those of the last good one."""
        key = _key(machine)
        followed = self._followed.get(key) or self._followed.setdefault(key, _Followed(machine))
        followed.inherits_secret = inherits
        period = self._period * followed.pace
        period = min(period, CLOSE_PERIOD) if closely else period
        # A poll of its own for each pace, so that a close one never waits behind routine ones.
        read = partial(self._read, followed, closely)
        self._poller.follow(subscriber, ("power", key, closely), read, period)
        return followed.reading

    async def switch(
        self,
        pool: str,
        machine: MachineSpec,
        operation: Operation,
        pre_send_check: PreSendCheck | None = None,
        identity: Identity | None = None,
    ) -> None:
        """Raises MistakeError or NotSentError if nothing was done, and otherwise OutsideError.

        A machine that is already as asked is sent nothing, and then `last_look` is not awaited.
        Given an `identity`, a stop is sent to no machine that gives another.
        """
        if operation is Operation.HARD_OFF and not self.can_cut(machine):
            raise TerminalError("CannotCut", f"The driver of {machine.name} cannot cut the power")
        followed = self._followed.get(_key(machine))
        is_failing = followed and followed.reading.error
        lane = ConcurrencyLimit(
            "failing commands" if is_failing else "commands", AT_ONCE, COMMAND_PATIENCE
        )
        call = Call(machine, lane, bool(followed and followed.inherits_secret), identity)
        await self._driver(machine).switch(pool, call, operation, pre_send_check)

    def can_cut(self, machine: MachineSpec) -> bool:
        return self._driver(machine).can_cut(machine)

    def close(self) -> None:
        self._wake_on_lan.close()

    def _driver(self, machine: MachineSpec) -> Driver:
        if machine.wake_on_lan:
            return self._wake_on_lan
        return self._command if machine.command else self._blocking

    async def _read(self, followed: _Followed, closely: bool, _: object) -> object:
        """Returns only what is worth waking a subscriber for."""
        machine, health, began = followed.machine, followed.health, time.time()
        width = ROUTINE_AT_ONCE if health == "answering" and not closely else AT_ONCE
        lane = ConcurrencyLimit(
            f"{health} {'close' if closely else 'routine'} reads", width, READ_PATIENCE
        )
        try:
            answer = await self._driver(machine).read(Call(machine, lane, followed.inherits_secret))
        except Exception as error:
            last, why = followed.reading, _finding(error)
            if why != last.error and not isinstance(error, TerminalError | TransientError):
                logger.exception("Reading the power of %s failed", machine.name)
            followed.reading = replace(last, error=why)
        else:
            if began >= (followed.reading.at or 0):
                is_on = None if answer.power is Power.UNKNOWN else answer.power is not Power.OFF
                # One answer without an identity must not clear a mismatch.
                is_told = answer.identity != Identity()
                identity = answer.identity if is_told else followed.reading.identity
                followed.reading = PowerReading(began, is_on, None, identity, answer.unmarked)
        return replace(followed.reading, at=None)


def _key(machine: MachineSpec) -> str:
    return machine.model_dump_json(exclude={"watts"})


def _finding(error: Exception) -> Reason:
    if isinstance(error, TerminalError | UnreadError):
        return error.why
    is_fit_to_show = isinstance(error, TransientError)
    return Reason("DriverFailed", str(error) if is_fit_to_show else type(error).__name__)
