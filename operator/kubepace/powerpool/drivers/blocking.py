"""The runner of the drivers that satisfy `kubepace.plugins.PowerDriver`: IPMI, Redfish, plug-ins.

Each read or command gets a new instance of the driver, in a thread of its own.
"""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, TypeVar

from kubepace import plugins
from kubepace.api.powerpool import MachineSpec
from kubepace.clients.http import one_line, scrub
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.fencing import require_leader
from kubepace.common.metrics import count_call
from kubepace.plugins import POWER_DRIVERS, Identity, Machine, Power, PowerDriver
from kubepace.powerpool.drivers.base import (
    Call,
    CallQueues,
    DriverReading,
    PowerReadError,
    should_send,
)
from kubepace.powerpool.drivers.secrets import BmcSecret, BmcSecrets, Lockouts
from kubepace.powerpool.entry_points import BUILT_IN_DRIVERS, load_built_in, load_plugin
from kubepace.powerpool.policy.bmc import clean_identity
from kubepace.powerpool.policy.snapshot import Operation

logger = logging.getLogger(__name__)

STEP_SECONDS = 30.0
_MAX_MESSAGE = 400
_METHODS = {
    Operation.ON: "power_on",
    Operation.SOFT_OFF: "shut_down",
    Operation.HARD_OFF: "power_off",
}
_TERMINAL_ERRORS = {
    plugins.WrongPasswordError: "WrongPassword",
    plugins.UntrustedCertificateError: "UntrustedCertificate",
    plugins.BadSettingsError: "BadSettings",
}

T = TypeVar("T")
_Opened = tuple[DriverReading, Callable[[Operation], Awaitable[None]]]
"""What was read, and a function that sends a command in the same session."""


@dataclass(frozen=True, slots=True)
class _DriverConfig:
    kind: str
    """One of `ipmi`, `redfish` and `plugin`."""
    name: str
    options: Mapping[str, str]
    secret_name: str | None

    def load(self) -> type[PowerDriver]:
        found = (
            load_built_in(self.name)
            if self.kind in BUILT_IN_DRIVERS
            else load_plugin(POWER_DRIVERS, self.name)
        )
        if isinstance(found, str):
            raise TerminalError("NoSuchDriver", found)
        return found


class BlockingDriver:
    """The `Driver` for the machines with `ipmi`, `redfish` or `plugin`."""

    def __init__(self, secrets: BmcSecrets) -> None:
        self._secrets, self._limiter, self._lockouts = secrets, CallQueues(), Lockouts()
        self._classes: dict[tuple[str, str], type[PowerDriver]] = {}

    def can_cut(self, machine: MachineSpec) -> bool:
        try:
            config = _config_of(machine)
            return config.kind != "plugin" or getattr(config.load(), "can_cut", False) is True
        except TerminalError:
            return False

    async def read(self, call: Call) -> DriverReading:
        with ExitStack() as cleanup:
            reading, _ = await self._open(call, None, cleanup)
        return reading

    async def switch(self, call: Call, operation: Operation) -> None:
        with ExitStack() as cleanup:
            reading, send = await self._open(call, operation, cleanup)
            if should_send(call, operation, reading):
                if call.pre_send_check:
                    await call.pre_send_check()
                await send(operation)

    async def _open(self, call: Call, purpose: Operation | None, cleanup: ExitStack) -> _Opened:
        """Logs in and reads the power. `purpose` is None for a poll."""
        config = _config_of(call.machine)
        if (key := (config.kind, config.name)) not in self._classes:
            self._classes[key] = await asyncio.to_thread(config.load)
        secret = await self._secret(config, suspect=False)
        try:
            return await self._open_with(secret, config, call, purpose, cleanup)
        except TerminalError:
            # The Secret may have been mended, or rotated together with the password.
            if (newer := await self._secret(config, suspect=True)) == secret:
                raise
        return await self._open_with(newer, config, call, purpose, cleanup)

    async def _secret(self, config: _DriverConfig, *, suspect: bool) -> BmcSecret:
        name = config.secret_name
        return await self._secrets.read(name, suspect=suspect) if name else BmcSecret({})

    async def _open_with(
        self,
        secret: BmcSecret,
        config: _DriverConfig,
        call: Call,
        purpose: Operation | None,
        cleanup: ExitStack,
    ) -> _Opened:
        if secret.unmarked and not (call.inherits_secret and purpose in (None, Operation.ON)):
            raise TerminalError(secret.unmarked.reason, secret.unmarked.message)
        driver = self._classes[config.kind, config.name]
        machine = Machine(call.machine.name, config.options, secret.keys)
        owner, device = f"driver {config.name}", f"{machine.name} {config}"
        label = owner if config.kind == "plugin" else f"BMC {machine.options['address']}"

        async def run(step: Callable[[PowerDriver], T], *, is_command: bool) -> T:
            with count_call(config.kind):
                try:
                    return await session.run(step)
                except Exception as error:
                    if is_command and isinstance(error, NotSentError):
                        raise
                    ours = _translate(error, label, secret.keys, is_command=is_command)
                    if isinstance(error, plugins.WrongPasswordError):
                        self._lockouts.refused(device, secret.keys, str(ours))
                    raise ours from None

        async def send(operation: Operation) -> None:
            require_leader()
            context = contextvars.copy_context()

            def command(opened: PowerDriver) -> None:
                # The process may have been frozen since the first check.
                context.run(require_leader)
                getattr(opened, _METHODS[operation])()

            await run(command, is_command=True)

        self._lockouts.check(device, secret.keys)
        release = await self._limiter.acquire(owner, call.limit)
        with ExitStack() as on_failure:
            session = DriverSession(lambda: driver(machine), release)
            on_failure.enter_context(closing(session))
            reading = await run(lambda opened: _read(opened, call, purpose), is_command=False)
            cleanup.push(on_failure.pop_all())
        self._lockouts.accepted(device)
        return replace(reading, unmarked_secret=secret.unmarked), send


class DriverSession:
    """One instance of a blocking driver, in a thread of its own. The caller must `close` it.

    The thread runs only the step that is being awaited, so a command that was given up is never
    sent later. `on_end` runs in the event loop once the thread has ended, however late that is.
    """

    def __init__(self, make: Callable[[], PowerDriver], on_end: Callable[[], None]) -> None:
        self._make, self._on_end, self._loop = make, on_end, asyncio.get_running_loop()
        self._steps = SimpleQueue[tuple[Callable[[PowerDriver], Any], Future[Any]] | None]()
        try:
            # It is a daemon, or a driver that hangs would hold up the exit.
            threading.Thread(target=self._work, name="power driver", daemon=True).start()
        except RuntimeError:
            on_end()
            raise NotSentError("no thread can be started") from None

    async def run(self, step: Callable[[PowerDriver], T]) -> T:
        outcome: Future[T] = Future()
        self._steps.put((step, outcome))
        result = asyncio.wrap_future(outcome)
        try:
            await asyncio.wait([result], timeout=STEP_SECONDS)
            if not result.done():
                raise plugins.UnreachableError(f"no answer within {STEP_SECONDS:g} s")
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


def _read(driver: PowerDriver, call: Call, purpose: Operation | None) -> DriverReading:
    power, identify = Power(driver.power()), getattr(driver, "system_identity", None)
    if identify is None or purpose is Operation.ON:
        return DriverReading(power)
    try:
        identity: Identity = identify()
        return DriverReading(power, clean_identity(identity.uuid, identity.serial))
    except Exception:
        # A poll that failed would keep the machine from being woken. A stop can wait, but not for
        # an answer that the BMC has never given.
        if purpose and call.identity != Identity():
            raise
        return DriverReading(power)


def _translate(
    error: Exception, label: str, secret: Mapping[str, str], *, is_command: bool
) -> Exception:
    """Turns what a driver has raised into one of the operator's errors, with no secret in it."""
    name = type(error).__name__
    is_ours = isinstance(error, plugins.DriverError)
    text = str(error) if is_ours else f"{name}: {error}".removesuffix(": ")
    hidden = [value for key, value in secret.items() if key != "username"]
    message = f"{label}: {one_line(scrub(text, hidden))[:_MAX_MESSAGE] or name}"
    for kind, reason in _TERMINAL_ERRORS.items():
        if isinstance(error, kind):
            return TerminalError(reason, message)
    if is_command:
        is_refused = isinstance(error, plugins.RefusedError)
        return NotSentError(message) if is_refused else TransientError(message)
    is_unreachable = isinstance(error, plugins.UnreachableError)
    return PowerReadError("Unreachable" if is_unreachable else "DriverFailed", message)


def _config_of(machine: MachineSpec) -> _DriverConfig:
    if ipmi := machine.ipmi:
        return _DriverConfig("ipmi", "ipmi", {"address": ipmi.address}, ipmi.secret_name)
    if redfish := machine.redfish:
        tls = "unchecked" if redfish.insecure_skip_tls_verify else "checked"
        options = {"address": redfish.address, "tls": tls}
        return _DriverConfig("redfish", "redfish", options, redfish.secret_name)
    if plugin := machine.plugin:
        return _DriverConfig("plugin", plugin.driver, dict(plugin.options), plugin.secret_name)
    raise TerminalError("NoSuchDriver", f"The machine {machine.name} names no driver")
