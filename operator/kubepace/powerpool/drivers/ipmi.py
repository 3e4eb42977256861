"""The driver for IPMI 2.0 over UDP. Importing this module needs the extra `power`.

Each call logs in and out, with cipher suite 17 or else 3. A soft stop is never repeated, since a
second press of the power button could start the machine again.
"""

import math
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

from pyghmi.ipmi.private.session import Session

from kubepace.plugins import (
    BadSettingsError,
    DriverError,
    Identity,
    Machine,
    Power,
    RefusedError,
    UnreachableError,
    WrongPasswordError,
)
from kubepace.powerpool.drivers.base import address_of, login_of
from kubepace.powerpool.policy.bmc import uuid_key

PORT = 623
_CHASSIS, _STATUS, _CONTROL = 0x00, 0x01, 0x02
_APP, _SYSTEM_GUID = 0x06, 0x37
_STORAGE, _READ_FRU = 0x0A, 0x11
# An inventory counts in blocks of 8 bytes. Small reads suit every BMC.
_BLOCK, _CHUNK = 8, 16
_FIELDS_BEFORE_SERIAL, _TEXT, _END_OF_FIELDS = 4, 0xC0, 0xC1
_DOWN, _UP, _SOFT = 0, 1, 5
_LONGEST_USERNAME, _LONGEST_PASSWORD = 16, 20
TIMEOUT = 5.0
"""The limit for each request, with its repeats."""
LOGIN_TIMEOUT = 15.0
"""The limit for a log-in to a BMC that keeps answering, however slowly."""
_REFUSED_LOGINS = ("incorrect password", "unauthorized", "invalid role", "privelege level")
_RMCP = b"\x06\x00\xff\x07"
_SHORTEST_PACKET = 14
# The BMC's own time-out and its "unspecified error" leave open what was done.
_UNSURE_CODES = (0xC3, 0xFF)


class _Session(Session):  # type: ignore[misc]
    """pyghmi's protocol, on a socket of its own.

    pyghmi's sessions share their sockets and one event loop, which any thread may turn for any
    session. So one BMC's silence can stall another's caller, and a command that was given up can be
    sent again after a new log-in. This class replaces the waiting and the sending, and no more.
    """

    def __new__(cls, *_: object) -> Self:
        return object.__new__(cls)

    def __init__(self, host: str, port: int, username: str, password: str) -> None:
        self.forbidsock = self.allsockaddrs = ()
        self.socketpool: Counter[socket.socket] = Counter()
        self._own = _connected(host, port)
        self._repeat_at, self._repeats = 0.0, True
        self._logon: dict[str, Any] = {}
        try:
            super().__init__(host, username, password, port, onlogon=self._logon.update)
            self._pump(lambda: bool(self._logon) or self.broken, LOGIN_TIMEOUT)
            if self.broken or "error" in self._logon:
                raise _refusal(self._logon.get("error"))
        except BaseException:
            self.close()
            raise

    def ask(self, netfn: int, command: int, *data: int, repeat: bool = True) -> bytes:
        self._repeats = repeat
        try:
            answer = self.raw_command(netfn, command, data=data)
        finally:
            self._repeats = True
        if "error" in answer:
            kind = DriverError if answer["code"] in _UNSURE_CODES else RefusedError
            raise kind(f"it answered: {answer['error']}")
        return bytes(answer["data"])

    def close(self) -> None:
        """Logs out, since a BMC has room for only a few sessions."""
        self.lastpayload = None
        with self._own, suppress(DriverError):
            try:
                self.logout()
            finally:
                Session.keepalive_sessions.pop(self, None)

    def _pump(self, is_done: Callable[[], bool], longest: float) -> None:
        began = time.monotonic()
        give_up_at = began + TIMEOUT
        while not is_done():
            if (now := time.monotonic()) >= give_up_at:
                raise UnreachableError(f"no answer within {TIMEOUT:g} s")
            if now >= self._repeat_at:
                self._repeat_at = began + longest
                self._timedout()
            elif packet := self._receive(min(self._repeat_at, give_up_at) - now):
                give_up_at = min(time.monotonic() + TIMEOUT, began + longest)
                self._handle_ipmi_packet(packet, qent=(packet, None, None))

    def _receive(self, seconds: float) -> bytearray | None:
        self._own.settimeout(seconds)
        try:
            packet = self._own.recv(4096)
        except TimeoutError:
            return None
        except OSError as error:
            raise _unreachable(error) from None
        is_ipmi = len(packet) >= _SHORTEST_PACKET and packet.startswith(_RMCP)
        return bytearray(packet) if is_ipmi else None

    # What follows is called by pyghmi.

    def _assignsocket(self, **_: object) -> socket.socket:
        return self._own

    def _xmit_packet(self, *_: object, **__: object) -> None:
        self.sequencenumber: int
        if self.sequencenumber:
            self.sequencenumber += 1
        self._repeat_at = time.monotonic() + self.timeout if self._repeats else math.inf
        try:
            self._own.send(self.netpacket)
        except OSError as error:
            raise _unreachable(error) from None

    def awaitresponse(self, retry: bool, *_: object) -> None:
        if retry:
            self._pump(lambda: self.lastresponse is not None, TIMEOUT)

    def _cmdwait(self) -> None:
        """Returns at once, since no other thread has a command under way."""

    def _get_session_challenge(self) -> None:
        raise DriverError("it offers only IPMI 1.5, and 2.0 is needed")


def _connected(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        # IPv4 comes first, since many BMCs serve IPMI on nothing else.
        family, kind, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        own = socket.socket(family, kind)
    except (OSError, UnicodeError) as error:
        raise _unreachable(error) from None
    try:
        own.connect(address)
    except OSError as error:
        own.close()
        raise _unreachable(error) from None
    return own


def _unreachable(error: Exception) -> UnreachableError:
    return UnreachableError(f"it cannot be reached ({getattr(error, 'strerror', None) or error})")


def _refusal(cause: str | None) -> DriverError:
    if cause is None or cause == "timeout":
        return UnreachableError(f"no answer within {TIMEOUT:g} s")
    if any(words in cause.lower() for words in _REFUSED_LOGINS):
        return WrongPasswordError("it refused the log-in in its Secret")
    return DriverError(f"the log-in failed: {cause}")


class IpmiDriver:
    """A driver that sends raw commands, since pyghmi's `Command` would first probe for a vendor."""

    can_cut: ClassVar[bool] = True

    def __init__(self, machine: Machine) -> None:
        address, (username, password) = address_of(machine, "ipmi"), login_of(machine)
        if len(username.encode()) > _LONGEST_USERNAME or len(password.encode()) > _LONGEST_PASSWORD:
            raise BadSettingsError(
                f"IPMI allows {_LONGEST_USERNAME} bytes for a user's name,"
                f" and {_LONGEST_PASSWORD} for a password"
            )
        self._session = _Session(address.hostname or "", address.port or PORT, username, password)

    def power(self) -> Power:
        if not (status := self._session.ask(_CHASSIS, _STATUS)):
            raise DriverError("its chassis status is empty")
        return Power.ON if status[0] & 1 else Power.OFF

    def system_identity(self) -> Identity:
        """The serial number takes several requests, so it is read only for want of a GUID."""
        with suppress(RefusedError):
            if uuid_key(guid := self._session.ask(_APP, _SYSTEM_GUID).hex()):
                return Identity(uuid=guid)
        with suppress(RefusedError, IndexError):
            return Identity(serial=self._product_serial())
        return Identity()

    def power_on(self) -> None:
        self._session.ask(_CHASSIS, _CONTROL, _UP)

    def shut_down(self) -> None:
        self._session.ask(_CHASSIS, _CONTROL, _SOFT, repeat=False)

    def power_off(self) -> None:
        self._session.ask(_CHASSIS, _CONTROL, _DOWN)

    def close(self) -> None:
        self._session.close()

    def _product_serial(self) -> str | None:
        """Reads the product area of the first FRU inventory."""
        if not (area := self._inventory(0, _BLOCK)[4] * _BLOCK):
            return None
        at = area + 3
        for _ in range(_FIELDS_BEFORE_SERIAL):
            if (head := self._inventory(at, 1)[0]) == _END_OF_FIELDS:
                return None
            at += 1 + (head & ~_TEXT)
        if (head := self._inventory(at, 1)[0]) == _END_OF_FIELDS:
            return None
        serial = self._inventory(at + 1, head & ~_TEXT)
        return serial.decode("latin-1") if head & _TEXT == _TEXT else serial.hex()

    def _inventory(self, start: int, length: int) -> bytes:
        end = start + length
        return b"".join(
            self._session.ask(_STORAGE, _READ_FRU, 0, at & 0xFF, at >> 8, min(_CHUNK, end - at))[1:]
            for at in range(start, end, _CHUNK)
        )
