"""The conditions that mean something is wrong, which become Warning Events and lead the views."""

from kubepace.api import bandwidthpool, loadscaler, powernode, powerpool
from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import HISTORY_UNAVAILABLE
from kubepace.api.powerpool import GIVEN_UP

_ALARMS = {
    **dict.fromkeys(("Stalled", "AtRisk", "EditIgnored", HISTORY_UNAVAILABLE, GIVEN_UP), "True"),
    **dict.fromkeys(bandwidthpool.TROUBLES + loadscaler.TROUBLES, "True"),
    **dict.fromkeys(powerpool.TROUBLES + powernode.TROUBLES, "True"),
    **dict.fromkeys(("DeadlineMet", "Enforced"), "False"),
}


def alarms(status: Json) -> list[Json]:
    """Returns the conditions of a status that mean something is wrong."""
    return [c for c in status.get("conditions", ()) if _ALARMS.get(c["type"]) == c["status"]]
