"""MERGED: Runs the drivers that satisfy `kubepace.plugins.PowerDriver`: IPMI, Redfish and plug-ins.

Finds the class of a machine's blocking driver. Each is imported on first use.

One instance of a blocking driver, in a thread of its own.

Turns what a blocking driver raises into the operator's errors, with no secret in them.

Keeps a refused password from being tried so often that the BMC locks the account.
"""

import asyncio
import contextvars
import logging
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from queue import SimpleQueue
from typing import Any, TypeVar

from kubepace import plugins
from kubepace.api.powerpool import MachineSpec
from kubepace.clients.http import one_line, scrub
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck, require_leader
from kubepace.common.metrics import count_call
from kubepace.plugins import (
    POWER_DRIVERS,
    Identity,
    Machine,
    Power,
    PowerDriver,
    UnreachableError,
    WrongPasswordError,
)
from kubepace.powerpool.drivers.base import (
    Call,
    ConcurrencyLimiter,
    DriverReading,
    UnreadError,
    is_needed,
)
from kubepace.powerpool.drivers.secrets import Secret, Secrets
from kubepace.powerpool.policy.actions import Operation
from kubepace.powerpool.policy.bmc_identity import usable

logger = logging.getLogger(__name__)

_BUILT_IN = {
    "ipmi": f"{__package__}.ipmi:IpmiDriver",
    "redfish": f"{__package__}.redfish:RedfishDriver",
}


@dataclass(frozen=True, slots=True)
class Choice:
    system: str
    """`ipmi`, `redfish` or `plugin`."""
    name: str
    options: Mapping[str, str]
    secret_name: str | None

    def load(self) -> type[PowerDriver]:
        found = _built_in(self.name) if self.system in _BUILT_IN else _registered(self.name)
        if isinstance(found, str):
            raise TerminalError("NoSuchDriver", found)
        return found


def choice_of(machine: MachineSpec) -> Choice:
    if ipmi := machine.ipmi:
        return Choice("ipmi", "ipmi", {"address": ipmi.address}, ipmi.secret_name)
    if redfish := machine.redfish:
        tls = "unchecked" if redfish.insecure_skip_tls_verify else "checked"
        options = {"address": redfish.address, "tls": tls}
        return Choice("redfish", "redfish", options, redfish.secret_name)
    if plugin := machine.plugin:
        return Choice("plugin", plugin.driver, dict(plugin.options), plugin.secret_name)
    raise TerminalError("NoSuchDriver", f"The machine {machine.name} names no driver")


@cache
def _built_in(name: str) -> type[PowerDriver] | str:
    try:
        driver: type[PowerDriver] = EntryPoint(name, _BUILT_IN[name], POWER_DRIVERS).load()
    except ImportError as error:
        library = (error.name or "a library").partition(".")[0]
        return f"The {name} driver needs {library}: pip install 'kubepace[power]'"
    return driver


@cache
def _registered(name: str) -> type[PowerDriver] | str:
    """The driver, or why there is none."""
    installed = entry_points(group=POWER_DRIVERS)
    if name not in installed.names:
        others = ", ".join(sorted(installed.names)) or "none"
        return f"No installed package registers the power driver {name!r} (installed: {others})"
    try:
        driver: type[PowerDriver] = installed[name].load()
    except Exception as error:
        logger.exception("The power driver %s cannot be loaded", name)
        return f"The power driver {name!r} cannot be loaded ({type(error).__name__}); see the log"
    return driver


STEP_SECONDS = 30.0

T = TypeVar("T")


class DriverSession:
    """The thread does only the step that is being awaited, so it never goes on by itself.

    `on_end` runs in the loop when the thread has ended, however late. The caller must `close`.
    """

    def __init__(self, make: Callable[[], PowerDriver], on_end: Callable[[], None]) -> None:
        self._make, self._on_end, self._loop = make, on_end, asyncio.get_running_loop()
        self._steps: SimpleQueue[tuple[Callable[[PowerDriver], Any], Future[Any]] | None]
        self._steps = SimpleQueue()
        try:
            # A daemon, or a driver that hangs would hold up the exit.
            threading.Thread(target=self._work, name="power driver", daemon=True).start()
        except RuntimeError:
            on_end()
            raise NotSentError("no thread can be started") from None

    async def take(self, step: Callable[[PowerDriver], T]) -> T:
        outcome: Future[T] = Future()
        self._steps.put((step, outcome))
        result = asyncio.wrap_future(outcome)
        try:
            await asyncio.wait([result], timeout=STEP_SECONDS)
            if not result.done():
                raise UnreachableError(f"no answer within {STEP_SECONDS:g} s")
            return result.result()
        finally:
            outcome.cancel()
            result.cancel()

    def close(self) -> None:
        self._steps.put(None)

    def _work(self) -> None:
        driver = None
        try:
            for step, outcome in iter(self._steps.get, None):
                if outcome.set_running_or_notify_cancel():
                    try:
                        driver = self._make() if driver is None else driver
                        outcome.set_result(step(driver))
                    except Exception as error:
                        outcome.set_exception(error)
            if driver is not None:
                driver.close()
        except Exception as error:
            logger.debug("A power driver did not close (%s)", type(error).__name__)
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._on_end)


MAX_LENGTH = 400
_MISTAKES = {
    plugins.WrongPasswordError: "WrongPassword",
    plugins.UntrustedCertificateError: "UntrustedCertificate",
    plugins.BadSettingsError: "BadSettings",
}


def failure(
    error: Exception, label: str, secret: Mapping[str, str], *, in_command: bool
) -> Exception:
    text = str(error) if isinstance(error, plugins.DriverError) else _named(error)
    hidden = [value for key, value in secret.items() if key != "username"]
    message = f"{label}: {one_line(scrub(text, hidden))[:MAX_LENGTH] or type(error).__name__}"
    for kind, reason in _MISTAKES.items():
        if isinstance(error, kind):
            return TerminalError(reason, message)
    if in_command:
        return (NotSentError if isinstance(error, plugins.RefusedError) else TransientError)(
            message
        )
    is_unreachable = isinstance(error, plugins.UnreachableError)
    return UnreadError("Unreachable" if is_unreachable else "DriverFailed", message)


def _named(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


FIRST_REST = 60.0
LONGEST_REST = 900.0


@dataclass(frozen=True, slots=True, repr=False)
class _Refusal:
    secret: Mapping[str, str]
    message: str
    rest: float
    until: float


class Lockouts:
    def __init__(self) -> None:
        self._refusals: dict[str, _Refusal] = {}

    def check(self, device: str, secret: Mapping[str, str]) -> None:
        """A changed Secret may be tried at once."""
        last = self._refusals.get(device)
        if last and last.secret == secret and time.monotonic() < last.until:
            raise TerminalError("WrongPassword", last.message)

    def refused(self, device: str, secret: Mapping[str, str], message: str) -> None:
        last = self._refusals.get(device)
        rest = min(2 * last.rest, LONGEST_REST) if last and last.secret == secret else FIRST_REST
        self._refusals[device] = _Refusal(secret, message, rest, time.monotonic() + rest)

    def accepted(self, device: str) -> None:
        self._refusals.pop(device, None)


_METHODS = {
    Operation.ON: "power_on",
    Operation.SOFT_OFF: "shut_down",
    Operation.HARD_OFF: "power_off",
}

Opened = tuple[DriverReading, Callable[[Operation], Awaitable[None]]]
"""What was read, and what sends a command in the same conversation."""


class BlockingDriver:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._lanes, self._lockouts = secrets, ConcurrencyLimiter(), Lockouts()
        self._classes: dict[tuple[str, str], type[PowerDriver]] = {}

    def can_cut(self, machine: MachineSpec) -> bool:
        try:
            choice = choice_of(machine)
            return choice.system != "plugin" or getattr(choice.load(), "can_cut", False) is True
        except TerminalError:
            return False

    async def read(self, call: Call) -> DriverReading:
        async with AsyncExitStack() as cleanup:
            answer, _ = await self._open(call, None, cleanup)
        return answer

    async def switch(
        self, pool: str, call: Call, operation: Operation, pre_send_check: PreSendCheck | None
    ) -> None:
        async with AsyncExitStack() as cleanup:
            answer, send = await self._open(call, operation, cleanup)
            if is_needed(call, operation, answer):
                if pre_send_check:
                    await pre_send_check()
                await send(operation)

    async def _open(self, call: Call, purpose: Operation | None, cleanup: AsyncExitStack) -> Opened:
        """`purpose` is None for a poll."""
        choice = choice_of(call.machine)
        if (key := (choice.system, choice.name)) not in self._classes:
            self._classes[key] = await asyncio.to_thread(choice.load)

        async def attempt(secret: Secret) -> Opened:
            if secret.unmarked and not (call.inherits_secret and purpose in (None, Operation.ON)):
                raise TerminalError(secret.unmarked.reason, secret.unmarked.message)
            given = Machine(call.machine.name, choice.options, secret.keys)
            talk = self._conversation(self._classes[key], choice, given, call, purpose)
            answer, send = await cleanup.enter_async_context(talk)
            return replace(answer, unmarked=secret.unmarked), send

        secret = await self._secret(choice, in_doubt=False)
        try:
            return await attempt(secret)
        except TerminalError:
            # The Secret may have been mended, or rotated together with the password.
            if (newer := await self._secret(choice, in_doubt=True)) == secret:
                raise
        return await attempt(newer)

    async def _secret(self, choice: Choice, *, in_doubt: bool) -> Secret:
        name = choice.secret_name
        return await self._secrets.read(name, in_doubt=in_doubt) if name else Secret({})

    @asynccontextmanager
    async def _conversation(
        self,
        driver: type[PowerDriver],
        choice: Choice,
        machine: Machine,
        call: Call,
        purpose: Operation | None,
    ) -> AsyncIterator[Opened]:
        owner = f"driver {choice.name}"
        label = owner if choice.system == "plugin" else f"BMC {machine.options['address']}"
        device = f"{machine.name} {choice}"

        def failed(error: Exception, *, in_command: bool) -> Exception:
            ours = failure(error, label, machine.secret, in_command=in_command)
            if isinstance(error, WrongPasswordError):
                self._lockouts.refused(device, machine.secret, str(ours))
            return ours

        async def send(operation: Operation) -> None:
            require_leader()
            context = contextvars.copy_context()

            def command(opened: PowerDriver) -> None:
                # Again, since the process may have been frozen in between.
                context.run(require_leader)
                getattr(opened, _METHODS[operation])()

            with count_call(choice.system):
                try:
                    await conversation.take(command)
                except NotSentError:
                    raise
                except Exception as error:
                    raise failed(error, in_command=True) from None

        self._lockouts.check(device, machine.secret)
        leave = await self._lanes.enter(owner, call.lane)
        with closing(DriverSession(lambda: driver(machine), leave)) as conversation:
            with count_call(choice.system):
                try:
                    answer = await conversation.take(lambda opened: _ask(opened, call, purpose))
                except Exception as error:
                    raise failed(error, in_command=False) from None
            self._lockouts.accepted(device)
            yield answer, send


def _ask(driver: PowerDriver, call: Call, purpose: Operation | None) -> DriverReading:
    power, identify = Power(driver.power()), getattr(driver, "system_identity", None)
    if identify is None or purpose is Operation.ON:
        return DriverReading(power)
    try:
        identity: Identity = identify()
        return DriverReading(power, usable(identity.uuid, identity.serial))
    except Exception:
        # A poll that failed would keep the machine from being woken. A stop can wait, but
        # not for an answer that the BMC has never given.
        if purpose and call.identity != Identity():
            raise
        return DriverReading(power)
