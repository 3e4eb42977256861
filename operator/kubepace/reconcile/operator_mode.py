"""The operator's setting `mode`, which can put every resource in Recommend mode.

The base controller changes the spec that a kind decides from, so each kind behaves exactly as it
does in its own Recommend mode. The stored spec is never written. The status says that the setting
is the cause, in a condition of its own and at the end of Ready's message.
"""

from typing import TypeVar

from kubepace.api.base import Json
from kubepace.api.resource import MAX_MESSAGE, MODE_OVERRIDDEN, Mode, Reason, Status, condition_of

StatusT = TypeVar("StatusT", bound=Status)

OVERRIDE = Reason("OperatorRecommends", "The operator's setting `mode` is Recommend")
_SUFFIX = f". {OVERRIDE.message}"


def with_mode(body: Json, mode: Mode) -> Json:
    """Returns a resource as the operator treats it. Enforce leaves each its own mode."""
    return body if mode is Mode.ENFORCE else body | {"spec": body["spec"] | {"mode": mode}}


def with_mode_reported(status: StatusT, stored: Json, mode: Mode, now: float) -> StatusT:
    """Returns a status that says whether the setting applies. `stored` is the last one written."""
    before = condition_of(stored, MODE_OVERRIDDEN)
    # A finished job keeps the mode that it ran in, or a new setting would rewrite thousands.
    applies = bool(before) if "finishedAt" in stored else mode is Mode.RECOMMEND
    if not (applies or before or status.condition(MODE_OVERRIDDEN)):
        return status
    status = status.model_copy()
    if ready := status.condition("Ready"):
        message = ready.message.removesuffix(OVERRIDE.message).removesuffix(". ")
        if applies:
            message = (message[: MAX_MESSAGE - len(_SUFFIX)] + _SUFFIX).removeprefix(". ")
        noted = ready.model_copy(update={"message": message})
        status.conditions = [noted if each is ready else each for each in status.conditions]
    if applies:
        status.set_condition(MODE_OVERRIDDEN, True, OVERRIDE, now)
    else:
        status.drop_condition(MODE_OVERRIDDEN)
    return status
