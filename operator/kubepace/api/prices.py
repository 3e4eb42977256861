"""The prices by which freed requests are turned into money."""

from typing import Annotated

from pydantic import Field

from kubepace.api.connections import Section

Price = Annotated[float, Field(ge=0, le=10**6)]


class Prices(Section):
    """The prices of requests. The defaults are near those of a large cloud's general machines."""

    core_hour: Price = 0.032
    """The price of one core for one hour."""
    gib_hour: Price = 0.004
    """The price of one GiB of memory for one hour."""
    currency: Annotated[str, Field(pattern="^[A-Za-z]{1,16}$")] = "USD"
    """The unit of both prices. Nothing is converted."""

    def of(self, core_hours: float, gib_hours: float) -> float:
        return core_hours * self.core_hour + gib_hours * self.gib_hour
