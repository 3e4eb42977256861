"""Reads and switches the power of machines, whatever their drivers."""

import logging
import random
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from kubepace.adapters.callouts import Programs
from kubepace.adapters.connections import Connections
from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.fence import LastLook
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.poller import Poller
from kubepace.adapters.power.caller import Caller
from kubepace.adapters.power.drivers.blocking import BlockingDriver
from kubepace.adapters.power.drivers.command import CommandDriver
from kubepace.adapters.power.drivers.driver import Call, Driver, UnreadError
from kubepace.adapters.power.drivers.secrets import Secrets
from kubepace.adapters.power.drivers.wake_on_lan import WakeOnLanDriver
from kubepace.adapters.power.lanes import Lane
from kubepace.adapters.topics import Subscriber
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.api.resource import Finding
from kubepace.plugins import Identity, Power
from kubepace.policy.powerpool.calls import Operation
from kubepace.policy.powerpool.snapshot import PowerReading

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


class Switches:
    def __init__(
        self,
        kube: Kube,
        connections: Connections,
        programs: Programs,
        poller: Poller,
        informers: Informers,
        period: float,
        secret_names: Collection[str] = (),
    ) -> None:
        self._poller, self._period = poller, period
        self._blocking = BlockingDriver(Secrets(kube, secret_names))
        self._command = CommandDriver(Caller(connections, programs))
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
        last_look: LastLook | None = None,
        identity: Identity | None = None,
    ) -> None:
        """Raises MistakeError or NotSentError if nothing was done, and otherwise OutsideError.

        A machine that is already as asked is sent nothing, and then `last_look` is not awaited.
        Given an `identity`, a stop is sent to no machine that gives another.
        """
        if operation is Operation.HARD_OFF and not self.can_cut(machine):
            raise MistakeError("CannotCut", f"The driver of {machine.name} cannot cut the power")
        followed = self._followed.get(_key(machine))
        is_failing = followed and followed.reading.error
        lane = Lane("failing commands" if is_failing else "commands", AT_ONCE, COMMAND_PATIENCE)
        call = Call(machine, lane, bool(followed and followed.inherits_secret), identity)
        await self._driver(machine).switch(pool, call, operation, last_look)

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
        lane = Lane(f"{health} {'close' if closely else 'routine'} reads", width, READ_PATIENCE)
        try:
            answer = await self._driver(machine).read(Call(machine, lane, followed.inherits_secret))
        except Exception as error:
            last, finding = followed.reading, _finding(error)
            if finding != last.error and not isinstance(error, MistakeError | OutsideError):
                logger.exception("Reading the power of %s failed", machine.name)
            followed.reading = replace(last, error=finding)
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


def _finding(error: Exception) -> Finding:
    if isinstance(error, MistakeError | UnreadError):
        return error.finding
    is_fit_to_show = isinstance(error, OutsideError)
    return Finding("DriverFailed", str(error) if is_fit_to_show else type(error).__name__)
