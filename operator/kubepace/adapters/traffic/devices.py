"""Finds a host's load in the recent samples of its network devices."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kubepace.adapters.traffic.reading import Round
from kubepace.policy.tiering.model import Load

LOOPBACK = "lo"

Points = Sequence[tuple[float, float]]
"""Times and values, oldest first."""


@dataclass(slots=True)
class Device:
    received: Points = ()
    sent: Points = ()

    @property
    def last_seen(self) -> float:
        return max(points[-1][0] for points in (self.received, self.sent) if points)

    @property
    def is_new(self) -> bool:
        return max(len(self.received), len(self.sent)) < 2

    def last_two_rounds(self, spread: float) -> list[Round]:
        """Oldest first. The two samples of a round are stamped at most `spread` apart."""
        rounds: list[Round] = []
        received, sent = list(self.received), list(self.sent)
        while received and sent and len(rounds) < 2:
            lead = received[-1][0] - sent[-1][0]
            if abs(lead) <= spread:
                rounds.insert(0, Round(*received.pop(), sent.pop()[1]))
            else:
                (received if lead > 0 else sent).pop()
        return rounds


def busiest(
    devices: Iterable[Device],
    measure: Callable[[Round, Round], Load | None],
    *,
    spread: float = 0.0,
    lag: float = 0.0,
) -> Load | None:
    """`lag` is how far one series may trail the host's newest sample and still be alive."""
    seen = [device for device in devices if device.received or device.sent]
    alive_since = max((device.last_seen for device in seen), default=0.0) - lag
    loads = []
    for device in seen:
        # Devices come and go with the host's containers.
        if device.is_new or device.last_seen < alive_since:
            continue
        rounds = device.last_two_rounds(spread)
        load = measure(*rounds) if len(rounds) == 2 else None
        if load is None or load.at < alive_since:
            # It may be the busy one, and an idle neighbour must not speak for it.
            return None
        loads.append(load)
    return max(loads, key=lambda load: load.rate, default=None)
