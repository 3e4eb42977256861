"""The conditions that mean something is wrong, which become Warning Events and lead the views."""

from kubepace.api.bandwidthpool import TROUBLES as POOL_TROUBLES
from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import HISTORY_UNAVAILABLE
from kubepace.api.loadscaler import TROUBLES as SCALER_TROUBLES
from kubepace.api.powernode import TROUBLES as MACHINE_TROUBLES
from kubepace.api.powerpool import GIVEN_UP
from kubepace.api.powerpool import TROUBLES as POWER_TROUBLES

_ALARMS = {
    **dict.fromkeys(("Stalled", "AtRisk", "EditIgnored", HISTORY_UNAVAILABLE, GIVEN_UP), "True"),
    **dict.fromkeys((*POOL_TROUBLES, *SCALER_TROUBLES, *POWER_TROUBLES, *MACHINE_TROUBLES), "True"),
    **dict.fromkeys(("DeadlineMet", "Enforced"), "False"),
}


def alarms(status: Json) -> list[Json]:
    """Returns the conditions of a status that mean something is wrong."""
    return [c for c in status.get("conditions", ()) if _ALARMS.get(c["type"]) == c["status"]]
