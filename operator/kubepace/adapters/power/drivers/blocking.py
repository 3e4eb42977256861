"""Runs the drivers that satisfy `kubepace.plugins.PowerDriver`: IPMI, Redfish and plug-ins."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace

from kubepace.adapters.errors import MistakeError, NotSentError
from kubepace.adapters.fence import LastLook, require_right_to_act
from kubepace.adapters.metrics import counted
from kubepace.adapters.power.drivers.catalog import Choice, choice_of
from kubepace.adapters.power.drivers.conversation import Conversation
from kubepace.adapters.power.drivers.driver import Answer, Call, is_needed
from kubepace.adapters.power.drivers.failures import failure
from kubepace.adapters.power.drivers.lockout import Lockouts
from kubepace.adapters.power.drivers.secrets import Secret, Secrets
from kubepace.adapters.power.lanes import Lanes
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.plugins import Identity, Machine, Power, PowerDriver, WrongPasswordError
from kubepace.policy.powerpool.calls import Operation
from kubepace.policy.powerpool.identity import usable

_METHODS = {
    Operation.ON: "power_on",
    Operation.SOFT_OFF: "shut_down",
    Operation.HARD_OFF: "power_off",
}

Opened = tuple[Answer, Callable[[Operation], Awaitable[None]]]
"""What was read, and what sends a command in the same conversation."""


class BlockingDriver:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._lanes, self._lockouts = secrets, Lanes(), Lockouts()
        self._classes: dict[tuple[str, str], type[PowerDriver]] = {}

    def can_cut(self, machine: MachineSpec) -> bool:
        try:
            choice = choice_of(machine)
            return choice.system != "plugin" or getattr(choice.load(), "can_cut", False) is True
        except MistakeError:
            return False

    async def read(self, call: Call) -> Answer:
        async with AsyncExitStack() as cleanup:
            answer, _ = await self._open(call, None, cleanup)
        return answer

    async def switch(
        self, pool: str, call: Call, operation: Operation, last_look: LastLook | None
    ) -> None:
        async with AsyncExitStack() as cleanup:
            answer, send = await self._open(call, operation, cleanup)
            if is_needed(call, operation, answer):
                if last_look:
                    await last_look()
                await send(operation)

    async def _open(self, call: Call, purpose: Operation | None, cleanup: AsyncExitStack) -> Opened:
        """`purpose` is None for a poll."""
        choice = choice_of(call.machine)
        if (key := (choice.system, choice.name)) not in self._classes:
            self._classes[key] = await asyncio.to_thread(choice.load)

        async def attempt(secret: Secret) -> Opened:
            if secret.unmarked and not (call.inherits_secret and purpose in (None, Operation.ON)):
                raise MistakeError(secret.unmarked.reason, secret.unmarked.message)
            given = Machine(call.machine.name, choice.options, secret.keys)
            talk = self._conversation(self._classes[key], choice, given, call, purpose)
            answer, send = await cleanup.enter_async_context(talk)
            return replace(answer, unmarked=secret.unmarked), send

        secret = await self._secret(choice, in_doubt=False)
        try:
            return await attempt(secret)
        except MistakeError:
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
            require_right_to_act()
            context = contextvars.copy_context()

            def command(opened: PowerDriver) -> None:
                # Again, since the process may have been frozen in between.
                context.run(require_right_to_act)
                getattr(opened, _METHODS[operation])()

            with counted(choice.system):
                try:
                    await conversation.take(command)
                except NotSentError:
                    raise
                except Exception as error:
                    raise failed(error, in_command=True) from None

        self._lockouts.check(device, machine.secret)
        leave = await self._lanes.enter(owner, call.lane)
        with closing(Conversation(lambda: driver(machine), leave)) as conversation:
            with counted(choice.system):
                try:
                    answer = await conversation.take(lambda opened: _ask(opened, call, purpose))
                except Exception as error:
                    raise failed(error, in_command=False) from None
            self._lockouts.accepted(device)
            yield answer, send


def _ask(driver: PowerDriver, call: Call, purpose: Operation | None) -> Answer:
    power, identify = Power(driver.power()), getattr(driver, "system_identity", None)
    if identify is None or purpose is Operation.ON:
        return Answer(power)
    try:
        identity: Identity = identify()
        return Answer(power, usable(identity.uuid, identity.serial))
    except Exception:
        # A poll that failed would keep the machine from being woken. A stop can wait, but
        # not for an answer that the BMC has never given.
        if purpose and call.identity != Identity():
            raise
        return Answer(power)
