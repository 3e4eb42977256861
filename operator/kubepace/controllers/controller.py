"""What the runtime needs from the controller of a kind."""

from typing import Protocol

from kubepace.api.kind import Kind
from kubepace.controllers.stored import Stored


class GoneError(Exception):
    """The resource has been deleted."""


class Controller(Protocol):
    kind: Kind

    async def reconcile(self, stored: Stored) -> float | None:
        """Observes, decides, acts and reports. Returns the seconds until the next look."""
