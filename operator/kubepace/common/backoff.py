"""Exponential back-off: how long to wait before a failed call is made again.

This module only computes delays. Its callers do the waiting, since most of them keep the count of
failures in a work queue or in a resource's status, and not in a loop.
"""

import random
from dataclasses import dataclass

from kubepace.api.resource import MAX_MESSAGE, Retry

# Far beyond any cap, and small enough that the power never overflows.
_MAX_DOUBLINGS = 32


@dataclass(frozen=True, slots=True)
class Backoff:
    """A delay that starts at `first` seconds, and doubles with each failure up to `longest`."""

    first: float
    longest: float

    def delay(self, failures: int) -> float:
        """Return the seconds to wait after this many failures in a row, counted from 1."""
        return min(self.first * 2.0 ** min(max(failures - 1, 0), _MAX_DOUBLINGS), self.longest)

    def jittered(self, failures: int) -> float:
        """Return 50 to 100% of `delay`, so that callers that failed together retry apart."""
        return self.delay(failures) * random.uniform(0.5, 1)


STATUS_RETRY = Backoff(first=2, longest=60)


def next_retry(last: Retry | None, message: str, at: float) -> Retry:
    """Record one more failure of an action, and when to repeat it, for a resource's status."""
    failures = (last.failures if last else 0) + 1
    due = int(at) + int(STATUS_RETRY.delay(failures))
    return Retry(message=message[:MAX_MESSAGE], failures=failures, at=due)
