"""Redfish. Importing this module needs the extra."""

from typing import Any, ClassVar

from sushy import PowerState, ResetType
from sushy.exceptions import SushyError
from sushy.resources.system.system import System, SystemCollection

from kubepace.adapters.power.drivers.bmc import address_of
from kubepace.adapters.power.drivers.redfish_link import Link
from kubepace.plugins import BadSettingsError, DriverError, Identity, Machine, Power, RefusedError

SYSTEMS = "/redfish/v1/Systems"
NAMED_SYSTEMS = 3
_POWERS = {
    PowerState.ON: Power.ON,
    PowerState.POWERING_ON: Power.ON,
    PowerState.PAUSED: Power.ON,
    PowerState.POWERING_OFF: Power.STOPPING,
    PowerState.OFF: Power.OFF,
}


class RedfishDriver:
    can_cut: ClassVar[bool] = True

    def __init__(self, machine: Machine) -> None:
        self._path = address_of(machine, "https").path
        self._link = Link(machine)
        self._system: Any = None

    def power(self) -> Power:
        try:
            self._system = System(self._link, self._system_path())
        except (SushyError, ValueError, TypeError, AttributeError) as error:
            raise DriverError(f"its answer is not Redfish ({type(error).__name__})") from None
        if self._system.power_state not in _POWERS:
            raise DriverError("it reports no power state")
        return _POWERS[self._system.power_state]

    def system_identity(self) -> Identity:
        return Identity(self._system.uuid, self._system.serial_number)

    def power_on(self) -> None:
        self._reset(ResetType.ON, ResetType.FORCE_ON)

    def shut_down(self) -> None:
        self._reset(ResetType.GRACEFUL_SHUTDOWN, ResetType.PUSH_POWER_BUTTON)

    def power_off(self) -> None:
        self._reset(ResetType.FORCE_OFF)

    def close(self) -> None:
        self._link.close()

    def _system_path(self) -> str:
        if self._path.rstrip("/") not in ("", "/redfish", "/redfish/v1", SYSTEMS):
            return self._path
        paths = SystemCollection(self._link, SYSTEMS).members_identities
        if not paths:
            raise DriverError("it lists no system")
        if len(paths) > 1:
            some = ", ".join(sorted(paths)[:NAMED_SYSTEMS])
            raise BadSettingsError(
                f"it has {len(paths)} systems, so add the path of one to the address: {some}"
            )
        return str(paths[0])

    def _reset(self, *choices: Any) -> None:
        """Takes the first that the system lists. Asking it now would delay the command."""
        action = self._system.json.get("Actions", {}).get("#ComputerSystem.Reset", {})
        listed = action.get("ResetType@Redfish.AllowableValues")
        usable = [each.value for each in choices if not listed or each.value in listed]
        if not usable or not action.get("target"):
            raise RefusedError(f"it does not offer the reset {choices[0].value}")
        self._link.post(action["target"], data={"ResetType": usable[0]})
