"""IPMI 2.0 over the network. Importing this module needs the extra."""

from contextlib import suppress
from typing import ClassVar

from kubepace.adapters.power.drivers.bmc import address_of, login_of
from kubepace.adapters.power.drivers.ipmi_session import OwnSession
from kubepace.plugins import BadSettingsError, DriverError, Identity, Machine, Power, RefusedError
from kubepace.policy.powerpool.identity import uuid_key

PORT = 623
_CHASSIS, _STATUS, _CONTROL = 0x00, 0x01, 0x02
_APP, _SYSTEM_GUID = 0x06, 0x37
_STORAGE, _READ_FRU = 0x0A, 0x11
# An inventory counts in blocks of 8 bytes. Small reads suit every BMC.
_BLOCK, _CHUNK = 8, 16
_FIELDS_BEFORE_SERIAL, _TEXT, _END_OF_FIELDS = 4, 0xC0, 0xC1
_DOWN, _UP, _SOFT = 0, 1, 5
_LONGEST_USERNAME, _LONGEST_PASSWORD = 16, 20


class IpmiDriver:
    """Uses the standard's own commands. pyghmi's `Command` would first probe for a vendor."""

    can_cut: ClassVar[bool] = True

    def __init__(self, machine: Machine) -> None:
        address, (username, password) = address_of(machine, "ipmi"), login_of(machine)
        if len(username.encode()) > _LONGEST_USERNAME or len(password.encode()) > _LONGEST_PASSWORD:
            raise BadSettingsError(
                f"IPMI allows {_LONGEST_USERNAME} bytes for a user's name,"
                f" and {_LONGEST_PASSWORD} for a password"
            )
        self._session = OwnSession(address.hostname or "", address.port or PORT, username, password)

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
        """From the product area of the first FRU inventory."""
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
