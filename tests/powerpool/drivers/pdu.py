"""A plug-in, written against `kubepace.plugins` alone. Tests register it and steer its outlets."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from kubepace.plugins import Power, UnreachableError, WrongPasswordError


@dataclass
class Outlet:
    power: Power = Power.ON
    password: str | None = None
    hangs_until: threading.Event | None = None
    dies: bool = False
    failure: Exception | None = None
    """What a command raises."""
    calls: list = field(default_factory=list)
    threads: set = field(default_factory=set)


OUTLETS = defaultdict(Outlet)


class Pdu:
    can_cut = True

    def __init__(self, machine):
        self._outlet = OUTLETS[machine.options.get("outlet", machine.name)]
        self._note("open")
        if self._outlet.password != machine.secret.get("password"):
            raise WrongPasswordError(f"{machine.secret['password']} is wrong")

    def power(self):
        if self._outlet.hangs_until:
            self._outlet.hangs_until.wait()
        if self._outlet.dies:
            raise UnreachableError
        return self._outlet.power

    def power_on(self):
        self._command("on")

    def shut_down(self):
        self._command("soft")

    def power_off(self):
        self._command("off")

    def close(self):
        self._note("close")

    def _command(self, name):
        self._note(name)
        if self._outlet.failure:
            raise self._outlet.failure

    def _note(self, call):
        self._outlet.threads.add(threading.current_thread())
        self._outlet.calls.append(call)


class Button(Pdu):
    can_cut = False
