"""A token bucket for each client, in bounded memory."""

from collections import OrderedDict
from collections.abc import Hashable

MAX_CLIENTS = 10_000


class RateLimit:
    def __init__(self, per_second: float, burst: int, max_clients: int = MAX_CLIENTS) -> None:
        self._per_second, self._burst, self._max_clients = per_second, burst, max_clients
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def take(self, client: Hashable, now: float) -> float:
        """Returns 0 if the client may go ahead, and else the seconds that it must wait."""
        tokens, then = self._buckets.pop(client, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        self._buckets[client] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > self._max_clients:
            self._buckets.popitem(last=False)
        return max(0.0, (1 - tokens) / self._per_second)
